//! Runs `bench/bench.c` on Keel and on other MPIs.
//!
//! A machine's speed drifts, so the MPIs take turns within each round, in rotating order, and only
//! ratios within one run mean anything.

mod aims;
mod cases;
mod mpis;
pub mod programs;
mod report;
pub mod sweep;

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::supervise::Supervised;
use crate::{capture, clear_mpi_environment, sandbox};
use cases::{Case, GROUPS, Group, JOB, MEMORY};
use mpis::{Contender, Mpi};
use report::{Outcome, Report, Sample};

/// What a job may take: to start, and for each case.
const START_ALLOWED: Duration = Duration::from_secs(40);
const CASE_ALLOWED: Duration = Duration::from_secs(5);

/// Times its arguments from inside the sandbox, whose own start is not the MPI's doing.
const STOPWATCH: &str = r#"began=${EPOCHREALTIME/[.,]}; "$@" || exit
echo "result job $((${EPOCHREALTIME/[.,]} - began))e-3""#;

#[derive(clap::Args)]
pub struct Options {
    /// Groups or cases, such as `tcp`, `allreduce` or `sm/pingpong:8` [default: all]
    filters: Vec<String>,
    /// How many times each MPI runs each case
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Only these MPIs, with commas between them [default: Keel, the four others and the limit]
    #[arg(long, value_delimiter = ',')]
    mpi: Vec<Mpi>,
}

pub fn run(options: &Options) -> Result<()> {
    for filter in options.filters.chunks(1) {
        let names_some = GROUPS.iter().any(|group| !group.select(filter).is_empty());
        ensure!(names_some, "{} names no case; choose from:\n{}", filter[0], catalogue());
    }
    let groups = GROUPS.iter().map(|group| (group, group.select(&options.filters)));
    let groups: Vec<_> = groups.filter(|(_, cases)| !cases.is_empty()).collect();
    let mut mpis = Mpi::value_variants().to_vec();
    mpis.retain(|mpi| {
        options.mpi.is_empty() && mpi.other_abi().is_none() || options.mpi.contains(mpi)
    });
    let mut contenders = mpis.iter().map(|mpi| mpi.prepare()).collect::<Result<Vec<_>>>()?;
    capture(sandbox::command().arg("true"))?;

    let mut report = Report::default();
    for round in 1..=options.rounds {
        for (group, cases) in &groups {
            eprintln!("Round {round} of {}: {}", options.rounds, group.name);
            for contender in &contenders {
                for (&(key, _), outcome) in cases.iter().zip(measure(contender, group, cases)?) {
                    report.add(group.name, key, contender.mpi, outcome);
                }
            }
        }
        contenders.rotate_left(1);
    }
    println!(
        "\nMedians of {} rounds, in microseconds unless marked. The ratio is the best other MPI's\n\
         figure over Keel's, so above 1 Keel is ahead.\n{}",
        options.rounds,
        report.render(&groups, &mpis)
    );
    ensure!(!report.has_failures(Mpi::Keel), "Keel did not complete every case");
    Ok(())
}

fn catalogue() -> String {
    let line = |group: &Group| {
        let keys: Vec<_> = group.cases.iter().map(|&(key, _)| key).collect();
        format!("  {}: {}\n", group.name, keys.join(" "))
    };
    GROUPS.iter().map(line).collect()
}

/// One job. What it measured before it failed or hung still counts for another MPI, but not for
/// Keel, which has to end in good order too.
fn measure(contender: &Contender, group: &Group, cases: &[Case]) -> Result<Vec<Outcome>> {
    const WITH_LIMITS: [&str; 5] = ["sm", "tcp", "crowd8", "crowd32", "busy"];
    if contender.mpi == Mpi::Limit && !WITH_LIMITS.contains(&group.name) {
        return Ok(vec![Ok(Vec::new()); cases.len()]);
    }
    let mut command = sandbox::command();
    clear_mpi_environment(&mut command);
    command.args(["bash", "-c", STOPWATCH, "stopwatch"]).stdin(Stdio::null());
    contender.start(group, &mut command);
    command.args(cases.iter().map(|&(key, _)| key).filter(|key| ![JOB, MEMORY].contains(key)));

    let mut job = Supervised::spawn(command, START_ALLOWED + CASE_ALLOWED * cases.len() as u32)?;
    let in_time = job.await_end();
    let outcome = job.outcome();
    if outcome.code != 0 {
        eprintln!("{} did not complete {}: {outcome}", contender.mpi.title(), group.name);
    }
    let counts = outcome.code == 0 || contender.mpi != Mpi::Keel;
    let samples = |&(key, _): &Case| {
        let label = format!("result {key} ");
        let lines = outcome.stdout.lines().filter_map(|line| line.strip_prefix(&label));
        let samples: Vec<_> = lines.filter_map(Sample::parse).collect();
        let why_none = if in_time { "failed" } else { "timed out" };
        let is_whole = !samples.is_empty() || contender.mpi == Mpi::Limit && outcome.code == 0;
        if counts && is_whole { Ok(samples) } else { Err(why_none) }
    };
    Ok(cases.iter().map(samples).collect())
}
