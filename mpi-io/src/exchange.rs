//! The messages of one collective access.
//!
//! Members start collective accesses in one order, so they number them alike and any number may be
//! in flight. A message that fails counts as empty and its error is kept, so that a rank plays its
//! part to the end for the sake of the others. After a member's failure that is only the end of the
//! round, since messages may have been withdrawn and the next would take their places.

use std::sync::Arc;

use base::{Error, Rank, Result, error};
use mpi_core::Communicator;
use mpi_core::engine::{self, Link};

use crate::message::{Line, Message, Topic, decode, encode};
use crate::operation::Awaited;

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
