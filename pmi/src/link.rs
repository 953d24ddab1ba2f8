//! The socket to a PMI-1 server: a line out and a line back, within a deadline.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use base::fd::{self, Private};
use base::{Deadline, OsContext, Result, fail};
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{MsgFlags, SockaddrStorage, getpeername, getsockopt, recv, send, sockopt};

use crate::wire::{LINE_MAX_BYTES, excerpt};

/// The socket stays in blocking mode, because a wrapper script may share it.
#[derive(Debug)]
pub struct Link(Private<OwnedFd>);

impl Link {
    pub fn new(socket: OwnedFd) -> Self {
        Self(Private::new(socket))
    }

    /// Names the process at the other end, as far as the kernel tells.
    pub fn launcher(&self) -> String {
        if let Ok(address) = getpeername::<SockaddrStorage>(self.0.as_raw_fd())
            && address.as_unix_addr().is_none()
        {
            return format!("the launcher at {address} (PMI_PORT)");
        }
        let pid = getsockopt(&self.0, sockopt::PeerCredentials).map_or(0, |peer| peer.pid());
        match std::fs::read_to_string(format!("/proc/{pid}/comm")) {
            Ok(name) => format!("the launcher {} (pid {pid})", name.trim_end()),
            Err(_) => format!("the launcher on PMI_FD={}", self.0.as_raw_fd()),
        }
    }

    /// A line is far smaller than a socket's buffer and goes in one piece, so the lines of two
    /// threads do not mix.
    pub fn send(&self, line: &str, deadline: Deadline) -> Result<()> {
        let line = format!("{line}\n");
        let mut rest = line.as_bytes();
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
        while !rest.is_empty() {
            match fd::retry(|| send(self.0.as_raw_fd(), rest, flags)) {
                Ok(sent) => rest = &rest[sent..],
                Err(error) if is_hangup(&error) => fail!(Other, "it closed the connection"),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    if !self.wait(PollFlags::POLLOUT, deadline)? {
                        fail!(Other, "it took no request for {:?}", deadline.allowed());
                    }
                }
                Err(error) => return Err(error).cannot("write to it"),
            }
        }
        Ok(())
    }

    /// A reply of so many `lines`, without its last newline. `setting` is where the deadline came
    /// from.
    pub fn receive(&self, lines: usize, deadline: Deadline, setting: &str) -> Result<Vec<u8>> {
        let mut buffer = [0; LINE_MAX_BYTES];
        let mut filled = 0;
        loop {
            let (got, room) = buffer.split_at_mut(filled);
            if let Some(end) = (0..got.len()).filter(|&at| got[at] == b'\n').nth(lines - 1) {
                if end + 1 < got.len() {
                    fail!(Other, "it sent more lines than it was asked for: {}", excerpt(got));
                }
                return Ok(got[..end].to_vec());
            }
            if room.is_empty() {
                fail!(Other, "its reply is longer than {LINE_MAX_BYTES} bytes: {}", excerpt(got));
            }
            let so_far = || match got.len() {
                0 => "no reply".to_owned(),
                _ => format!("only part of a reply, {},", excerpt(got)),
            };
            if !self.wait(PollFlags::POLLIN, deadline)? {
                fail!(Other, "it sent {} in {:?} ({setting})", so_far(), deadline.allowed());
            }
            match fd::retry(|| recv(self.0.as_raw_fd(), room, MsgFlags::MSG_DONTWAIT)) {
                Ok(count @ 1..) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) if !is_hangup(&error) => return Err(error).cannot("read from it"),
                _ => fail!(Other, "it sent {} and closed the connection", so_far()),
            }
        }
    }

    /// A hangup ends the wait whatever `events` are.
    pub fn wait(&self, events: PollFlags, deadline: Deadline) -> Result<bool> {
        fd::wait(&mut [PollFd::new(self.as_fd(), events)], Some(deadline)).cannot("wait for it")
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn is_hangup(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
}
