//! Whether to aggregate, and which aggregator takes which part of the file when.

use std::ops::Range;

use crate::Direction;
use crate::hints::{Switch, Tuning};

/// Windows start at multiples of this if they are large enough, so that none share a page.
const PAGE_BYTES: usize = 4096;
/// Every window of the span costs messages, so the data must fill one part in this many of it.
const SPARSEST: usize = 16;
/// When a hint asks for aggregation, this many windows are allowed however sparse they are.
const FREE_WINDOWS: usize = 1024;

/// What a rank tells the others of its access.
pub struct Summary {
    pub span: Range<usize>,
    pub bytes: usize,
    pub ascends: bool,
}

impl Summary {
    pub fn to_words(&self) -> [usize; 4] {
        [self.span.start, self.span.end, self.bytes, self.ascends.into()]
    }

    pub fn from_words([start, end, bytes, ascends]: [usize; 4]) -> Self {
        Self { span: start..end, bytes, ascends: ascends != 0 }
    }

    pub fn meets(&self, window: &Range<usize>) -> bool {
        self.span.start.max(window.start) < self.span.end.min(window.end)
    }
}

#[derive(Debug)]
pub struct Plan {
    span: Range<usize>,
    window_bytes: usize,
    aggregators: usize,
}

impl Plan {
    /// `None` if each rank is to move its own data.
    pub fn new(all: &[Summary], tuning: &Tuning, direction: Direction) -> Option<Self> {
        let mut spans: Vec<_> =
            all.iter().filter(|each| each.bytes > 0).map(|each| &each.span).collect();
        spans.sort_unstable_by_key(|span| span.start);
        let interleaves = spans.windows(2).any(|pair| pair[1].start < pair[0].end);
        let grain = if tuning.buffer_bytes >= PAGE_BYTES { PAGE_BYTES } else { 1 };
        let span = spans.first()?.start / grain * grain..spans.iter().map(|span| span.end).max()?;

        let bytes = all.iter().fold(grain, |sum, each| sum.saturating_add(each.bytes));
        let is_dense = span.len() / SPARSEST <= bytes;
        let pays = match tuning.two_phase(direction) {
            Switch::Automatic => is_dense && interleaves,
            Switch::Enable => is_dense || span.len() / FREE_WINDOWS <= tuning.buffer_bytes,
            Switch::Disable => false,
        };
        let share = span.len().div_ceil(tuning.aggregators).next_multiple_of(grain);
        let window_bytes = share.min(tuning.buffer_bytes / grain * grain);
        (pays && all.iter().all(|each| each.ascends)).then_some(Self {
            span,
            window_bytes,
            aggregators: tuning.aggregators,
        })
    }

    pub fn rounds(&self) -> usize {
        self.span.len().div_ceil(self.window_bytes * self.aggregators)
    }

    /// In the last round it may be empty.
    pub fn window(&self, round: usize, aggregator: usize) -> Range<usize> {
        let edge = |nth: usize| self.span.end.min(self.span.start + nth * self.window_bytes);
        let nth = round * self.aggregators + aggregator;
        edge(nth)..edge(nth + 1)
    }
}

#[cfg(test)]
mod tests {
    use mpi_core::Hints;

    use super::*;

    fn plan(accesses: &[(Range<usize>, usize)], hints: &[(&str, &str)]) -> Option<Plan> {
        let summary = |(span, bytes)| Summary { span, bytes, ascends: true };
        let all: Vec<_> = accesses.iter().cloned().map(summary).collect();
        let tuning = Tuning::new(1).with(&Hints::from_iter(hints.iter().copied()), 8);
        Plan::new(&all, &tuning, Direction::Write)
    }

    #[test]
    fn only_dense_accesses_that_interleave_are_aggregated_unasked() {
        let (apart, enable) =
            ([(100..200, 100), (0..0, 0), (0..100, 100)], [("romio_cb_write", "enable")]);
        assert!(plan(&apart, &[]).is_none() && plan(&apart, &enable).is_some());
        assert!(plan(&[(0..96, 48), (4..100, 48)], &[]).is_some());
        let sparse = [(0..1 << 50, 8), (4..1 << 50, 8)];
        assert!(plan(&sparse, &[]).is_none() && plan(&sparse, &enable).is_none());
        assert!(plan(&[(0..0, 0), (0..0, 0)], &enable).is_none());
    }

    #[test]
    fn the_windows_cover_the_span_once_and_fit_the_buffer() {
        for (buffer, nodes) in [(7, 1), (100, 3), (5000, 2), (1 << 20, 8)] {
            let hints =
                [("cb_buffer_size", &*buffer.to_string()), ("cb_nodes", &*nodes.to_string())];
            let plan = plan(&[(9000..50000, 20000), (9004..50004, 20000)], &hints).unwrap();
            let mut end = plan.window(0, 0).start;
            assert!(end <= 9000);
            for nth in 0..plan.rounds() * nodes {
                let window = plan.window(nth / nodes, nth % nodes);
                assert!(window.start == end && window.len() <= buffer, "{window:?} of {plan:?}");
                end = window.end;
            }
            assert_eq!(end, 50004);
        }
    }
}
