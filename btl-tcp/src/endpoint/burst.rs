//! When a frame is worth holding back to share a write with the next.
//!
//! A write costs microseconds whatever its size, so a stream of small frames goes many times
//! faster in batches. But a frame that is held may be the one that a peer waits for. So only a
//! frame that is plainly part of a stream is held, and not for long.

use std::time::{Duration, Instant};

/// This many frames go at once after every poll or flush.
const LEADERS: u32 = 2;
/// A frame that comes later than this after the last is not part of a stream.
const LONGEST_GAP: Duration = Duration::from_micros(5);
const LONGEST_HOLD: Duration = Duration::from_micros(100);
const BATCH_BYTES: usize = 48 << 10;

#[derive(Default)]
pub struct Burst {
    /// The endpoint's count of polls and flushes when the burst began.
    epoch: u64,
    writes: u32,
    /// When the last write ended and when the last frame came, once the leaders have gone.
    times: Option<(Instant, Instant)>,
}

impl Burst {
    /// Whether to hold the frame just posted, with which `waiting_bytes` now wait.
    #[inline]
    pub fn holds(&mut self, epoch: u64, waiting_bytes: usize, now: impl Fn() -> Instant) -> bool {
        if self.epoch != epoch {
            *self = Self { epoch, ..Self::default() };
        }
        let Some((written, posted)) = &mut self.times else { return false };
        let now = now();
        let gap = now - std::mem::replace(posted, now);
        waiting_bytes < BATCH_BYTES && gap <= LONGEST_GAP && now - *written <= LONGEST_HOLD
    }

    /// Notes that a frame was not held, and that its write has ended.
    #[inline]
    pub fn wrote(&mut self, now: impl Fn() -> Instant) {
        self.writes = LEADERS.min(self.writes + 1);
        if self.writes == LEADERS {
            let now = now();
            self.times = Some((now, now));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `h` for each post that is held and `W` for each that is written. A post is an epoch, the
    /// microseconds since the last, and the bytes that wait.
    fn fates(posts: &[(u64, u64, usize)]) -> String {
        let (mut burst, mut now) = (Burst::default(), Instant::now());
        let fate = |&(epoch, gap, bytes)| {
            now += Duration::from_micros(gap);
            if burst.holds(epoch, bytes, || now) {
                return 'h';
            }
            burst.wrote(|| now);
            'W'
        };
        posts.iter().map(fate).collect()
    }

    #[test]
    fn a_stream_is_held_after_its_leaders_until_a_poll() {
        assert_eq!(fates(&[[(0, 1, 8); 4], [(1, 1, 8); 4]].concat()), "WWhhWWhh");
    }

    #[test]
    fn frames_that_are_far_apart_or_large_are_never_held() {
        assert_eq!(fates(&[(0, 6, 8); 4]), "WWWW");
        assert_eq!(fates(&[(0, 1, BATCH_BYTES); 4]), "WWWW");
    }

    #[test]
    fn a_steady_trickle_is_written_in_time() {
        assert_eq!(fates(&[(0, 5, 8); 24]), format!("WW{}Wh", "h".repeat(20)));
    }
}
