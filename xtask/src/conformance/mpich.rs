//! MPICH's `test/mpi`, from Debian's source package.
//!
//! The programs are compiled against Debian's MPICH, so they run on Keel as any other binary does.
//! A line passes as it does for the suite's own driver: the job says "No Errors" and nothing else.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::testlist::{self, Line};
use super::{Options, Report};
use crate::dist::Dist;
use crate::supervise::Supervised;
use crate::{capture, clear_mpi_environment, provision, sandbox};

/// Lines that Keel does not pass, each followed by an indented reason.
const EXCEPTIONS: &str = include_str!("../../mpich-exceptions.txt");

/// That of the suite's own driver.
const DEFAULT_SECONDS: u64 = 180;

fn install() -> Result<PathBuf> {
    let top = provision::by_script(
        "mpich-tests",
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
    let _lock = provision::lock_peer("mpich-tests")?;
    if !top.join("util/libmtest_single.la").exists() {
        eprintln!("Configuring MPICH's tests");
        let script = "./configure CC=mpicc.mpich MPICC=mpicc.mpich CFLAGS=-O1 --disable-dependency-tracking \
            --disable-shared --disable-cxx --disable-fortran --enable-strictmpi --enable-threads=multiple
            make -j2 -C dtpools
            make -j2 -C util";
        capture(sandbox::command().current_dir(&top).args(["sh", "-ec", script]))?;
    }
    Ok(top)
}

/// All of a folder, since some programs spawn others.
fn build(folder: &Path) -> Result<()> {
    let _lock =
        provision::lock_peer(&format!("mpich-tests{}", folder.display()).replace('/', "-"))?;
    capture(Command::new("make").arg("-j2").current_dir(folder)).map(drop)
}

pub(super) fn run(options: &Options, dist: &Dist, report: &mut Report) -> Result<()> {
    if !options.may_want("mpich/") {
        return Ok(());
    }
    let top = install()?;
    let mut lines = testlist::read(&top, "")?;
    lines.retain(|line| options.wants(&format!("mpich/{}", line.name())));
    let mut total = Tally::default();
    for folder in lines.chunk_by(|a, b| a.folder == b.folder) {
        report.row(&format!("mpich/{}", folder[0].folder), || {
            let here = top.join(&folder[0].folder);
            build(&here)?;
            let mut tally = Tally::default();
            for line in folder {
                let outcome = attempt(line, &here, dist, &options.btl);
                if let Err(error) = &outcome {
                    eprintln!(
                        "mpich/{}: {}",
                        line.name(),
                        error.to_string().chars().take(1500).collect::<String>()
                    );
                }
                [&mut tally, &mut total]
                    .into_iter()
                    .for_each(|each| each.add(line, outcome.is_ok()));
            }
            ensure!(
                tally.unexplained.is_empty(),
                "{tally}; not listed: {}",
                tally.unexplained.join(", ")
            );
            Ok(tally.to_string())
        });
    }
    if options.wants("mpich/") {
        report.row("mpich, in all", || {
            ensure!(total.passed * 100 >= total.lines * 99, "{total}, which is under 99%");
            Ok(total.to_string())
        });
    }
    Ok(())
}

fn attempt(line: &Line, folder: &Path, dist: &Dist, transport: &str) -> Result<()> {
    let mut job = Command::new(dist.bin("mpiexec"));
    clear_mpi_environment(&mut job);
    job.current_dir(folder).env("KEEL_BTL", transport).envs(line.variables.iter().cloned());
    job.args(["-n", &line.ranks.to_string(), &format!("./{}", line.program)]).args(&line.arguments);
    let allowed = Duration::from_secs(line.seconds.unwrap_or(DEFAULT_SECONDS));
    let outcome = Supervised::spawn(job, allowed)?.finish()?;
    let said: Vec<_> =
        outcome.stdout.lines().chain(outcome.stderr.lines()).map(str::trim).collect();
    let passed = match line.must_fail {
        true => outcome.code != 0 && !said.contains(&"No Errors"),
        false => {
            outcome.code == 0 && !said.is_empty() && said.iter().all(|line| *line == "No Errors")
        }
    };
    ensure!(passed, "{outcome}");
    Ok(())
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
