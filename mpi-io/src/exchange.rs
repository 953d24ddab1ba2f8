//! The messages of one collective access.
//!
//! Members start collective accesses in one order, so they number them alike and any number may be
//! in flight. A message that fails counts as empty and its error is kept, so that a rank plays its
//! part to the end for the sake of the others. After a member's failure that is only the end of the
//! round, since messages may have been withdrawn and the next would take their places.

use std::sync::Arc;

use base::{Error, Rank, Result, error};
use datatype::Buffer;
use mpi_core::Communicator;
use mpi_core::comm::Plane;
use mpi_core::engine::{self, Link};
use pml::{Envelope, Mode, Pattern, RequestId, Tag};

use crate::operation::Awaited;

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

pub struct Exchange {
    pub comm: Arc<Communicator>,
    conversation: u32,
    awaited: Awaited,
    /// The first, or else the first that follows from a failure.
    pub error: Option<Error>,
}

impl Exchange {
    /// For the file's collective access with this number.
    pub fn new(comm: Arc<Communicator>, number: usize, awaited: Awaited) -> Self {
        Self { comm, conversation: (number % (1 << 24)) as u32 + 1, awaited, error: None }
    }

    /// Posts messages on one topic.
    pub fn post<R>(&self, topic: Topic, post: impl FnOnce(Line, &mut Link) -> R) -> R {
        post(Line(&self.comm, self.conversation, topic), &mut engine::lock().link)
    }

    /// Waits for a message. Returns its length, and its bytes if it has its own.
    pub async fn finish(&mut self, mut message: Message) -> (usize, Vec<u8>) {
        let Some(id) = message.id else { return (0, Vec::new()) };
        let status = self.awaited.completion(id).await;
        let bytes = message.completed(&status);
        self.note(status.error);
        (status.len, bytes)
    }

    pub fn note(&mut self, error: Option<Error>) {
        if self.error.is_none()
            || self.breach().is_none() && error.as_ref().is_some_and(Error::is_consequence)
        {
            self.error = error;
        }
    }

    /// The failure of a member, if that has cost this rank a message.
    pub fn breach(&self) -> Option<Error> {
        self.error.clone().filter(Error::is_consequence)
    }

    pub async fn finish_all(&mut self, messages: Vec<Message>) {
        for message in messages {
            self.finish(message).await;
        }
    }

    /// Every member's words, by dissemination. A rank that misses some passes on none.
    pub async fn allgather<const N: usize>(&mut self, own: [usize; N]) -> Result<Vec<[usize; N]>> {
        let (me, ranks, each) =
            (self.comm.rank().index(), self.comm.size() as usize, size_of_val(&own));
        let rank = |number| Rank((number % ranks) as u32);
        let (mut all, mut held) = (encode(&own), 1);
        while held < ranks {
            let len = held.min(ranks - held) * each;
            let known = all.get(..len).unwrap_or_default().to_vec();
            let (send, receive) = self.post(Topic::Summaries, |line, link| {
                (
                    line.send(link, rank(me + ranks - held), known),
                    line.receive(link, Some(rank(me + held)), len),
                )
            });
            self.finish(send).await;
            all.extend(self.finish(receive).await.1);
            held += len / each;
            if all.len() != held * each {
                all.clear();
            }
        }
        if all.is_empty() {
            let unseen = || error!(ProcFailed, "a rank that has the file open has failed");
            return Err(self.error.take().unwrap_or_else(unseen));
        }
        all.rotate_right(me * each);
        Ok(all.chunks(each).map(decode).collect())
    }
}
