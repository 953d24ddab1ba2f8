//! Runs IMB-MPI1 from 1 B to 4 MiB, looks for cliffs between protocols, and draws the ping-pong.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};
use plotters::prelude::*;

use super::cases::{GROUPS, Group};
use super::mpis::{Contender, Mpi};
use super::report::{common_ranges, median};
use crate::supervise::Supervised;
use crate::{clear_mpi_environment, provision, root, sandbox};

/// Those that have the ABI of IMB's binary.
const MPIS: [(Mpi, RGBColor); 3] = [
    (Mpi::Keel, RGBColor(0xd5, 0x5e, 0x00)),
    (Mpi::Intel, RGBColor(0x00, 0x72, 0xb2)),
    (Mpi::Mpich, RGBColor(0x00, 0x9e, 0x73)),
];
/// The first is drawn.
const BENCHMARKS: [&str; 14] = [
    "PingPong",
    "PingPing",
    "Sendrecv",
    "Exchange",
    "Uniband",
    "Biband",
    "Bcast",
    "Gather",
    "Scatter",
    "Allgather",
    "Alltoall",
    "Reduce",
    "Allreduce",
    "Reduce_scatter",
];
/// A steeper step is a cliff.
const CLIFF: f64 = 2.0;
/// Fewer at one distance between the cores are not judged apart.
const LEAST_RUNS: usize = 3;
const LONGEST: u32 = 4 << 20;
/// The last length before each of Keel's changes of protocol that is no power of two.
const BORDERS: [u32; 7] = [40, 1072, 3120, 4095, 4143, 8239, 16432];

#[derive(clap::Args)]
pub struct Options {
    /// Measures one transport alone, and draws nothing
    #[arg(value_parser = ["sm", "tcp"])]
    transport: Option<String>,
    /// Measures these benchmarks alone
    #[arg(long, value_delimiter = ',', value_parser = BENCHMARKS)]
    only: Vec<String>,
    /// How many times each MPI runs it
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

/// Microseconds by length.
type Curve = Vec<(f64, f64)>;

#[derive(Clone)]
struct Run {
    curve: Curve,
    /// A cache line's nanoseconds between the cores, before and after.
    distances: [f64; 2],
}

pub fn run(options: &Options) -> Result<()> {
    let contenders = MPIS.iter().map(|(mpi, _)| mpi.prepare()).collect::<Result<Vec<_>>>()?;
    let probe = Mpi::Limit.prepare()?;
    let (mut svg, groups) = (String::new(), &GROUPS[..2]);
    let picture = SVGBackend::with_string(&mut svg, (900, 400)).into_drawing_area();
    picture.fill(&WHITE)?;
    let titles = MPIS.iter().map(|(mpi, _)| mpi.title());
    let heading = ["Transport", "Benchmark"].into_iter().chain(titles).chain(["Keel's runs"]);
    let mut rows = vec![Vec::from_iter(heading.map(String::from))];
    let is_wanted = |name: &&str| options.only.is_empty() || options.only.contains(&(*name).into());
    let benchmarks = Vec::from_iter(BENCHMARKS.into_iter().filter(is_wanted));
    for (group, panel) in groups.iter().zip(picture.split_evenly((1, 2))) {
        if options.transport.as_ref().is_some_and(|only| only != group.name) {
            continue;
        }
        let mut runs = vec![vec![Vec::new(); MPIS.len()]; benchmarks.len()];
        // The cores stay at one distance for longer than a benchmark takes, so its runs are spread out.
        for round in 1..=options.rounds {
            eprintln!("{}: round {round}", group.name);
            for (benchmark, runs) in benchmarks.iter().zip(&mut runs) {
                for (contender, runs) in contenders.iter().zip(runs) {
                    let (before, curve) =
                        (probe.distance()?, measure(contender, group, benchmark)?);
                    runs.push(Run { curve, distances: [before, probe.distance()?] });
                }
            }
        }
        for (&benchmark, runs) in benchmarks.iter().zip(runs) {
            let sorted = Vec::from_iter(runs.iter().map(|runs| by_distance(runs)));
            let steps = sorted.iter().map(|sets| {
                let (factor, from, _) = steepest_of_all(sets);
                format!(
                    "{factor:.2} past {from} B{}",
                    if factor > CLIFF { ", a cliff" } else { "" }
                )
            });
            let counts = sorted[0].iter().map(|(distance, curves)| match distance {
                Some(distance) => format!("{} at {distance:.0} ns", curves.len()),
                None => format!("{} unsorted", curves.len()),
            });
            let names = [group.name, benchmark].map(String::from).into_iter();
            rows.push(names.chain(steps).chain([Vec::from_iter(counts).join(", ")]).collect());
            if benchmark == BENCHMARKS[0] {
                let curves = runs.iter().map(|runs| middle(&curves(runs.iter())));
                draw(&panel, group.name, &Vec::from_iter(curves))?;
            }
        }
    }
    print!("The steepest steps:\n\n{}", crate::table::render(&rows));
    picture.present()?;
    drop(picture);
    if options.transport.is_none() && is_wanted(&BENCHMARKS[0]) {
        std::fs::write(root().join("docs/sweep.svg"), svg)?;
    }
    Ok(())
}

fn measure(contender: &Contender, group: &Group, name: &str) -> Result<Curve> {
    let item = if name.to_lowercase().contains("reduce") { 4 } else { 1 };
    let is_stream = name.ends_with("band");
    let powers = (0..=LONGEST.ilog2()).map(|exponent| 1 << exponent).chain(BORDERS);
    let lengths =
        powers.flat_map(|len: u32| [len.saturating_sub(item), len, len + item, len + len / 2]);
    let lengths = lengths.map(|len| len - len % item).filter(|len| (1..=LONGEST).contains(len));
    let lengths = std::collections::BTreeSet::from_iter(lengths);
    let list = tempfile::NamedTempFile::new()?;
    // Or an MPI's first use of its buffers' pages would count as a step.
    let all = [LONGEST].iter().chain(&lengths);
    std::fs::write(&list, String::from_iter(all.map(|len| format!("{len}\n"))))?;

    let mut command = sandbox::command();
    clear_mpi_environment(&mut command);
    command.env("LD_LIBRARY_PATH", contender.lib()).stdin(Stdio::null());
    contender.launch(group, &mut command);
    command.arg(provision::intel_mpi()?.join("bin/IMB-MPI1"));
    command.args([name, "-msglen"]).arg(list.path());
    if is_stream {
        // An iteration is 64 messages. This is how many there are at most, and in how many MiB.
        command.args(["-iter", if group.over_tcp { "25,1" } else { "100,2" }]);
    }
    let outcome = Supervised::spawn(command, Duration::from_secs(120))?.finish()?;
    let rows =
        Vec::from_iter(outcome.stdout.lines().filter_map(|line| point(line, is_stream)).skip(1));
    ensure!(rows.len() == lengths.len(), "{} gave {outcome}", contender.mpi.title());
    Ok(rows)
}

/// The length and the microseconds in a row of IMB's.
fn point(line: &str, is_stream: bool) -> Option<(f64, f64)> {
    let numbers: Vec<f64> =
        line.split_whitespace().map(|word| word.parse().ok()).collect::<Option<_>>()?;
    match numbers[..] {
        [len, _, _, messages] if is_stream => Some((len, 1e6 / messages)),
        // Both have two decimals, which is one digit of a short ping-pong's time.
        [len, _, time, rate] => Some((len, if rate > time { len / rate } else { time })),
        [len, _, _fastest, slowest, _, ..] => Some((len, slowest)),
        _ => None,
    }
}

fn curves<'a>(runs: impl Iterator<Item = &'a Run>) -> Vec<Curve> {
    runs.map(|run| run.curve.clone()).collect()
}

/// Some runs' curves, and their distance if they had one.
type Set = (Option<f64>, Vec<Curve>);

/// A step may be steep at one distance alone, which a median of all runs would hide.
fn by_distance(runs: &[Run]) -> Vec<Set> {
    let ranges = common_ranges(runs.iter().flat_map(|run| run.distances).collect());
    let sets = ranges.into_iter().map(|range| {
        let runs = runs.iter().filter(|run| run.distances.iter().all(|it| range.contains(it)));
        (median(runs.clone().flat_map(|run| run.distances).collect()), curves(runs))
    });
    let sets = Vec::from_iter(sets.filter(|(_, curves)| curves.len() >= LEAST_RUNS));
    if sets.is_empty() { vec![(None, curves(runs.iter()))] } else { sets }
}

fn steepest_of_all(sets: &[Set]) -> (f64, f64, f64) {
    let steps = sets.iter().map(|(_, curves)| steepest(curves));
    steps.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
}

fn median_of(runs: &[Curve], figure: impl Fn(&Curve) -> f64) -> f64 {
    median(runs.iter().map(figure).collect()).expect("a round")
}

fn middle(runs: &[Curve]) -> Curve {
    let point = |(at, &(len, _)): (usize, &(f64, f64))| (len, median_of(runs, |run| run[at].1));
    runs[0].iter().enumerate().map(point).collect()
}

/// By how much more than the length the time grows at worst between two neighbours, and where.
/// Each step is taken within a run, since the cores may have moved between runs.
fn steepest(runs: &[Curve]) -> (f64, f64, f64) {
    let step = |at: usize| {
        let (from, to) = (runs[0][at - 1].0, runs[0][at].0);
        (median_of(runs, |run| run[at].1 / run[at - 1].1) / (to / from), from, to)
    };
    (1..runs[0].len()).map(step).max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default()
}

fn draw(
    panel: &DrawingArea<SVGBackend, plotters::coord::Shift>,
    title: &str,
    curves: &[Curve],
) -> Result<()> {
    let times = || curves.iter().flatten().map(|point| point.1);
    let times = times().fold(f64::MAX, f64::min) / 1.5..times().fold(0.0, f64::max) * 1.5;
    let lengths = (1.0..f64::from(LONGEST))
        .log_scale()
        .with_key_points(Vec::from_iter((0..6).map(|it| 16f64.powi(it))));
    let mut chart = ChartBuilder::on(panel)
        .caption(title, ("sans-serif", 20))
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(56)
        .build_cartesian_2d(lengths, times.log_scale())?;
    let length = |&len: &f64| match len as u32 {
        len @ ..1024 => format!("{len} B"),
        len @ ..0x10_0000 => format!("{} KiB", len >> 10),
        len => format!("{} MiB", len >> 20),
    };
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0).x_label_formatter(&length).y_label_formatter(&|time| format!("{time}"));
    mesh.label_style(("sans-serif", 14)).y_desc("µs one way").draw()?;
    for (&(mpi, colour), curve) in MPIS.iter().zip(curves) {
        let style = colour.stroke_width(2);
        let line = chart.draw_series(LineSeries::new(curve.iter().copied(), style))?;
        line.label(mpi.title())
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    Ok(legend.position(SeriesLabelPosition::UpperLeft).label_font(("sans-serif", 14)).draw()?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_time_is_read_from_the_column_that_has_the_most_digits() {
        assert_eq!(super::point("  40  1000  0.06  625.00", false), Some((40.0, 0.064)));
        assert_eq!(super::point("   1  1000  4.33  0.23", false), Some((1.0, 4.33)));
        assert_eq!(super::point("   8  1000  0.07  0.09  0.08", false), Some((8.0, 0.09)));
        assert_eq!(super::point("  40  100  1600.00  40000000", true), Some((40.0, 0.025)));
        assert_eq!(super::point("#bytes #repetitions t[usec] Mbytes/sec", false), None);
    }

    #[test]
    fn growth_in_proportion_is_no_cliff_and_a_jump_for_one_more_byte_is() {
        let curve = vec![(1.0, 1.0), (1000.0, 1000.0), (1000.0, 3000.0), (4000.0, 6000.0)];
        assert_eq!(super::steepest(&[curve]), (3.0, 1000.0, 1000.0));
    }

    #[test]
    fn a_cliff_at_the_rarer_distance_is_found() {
        let run = |distance, time| super::Run {
            curve: vec![(8.0, 1.0), (8.0, time)],
            distances: [distance; 2],
        };
        let runs = [vec![run(60.0, 1.0); 4], vec![run(250.0, 3.0); 3]].concat();
        let factor = |runs| super::steepest_of_all(&super::by_distance(runs)).0;
        assert_eq!([&runs[..], &runs[..6], &runs[5..]].map(factor), [3.0, 1.0, 3.0]);
    }

    #[test]
    fn a_move_of_the_cores_in_one_run_is_no_cliff() {
        let runs = [[1.0, 1.0], [1.0, 4.0], [4.0, 4.0]].map(|[a, b]| vec![(8.0, a), (8.0, b)]);
        assert_eq!(super::steepest(&runs).0, 1.0);
    }
}
