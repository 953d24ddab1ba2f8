//! Other people's programs, run on Keel as they were shipped.

use std::process::Command;
use std::time::Duration;

pub use mpi_table::Abi;
use xtask::supervise::Outcome;
use xtask::{capture, provision};

use crate::{Job, Launcher, Transport, dist, skip};

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// Of the programs that Debian builds twice, the one to run.
    pub abi: Abi,
    pub launcher: Launcher,
    pub transport: Transport,
    pub ranks: usize,
    pub allowed: Duration,
}

/// Makes a test named `launcher::transport::name` of each `name: ranks`, for both launchers and
/// both transports. It calls `run` with the [`Setup`].
#[macro_export]
macro_rules! on_each_launcher_and_transport {
    ($seconds:literal seconds; $($name:ident: $ranks:literal ranks, $run:path;)*) => {
        $crate::on_each_launcher_and_transport!(@in keel Keel $seconds $($name $ranks $run,)*);
        $crate::on_each_launcher_and_transport!(@in hydra Hydra $seconds $($name $ranks $run,)*);
    };
    (@in $module:ident $launcher:ident $($rest:tt)*) => {
        mod $module {
            use super::*;
            $crate::on_each_launcher_and_transport!(@on sm Sm $launcher $($rest)*);
            $crate::on_each_launcher_and_transport!(@on tcp Tcp $launcher $($rest)*);
        }
    };
    (@on $module:ident $transport:ident $launcher:ident $seconds:literal
        $($name:ident $ranks:literal $run:path,)*) => {
        mod $module {
            use super::*;
            $(#[test]
            fn $name() {
                $run($crate::suites::Setup {
                    abi: $crate::suites::Abi::Mpich,
                    launcher: $crate::Launcher::$launcher,
                    transport: $crate::Transport::$transport,
                    ranks: $ranks,
                    allowed: std::time::Duration::from_secs($seconds),
                });
            })*
        }
    };
}

/// Whether this machine can run jobs under `launcher`. If not, the test is [`skip`]ped.
pub fn can_use(launcher: Launcher) -> bool {
    if launcher != Launcher::Hydra {
        return true;
    }
    let tried = capture(xtask::sandbox::command().args(["mpiexec.mpich", "--version"]));
    tried.map_err(|why| skip(format_args!("it needs MPICH and namespaces: {why:#}"))).is_ok()
}

fn is_installed(program: &str) -> bool {
    capture(Command::new("sh").args(["-c", "command -v \"$0\"", program])).is_ok()
}

impl Setup {
    #[must_use]
    pub fn for_open_mpi(self) -> Self {
        Self { abi: Abi::OpenMpi, ..self }
    }

    /// Runs one of Intel's IMB programs, which check no data, and sees each benchmark that it
    /// announces to its end.
    pub fn imb(self, program: &str, arguments: &str) {
        let intel = match provision::intel_mpi() {
            Ok(prefix) => prefix,
            Err(why) => return skip(format_args!("{why:#}")),
        };
        let job = Job::new(intel.join("bin").join(program)).args(arguments.split_whitespace());
        let Some(outcome) = self.run_on_keel(job) else { return };
        let list = outcome.stdout.split_once("# List of Benchmarks to run:\n\n").map(|both| both.1);
        let lines = list.unwrap_or_default().lines();
        let mut names: Vec<_> = lines.map_while(|line| line.strip_prefix("# ")).collect();
        // Notes are indented.
        names.retain(|name| !name.starts_with(' '));
        assert!(names.len() > 10, "too few benchmarks were announced by {outcome}");
        for name in names {
            let heading = format!("# Benchmarking {name} ");
            assert!(outcome.stdout.contains(&heading), "{name} was not run by {outcome}");
        }
        assert!(outcome.stdout.contains("All processes entering MPI_Finalize"), "{outcome}");
    }

    /// Runs NetPIPE's integrity check, and sees it pass for messages of `largest` bytes or so.
    pub fn netpipe(self, largest: usize, arguments: &str) {
        let program = if self.abi == Abi::OpenMpi { "NPopenmpi" } else { "NPmpich2" };
        if !is_installed(program) {
            return skip(format_args!("it needs Debian's {program}"));
        }
        let job = Job::new(program).args(["-i", "-o", "/dev/null", "-u", &largest.to_string()]);
        let Some(outcome) = self.run_on_keel(job.args(arguments.split_whitespace())) else {
            return;
        };
        let passed = outcome.stderr.lines().filter(|line| line.ends_with("Integrity check passed"));
        let sizes = passed.filter_map(|line| line.split_whitespace().nth(1)?.parse().ok());
        assert!(sizes.max() >= Some(largest / 2), "the check stopped short in {outcome}");
        assert!(!outcome.stderr.contains("Integrity check failed"), "{outcome}");
    }

    /// Runs one of ScaLAPACK's test drivers on the input that it is shipped with.
    pub fn scalapack(self, driver: &str) {
        let folder = self.scalapack_tests();
        if !folder.exists() {
            return skip("it needs Debian's scalapack-mpi-test");
        }
        let script = r#"cd "$1" && exec "./$2""#;
        let job = Job::new("sh").args(["-c", script, "sh"]).arg(folder).arg(driver);
        let Some(outcome) = self.run_on_keel(job) else { return };
        let count = |what: &str| {
            let line = outcome.stdout.lines().find(|line| line.contains(what));
            line.and_then(|line| line.split_whitespace().next()?.parse::<usize>().ok())
        };
        assert!(count("tests completed and passed") > Some(100), "{outcome}");
        assert_eq!(count("tests completed and failed"), Some(0), "{outcome}");
    }

    /// Runs one of the BLACS testers, which end by testing `BLACS_ABORT`.
    pub fn blacs(self, tester: &str) {
        let folder = self.scalapack_tests().join("BLACS");
        let job = Job::new("env").arg("-C").arg(&folder).arg(folder.join(tester));
        let Some(outcome) = self.end_on_keel(job, 255) else { return };
        let passed = outcome.stdout.lines().filter(|line| line.contains("PASSED"));
        assert!(passed.count() > 20 && outcome.stderr.contains("MPI_Abort"), "{outcome}");
        let mut verdicts = outcome.stdout.lines().filter(|line| line.contains("FAILED"));
        assert!(verdicts.all(|line| line.ends_with(" 0 FAILED.")), "{outcome}");
        assert!(
            outcome.stdout.contains("The final auxiliary test is for BLACS_ABORT"),
            "{outcome}"
        );
    }

    fn scalapack_tests(self) -> std::path::PathBuf {
        let folder = format!("{}-tests", self.abi.name());
        provision::native(provision::SCALAPACK_TESTS).with_file_name(folder)
    }

    /// Runs the HPC Challenge, which Debian builds for Open MPI.
    pub fn hpcc(self) {
        if !is_installed("hpcc") {
            return skip("it needs Debian's hpcc");
        }
        let folder = tempfile::tempdir().unwrap();
        // Without an input file it takes a small problem of its own.
        let job = Job::new("sh").args(["-c", r#"cd "$0" && exec hpcc"#]).arg(folder.path());
        let Some(outcome) = self.for_open_mpi().run_on_keel(job.env("OPENBLAS_NUM_THREADS", "1"))
        else {
            return;
        };
        let report = std::fs::read_to_string(folder.path().join("hpccoutf.txt")).unwrap();
        assert!(
            report.contains("\nSuccess=1\n") && !report.contains("FAILED"),
            "{report}{outcome}"
        );
    }

    /// Runs `tests/c/files/hdf5.c`, compiled against Debian's MPICH and its parallel HDF5.
    pub fn hdf5(self) {
        if !std::path::Path::new(provision::HDF5_HEADERS).exists() {
            return skip("it needs Debian's libhdf5-mpich-dev");
        }
        let folder = tempfile::tempdir().unwrap();
        let program = folder.path().join("hdf5");
        let mut mpicc = Command::new("mpicc.mpich");
        mpicc.arg(xtask::root().join("tests/c/files/hdf5.c")).arg("-o").arg(&program);
        capture(mpicc.args(["-I", provision::HDF5_HEADERS, "-lhdf5_mpich"])).unwrap();
        let Some(outcome) = self.run_on_keel(Job::new(program).arg(folder.path())) else { return };
        assert!(outcome.stdout == "passed\n", "{outcome}");
    }

    fn run_on_keel(self, job: Job) -> Option<Outcome> {
        self.end_on_keel(job, 0)
    }

    /// The dynamic loader is the witness that each rank had Keel's library, and no other MPI.
    fn end_on_keel(self, job: Job, code: i32) -> Option<Outcome> {
        can_use(self.launcher).then_some(())?;
        let logs = tempfile::tempdir().unwrap();
        let job = job.launcher(self.launcher).transport(self.transport).ranks(self.ranks);
        let job = job.env("LD_DEBUG", "libs").env("LD_DEBUG_OUTPUT", logs.path().join("loader"));
        let outcome = job.deadline(self.allowed).run().exits_with(code);
        assert!(!outcome.reports_deadlock(), "{outcome}");

        let keel = dist().lib().join(self.abi.soname()).canonicalize().unwrap();
        let mut loaded = Vec::new();
        for log in logs.path().read_dir().unwrap() {
            let log = std::fs::read_to_string(log.unwrap().path()).unwrap();
            let libraries =
                log.lines().filter_map(|line| Some(line.split_once("calling init: ")?.1));
            let mpis = libraries.filter(|path| path.contains("/libmpi"));
            loaded.extend(mpis.map(|path| std::fs::canonicalize(path).unwrap()));
        }
        assert_eq!(loaded, vec![keel; self.ranks], "the MPI libraries loaded by {outcome}");
        Some(outcome)
    }
}
