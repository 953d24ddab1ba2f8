//! Real jobs on hosts that are namespaces, struck by faults at random moments.
//!
//! A seed makes a `plan`, which `chaos.sh` carries out on `tests/c/failures/chaos.c`, and the
//! `verdict` says whether the job ended as it may. A seed fixes the plan, but not the timing.

mod plan;
mod verdict;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use self::plan::Plan;
use crate::dist::Dist;
use crate::supervise::Supervised;
use crate::{cluster, root};

/// Jobs spend most of their time waiting.
const JOBS_PER_CORE: usize = 3;

pub struct Chaos<'a> {
    dist: &'a Dist,
    program: PathBuf,
}

impl<'a> Chaos<'a> {
    /// An error if this machine cannot make hosts.
    pub fn prepare(dist: &'a Dist) -> Result<Self> {
        cluster::command(dist, 1, Path::new("/"), "")?;
        let program = dist.folder_for("test-programs").join("chaos");
        dist.compile(&root().join("tests/c/failures/chaos.c"), &program)?;
        Ok(Self { dist, program })
    }

    /// Runs a job for each seed, and counts how they ended.
    pub fn run(&self, seeds: Range<u32>) -> Result<String> {
        let (seeds, results) = (Mutex::new(seeds), Mutex::new(BTreeMap::new()));
        let next = || seeds.lock().unwrap().next();
        let workers = JOBS_PER_CORE * std::thread::available_parallelism()?.get();
        std::thread::scope(|scope| {
            for _ in 0..workers {
                scope.spawn(|| {
                    while let Some(seed) = next() {
                        let result = self.run_one(seed);
                        results.lock().unwrap().insert(seed, result);
                    }
                });
            }
        });
        let (mut endings, mut failed, mut details) = (BTreeMap::new(), Vec::new(), String::new());
        for (seed, result) in results.into_inner().unwrap() {
            match result {
                Ok(ending) => *endings.entry(ending).or_insert(0) += 1,
                Err(error) => {
                    failed.push(seed);
                    let replay = format!("cargo xtask conformance chaos/seed/{seed}");
                    details += &format!("\n\n=== {replay}\n{error:#}");
                }
            }
        }
        ensure!(failed.is_empty(), "the seeds {failed:?} failed{details}");
        let counts = endings.iter().map(|(ending, count)| format!("{count} {}", ending.name()));
        Ok(Vec::from_iter(counts).join(", "))
    }

    fn run_one(&self, seed: u32) -> Result<verdict::Ending> {
        let (plan, folder) = (Plan::new(seed), tempfile::tempdir()?);
        let script = format!("source \"$FAULTS\"\n{}", plan.script());
        let mut command = cluster::command(self.dist, plan.hosts, folder.path(), &script)?;
        command.env("FAULTS", root().join("xtask/chaos.sh")).env("CHAOS", &self.program);
        command.stdin(Stdio::null());
        let mut outcome = Supervised::spawn(command, Duration::from_secs(150))?.finish()?;
        outcome.command = plan.script();
        let events = std::fs::read_to_string(folder.path().join("events")).unwrap_or_default();
        let is_ours = |name: &str| name.starts_with("cue.") || ["events", "tmp"].contains(&name);
        let judge = || {
            for file in folder.path().read_dir()? {
                let name = file?.file_name();
                ensure!(is_ours(&name.to_string_lossy()), "the file {name:?} was left");
            }
            verdict::judge(&plan, &events, &outcome)
        };
        judge().map_err(|why| anyhow!("{why}\n{outcome}--- events\n{events}"))
    }
}
