//! The way from the ranks' pipes to `mpiexec`'s standard output and error.
//!
//! Both go through one queue, so lines stay whole even when the two are the same file. Nothing
//! here blocks: a stalled reader holds up the ranks' writes, but not the handling of a failure.

use std::collections::VecDeque;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use base::Deadline;
use nix::poll::{PollFd, PollFlags};
use serde::{Deserialize, Serialize};

/// How long a line without its newline waits before it is shown as a prompt.
const PROMPT_DELAY: Duration = Duration::from_millis(250);
/// The unit in which C's streams fill a pipe, and the most that a pipe with room takes at once.
const BLOCK_BYTES: usize = libc::PIPE_BUF;
/// A longer line is passed on in pieces.
const LINE_MAX_BYTES: usize = 4 << 20;
/// With more than this queued, the ranks' pipes are left to fill.
const QUEUE_MAX_BYTES: usize = 1 << 20;

/// What stands before each line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Label {
    #[default]
    None,
    /// As by Hydra's `-l`.
    Rank,
    /// As by Open MPI's `--tag-output`.
    Tag,
}

impl Label {
    pub fn text(self, job: usize, rank: usize, stream: Stream) -> String {
        match (self, stream) {
            (Self::None, _) => String::new(),
            (Self::Rank, _) => format!("[{rank}] "),
            (Self::Tag, Stream::Out) => format!("[{},{rank}]<stdout>:", job + 1),
            (Self::Tag, Stream::Err) => format!("[{},{rank}]<stderr>:", job + 1),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stream {
    Out = 1,
    Err = 2,
}

impl Stream {
    fn fd(self) -> BorrowedFd<'static> {
        // SAFETY: the runtime opens descriptors 1 and 2 before `main`, and nothing closes them.
        unsafe { BorrowedFd::borrow_raw(self as i32) }
    }
}

/// Cuts a stream of bytes after newlines.
#[derive(Default)]
struct Lines {
    unfinished: Vec<u8>,
    /// When `unfinished` is to be shown as it is.
    prompt_due: Option<Deadline>,
}

impl Lines {
    /// Takes the bytes of one read, and gives back those that are ready.
    fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let whole = match bytes.iter().rposition(|&byte| byte == b'\n') {
            Some(newline) => newline + 1,
            None if self.unfinished.len() + bytes.len() > LINE_MAX_BYTES => bytes.len(),
            None => 0,
        };
        let mut ready = Vec::new();
        if whole > 0 {
            ready = self.take();
            ready.extend(&bytes[..whole]);
        }
        self.unfinished.extend(&bytes[whole..]);
        // Whole blocks come from a buffer that overflowed in mid-line. The rest may be minutes
        // away, and nobody waits for an answer to it.
        let may_be_prompt = (1..BLOCK_BYTES).contains(&self.unfinished.len())
            && !bytes.len().is_multiple_of(BLOCK_BYTES);
        let due = self.prompt_due.unwrap_or_else(|| Deadline::after(PROMPT_DELAY));
        self.prompt_due = may_be_prompt.then_some(due);
        ready
    }

    fn take(&mut self) -> Vec<u8> {
        self.prompt_due = None;
        std::mem::take(&mut self.unfinished)
    }
}

/// One output stream of one rank.
pub struct Source {
    pipe: PipeReader,
    pub stream: Stream,
    lines: Lines,
    label: String,
    in_mid_line: bool,
}

impl Source {
    pub fn new(pipe: PipeReader, stream: Stream, label: String) -> Self {
        Self { pipe, stream, lines: Lines::default(), label, in_mid_line: false }
    }

    pub fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(self.pipe.as_fd(), PollFlags::POLLIN)
    }

    pub fn prompt_due(&self) -> Option<Deadline> {
        self.lines.prompt_due
    }

    /// Does what is due after a poll. Returns what is ready to be shown, and whether more may come.
    pub fn serve(&mut self, readable: bool, buffer: &mut [u8]) -> (Vec<u8>, bool) {
        let (ready, is_open) = match readable.then(|| base::fd::retry(|| self.pipe.read(buffer))) {
            Some(Ok(count @ 1..)) => (self.lines.push(&buffer[..count]), true),
            Some(_) => (self.lines.take(), false),
            None if self.prompt_due().is_some_and(|due| due.has_passed()) => {
                (self.lines.take(), true)
            }
            None => (Vec::new(), true),
        };
        (self.labelled(ready), is_open)
    }

    /// What the pipe holds now, whoever may still have it open.
    pub fn finish(mut self, buffer: &mut [u8]) -> Vec<u8> {
        let (ready, _) = self.serve(is_ready(self.poll_fd()), buffer);
        let rest = self.lines.take();
        [ready, self.labelled(rest)].concat()
    }

    fn labelled(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        if self.label.is_empty() {
            return bytes;
        }
        let mut labelled = Vec::new();
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            if !std::mem::replace(&mut self.in_mid_line, !line.ends_with(b"\n")) {
                labelled.extend(self.label.as_bytes());
            }
            labelled.extend(line);
        }
        labelled
    }
}

pub fn is_ready(fd: PollFd) -> bool {
    base::fd::wait(&mut [fd], Some(Deadline::after(Duration::ZERO))).unwrap_or(false)
}

/// What is on its way to `mpiexec`'s own streams.
#[derive(Default)]
pub struct Sink {
    queue: VecDeque<(Stream, Vec<u8>)>,
    front_written: usize,
    queued_bytes: usize,
    closed: Vec<Stream>,
    /// How many of those the hosts have been told of.
    announced: usize,
    in_mid_line: bool,
}

impl Sink {
    pub fn has_room(&self) -> bool {
        self.queued_bytes < QUEUE_MAX_BYTES
    }

    /// What to wait for, if anything is queued.
    pub fn poll_fd(&self) -> Option<PollFd<'static>> {
        self.queue.front().map(|(stream, _)| PollFd::new(stream.fd(), PollFlags::POLLOUT))
    }

    /// Queues `mpiexec`'s own message, on a line of its own.
    pub fn say(&mut self, message: &str) {
        let newline = if self.in_mid_line { "\n" } else { "" };
        self.push(Stream::Err, format!("{newline}keel: {message}\n").into_bytes());
    }

    pub fn newly_closed(&mut self) -> Option<Stream> {
        self.closed.get(self.announced).copied().inspect(|_| self.announced += 1)
    }

    pub fn push(&mut self, stream: Stream, bytes: Vec<u8>) {
        if let Some(&last) = bytes.last().filter(|_| !self.closed.contains(&stream)) {
            self.in_mid_line = last != b'\n';
            self.queued_bytes += bytes.len();
            self.queue.push_back((stream, bytes));
        }
    }

    /// Writes as much as goes without blocking. A stream that fails is given up, which is an
    /// error unless its reader has merely left.
    pub fn write(&mut self) -> io::Result<()> {
        while self.poll_fd().is_some_and(is_ready) {
            let (stream, ref bytes) = self.queue[0];
            let rest = &bytes[self.front_written..];
            let block = &rest[..rest.len().min(BLOCK_BYTES)];
            match base::fd::retry(|| nix::unistd::write(stream.fd(), block)) {
                Ok(count) if count < rest.len() => self.front_written += count,
                Ok(_) => {
                    self.queued_bytes -= bytes.len();
                    self.front_written = 0;
                    self.queue.pop_front();
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => {
                    self.closed.push(stream);
                    self.queue.retain(|(other, _)| *other != stream);
                    self.queued_bytes = self.queue.iter().map(|(_, bytes)| bytes.len()).sum();
                    self.front_written = 0;
                    if error.kind() != io::ErrorKind::BrokenPipe {
                        return Err(error);
                    }
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_lines_are_ready() {
        let mut lines = Lines::default();
        assert_eq!(lines.push(b"a"), b"");
        assert_eq!(lines.push(b"b\nc\nd"), b"ab\nc\n");
        assert_eq!(lines.take(), b"d");
    }

    #[test]
    fn a_short_write_may_be_a_prompt_but_an_overflowed_buffer_is_not() {
        let waits_to_show = |bytes: &[u8]| {
            let mut lines = Lines::default();
            lines.push(bytes);
            lines.prompt_due.is_some()
        };
        assert!(waits_to_show(b"menu\nchoice? "));
        assert!(!waits_to_show(b"done\n"));
        assert!(!waits_to_show(&b"\nbuffer:".repeat(BLOCK_BYTES / 8)));
    }

    #[test]
    fn an_endless_line_is_not_held_for_ever() {
        let mut lines = Lines::default();
        assert!(lines.push(&vec![b'x'; LINE_MAX_BYTES]).is_empty());
        assert_eq!(lines.push(b"x").len(), LINE_MAX_BYTES + 1);
    }
}
