//! Starts a rank's process.
//!
//! Each leads a process group, so that a signal also reaches what a wrapper script started, and
//! Ctrl-C arrives once, through `mpiexec`. They stay in one session, because the scheduler may treat
//! sessions as rivals, and yielding to another rank then does nothing.

use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use base::{OsContext, Result};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, getppid};

use super::args::App;
use super::control::Batch;
use super::output::{Source, Stream};
use super::rank::Rank;
use crate::drop_in::DropIn;

/// What all ranks start with.
pub struct Starter {
    drop_in: DropIn,
    open_files: (rlim_t, rlim_t),
}

/// Where one rank stands in its job.
pub struct Place<'a> {
    pub batch: &'a Batch,
    pub rank: usize,
    pub local_rank: usize,
    pub cpus: Option<&'a [usize]>,
}

impl Place<'_> {
    /// Under the names that the other launchers give them, since wrapper scripts read those.
    fn variables(&self) -> impl Iterator<Item = (&'static str, String)> {
        let Self { batch, rank, local_rank, .. } = *self;
        let all: [(&[&str], usize); 5] = [
            (&["PMI_RANK", "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK"], rank),
            (&["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE"], batch.size),
            (
                &[
                    "MPI_LOCALRANKID",
                    "OMPI_COMM_WORLD_LOCAL_RANK",
                    "OMPI_COMM_WORLD_NODE_RANK",
                    "MV2_COMM_WORLD_LOCAL_RANK",
                ],
                local_rank,
            ),
            (
                &["MPI_LOCALNRANKS", "OMPI_COMM_WORLD_LOCAL_SIZE", "MV2_COMM_WORLD_LOCAL_SIZE"],
                batch.ranks.len(),
            ),
            (&["OMPI_UNIVERSE_SIZE"], batch.universe_size),
        ];
        all.into_iter()
            .flat_map(|(names, value)| names.iter().map(move |&name| (name, value.to_string())))
    }
}

impl Starter {
    pub fn new() -> Result<Self> {
        // Each rank costs four descriptors here, but gets the limit that the user set.
        let open_files = getrlimit(Resource::RLIMIT_NOFILE).cannot("read RLIMIT_NOFILE")?;
        base::fd::raise_open_file_limit();
        Ok(Self { drop_in: DropIn::find()?, open_files })
    }

    pub fn start(&self, place: &Place, app: &App, stdin: Stdio) -> io::Result<(Rank, [Source; 2])> {
        let (socket, their_socket) = UnixStream::pair()?;
        let ((out, their_out), (err, their_err)) = (io::pipe()?, io::pipe()?);
        let pmi_fd = their_socket.as_raw_fd();
        let mut command = Command::new(crate::locate(&app.program, app.directory.as_deref()));
        let given = || place.batch.style.environment.iter().chain(&app.environment).cloned();
        let variable = |name: &str| {
            given()
                .rfind(|each| each.0 == name)
                .map(|each| each.1)
                .or_else(|| std::env::var_os(name))
        };
        // Or a Fortran rank's last words stay in its buffer.
        const UNBUFFERED: &str = "GFORTRAN_UNBUFFERED_PRECONNECTED";
        command.env(UNBUFFERED, variable(UNBUFFERED).unwrap_or("y".into()));
        if place.batch.job > 0 {
            command.env("PMI_SPAWNED", "1").env_remove("KEEL_SINGLETON");
        } else {
            command.env_remove("PMI_SPAWNED");
        }
        if let Some(directory) = &app.directory {
            command.current_dir(directory).env("PWD", directory.canonicalize()?);
        }
        command
            .args(&app.arguments)
            .envs(given())
            .envs(self.drop_in.environment(variable))
            .envs(place.variables())
            .env("PMI_FD", pmi_fd.to_string())
            .stdin(stdin)
            .stdout(their_out)
            .stderr(their_err)
            .process_group(0);

        let mask = place.cpus.and_then(mask_of);
        let (launcher, (soft, hard)) = (Pid::this(), self.open_files);
        let prepare = move || {
            nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
            if getppid() != launcher {
                return Err(io::Error::from_raw_os_error(libc::ESRCH));
            }
            nix::fcntl::fcntl(&their_socket, nix::fcntl::F_SETFD(nix::fcntl::FdFlag::empty()))?;
            if let Some(mask) = &mask {
                // Where a sandbox forbids it, the rank still runs, only unbound.
                let _ = sched_setaffinity(Pid::from_raw(0), mask);
            }
            setrlimit(Resource::RLIMIT_NOFILE, soft, hard)?;
            Ok(SigSet::empty().thread_set_mask()?)
        };
        // SAFETY: `prepare` makes only system calls, and allocates nothing.
        let pid = Pid::from_raw(unsafe { command.pre_exec(prepare) }.spawn()?.id() as i32);
        let rank = Rank::new(pid, socket, false);
        let label = |stream| place.batch.style.label.text(place.batch.job, place.rank, stream);
        let sources = [(out, Stream::Out), (err, Stream::Err)];
        Ok((rank, sources.map(|(pipe, stream)| Source::new(pipe, stream, label(stream)))))
    }
}

fn mask_of(cpus: &[usize]) -> Option<CpuSet> {
    let mut mask = CpuSet::new();
    cpus.iter().try_for_each(|&cpu| mask.set(cpu)).ok().map(|()| mask)
}
