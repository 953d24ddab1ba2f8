//! One rank's process on this host, from its start to its end.

use std::io::{self, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use base::{OsContext, Result, fail};
use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, getsockopt, recvmsg, send, sockopt};
use nix::unistd::{Pid, getppid};
use pmi::wire::{LINE_MAX_BYTES, LINE_REQUEST};

use super::line::Line;
use super::verdict::Exit;

/// Of `/proc/PID/stat`, as its manual page numbers them.
const FLAGS_FIELD: usize = 9;
const EXIT_STATUS_FIELD: usize = 52;

pub struct Rank {
    pid: Pid,
    exit: Option<Exit>,
    /// Once the group is empty, its number may go to a stranger.
    has_group: bool,
    /// It is the singleton that started `mpiexec`, whose end only its socket shows.
    is_parent: bool,
    socket: Option<UnixStream>,
    inbox: Vec<u8>,
    pub line: Option<Line>,
}

/// A child that has ended. `nix` cannot report a death by a real-time signal.
pub fn reap() -> Option<(Pid, Exit)> {
    let mut status = 0;
    // SAFETY: the call writes only `status`.
    let pid = unsafe { libc::waitpid(-1, &mut status, libc::WNOHANG) };
    let exit = if libc::WIFSIGNALED(status) {
        Exit::Signal(libc::WTERMSIG(status))
    } else {
        Exit::Code(libc::WEXITSTATUS(status) as u8)
    };
    (pid > 0).then_some((Pid::from_raw(pid), exit))
}

impl Rank {
    pub fn new(pid: Pid, socket: UnixStream, is_parent: bool) -> Self {
        Self {
            pid,
            exit: None,
            has_group: !is_parent,
            is_parent,
            socket: Some(socket),
            inbox: vec![],
            line: None,
        }
    }

    /// The process that started `mpiexec` with a PMI socket as its standard input.
    pub fn parent() -> Result<Self> {
        let socket = io::stdin().as_fd().try_clone_to_owned().cannot("take standard input")?;
        let peer = getsockopt(&socket, sockopt::PeerCredentials).ok();
        if peer.is_none_or(|peer| peer.pid() != getppid().as_raw()) {
            fail!(Arg, "{} is only for Keel's library to give", pmi::ADOPT_FLAG);
        }
        Ok(Self::new(getppid(), socket.into(), true))
    }

    pub fn is(&self, pid: Pid) -> bool {
        self.is_running() && self.pid == pid
    }

    fn is_running(&self) -> bool {
        self.exit.is_none() && (!self.is_parent || self.socket.is_some())
    }

    pub fn record(&mut self, exit: Exit) {
        self.exit = Some(exit);
        self.has_group = killpg(self.pid, None).is_ok();
    }

    /// Whether the process has begun to end. The kernel sets this flag before it closes the
    /// descriptors, so it shows before any peer can notice the death, which `waitpid` does not.
    pub fn is_dying(&self) -> bool {
        let flags = || self.statistic(FLAGS_FIELD);
        self.is_running() && flags().is_some_and(|flags| flags & libc::PF_EXITING as u32 != 0)
    }

    /// The signal that is ending the process. It shows as early, whereas `waitpid` must wait for an
    /// RDMA adapter or a GPU to let go of the process's memory.
    pub fn fatal_signal(&self) -> Option<i32> {
        let status = self.is_dying().then(|| self.statistic(EXIT_STATUS_FIELD))?? as i32;
        libc::WIFSIGNALED(status).then_some(libc::WTERMSIG(status))
    }

    fn statistic(&self, field: usize) -> Option<u32> {
        let stat = std::fs::read(format!("/proc/{}/stat", self.pid)).ok()?;
        let after_name = stat.rsplit(|&byte| byte == b')').next()?;
        str::from_utf8(after_name).ok()?.split_whitespace().nth(field - 3)?.parse().ok()
    }

    pub fn signal(&self, signal: Signal) {
        if self.has_group {
            let _ = killpg(self.pid, signal);
        }
        let left_its_group = || nix::unistd::getpgid(Some(self.pid)) != Ok(self.pid);
        let is_alone = || if self.is_parent { getppid() == self.pid } else { left_its_group() };
        if self.is_running() && is_alone() {
            let _ = kill(self.pid, signal);
        }
    }

    pub fn has_hung_up(&self) -> bool {
        self.socket.is_none()
    }

    pub fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        let socket = self.socket.iter().map(|it| PollFd::new(it.as_fd(), PollFlags::POLLIN));
        socket.chain(self.line.as_ref().map(Line::poll_fd))
    }

    /// The PMI requests that have arrived. One that is too long comes in pieces, to be refused.
    /// A line that comes with them is for the caller to put in place.
    pub fn requests(&mut self) -> (Vec<Vec<u8>>, Option<Line>) {
        let Some(socket) = &self.socket else { return (Vec::new(), None) };
        let (mut buffer, mut line) = ([0; LINE_MAX_BYTES], None);
        match receive(socket, &mut buffer, &mut line) {
            Ok(count @ 1..) => self.inbox.extend(&buffer[..count]),
            Err(nix::Error::EAGAIN | nix::Error::EINTR) => {}
            _ => self.socket = None,
        }
        let mut lines: Vec<_> = self.inbox.split(|&byte| byte == b'\n').map(Vec::from).collect();
        self.inbox = lines.pop_if(|last| last.len() < LINE_MAX_BYTES).unwrap_or_default();
        lines.retain(|request| request != LINE_REQUEST.as_bytes());
        (lines, line)
    }

    /// A rank that is gone, or that never reads its replies, goes without.
    pub fn reply(&self, line: &str) {
        if let Some(socket) = &self.socket {
            let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
            let _ = send(socket.as_raw_fd(), line.as_bytes(), flags);
        }
    }
}

/// If no descriptor is left for the line, the rank sees it hang up.
fn receive(socket: &UnixStream, into: &mut [u8], line: &mut Option<Line>) -> nix::Result<usize> {
    let (mut parts, mut extras) = ([IoSliceMut::new(into)], nix::cmsg_space!(RawFd));
    let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_CMSG_CLOEXEC;
    let message = recvmsg::<()>(socket.as_raw_fd(), &mut parts, Some(&mut extras), flags)?;
    for extra in message.cmsgs().into_iter().flatten() {
        let ControlMessageOwned::ScmRights(fds) = extra else { continue };
        // SAFETY: the kernel has just made these descriptors, for this call alone.
        fds.into_iter().for_each(|fd| *line = Some(Line::new(unsafe { OwnedFd::from_raw_fd(fd) })));
    }
    Ok(message.bytes)
}

/// However `mpiexec` comes to leave, nothing that it started stays behind.
impl Drop for Rank {
    fn drop(&mut self) {
        if !self.is_parent {
            self.signal(Signal::SIGKILL);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    use nix::sys::wait::{Id, WaitPidFlag, waitid};

    use super::*;

    #[test]
    fn a_fatal_signal_shows_before_the_process_is_reaped() {
        for (ending, expected) in [("kill -TERM $$", Some(libc::SIGTERM)), ("exit 15", None)] {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("read -r _; {ending}")]).stdin(Stdio::piped());
            let mut child = shell.process_group(0).spawn().unwrap();
            let pid = Pid::from_raw(child.id() as i32);
            let rank = Rank::new(pid, UnixStream::pair().unwrap().0, false);
            assert_eq!(rank.fatal_signal(), None);
            drop(child.stdin.take());
            waitid(Id::Pid(pid), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT).unwrap();
            assert_eq!((rank.is_dying(), rank.fatal_signal()), (true, expected));
            drop(rank);
            child.wait().unwrap();
        }
    }
}
