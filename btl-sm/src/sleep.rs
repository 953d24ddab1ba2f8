//! The handshake that lets a rank sleep without missing news.
//!
//! A sleeper publishes that it sleeps and then looks for news; a peer publishes news and then
//! looks for a sleeper. One of them must see the other, which takes a fence on both sides. To
//! spare busy peers theirs, a rank that has not slept lately declares itself `ALERT`: it promises
//! to force a fence on every peer (see `base::barrier`) before it next sleeps. A rank that sleeps
//! often stays `DROWSY`, and its peers fence for themselves.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use base::barrier::Barrier;

use crate::sync::{AtomicU32, fence};

/// Zero, so that it is the state of a rank that has yet to start.
const DROWSY: u32 = 0;
const ALERT: u32 = 1;
const ASLEEP: u32 = 2;

/// Short frames, since the last sleep, after which a forced fence is the cheaper way.
const BUSY_FRAMES: u32 = 1000;

/// One rank's state, where its peers can see it.
#[derive(Default)]
#[repr(transparent)]
pub struct State(AtomicU32);

/// A peer's view of a [`State`], for the fast path.
pub struct Watch {
    state: NonNull<State>,
    /// What no state equals, if no fence can be forced on the watching process.
    alert: u32,
}

// SAFETY: a `State` is `Sync`.
unsafe impl Send for Watch {}

impl Watch {
    /// `mine` is the barrier that the calling process registered for.
    ///
    /// # Safety
    /// `state` outlives the watch.
    pub unsafe fn new(state: &State, mine: Barrier) -> Self {
        Self {
            state: state.into(),
            alert: if mine == Barrier::Processes { ALERT } else { u32::MAX },
        }
    }

    /// Call after publishing news. True means that the rank is sure to find it.
    #[inline(always)]
    pub fn will_look(&self) -> bool {
        std::sync::atomic::compiler_fence(SeqCst);
        // SAFETY: `new`'s caller keeps it alive.
        unsafe { self.state.as_ref() }.0.load(Relaxed) == self.alert
    }
}

impl State {
    /// Call when [`will_look`](Watch::will_look) was false. True means that the rank sleeps and
    /// that the caller, alone, must ring for it. `concerned` says whether the news matters to it.
    pub fn claim(&self, concerned: impl FnOnce() -> bool) -> bool {
        fence(SeqCst);
        self.0.load(SeqCst) == ASLEEP
            && concerned()
            && self.0.compare_exchange(ASLEEP, DROWSY, SeqCst, Relaxed).is_ok()
    }
}

/// The owner's side of a [`State`].
pub struct Sleeper {
    barrier: Barrier,
    alert: bool,
    /// Zero while there is nothing to count towards.
    frames_until_alert: u32,
}

impl Sleeper {
    pub fn new(barrier: Barrier) -> Self {
        Self { barrier, alert: false, frames_until_alert: 1 }
    }

    /// Publishes sleep. The caller then looks for news, and may sleep if there is none and this
    /// returned true.
    pub fn lie_down(&mut self, state: &State) -> bool {
        self.frames_until_alert = 0;
        state.0.store(ASLEEP, SeqCst);
        fence(SeqCst);
        if std::mem::take(&mut self.alert) && !self.barrier.heavy() {
            self.barrier = Barrier::Symmetric;
            return false;
        }
        true
    }

    pub fn get_up(&mut self, state: &State) {
        self.alert = false;
        state.0.store(DROWSY, Relaxed);
        self.frames_until_alert = BUSY_FRAMES;
    }

    #[inline(always)]
    pub fn note_busy<'a>(&mut self, frames: u32, state: impl FnOnce() -> &'a State) {
        if self.frames_until_alert != 0 {
            self.frames_until_alert = self.frames_until_alert.saturating_sub(frames);
            if self.frames_until_alert == 0 && self.barrier == Barrier::Processes {
                self.alert = true;
                state().0.store(ALERT, Relaxed);
            }
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn peers_fence_for_a_rank_until_it_has_been_busy_for_a_while() {
        let (state, mut sleeper) = (State::default(), Sleeper::new(Barrier::Processes));
        // SAFETY: each watch is used at once.
        let will_look = |mine| unsafe { Watch::new(&state, mine) }.will_look();
        sleeper.get_up(&state);
        for _ in 0..BUSY_FRAMES {
            assert!(!will_look(Barrier::Processes));
            sleeper.note_busy(1, || &state);
        }
        assert!(will_look(Barrier::Processes));
        assert!(!will_look(Barrier::Symmetric), "no fence can be forced on this peer");
    }

    #[test]
    fn polling_while_armed_leaves_the_rank_to_be_rung_for_once() {
        let (state, mut sleeper) = (State::default(), Sleeper::new(Barrier::Processes));
        assert!(sleeper.lie_down(&state));
        (0..2 * BUSY_FRAMES).for_each(|_| sleeper.note_busy(1, || &state));
        assert!(state.claim(|| true));
        assert!(!state.claim(|| true));
    }
}

/// `loom` has no model of a forced fence, so these cover the drowsy path.
#[cfg(all(test, loom))]
mod models {
    use loom::sync::Arc;

    use super::*;
    use crate::channel::tests::pair;

    #[test]
    fn a_sleeper_sees_the_frame_or_is_rung_for() {
        loom::model(|| {
            let (mut sender, receiver) = pair(2, 128);
            let state = Arc::new(State::default());
            let seen = state.clone();
            let peer = loom::thread::spawn(move || {
                sender.push(0, 0, Default::default(), |_| {}) && seen.claim(|| true)
            });
            assert!(Sleeper::new(Barrier::Symmetric).lie_down(&state));
            let found = receiver.is_ready();
            assert!(peer.join().unwrap() || found);
        });
    }

    #[test]
    fn a_blocked_sender_sees_the_room_or_is_rung_for() {
        loom::model(|| {
            let (mut sender, mut receiver) = pair(1, 128);
            while sender.push(0, 0, Default::default(), |_| {}) {}
            let state = Arc::new(State::default());
            let seen = state.clone();
            let peer = loom::thread::spawn(move || {
                while receiver.pop(|_, _| ()).is_some() {}
                seen.claim(|| receiver.peer_wants_room())
            });
            sender.set_wants_room(true);
            assert!(Sleeper::new(Barrier::Symmetric).lie_down(&state));
            let found = sender.refresh();
            assert!(peer.join().unwrap() || found);
        });
    }
}
