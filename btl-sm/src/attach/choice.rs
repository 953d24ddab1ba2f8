//! Which way messages of one size take from one sender, by what each way has lately cost.
//!
//! The slower way is tried at fixed counts of messages. Two ranks that exchange then try it at the
//! same time, and neither finds it slow only because the other is busy with the other way.
//!
//! A message's own time can mislead: that of frames includes what the ranks compute meanwhile, and
//! that of a pull leaves out the sender's later misses. So pulls are kept only while the program
//! as a whole also gets through its messages faster than it did with frames.

use std::time::Instant;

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
    const UNKNOWN: Self = Self([f32::INFINITY; 2]);

    fn least(self) -> f32 {
        self.0[0].min(self.0[1])
    }

    fn learn(&mut self, cost: f32) {
        self.0 = [self.0[1], cost];
    }
}

/// The messages since the count was last a multiple of [`BEAT`].
#[derive(Default)]
struct Beat {
    began: Option<Instant>,
    bytes: usize,
    pulls: u64,
}

pub struct Choice {
    beat: Beat,
    /// What a byte took in whole beats, which went mostly by the one way.
    with_frames: Costs,
    with_pulls: Costs,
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
        Self {
            beat: Beat::default(),
            with_frames: Costs::UNKNOWN,
            with_pulls: Costs::UNKNOWN,
            frames: Costs([0.0; 2]),
            pull: Costs::UNKNOWN,
            frames_since: f32::INFINITY,
            messages: 0,
            frames_due: 0,
            pulls_until: 0,
        }
    }
}

impl Choice {
    /// For each message.
    pub fn next(&mut self, len: usize, now: impl FnOnce() -> Instant) -> Way {
        self.messages += 1;
        let count = self.messages;
        if count == 1 || count.is_multiple_of(BEAT) {
            self.end_beat(now());
        }
        let is_pulled = if self.pull.least() * MARGIN < self.frames.least() {
            count < self.frames_due
        } else {
            if count.is_multiple_of(BEAT) && self.is_pull_due() {
                self.pulls_until = count + TRIED_PULLS;
            }
            count < self.pulls_until
        };
        self.beat.bytes += len;
        self.beat.pulls += u64::from(is_pulled);
        if is_pulled { Way::Pull } else { Way::Frames }
    }

    fn end_beat(&mut self, now: Instant) {
        let next = Beat { began: Some(now), ..Beat::default() };
        let Beat { began, bytes, pulls } = std::mem::replace(&mut self.beat, next);
        let Some(cost) = began.map(|began| (now - began).as_secs_f32() / bytes as f32) else {
            return;
        };
        if pulls <= TRIED_PULLS {
            self.with_frames.learn(cost);
        } else if pulls > BEAT / 2 {
            self.with_pulls.learn(cost);
            if self.with_pulls.least() > self.with_frames.least() {
                (self.pull, self.with_pulls) = (Costs::UNKNOWN, Costs::UNKNOWN);
                self.frames_since = f32::INFINITY;
            }
        }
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
    use std::time::Duration;

    use super::*;

    struct Program {
        choice: Choice,
        now: Instant,
        /// The seconds that each pull costs later, unseen.
        hidden: f32,
    }

    impl Default for Program {
        fn default() -> Self {
            Self { choice: Choice::default(), now: Instant::now(), hidden: 0.0 }
        }
    }

    /// How many of `messages` are pulled, if the two ways cost this much.
    fn pulls(program: &mut Program, messages: usize, frames: f32, pull: f32) -> usize {
        let Program { choice, now, hidden } = program;
        let is_pulled = |_: &usize| {
            let is_pulled = choice.next(1, || *now) == Way::Pull;
            match is_pulled {
                true => choice.learn_pull(pull),
                false => choice.learn_frames(frames, 1),
            }
            *now += Duration::from_secs_f32(if is_pulled { pull + *hidden } else { frames });
            is_pulled
        };
        (0..messages).filter(is_pulled).count()
    }

    #[test]
    fn pulls_that_slow_the_program_are_given_up_after_a_beat() {
        let program = &mut Program { hidden: 1.5, ..Program::default() };
        assert_eq!(pulls(program, 10_000, 2.0, 1.0), 5 * BEAT as usize);
    }

    #[test]
    fn the_faster_way_carries_nearly_all() {
        assert_eq!(pulls(&mut Program::default(), 10_000, 1.0, 2.0), 5 * 4);
        assert_eq!(pulls(&mut Program::default(), 10_000, 1.05, 1.0), 5 * 4);
        assert!(pulls(&mut Program::default(), 10_000, 2.0, 1.0) > 9_600);
    }

    #[test]
    fn a_stale_cost_of_pulls_is_checked_once_when_frames_slow_down() {
        for (pull, expected) in [(1.0, 31), (5.0, 4)] {
            let program = &mut Program::default();
            pulls(program, 100, 1.0, 5.0);
            assert_eq!(pulls(program, 58, 2.0, pull), expected);
        }
    }

    #[test]
    fn a_change_is_followed_and_one_slow_message_is_not() {
        let program = &mut Program::default();
        pulls(program, 100, 1.0, 2.0);
        assert_eq!(pulls(program, 1, 50.0, 2.0) + pulls(program, 10, 1.0, 2.0), 0);
        assert_eq!(pulls(program, 10, 3.0, 2.0), 8);
        assert!(pulls(program, 100, 1.0, 2.0) < BEAT as usize);
        assert!(pulls(program, 2000, 1.0, 0.5) > 1800);
    }
}
