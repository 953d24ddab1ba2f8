//! How closely a short reply is watched for.
//!
//! Between chiplets it pays to look seldom and to ask for the baton as a writer would. Between cores
//! that share a cache, plain looks without the extra pause can be a third faster. So the other way is
//! tried now and then. Trials go by the frames' numbers, so two ends that answer each other make
//! theirs together.

use std::time::Instant;

/// So many frames are timed together.
const STRETCH: u32 = 256;
/// Stretches from one trial to the next, and after one that spoke for a change.
const SETTLED_STRETCHES: u32 = 64;
const DOUBTFUL_STRETCHES: u32 = 4;
/// The other way has to win by this much, twice in a row.
const MARGIN: f32 = 1.04;

pub struct Gait {
    pub is_brisk: bool,
    is_trial: bool,
    has_won_once: bool,
    /// The stretch that is being timed, and the frame and the time at which that began.
    stretch: u32,
    began: Option<(u32, Instant)>,
    /// A frame's seconds in the last two stretches that were no trials. One may have been disturbed.
    usual: [f32; 2],
}

impl Gait {
    pub const NEW: Self = Self {
        is_brisk: false,
        is_trial: false,
        has_won_once: false,
        stretch: 0,
        began: None,
        usual: [0.0; 2],
    };

    /// For a wait for the frame of this number.
    #[inline(always)]
    pub fn note_wait(&mut self, frame: u32) {
        if frame / STRETCH != self.stretch {
            self.review(frame, Instant::now);
        }
    }

    #[cold]
    #[inline(never)]
    fn review(&mut self, frame: u32, now: impl FnOnce() -> Instant) {
        let now = now();
        self.stretch = frame / STRETCH;
        let Some((first, then)) = self.began.replace((frame, now)) else { return };
        let cost = (now - then).as_secs_f32() / frame.wrapping_sub(first) as f32;
        if std::mem::take(&mut self.is_trial) {
            let has_won = cost * MARGIN < self.usual[0].min(self.usual[1]);
            self.is_brisk ^= !(has_won && self.has_won_once);
            self.has_won_once = has_won && !self.has_won_once;
        } else {
            self.usual = [self.usual[1], cost];
            let period = if self.has_won_once { DOUBTFUL_STRETCHES } else { SETTLED_STRETCHES };
            self.is_trial = self.stretch.is_multiple_of(period);
            self.is_brisk ^= self.is_trial;
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_faster_way_is_found_and_kept_through_a_disturbance() {
        let (mut gait, mut now, mut frame) = (Gait::NEW, Instant::now(), 0);
        // How many of 640 stretches are brisk, if the two ways take so many microseconds.
        let mut brisk_stretches = |micros: [u64; 2]| {
            let is_brisk = |stretch: &u32| {
                frame += STRETCH;
                gait.review(frame, || now);
                let disturbance = if stretch % 64 == 62 { 500 } else { 0 };
                now += Duration::from_micros(micros[usize::from(gait.is_brisk)] + disturbance);
                gait.is_brisk
            };
            (0..640).filter(is_brisk).count()
        };
        assert_eq!(brisk_stretches([10, 15]), 10);
        assert_eq!(brisk_stretches([100, 99]), 10);
        assert!(brisk_stretches([15, 10]) > 550);
        assert_eq!(brisk_stretches([15, 10]), 630);
        assert!(brisk_stretches([10, 15]) < 90);
    }
}
