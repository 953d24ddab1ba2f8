//! How a call waits: it spins briefly, then yields, then sleeps until a transport has news.

use std::cell::OnceCell;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use base::fd::Waker;
use base::{Deadline, Process};
use datatype::Plain;
use nix::poll::{PollFd, PollFlags};
use pml::Pattern;
use smallvec::SmallVec;

use super::linger::{self, Focus, LONG_WAIT, Manner};
use super::{Engine, Guard, Link, service, yields};
use crate::Status;

/// Polls between two looks at the clock while spinning.
pub(super) const SPINS_PER_LOOK: u32 = 128;
const SPIN_FOR: Duration = Duration::from_micros(100);
/// A wake-up costs tens of microseconds, so after this long it adds little to the wait.
const YIELD_FOR: Duration = Duration::from_millis(2);

/// Whether a call waits for its answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    Wait,
    Test,
}

/// How long one wait has seen nothing move.
#[derive(Default)]
struct Idleness {
    spins: u32,
    since: Option<Instant>,
    yielding: bool,
    /// How long it spins, where threads share the engine.
    patience: Option<Duration>,
    /// Once the wait has become long.
    call: Option<&'static str>,
}

impl Guard {
    /// Makes progress until `ready` gives a result.
    #[inline(always)]
    pub fn wait_for<R>(&mut self, ready: impl FnMut(&mut Engine) -> Option<R>) -> R {
        self.wait_on(Focus::Pending, ready)
    }

    /// The same, for a caller that can say what it waits for.
    #[inline(always)]
    pub fn wait_on<R>(&mut self, focus: Focus, ready: impl FnMut(&mut Engine) -> Option<R>) -> R {
        self.wait(focus, None, ready).expect("a wait with no deadline")
    }

    /// The same, but `None` once the deadline has passed.
    #[inline(always)]
    pub fn wait_until<R>(
        &mut self,
        deadline: Deadline,
        ready: impl FnMut(&mut Engine) -> Option<R>,
    ) -> Option<R> {
        self.wait(Focus::Nothing, Some(deadline), ready)
    }

    #[inline(always)]
    fn wait<R>(
        &mut self,
        focus: Focus,
        deadline: Option<Deadline>,
        mut ready: impl FnMut(&mut Engine) -> Option<R>,
    ) -> Option<R> {
        self.flush();
        service::note_wait();
        let mut idleness = Idleness::default();
        loop {
            if let Some(result) = ready(self) {
                return Some(result);
            }
            if deadline.is_some_and(|deadline| deadline.has_passed()) {
                return None;
            }
            if self.turn() {
                idleness = Idleness::default();
            } else {
                self.idle(&mut idleness, focus, deadline);
            }
        }
    }

    #[inline(always)]
    pub fn look_for<R>(
        &mut self,
        patience: Patience,
        focus: Focus,
        ready: impl FnMut(&mut Engine) -> Option<R>,
    ) -> Option<R> {
        match patience {
            Patience::Wait => Some(self.wait_on(focus, ready)),
            Patience::Test => self.test_for(ready),
        }
    }

    /// Spins briefly for a short message, if this rank has nothing else to do. See [`Pml::catch`]. Where
    /// threads share the engine, it does so only for a named source on this host.
    ///
    /// [`Pml::catch`]: pml::Pml::catch
    #[inline(always)]
    pub fn catch(
        &mut self,
        from: Option<Process>,
        pattern: Pattern,
        into: Plain,
    ) -> Option<Status> {
        if self.is_shared() {
            // Only this way of waiting ends when another thread wants the engine.
            return self.receive_at_once(from?, pattern, into, true);
        } else if self.crowded || self.armed || !self.tasks.is_idle() {
            return None;
        }
        self.flush();
        let Link { pml, net, .. } = &mut self.link;
        let (envelope, len) = pml.catch(net, pattern, into, SPINS_PER_LOOK)?;
        Some(Status::of_message(envelope, len))
    }

    /// The same, but it watches only a named source on this host.
    #[inline(always)]
    pub fn receive_short_at_once(
        &mut self,
        from: Process,
        pattern: Pattern,
        into: Plain,
    ) -> Option<Status> {
        let is_shared = self.is_shared();
        (into.size() < btl::LONG_BYTES && (is_shared || !self.armed)).then_some(())?;
        self.receive_at_once(from, pattern, into, is_shared)
    }

    /// Makes progress once, for a call that must not wait, and then asks `ready`.
    #[inline]
    pub fn test_for<R>(&mut self, mut ready: impl FnMut(&mut Engine) -> Option<R>) -> Option<R> {
        self.flush();
        if let Some(result) = ready(self) {
            return Some(result);
        }
        if self.turn() {
            return ready(self);
        }
        self.relieve_if_stuck();
        if self.crowded {
            self.aside(std::thread::yield_now);
        }
        None
    }

    /// Progress, and the user callbacks that it has made due.
    #[inline(always)]
    pub(crate) fn turn(&mut self) -> bool {
        let moved = self.progress();
        if moved {
            self.stall.end();
            if self.is_shared() {
                self.wake_sleepers();
            }
        }
        moved | (self.tasks.has_callbacks() && self.run_callbacks())
    }

    #[cold]
    fn run_callbacks(&mut self) -> bool {
        while let Some((task, callback)) = self.tasks.next_callback() {
            self.outside(callback);
            self.tasks.resume(task);
        }
        true
    }

    #[inline(always)]
    fn idle(&mut self, idleness: &mut Idleness, focus: Focus, deadline: Option<Deadline>) {
        idleness.spins += 1;
        if idleness.spins.is_multiple_of(SPINS_PER_LOOK) || idleness.yielding || self.crowded {
            self.rest(idleness, focus, deadline);
        } else if self.is_shared() {
            self.give_way();
        } else {
            std::hint::spin_loop();
        }
    }

    #[inline(never)]
    fn rest(&mut self, idleness: &mut Idleness, focus: Focus, deadline: Option<Deadline>) {
        let now = Instant::now();
        let idle_for = now - *idleness.since.get_or_insert(now);
        // Where there are several threads, the peer may be waiting for another on this core.
        idleness.yielding = idle_for >= SPIN_FOR
            || self.crowded
            || self.is_shared()
                && idle_for >= *idleness.patience.get_or_insert_with(yields::patience);
        if idle_for >= YIELD_FOR || idleness.yielding && yields::are_in_vain() {
            let remaining = deadline.map(|deadline| deadline.remaining());
            let spans = [self.relieve_if_stuck(), self.link.reminder.take(), remaining];
            let at_most = spans.into_iter().flatten().min();
            idleness.spins = 0;
            match (idleness.call, LONG_WAIT.checked_sub(idle_for)) {
                (Some(call), _) => {
                    let manner = if at_most.is_some() { Manner::Timed } else { Manner::Asleep };
                    let number = self.lingerers.add(call, focus, manner);
                    self.sleep(at_most);
                    self.lingerers.remove(number);
                }
                (None, Some(rest)) => self.sleep(Some(at_most.map_or(rest, |it| it.min(rest)))),
                (None, None) => idleness.call = Some(self.aside(linger::current_call)),
            }
        } else if idleness.yielding {
            let polls = self.polls;
            // A turn that another thread has spent in MPI was not lost.
            let began = self.aside(yields::yield_core).filter(|_| self.polls == polls);
            began.into_iter().for_each(yields::judge);
        }
    }

    fn sleep(&mut self, at_most: Option<Duration>) {
        /// Without a waker, another thread's doings are noticed this late.
        const NAP: Duration = Duration::from_millis(1);
        thread_local!(static WAKER: OnceCell<Option<Arc<Waker>>> = const { OnceCell::new() });

        if !self.arm() {
            return;
        }
        let waker =
            WAKER.try_with(|waker| waker.get_or_init(|| Waker::new().ok().map(Arc::new)).clone());
        let Ok(Some(waker)) = waker else {
            return self.aside(|| std::thread::sleep(NAP));
        };
        // SAFETY: the transports keep these descriptors until the engine is taken down, which a
        // program may not do while one of its threads is in a call.
        let lasting = |fd: BorrowedFd| unsafe { BorrowedFd::borrow_raw(fd.as_raw_fd()) };
        let fds = self.link.net.wake_fds().map(lasting).chain([waker.as_fd()]);
        let mut fds: SmallVec<[PollFd; 4]> =
            fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        self.sleepers.push(waker.clone());
        // A failed wait is a short one, and the caller polls again.
        let _ = self.aside(|| base::fd::wait(&mut fds, at_most.map(Deadline::after)));
        match self.sleepers.iter().position(|sleeper| Arc::ptr_eq(sleeper, &waker)) {
            // This thread is about to take the transports' news, which would leave the others deaf.
            Some(at) => {
                self.sleepers.swap_remove(at);
                self.wake_sleepers();
            }
            // Whoever woke it woke them all. To wake them in turn would never end.
            None => waker.clear(),
        }
    }
}
