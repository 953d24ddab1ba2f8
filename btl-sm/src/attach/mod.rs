//! Cross-memory attach: the kernel copies a long message straight out of its sender's buffer.
//!
//! That is one copy on one core, where frames take two on two. Which is faster depends on the
//! processor, on the kernel and on whether the sender has anything else to do, so both are timed.

mod choice;

use std::io::IoSliceMut;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize, fence};
use std::time::{Duration, Instant};

use btl::Pull;
use choice::{Choice, Way};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

/// Messages on the two sides of each have a choice of their own.
const CLASS_BORDERS: [usize; 2] = [512 << 10, 4 << 20];
/// So much is copied before anything else gets its turn.
const PIECE_BYTES: usize = 1 << 20;
/// A trial takes in messages that are accepted while it runs, up to so many.
const TRIAL_MESSAGES: u32 = 64;

/// What a rank shows of itself. It is written before the rank's first frame.
#[repr(C)]
pub struct Owner {
    pid: AtomicI32,
    /// Where in its own memory it keeps `mark`, for as long as it stands by its offers. In another
    /// PID namespace, or after the rank's end, the number means a process that has no such bytes.
    mark_at: AtomicUsize,
    mark: AtomicU64,
    pub pulled_bytes: AtomicU64,
}

impl Owner {
    /// Fills `into`, and says whether that came whole and the mark was there afterwards.
    fn read(&self, address: usize, into: &mut [u8]) -> bool {
        let (mut found, len) = ([0; size_of::<u64>()], into.len());
        let remote = [(address, len), (self.mark_at.load(Relaxed), found.len())]
            .map(|(base, len)| RemoteIoVec { base, len });
        let local = &mut [IoSliceMut::new(into), IoSliceMut::new(&mut found)];
        let copied = process_vm_readv(Pid::from_raw(self.pid.load(Relaxed)), local, &remote);
        copied == Ok(len + found.len()) && found == self.mark.load(Relaxed).to_ne_bytes()
    }
}

/// What a rank has for all its neighbours.
pub struct Attach {
    /// `KEEL_ATTACH`.
    setting: Option<bool>,
    mark: Box<AtomicU64>,
    pub pulled_bytes: u64,
    /// Those and the bytes of long frames.
    arrived_bytes: u64,
}

/// Some messages that are being timed as they come in frames.
struct Trial {
    messages: u32,
    bytes_left: usize,
    began: Instant,
    arrived_before: u64,
}

/// What a rank knows of one sender.
#[derive(Default)]
pub struct Source {
    is_denied: bool,
    classes: [(Choice, Option<Trial>); CLASS_BORDERS.len() + 1],
    /// What the message that is being pulled has taken so far.
    spent: Duration,
}

fn class_of(len: usize) -> usize {
    CLASS_BORDERS.partition_point(|&border| border <= len)
}

impl Attach {
    /// `random` differs from process to process.
    pub fn new(setting: Option<bool>, me: &Owner, random: u64) -> Self {
        let mark = Box::new(AtomicU64::new(random | 1));
        me.pid.store(Pid::this().as_raw(), Relaxed);
        me.mark_at.store(mark.as_ptr().expose_provenance(), Relaxed);
        me.mark.store(mark.load(Relaxed), Relaxed);
        Self { setting, mark, pulled_bytes: 0, arrived_bytes: 0 }
    }

    /// Makes every pull from this process fail from now on, before a send that has been offered is
    /// ended without its receiver's word.
    pub fn withdraw(&self) {
        self.mark.store(0, Relaxed);
        fence(SeqCst);
    }

    pub fn is_allowed(&self) -> bool {
        self.setting != Some(false)
    }

    /// See [`btl::Transport::prefers_pull`].
    pub fn prefers_pull(&self, source: &mut Source, len: usize) -> bool {
        if source.is_denied || self.setting.is_some() {
            return !source.is_denied && self.is_allowed();
        }
        let (choice, trial) = &mut source.classes[class_of(len)];
        if choice.next(len, || (Instant::now(), self.arrived_bytes)) == Way::Pull {
            return true;
        }
        let trial = trial.get_or_insert_with(|| Trial {
            messages: 0,
            bytes_left: 0,
            began: Instant::now(),
            arrived_before: self.arrived_bytes,
        });
        if trial.messages < TRIAL_MESSAGES {
            trial.messages += 1;
            // Its last frame may be a short one, which is not counted.
            trial.bytes_left += len.saturating_sub(btl::LONG_BYTES);
        }
        false
    }

    /// For a frame that no poll has delivered. No trial runs then.
    #[inline(always)]
    pub fn note_taken(&mut self, len: usize) {
        if len >= btl::LONG_BYTES {
            std::hint::cold_path();
            self.arrived_bytes += len as u64;
        }
    }

    /// For the long frames of one poll. What came from others meanwhile counts too, since it took
    /// this core's time.
    #[inline(never)]
    pub fn note_frames(&mut self, source: &mut Source, bytes: usize) {
        self.arrived_bytes += bytes as u64;
        let is_over = |trial: &mut Trial| {
            trial.bytes_left = trial.bytes_left.saturating_sub(bytes);
            trial.bytes_left == 0
        };
        for (choice, trial) in &mut source.classes {
            if let Some(trial) = trial.take_if(is_over) {
                let bytes = self.arrived_bytes - trial.arrived_before;
                choice.learn_frames(
                    trial.began.elapsed().as_secs_f32() / bytes as f32,
                    trial.messages,
                );
            }
        }
    }

    /// See [`btl::Transport::pull`]. The first refusal is final.
    pub fn pull(
        &mut self,
        source: &mut Source,
        owner: &Owner,
        Pull { address, into, done }: Pull,
    ) -> Option<usize> {
        let (began, len) = (Instant::now(), into.len());
        let end = len.min(done + PIECE_BYTES);
        if source.is_denied || !owner.read(address.wrapping_add(done), &mut into[done..end]) {
            source.is_denied = true;
            return None;
        }
        source.spent += began.elapsed();
        if end == len {
            let cost = std::mem::take(&mut source.spent).as_secs_f32() / len as f32;
            source.classes[class_of(len)].0.learn_pull(cost);
        }
        let bytes = (end - done) as u64;
        owner.pulled_bytes.fetch_add(bytes, Relaxed);
        self.pulled_bytes += bytes;
        self.arrived_bytes += bytes;
        Some(end)
    }
}

impl Drop for Attach {
    fn drop(&mut self) {
        self.withdraw();
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use btl::{Endpoint, Transport};

    use super::*;

    fn attach(setting: Option<bool>) -> (Attach, Owner, Source) {
        let owner =
            Owner { pid: 0.into(), mark_at: 0.into(), mark: 0.into(), pulled_bytes: 0.into() };
        (Attach::new(setting, &owner, 7), owner, Source::default())
    }

    /// Where the call is missing, as under an emulator, even the right process is refused.
    fn has_the_call() -> bool {
        process_vm_readv(Pid::this(), &mut [], &[]).is_ok()
    }

    #[test]
    fn only_a_process_that_shows_its_mark_is_read_and_a_refusal_is_final() {
        let data = [1, 2, 3];
        let there = data.as_ptr().expose_provenance();
        for (is_withdrawn, address, is_good) in
            [(false, there, has_the_call()), (true, there, false), (false, 8, false)]
        {
            let (mut attach, owner, mut source) = attach(Some(true));
            is_withdrawn.then(|| attach.withdraw());
            assert!(attach.prefers_pull(&mut source, 1 << 20));
            let into = &mut [0; 3];
            let message = Pull { address, into, done: 0 };
            assert_eq!(attach.pull(&mut source, &owner, message), is_good.then_some(3));
            assert_eq!(attach.prefers_pull(&mut source, 1 << 20), is_good);
            assert_eq!(owner.pulled_bytes.load(Relaxed), if is_good { 3 } else { 0 });
            assert!(!is_good || *into == data);
        }
    }

    #[test]
    fn a_rank_that_has_been_given_up_can_pull_no_more() {
        static DATA: [u8; 3] = [1, 2, 3];
        btl::conformance::run::<crate::Sm>(2, |mut rank| {
            let other = rank.other();
            rank.limits(other);
            let pull = |endpoint: &mut crate::SmEndpoint| {
                let address = DATA.as_ptr().expose_provenance();
                endpoint.pull(other, Pull { address, into: &mut [0; 3], done: 0 }).is_some()
            };
            rank.meet();
            assert_eq!(pull(&mut rank.endpoint), has_the_call());
            rank.meet();
            if rank.me.0 == 0 {
                rank.endpoint.abandon(other, &mut rank.ledger);
            }
            rank.meet();
            assert!(!pull(&mut rank.endpoint));
            rank.meet();
        });
    }

    #[test]
    fn a_trial_lasts_until_all_the_messages_of_its_class_have_come() {
        let (mut attach, _, mut source) = attach(None);
        for len in [100_000, 8 << 20, 100_000, 100_000] {
            assert!(!attach.prefers_pull(&mut source, len));
        }
        for is_over in [false, false, true] {
            attach.note_frames(&mut source, 98_000);
            assert_eq!(source.classes.each_ref().map(|it| it.1.is_none()), [is_over, true, false]);
        }
    }

    #[test]
    fn the_setting_leaves_no_choice() {
        for setting in [false, true] {
            let (attach, _, mut source) = attach(Some(setting));
            assert!((0..100).all(|_| attach.prefers_pull(&mut source, 1 << 20) == setting));
        }
    }
}
