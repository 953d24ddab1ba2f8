//! Which way messages of one size take from one sender, by what each way has lately cost.
//!
//! The slower way is tried at fixed counts of messages. Two ranks that exchange then try it at the
//! same time, and neither finds it slow only because the other is busy with the other way.

/// Pulls have to win by this much.
const MARGIN: f32 = 1.1;
/// Every trial of the slower way begins at a multiple of this count.
const BEAT: u64 = 32;
/// Pulls are tried at the powers of four above the beat, and at the multiples of this.
const PULL_PERIOD: u64 = 4096;
/// They are also tried once frames have become so much slower: the program does something else.
const SLOWDOWN: f32 = 1.5;
/// So many are tried in a row, since the first from each buffer finds the caches cold.
const TRIED_PULLS: u64 = 4;
/// Frames are tried after so many times the messages of their last trial.
const FRAMES_REST: u64 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Frames,
    Pull,
}

/// The seconds that a byte took, the last two times. One may have been disturbed.
#[derive(Clone, Copy)]
struct Costs([f32; 2]);

impl Costs {
    fn least(self) -> f32 {
        self.0[0].min(self.0[1])
    }

    fn learn(&mut self, cost: f32) {
        self.0 = [self.0[1], cost];
    }
}

pub struct Choice {
    frames: Costs,
    pull: Costs,
    /// The least that frames have cost since the last pull.
    frames_since: f32,
    messages: u64,
    frames_due: u64,
    pulls_until: u64,
}

impl Default for Choice {
    fn default() -> Self {
        let (frames, pull) = (Costs([0.0; 2]), Costs([f32::INFINITY; 2]));
        Self {
            frames,
            pull,
            frames_since: f32::INFINITY,
            messages: 0,
            frames_due: 0,
            pulls_until: 0,
        }
    }
}

impl Choice {
    /// For each message.
    pub fn next(&mut self) -> Way {
        self.messages += 1;
        let count = self.messages;
        let is_pulled = if self.pull.least() * MARGIN < self.frames.least() {
            count < self.frames_due
        } else {
            if count.is_multiple_of(BEAT) && self.is_pull_due() {
                self.pulls_until = count + TRIED_PULLS;
            }
            count < self.pulls_until
        };
        if is_pulled { Way::Pull } else { Way::Frames }
    }

    fn is_pull_due(&self) -> bool {
        let count = self.messages;
        let is_power_of_four = count.is_power_of_two() && count.ilog2().is_multiple_of(2);
        let has_slowed = count > BEAT && self.frames.least() > SLOWDOWN * self.frames_since;
        is_power_of_four || has_slowed || count.is_multiple_of(PULL_PERIOD)
    }

    pub fn learn_frames(&mut self, cost: f32, messages: u32) {
        self.frames.learn(cost);
        self.frames_since = self.frames_since.min(cost);
        let rest = FRAMES_REST * u64::from(messages);
        self.frames_due = (self.messages + rest).next_multiple_of(BEAT);
    }

    pub fn learn_pull(&mut self, cost: f32) {
        self.pull.learn(cost);
        self.frames_since = f32::INFINITY;
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// How many of `messages` are pulled, if the two ways cost this much.
    fn pulls(choice: &mut Choice, messages: usize, frames: f32, pull: f32) -> usize {
        let is_pulled = |_: &usize| {
            let way = choice.next();
            match way {
                Way::Frames => choice.learn_frames(frames, 1),
                Way::Pull => choice.learn_pull(pull),
            }
            way == Way::Pull
        };
        (0..messages).filter(is_pulled).count()
    }

    #[test]
    fn the_faster_way_carries_nearly_all() {
        assert_eq!(pulls(&mut Choice::default(), 10_000, 1.0, 2.0), 5 * 4);
        assert_eq!(pulls(&mut Choice::default(), 10_000, 1.05, 1.0), 5 * 4);
        assert!(pulls(&mut Choice::default(), 10_000, 2.0, 1.0) > 9_600);
    }

    #[test]
    fn a_stale_cost_of_pulls_is_checked_once_when_frames_slow_down() {
        for (pull, expected) in [(1.0, 31), (5.0, 4)] {
            let choice = &mut Choice::default();
            pulls(choice, 100, 1.0, 5.0);
            assert_eq!(pulls(choice, 58, 2.0, pull), expected);
        }
    }

    #[test]
    fn a_change_is_followed_and_one_slow_message_is_not() {
        let choice = &mut Choice::default();
        pulls(choice, 100, 1.0, 2.0);
        assert_eq!(pulls(choice, 1, 50.0, 2.0) + pulls(choice, 10, 1.0, 2.0), 0);
        assert_eq!(pulls(choice, 10, 3.0, 2.0), 8);
        assert!(pulls(choice, 100, 1.0, 2.0) < BEAT as usize);
        assert!(pulls(choice, 2000, 1.0, 0.5) > 1800);
    }
}
