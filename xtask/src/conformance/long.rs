//! The long tests: those of the `tests` crate that need its `long` feature, the simulators, and the
//! job tests again, compiled against the header of each ABI's original.

use std::process::Command;

use anyhow::{Context, Result};

use super::{Options, Report, list_tests};
use crate::originals::Original;
use crate::{capture, cargo};

const SUITES: [&str; 3] = ["matrix", "large", "package"];
/// Each package with the name of its long simulation.
const SIMULATED: [(&str, &str); 3] =
    [("fault", "a_hundred_thousand"), ("pml", "a_hundred_thousand"), ("coll", "the_whole_grid")];
const JOB_TESTS: [&str; 4] = ["semantics", "one_sided", "files", "processes"];

pub(super) fn run(options: &Options, report: &mut Report) -> Result<()> {
    for suite in SUITES.into_iter().filter(|suite| options.may_want(&format!("{suite}/"))) {
        let libtest = || cargo(&format!("test --package tests --features long --test {suite} --"));
        for test in list_tests(&mut libtest())? {
            let case = format!("{suite}/{test}");
            if options.wants(&case) {
                // Under CI=true a case that cannot run fails, so none is shown as passed unrun.
                let run = || capture(libtest().args(["--exact", &test]).env("CI", "true"));
                report.row(&case, || run().map(|_| "passed".into()));
            }
        }
    }
    for (package, test) in SIMULATED {
        let case = format!("simulation/{package}");
        let libtest = format!("test --package {package} --lib -- --include-ignored {test}");
        if options.wants(&case) {
            report.row(&case, || tally(&mut cargo(&libtest)));
        }
    }
    for (original, suite) in
        Original::ALL[..3].iter().flat_map(|each| JOB_TESTS.map(|suite| (each, suite)))
    {
        let case = format!("abis/{}/{suite}", original.name);
        if options.wants(&case) {
            let mut libtest = cargo(&format!("test --package tests --test {suite}"));
            libtest.env("TEST_ORIGINAL", original.name).env("CI", "true");
            report.row(&case, || tally(&mut libtest));
        }
    }
    Ok(())
}

fn tally(libtest: &mut Command) -> Result<String> {
    let output = capture(libtest)?;
    let tally =
        output.rsplit_once("test result: ok. ").and_then(|(_, rest)| rest.split(';').next());
    Ok(tally.filter(|tally| *tally != "0 passed").context("no test ran")?.to_owned())
}
