//! Where `keel status` finds the jobs of its user.
//!
//! Each `mpiexec` listens on a socket in the abstract namespace, which leaves no file. The kernel
//! tells each side who the other is, and only one user's processes talk. `mpiexec` reads nothing: it
//! writes its [`Status`] and hangs up.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use base::{OsContext, Result, error, random_bytes};
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, getsockopt, sockopt};
use nix::unistd::geteuid;
use oversight::View;
use serde::{Deserialize, Serialize};

const CALLERS_PER_TURN: usize = 16;
/// For a visitor that does not read, which holds the whole job's output up.
const WRITE_FOR: Duration = Duration::from_secs(1);
/// For an `mpiexec` that is stopped.
const READ_FOR: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub pid: u32,
    pub command: String,
    #[serde(flatten)]
    pub view: View,
}

fn prefix() -> String {
    format!("keel-status-{}-", geteuid())
}

/// The process at the other end, if it is this user's.
fn own_peer(stream: &UnixStream) -> Option<u32> {
    let peer = getsockopt(stream, sockopt::PeerCredentials).ok()?;
    (peer.uid() == geteuid().as_raw()).then_some(peer.pid() as u32)
}

pub struct Office(UnixListener);

impl Office {
    /// `None` where a sandbox forbids it. The job runs all the same.
    pub fn open() -> Option<Self> {
        // Nobody can take a name that they cannot guess.
        let salt = u64::from_le_bytes(random_bytes().ok()?);
        let name = format!("{}{}-{salt:016x}", prefix(), std::process::id());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).ok()?).ok()?;
        listener.set_nonblocking(true).ok().map(|()| Self(listener))
    }

    pub fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.0.as_fd(), PollFlags::POLLIN)
    }

    /// Those who wait and may have an [`answer`]. After an error the office is best closed.
    pub fn visitors(&self) -> io::Result<Vec<UnixStream>> {
        let mut visitors = Vec::new();
        for caller in self.0.incoming().take(CALLERS_PER_TURN) {
            match caller {
                Ok(caller) => visitors.extend(own_peer(&caller).map(|_| caller)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(visitors)
    }
}

pub fn answer(mut visitor: UnixStream, view: View) {
    let words = Vec::from_iter(std::env::args_os().map(|word| word.display().to_string()));
    let status = Status { pid: std::process::id(), command: words.join(" "), view };
    let text = serde_json::to_vec(&status).expect("every status can be written");
    // A visitor that has left is owed nothing.
    let _ = visitor.set_write_timeout(Some(WRITE_FOR)).and_then(|()| visitor.write_all(&text));
}

/// What each of this user's jobs on this host says, or only that of the `mpiexec` with `pid`.
pub fn visit(pid: Option<u32>) -> Result<Vec<Result<Status>>> {
    let table = std::fs::read("/proc/net/unix").cannot("read /proc/net/unix")?;
    let (table, prefix) = (
        String::from_utf8_lossy(&table),
        pid.map_or_else(prefix, |pid| format!("{}{pid}-", prefix())),
    );
    let names = table.lines().filter_map(|line| line.rsplit_once(" @")).map(|(_, name)| name);
    let names =
        std::collections::BTreeSet::from_iter(names.filter(|name| name.starts_with(&prefix)));
    let calls = names.into_iter().filter_map(|name| call(name).ok());
    let calls = calls.filter_map(|stream| Some((own_peer(&stream)?, stream)));
    let mut calls = Vec::from_iter(calls);
    calls.sort_by_key(|call| call.0);
    Ok(calls.into_iter().map(|(pid, stream)| read(pid, stream)).collect())
}

/// It does not wait for a listener whose queue is full, which anyone could set up.
fn call(name: &str) -> io::Result<UnixStream> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let stream = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None)?;
    socket::connect(stream.as_raw_fd(), &UnixAddr::new_abstract(name.as_bytes())?)?;
    Ok(stream.into())
}

fn read(pid: u32, mut stream: UnixStream) -> Result<Status> {
    let mut text = Vec::new();
    let ready =
        stream.set_nonblocking(false).and_then(|()| stream.set_read_timeout(Some(READ_FOR)));
    let status = ready.and_then(|()| stream.read_to_end(&mut text)).ok();
    let status = status.and_then(|_| serde_json::from_slice(&text).ok());
    status.ok_or_else(|| error!(Other, "mpiexec {pid} does not answer; is it stopped, or ending?"))
}
