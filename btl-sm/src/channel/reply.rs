//! When to look for the reply to a frame of a few cache lines.
//!
//! Such a reply comes in the baton and the cell that have just left. A look that is too early takes
//! the baton from the peer while that is writing, and the cell is asked for only afterwards: four
//! trips between the cores in all. One look just after the reply is written, for both, takes one.
//!
//! The right delay depends on the cores' distance and on the program, so it is learnt. It travels
//! with the frames, because two ends that had a delay each would push each other's up. For the same
//! reason it rises only when both were early: an end whose pauses are shorter is early at any delay.

use std::hint::spin_loop;

use base::cache;

use super::{Channel, Whereabouts};
use crate::ring::Body;

/// A reply that has not come after so many looks was not nearly ready.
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
    /// No reply is held up by more.
    const LONGEST: u16 = 24 * Self::PAUSE;

    fn pauses(self) -> u16 {
        self.delay() / Self::PAUSE
    }

    fn delay(self) -> u16 {
        self.0 & !Self::WAS_EARLY
    }

    fn after_reply(self, was_early: bool) -> Self {
        let delay = self.delay().min(Self::LONGEST);
        Self(match (was_early, self.0 & Self::WAS_EARLY != 0) {
            (true, true) => Self::LONGEST.min(delay + Self::RISE) | Self::WAS_EARLY,
            (true, false) => delay | Self::WAS_EARLY,
            (false, _) => delay.saturating_sub(1),
        })
    }

    /// For a frame that is late, or is no such reply.
    fn after_surprise(self) -> Self {
        Self(self.delay() / 2)
    }

    fn of(body: &Body) -> Option<Self> {
        match Whereabouts::read(&body.bytes) {
            Whereabouts::Cells(_, pace) if body.inline().is_none() => Some(pace),
            _ => None,
        }
    }
}

impl Channel {
    /// Whether [`await_reply`](Self::await_reply) would have anything to do.
    #[inline(always)]
    pub fn expects_long_reply(&self) -> bool {
        self.answerable.is_some()
    }

    /// Spins until a frame has come, for a moment at most. It takes none.
    #[inline(never)]
    pub fn await_reply(&mut self) {
        let (Some(cell), Some(&baton)) = (self.answerable.take(), self.batons.get(self.held))
        else {
            return;
        };
        if self.pace.pauses() != 0 {
            (0..self.pace.pauses()).for_each(|_| spin_loop());
            cache::claim(baton.as_ptr().cast());
            cache::claim_all(cell.as_ptr());
        }
        let looks = (0..LOOKS).find(|&look| {
            if look != 0 {
                spin_loop();
                self.has_short_pauses.then(spin_loop);
            }
            cache::claim(baton.as_ptr().cast());
            self.is_ready()
        });
        let theirs = self.has_next(baton).then(|| self.with_body(baton, Pace::of)).flatten();
        let Some((pace, looks)) = theirs.zip(looks) else {
            self.pace = self.pace.after_surprise();
            return;
        };
        if looks != 0 {
            // Lines that were only read would have to be asked for again before the next frame.
            cache::claim_all(cell.as_ptr());
        }
        self.pace = pace.after_reply(looks != 0);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::super::tests::pair;
    use super::*;
    use crate::cells::Fit;

    /// The pauses before each look, if the replies take so many.
    fn delays(replies: impl Iterator<Item = u16>) -> Vec<u16> {
        let step = |pace: &mut Pace, reply| {
            let pauses = pace.pauses();
            *pace = pace.after_reply(pauses < reply);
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
        let pace =
            (0..4000).fold(Pace(Pace::LONGEST), |pace, turn| pace.after_reply(turn % 2 == 0));
        assert_eq!(pace, Pace(0));
    }

    fn send(channel: &mut Channel, len: usize) {
        assert!(channel.push(0, len, Fit::default(), |out| out.fill(0xff)));
    }

    #[test]
    fn a_reply_of_the_same_kind_brings_its_pace_and_anything_else_halves_it() {
        for (reply, pace) in [(Some(200), 499), (Some(8), 50), (None, 50)] {
            let (mut a, mut b) = pair(4, 1024);
            (a.pace, b.pace) = (Pace(100), Pace(500));
            send(&mut a, 100);
            b.pop(|_, _| ()).unwrap();
            reply.inspect(|&len| send(&mut b, len));
            assert!(a.expects_long_reply());
            a.await_reply();
            assert!(!a.expects_long_reply());
            assert_eq!((a.pace, a.pop(|_, bytes| bytes.len())), (Pace(pace), reply));
        }
    }

    #[test]
    fn frames_that_cross_are_no_replies() {
        let (mut a, mut b) = pair(4, 1024);
        (a.pace, b.pace) = (Pace(100), Pace(500));
        send(&mut a, 100);
        send(&mut b, 100);
        a.await_reply();
        assert_eq!(a.pace, Pace(50));
    }
}
