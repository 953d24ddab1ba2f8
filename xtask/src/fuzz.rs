//! Runs the targets of `fuzz/` under libFuzzer and AddressSanitizer, one at a time.

use std::process::Command;

use anyhow::{Context, Result};

use crate::{provision, root, target};

const TARGETS: [&str; 5] = ["handshake", "frames", "pmi", "launcher", "hosts"];

/// Inputs soon grow long enough to pass the longest PMI line. No subject may hold as much as one
/// allocation is allowed here, or take nearly as long.
const LIMITS: [&str; 4] =
    ["-max_len=20000", "-len_control=20", "-malloc_limit_mb=64", "-timeout=20"];

#[derive(clap::Args)]
pub struct Options {
    /// Without one, each in turn
    #[arg(value_parser = TARGETS)]
    target: Option<String>,
    /// For each target
    #[arg(long, default_value_t = 600, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
}

pub fn run(options: &Options) -> Result<()> {
    let program = provision::crate_programs("cargo-fuzz", "0.13.2")?.join("bin/cargo-fuzz");
    // The targets get the versions that the product has.
    std::fs::copy(root().join("Cargo.lock"), root().join("fuzz/Cargo.lock"))?;
    let folder = target().join("fuzz");
    let is_chosen = |name: &&str| options.target.as_ref().is_none_or(|chosen| chosen == name);
    for name in TARGETS.into_iter().filter(is_chosen) {
        let [corpus, failures] = ["corpus", "failures"].map(|kind| folder.join(kind).join(name));
        [&corpus, &failures].into_iter().try_for_each(std::fs::create_dir_all)?;
        let mut fuzz = Command::new(&program);
        // A stable compiler has the sanitizer, but offers it only so.
        fuzz.current_dir(root()).env("RUSTC_BOOTSTRAP", "1").env("FUZZ_SEEDS", &corpus);
        fuzz.args(["run", "--codegen-units=16", "--target-dir"]).arg(&folder);
        fuzz.arg(name).arg(&corpus).arg("--").args(LIMITS).arg("-print_final_stats=1");
        fuzz.arg(format!("-max_total_time={}", options.seconds));
        fuzz.arg(format!("-artifact_prefix={}/", failures.display()));
        crate::run(&mut fuzz).with_context(|| {
            format!("{name} failed; an input that is to blame is in {}", failures.display())
        })?;
    }
    Ok(())
}
