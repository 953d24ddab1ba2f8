//! mpi4py's own tests, from its source distribution, on its unmodified wheel.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::{Options, Report};
use crate::dist::Dist;
use crate::provision;
use crate::supervise::Supervised;

const VERSION: &str = "4.1.2";
const ALL_TESTS: usize = 2127;

struct Case {
    name: &'static str,
    transport: &'static str,
    ranks: u32,
    /// All of them, if empty.
    modules: &'static [&'static str],
    wheel_module: &'static WheelModule,
    /// How many tests the original skips: MPICH 5.0.2, or Open MPI 5.0.11.
    most_skips: usize,
}

/// One of the wheel's two extension modules.
struct WheelModule {
    abi: &'static str,
    /// An MPI that mpi4py knows has its name after the version.
    banner: &'static str,
}

const MPICH: WheelModule = WheelModule { abi: "mpich", banner: "] MPI 5.0\n" };
const OPEN_MPI: WheelModule = WheelModule { abi: "openmpi", banner: "] MPI 3.1\n" };

const fn whole(name: &'static str, transport: &'static str, ranks: u32, most_skips: usize) -> Case {
    Case { name, transport, ranks, modules: &[], wheel_module: &MPICH, most_skips }
}

const CASES: [Case; 6] = [
    Case {
        modules: &[
            "test_comm",
            "test_datatype",
            "test_p2p_obj",
            "test_cco_nb_buf",
            "test_win",
            "test_file",
        ],
        ..whole("mpi4py/quick", "sm", 2, 75)
    },
    whole("mpi4py/sm/1", "sm", 1, 157),
    whole("mpi4py/sm/2", "sm", 2, 75),
    whole("mpi4py/sm/3", "sm", 3, 72),
    whole("mpi4py/tcp/2", "tcp", 2, 75),
    Case { wheel_module: &OPEN_MPI, ..whole("mpi4py/openmpi/2", "sm", 2, 90) },
];

pub(super) fn run(options: &Options, dist: &Dist, report: &mut Report) -> Result<()> {
    for case in CASES.iter().filter(|case| options.wants(case.name)) {
        let prefix = install()?;
        report.row(case.name, || case.run(&prefix, dist));
    }
    Ok(())
}

pub fn install() -> Result<PathBuf> {
    provision::by_script(
        "mpi4py",
        &format!(
            "pip3 install --only-binary :all: --target site mpi4py=={VERSION} numpy setuptools
            pip3 download --no-deps --no-binary mpi4py mpi4py=={VERSION}
            tar -xzf mpi4py-{VERSION}.tar.gz --strip-components=1"
        ),
    )
}

impl Case {
    fn run(&self, prefix: &Path, dist: &Dist) -> Result<String> {
        let mut job = dist.mpiexec();
        job.current_dir(prefix)
            .env("PYTHONPATH", prefix.join("site"))
            .env("KEEL_BTL", self.transport);
        // By itself the wheel finds the MPICH ABI, as a user's would.
        if self.wheel_module.abi != MPICH.abi {
            job.env("MPI4PY_MPIABI", self.wheel_module.abi);
        }
        job.args(["-n", &self.ranks.to_string(), "python3", "test/main.py"]).args(self.modules);
        let outcome = Supervised::spawn(job, Duration::from_secs(1200))?.finish()?;
        let (tests, skips) = tally(&outcome.stderr, self.ranks)
            .filter(|_| outcome.code == 0)
            .with_context(|| format!("tests failed\n{outcome}"))?;
        ensure!(
            outcome.stderr.contains(self.wheel_module.banner),
            "it did not run on Keel\n{outcome}"
        );
        ensure!(!outcome.reports_deadlock(), "a deadlock was reported\n{outcome}");
        ensure!(tests == ALL_TESTS || !self.modules.is_empty(), "only {tests} ran");
        ensure!(
            skips <= self.most_skips,
            "{skips} were skipped, and {} at most may be",
            self.most_skips
        );
        Ok(format!("{tests} ran, none failed, {skips} skipped"))
    }
}

/// How many tests ran and the most that a rank skipped, if every rank reports success.
fn tally(output: &str, ranks: u32) -> Option<(usize, usize)> {
    let number = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    let tests = number(output.split_once("\nRan ")?.1)?;
    let verdicts: Vec<_> =
        output.lines().filter(|line| *line == "OK" || line.starts_with("OK (")).collect();
    let skips = verdicts.iter().filter_map(|line| number(line.split_once("skipped=")?.1)).max();
    (verdicts.len() == ranks as usize).then_some((tests, skips.unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::tally;

    #[test]
    fn every_rank_must_say_ok() {
        let first = "..s\nRan 30 tests in 1s\n\nOK (skipped=4)\n\nRan 30 tests in 1s\n\n";
        assert_eq!(tally(&format!("{first}OK\n"), 2), Some((30, 4)));
        assert_eq!(tally(&format!("{first}FAILED (errors=1, skipped=4)\n"), 2), None);
    }
}
