//! Other people's whole programs, on Keel and on the MPI that each was built for, in turns.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::cases::GROUPS;
use super::mpis::Mpi;
use super::report::{figure, median};
use crate::conformance::mpi4py;
use crate::supervise::{Outcome, Supervised};
use crate::{clear_mpi_environment, provision, sandbox, table};

#[derive(clap::Args)]
pub struct Options {
    /// How many times each MPI runs HPCC. mpi4py's suite takes minutes, and runs at most thrice
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

/// Each one's name in HPCC's summary, its title, and whether more is better.
const FIGURES: [(&str, &str, bool); 5] = [
    ("AvgPingPongLatency_usec", "ping-pong latency (µs)", false),
    ("RandomlyOrderedRingLatency_usec", "ring latency (µs)", false),
    ("AvgPingPongBandwidth_GBytes", "ping-pong bandwidth (GB/s)", true),
    ("RandomlyOrderedRingBandwidth_GBytes", "ring bandwidth (GB/s)", true),
    ("MPIRandomAccess_GUPs", "RandomAccess (GUP/s)", true),
];

pub fn run(options: &Options) -> Result<()> {
    provision::debian_packages()?;
    let mut rows =
        vec![["Program", "Figure", "Keel", "Its own MPI", "Ratio"].map(String::from).to_vec()];
    let mut add = |program: &str, title: &str, [keel, own]: [f64; 2], more_is_better| {
        let ratio = if more_is_better { keel / own } else { own / keel };
        rows.push(vec![
            program.into(),
            title.into(),
            figure(keel),
            figure(own),
            format!("{ratio:.2}"),
        ]);
    };
    let reports = in_turns(options.rounds, hpcc)?;
    for (at, (_, title, more_is_better)) in FIGURES.into_iter().enumerate() {
        let middle = |all: &Vec<Vec<f64>>| median(all.iter().map(|it| it[at]).collect());
        add(
            "HPCC, Open MPI 4.1",
            title,
            reports.each_ref().map(|it| middle(it).expect("a round")),
            more_is_better,
        );
    }
    let times = in_turns(options.rounds.min(3), suite)?.map(|it| median(it).expect("a round"));
    add("mpi4py, MPICH 5.0", "its test suite (s)", times, false);
    println!("Two ranks on one host.\n\n{}", table::render(&rows));
    Ok(())
}

/// What `run` gives in each round on Keel, and on the program's own MPI.
fn in_turns<T>(rounds: u16, run: fn(bool) -> Result<T>) -> Result<[Vec<T>; 2]> {
    let mut results = [Vec::new(), Vec::new()];
    for round in 0..usize::from(rounds) {
        for side in [round % 2, 1 - round % 2] {
            results[side].push(run(side == 0)?);
        }
    }
    Ok(results)
}

fn sandboxed() -> Command {
    let mut command = sandbox::command();
    clear_mpi_environment(&mut command);
    command.env("OPENBLAS_NUM_THREADS", "1").stdin(Stdio::null());
    command
}

fn finish(command: Command) -> Result<Outcome> {
    Supervised::spawn(command, Duration::from_secs(1200))?.finish()
}

/// Without an input file it takes a small problem of its own.
fn hpcc(is_on_keel: bool) -> Result<Vec<f64>> {
    let (folder, mut command) = (tempfile::tempdir()?, sandboxed());
    if is_on_keel {
        Mpi::Keel.prepare()?.launch(&GROUPS[0], &mut command);
    } else {
        command.args(["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"]);
        command.args(["--host", "localhost:2", "--bind-to", "core", "-n", "2"]);
    }
    command.arg("hpcc").current_dir(&folder).env("PWD", folder.path());
    let outcome = finish(command)?;
    let report = std::fs::read_to_string(folder.path().join("hpccoutf.txt")).unwrap_or_default();
    ensure!(report.contains("\nSuccess=1\n"), "HPCC failed: {outcome}");
    let find = |name| {
        report.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
    };
    FIGURES
        .iter()
        .map(|&(name, ..)| find(name).with_context(|| format!("HPCC gave no {name}")))
        .collect()
}

fn suite(is_on_keel: bool) -> Result<f64> {
    let mpi = if is_on_keel { Mpi::Keel } else { Mpi::Mpich };
    let (prefix, contender, mut command) = (mpi4py::install()?, mpi.prepare()?, sandboxed());
    contender.launch(&GROUPS[0], &mut command);
    command.env("LD_LIBRARY_PATH", contender.lib()).env("PYTHONPATH", prefix.join("site"));
    // MPICH's launcher dies in the tests of spawning.
    command
        .args(["python3", "test/main.py", "-e", "test_spawn"])
        .current_dir(&prefix)
        .env("PWD", &prefix);
    let (began, outcome) = (Instant::now(), finish(command)?);
    let verdicts =
        outcome.stderr.lines().filter(|it| it.starts_with("OK") || it.starts_with("FAILED"));
    eprintln!("{}: {}", mpi.title(), Vec::from_iter(verdicts).join(", "));
    ensure!(outcome.stderr.contains("\nRan "), "the suite did not finish: {outcome}");
    ensure!(!is_on_keel || outcome.code == 0, "the suite failed on Keel: {outcome}");
    Ok(began.elapsed().as_secs_f64())
}
