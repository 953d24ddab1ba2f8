//! Giving the core to another, for as long as that pays.
//!
//! Ranks that wait for each other hand a core on within microseconds. A process that computes keeps
//! it for its whole slice, whereas a rank that had slept would be let in as soon as it was woken.
//! So after yields that lost a slice, a wait sleeps instead, for longer each time.

use std::cell::Cell;
use std::time::{Duration, Instant};

const SLICE: Duration = Duration::from_millis(1);
/// So many quick yields show that the last slow one was chance.
const CONVINCING: u32 = 64;
/// Trying again then costs a few hundredths of the time.
const LONGEST_REST: Duration = Duration::from_millis(128);

#[derive(Clone, Copy, Default)]
struct Record {
    /// How many more quick yields it takes to forget the slow ones.
    doubts: u32,
    rest: Duration,
    resting_until: Option<Instant>,
}

impl Record {
    fn is_resting(&self, now: Instant) -> bool {
        self.resting_until.is_some_and(|until| now < until)
    }

    fn after(self, began: Instant, ended: Instant) -> Self {
        if ended - began < SLICE {
            return Self { doubts: self.doubts.saturating_sub(1), resting_until: None, ..self };
        }
        let rest = match self.doubts {
            0 => Duration::ZERO,
            _ => (2 * self.rest).clamp(SLICE, LONGEST_REST),
        };
        Self { doubts: CONVINCING, rest, resting_until: Some(ended + rest) }
    }
}

thread_local!(static RECORD: Cell<Record> = Cell::default());

/// Whether this thread had better sleep than yield.
pub(super) fn are_in_vain() -> bool {
    RECORD.get().resting_until.is_some() && RECORD.get().is_resting(Instant::now())
}

pub(super) fn yield_core() {
    let began = Instant::now();
    std::thread::yield_now();
    RECORD.set(RECORD.get().after(began, Instant::now()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_repeated_slow_yields_earn_a_rest() {
        let now = Instant::now();
        let slow = |record: Record| record.after(now - 3 * SLICE, now);
        let once = slow(Record::default());
        assert!(!once.is_resting(now) && slow(once).is_resting(now));
        let often = (0..20).fold(once, |record, _| slow(record));
        assert!(often.is_resting(now + LONGEST_REST / 2) && !often.is_resting(now + LONGEST_REST));
        let recovered = (0..CONVINCING).fold(often, |record, _| record.after(now, now));
        assert!(!slow(recovered).is_resting(now));
    }
}
