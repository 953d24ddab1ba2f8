//! Builds Keel and runs the example, which checks its own answer, on each transport.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::supervise::Supervised;
use crate::{dist, root, target};

pub fn run() -> Result<()> {
    println!("Building Keel; the first time takes a minute or two.");
    let dist = dist::build()?;
    let program = target().join("examples/heat");
    println!("\n$ export PATH={}:$PATH", dist.prefix.join("bin").display());
    println!("$ mpicc -O2 examples/heat.c -lm -o heat");
    dist.compile(&root().join("examples/heat.c"), &program)?;
    for (transport, ranks) in [("sm", "2"), ("sm", "5"), ("tcp", "2"), ("tcp", "5")] {
        println!("\n$ KEEL_BTL={transport} mpiexec -n {ranks} ./heat");
        let mut job = dist.mpiexec();
        job.env("KEEL_BTL", transport).args(["-n", ranks]).arg(&program).stdin(Stdio::null());
        let outcome = Supervised::spawn(job, Duration::from_secs(120))?.finish()?;
        ensure!(outcome.code == 0, "the example failed: {outcome}");
        print!("{}{}", outcome.stdout, outcome.stderr);
    }
    Ok(())
}
