//! Messages between `mpiexec` and a helper, on a connection whose ends have proved themselves.
//!
//! Orders start programs, so each message is also signed. A frame is its length, the message, and
//! the HMAC-SHA256 of the sender's side, the frame's number and the message. Nothing is encrypted.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::time::Duration;

use base::{Deadline, Result, error, fail};
use btl_tcp::{SILENT, Session, Vigil};
use hmac::{Hmac, Mac};
use nix::poll::{PollFd, PollFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::Sha256;

/// Room for the longest line of output, and for the longest command line.
const MESSAGE_MAX_BYTES: usize = 64 << 20;
const TAG_BYTES: usize = 32;
const READ_BYTES: usize = 64 << 10;
const BETWEEN_CHECKS: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub enum Side {
    Launcher,
    Helper,
}

/// The frames of one direction.
pub struct Seal {
    keyed: Hmac<Sha256>,
    frames: u64,
}

impl Seal {
    pub fn new(key: &[u8], sender: Side) -> Self {
        let keyed = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes any key");
        Self { keyed: keyed.chain_update([sender as u8]), frames: 0 }
    }

    fn next(&mut self, message: &[u8]) -> Hmac<Sha256> {
        self.frames += 1;
        self.keyed.clone().chain_update(self.frames.to_le_bytes()).chain_update(message)
    }

    pub fn wrap(&mut self, message: &impl Serialize) -> Vec<u8> {
        let message = postcard::to_stdvec(message).expect("every message can be written");
        let tag = self.next(&message).finalize().into_bytes();
        [&(message.len() as u32).to_le_bytes()[..], &message, &tag].concat()
    }

    /// Takes a frame from the front of `bytes`, if a whole one is there.
    pub fn unwrap<T: DeserializeOwned>(&mut self, bytes: &mut &[u8]) -> Result<Option<T>> {
        let Some((len, rest)) = bytes.split_first_chunk() else { return Ok(None) };
        let len = u32::from_le_bytes(*len) as usize;
        if len > MESSAGE_MAX_BYTES {
            fail!(Other, "a message claims {len} bytes");
        }
        let Some((frame, rest)) = rest.split_at_checked(len + TAG_BYTES) else { return Ok(None) };
        let (message, tag) = frame.split_at(len);
        self.next(message)
            .verify_slice(tag)
            .map_err(|_| error!(Other, "a message was changed on its way"))?;
        *bytes = rest;
        let refusal = |_| error!(Other, "the other end is another version of Keel");
        postcard::from_bytes(message).map(Some).map_err(refusal)
    }
}

/// It never blocks.
pub struct Link {
    session: Session,
    outgoing: Seal,
    incoming: Seal,
    outbox: VecDeque<u8>,
    inbox: Vec<u8>,
    timeout: Duration,
    /// When to ask the kernel what has become of the bytes that it took.
    check: Option<Deadline>,
    vigil: Vigil,
}

impl Link {
    /// It fails once the other host has been silent for `timeout`.
    pub fn new(session: Session, side: Side, timeout: Duration) -> Self {
        // Without these it works too, if more slowly.
        let _ = session.socket.tune().and(session.socket.keep_alive(timeout));
        let other = if matches!(side, Side::Launcher) { Side::Helper } else { Side::Launcher };
        let [outgoing, incoming] = [side, other].map(|sender| Seal::new(&session.key.0, sender));
        Self {
            session,
            outgoing,
            incoming,
            outbox: VecDeque::new(),
            inbox: Vec::new(),
            timeout,
            check: None,
            vigil: Vigil::default(),
        }
    }

    pub fn post(&mut self, message: &impl Serialize) {
        self.outbox.extend(self.outgoing.wrap(message));
    }

    fn has_unsent(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// Whether the other host has missed its turn to answer.
    pub fn is_in_doubt(&self) -> bool {
        let (tries, quiet_for) = self.session.socket.unanswered();
        tries > 0 && quiet_for >= self.timeout / 2
    }

    pub fn poll_fd(&self) -> PollFd<'_> {
        let writing = if self.has_unsent() { PollFlags::POLLOUT } else { PollFlags::empty() };
        PollFd::new(self.session.socket.as_fd(), PollFlags::POLLIN | writing)
    }

    /// A broken connection is left for [`receive`](Self::receive) to report, after what has come.
    pub fn flush(&mut self) {
        while self.has_unsent() {
            self.check.get_or_insert_with(|| {
                self.vigil.resume(&self.session.socket);
                Deadline::after(BETWEEN_CHECKS)
            });
            match self.session.socket.send(self.outbox.as_slices().0) {
                Ok(0) => return,
                Ok(count) => drop(self.outbox.drain(..count)),
                Err(_) => self.outbox.clear(),
            }
        }
    }

    /// When [`receive`](Self::receive) has work even if nothing is ready.
    pub fn due(&self) -> Option<Deadline> {
        self.check
    }

    /// The messages that one read completes.
    pub fn receive<T: DeserializeOwned>(&mut self, is_ready: bool) -> Result<Vec<T>> {
        if self.check.is_some_and(|check| check.has_passed()) {
            let socket = &self.session.socket;
            if self.vigil.is_silent(socket, self.timeout) {
                fail!(Other, "{SILENT}");
            }
            self.check = (!self.vigil.is_over(socket)).then(|| Deadline::after(BETWEEN_CHECKS));
        }
        if !is_ready {
            return Ok(Vec::new());
        }
        let mut buffer = [0; READ_BYTES];
        let count =
            self.session.socket.receive(&mut buffer).map_err(|cause| match cause.kind() {
                ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => {
                    error!(Other, "it has ended")
                }
                ErrorKind::TimedOut => error!(Other, "{SILENT}"),
                _ => error!(Other, "{cause}"),
            })?;
        self.inbox.extend(&buffer[..count]);
        let mut rest = &self.inbox[..];
        let messages = std::iter::from_fn(|| self.incoming.unwrap(&mut rest).transpose()).collect();
        self.inbox.drain(..self.inbox.len() - rest.len());
        messages
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_next_frame_of_the_other_side_is_taken_and_only_whole() {
        let seal = |side| Seal::new(b"key", side);
        let frame = seal(Side::Helper).wrap(&"hello");
        let mut reader = seal(Side::Helper);
        assert_eq!(reader.unwrap::<String>(&mut &frame[..frame.len() - 1]), Ok(None));
        assert_eq!(reader.unwrap(&mut &frame[..]), Ok(Some("hello".to_owned())));
        assert!(reader.unwrap::<String>(&mut &frame[..]).is_err(), "a replay");
        assert!(seal(Side::Launcher).unwrap::<String>(&mut &frame[..]).is_err(), "an echo");
        for at in 3..frame.len() {
            let mut changed = frame.clone();
            changed[at] ^= 0x80;
            assert!(seal(Side::Helper).unwrap::<String>(&mut &changed[..]).is_err(), "byte {at}");
        }
    }
}
