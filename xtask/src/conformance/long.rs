//! The test programs of the `tests` crate that need its `long` feature.

use anyhow::Result;

use super::{Options, Report};
use crate::{capture, cargo};

const SUITES: [&str; 2] = ["matrix", "large"];

pub(super) fn run(options: &Options, report: &mut Report) -> Result<()> {
    for suite in SUITES.into_iter().filter(|suite| options.may_want(&format!("{suite}/"))) {
        let libtest = || cargo(&format!("test --package tests --features long --test {suite} --"));
        let listing = capture(libtest().arg("--list"))?;
        for test in listing.lines().filter_map(|line| line.strip_suffix(": test")) {
            let case = format!("{suite}/{test}");
            if options.wants(&case) {
                // Under CI=true a case that cannot run fails, so none is shown as passed unrun.
                let run = || capture(libtest().args(["--exact", test]).env("CI", "true"));
                report.row(&case, || run().map(|_| "passed".into()));
            }
        }
    }
    Ok(())
}
