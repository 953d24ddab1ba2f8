//! The lock of `MPI_Win_lock`, as its target keeps it. Origins get it in the order of asking.

use std::collections::VecDeque;

use base::Rank;

use crate::LockKind;

#[derive(Default)]
pub struct Turnstile {
    holders: Vec<Rank>,
    /// Of the holders, if there are any.
    exclusive: bool,
    waiting: VecDeque<Rank>,
}

impl Turnstile {
    /// Says whether `origin` has the lock now. If not, it has a place in line and must ask again.
    pub fn ask(&mut self, origin: Rank, kind: LockKind) -> bool {
        let exclusive = kind == LockKind::Exclusive;
        let free = self.holders.is_empty() || !(exclusive || self.exclusive);
        let granted = free && self.waiting.front().is_none_or(|&first| first == origin);
        if granted {
            self.waiting.pop_front();
            self.holders.push(origin);
            self.exclusive = exclusive;
        } else if !self.waiting.contains(&origin) {
            self.waiting.push_back(origin);
        }
        granted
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
        assert!(!lock.ask(Rank(3), Shared));
        lock.release(Rank(2));
        assert!(lock.ask(Rank(3), Shared));
    }
}
