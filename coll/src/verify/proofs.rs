//! Every algorithm under the plan checker.

use super::case::{Case, forms};
use super::checker::check;
use crate::plan::{Area, Region, Step};
use crate::select::{Grouping, Row};
use crate::shape::{Family, Site};

fn prove(row: &Row, mut case: Case) {
    // Scans, and reductions between groups, have only one algorithm that may be used then.
    let is_a_tree =
        case.second_size.is_none() && !matches!(case.family, Family::Scan | Family::Exscan);
    case.site.is_reproducible = is_a_tree && row.grouping == Grouping::Fixed;
    if let Err((process, fault)) = check(&case, |_, shape| row.plan(shape)) {
        panic!("{} has the fault {fault:?} on process {process} in {case:?}", row.name);
    }
}

/// Every root among few ranks, and the ends and some of the middle among many.
fn roots(case: &Case) -> Vec<usize> {
    match case.processes() {
        _ if !case.is_rooted() => vec![0],
        size @ ..=17 => (0..size).collect(),
        size => vec![0, 1, size / 3, size / 2, size - 1],
    }
}

fn prove_with_all_roots_and_counts(size: usize, second_size: Option<usize>) {
    for (row, case) in forms(size, second_size) {
        // A vector is also cut into pieces that are unequal, and into some that are empty.
        let long = case.is_vector().then_some([size, 4 * size + 3]);
        for count in [0, 1, 2].into_iter().chain(long.into_iter().flatten()) {
            roots(&case).into_iter().for_each(|root| prove(row, Case { root, count, ..case }));
        }
    }
}

#[test]
fn every_algorithm_is_right_on_1_to_64_ranks() {
    (1..=64).for_each(|size| prove_with_all_roots_and_counts(size, None));
}

#[test]
fn an_allreduce_in_two_levels_is_right_when_its_leaders_cut_the_vector() {
    let mut forms = forms(7, None);
    forms.retain(|(row, case)| row.name == "two_level::allreduce" && case.in_place);
    assert!(!forms.is_empty());
    // The checker has room only for a vector that is long by the thresholds of one host.
    let site = Site { is_one_host: true, ..Site::default() };
    forms.into_iter().for_each(|(row, case)| prove(row, Case { count: 16_387, site, ..case }));
}

#[test]
fn a_reduction_in_two_levels_is_right_when_a_host_cuts_the_vector() {
    // The hosts that grow have 1, 2, 4, 8 and 5 ranks.
    let mut forms = forms(20, None);
    forms.retain(|(row, _)| matches!(row.name, "two_level::reduce" | "two_level::allreduce"));
    assert!(!forms.is_empty());
    for (row, case) in forms {
        roots(&case).into_iter().for_each(|root| prove(row, Case { root, count: 4099, ..case }));
    }
}

#[test]
fn every_algorithm_is_right_between_two_groups() {
    let sizes = [1, 2, 3, 4, 5, 8, 17, 33, 64];
    for (first, second) in sizes.into_iter().flat_map(|first| sizes.map(|second| (first, second))) {
        prove_with_all_roots_and_counts(first, Some(second));
    }
}

/// The work grows with the square of the size, so each algorithm runs in only its first form.
fn prove_at_scale(size: usize, second_size: Option<usize>, parity: usize) {
    let mut forms = forms(size, second_size);
    // No host has so many.
    forms.retain(|(row, case)| !case.has_board && !row.name.contains("central"));
    forms.dedup_by_key(|(row, _)| std::ptr::from_ref(*row));
    for (row, case) in forms.into_iter().skip(parity).step_by(2) {
        let cuts =
            ["halving", "scatter_allgather", "pairwise"].iter().any(|name| row.name.contains(name));
        let count =
            if case.is_vector() && cuts { size } else { 1 + 4 * usize::from(case.is_vector()) };
        prove(row, Case { root: 1234, count, ..case });
    }
}

#[test]
fn half_of_the_algorithms_are_right_on_4096_ranks() {
    prove_at_scale(4096, None, 0);
    prove_at_scale(4093, Some(3), 0);
}

#[test]
fn the_other_half_are_right_on_4096_ranks() {
    prove_at_scale(4096, None, 1);
    prove_at_scale(4093, Some(3), 1);
}

#[test]
fn a_plan_for_blocks_of_8_gib_is_the_proved_plan_to_scale() {
    // Large already, since a plan in two levels chooses each level's algorithm by size.
    const UNIT: usize = 1 << 20;
    const FACTOR: usize = 1 << 13;
    let scaled = |region: Region| match region.area {
        Area::Input | Area::Output | Area::Scratch | Area::Board(_) => {
            Region { start: region.start * FACTOR, len: region.len * FACTOR, ..region }
        }
        _ => region,
    };
    for (row, case) in forms(7, None).into_iter().chain(forms(4, Some(3))) {
        let case = Case { count: 9, ..case };
        for me in 0..7 {
            let plan = |unit| case.shape(me, &case.role(me), unit, |shape| row.plan(shape));
            let (small, large) = (plan(UNIT), plan(UNIT * FACTOR));
            let steps = small.steps.iter().map(|&step| match step {
                Step::Send { to, data } => Step::Send { to, data: scaled(data) },
                Step::Receive { from, into } => Step::Receive { from, into: scaled(into) },
                Step::Wait | Step::Compare { .. } | Step::Answer(_) | Step::Hear(_) => step,
                Step::Copy { from, to } => Step::Copy { from: scaled(from), to: scaled(to) },
                Step::Reduce { left, right, out } => {
                    Step::Reduce { left: scaled(left), right: scaled(right), out: scaled(out) }
                }
            });
            assert_eq!(steps.collect::<Vec<_>>(), large.steps, "{} in {case:?}", row.name);
            assert_eq!(small.scratch_bytes * FACTOR, large.scratch_bytes);
        }
    }
}
