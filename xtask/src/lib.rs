//! What cargo cannot do alone: link, install and package Keel, fetch other people's programs, and
//! run whole jobs. The job tests use it as a library.

pub mod bench;
pub mod chaos;
pub mod cluster;
pub mod conformance;
pub mod demo;
pub mod dist;
mod fresh;
pub mod fuzz;
pub mod generate;
pub mod gpu;
pub mod guest;
pub mod install;
pub mod originals;
pub mod package;
pub mod provision;
pub mod sandbox;
pub mod scale;
pub mod supervise;
mod table;
pub mod test;
pub mod tree;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fresh::{lock, lock_in, refresh, refresh_locking, replace, write_if_changed};

/// The top of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is a folder of the repository")
}

pub fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or_else(|| "target".into()))
}

/// Runs `command` and returns its standard output. What else it says is shown only if it fails.
pub fn capture(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{command:?} failed ({}):\n{out}{err}", output.status);
    Ok(out.into_owned())
}

/// Runs `command` in plain sight.
fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed ({status})");
    Ok(())
}

/// `cargo` with the words of `arguments`.
fn cargo(arguments: &str) -> Command {
    let mut command = Command::new(std::env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root()).env("CARGO_TARGET_DIR", target()).args(arguments.split(' '));
    command
}

/// Keeps the caller's own MPI settings, and any job that the caller is part of, out of `command`.
pub fn clear_mpi_environment(command: &mut Command) {
    const PREFIXES: [&str; 12] = [
        "KEEL_",
        "OMPI_",
        "PMI_",
        "PMIX_",
        "SLURM_",
        "PBS_",
        "PE_HOSTFILE",
        "MPIR_",
        "MPIEXEC_",
        "I_MPI_",
        "LD_LIBRARY_PATH",
        "LD_AUDIT",
    ];
    for (name, _) in std::env::vars_os() {
        if PREFIXES.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
}
