//! The tests that need a verbs device. They are built here, and all run in one boot of the guest,
//! each as a process of its own. Those that libtest would ignore are the long ones.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use super::{Options, Report, list_tests};
use crate::dist::Dist;
use crate::guest::{EXCHANGE, Guest};
use crate::supervise::Supervised;
use crate::{capture, cargo, provision};

/// Each package, and its test program.
const SUITES: [(&str, &str); 2] = [("btl-openib", "device"), ("tests", "verbs")];
/// The one test that runs on the host, before the others.
const PREPARATION: &str = "compile_the_programs";

const QUICK: &str = "verbs/quick/";
const LONG: &str = "verbs/long/";

/// What a case may take before it counts as hung.
fn allowance(case: &str) -> Duration {
    Duration::from_secs(if case.starts_with(LONG) { 1800 } else { 300 })
}

struct Case {
    name: String,
    program: PathBuf,
    test: String,
}

pub(super) fn run(options: &Options, dist: &Dist, report: &mut Report) -> Result<()> {
    if !options.may_want("verbs/") {
        return Ok(());
    }
    provision::intel_mpi()?;
    let mut cases = Vec::new();
    for (package, suite) in SUITES {
        let program = build(package, suite)?;
        capture(
            Command::new(&program).args(["--exact", PREPARATION]).env("TEST_DIST", &dist.prefix),
        )?;
        cases.extend(cases_of(&program, if package == "tests" { "" } else { "device::" })?);
    }
    cases.retain(|case| options.wants(&case.name));
    let Some(longest) = cases.iter().map(|case| allowance(&case.name)).max() else { return Ok(()) };

    let mut words = vec![std::env::current_exe()?.into(), "in-guest".into()];
    words.push(OsString::from(&dist.prefix));
    for Case { name, program, test } in &cases {
        words.extend([name.into(), program.into(), test.into()]);
    }
    let mut guest = Guest::boot(&words)?;
    // This is for a kernel that hangs.
    let end = guest.finish(6 * longest);
    for (number, case) in cases.iter().enumerate() {
        let verdict = std::fs::read_to_string(guest.file(format!("verdict.{number}")));
        let verdict = verdict.unwrap_or_else(|_| "0\nthe guest never came to its end".into());
        let (seconds, complaint) = verdict.split_once('\n').context("half a verdict")?;
        let result =
            if complaint.is_empty() { Ok("passed".into()) } else { Err(anyhow!("{complaint}")) };
        report.record(&case.name, result, seconds.parse()?);
    }
    if let Err(error) = end {
        report.row("verbs/guest", || Err(error));
    }
    Ok(())
}

fn build(package: &str, suite: &str) -> Result<PathBuf> {
    let flags = "--no-run --message-format json-render-diagnostics";
    let said = capture(&mut cargo(&format!("test --package {package} --test {suite} {flags}")))?;
    let path = said.rsplit_once(r#""executable":""#).and_then(|(_, rest)| rest.split('"').next());
    path.map(PathBuf::from).with_context(|| format!("cargo built no program for {suite}"))
}

fn cases_of(program: &Path, module: &str) -> Result<Vec<Case>> {
    let all = list_tests(&mut Command::new(program))?;
    let long = list_tests(Command::new(program).arg("--ignored"))?;
    ensure!(!all.is_empty(), "{} has no tests", program.display());
    let case = |test: String| {
        let group = if long.contains(&test) { LONG } else { QUICK };
        Case { name: format!("{group}{module}{test}"), program: program.into(), test }
    };
    Ok(all.into_iter().filter(|test| test != PREPARATION).map(case).collect())
}

#[derive(clap::Args)]
pub struct Cases {
    dist: PathBuf,
    /// For each case its name, its program, and its name there
    words: Vec<String>,
}

/// Leaves a file for each case: the seconds that it took, and after that line what went wrong.
pub fn run_in_guest(Cases { dist, words }: &Cases) -> Result<()> {
    for (number, [name, program, test]) in words.as_chunks().0.iter().enumerate() {
        eprintln!("Running {name}");
        let mut libtest = Command::new(program);
        libtest.args(["--include-ignored", "--test-threads", "1", "--exact", test]);
        // Under CI=true a case that cannot run fails, so none is shown as passed unrun.
        libtest.env("TEST_DIST", dist).env("CI", "true").stdin(Stdio::null());
        let start = Instant::now();
        let complaint = match Supervised::spawn(libtest, allowance(name))?.finish() {
            Ok(outcome)
                if outcome.stdout.contains("test result: ok. 1 passed") && outcome.code == 0 =>
            {
                String::new()
            }
            Ok(outcome) => {
                format!("exit code {}\n{}{}", outcome.code, outcome.stdout, outcome.stderr)
            }
            Err(error) => format!("{error:#}\n"),
        };
        eprint!("{complaint}");
        let verdict = format!("{}\n{complaint}", start.elapsed().as_secs_f64());
        std::fs::write(format!("{EXCHANGE}/verdict.{number}"), verdict)?;
    }
    Ok(())
}
