//! Sends and receives in progress.

use std::ops::{Index, IndexMut};

use base::{Error, Process, Slab, error};
use datatype::Buffer;

use crate::Envelope;
use crate::device::Work;
use crate::matching::Ticket;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(pub u32);

/// How a request ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    /// For a receive that matched nothing, only the context means anything.
    pub envelope: Envelope,
    /// The bytes that were transferred.
    pub len: usize,
    pub cancelled: bool,
    pub error: Option<Error>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// A send of which nothing has left.
    Queued {
        synchronous: bool,
    },
    /// An eager send of which some frames have left.
    Started,
    /// A send that waits to be accepted.
    Offered {
        cancelling: bool,
    },
    /// An accepted send, with data yet to post.
    Streaming {
        receive: RequestId,
        direct: bool,
    },
    /// A send whose buffer the transport holds.
    Lent,
    /// A receive that has matched nothing yet.
    Posted(Ticket),
    /// A matched receive, with data yet to come.
    Receiving,
    /// A matched receive that is among its peer's pulls, and takes no frame.
    Pulling,
    /// A receive whose buffer the transport holds.
    Landing,
    Complete {
        cancelled: bool,
    },
    /// Complete, and known to be the caller's, contiguous and without an [`Extra`]. Only what its
    /// status needs has been recorded.
    Delivered,
}

/// Who will free a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Caller,
    /// It goes when it completes.
    Nobody,
    /// It takes in an unexpected message, and is handed to the receive that matches that.
    Message,
}

pub struct Request {
    pub phase: Phase,
    pub owner: Owner,
    /// `None` for a receive from any source, until it matches.
    pub peer: Option<Process>,
    /// A pattern, while a receive is posted.
    pub envelope: Envelope,
    pub buffer: Buffer,
    /// The bytes that travel, and how many of them have.
    pub len: usize,
    pub done: usize,
    /// What only unusual requests need.
    pub extra: Option<Box<Extra>>,
}

#[derive(Default)]
pub struct Extra {
    /// The data so far, while the owner is a message. For a short send from a device, all of it.
    pub stash: Vec<u8>,
    pub error: Option<Error>,
    pub work: Option<Work>,
}

impl Request {
    #[inline(always)]
    pub fn new(phase: Phase, peer: Option<Process>, envelope: Envelope, buffer: Buffer) -> Self {
        Self { phase, owner: Owner::Caller, peer, envelope, buffer, len: 0, done: 0, extra: None }
    }

    /// A request that keeps the `len` bytes of an unexpected message as they come.
    pub fn stashing(from: Process, envelope: Envelope, len: usize) -> Self {
        Self {
            owner: Owner::Message,
            len,
            extra: Some(Box::new(Extra { stash: Vec::with_capacity(len), ..Extra::default() })),
            ..Self::new(Phase::Receiving, Some(from), envelope, Buffer::empty())
        }
    }

    #[inline(always)]
    pub fn is_complete(&self) -> bool {
        matches!(self.phase, Phase::Complete { .. } | Phase::Delivered)
    }

    pub fn is_sending(&self) -> bool {
        !(self.is_complete() || self.is_arriving() || matches!(self.phase, Phase::Posted(_)))
    }

    pub fn is_arriving(&self) -> bool {
        matches!(self.phase, Phase::Receiving | Phase::Pulling | Phase::Landing)
    }

    #[inline(always)]
    pub fn status(&self) -> Status {
        let error = self.extra.as_ref().and_then(|extra| extra.error.clone());
        let error = error.or_else(|| self.buffer.check().err());
        Status {
            envelope: self.envelope,
            len: self.done.min(self.buffer.len()),
            cancelled: self.phase == Phase::Complete { cancelled: true } && error.is_none(),
            error,
        }
    }

    /// Records the message of `len` bytes that a receive has matched.
    #[inline(always)]
    pub fn matched(&mut self, from: Process, envelope: Envelope, len: usize) {
        (self.phase, self.peer, self.envelope, self.len) =
            (Phase::Receiving, Some(from), envelope, len);
        if len > self.buffer.len() {
            self.truncated();
        }
    }

    #[cold]
    pub fn truncated(&mut self) {
        let Envelope { source, tag, .. } = self.envelope;
        self.set_error(error!(
            Truncate,
            "the message from rank {source} with tag {} has {} bytes, but the buffer holds {}",
            tag.0,
            self.len,
            self.buffer.len()
        ));
    }

    pub fn set_error(&mut self, error: Error) {
        self.extra.get_or_insert_default().error.get_or_insert(error);
    }

    /// Takes the next piece of a message. What does not fit the buffer is dropped.
    #[inline(always)]
    fn fill(&mut self, bytes: &[u8]) {
        if self.owner == Owner::Message {
            self.extra.get_or_insert_default().stash.extend_from_slice(bytes);
        } else if let Some(room) = self.buffer.len().checked_sub(self.done) {
            let fitting = &bytes[..bytes.len().min(room)];
            match self.buffer.residence() {
                None => self.buffer.unpack_piece(self.done, fitting, self.len),
                Some(_) => self.fill_device(fitting),
            }
        }
        self.done += bytes.len();
    }
}

#[derive(Default)]
pub struct Requests {
    slab: Slab<Request>,
    unfinished: usize,
    /// Whether a posted receive was ever given up. Until then, all are the caller's.
    pub has_detached: bool,
}

impl Requests {
    #[inline(always)]
    pub fn start(&mut self, request: Request) -> RequestId {
        self.unfinished += 1;
        RequestId(self.slab.insert(request))
    }

    /// The same, for a request that is built where it will lie, and from its own id.
    #[inline(always)]
    pub fn start_with(&mut self, request: impl FnOnce(RequestId) -> Request) -> RequestId {
        self.unfinished += 1;
        RequestId(self.slab.insert_with(
            #[inline(always)]
            |key| request(RequestId(key)),
        ))
    }

    /// Whether one can start without an allocation.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.slab.has_room()
    }

    /// The same as [`start`](Self::start), where there [is room](Self::has_room).
    #[inline(always)]
    pub fn start_in_room(&mut self, request: Request) -> RequestId {
        self.unfinished += 1;
        RequestId(self.slab.insert_into_room(|_| request))
    }

    #[inline(always)]
    pub fn any_unfinished(&self) -> bool {
        self.unfinished != 0
    }

    #[inline(always)]
    pub fn is_owned(&self, id: RequestId) -> bool {
        self.slab.get(id.0).is_some_and(|request| request.owner == Owner::Caller)
    }

    #[inline(always)]
    pub fn get(&self, id: RequestId) -> Option<&Request> {
        self.slab.get(id.0)
    }

    /// The request that a frame from `peer` names, if it is one of that peer's.
    pub fn shared_with(&mut self, peer: Process, id: RequestId) -> Option<&mut Request> {
        self.slab.get_mut(id.0).filter(|request| request.peer == Some(peer))
    }

    pub fn iter(&self) -> impl Iterator<Item = (RequestId, &Request)> {
        self.slab.iter().map(|(key, request)| (RequestId(key), request))
    }

    /// Completes a posted receive with a whole message, in the usual case that it is contiguous,
    /// has room and is still wanted. Says whether it was so.
    #[inline(always)]
    pub fn finish_plain(&mut self, id: RequestId, envelope: Envelope, bytes: &[u8]) -> bool {
        let Some(request) = self.slab.get_mut(id.0) else { return false };
        if request.owner != Owner::Caller || request.extra.is_some() {
            std::hint::cold_path();
            return false;
        }
        if !request.buffer.as_plain().is_some_and(|plain| plain.unpack_if_room(bytes)) {
            return false;
        }
        (request.envelope.source, request.envelope.tag) = (envelope.source, envelope.tag);
        (request.phase, request.done) = (Phase::Delivered, bytes.len());
        self.unfinished -= 1;
        true
    }

    /// The same for a receive of the caller's, which it then frees. It has yet to be
    /// [counted](Self::count_as_finished).
    #[inline(always)]
    pub fn deliver_and_free(&mut self, id: RequestId, bytes: &[u8]) -> bool {
        // A contiguous receive that has yet to match owns nothing.
        self.slab.forget_if(
            id.0,
            #[inline(always)]
            |request| request.buffer.as_plain().is_some_and(|into| into.unpack_if_room(bytes)),
        )
    }

    #[inline(always)]
    pub fn count_as_finished(&mut self, count: usize) {
        self.unfinished -= count;
    }

    /// Gives a matched receive its next piece, and says whether that was the last.
    #[inline(always)]
    pub fn fill(&mut self, id: RequestId, bytes: &[u8]) -> bool {
        let request = &mut self[id];
        request.fill(bytes);
        let last = request.done == request.len;
        if last {
            self.complete(id);
        }
        last
    }

    #[inline(always)]
    pub fn complete(&mut self, id: RequestId) {
        self.end(id, false);
    }

    pub fn cancelled(&mut self, id: RequestId) {
        self.end(id, true);
    }

    pub fn fail(&mut self, id: RequestId, error: Error) {
        self[id].set_error(error);
        self[id].end_work();
        self.complete(id);
    }

    #[inline(always)]
    fn end(&mut self, id: RequestId, cancelled: bool) {
        self.unfinished -= 1;
        let request = &mut self[id];
        request.phase = Phase::Complete { cancelled };
        if request.owner == Owner::Nobody {
            self.free(id);
        }
    }

    #[inline(never)]
    fn free(&mut self, id: RequestId) {
        self.slab.remove(id.0);
    }

    #[inline(always)]
    pub fn take(&mut self, id: RequestId) -> Option<Status> {
        if let Some((envelope, len)) = self.take_plain(id) {
            return Some(Status { envelope, len, cancelled: false, error: None });
        }
        if self[id].is_complete() { Some(self.take_unusual(id)) } else { None }
    }

    #[inline(never)]
    fn take_unusual(&mut self, id: RequestId) -> Status {
        self.slab.remove(id.0).status()
    }

    /// Frees a request of the caller's in the usual case that it is contiguous and has succeeded,
    /// and gives its envelope and length.
    #[inline(always)]
    pub fn take_plain(&mut self, id: RequestId) -> Option<(Envelope, usize)> {
        let request = self.slab.get(id.0).filter(|request| {
            request.phase == Phase::Delivered || {
                std::hint::cold_path();
                request.phase == Phase::Complete { cancelled: false }
                    && request.owner == Owner::Caller
                    && request.extra.is_none()
                    && request.buffer.as_plain().is_some()
            }
        })?;
        let outcome = (request.envelope, request.done);
        // It owns nothing.
        std::mem::forget(self.slab.remove(id.0));
        Some(outcome)
    }

    pub fn detach(&mut self, id: RequestId) {
        self.has_detached |= matches!(self[id].phase, Phase::Posted(_));
        self[id].owner = Owner::Nobody;
        if self[id].is_complete() {
            self.free(id);
        }
    }
}

impl Index<RequestId> for Requests {
    type Output = Request;

    #[inline(always)]
    fn index(&self, id: RequestId) -> &Request {
        &self.slab[id.0]
    }
}

impl IndexMut<RequestId> for Requests {
    #[inline(always)]
    fn index_mut(&mut self, id: RequestId) -> &mut Request {
        &mut self.slab[id.0]
    }
}
