//! What happens when a frame arrives: the transport's side of matching.
//!
//! The transport is borrowed while it delivers, so replies join the peer's backlog, which the
//! same call to `progress` then serves. Nothing in a frame is trusted to be in range.

use base::{Error, Process, error};
use btl::{Flow, Run, Sink};

use crate::failure::Buffers;
use crate::pull::{self, Address};
use crate::receive::{Data, Message, SMALL_BYTES};
use crate::request::{Phase, Request};
use crate::wire::{self, Header};
use crate::{Envelope, Pml, RequestId};

/// No transport's eager limit is higher, so no more is ever set aside on a peer's word.
pub const MOST_EAGER_BYTES: usize = 16 << 20;

pub struct Arrivals<'a>(pub &'a mut Pml);

// SAFETY: `landing` returns the start of a contiguous `Buffer` of at least `len` bytes, which is
// valid until its request completes. A landing request completes only in `landed` or `lost`. The
// buffer is a device's only if the transport has pinned it.
unsafe impl Sink for Arrivals<'_> {
    #[inline(always)]
    fn frame(&mut self, from: Process, kind: u8, bytes: &[u8]) -> Flow {
        let pml = &mut *self.0;
        let Some((envelope, payload)) = wire::read_eager(kind, bytes) else {
            return pml.other_frame(from, kind, bytes);
        };
        let Some(id) = pml.posted.take(&envelope) else {
            pml.keep(from, envelope, payload.len(), payload, None);
            return Flow::Continue;
        };
        if pml.requests.finish_plain(id, envelope, payload) {
            pml.earn_back(from, payload.len());
        } else {
            pml.begin(id, from, envelope, payload.len(), payload, None);
        }
        // What follows would only be copied twice, once to be kept and once to be received.
        if pml.posted.is_empty() { Flow::Pause } else { Flow::Continue }
    }

    #[inline(always)]
    fn run(&mut self, from: Process, frames: impl Run) {
        self.0.express_arrivals(from, frames);
    }

    fn landing(&mut self, from: Process, target: u32, len: usize) -> Option<*mut u8> {
        let request = self.0.requests.shared_with(from, RequestId(target))?;
        let expected = request.phase == Phase::Receiving && request.done == 0 && request.len == len;
        let place = request.direct().filter(|_| expected && len <= request.buffer.len())?;
        request.phase = Phase::Landing;
        Some(place)
    }

    unsafe fn store(&mut self, _: Process, target: u32, place: *mut u8, bytes: &[u8]) {
        let request = &self.0.requests[RequestId(target)];
        let start = request.direct().expect("it is landing");
        request.buffer.unpack(place.addr() - start.addr(), bytes);
    }

    fn landed(&mut self, _: Process, target: u32) {
        self.0.transferred(RequestId(target));
    }

    fn sent(&mut self, _: Process, source: u32) {
        self.0.transferred(RequestId(source));
    }

    fn lost(&mut self, peer: Process, cause: Error) {
        self.0.lose(peer, cause, Buffers::Released);
    }
}

impl Pml {
    fn transferred(&mut self, id: RequestId) {
        let request = &mut self.requests[id];
        request.done = request.len;
        request.end_work();
        self.requests.complete(id);
    }

    #[inline(never)]
    fn other_frame(&mut self, from: Process, kind: u8, bytes: &[u8]) -> Flow {
        if self.loss(from).is_some() {
            return Flow::Continue;
        }
        let had_work = self.requests.any_unfinished();
        if Header::read(kind, bytes)
            .and_then(|(header, payload)| self.handle(from, header, payload))
            .is_none()
        {
            let cause =
                error!(Intern, "{from} sent a frame of kind {kind} that breaks the protocol");
            self.lose(from, cause, Buffers::Held);
        }
        if had_work && !self.requests.any_unfinished() { Flow::Pause } else { Flow::Continue }
    }

    /// `None` if the frame makes no sense.
    fn handle(&mut self, from: Process, header: Header, payload: &[u8]) -> Option<()> {
        match header {
            Header::Eager { envelope } => {
                self.eager(from, envelope, payload.len(), payload, None);
            }
            Header::Synchronous { envelope, send } => {
                self.eager(from, envelope, payload.len(), payload, Some(send));
            }
            Header::First { envelope, len } => {
                let is_due = self.peers.entry(from).assembling.is_none();
                (is_due && payload.len() < len && len <= MOST_EAGER_BYTES).then_some(())?;
                self.peers.entry(from).assembling = self.eager(from, envelope, len, payload, None);
            }
            Header::More {} => {
                let id = self.peers.entry(from).assembling?;
                if self.more(from, id, payload)? {
                    self.peers.entry(from).assembling = None;
                }
            }
            Header::Data { receive } => drop(self.more(from, receive, payload)?),
            Header::Offer { envelope, len, send, starved } => {
                (!starved || len <= MOST_EAGER_BYTES).then_some(())?;
                self.offered(from, envelope, len, send, (starved, pull::address_in(payload)));
            }
            Header::Accept { send, receive, len, direct } => {
                let request = self.offer_to(from, send).filter(|request| len <= request.len)?;
                if len == 0 {
                    self.requests.complete(send);
                } else {
                    (request.phase, request.len, request.done) =
                        (Phase::Streaming { receive, direct }, len, 0);
                    if !payload.is_empty() {
                        request.follow(from, payload);
                    }
                    self.peers.backlog(from).streams.push_back(send);
                }
            }
            Header::Credit { bytes } => {
                let peer = self.peers.entry(from);
                peer.credit = peer.credit.checked_add(bytes)?;
            }
            Header::Cancel { envelope, send } => self.take_back(from, envelope, send),
            Header::Note { last } => self.hear(from, payload, last)?,
            Header::Spoilt { envelope } => self.spoilt(from, envelope),
            Header::End { receive, whole } => self.ended(from, receive, whole)?,
            Header::Cancelled { send } => {
                self.offer_to(from, send)?;
                self.requests.cancelled(send);
            }
        }
        Some(())
    }

    fn offer_to(&mut self, peer: Process, send: RequestId) -> Option<&mut Request> {
        self.requests
            .shared_with(peer, send)
            .filter(|request| matches!(request.phase, Phase::Offered { .. }))
    }

    /// Matches or keeps an eager message of `len` bytes that opens with `payload`. Returns the
    /// request that any more of it goes to.
    fn eager(
        &mut self,
        from: Process,
        envelope: Envelope,
        len: usize,
        payload: &[u8],
        send: Option<RequestId>,
    ) -> Option<RequestId> {
        let Some(id) = self.posted.take(&envelope) else {
            return self.keep(from, envelope, len, payload, send);
        };
        self.begin(id, from, envelope, len, payload, send);
        Some(id)
    }

    #[inline(never)]
    fn begin(
        &mut self,
        id: RequestId,
        from: Process,
        envelope: Envelope,
        len: usize,
        payload: &[u8],
        send: Option<RequestId>,
    ) {
        self.requests[id].matched(from, envelope, len);
        self.requests.fill(id, payload);
        self.consumed(from, len, send);
    }

    #[inline(never)]
    fn keep(
        &mut self,
        from: Process,
        envelope: Envelope,
        len: usize,
        payload: &[u8],
        send: Option<RequestId>,
    ) -> Option<RequestId> {
        let (data, stash) = if len == payload.len() && len <= SMALL_BYTES {
            let mut bytes = [0; SMALL_BYTES];
            bytes[..len].copy_from_slice(payload);
            (Data::Small(bytes), None)
        } else {
            let id = self.requests.start(Request::stashing(from, envelope, len));
            self.requests.fill(id, payload);
            (Data::Stashed(id), Some(id))
        };
        self.unexpected.push(envelope, Message { from, len, data, send });
        stash
    }

    /// Gives a receive its next piece, and says whether that was the last.
    fn more(&mut self, from: Process, id: RequestId, payload: &[u8]) -> Option<bool> {
        let request = self.requests.shared_with(from, id)?;
        let expected =
            request.phase == Phase::Receiving && payload.len() <= request.len - request.done;
        expected.then(|| self.requests.fill(id, payload))
    }

    fn offered(
        &mut self,
        from: Process,
        envelope: Envelope,
        len: usize,
        send: RequestId,
        (starved, address): (bool, Option<Address>),
    ) {
        if starved {
            self.repay(from);
        }
        if let Some(id) = self.posted.take(&envelope) {
            self.requests[id].matched(from, envelope, len);
            self.accept(id, from, send, address);
        } else {
            let message =
                Message { from, len, data: Data::Remote { starved, address }, send: Some(send) };
            self.flow.note_unexpected(&message);
            self.unexpected.push(envelope, message);
        }
    }

    fn take_back(&mut self, from: Process, envelope: Envelope, send: RequestId) {
        let is_it = |message: &Message| message.from == from && message.send == Some(send);
        let Some(message) = self.unexpected.withdraw(&envelope, is_it) else { return };
        self.discard(message);
        self.peers.tell(from, Header::Cancelled { send });
    }

    /// For one that has been withdrawn from matching.
    pub(crate) fn discard(&mut self, message: Message) {
        self.flow.note_matched(&message);
        if let Data::Stashed(id) = message.data {
            self.requests.detach(id);
        }
        if !matches!(message.data, Data::Remote { .. }) {
            self.earn_back(message.from, message.len);
        }
    }
}
