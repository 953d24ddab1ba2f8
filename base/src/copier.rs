//! How long frames get into memory that another core will read: through the caches, or past them.
//!
//! Between cores that share a cache, plain stores are the fastest. Between chiplets or sockets,
//! taking each line back from the receiver's cache costs far more than going through memory.
//! Which holds differs by peer and changes when a process or a virtual core moves, so now and
//! then one frame is timed each way. Writer and reader work at once, so a way costs what the slower
//! takes. Through the caches that is the writer; past them it may be the reader.

use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Instant;

use crate::cache::{self, LINE};

/// Frames between two comparisons, and after one that spoke for a change.
const SETTLED_FRAMES: u32 = 128;
const DOUBTFUL_FRAMES: u32 = 4;
/// A comparison costs as much as five frames. So each that agrees doubles the rest, so many times.
const MOST_DOUBLINGS: u8 = 4;
/// Going past the caches has to win by this much. It is kept for as long as it wins at all, so that
/// noise does not undo it.
const MARGIN: f32 = 1.2;

fn fetch(bytes: &[u8]) {
    std::hint::black_box(bytes.iter().step_by(LINE).fold(0, |all, byte| all ^ byte));
    fence(SeqCst);
}

#[derive(Default)]
pub struct Copier {
    past_caches: bool,
    /// Whether the last comparison spoke for a change. It takes two in a row.
    doubtful: bool,
    doublings: u8,
    /// The next comparison begins when this is zero.
    frames_left: u32,
    /// The seconds that a byte took the usual way, in the middle of a comparison.
    usual_cost: Option<f32>,
}

impl Copier {
    /// Whether the next copy would be an ordinary one, so that the frame may as well be packed in
    /// place. If so, it counts as made.
    pub fn skip_if_plain(&mut self) -> bool {
        let plain = !self.past_caches && self.frames_left != 0;
        self.frames_left -= u32::from(plain);
        plain
    }

    pub fn copy(&mut self, to: &mut [u8], from: &[u8]) {
        let past_caches = self.past_caches ^ self.usual_cost.is_some();
        let began = (self.frames_left == 0).then(|| {
            // Fetching the source costs the same either way, and would only blur the difference.
            fetch(from);
            Instant::now()
        });
        if past_caches {
            cache::copy_past(to, from)
        } else {
            cache::copy_through(to, from)
        }
        match began {
            None => self.frames_left -= 1,
            Some(began) => {
                fence(SeqCst);
                let mut slower = began.elapsed();
                if past_caches {
                    let began = Instant::now();
                    fetch(to);
                    slower = slower.max(began.elapsed());
                }
                self.learn(slower.as_secs_f32() / from.len() as f32);
            }
        }
    }

    /// The same for any length, which it cuts into frames.
    pub fn copy_in_frames(&mut self, to: &mut [u8], from: &[u8]) {
        const FRAME_BYTES: usize = 16 << 10;
        let ((whole, rest), (source, source_rest)) =
            (to.as_chunks_mut::<FRAME_BYTES>(), from.as_chunks::<FRAME_BYTES>());
        cache::copy_through(rest, source_rest);
        whole.iter_mut().zip(source).for_each(|(to, from)| self.copy(to, from));
    }

    fn learn(&mut self, cost: f32) {
        let Some(usual) = self.usual_cost.take() else {
            self.usual_cost = Some(cost);
            return;
        };
        let (through, past) = if self.past_caches { (cost, usual) } else { (usual, cost) };
        let disagrees = if self.past_caches { past > through } else { past * MARGIN < through };
        if disagrees && self.doubtful {
            (self.past_caches, self.doublings) = (!self.past_caches, 0);
        }
        self.doubtful = disagrees && !self.doubtful;
        self.frames_left =
            if self.doubtful { DOUBTFUL_FRAMES } else { SETTLED_FRAMES << self.doublings };
        self.doublings = MOST_DOUBLINGS.min(self.doublings + u8::from(!disagrees));
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// Runs one comparison in which the two ways cost this much, and returns the way then in use.
    fn compare(copier: &mut Copier, through: f32, past: f32) -> bool {
        let costs = if copier.past_caches { [past, through] } else { [through, past] };
        costs.into_iter().for_each(|cost| copier.learn(cost));
        copier.past_caches
    }

    #[test]
    fn comparisons_grow_rarer_until_the_way_changes() {
        let copier = &mut Copier::default();
        let rests = [0.5, 0.5, 0.5, 0.5, 0.5, 0.5, 9.0, 0.5, 9.0, 9.0].map(|through| {
            compare(copier, through, 1.0);
            copier.frames_left
        });
        assert_eq!(rests, [128, 256, 512, 1024, 2048, 2048, 4, 2048, 4, 128]);
    }

    #[test]
    fn the_way_changes_after_two_clear_verdicts_in_a_row() {
        let copier = &mut Copier::default();
        let mut ways = |costs: &[f32]| -> Vec<bool> {
            costs.iter().map(|&through| compare(copier, through, 1.0)).collect()
        };
        assert_eq!(ways(&[1.1, 1.1, 9.0, 0.5, 9.0]), [false; 5]);
        assert_eq!(ways(&[3.0, 0.5, 3.0, 0.5, 0.5]), [true, true, true, true, false]);
        assert_eq!(ways(&[3.0, 3.0, 1.1, 1.1, 1.1]), [false, true, true, true, true]);
    }
}
