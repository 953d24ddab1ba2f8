//! What keeps the two ways of updating one member's memory from meeting.
//!
//! A short update is best made with processor atomics, which wait for nobody. A long one is ten
//! times faster as a vector loop, and a wide element has no atomic at all; those need the memory
//! to themselves. So a gate begins open to atomics, and the first update of the second kind shuts
//! it for good. From then on every update takes the gate's latch.
//!
//! To pass an open gate costs no locked instruction. A member marks itself present and then looks
//! at the gate; whoever shuts it forces a fence on all of them (`base::barrier`) and then waits
//! for those it finds present.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

use base::barrier::Barrier;
use base::{Result, fail};

use super::wait::{Bell, Chores};

/// Whether another process can force a fence on this one.
pub fn takes_barriers() -> bool {
    static REGISTERED: LazyLock<Barrier> = LazyLock::new(|| Barrier::Processes.register());
    *REGISTERED == Barrier::Processes
}

/// How many of a member's threads are passing a gate of this window. Only that member writes it.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Presence(AtomicU32);

#[derive(Default)]
#[repr(C, align(128))]
pub struct Gate {
    /// No atomic update may begin.
    shut: AtomicBool,
    /// Nor is any still going on.
    drained: AtomicBool,
    latch: AtomicBool,
    /// It is never rung: that would take a second locked instruction for each update.
    bell: Bell,
}

/// Leave to use processor atomics.
pub struct Pass<'a> {
    presence: &'a AtomicU32,
    threaded: bool,
}

/// Leave to use plain loads and stores.
pub struct Alone<'a>(&'a AtomicBool);

impl Gate {
    /// `None` if it is shut. `threaded` says whether other threads share `presence`.
    #[inline(always)]
    pub fn pass<'a>(&self, presence: &'a Presence, threaded: bool) -> Option<Pass<'a>> {
        if self.shut.load(Relaxed) {
            return None;
        }
        if threaded {
            presence.0.fetch_add(1, Relaxed);
        } else {
            presence.0.store(1, Relaxed);
        }
        let pass = Pass { presence: &presence.0, threaded };
        Barrier::Processes.light();
        (!self.shut.load(Relaxed)).then_some(pass)
    }

    /// `members` is `None` if none of them ever passes a gate.
    #[inline]
    pub fn enter_alone<'a>(
        &self,
        members: Option<impl Iterator<Item = &'a Presence>>,
        chores: &impl Chores,
    ) -> Result<Alone<'_>> {
        if self.latch.swap(true, Acquire) {
            let take = |_| !self.latch.load(Relaxed) && !self.latch.swap(true, Acquire);
            self.bell.wait(chores, take)?;
        }
        let alone = Alone(&self.latch);
        if let Some(members) = members.filter(|_| !self.drained.load(Relaxed)) {
            self.shut(members, chores)?;
        }
        Ok(alone)
    }

    #[cold]
    fn shut<'a>(
        &self,
        members: impl Iterator<Item = &'a Presence>,
        chores: &impl Chores,
    ) -> Result<()> {
        self.shut.store(true, Relaxed);
        if !Barrier::Processes.heavy() {
            fail!(Other, "the kernel has begun to refuse membarrier, which this window relies on");
        }
        for presence in members {
            self.bell.wait(chores, |_| presence.0.load(Acquire) == 0)?;
        }
        self.drained.store(true, Relaxed);
        Ok(())
    }
}

impl Drop for Pass<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.threaded {
            self.presence.fetch_sub(1, Release);
        } else {
            self.presence.store(0, Release);
        }
    }
}

impl Drop for Alone<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(false, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shutting_waits_for_whoever_is_inside_and_admits_nobody_after() {
        let (gate, members) = (Gate::default(), [Presence::default(), Presence::default()]);
        assert!(takes_barriers(), "this kernel has no membarrier");
        let inside = gate.pass(&members[0], false).unwrap();
        // A wait that is told of a death gives up, which shows that there was a wait.
        assert!(gate.enter_alone(Some(members.iter()), &false).is_err());
        assert!(gate.pass(&members[1], false).is_none());
        assert!(gate.enter_alone(Some(members.iter()), &false).is_err());
        drop(inside);
        let alone = gate.enter_alone(Some(members.iter()), &false).unwrap();
        assert!(gate.enter_alone(Some(members.iter()), &false).is_err());
        drop(alone);
    }
}
