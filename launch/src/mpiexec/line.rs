//! The host's end of a rank's line. See `oversight`.

use std::collections::VecDeque;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{MsgFlags, recv, send};
use oversight::{Bidding, MESSAGE_MAX_BYTES, Word};

/// So that one rank cannot keep the host from the others.
const WORDS_PER_TURN: usize = 1000;

/// It never blocks.
pub struct Line {
    socket: OwnedFd,
    /// What a rank that is stopped has no room for.
    outbox: VecDeque<Vec<u8>>,
}

pub enum Ending {
    Bye,
    /// Its process has died, perhaps under a script that runs on.
    HungUp,
}

impl Line {
    pub fn new(socket: OwnedFd) -> Self {
        Self { socket, outbox: VecDeque::new() }
    }

    pub fn poll_fd(&self) -> PollFd<'_> {
        let writing = if self.outbox.is_empty() { PollFlags::empty() } else { PollFlags::POLLOUT };
        PollFd::new(self.socket.as_fd(), PollFlags::POLLIN | writing)
    }

    pub fn bid(&mut self, bidding: &Bidding) {
        self.outbox.push_back(oversight::encode(bidding));
        self.flush();
    }

    fn flush(&mut self) {
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
        let is_done = |bytes: &mut Vec<u8>| {
            send(self.socket.as_raw_fd(), bytes, flags) != Err(nix::Error::EAGAIN)
        };
        while self.outbox.pop_front_if(is_done).is_some() {}
    }

    /// Gives `hear` what has come.
    pub fn serve(&mut self, mut hear: impl FnMut(Word)) -> Option<Ending> {
        self.flush();
        let mut buffer = [0; MESSAGE_MAX_BYTES];
        for _ in 0..WORDS_PER_TURN {
            let word = match recv(self.socket.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT) {
                Ok(len @ 1..) => oversight::decode(&buffer[..len]),
                Err(nix::Error::EAGAIN) => break,
                // A rank that ends with biddings unread leaves this, ahead of its last words.
                Err(nix::Error::EINTR | nix::Error::ECONNRESET) => continue,
                _ => None,
            };
            let Some(word) = word else { return Some(Ending::HungUp) };
            let is_last = word == Word::Bye;
            hear(word);
            if is_last {
                return Some(Ending::Bye);
            }
        }
        None
    }
}
