//! Sending: the one-frame fast path, and the backlog that everything else goes through.

use base::Process;
use btl::{Direct, Limits, Payload, Pieces, Post, Transport};
use datatype::{Buffer, Plain};

use crate::device::Next;
use crate::peer::Peer;
use crate::request::{Phase, Request, Requests};
use crate::wire::{self, Header};
use crate::{Envelope, Pml, RequestId, flow, pull};

/// One peer may be sent this many pieces of accepted messages before arrivals get their turn.
const PIECES_PER_TURN: usize = 16;
/// With so many [pieces in bulk](Pieces::in_bulk) waiting for one peer, they save more between copies
/// than the receiver loses by beginning later.
const BULK_PIECES: usize = 64;

/// A ready send is a standard one, and a buffered send is a standard one from a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Standard,
    /// Completes only once a receive has matched it.
    Synchronous,
}

/// Posts a frame of `header` and then `len` bytes of `data` from `offset`.
fn post(
    net: &mut impl Transport,
    to: Process,
    header: Header,
    data: &Buffer,
    offset: usize,
    len: usize,
) -> bool {
    if len < btl::LONG_BYTES {
        let fill = |out: &mut [u8]| data.pack(offset, header.write(out));
        return net.send(to, header.kind(), header.len() + len, fill) == Post::Done;
    }
    let (plain, pack) = (data.as_plain(), |out: &mut [u8]| data.pack(offset, out));
    let payload = match &plain {
        Some(plain) => Payload::Bytes(&plain.bytes()[offset..][..len]),
        None => Payload::Packed(len, &pack),
    };
    post_long(net, to, header, &payload, offset + len < data.len())
}

#[inline(always)]
fn post_long(
    net: &mut impl Transport,
    to: Process,
    header: Header,
    payload: &Payload,
    is_continued: bool,
) -> bool {
    let mut front = [0; wire::MOST_HEADER_BYTES];
    header.write(&mut front);
    net.send_long(to, header.kind(), &front[..header.len()], payload, is_continued) == Post::Done
}

fn post_bytes(net: &mut impl Transport, to: Process, header: Header, bytes: &[u8]) -> bool {
    if bytes.len() < btl::LONG_BYTES {
        let fill = |out: &mut [u8]| header.write(out).copy_from_slice(bytes);
        return net.send(to, header.kind(), header.len() + bytes.len(), fill) == Post::Done;
    }
    // SAFETY: it is only packed, and only during this call.
    let data = unsafe { Buffer::contiguous(bytes.as_ptr().cast_mut(), bytes.len()) };
    post(net, to, header, &data, 0, bytes.len())
}

/// How many of `len` bytes go in a frame that has `room` for them.
fn share(len: usize, room: usize) -> usize {
    // Pieces of whole cache lines keep the copies on both sides aligned alike.
    if len <= room { len } else { room & !63 }
}

/// How long the next piece is of a message of `len` bytes, of which `done` have left.
#[inline(always)]
pub(crate) fn next_piece(len: usize, done: usize, header: Header, limits: Limits) -> usize {
    let room = limits.frame_bytes - header.len();
    // The receiver begins sooner on a short one, and each is then ready before it is wanted.
    let grown =
        |Pieces { first, longest, .. }| longest.min(first.min(len / 2 - len / 16 + 63) + done / 2);
    share(len - done, limits.pieces.filter(|_| len > room).map_or(room, grown))
}

/// No message of this length has more.
#[inline(always)]
pub(crate) fn most_pieces(len: usize, limits: Limits) -> usize {
    let least = limits.pieces.map_or(limits.frame_bytes / 2, |pieces| pieces.first);
    (len >> least.ilog2()) + 3
}

/// Scattered data is copied so slowly that a long piece would only keep the other end waiting.
fn limits_for(data: &Buffer, limits: Limits) -> Limits {
    let longest = (limits.frame_bytes - wire::MOST_HEADER_BYTES) & !63;
    let short = |_| Pieces { first: longest / 2, longest, in_bulk: longest };
    match data.as_plain() {
        Some(_) => limits,
        None => Limits { pieces: limits.pieces.map(short), ..limits },
    }
}

/// Posts that piece of `bytes`, and gives where it ends.
#[inline(always)]
fn post_piece(
    net: &mut impl Transport,
    (to, limits): (Process, Limits),
    header: Header,
    bytes: &[u8],
    done: usize,
) -> Option<usize> {
    let end = done + next_piece(bytes.len(), done, header, limits);
    post_long(net, to, header, &Payload::Bytes(&bytes[done..end]), end < bytes.len()).then_some(end)
}

/// The header that an eager message begins with: `whole`, if one frame holds it all.
fn opening(whole: Header, envelope: Envelope, len: usize, limits: Limits) -> Header {
    if len <= limits.frame_bytes - whole.len() { whole } else { Header::First { envelope, len } }
}

impl Pml {
    /// Starts a send. `None` means that it is complete already.
    #[inline(always)]
    pub fn send(
        &mut self,
        net: &mut impl Transport,
        to: Process,
        envelope: Envelope,
        data: Buffer,
        mode: Mode,
    ) -> Option<RequestId> {
        let mut begun = None;
        if let Some(plain) = data.as_plain().filter(|_| mode == Mode::Standard) {
            if self.send_at_once(net, to, envelope, plain) {
                return None;
            }
            begun = self.send_long_at_once(net, to, envelope, plain);
            if begun == Some(plain.size()) {
                return None;
            }
        }
        self.enqueue(net, to, envelope, data, (mode, begun))
    }

    /// Makes a standard send if it is short and nothing is in its way. Says whether it did.
    #[inline(always)]
    pub fn send_at_once(
        &mut self,
        net: &mut impl Transport,
        to: Process,
        envelope: Envelope,
        data: Plain,
    ) -> bool {
        let len = data.size();
        if self.is_revoked(envelope.context) {
            return false;
        }
        let Some(peer) = self.peers.get_mut(to).filter(|peer| len < peer.quick_below) else {
            return false;
        };
        let Some(credit) = peer.credit.checked_sub(flow::cost(len)) else { return false };
        let post = net.send(
            to,
            wire::EAGER,
            wire::EAGER_BYTES + len,
            #[inline(always)]
            move |out| data.pack(Header::Eager { envelope }.write(out)),
        );
        if post == Post::Done {
            peer.credit = credit;
        }
        post == Post::Done
    }

    /// Begins a long eager send if nothing is in its way, and gives how many bytes have left.
    #[inline(never)]
    fn send_long_at_once(
        &mut self,
        net: &mut impl Transport,
        to: Process,
        envelope: Envelope,
        data: Plain,
    ) -> Option<usize> {
        let len = (!self.is_troubled()).then_some(data.size())?;
        let peer = self.peers.get_mut(to).filter(|peer| (1..=len).contains(&peer.quick_below))?;
        let limits = peer.limits.filter(|limits| len <= limits.eager_bytes)?;
        let credit = peer.credit.checked_sub(flow::cost(len))?;
        let first = opening(Header::Eager { envelope }, envelope, len, limits);
        let mut done = post_piece(net, (to, limits), first, data.bytes(), 0)?;
        peer.credit = credit;
        while done < len
            && let Some(more) = post_piece(net, (to, limits), Header::More {}, data.bytes(), done)
        {
            done = more;
        }
        Some(done)
    }

    #[inline(never)]
    fn enqueue(
        &mut self,
        net: &mut impl Transport,
        to: Process,
        envelope: Envelope,
        data: Buffer,
        (mode, begun): (Mode, Option<usize>),
    ) -> Option<RequestId> {
        let len = data.len();
        let (phase, done) = match begun {
            Some(done) => (Phase::Started, done),
            None => (Phase::Queued { synchronous: mode == Mode::Synchronous }, 0),
        };
        let request = Request { len, done, ..Request::new(phase, Some(to), envelope, data) };
        let id = self.requests.start(request);
        if !self.fail_if_doomed(id) {
            self.peers.backlog(to).sends.push_back(id);
            self.push_to(net, to);
        }
        Some(id)
    }

    /// Serves every backlog, and says whether anything left.
    #[inline(always)]
    pub(crate) fn push(&mut self, net: &mut impl Transport) -> bool {
        self.peers.any_backlog() && self.push_listed(net)
    }

    #[inline(never)]
    fn push_listed(&mut self, net: &mut impl Transport) -> bool {
        let mut moved = false;
        for at in (0..self.peers.listed.len()).rev() {
            moved |= self.push_at(net, at, !self.are_pulls_held);
        }
        moved
    }

    /// Serves a backlog that has just been opened. An older one is waiting for room, and trying it
    /// at every call would make a burst of sends to many full peers quadratic.
    ///
    /// It pulls nothing. See [`hold_pulls`](Self::hold_pulls).
    pub(crate) fn push_to(&mut self, net: &mut impl Transport, to: Process) {
        if self.peers.listed.last() == Some(&to) {
            self.push_at(net, self.peers.listed.len() - 1, false);
        }
    }

    #[inline(never)]
    fn push_at(&mut self, net: &mut impl Transport, at: usize, may_pull: bool) -> bool {
        let to = self.peers.listed[at];
        let peer = self.peers.entry(to);
        let limits = *peer.limits.get_or_insert_with(|| net.limits(to));
        peer.choose_pulls(net, to, &mut self.requests);
        let mut link = Link { net, to, limits, peer, requests: &mut self.requests, moved: false };
        link.serve();
        if may_pull && link.peer.pull(link.net, to, link.requests) {
            link.moved = true;
            link.serve();
        }
        let moved = link.moved;
        if !peer.stays_listed(|| net.lane(to)) {
            self.peers.listed.swap_remove(at);
        }
        moved
    }

    pub(crate) fn cancel_send(&mut self, id: RequestId) {
        let request = &mut self.requests[id];
        match (request.phase, request.peer) {
            (Phase::Queued { .. }, Some(to)) => {
                self.peers.entry(to).sends.retain(|&queued| queued != id);
                self.requests.cancelled(id);
            }
            (Phase::Offered { cancelling: false }, Some(to)) => {
                request.phase = Phase::Offered { cancelling: true };
                self.peers.tell(to, Header::Cancel { envelope: request.envelope, send: id });
            }
            _ => {}
        }
    }
}

/// One peer's backlog being served. Each method returns `None` when the transport is full.
struct Link<'a, T> {
    net: &'a mut T,
    to: Process,
    limits: Limits,
    peer: &'a mut Peer,
    requests: &'a mut Requests,
    moved: bool,
}

impl<T: Transport> Link<'_, T> {
    /// Notes go first, and then control frames. So a `Cancel` overtakes no note, and is never
    /// overtaken by a later send that reuses the request's number.
    fn serve(&mut self) -> Option<()> {
        while let Some((last, piece)) = self.peer.notes.front() {
            let header = Header::Note { last: *last };
            let fill = |out: &mut [u8]| header.write(out).copy_from_slice(piece);
            let post = self.net.send(self.to, header.kind(), header.len() + piece.len(), fill);
            (post == Post::Done).then_some(())?;
            self.moved = true;
            self.peer.notes.pop_front();
        }
        while let Some(&header) = self.peer.control.front() {
            let (header, invitation) = self.finish(header);
            post_bytes(self.net, self.to, header, &invitation).then_some(())?;
            self.moved = true;
            self.peer.control.pop_front();
        }
        while let Some(&id) = self.peer.sends.front() {
            self.send(id)?;
            self.peer.sends.pop_front();
        }
        for _ in 0..PIECES_PER_TURN {
            let Some(&id) = self.peer.streams.front() else { break };
            // The others are taken to be as long.
            let waiting = self.requests[id].len.saturating_mul(self.peer.streams.len());
            self.peer.is_in_bulk |=
                self.limits.pieces.is_some_and(|it| waiting >= BULK_PIECES * it.in_bulk);
            if self.stream(id)? {
                self.peer.streams.pop_front();
                self.peer.is_in_bulk &= !self.peer.streams.is_empty();
            }
        }
        Some(())
    }

    /// A control frame and its payload. Only now, with the transport at hand, can a device's buffer
    /// say how it may be filled.
    fn finish(&mut self, header: Header) -> (Header, Vec<u8>) {
        if let Header::Accept { send, receive, len: len @ 1.., direct: false } = header
            && let Some(request) = self.requests.shared_with(self.to, receive)
            && request.buffer.residence().is_some()
        {
            if self.limits.direct && len > self.limits.eager_bytes {
                request.pin(self.net, self.to);
            }
            let header = Header::Accept { send, receive, len, direct: request.direct().is_some() };
            return (header, request.invitation(self.to, self.limits.frame_bytes - header.len()));
        }
        (header, Vec::new())
    }

    /// Posts `header` and the next piece of a request's first `len` bytes.
    fn piece(&mut self, id: RequestId, header: Header, len: usize) -> Option<()> {
        let request = &mut self.requests[id];
        let limits = limits_for(&request.buffer, self.limits);
        let is_in_bulk = self.peer.is_in_bulk && matches!(header, Header::Data { .. });
        let len = match limits.pieces.filter(|_| is_in_bulk) {
            Some(pieces) => share(len - request.done, pieces.in_bulk),
            None => next_piece(len, request.done, header, limits),
        };
        post(self.net, self.to, header, &request.buffer, request.done, len).then_some(())?;
        request.done += len;
        self.moved = true;
        Some(())
    }

    /// Posts a send's envelope, and its data if that is to go eagerly.
    fn send(&mut self, id: RequestId) -> Option<()> {
        let Request { phase, envelope, len, .. } = self.requests[id];
        if let Phase::Queued { synchronous } = phase {
            let whole = match synchronous {
                true => Header::Synchronous { envelope, send: id },
                false => Header::Eager { envelope },
            };
            let one_frame = len <= self.limits.frame_bytes - whole.len();
            let short = len <= self.limits.eager_bytes && (one_frame || !synchronous);
            if !short || self.peer.credit < flow::cost(len) {
                let starved = short && !synchronous;
                let offer = Header::Offer { envelope, len, send: id, starved };
                let invitation = pull::invitation(&self.requests[id], self.limits);
                post_bytes(self.net, self.to, offer, invitation.as_ref().map_or(&[], |it| it))
                    .then_some(())?;
                self.moved = true;
                self.requests[id].phase = Phase::Offered { cancelling: false };
                return Some(());
            }
            let request = &mut self.requests[id];
            if request.buffer.residence().is_some() && !request.bring_to_host() {
                self.piece(id, Header::Spoilt { envelope }, 0)?;
                self.peer.credit -= flow::cost(0);
                self.requests.complete(id);
                return Some(());
            }
            self.piece(id, opening(whole, envelope, len, self.limits), len)?;
            self.peer.credit -= flow::cost(len);
            if synchronous {
                self.requests[id].phase = Phase::Offered { cancelling: false };
                return Some(());
            }
            self.requests[id].phase = Phase::Started;
        }
        while self.requests[id].done < len {
            self.piece(id, Header::More {}, len)?;
        }
        self.requests.complete(id);
        Some(())
    }

    /// Posts the next piece of an accepted send, and says whether that was the last.
    fn stream(&mut self, id: RequestId) -> Option<bool> {
        let request = &mut self.requests[id];
        let Request { phase: Phase::Streaming { receive, direct }, len, .. } = *request else {
            unreachable!("a request in the stream queue is not streaming");
        };
        // A short one is here because it is synchronous, or had no credit.
        let direct = direct && self.limits.direct && len > self.limits.eager_bytes;
        if direct && request.buffer.residence().is_some() {
            request.pin(self.net, self.to);
        }
        if let Some(data) = request.direct().filter(|_| direct) {
            let transfer = Direct { data, len, source: id.0, target: receive.0 };
            // SAFETY: a `Buffer` is valid until its request completes, and a lent request
            // completes only when the transport reports it sent or its peer lost.
            (unsafe { self.net.send_direct(self.to, transfer) } == Post::Done).then_some(())?;
            request.phase = Phase::Lent;
            self.moved = true;
            return Some(true);
        }
        if request.buffer.residence().is_some() {
            return self.stream_from_device(id, receive);
        }
        self.piece(id, Header::Data { receive }, len)?;
        let last = self.requests[id].done == len;
        if last {
            self.requests.complete(id);
        }
        Some(last)
    }

    /// Nothing announces the end of a device's copy. So waiting for one counts as moving, and the
    /// engine keeps polling.
    #[inline(never)]
    fn stream_from_device(&mut self, id: RequestId, receive: RequestId) -> Option<bool> {
        let request = &mut self.requests[id];
        let last = match request.next() {
            Next::Wait => None,
            Next::Post(bytes) => {
                let header = Header::Data { receive };
                let len = share(bytes.len(), self.limits.frame_bytes - header.len());
                post_bytes(self.net, self.to, header, &bytes[..len]).then_some(())?;
                request.posted(len);
                Some(request.done == request.len)
            }
            Next::End { whole } => {
                request.end_early(whole);
                post_bytes(self.net, self.to, Header::End { receive, whole }, &[]).then_some(())?;
                Some(true)
            }
        };
        self.moved = true;
        if last? {
            request.end_work();
            self.requests.complete(id);
        }
        last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_message_has_more_pieces_than_its_bound() {
        let pieces = |first, longest| Some(Pieces { first, longest, in_bulk: longest });
        let (narrow, wide) = (pieces(2048, 4096), pieces(16 << 10, 32 << 10));
        for (frame_bytes, pieces) in [(1024, None), (4160, narrow), (16_448, wide)] {
            let limits =
                Limits { frame_bytes, pieces, eager_bytes: 0, direct: false, can_pull: false };
            for len in 1..=64 << 10 {
                let first = Header::First {
                    envelope: Envelope {
                        context: crate::Context(0),
                        source: base::Rank(0),
                        tag: crate::Tag(0),
                    },
                    len,
                };
                let next = |&done: &usize| {
                    (done < len).then(|| done + next_piece(len, done, Header::More {}, limits))
                };
                let ends = std::iter::successors(Some(next_piece(len, 0, first, limits)), next);
                assert!(ends.count() <= most_pieces(len, limits), "{len} bytes in {limits:?}");
            }
        }
    }
}
