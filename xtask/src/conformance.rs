//! The suites that take minutes or gigabytes. They run one case at a time, and end in a table.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::{capture, cargo, dist, provision, table};

/// Test programs of the `tests` crate that need its `long` feature.
const SUITES: [&str; 2] = ["matrix", "large"];

pub fn run(filter: Option<&str>) -> Result<()> {
    provision::debian_packages()?;
    dist::build()?;
    let mut rows = vec![["Case", "Result", "Seconds"].map(String::from).to_vec()];
    let mut failures = 0;
    for suite in SUITES {
        let libtest = || cargo(&format!("test --package tests --features long --test {suite} --"));
        let listing = capture(libtest().arg("--list"))?;
        for test in listing.lines().filter_map(|line| line.strip_suffix(": test")) {
            let case = format!("{suite}::{test}");
            if !case.contains(filter.unwrap_or_default()) {
                continue;
            }
            eprintln!("Running {case}");
            let start = Instant::now();
            // Under CI=true a case that cannot run fails, so none is shown as passed unrun.
            let outcome = capture(libtest().args(["--exact", test]).env("CI", "true"));
            if let Err(error) = &outcome {
                eprintln!("{error}");
                failures += 1;
            }
            let result = if outcome.is_ok() { "passed" } else { "FAILED" };
            rows.push(vec![case, result.into(), format!("{:.1}", start.elapsed().as_secs_f64())]);
        }
    }
    ensure!(rows.len() > 1, "no case matches {:?}", filter.unwrap_or_default());
    print!("{}", table::render(&rows));
    ensure!(failures == 0, "{failures} of {} cases failed", rows.len() - 1);
    Ok(())
}
