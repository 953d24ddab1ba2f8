//! The suites that take minutes or gigabytes. They run one case at a time, and end in a table.

mod chaos;
mod long;
pub mod mpi4py;
mod mpich;
mod testlist;
pub mod verbs;

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::{capture, dist, provision, table, target};

#[derive(clap::Args)]
pub struct Options {
    /// Only the cases whose names begin with one of these, such as matrix, mpi4py/sm or mpich/rma/lock
    filters: Vec<String>,
    /// The transport for MPICH's tests
    #[arg(long, default_value = "sm")]
    btl: String,
    /// Shortens the time that a line of MPICH's tests may take
    #[arg(long, default_value_t = u64::MAX, hide_default_value = true)]
    most_seconds: u64,
}

impl Options {
    /// The part that is quick enough for every change.
    pub fn slice() -> Self {
        let filters = [
            "mpich/attr/",
            "mpich/ft/",
            "mpich/group/",
            "mpich/topo/",
            "mpi4py/quick",
            "verbs/quick/",
        ];
        Self {
            filters: filters.map(String::from).to_vec(),
            btl: "sm".into(),
            most_seconds: u64::MAX,
        }
    }

    fn wants(&self, case: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| case.starts_with(filter))
    }

    /// Whether it may want a case whose name begins with `prefix`.
    fn may_want(&self, prefix: &str) -> bool {
        self.wants(prefix) || self.filters.iter().any(|filter| filter.starts_with(prefix))
    }
}

#[derive(Default)]
struct Report {
    rows: Vec<Vec<String>>,
    failures: usize,
}

impl Report {
    /// Runs one row of the table. `case` says what it found, or fails with all that it knows.
    fn row(&mut self, name: &str, case: impl FnOnce() -> Result<String>) {
        eprintln!("Running {name}");
        let start = Instant::now();
        let result = case().inspect_err(|error| eprintln!("{error:#}"));
        self.record(name, result, start.elapsed().as_secs_f64());
    }

    fn record(&mut self, name: &str, result: Result<String>, seconds: f64) {
        let result = result.unwrap_or_else(|error| {
            let _ = keep(name, &error);
            self.failures += 1;
            format!("FAILED: {}", error.to_string().lines().next().unwrap_or_default())
        });
        let result = result.chars().take(100).collect();
        self.rows.push(vec![name.into(), result, format!("{seconds:.1}")]);
    }
}

/// Writes a failure to a file that is named after its case.
fn keep(case: &str, error: &anyhow::Error) -> Result<PathBuf> {
    let folder = target().join("conformance");
    std::fs::create_dir_all(&folder)?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-=".contains(c);
    let log = folder.join(case.replace(|c| !is_plain(c), "_") + ".log");
    std::fs::write(&log, format!("{error:#}\n"))?;
    Ok(log)
}

/// The names of the tests that a test program would run.
fn list_tests(libtest: &mut Command) -> Result<Vec<String>> {
    let listing = capture(libtest.arg("--list"))?;
    Ok(listing.lines().filter_map(|line| line.strip_suffix(": test")).map(Into::into).collect())
}

pub fn run(options: &Options) -> Result<()> {
    provision::debian_packages()?;
    let dist = dist::build_or_find()?;
    let mut report = Report::default();
    long::run(options, &mut report)?;
    chaos::run(options, &dist, &mut report)?;
    mpi4py::run(options, &dist, &mut report)?;
    mpich::run(options, &dist, &mut report)?;
    verbs::run(options, &dist, &mut report)?;

    let Report { mut rows, failures } = report;
    let cases = rows.len();
    ensure!(cases > 0, "no case begins with any of {:?}", options.filters);
    rows.insert(0, ["Case", "Result", "Seconds"].map(String::from).to_vec());
    print!("{}", table::render(&rows));
    ensure!(failures == 0, "{failures} of {cases} cases failed");
    Ok(())
}
