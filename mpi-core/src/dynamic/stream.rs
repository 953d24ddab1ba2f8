//! Words over a plain socket, whether or not that blocks.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use base::{Class, Deadline, Error, Result, fd};
use nix::poll::{PollFd, PollFlags};
use nix::sys::socket::{MsgFlags, recv, send};

/// It opens every message, before the number of words.
const MARK: i64 = i64::from_le_bytes(*b"KeelMet\x01");
/// A message gets room as it arrives, and never more than this on the word of its length.
const PIECE_WORDS: usize = 8 << 10;

pub struct Stream<'a> {
    socket: BorrowedFd<'a>,
    /// That of every error.
    class: Class,
    /// For one message, once it is due.
    timeout: Duration,
}

impl<'a> Stream<'a> {
    pub fn new(socket: BorrowedFd<'a>, class: Class) -> Self {
        Self::with_timeout(socket, class, crate::lifecycle::facts().settings.timeout)
    }

    pub fn with_timeout(socket: BorrowedFd<'a>, class: Class, timeout: Duration) -> Self {
        Self { socket, class, timeout }
    }

    /// Waits for a message or a hang-up, and says whether one came before the deadline.
    pub fn await_speech(&self, deadline: Option<Deadline>) -> Result<bool> {
        let heard = super::attend(deadline, |slice| {
            Ok(self.wait(PollFlags::POLLIN, Some(slice))?.then_some(()))
        });
        Ok(heard?.is_some())
    }

    pub fn send(&self, words: &[i64]) -> Result<()> {
        let words = [MARK, words.len() as i64].into_iter().chain(words.iter().copied());
        let bytes: Vec<u8> = words.flat_map(i64::to_le_bytes).collect();
        let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
        self.transfer(bytes.len(), PollFlags::POLLOUT, Deadline::after(self.timeout), |done| {
            send(self.socket.as_raw_fd(), &bytes[done..], flags)
        })
    }

    pub fn receive(&self, most_words: usize) -> Result<Vec<i64>> {
        let len = (self.read(1)? == [MARK]).then(|| self.read(1)).transpose()?;
        match len.map(|len| len[0] as usize).filter(|&len| len <= most_words) {
            Some(len) => self.read(len),
            None => {
                Err(self.error("the other end is not this version of Keel, in the matching call"))
            }
        }
    }

    fn read(&self, len: usize) -> Result<Vec<i64>> {
        let (deadline, mut words) = (Deadline::after(self.timeout), Vec::new());
        while words.len() < len {
            let mut bytes = vec![0; 8 * PIECE_WORDS.min(len - words.len())];
            self.transfer(bytes.len(), PollFlags::POLLIN, deadline, |done| {
                recv(self.socket.as_raw_fd(), &mut bytes[done..], MsgFlags::MSG_DONTWAIT)
            })?;
            words.extend(bytes.as_chunks().0.iter().copied().map(i64::from_le_bytes));
        }
        Ok(words)
    }

    /// Repeats `step`, which is given the bytes moved so far, until `len` have.
    fn transfer(
        &self,
        len: usize,
        event: PollFlags,
        deadline: Deadline,
        mut step: impl FnMut(usize) -> nix::Result<usize>,
    ) -> Result<()> {
        let mut done = 0;
        while done < len {
            match step(done) {
                Ok(0) | Err(nix::Error::ECONNRESET | nix::Error::EPIPE) => {
                    return Err(self.error("the other end hung up"));
                }
                Ok(count) => done += count,
                Err(nix::Error::EAGAIN | nix::Error::EINTR) => {
                    if !self.wait(event, Some(deadline))? {
                        return Err(self.error(format!(
                            "the other end stalled for {:?} (KEEL_TIMEOUT)",
                            self.timeout
                        )));
                    }
                }
                Err(cause) => return Err(self.error(format!("the socket failed: {cause}"))),
            }
        }
        Ok(())
    }

    fn wait(&self, event: PollFlags, deadline: Option<Deadline>) -> Result<bool> {
        let ready = fd::wait(&mut [PollFd::new(self.socket, event)], deadline);
        ready.map_err(|cause| self.error(format!("cannot wait for the socket: {cause}")))
    }

    fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::new(self.class, message)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    fn stream(socket: &UnixStream) -> Stream<'_> {
        Stream::with_timeout(socket.as_fd(), Class::Port, Duration::from_millis(10))
    }

    #[test]
    fn a_message_takes_only_its_own_bytes() {
        let (mut near, mut far) = UnixStream::pair().unwrap();
        stream(&near).send(&[-1, 2]).unwrap();
        near.write_all(b"x").unwrap();
        assert_eq!(stream(&far).receive(2).unwrap(), [-1, 2]);
        assert_eq!(far.read(&mut [0; 9]).unwrap(), 1);
    }

    #[test]
    fn nonsense_excess_silence_and_a_hang_up_are_errors() {
        let hears = |say: fn(UnixStream) -> Option<UnixStream>| {
            let (near, far) = UnixStream::pair().unwrap();
            let _kept = say(near);
            stream(&far).receive(1).unwrap_err().to_string()
        };
        assert!(
            hears(|mut near| near.write_all(b"GET / HTTP").ok().map(|()| near))
                .contains("not this version")
        );
        assert!(
            hears(|near| stream(&near).send(&[1, 2]).ok().map(|()| near))
                .contains("not this version")
        );
        assert!(hears(Some).contains("stalled"));
        assert!(hears(|_| None).contains("hung up"));
    }

    #[test]
    fn a_message_of_several_pieces_arrives_whole() {
        let ((near, far), words) = (UnixStream::pair().unwrap(), Vec::from_iter(0..10_000));
        stream(&near).send(&words).unwrap();
        assert_eq!(stream(&far).receive(words.len()).unwrap(), words);
    }
}
