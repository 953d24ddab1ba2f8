//! From samples to tables of medians and ratios.
//!
//! A virtual machine's cores may share a cache in one second and not in the next, which changes
//! every figure severalfold. So samples are sorted by the distance between the cores at the time,
//! and each distance that was common gets its own table.

use std::collections::HashMap;
use std::ops::Range;

use super::aims::{self, Figures};
use super::cases::{Case, Group, Name};
use super::mpis::Mpi;

/// The distances of one table differ by less than this factor.
const SPREAD: f64 = 1.8;
/// A distance that was rarer gets no table.
const LEAST_PERCENT: usize = 10;
/// The aims are set against the best of these.
const PEERS: [Mpi; 4] = [Mpi::Openmpi, Mpi::Mpich, Mpi::Mvapich, Mpi::Intel];

#[derive(Clone, Copy)]
pub struct Sample {
    value: f64,
    /// A cache line's nanoseconds between the cores, before and after, if that was measured.
    distances: Option<[f64; 2]>,
}

impl Sample {
    /// A value, and perhaps two distances.
    pub fn parse(text: &str) -> Option<Self> {
        let numbers: Vec<f64> =
            text.split(' ').map(|word| word.parse().ok()).collect::<Option<_>>()?;
        let distances = numbers[1..].try_into().ok().filter(|pair| *pair != [0.0; 2]);
        Some(Self { value: numbers[0], distances })
    }
}

/// What one job gave for one case, or in a word why it gave nothing.
pub type Outcome = Result<Vec<Sample>, &'static str>;

/// The distances of one table. `None` is for the samples that have none.
type Placement = Option<Range<f64>>;

fn belongs(sample: &Sample, placement: &Placement) -> bool {
    match (sample.distances, placement) {
        (Some(distances), Some(range)) => distances.iter().all(|each| range.contains(each)),
        (distances, range) => distances.is_none() && range.is_none(),
    }
}

/// Cuts the distances into ranges, by taking the fullest again and again. They come in ascending order.
pub fn common_ranges(mut left: Vec<f64>) -> Vec<Range<f64>> {
    left.sort_by(f64::total_cmp);
    let end =
        |first: usize| left.partition_point(|&each| each < left[first] * SPREAD).max(first + 1);
    let Some(first) = (0..left.len()).max_by_key(|&first| end(first) - first) else {
        return Vec::new();
    };
    let (below, above) = (left[..first].to_vec(), left[end(first)..].to_vec());
    let fullest = left[first]..left[end(first) - 1].next_up();
    [common_ranges(below), vec![fullest], common_ranges(above)].concat()
}

#[derive(Default)]
pub struct Report(HashMap<(&'static str, &'static str, Mpi), Vec<Outcome>>);

impl Report {
    pub fn add(&mut self, group: &'static str, key: &'static str, mpi: Mpi, outcome: Outcome) {
        self.0.entry((group, key, mpi)).or_default().push(outcome);
    }

    pub fn has_failures(&self, of: Mpi) -> bool {
        self.0.iter().any(|(&(_, _, mpi), rounds)| mpi == of && rounds.iter().any(Result::is_err))
    }

    pub fn render(&self, groups: &[(&Group, Vec<Case>)], mpis: &[Mpi]) -> String {
        let samples = self.0.values().flatten().flatten().flatten();
        let distances: Vec<_> = samples.filter_map(|sample| sample.distances).flatten().collect();
        let (mut text, mut columns) = (String::new(), Vec::new());
        for range in common_ranges(distances.clone()) {
            let within: Vec<_> = distances.iter().copied().filter(|d| range.contains(d)).collect();
            let percent = within.len() * 100 / distances.len().max(1);
            if let Some(typical) = median(within).filter(|_| percent >= LEAST_PERCENT) {
                let table = self.table(groups, mpis, &Some(range.clone()));
                columns.push((format!("At {typical:.0} ns"), Some(range)));
                text += &format!(
                    "\nWhile a cache line took {typical:.0} ns between the cores \
                     ({percent}% of the time):\n\n{table}"
                );
            }
        }
        if columns.is_empty() {
            columns.push(("Measured".into(), None));
        }
        let columns = columns.into_iter().map(|(title, placement)| {
            let figures =
                move |name| self.figures(name, &placement).or_else(|| self.figures(name, &None));
            (title, figures)
        });
        let is_judged = PEERS.iter().all(|peer| mpis.contains(peer));
        let aims = aims::render(&Vec::from_iter(columns.filter(|_| is_judged)));
        let rest = [self.table(groups, mpis, &None), aims].into_iter().filter(|it| !it.is_empty());
        rest.fold(text, |text, table| text + "\n" + &table)
    }

    fn cells(&self, (group, key): Name, mpis: &[Mpi], placement: &Placement) -> Vec<Cell> {
        let cell = |&mpi| Some(Cell::new(mpi, self.0.get(&(group, key, mpi))?, placement));
        mpis.iter().filter_map(cell).collect()
    }

    fn figures(&self, name: Name, placement: &Placement) -> Option<Figures> {
        let cells = self.cells(name, &[&PEERS[..], &[Mpi::Keel, Mpi::Limit]].concat(), placement);
        let of = |mpi| cells.iter().find(|cell| cell.mpi == mpi);
        let keel = of(Mpi::Keel)?;
        Some(Figures {
            keel: keel.median?,
            tail: keel.tail?,
            limit: of(Mpi::Limit).and_then(|cell| cell.median),
            ratio: ratio(&cells)?,
            runs: fewest_rounds(&cells),
            lacks_peer: PEERS.into_iter().filter_map(of).any(|cell| cell.always_failed),
        })
    }

    fn table(&self, groups: &[(&Group, Vec<Case>)], mpis: &[Mpi], placement: &Placement) -> String {
        let titles = mpis.iter().map(|mpi| mpi.title());
        let heading = ["Group", "Case"].into_iter().chain(titles).chain(["Ratio", "Runs"]);
        let mut rows = vec![heading.map(String::from).collect()];
        for (group, cases) in groups {
            let mut logarithms = Vec::new();
            for &(key, title) in cases {
                let cells = self.cells((group.name, key), mpis, placement);
                if cells.iter().any(|cell| cell.median.is_some()) {
                    let mut row = vec![group.name.to_owned(), title.to_owned()];
                    row.extend(cells.iter().map(Cell::text));
                    row.push(ratio(&cells).map_or("-".to_owned(), |ratio| format!("{ratio:.2}")));
                    row.push(fewest_rounds(&cells).to_string());
                    rows.push(row);
                    logarithms.extend(ratio(&cells).map(f64::ln));
                }
            }
            if logarithms.len() == cases.len() && cases.len() > 1 {
                let mean = (logarithms.iter().sum::<f64>() / cases.len() as f64).exp();
                let mut row = vec![group.name.to_owned(), "geometric mean".to_owned()];
                row.resize(2 + mpis.len(), String::new());
                rows.push([row, vec![format!("{mean:.2}"), String::new()]].concat());
            }
        }
        if rows.len() > 1 { crate::table::render(&rows) } else { String::new() }
    }
}

struct Cell {
    mpi: Mpi,
    median: Option<f64>,
    /// The ninth decile and the greatest.
    tail: Option<(f64, f64)>,
    /// How many have given it samples.
    rounds: usize,
    /// Why some rounds gave nothing.
    failures: Vec<&'static str>,
    always_failed: bool,
}

impl Cell {
    fn new(mpi: Mpi, rounds: &[Outcome], placement: &Placement) -> Self {
        let samples = rounds.iter().flatten().flatten().filter(|each| belongs(each, placement));
        let failures: Vec<_> =
            rounds.iter().filter_map(|round| round.as_ref().err()).copied().collect();
        let mut values = Vec::from_iter(samples.map(|sample| sample.value));
        values.sort_by(f64::total_cmp);
        let tail = values.last().map(|&last| (values[(values.len() * 9).div_ceil(10) - 1], last));
        let has_any = |round: &&Vec<Sample>| round.iter().any(|each| belongs(each, placement));
        let always_failed = failures.len() == rounds.len();
        Self {
            mpi,
            median: median(values),
            tail,
            rounds: rounds.iter().flatten().filter(has_any).count(),
            always_failed,
            failures,
        }
    }

    /// The median, and any rounds that gave none.
    fn text(&self) -> String {
        let figure = self.median.map_or("-".to_owned(), figure);
        match self.failures.first() {
            Some(why) if self.always_failed => (*why).to_owned(),
            Some(why) => format!("{figure} ({} {why})", self.failures.len()),
            None => figure,
        }
    }
}

/// There is none if an MPI that works has no sample here, since it might have been the best.
fn ratio(cells: &[Cell]) -> Option<f64> {
    let keel = cells.iter().find(|cell| cell.mpi == Mpi::Keel)?.median?;
    let others = cells
        .iter()
        .filter(|cell| ![Mpi::Keel, Mpi::Limit].contains(&cell.mpi) && !cell.always_failed);
    let medians: Vec<_> = others.map(|cell| cell.median).collect::<Option<_>>()?;
    Some(medians.into_iter().min_by(f64::total_cmp)? / keel)
}

/// The rounds behind Keel's figure or the best other's, whichever has fewer.
fn fewest_rounds(cells: &[Cell]) -> usize {
    let others = cells.iter().filter(|cell| ![Mpi::Keel, Mpi::Limit].contains(&cell.mpi));
    let timed = others.filter_map(|cell| Some((cell.median?, cell.rounds)));
    let best = timed.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, rounds)| rounds);
    let keel = cells.iter().find(|cell| cell.mpi == Mpi::Keel).map(|cell| cell.rounds);
    keel.into_iter().chain(best).min().unwrap_or(0)
}

/// To three figures.
pub fn figure(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$}")
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::cases::GROUPS;

    /// Each round is one line of the benchmark's, or the word for its failure.
    fn render<const N: usize>(results: [(Mpi, &[&'static str]); N]) -> String {
        render_case(("sm", "key"), results)
    }

    fn render_case<const N: usize>(name: Name, results: [(Mpi, &[&'static str]); N]) -> String {
        let group = GROUPS.iter().find(|group| group.name == name.0).unwrap();
        let case = (name.1, "title");
        let mut report = Report::default();
        for (mpi, rounds) in results {
            for &line in rounds {
                let outcome = Sample::parse(line).map(|sample| vec![sample]).ok_or(line);
                report.add(group.name, case.0, mpi, outcome);
            }
        }
        report.render(&[(group, vec![case])], &results.map(|(mpi, _)| mpi))
    }

    #[test]
    fn the_ratio_is_to_the_best_median_and_failures_show() {
        let text = render([
            (Mpi::Keel, &["0.2", "9", "0.1"]),
            (Mpi::Openmpi, &["0.2", "failed", "0.4"]),
            (Mpi::Mpich, &["1234"]),
            (Mpi::Intel, &["timed out"]),
        ]);
        assert!(
            text.ends_with("0.200 | 0.300 (1 failed) | 1234  | timed out | 1.50  | 2    |\n"),
            "{text}"
        );
    }

    /// Keel's other ABI runs too, and is the fastest.
    fn verdict(name: Name, title: &str, keel: &[&'static str], intel: &'static str) -> String {
        let results = [
            (Mpi::Keel, keel),
            (Mpi::Openmpi, &["9"]),
            (Mpi::Mpich, &["9"]),
            (Mpi::Mvapich, &["9"]),
            (Mpi::Intel, &[intel]),
            (Mpi::KeelStandard, &["1"]),
        ];
        let text = render_case(name, results);
        let row = text.lines().find(|line| line.contains(title)).unwrap();
        row.split('|').nth(3).unwrap().trim().to_owned()
    }

    #[test]
    fn an_aim_is_against_the_four_peers_and_says_if_one_is_lacking() {
        let against = |intel| verdict(("sm", "barrier:0"), "Barrier", &["2"], intel);
        assert_eq!(against("3"), "1.50, MISSED");
        assert_eq!(against("failed"), "4.50, but another MPI FAILED");
    }

    #[test]
    fn a_good_median_does_not_hide_gathered_sends_that_are_late() {
        let with_late = |count| {
            let samples = [vec!["30000"; count], vec!["500"; 10 - count]].concat();
            verdict(("overlap-tcp", "bglast:8"), "gathered", &samples, "3")
        };
        assert_eq!(with_late(1), "0.50 (all: 30.00)");
        assert_eq!(with_late(2), "30.00, MISSED (all: 30.00)");
    }

    #[test]
    fn a_rare_short_distance_does_not_merge_the_two_above_it() {
        let ranges = common_ranges(vec![23.0, 58.0, 61.0, 65.0, 210.0, 235.0, 240.0, 300.0]);
        assert_eq!(Vec::from_iter(ranges.iter().map(|range| range.start)), [23.0, 58.0, 210.0]);
        assert!(ranges[1].contains(&65.0) && ranges[2].contains(&300.0));
    }

    #[test]
    fn only_samples_at_the_same_distance_are_compared() {
        let text = render([
            (Mpi::Keel, &["1 50 55", "4 300 310", "99 50 300"]),
            (Mpi::Openmpi, &["2 60 50", "5 290 300"]),
            (Mpi::Mpich, &["6 300 300"]),
        ]);
        let rows: Vec<_> = text.lines().filter(|line| line.contains("title")).collect();
        assert!(rows[0].ends_with("1.00 | 2.00     | -     | -     | 1    |"), "{text}");
        assert!(rows[1].ends_with("4.00 | 5.00     | 6.00  | 1.25  | 1    |"), "{text}");
    }
}
