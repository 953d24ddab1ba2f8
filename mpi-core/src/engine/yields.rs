//! Giving the core to another, for as long as that pays.
//!
//! Ranks that wait for each other hand a core on within microseconds. A process that computes keeps
//! it for its whole slice, whereas a rank that had slept would be let in as soon as it was woken.
//! So after yields that lost a slice, a wait sleeps instead, for longer each time.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

const SLICE: Duration = Duration::from_millis(1);
/// So many quick yields show that the last slow one was chance.
const CONVINCING: u32 = 64;
/// Trying again then costs a few hundredths of the time.
const LONGEST_REST: Duration = Duration::from_millis(128);

#[derive(Clone, Copy, Default)]
struct Record {
    yields: u8,
    /// How many more quick yields it takes to forget the slow ones.
    doubts: u32,
    rest: Duration,
    resting_until: Option<Instant>,
}

impl Record {
    /// After a switch the clock is not in the caches, so only some are while all goes well.
    fn is_next_timed(&mut self) -> bool {
        self.yields = self.yields.wrapping_add(1);
        self.doubts != 0 || self.yields.is_multiple_of(8)
    }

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
        Self { doubts: CONVINCING, rest, resting_until: Some(ended + rest), ..self }
    }
}

static RECORD: Mutex<Record> =
    Mutex::new(Record { yields: 0, doubts: 0, rest: Duration::ZERO, resting_until: None });

/// Whether a wait had better sleep than yield.
#[inline(never)]
pub(super) fn are_in_vain() -> bool {
    let record = RECORD.lock();
    record.resting_until.is_some() && record.is_resting(Instant::now())
}

/// Gives the time at which it began, if it is one of those to be [`judge`]d.
#[inline(never)]
pub(super) fn yield_core() -> Option<Instant> {
    let began = RECORD.lock().is_next_timed().then(Instant::now);
    std::thread::yield_now();
    began
}

#[inline(never)]
pub(super) fn judge(began: Instant) {
    let mut record = RECORD.lock();
    *record = record.after(began, Instant::now());
}

/// How long a thread spins on before it lets another of its process run. Two ranks that changed
/// threads at the same moment might never run a pair together, so it is none or several switches' time.
pub(super) fn patience() -> Duration {
    const LONGER: Duration = Duration::from_micros(10);
    // Each such hasher has keys of its own.
    if RandomState::new().hash_one(()).is_multiple_of(2) { Duration::ZERO } else { LONGER }
}

/// Takes this rank to its own share of the cores, beside its neighbours. A round lasts as long as the core with the most
/// ranks needs, and the kernel is slow to even out processes that keep yielding.
#[cold]
#[inline(never)]
pub(super) fn spread_out() {
    static HOME: AtomicUsize = AtomicUsize::new(usize::MAX);
    if HOME.load(Relaxed) == base::cores::current() {
        return;
    }
    let (facts, cores) = (crate::lifecycle::facts(), base::cores::allowed());
    if let Ok(place) = facts.neighbours.binary_search(&facts.me)
        && (2..facts.neighbours.len()).contains(&cores.len())
    {
        let home = cores[place * cores.len() / facts.neighbours.len()];
        HOME.store(home, Relaxed);
        // It works where it is, too.
        let _ = base::cores::move_to(home);
    }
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
