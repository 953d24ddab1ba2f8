//! From samples to the table of medians and ratios.

use std::collections::HashMap;

use super::cases::{Case, Group};
use super::mpis::Mpi;

/// A figure, or in a word why there is none.
pub type Sample = Result<f64, &'static str>;

#[derive(Default)]
pub struct Report(HashMap<(&'static str, &'static str, Mpi), Vec<Sample>>);

impl Report {
    pub fn add(&mut self, group: &'static str, key: &'static str, mpi: Mpi, sample: Sample) {
        self.0.entry((group, key, mpi)).or_default().push(sample);
    }

    pub fn has_failures(&self, of: Mpi) -> bool {
        self.0.iter().any(|(&(_, _, mpi), samples)| mpi == of && samples.iter().any(Result::is_err))
    }

    pub fn render(&self, groups: &[(&Group, Vec<Case>)], mpis: &[Mpi]) -> String {
        let titles = mpis.iter().map(|mpi| mpi.title());
        let heading = ["Group", "Case"].into_iter().chain(titles).chain(["Ratio"]);
        let mut rows = vec![heading.map(String::from).collect()];
        for (group, cases) in groups {
            for &(key, title) in cases {
                let samples = |&mpi| &self.0[&(group.name, key, mpi)][..];
                let medians = |of_keel| {
                    let chosen = mpis.iter().filter(move |&&mpi| (mpi == Mpi::Keel) == of_keel);
                    chosen.filter_map(|mpi| median(samples(mpi))).min_by(f64::total_cmp)
                };
                let ratio = medians(false).zip(medians(true)).map(|(best, keel)| best / keel);
                let mut row = vec![group.name.to_owned(), title.to_owned()];
                row.extend(mpis.iter().map(|mpi| cell(samples(mpi))));
                row.push(ratio.map_or_else(|| "-".to_owned(), |ratio| format!("{ratio:.2}")));
                rows.push(row);
            }
        }
        crate::table::render(&rows)
    }
}

fn median(samples: &[Sample]) -> Option<f64> {
    let mut values: Vec<_> = samples.iter().copied().flatten().collect();
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

/// The median to three figures, and any rounds that gave none.
fn cell(samples: &[Sample]) -> String {
    let failures: Vec<_> = samples.iter().filter_map(|sample| sample.err()).collect();
    let Some(value) = median(samples) else { return failures[0].to_owned() };
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize;
    match failures.first() {
        Some(why) => format!("{value:.decimals$} ({} {why})", failures.len()),
        None => format!("{value:.decimals$}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::cases::GROUPS;

    #[test]
    fn the_ratio_is_to_the_best_median_and_failures_show() {
        let (group, case) = (&GROUPS[0], ("key", "title"));
        let mut report = Report::default();
        let results = [
            (Mpi::Keel, [Ok(0.2), Ok(9.0), Ok(0.1)]),
            (Mpi::Openmpi, [Ok(0.2), Err("failed"), Ok(0.4)]),
            (Mpi::Mpich, [Ok(1234.0); 3]),
            (Mpi::Intel, [Err("timed out"); 3]),
        ];
        for (mpi, samples) in results {
            samples.into_iter().for_each(|sample| report.add(group.name, case.0, mpi, sample));
        }
        let table = report.render(&[(group, vec![case])], &results.map(|(mpi, _)| mpi));
        assert!(
            table.ends_with("0.200 | 0.300 (1 failed) | 1234  | timed out | 1.50  |\n"),
            "{table}"
        );
    }
}
