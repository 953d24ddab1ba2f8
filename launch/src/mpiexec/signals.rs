//! The signals that `mpiexec` hears, as a descriptor for its poll loop.

use std::os::fd::AsFd;

use base::{Deadline, OsContext, Result};
use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::Signal::{self, *};
use nix::sys::signal::{SigHandler, SigSet, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

pub const ENDING: [Signal; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
const PASSED_ON: [Signal; 5] = [SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT];

pub struct Signals(SignalFd);

impl Signals {
    pub fn catch() -> Result<Self> {
        let mut set = SigSet::from(SIGCHLD);
        // What the caller ignores, as `nohup` does, stays ignored.
        set.extend(ENDING.into_iter().chain(PASSED_ON).filter(|&each| !is_ignored(each)));
        // SAFETY: no handler is installed. An ignored SIGCHLD would discard the ranks' statuses.
        unsafe { signal(SIGCHLD, SigHandler::SigDfl) }.cannot("watch for ranks that end")?;
        set.thread_block().cannot("block signals")?;
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        SignalFd::with_flags(&set, flags).map(Self).cannot("create a signalfd")
    }

    /// Sleeps until a signal comes, one of `fds` is ready, or the first of `due` has passed. Says of
    /// each of `fds` whether it is ready.
    pub fn wait<'a>(
        &'a self,
        fds: impl IntoIterator<Item = PollFd<'a>>,
        due: impl IntoIterator<Item = Deadline>,
    ) -> Result<std::vec::IntoIter<bool>> {
        let mut fds =
            Vec::from_iter(fds.into_iter().chain([PollFd::new(self.0.as_fd(), PollFlags::POLLIN)]));
        base::fd::wait(&mut fds, due.into_iter().min_by_key(Deadline::remaining))
            .cannot("wait for the ranks")?;
        fds.pop();
        Ok(Vec::from_iter(fds.iter().map(|fd| fd.any() != Some(false))).into_iter())
    }

    pub fn next(&self) -> Option<Signal> {
        Signal::try_from(self.0.read_signal().ok()??.ssi_signo as i32).ok()
    }
}

fn is_ignored(signal: Signal) -> bool {
    // SAFETY: with no new action the call only fills in the old one, for which zeros are valid.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
