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

use base::{Result, Settings};

use args::Request;

pub fn main() -> Result<u8> {
    match args::parse(std::env::args_os().skip(1))? {
        Request::Help => crate::print(args::USAGE),
        Request::Version => crate::print(&format!("mpiexec (Keel MPI) {}\n", base::VERSION)),
        Request::Adopt => job::adopt_parent(),
        Request::Run(apps) => {
            // Here a bad setting is reported once, and not by every rank.
            mpi_core::registry::check(&Settings::from_env()?)?;
            job::run(&apps)
        }
    }
}
