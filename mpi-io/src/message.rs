//! Messages between the members of a file, on its own communicator.

use base::Rank;
use datatype::Buffer;
use mpi_core::Communicator;
use mpi_core::comm::Plane;
use mpi_core::engine::Link;
use pml::{Envelope, Mode, Pattern, RequestId, Tag};

/// Messages on one topic between two members are matched in the order in which they were sent.
#[derive(Clone, Copy)]
pub enum Topic {
    Summaries,
    /// To an aggregator, or to the keeper of the shared pointer.
    Question,
    Answer,
    /// Where a rank's bytes lie in an aggregator's window.
    Pattern,
    /// The bytes, either way.
    Data,
}

/// A topic of one conversation on a file's communicator. Conversation 0 is the shared pointer's.
#[derive(Clone, Copy)]
pub struct Line<'a>(pub &'a Communicator, pub u32, pub Topic);

impl Line<'_> {
    fn tag(self) -> Tag {
        Tag(self.1 * 8 + self.2 as u32)
    }

    pub fn send_from(self, link: &mut Link, to: Rank, data: Buffer) -> Message {
        let (comm, tag) = (self.0, self.tag());
        let envelope =
            Envelope { context: comm.id().plane(Plane::PointToPoint), source: comm.rank(), tag };
        let id =
            link.pml.send(&mut link.net, comm.group().process(to), envelope, data, Mode::Standard);
        Message { id, bytes: Vec::new() }
    }

    pub fn receive_into(self, link: &mut Link, from: Option<Rank>, into: Buffer) -> Message {
        let pattern = Pattern::new(self.0.id().plane(Plane::PointToPoint), from, Some(self.tag()));
        let process = from.map(|rank| self.0.group().process(rank));
        Message {
            id: Some(link.pml.receive(&mut link.net, process, pattern, into)),
            bytes: Vec::new(),
        }
    }

    pub fn send(self, link: &mut Link, to: Rank, bytes: Vec<u8>) -> Message {
        Message::owning(bytes, |data| self.send_from(link, to, data))
    }

    pub fn receive(self, link: &mut Link, from: Option<Rank>, most: usize) -> Message {
        Message::owning(vec![0; most], |into| self.receive_into(link, from, into))
    }
}

/// A send or a receive, with its bytes if they are not the program's.
#[must_use]
pub struct Message {
    /// `None` once it is complete.
    pub id: Option<RequestId>,
    bytes: Vec<u8>,
}

impl Message {
    fn owning(mut bytes: Vec<u8>, post: impl FnOnce(Buffer) -> Self) -> Self {
        // SAFETY: the message keeps the bytes until it is complete, or else leaks them.
        let mut message = post(unsafe { Buffer::contiguous(bytes.as_mut_ptr(), bytes.len()) });
        message.bytes = bytes;
        message
    }

    /// The bytes that were received, given the status that has been taken for it.
    pub fn completed(&mut self, status: &pml::Status) -> Vec<u8> {
        self.id = None;
        self.bytes.truncate(if status.error.is_some() { 0 } else { status.len });
        std::mem::take(&mut self.bytes)
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        if self.id.is_some() {
            std::mem::forget(std::mem::take(&mut self.bytes));
        }
    }
}

pub fn encode(words: &[usize]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// Zeros, if the message is short.
pub fn decode<const N: usize>(bytes: &[u8]) -> [usize; N] {
    std::array::from_fn(|at| {
        bytes.as_chunks().0.get(at).map_or(0, |word| usize::from_le_bytes(*word))
    })
}
