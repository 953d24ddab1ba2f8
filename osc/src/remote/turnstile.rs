//! The lock of `MPI_Win_lock`, as its target keeps it. Origins get it in the order of asking.
//!
//! That keeps readers that poll from starving a writer. But a holder may be waiting for a reader
//! that stands behind the writer, so a reader that has waited long joins those who share the lock.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use base::Rank;

use crate::LockKind;

const COURTESY: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct Turnstile {
    holders: Vec<Rank>,
    /// Of the holders, if there are any.
    exclusive: bool,
    /// Each with the time at which it first asked.
    waiting: VecDeque<(Rank, Instant)>,
}

impl Turnstile {
    /// Says whether `origin` has the lock now. If not, it has a place in line and must ask again.
    pub fn ask(&mut self, origin: Rank, kind: LockKind) -> bool {
        let exclusive = kind == LockKind::Exclusive;
        let joins = !exclusive && self.is_shared();
        let place = self.waiting.iter().position(|&(each, _)| each == origin);
        let is_first = place.unwrap_or(self.waiting.len()) == 0;
        let has_waited = || place.is_some_and(|at| self.waiting[at].1.elapsed() >= COURTESY);
        let granted = is_first && self.holders.is_empty() || joins && (is_first || has_waited());
        if granted {
            place.map(|at| self.waiting.remove(at));
            self.holders.push(origin);
            self.exclusive = exclusive;
        } else if place.is_none() {
            self.waiting.push_back((origin, Instant::now()));
        }
        granted
    }

    fn is_shared(&self) -> bool {
        !self.holders.is_empty() && !self.exclusive
    }

    /// How soon those in line should ask again even if nobody unlocks.
    pub fn reminder(&self) -> Option<Duration> {
        (self.is_shared() && self.waiting.len() > 1).then_some(COURTESY)
    }

    pub fn release(&mut self, origin: Rank) {
        self.holders.retain(|&holder| holder != origin);
    }

    /// Lets the line move on past holders that will never unlock.
    pub fn evict(&mut self, is_lost: impl Fn(Rank) -> bool) {
        if !self.waiting.is_empty() {
            self.holders.retain(|&holder| !is_lost(holder));
        }
    }
}

#[cfg(test)]
mod tests {
    use LockKind::*;

    use super::*;

    #[test]
    fn a_writer_waits_for_earlier_readers_and_later_readers_wait_for_it() {
        let mut lock = Turnstile::default();
        assert!(lock.ask(Rank(0), Shared) && lock.ask(Rank(1), Shared));
        assert!(!lock.ask(Rank(2), Exclusive) && !lock.ask(Rank(3), Shared));
        lock.release(Rank(0));
        assert!(!lock.ask(Rank(2), Exclusive));
        lock.evict(|holder| holder == Rank(1));
        assert!(!lock.ask(Rank(3), Shared) && lock.ask(Rank(2), Exclusive));
        std::thread::sleep(COURTESY);
        assert!(!lock.ask(Rank(3), Shared));
        lock.release(Rank(2));
        assert!(lock.ask(Rank(3), Shared));
    }

    #[test]
    fn a_waiting_writer_does_not_keep_a_second_reader_out_for_ever() {
        let mut lock = Turnstile::default();
        assert!(lock.ask(Rank(0), Shared) && !lock.ask(Rank(1), Exclusive));
        assert!(!lock.ask(Rank(2), Shared));
        std::thread::sleep(lock.reminder().unwrap());
        assert!(lock.ask(Rank(2), Shared) && !lock.ask(Rank(1), Exclusive));
        assert_eq!(lock.reminder(), None);
    }
}
