//! Every test that is quick enough to run on each change.

use anyhow::Result;

use crate::{cargo, conformance, dist, generate, provision, target};

pub fn run() -> Result<()> {
    generate::check()?;
    provision::debian_packages()?;
    provision::intel_mpi()?;
    dist::build()?;
    crate::run(&mut cargo("test --workspace --no-fail-fast"))?;
    conformance::run(&conformance::Options::slice())?;
    // Other flags rebuild everything, so these have a folder of their own.
    let mut loom = cargo("test --package btl-sm --lib");
    crate::run(loom.env("RUSTFLAGS", "--cfg loom").env("CARGO_TARGET_DIR", target().join("loom")))
}
