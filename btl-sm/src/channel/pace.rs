//! How long to wait before the first look for a frame of a few cache lines.
//!
//! A look that is too early takes the baton from the peer while that is writing, and the frame's
//! lines are asked for only afterwards: four trips between the cores in all. One look just after the
//! frame is written, for both, takes one. The right delay depends on the cores' distance and on the
//! program, so it is learnt.

use std::hint::spin_loop;
use std::ptr::NonNull;

use base::cache;

use super::Channel;
use crate::ring::Slot;

/// A frame that has not come after so many looks was not nearly ready.
const LOOKS: u32 = 16;

/// The delay before the first look, in sixty-fourths of the processor's pause, and whether the last
/// look was early.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Pace(pub u16);

impl Pace {
    const PAUSE: u16 = 64;
    const WAS_EARLY: u16 = 1 << 15;
    /// A look in time takes 1 off.
    const RISE: u16 = 32;
    /// No frame is held up by more.
    const LONGEST: u16 = 24 * Self::PAUSE;

    pub fn pauses(self) -> u16 {
        self.delay() / Self::PAUSE
    }

    /// Pauses alone do not reliably delay the claims that follow. Between chiplets, a short
    /// allreduce then takes half as long again.
    #[inline(always)]
    pub fn sit_out(self) {
        (0..self.pauses()).for_each(|_| spin_loop());
        cache::hold_back();
    }

    fn delay(self) -> u16 {
        self.0 & !Self::WAS_EARLY
    }

    pub fn after_look(self, was_early: bool) -> Self {
        let delay = self.delay().min(Self::LONGEST);
        Self(match (was_early, self.0 & Self::WAS_EARLY != 0) {
            (true, true) => Self::LONGEST.min(delay + Self::RISE) | Self::WAS_EARLY,
            (true, false) => delay | Self::WAS_EARLY,
            (false, _) => delay.saturating_sub(1),
        })
    }

    /// For a frame that is late, or is not of the kind that was expected.
    pub fn after_surprise(self) -> Self {
        Self(self.delay() / 2)
    }
}

impl Channel {
    /// Spins until a frame has come, for a moment at most, and gives how many looks were in vain.
    #[inline(always)]
    pub(super) fn look_for(&self, baton: NonNull<Slot>) -> Option<u32> {
        (0..LOOKS).find(|&look| {
            if look != 0 {
                spin_loop();
                self.has_short_pauses.then(spin_loop);
            }
            cache::claim(baton.as_ptr().cast());
            self.is_ready()
        })
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// The pauses before each look, if the replies take so many.
    fn delays(replies: impl Iterator<Item = u16>) -> Vec<u16> {
        let step = |pace: &mut Pace, reply| {
            let pauses = pace.pauses();
            *pace = pace.after_look(pauses < reply);
            Some(pauses)
        };
        replies.scan(Pace::default(), step).collect()
    }

    #[test]
    fn the_delay_follows_the_replies_up_and_down_within_its_bound() {
        let delays = delays([10, 3, 1000].into_iter().flat_map(|reply| [reply; 1000]));
        for (settled, reply) in [(&delays[100..1000], 10), (&delays[1500..2000], 3)] {
            assert!(settled.iter().all(|&delay| delay == reply || delay == reply - 1));
            assert!(settled.iter().filter(|&&delay| delay < reply).count() < settled.len() / 10);
        }
        assert_eq!(delays.iter().max(), Some(&24));
    }

    #[test]
    fn the_delay_falls_while_only_one_end_is_early() {
        let pace = (0..4000).fold(Pace(Pace::LONGEST), |pace, turn| pace.after_look(turn % 2 == 0));
        assert_eq!(pace, Pace(0));
    }
}
