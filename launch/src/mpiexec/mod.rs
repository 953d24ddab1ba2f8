//! `mpiexec`: starts a job, and those that it spawns, and sees them to their end.
//!
//! What concerns the whole job does no input or output: `server` answers PMI, and `verdict` decides
//! what ended the job. What concerns one host's processes is in `binding`, `rank` and `output`.
//! One poll loop, in `job`, joins the two.

mod args;
mod binding;
mod job;
mod output;
mod rank;
mod server;
mod signals;
mod spawn;
mod stdin;
mod verdict;

use std::time::Duration;

use base::settings::Value;
use base::{Result, Settings, error};

use args::Request;

pub fn main() -> Result<u8> {
    match args::parse(std::env::args_os().skip(1))? {
        Request::Help => crate::print(args::USAGE),
        Request::Version => crate::print(&format!("mpiexec (Keel MPI) {}\n", base::VERSION)),
        Request::Adopt => job::adopt_parent(),
        Request::Run(apps) => {
            // Here a bad setting is reported once, and not by every rank.
            mpi_core::registry::check(&Settings::from_env()?)?;
            job::run(&apps, time_limit()?)
        }
    }
}

/// The variable is the one that the other launchers read. As there, zero or less is no limit.
fn time_limit() -> Result<Option<Duration>> {
    let text = std::env::var("MPIEXEC_TIMEOUT").unwrap_or_default();
    let text = text.trim();
    if text.is_empty() || text.parse::<i64>().is_ok_and(|seconds| seconds <= 0) {
        return Ok(None);
    }
    let refusal =
        || error!(Arg, "MPIEXEC_TIMEOUT={text} is not allowed; give {}", Duration::ALLOWED);
    Duration::parse(text).map(Some).ok_or_else(refusal)
}
