//! The service thread: it runs the transports' own services and the `Sentry`, listens for the
//! launcher's end, and makes progress when the program has left work behind.
//!
//! A call that returns with work pending leaves a note, and sets the thread's alarm only if that is
//! not looking already. The thread looks at the note once a tick. While notes keep coming from a
//! program that makes progress itself, it does nothing. Otherwise it borrows the engine, moves
//! what can be moved, and sleeps on the transports' descriptors. So a rank that is idle, or that
//! computes with nothing arriving, costs nothing.
//!
//! The alarm and the next ticks are early, since a program that has not called for a while is likely
//! to go back to computing. Only a whole tick without a note ends the looking, so one that calls
//! often pays for neither early ticks nor alarms. But an alarm that comes after a pause and finds the
//! program waiting ends it at once: that call leaves a note of its own if it has to.
//!
//! A tick takes the core from the program for tens of microseconds. So ticks for pending requests
//! grow longer while each finds the program in a call, or between calls that follow each other
//! within microseconds. The first that does not ends that.
//! Sends that are held back cannot wait so long. They have a second alarm, the *leash*, which a
//! program that keeps sending them on by itself puts off, at a tenth of the cost of a tick.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, compiler_fence};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use base::fd::Alarm;
use base::{Deadline, OsContext, Result};
use btl::Service;
use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::{SigSet, SigmaskHow};
use parking_lot::Mutex;

use super::Engine;
use super::gate::{self, Refusal};
use crate::failure::sentry::Sentry;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    None,
    /// Short receives have been posted, for which a sender seldom waits.
    Slight,
    /// Requests are pending.
    Soon,
    /// A send has completed but not left, which it must within a millisecond.
    Urgent,
}

impl Need {
    /// After so many ticks in a row that were needless.
    fn tick(self, needless: u8) -> Option<Duration> {
        match self {
            Self::None => None,
            Self::Slight => Some(Duration::from_millis(8)),
            _ => Some(Duration::from_millis(1 << needless.saturating_sub(2).min(3))),
        }
    }
}

/// Each further early tick takes twice as long as the last.
const FIRST_TICK: Duration = Duration::from_micros(50);

/// Alarms that are further apart cost less than the ticks between them would.
const RARE_ALARMS: Duration = Duration::from_millis(1);

/// What the thread sets the leash to, and what the program does. The latter leaves time for two
/// more tries within the promise.
const SHORT_LEASH: Duration = Duration::from_micros(300);
const LONG_LEASH: Duration = Duration::from_micros(600);

/// One borrowing lasts no longer, so that the thread's other duties are not put off.
const LONGEST_HELP: Duration = Duration::from_micros(500);
/// A transfer that pauses for less is not worth a sleep, after which the core may be hard to get back.
const LULL: Duration = Duration::from_micros(15);

/// How soon the thread tries again for an engine that the program had briefly.
const RETRY: Duration = Duration::from_micros(150);

/// The program's last note: a [`Need`] above its count of polls. Zero once it has been read.
static NOTE: AtomicU64 = AtomicU64::new(0);
/// A note of [`Need::Slight`], which has a place of its own so that it hides no other.
static SLIGHT_NOTE: AtomicBool = AtomicBool::new(false);
/// Set now and then by a program that keeps waiting for short messages, and so polls for itself.
static IS_LIVELY: AtomicBool = AtomicBool::new(false);
/// The program has begun to wait since it last left work behind, so its next note is yet to come.
static IS_WAITING: AtomicBool = AtomicBool::new(false);
/// The note that came with the last alarm.
static ALARMING_NOTE: AtomicU64 = AtomicU64::new(0);
/// The [`Need`] that the thread is ticking for.
static WATCHING: AtomicU8 = AtomicU8::new(0);
static STOP: AtomicBool = AtomicBool::new(false);
static ALARM: OnceLock<Alarm> = OnceLock::new();
/// It runs for as long as the thread is watching for [`Need::Urgent`].
static LEASH: OnceLock<Alarm> = OnceLock::new();
/// What [`add`] has left for the thread.
static ADDED: Mutex<Vec<Addition>> = Mutex::new(Vec::new());

type Addition = (Option<Box<dyn Service>>, BorrowedFd<'static>);

#[inline(always)]
pub(super) fn is_watching(need: Need) -> bool {
    WATCHING.load(Relaxed) >= need as u8
}

/// Says whether the thread will see it in time.
#[inline(always)]
pub(super) fn note(need: Need, polls: u32) -> bool {
    NOTE.store((need as u64) << 32 | u64::from(polls), Release);
    compiler_fence(SeqCst);
    is_watching(need)
}

/// The same for [`Need::Slight`].
#[inline(always)]
pub(super) fn note_slightly() -> bool {
    SLIGHT_NOTE.store(true, Relaxed);
    compiler_fence(SeqCst);
    is_watching(Need::Slight)
}

#[inline(always)]
pub(super) fn note_liveliness() {
    IS_LIVELY.store(true, Relaxed);
}

#[inline(always)]
pub(super) fn note_wait() {
    IS_WAITING.store(true, Relaxed);
}

#[inline(always)]
pub(super) fn note_work_left(need: Need, polls: u32) {
    IS_WAITING.store(false, Relaxed);
    if !note(need, polls) {
        wake_for(need);
    }
}

#[cold]
#[inline(never)]
fn wake_for(need: Need) {
    ALARMING_NOTE.store(NOTE.load(Relaxed), Relaxed);
    WATCHING.fetch_max(need as u8, SeqCst);
    ALARM.get().inspect(|alarm| alarm.set(FIRST_TICK));
}

/// For a program that has just sent what it could. `last` is when it last put the leash off.
#[inline(always)]
pub(super) fn note_flush(last: &mut Instant, has_unsent: impl FnOnce() -> bool) {
    #[cold]
    #[inline(never)]
    fn put_leash_off(last: &mut Instant) {
        let now = Instant::now();
        if now - *last >= SHORT_LEASH {
            *last = now;
            LEASH.get().inspect(|leash| leash.set(LONG_LEASH));
        }
    }
    if is_watching(Need::Urgent) && !has_unsent() {
        put_leash_off(last);
    }
}

/// Has the thread look again at what is due.
pub(crate) fn wake() {
    ALARM.get().inspect(|alarm| alarm.set(Duration::ZERO));
}

fn slight_if(is_noted: bool) -> Need {
    if is_noted { Need::Slight } else { Need::None }
}

fn need_from(number: u64) -> Need {
    [Need::None, Need::Slight, Need::Soon, Need::Urgent][number as usize]
}

/// Gives the running thread the service and the descriptor of one more transport.
///
/// # Safety
/// `wake_fd` stays open until [`Thread::stop`].
pub(crate) unsafe fn add(service: Option<Box<dyn Service>>, wake_fd: RawFd) {
    // SAFETY: the caller's promise.
    ADDED.lock().push((service, unsafe { BorrowedFd::borrow_raw(wake_fd) }));
    wake();
}

pub(crate) struct Thread(JoinHandle<()>);

impl Thread {
    /// # Safety
    /// `launcher` and `wake_fds` stay open until [`stop`](Self::stop).
    pub(crate) unsafe fn spawn(
        services: Vec<Box<dyn Service>>,
        sentry: Sentry,
        launcher: Option<RawFd>,
        wake_fds: Vec<RawFd>,
    ) -> Result<Self> {
        let (alarm, leash) = (Alarm::new()?, Alarm::new()?);
        let (alarm, leash) = (ALARM.get_or_init(|| alarm), LEASH.get_or_init(|| leash));
        // SAFETY: the caller's promise.
        let lasting = |fd| unsafe { BorrowedFd::borrow_raw(fd) };
        let state = State {
            due: services.iter().map(|_| Some(Instant::now())).collect(),
            services,
            sentry,
            alarm,
            leash,
            is_leashed: false,
            last_alarm: Instant::now(),
            launcher: launcher.map(lasting),
            wake_fds: wake_fds.into_iter().map(lasting).collect(),
            listening: false,
            next_tick: None,
            early_tick: None,
            last_note: 0,
            needless_ticks: 0,
        };
        // A thread inherits its mask, so there is no moment at which it could take a signal.
        let mask =
            SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).cannot("block signals")?;
        let thread = std::thread::Builder::new().name("keel-service".into()).spawn(|| state.run());
        mask.thread_set_mask().cannot("restore the signal mask")?;
        thread.map(Self).cannot("start the service thread")
    }

    pub(crate) fn stop(self) {
        STOP.store(true, SeqCst);
        wake();
        // A panic there has ended the process already.
        let _ = self.0.join();
        // The process may join a job again.
        ADDED.lock().clear();
        WATCHING.store(Need::None as u8, SeqCst);
        STOP.store(false, SeqCst);
    }
}

struct State {
    services: Vec<Box<dyn Service>>,
    /// When each service must run even if its descriptor is quiet.
    due: Vec<Option<Instant>>,
    sentry: Sentry,
    alarm: &'static Alarm,
    leash: &'static Alarm,
    is_leashed: bool,
    last_alarm: Instant,
    launcher: Option<BorrowedFd<'static>>,
    wake_fds: Vec<BorrowedFd<'static>>,
    /// Whether this thread has armed the transports and waits on `wake_fds`.
    listening: bool,
    next_tick: Option<Instant>,
    /// The span of the next tick, if that is an early one.
    early_tick: Option<Duration>,
    last_note: u64,
    needless_ticks: u8,
}

/// How a borrowing of the engine ended.
enum Left {
    /// Nothing is pending, or a thread of the program's is seeing to it.
    Nothing,
    /// With the engine's reminder.
    Armed(Option<Duration>),
    MoreToDo,
    /// The program was in a call that leaves no note, or could not be fenced.
    Unseen,
}

impl State {
    fn run(mut self) {
        ask_for_prompt_scheduling();
        while !STOP.load(SeqCst) {
            let (woken, is_tugged, news) = self.wait();
            if is_tugged {
                self.leash.clear();
                self.is_leashed = false;
            }
            if woken {
                self.alarm.clear();
                self.take_additions();
            }
            let mut is_rare_alarm = false;
            if woken && WATCHING.load(SeqCst) != Need::None as u8 {
                let last = std::mem::replace(&mut self.last_alarm, Instant::now());
                is_rare_alarm = self.last_alarm - last >= RARE_ALARMS;
                if self.next_tick.is_none() || self.last_note == 0 {
                    self.last_note = ALARMING_NOTE.load(Relaxed);
                }
                (self.early_tick, self.next_tick) = (Some(FIRST_TICK), Some(Instant::now()));
            }
            if news {
                self.help();
            }
            let is_urgent = is_tugged && is_watching(Need::Urgent);
            if is_urgent || self.next_tick.is_some_and(|tick| tick <= Instant::now()) {
                self.tick(is_urgent, is_rare_alarm);
            }
        }
    }

    /// Sleeps, and runs the services. Says whether it was woken, whether the leash has run out, and
    /// whether the engine needs help.
    fn wait(&mut self) -> (bool, bool, bool) {
        let readable = |fd| PollFd::new(fd, PollFlags::POLLIN);
        let mut fds = vec![readable(self.alarm.as_fd()), readable(self.leash.as_fd())];
        fds.extend(self.services.iter().map(|service| readable(service.fd())));
        fds.extend(
            self.launcher.map(|fd| PollFd::new(fd, PollFlags::from_bits_retain(libc::POLLRDHUP))),
        );
        fds.extend(self.sentry.fd().map(readable));
        fds.extend(self.wake_fds.iter().filter(|_| self.listening).map(|&fd| readable(fd)));
        let until =
            self.due.iter().copied().chain([self.next_tick, self.sentry.due()]).flatten().min();
        let deadline =
            until.map(|until| Deadline::after(until.saturating_duration_since(Instant::now())));
        // A failed wait is a short one.
        let _ = base::fd::wait(&mut fds, deadline);

        let ready: Vec<bool> = fds.iter().map(|fd| fd.any() != Some(false)).collect();
        let mut ready = ready.into_iter();
        let (woken, is_tugged) = (ready.next() == Some(true), ready.next() == Some(true));
        let now = Instant::now();
        for (service, due) in self.services.iter_mut().zip(&mut self.due) {
            if ready.next() == Some(true) || due.is_some_and(|due| due <= now) {
                *due = service.run().and_then(|span| now.checked_add(span));
            }
        }
        if self.launcher.is_some() && ready.next() == Some(true) {
            crate::fatal::end_without_launcher();
        }
        let is_bidden = self.sentry.fd().is_some() && ready.next() == Some(true);
        (woken, is_tugged, self.sentry.run(is_bidden) || ready.any(|ready| ready))
    }

    fn take_additions(&mut self) {
        for (service, wake_fd) in ADDED.lock().drain(..) {
            self.services.extend(service);
            self.due.resize(self.services.len(), Some(Instant::now()));
            self.wake_fds.push(wake_fd);
        }
    }

    fn schedule_tick(&mut self) {
        let whole = need_from(WATCHING.load(SeqCst).into()).tick(self.needless_ticks);
        self.early_tick = self.early_tick.filter(|&early| Some(early) < whole);
        let tick = self.early_tick.or(whole).map(|span| Instant::now() + span);
        self.next_tick = [self.next_tick, tick].into_iter().flatten().min();
        if is_watching(Need::Urgent) && !std::mem::replace(&mut self.is_leashed, true) {
            self.leash.set(SHORT_LEASH);
        }
    }

    fn tick(&mut self, is_urgent: bool, is_rare_alarm: bool) {
        self.next_tick = None;
        let (note, least) = (NOTE.swap(0, SeqCst), slight_if(SLIGHT_NOTE.swap(false, SeqCst)));
        let has_polled = note as u32 != std::mem::replace(&mut self.last_note, note) as u32;
        let is_lively = IS_LIVELY.swap(false, Relaxed);
        // A slight note keeps the thread ticking, so help is only put off.
        let helps_itself = if note == 0 { is_lively && least == Need::Slight } else { has_polled };
        let is_refused = (is_urgent || !helps_itself) && !self.help();
        if is_refused && is_urgent && note != 0 {
            // The call that is in the way may be one that sends nothing on.
            self.is_leashed = true;
            self.leash.set(RETRY);
        }
        let was_whole = self.early_tick.is_none();
        let was_needless = was_whole && note != 0 && (is_lively || gate::is_taken());
        self.needless_ticks = if was_needless { self.needless_ticks.saturating_add(1) } else { 0 };
        self.early_tick = self.early_tick.filter(|_| note != 0).map(|span| 2 * span);
        // A call that is in the way and does not wait may have left its note, and then lost its core.
        let may_end = !is_refused || IS_WAITING.load(Relaxed);
        let is_moot = note == 0 && was_whole || is_rare_alarm && is_refused;
        if may_end && is_moot && self.next_tick.is_none() {
            self.early_tick = None;
            self.is_leashed = false;
            self.leash.cancel();
            // Either the program sees this and wakes the thread, or its next note is seen here.
            let watched = need_from(WATCHING.swap(least as u8, SeqCst).into());
            let fenced = gate::fence_holder();
            let need = match need_from(NOTE.load(SeqCst) >> 32) {
                _ if !fenced => watched.max(Need::Soon),
                Need::None => slight_if(SLIGHT_NOTE.load(SeqCst)),
                // A brief call's note may have replaced a more urgent one.
                noted => noted.max(watched),
            };
            WATCHING.fetch_max(need as u8, SeqCst);
        }
        self.schedule_tick();
    }

    /// Says whether it had the engine.
    fn help(&mut self) -> bool {
        let outcome = gate::try_borrow(progress);
        let has_had_it = outcome.is_ok();
        let left = outcome.unwrap_or_else(|refusal| match refusal {
            Refusal::Guarded => Left::Nothing,
            Refusal::Brief => Left::Unseen,
        });
        self.listening = matches!(left, Left::Armed(_));
        let pause = match left {
            Left::Armed(Some(reminder)) => reminder,
            Left::MoreToDo => Duration::ZERO,
            Left::Unseen => RETRY,
            _ => return has_had_it,
        };
        self.next_tick = self.next_tick.into_iter().chain([Instant::now() + pause]).min();
        has_had_it
    }
}

fn progress(engine: &mut Engine) -> Left {
    if !engine.sleepers.is_empty() {
        return Left::Nothing;
    }
    let busy = keep_moving(engine);
    if engine.need() == Need::None {
        Left::Nothing
    } else if !busy && engine.arm() {
        Left::Armed(engine.link.reminder.take())
    } else {
        Left::MoreToDo
    }
}

/// Makes progress for as long as that pays, and says whether there may be more to make at once.
fn keep_moving(engine: &mut Engine) -> bool {
    let (began, mut moved_at) = (Instant::now(), None);
    loop {
        let (moved, now) = (engine.progress_unseen(), Instant::now());
        let must_end =
            gate::is_wanted() || now - began > LONGEST_HELP || engine.need() == Need::None;
        // Only a peer that is making room is sure to be heard from soon.
        let is_lull = engine.link.pml.has_backlog()
            && !engine.crowded
            && moved_at.is_some_and(|at| now - at < LULL);
        if must_end || !(moved || is_lull) {
            return moved;
        }
        moved_at = if moved { Some(now) } else { moved_at };
    }
}

/// The thread usually shares a core with a program that computes. A short slice lets it run as
/// soon as it wakes (Linux 6.12 and later; older kernels ignore it), and no slack keeps ticks true.
fn ask_for_prompt_scheduling() {
    // SAFETY: both calls change only this thread's scheduling, and `attributes` is as long as it
    // says. They may fail.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1000);
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        let size = size_of_val(&attributes);
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0 {
            attributes.sched_runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// The descriptors that [`Thread::spawn`] wants of an engine.
pub(crate) fn wake_fds(engine: &Engine) -> Vec<RawFd> {
    engine.link.net.wake_fds().map(|fd| fd.as_raw_fd()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ticks_for_pending_requests_grow_and_the_leash_keeps_the_promise() {
        let micros = |need: Need| [0, 2, 3, 5, 255].map(|n| need.tick(n).unwrap().as_micros());
        assert_eq!(micros(Need::Soon), [1000, 1000, 2000, 8000, 8000]);
        assert_eq!(micros(Need::Slight), [8000; 5]);
        assert!(FIRST_TICK + LONG_LEASH + 2 * RETRY < Duration::from_millis(1));
    }
}
