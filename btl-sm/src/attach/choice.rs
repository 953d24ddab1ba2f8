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
/// Pulls are tried at the multiples of this, and at the powers of four above the beat.
const PULL_PERIOD: u64 = 4096;
/// The latter are left out after pulls have cost so many times as much as frames, or were barred.
const HOPELESS: f32 = 1.5;
/// They are also tried once frames have become so much slower: the program does something else.
const SLOWDOWN: f32 = 1.5;
/// That has to be found at the two ends of a beat, at least.
const LEAST_PATIENCE: u64 = 2;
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

/// A time, and how many bytes of long messages this rank had received by then.
pub type Reading = (Instant, u64);

/// The messages from one multiple of [`BEAT`] to the next, or to a later one while most are yet to come.
#[derive(Default)]
struct Beat {
    began: Option<Reading>,
    messages: u64,
    bytes: u64,
    pulls: u64,
}

pub struct Choice {
    beat: Beat,
    /// What a byte took in whole beats, which went mostly by the one way.
    with_frames: Costs,
    with_pulls: Costs,
    /// Whether pulls have slowed the program, since their last trial began.
    are_pulls_barred: bool,
    frames: Costs,
    pull: Costs,
    /// The least that frames have cost since the last pull.
    frames_since: f32,
    /// How many multiples of the beat in a row have found frames slower than that.
    slow_beats: u64,
    /// So many lead to a trial. Each doubles it, or frames whose times only vary would never rest.
    patience: u64,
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
            are_pulls_barred: false,
            frames: Costs([0.0; 2]),
            pull: Costs::UNKNOWN,
            frames_since: f32::INFINITY,
            slow_beats: 0,
            patience: LEAST_PATIENCE,
            messages: 0,
            frames_due: 0,
            pulls_until: 0,
        }
    }
}

impl Choice {
    /// For each message.
    pub fn next(&mut self, len: usize, read: impl FnOnce() -> Reading) -> Way {
        self.messages += 1;
        let count = self.messages;
        if count == 1 || count.is_multiple_of(BEAT) {
            self.end_beat(read());
        }
        let is_pulled =
            if !self.are_pulls_barred && self.pull.least() * MARGIN < self.frames.least() {
                count < self.frames_due
            } else {
                if count.is_multiple_of(BEAT) {
                    self.try_pulls_if_due();
                }
                count < self.pulls_until
            };
        self.beat.messages += 1;
        self.beat.bytes += len as u64;
        self.beat.pulls += u64::from(is_pulled);
        if is_pulled { Way::Pull } else { Way::Frames }
    }

    fn end_beat(&mut self, (now, arrived): Reading) {
        let Beat { began, messages, bytes, pulls } = self.beat;
        if let Some((then, before)) = began {
            // The ways of a burst are all chosen before any of it travels.
            if 2 * (arrived - before) < bytes {
                return;
            }
            let cost = (now - then).as_secs_f32() / (arrived - before) as f32;
            if pulls <= TRIED_PULLS {
                self.with_frames.learn(cost);
            } else if pulls > messages / 2 {
                self.judge_pulls(cost);
            }
        }
        self.beat = Beat { began: Some((now, arrived)), ..Beat::default() };
    }

    fn judge_pulls(&mut self, cost: f32) {
        self.with_pulls.learn(cost);
        if self.with_pulls.least() > self.with_frames.least() {
            (self.are_pulls_barred, self.frames_since) = (true, f32::INFINITY);
        }
    }

    /// Whether the last trial has left no doubt.
    fn is_hopeless(&self) -> bool {
        let is_dear = self.pull.least() > HOPELESS * self.frames.least();
        self.pulls_until != 0 && (self.are_pulls_barred || is_dear)
    }

    fn try_pulls_if_due(&mut self) {
        let count = self.messages;
        let is_slow = self.frames.least() > SLOWDOWN * self.frames_since;
        self.slow_beats = if is_slow { self.slow_beats + 1 } else { 0 };
        if self.slow_beats >= self.patience {
            self.patience *= 2;
            // Only the last beat was wholly of what the program does now.
            self.with_frames.learn(self.with_frames.0[1]);
        } else if count.is_multiple_of(PULL_PERIOD) {
            self.patience = LEAST_PATIENCE.max(self.patience / 2);
        } else if !(count.is_power_of_two() && count.ilog2().is_multiple_of(2))
            || self.is_hopeless()
        {
            return;
        }
        (self.pull, self.with_pulls) = (Costs::UNKNOWN, Costs::UNKNOWN);
        (self.are_pulls_barred, self.slow_beats) = (false, 0);
        self.pulls_until = count + TRIED_PULLS;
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
        reading: Reading,
        /// The seconds that each pull costs later, unseen.
        hidden: f32,
        /// So many messages match before the first travels.
        window: usize,
    }

    impl Default for Program {
        fn default() -> Self {
            Self { choice: Choice::default(), reading: (Instant::now(), 0), hidden: 0.0, window: 1 }
        }
    }

    /// How many of `messages` are pulled, if the two ways cost this much.
    fn pulls(program: &mut Program, messages: usize, frames: f32, pull: f32) -> usize {
        let Program { choice, reading, hidden, window } = program;
        let mut count = 0;
        for _ in 0..messages / *window {
            let ways = Vec::from_iter((0..*window).map(|_| choice.next(1, || *reading)));
            let pulled = ways.iter().filter(|&&way| way == Way::Pull).count();
            let framed = *window - pulled;
            (0..pulled).for_each(|_| choice.learn_pull(pull));
            (framed != 0).then(|| choice.learn_frames(frames, framed as u32));
            let seconds = pulled as f32 * (pull + *hidden) + framed as f32 * frames;
            *reading = (reading.0 + Duration::from_secs_f32(seconds), reading.1 + *window as u64);
            count += pulled;
        }
        count
    }

    #[test]
    fn messages_that_match_together_are_judged_as_single_ones_are() {
        for window in [2, 3, 64] {
            let program = |hidden| Program { hidden, window, ..Program::default() };
            let [good, bad] = [0.0, 1.5].map(|it| pulls(&mut program(it), 20_000, 2.0, 1.0));
            assert!(good > 17_000 && bad < 1_000, "{good} and {bad} in windows of {window}");
        }
    }

    #[test]
    fn frames_whose_times_only_vary_lead_to_few_trials() {
        let program = &mut Program::default();
        let pulled: usize = (0..40).map(|n| pulls(program, 100, [1.0, 2.0][n % 2], 5.0)).sum();
        assert!(pulled <= 5 * 4, "{pulled}");
    }

    #[test]
    fn pulls_that_slow_the_program_are_given_up_after_a_beat() {
        let program = &mut Program { hidden: 1.5, ..Program::default() };
        assert_eq!(pulls(program, 10_000, 2.0, 1.0), 3 * BEAT as usize);
    }

    #[test]
    fn the_faster_way_carries_nearly_all() {
        assert_eq!(pulls(&mut Program::default(), 10_000, 1.0, 2.0), 3 * 4);
        assert_eq!(pulls(&mut Program::default(), 10_000, 1.05, 1.0), 5 * 4);
        assert!(pulls(&mut Program::default(), 10_000, 2.0, 1.0) > 9_600);
    }

    #[test]
    fn a_stale_cost_of_pulls_is_checked_once_when_frames_slow_down() {
        for (before, pull, expected) in
            [(600, 2.0, 200..300), (600, 5.0, 4..5), (9000, 2.0, 200..300)]
        {
            let program = &mut Program::default();
            pulls(program, before, 1.0, 5.0);
            let pulled = pulls(program, 300, 3.0, pull);
            assert!(expected.contains(&pulled), "{pulled} after {before}");
        }
    }

    #[test]
    fn a_change_is_followed_and_one_slow_message_is_not() {
        let program = &mut Program::default();
        pulls(program, 100, 1.0, 2.0);
        assert_eq!(pulls(program, 1, 50.0, 2.0) + pulls(program, 10, 1.0, 2.0), 0);
        assert_eq!(pulls(program, 10, 3.0, 2.0), 8);
        assert!(pulls(program, 100, 1.0, 2.0) < BEAT as usize);
        assert!(pulls(program, 14_000, 1.0, 0.5) > 9_600);
    }
}
