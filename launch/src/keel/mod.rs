//! `keel`: looks inside the installation, and runs programs on it.

mod doctor;
mod info;
mod status;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use base::Result;
use clap::{CommandFactory, Parser, ValueHint};

/// Looks inside Keel MPI, and runs programs on it
#[derive(Parser)]
#[command(name = "keel", version)]
enum Request {
    /// Shows the version, which components are usable and why, and every setting
    Info {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Shows what the ranks of your jobs on this host are doing, and who waits for whom
    Status {
        /// The process id of one mpiexec
        pid: Option<u32>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Becomes a program, which then loads Keel whichever MPI it was built for
    Run {
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
        command: Vec<OsString>,
    },
    /// Says which ABI a binary needs, which library it would load, and which symbols are missing
    Doctor {
        /// A program or a shared library
        binary: PathBuf,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

pub(crate) fn description() -> clap::Command {
    Request::command()
}

pub fn main() -> Result<u8> {
    match Request::parse() {
        Request::Info { json } => info::show(json),
        Request::Status { pid, json } => status::show(pid, json),
        Request::Run { command } => run(&command),
        Request::Doctor { binary, json } => doctor::examine(&binary, json),
    }
}

/// It returns only if the program cannot be started.
fn run(command: &[OsString]) -> Result<u8> {
    let mut program = Command::new(crate::locate(&command[0], None));
    let error = program.args(&command[1..]).envs(crate::drop_in::environment()?).exec();
    base::say(format_args!("cannot run {}: {error}", command[0].display()));
    Ok(crate::status_of_failed_start(&error))
}
