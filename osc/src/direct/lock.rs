//! The lock of `MPI_Win_lock`, in shared memory.
//!
//! Waiters draw tickets and go in turn, so a member that polls under the lock starves nobody. But
//! turns are a courtesy that ends when a wait grows long. So one waiter that is off its core does
//! not hold up the rest, and only a lock that is really held can block a member for good.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use base::Result;

use super::wait::{Bell, Chores};
use crate::LockKind;

const EXCLUSIVE: u32 = 1 << 31;

#[derive(Default)]
#[repr(C, align(128))]
pub struct Lock {
    /// [`EXCLUSIVE`], or how many share it.
    holders: AtomicU32,
    tickets: AtomicU32,
    /// How many of those who drew a ticket wait no longer.
    served: AtomicU32,
    bell: Bell,
}

fn weight(kind: LockKind) -> u32 {
    if kind == LockKind::Exclusive { EXCLUSIVE } else { 1 }
}

impl Lock {
    pub fn has_waiters(&self) -> bool {
        self.tickets.load(Relaxed) != self.served.load(Relaxed)
    }

    /// It takes no notice of turns.
    pub fn try_acquire(&self, kind: LockKind) -> bool {
        let bars = if kind == LockKind::Exclusive { u32::MAX } else { EXCLUSIVE };
        let join = |holders| (holders & bars == 0).then(|| holders + weight(kind));
        self.holders.fetch_update(SeqCst, SeqCst, join).is_ok()
    }

    pub fn acquire(&self, kind: LockKind, chores: &impl Chores) -> Result<()> {
        if !self.has_waiters() && self.try_acquire(kind) {
            return Ok(());
        }
        let ticket = self.tickets.fetch_add(1, Relaxed);
        let is_due = || self.served.load(Relaxed).wrapping_sub(ticket) as i32 >= 0;
        let outcome = self.bell.wait(chores, |long| (long || is_due()) && self.try_acquire(kind));
        self.served.fetch_add(1, Relaxed);
        outcome
    }

    pub fn release(&self, kind: LockKind) {
        if self.holders.fetch_sub(weight(kind), SeqCst) == weight(kind) {
            self.bell.ring();
        }
    }
}

#[cfg(test)]
mod tests {
    use LockKind::*;

    use super::*;

    #[test]
    fn a_writer_is_alone_and_readers_never_see_half_its_work() {
        let (lock, pair) = (Lock::default(), [AtomicU32::new(0), AtomicU32::new(0)]);
        let member = |kind| {
            for _ in 0..20_000 {
                lock.acquire(kind, &true).unwrap();
                let seen = pair.each_ref().map(|half| half.load(Relaxed));
                assert_eq!(seen[0], seen[1]);
                if kind == Exclusive {
                    pair.iter().for_each(|half| half.store(seen[0] + 1, Relaxed));
                }
                lock.release(kind);
            }
        };
        std::thread::scope(|scope| {
            for kind in [Exclusive, Shared, Exclusive, Shared] {
                scope.spawn(move || member(kind));
            }
        });
        assert_eq!(pair[0].load(Relaxed), 40_000);
    }

    #[test]
    fn a_waiting_writer_does_not_keep_a_second_reader_out_for_ever() {
        let lock = Lock::default();
        lock.acquire(Shared, &true).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| lock.acquire(Exclusive, &true).unwrap());
            while !lock.has_waiters() {
                std::thread::yield_now();
            }
            lock.acquire(Shared, &true).unwrap();
            assert_eq!(lock.holders.load(Relaxed), 2);
            (0..2).for_each(|_| lock.release(Shared));
        });
        assert_eq!(lock.holders.load(Relaxed), EXCLUSIVE);
    }

    #[test]
    fn the_death_of_a_member_ends_the_wait_and_gives_up_the_turn() {
        let lock = Lock::default();
        lock.acquire(Exclusive, &true).unwrap();
        assert!(lock.acquire(Shared, &false).is_err());
        assert!(!lock.has_waiters());
    }
}
