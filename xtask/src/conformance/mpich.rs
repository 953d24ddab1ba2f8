//! MPICH's `test/mpi`, from Debian's source package.
//!
//! The programs are compiled against Debian's MPICH, so they run on Keel as any other binary does.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::testlist::{self, Expected, FAULT_TOLERANCE, Line};
use super::{Options, Report, keep};
use crate::dist::Dist;
use crate::supervise::Supervised;
use crate::{capture, provision, sandbox};

/// Lines that Keel does not pass, each followed by an indented reason.
const EXCEPTIONS: &str = include_str!("../../mpich-exceptions.txt");

/// That of the suite's own driver.
const DEFAULT_SECONDS: u64 = 180;
/// For `mpiexec` to end a job whose time is up.
const SLACK: Duration = Duration::from_secs(5);

/// The tests of one language, in a copy of the suite that is configured for it.
struct Part {
    copy: &'static str,
    /// Where its lists start.
    folders: &'static [&'static str],
    /// It ends by making `util/libmtest_single.la`.
    script: &'static str,
    title: &'static str,
}

const PARTS: [Part; 2] = [
    Part {
        copy: "mpich-tests",
        folders: &[""],
        script: "./configure CC=mpicc.mpich MPICC=mpicc.mpich CFLAGS=-O1 --disable-dependency-tracking \
            --disable-shared --disable-cxx --disable-fortran --enable-strictmpi --enable-threads=multiple
            make -j2 -C dtpools
            make -j2 -C util",
        title: "mpich, C in all",
    },
    Part {
        copy: "mpich-fortran-tests",
        folders: &["f77", "f90", "f08", "errors/f77", "errors/f90"],
        // As it comes, it has the tests of `mpi_f08` only within a build of MPICH, and one of them
        // names a variable that does not exist.
        script: r#"sed -i 's/"$enable_f08" = "yes" -a "$FROM_MPICH" = "yes"/"$enable_f08" = yes/' configure
            sed -i 's/return MTestReturnValue(errs)/return 0/' f08/io/c2f902cio.c
            ./configure CC=mpicc.mpich MPICC=mpicc.mpich F77=mpif77.mpich MPIF77=mpif77.mpich \
            FC=mpif90.mpich MPIFC=mpif90.mpich CFLAGS=-O1 FFLAGS=-O1 FCFLAGS=-O1 \
            --disable-dependency-tracking --disable-shared --disable-cxx --enable-fortran=all --enable-strictmpi
            make -C util libmtest_f77.la libmtest_f90.la libmtest_f08.la libmtest_single.la"#,
        title: "mpich, Fortran in all",
    },
];

fn install(part: &Part) -> Result<PathBuf> {
    let top = provision::by_script(
        part.copy,
        r#"mkdir -p apt/parts apt/lists/partial apt/cache/archives/partial
        cat /etc/apt/sources.list.d/*.sources | sed 's/^Types: deb$/Types: deb-src/' >apt/parts/src.sources
        cat /etc/apt/sources.list 2>/dev/null | sed -n 's/^deb /deb-src /p' >apt/parts/src.list
        apt="apt-get -o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=$PWD/apt/parts
            -o Dir::State::Lists=$PWD/apt/lists -o Dir::Cache=$PWD/apt/cache"
        $apt update
        $apt source --download-only mpich
        tar -xf mpich_4.0.2.orig.tar.xz --strip-components=3 mpich-4.0.2/test/mpi
        rm -r apt mpich_*"#,
    )?;
    let _lock = provision::lock_peer(part.copy)?;
    if !top.join("util/libmtest_single.la").exists() {
        eprintln!("Configuring {}", part.copy);
        capture(sandbox::command().current_dir(&top).args(["sh", "-ec", part.script]))?;
    }
    Ok(top)
}

/// All of the lines' folder, since some programs spawn others. `all` alone leaves a few out.
fn build(top: &Path, lines: &[Line]) -> Result<()> {
    let folder = &lines[0].folder;
    let _lock = provision::lock_peer(&format!("mpich-tests-{}", folder.replace('/', "-")))?;
    let jobs = format!("-j{}", std::thread::available_parallelism()?);
    let mut make = Command::new("make");
    make.args([&jobs, "all"]).args(lines.iter().map(|line| &line.program));
    capture(make.current_dir(top.join(folder))).map(drop)
}

pub(super) fn run(options: &Options, dist: &Dist, report: &mut Report) -> Result<()> {
    PARTS.iter().try_for_each(|part| run_part(part, options, dist, report))?;
    run_fault_tolerance(options, dist, report)
}

/// These count towards no language's total.
fn run_fault_tolerance(options: &Options, dist: &Dist, report: &mut Report) -> Result<()> {
    let name = format!("mpich/{FAULT_TOLERANCE}");
    if !options.may_want(&format!("{name}/")) {
        return Ok(());
    }
    let suite = Suite { top: install(&PARTS[0])?, dist, options };
    let mut lines = testlist::read(&suite.top, FAULT_TOLERANCE)?;
    lines.retain(|line| options.wants(&format!("mpich/{}", line.name())));
    if !lines.is_empty() {
        report.row(&name, || suite.run(&lines, &mut Tally::default()));
    }
    Ok(())
}

fn run_part(part: &Part, options: &Options, dist: &Dist, report: &mut Report) -> Result<()> {
    let prefixes = || part.folders.iter().map(|folder| format!("mpich/{folder}"));
    if !prefixes().any(|prefix| options.may_want(&prefix)) {
        return Ok(());
    }
    let suite = Suite { top: install(part)?, dist, options };
    let mut lines = Vec::new();
    for folder in part.folders {
        lines.extend(testlist::read(&suite.top, folder)?);
    }
    lines.retain(|line| options.wants(&format!("mpich/{}", line.name())));
    let mut total = Tally::default();
    for folder in lines.chunk_by(|a, b| a.folder == b.folder) {
        report.row(&format!("mpich/{}", folder[0].folder), || suite.run(folder, &mut total));
    }
    if prefixes().all(|prefix| options.wants(&prefix)) {
        report.row(part.title, || {
            ensure!(total.passed * 100 >= total.lines * 99, "{total}, which is under 99%");
            Ok(total.to_string())
        });
    }
    Ok(())
}

struct Suite<'a> {
    top: PathBuf,
    dist: &'a Dist,
    options: &'a Options,
}

impl Suite<'_> {
    /// The lines of one folder.
    fn run(&self, lines: &[Line], total: &mut Tally) -> Result<String> {
        let ready = build(&self.top, lines).and_then(|()| self.check_library(&lines[0]));
        ready.inspect_err(|_| lines.iter().for_each(|line| total.add(line, false)))?;
        let mut tally = Tally::default();
        for (line, number) in lines.iter().zip(1..) {
            let (name, start) = (line.name(), Instant::now());
            let outcome = self.attempt(line);
            let verdict = match &outcome {
                Ok(()) => "ok".to_owned(),
                Err(error) => {
                    let log = keep(&format!("mpich/{name}.{}", self.options.btl), error)?;
                    let word = if line.xfail { "xfail" } else { "FAILED" };
                    format!("{word}, see {}", log.display())
                }
            };
            let seconds = start.elapsed().as_secs_f64();
            eprintln!("{number:4}/{} {seconds:6.1} s  {name}: {verdict}", lines.len());
            tally.add(line, outcome.is_ok());
            total.add(line, outcome.is_ok());
        }
        let unexplained = tally.unexplained.join(", ");
        ensure!(unexplained.is_empty(), "{tally}; not listed: {unexplained}");
        Ok(tally.to_string())
    }

    fn mpiexec(&self, line: &Line) -> Command {
        let mut job = self.dist.mpiexec();
        job.current_dir(self.top.join(&line.folder)).stdin(Stdio::null());
        job
    }

    /// MPICH's own library would run under Keel's `mpiexec` too, and pass.
    fn check_library(&self, line: &Line) -> Result<()> {
        let found = capture(self.mpiexec(line).args(["ldd", &format!("./{}", line.program)]))?;
        let keel = format!("{}/", self.dist.lib().canonicalize()?.display());
        let mpis = Vec::from_iter(found.lines().filter(|line| line.contains("libmpi")));
        let is_keel = !mpis.is_empty() && mpis.iter().all(|line| line.contains(&keel));
        ensure!(is_keel, "{} would not run on Keel:\n{found}", line.program);
        Ok(())
    }

    fn attempt(&self, line: &Line) -> Result<()> {
        let seconds = line.seconds.unwrap_or(DEFAULT_SECONDS).min(self.options.most_seconds);
        let mut job = self.mpiexec(line);
        job.env("KEEL_BTL", &self.options.btl).env("MPIEXEC_TIMEOUT", seconds.to_string());
        // With no room in the universe, the tests of spawning pass without spawning.
        job.env("MPIEXEC_UNIVERSE_SIZE", "1000");
        if line.expected == Expected::Survival {
            job.arg("--keep-going");
        }
        job.envs(line.variables.iter().cloned()).args(["-n", &line.ranks.to_string()]);
        job.arg(format!("./{}", line.program)).args(&line.arguments);
        let outcome = Supervised::spawn(job, Duration::from_secs(seconds) + SLACK)?.finish()?;
        // A line that expects a failure would take the detector's verdict for one.
        ensure!(!outcome.reports_deadlock(), "a deadlock was reported by {outcome}");
        let output = format!("{}{}", outcome.stdout, outcome.stderr);
        ensure!(line.expected.is_met(outcome.code, &output), "{outcome}");
        Ok(())
    }
}

/// Lines that MPICH marks `xfail` are counted apart.
#[derive(Default)]
struct Tally {
    lines: usize,
    passed: usize,
    xfail_lines: usize,
    xfail_passed: usize,
    unexplained: Vec<String>,
}

impl Tally {
    fn add(&mut self, line: &Line, passed: bool) {
        if line.xfail {
            self.xfail_lines += 1;
            self.xfail_passed += usize::from(passed);
            return;
        }
        self.lines += 1;
        self.passed += usize::from(passed);
        if !passed && !EXCEPTIONS.lines().any(|listed| listed == line.name()) {
            self.unexplained.push(line.name());
        }
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} of {} passed", self.passed, self.lines)?;
        if self.xfail_lines > 0 {
            write!(f, ", and {} of {} marked xfail", self.xfail_passed, self.xfail_lines)?;
        }
        Ok(())
    }
}
