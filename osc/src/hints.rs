//! The standard's info keys for windows.
//!
//! Only the two that shape memory change anything. The rest are promises that Keel does not
//! need, and it reports them as they were given.

use mpi_core::Hints;

const NONCONTIGUOUS: &str = "alloc_shared_noncontig";
const ALIGNMENT: &str = "mpi_minimum_memory_alignment";

/// Memory is never aligned to less than a cache line.
const LEAST_ALIGNMENT: usize = 64;

pub fn in_effect(given: &Hints) -> Hints {
    let mut hints = Hints::from_iter([
        ("no_locks", "false"),
        ("accumulate_ordering", "rar,raw,war,waw"),
        ("accumulate_ops", "same_op_no_op"),
        ("mpi_accumulate_granularity", "0"),
        ("same_size", "false"),
        ("same_disp_unit", "false"),
        (NONCONTIGUOUS, "false"),
    ]);
    hints.update(given);
    hints.add_memory_kinds();
    hints
}

pub fn allows_gaps(given: &Hints) -> bool {
    given.get(NONCONTIGUOUS) == Some("true")
}

pub fn alignment(given: &Hints) -> usize {
    let asked = given.get(ALIGNMENT).and_then(|text| text.trim().parse::<usize>().ok());
    asked.filter(|bytes| bytes.is_power_of_two()).unwrap_or(1).max(LEAST_ALIGNMENT)
}
