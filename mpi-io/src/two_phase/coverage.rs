//! Which bytes of a window have been given data.

use std::ops::Range;

/// A bit for each byte, and at least one clear bit after them.
pub struct Coverage(Vec<u64>);

impl Coverage {
    pub fn new(len: usize) -> Self {
        Self(vec![0; len / 64 + 1])
    }

    pub fn add(&mut self, run: Range<usize>) {
        let (first, last) = (run.start / 64, run.end / 64);
        let (from_start, before_end) =
            (u64::MAX << (run.start % 64), !(u64::MAX << (run.end % 64)));
        if first == last {
            self.0[first] |= from_start & before_end;
        } else {
            self.0[first] |= from_start;
            self.0[first + 1..last].fill(u64::MAX);
            self.0[last] |= before_end;
        }
    }

    /// The first bit from `start` on that differs from those of `skipped`.
    fn next(&self, start: usize, skipped: u64) -> Option<usize> {
        let mut mask = u64::MAX << (start % 64);
        (start / 64..self.0.len()).find_map(|index| {
            let bits = (self.0[index] ^ skipped) & std::mem::replace(&mut mask, u64::MAX);
            (bits != 0).then(|| index * 64 + bits.trailing_zeros() as usize)
        })
    }

    /// In order, and each as long as it can be.
    pub fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = self.next(end, 0)?;
            end = self.next(start, u64::MAX)?;
            Some(start..end)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runs_are_the_union_of_what_was_added() {
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let len = 32 * rng.usize(1..12);
            let (mut coverage, mut model) = (Coverage::new(len), vec![false; len]);
            for _ in 0..rng.usize(..6) {
                let start = rng.usize(..len);
                let run = start..len.min(start + rng.usize(1..150));
                model[run.clone()].fill(true);
                coverage.add(run);
            }
            let runs: Vec<_> = coverage.runs().collect();
            assert!(runs.is_sorted_by(|a, b| a.end < b.start), "seed {seed}");
            assert!(runs.into_iter().flatten().eq((0..len).filter(|&at| model[at])), "seed {seed}");
        }
    }
}
