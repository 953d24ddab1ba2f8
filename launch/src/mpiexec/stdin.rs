//! Rank 0's standard input.
//!
//! It is `mpiexec`'s own, so the rank reads at its own pace and what it leaves stays unread. A
//! terminal is the exception: ranks are outside its foreground process group and may not read it.
//! For a rank on another host, a [`Tap`] reads a piece each time that the [`Feed`] there asks.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, PipeWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::process::Stdio;
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::{SigSet, Signal};

const PIECE_BYTES: usize = 64 << 10;

pub fn own() -> io::Result<OwnedFd> {
    if !io::stdin().is_terminal() {
        return io::stdin().as_fd().try_clone_to_owned();
    }
    let (reader, writer) = io::pipe()?;
    std::thread::Builder::new().spawn(|| relay(writer))?;
    Ok(reader.into())
}

pub struct Tap {
    source: OwnedFd,
    is_open: bool,
}

impl Tap {
    pub fn new() -> io::Result<Self> {
        Ok(Self { source: own()?, is_open: false })
    }

    /// For one piece.
    pub fn open(&mut self) {
        self.is_open = true;
    }

    pub fn poll_fd(&self) -> Option<PollFd<'_>> {
        self.is_open.then(|| PollFd::new(self.source.as_fd(), PollFlags::POLLIN))
    }

    /// It is empty at the end.
    pub fn read(&mut self) -> Vec<u8> {
        self.is_open = false;
        let mut piece = vec![0; PIECE_BYTES];
        let count = base::fd::retry(|| nix::unistd::read(&self.source, &mut piece));
        piece.truncate(count.unwrap_or(0));
        piece
    }
}

/// The methods that take it give it back unless the input has ended or is not read any more.
pub struct Feed {
    pipe: PipeWriter,
    unwritten: VecDeque<u8>,
}

impl Feed {
    pub fn new() -> io::Result<(Self, Stdio)> {
        let (reader, pipe) = io::pipe()?;
        fcntl(&pipe, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        Ok((Self { pipe, unwritten: VecDeque::new() }, reader.into()))
    }

    pub fn is_hungry(&self) -> bool {
        self.unwritten.is_empty()
    }

    pub fn given(self, piece: Vec<u8>) -> Option<Self> {
        (!piece.is_empty()).then(|| Self { unwritten: piece.into(), ..self })
    }

    pub fn poll_fd(&self) -> Option<PollFd<'_>> {
        (!self.is_hungry()).then(|| PollFd::new(self.pipe.as_fd(), PollFlags::POLLOUT))
    }

    pub fn write(mut self) -> Option<Self> {
        match self.pipe.write(self.unwritten.as_slices().0) {
            Ok(count) => drop(self.unwritten.drain(..count)),
            Err(cause) if cause.kind() == io::ErrorKind::WouldBlock => {}
            Err(_) => return None,
        }
        Some(self)
    }
}

/// It has a thread because reads of a terminal that others share can block, even after a poll.
fn relay(mut pipe: PipeWriter) {
    // A read in the background now fails with EIO, where it would have stopped the whole job.
    let _ = SigSet::from(Signal::SIGTTIN).thread_block();
    let mut buffer = [0; 4096];
    loop {
        match base::fd::retry(|| nix::unistd::read(io::stdin(), &mut buffer)) {
            Ok(count @ 1..) if pipe.write_all(&buffer[..count]).is_ok() => {}
            // Nothing announces a move to the foreground.
            Err(error) if error.raw_os_error() == Some(libc::EIO) => {
                std::thread::sleep(Duration::from_millis(250));
            }
            _ => return,
        }
    }
}
