//! Short messages with no queue, no error and no call.
//!
//! Each method does all of an operation or none of it. Whatever is unusual is left to the general
//! form, which the caller then uses.

use std::ops::Range;

use base::Process;
use btl::{EXPRESS_BYTES, Express, Lane, Patience, Run, Transport};
use datatype::Plain;

use crate::request::{Owner, Phase, Request};
use crate::wire::{self, Header};
use crate::{Context, Envelope, Pattern, Pml, RequestId, flow, send};

/// The longest message that [`Pml::express_send`] takes.
pub const EXPRESS_SEND_BYTES: usize = EXPRESS_BYTES - wire::EAGER_BYTES;

/// # Safety
/// As for [`Express::put_piece`].
#[inline(always)]
unsafe fn put_piece(
    net: &mut impl Express,
    to: Lane,
    header: Header,
    bytes: &[u8],
    piece: Range<usize>,
) {
    let (mut front, is_continued) = ([0; wire::MOST_HEADER_BYTES], piece.end < bytes.len());
    header.write(&mut front);
    // SAFETY: the caller's promise.
    unsafe {
        net.put_piece(to, header.kind(), [&front[..header.len()], &bytes[piece]], is_continued)
    }
}

impl Pml {
    /// A hint that the next [`express_send`](Self::express_send) may cross a message from there.
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    pub unsafe fn begin_crossing(&mut self, net: &mut impl Express, with: Process) {
        if !self.is_troubled()
            && let Some((_, lane)) = self.peers.lane(with)
        {
            // SAFETY: the caller's promise, and no peer has been lost.
            unsafe { net.begin_crossing(lane) };
        }
    }

    /// A standard send. Its `envelope` is asked for once nothing can fail, and so takes no registers
    /// before.
    ///
    /// # Safety
    /// `net` is the transport that every other method is given.
    #[inline(always)]
    pub unsafe fn express_send(
        &mut self,
        net: &mut impl Express,
        to: Process,
        envelope: impl FnOnce() -> Envelope,
        data: Plain,
    ) -> Option<()> {
        let len = data.size();
        (len <= EXPRESS_SEND_BYTES && !self.is_troubled()).then_some(())?;
        let (peer, lane) = self.peers.lane(to)?;
        (peer.credit >= flow::cost(EXPRESS_SEND_BYTES)).then_some(())?;
        // SAFETY: the caller's promise, and no peer has been lost.
        let is_posted = unsafe {
            net.put(
                lane,
                wire::EAGER,
                wire::EAGER_BYTES + len,
                #[inline(always)]
                move |out| {
                    peer.credit -= flow::cost(len);
                    data.pack(Header::Eager { envelope: envelope() }.write(out));
                },
            )
        };
        is_posted.then_some(())
    }

    /// The same for any longer message that is eager.
    ///
    /// # Safety
    /// As for [`express_send`](Self::express_send).
    #[inline(always)]
    pub unsafe fn express_send_long(
        &mut self,
        net: &mut impl Express,
        to: Process,
        envelope: Envelope,
        data: Plain,
    ) -> Option<()> {
        let (len, bytes) = (data.size(), data.bytes());
        (len > EXPRESS_SEND_BYTES && !self.is_troubled()).then_some(())?;
        let (peer, lane) = self.peers.lane(to)?;
        let limits = peer.limits.filter(|limits| len <= limits.eager_bytes)?;
        let credit = peer.credit.checked_sub(flow::cost(len))?;
        let is_whole = len <= limits.frame_bytes - wire::EAGER_BYTES;
        let pieces = if is_whole { 1 } else { send::most_pieces(len, limits) };
        // SAFETY: as in `express_send`.
        if is_whole && len < btl::LONG_BYTES || !unsafe { net.has_room(lane, pieces) } {
            (is_whole && wire::EAGER_BYTES + len < btl::MEDIUM_BYTES).then_some(())?;
            // SAFETY: as in `express_send`.
            let is_posted = unsafe {
                net.put_medium(
                    lane,
                    wire::EAGER,
                    wire::EAGER_BYTES + len,
                    #[inline(always)]
                    move |out| data.pack(Header::Eager { envelope }.write(out)),
                )
            };
            return is_posted.then(|| peer.credit = credit);
        }
        peer.credit = credit;
        // SAFETY: the same, and there is room.
        unsafe {
            if is_whole {
                put_piece(net, lane, Header::Eager { envelope }, bytes, 0..len);
                return Some(());
            }
            let (first, more) = (Header::First { envelope, len }, Header::More {});
            let mut done = send::next_piece(len, 0, first, limits);
            put_piece(net, lane, first, bytes, 0..done);
            while done < len {
                let end = done + send::next_piece(len, done, more, limits);
                put_piece(net, lane, more, bytes, done..end);
                done = end;
            }
        }
        Some(())
    }

    /// Whether express sends can now go to this peer.
    #[inline(always)]
    pub fn has_lane(&mut self, to: Process) -> bool {
        !self.is_troubled() && self.peers.lane(to).is_some()
    }

    /// Whether a receive can now be [posted](Self::express_post) in `context`.
    #[inline(always)]
    pub fn can_post(&self, context: Context) -> bool {
        self.unexpected.has_none_in(context)
            && !self.is_troubled()
            && self.requests.has_room()
            && self.posted.has_room()
    }

    /// Posts a receive that [can be](Self::can_post).
    #[inline(always)]
    pub fn express_post(&mut self, from: Process, pattern: Pattern, into: Plain) -> RequestId {
        let phase = Phase::Posted(self.posted.next_ticket());
        let id =
            self.requests.start_in_room(Request::new(phase, Some(from), pattern.0, into.into()));
        self.posted.push_into_room(pattern, id);
        id
    }

    /// Whether `id` is the caller's and has yet to complete. Any id will do.
    #[inline(always)]
    pub fn is_running(&self, id: RequestId) -> bool {
        self.requests.get(id).is_some_and(|it| it.owner == Owner::Caller && !it.is_complete())
    }

    /// How many of the oldest posted receives, `most` at most, are the caller's and are those that
    /// it `claims`. That is also told how many came before. It may stop short.
    #[inline(always)]
    pub fn count_oldest(&self, most: usize, claims: impl Fn(usize, RequestId) -> bool) -> usize {
        let oldest = self.posted.oldest(most);
        let is_claimed = |&nth: &usize| oldest(nth).is_some_and(|(_, id)| claims(nth, id));
        let count = (0..).take_while(is_claimed).count();
        if !self.requests.has_detached {
            return count;
        }
        std::hint::cold_path();
        let is_owned = |&nth: &usize| oldest(nth).is_some_and(|(_, id)| self.requests.is_owned(id));
        (0..count).take_while(is_owned).count()
    }

    /// Whether only an arrival could give it anything to do.
    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        !(self.peers.any_backlog()
            || self.has_news()
            || self.is_troubled()
            || self.has_starved_senders())
    }

    /// Whether nothing older can match, and nothing would be kept waiting.
    #[inline(always)]
    pub(crate) fn may_receive_at_once(&self, pattern: Pattern) -> bool {
        !self.has_work() && self.unexpected.has_none_in(pattern.context()) && !self.is_troubled()
    }

    /// Receives the next frame of `from`, if that is a whole message which matches and has at least
    /// `least` bytes. It gives the envelope and the length. See [`Express::take`] for `wait`.
    ///
    /// # Safety
    /// As for [`express_send`](Self::express_send).
    #[inline(always)]
    pub unsafe fn express_receive(
        &mut self,
        net: &mut impl Express,
        from: Process,
        pattern: Pattern,
        (into, least): (Plain, usize),
        wait: impl Patience,
    ) -> Option<(Envelope, usize)> {
        self.may_receive_at_once(pattern).then_some(())?;
        let peer = self.peers.get_mut(from)?;
        // SAFETY: as in `express_send`.
        unsafe {
            net.take(
                peer.lane?,
                wait,
                #[inline(always)]
                |kind, bytes| {
                    let (envelope, payload) = wire::read_eager(kind, bytes)?;
                    let owed = self.flow.owed_after(peer, payload.len())?;
                    let is_it = pattern.matches(&envelope) && payload.len() >= least;
                    (is_it && into.unpack_if_room(payload)).then(|| peer.owed = owed)?;
                    Some((envelope, payload.len()))
                },
            )
        }
    }

    /// The same for a message of exactly this envelope and length, which it only shows to `look`.
    ///
    /// # Safety
    /// As for [`express_send`](Self::express_send), and `look` does not write the bytes or keep them.
    #[inline(always)]
    pub unsafe fn express_view(
        &mut self,
        net: &mut impl Express,
        from: Process,
        (envelope, len): (Envelope, usize),
        wait: impl Patience,
        look: impl FnOnce(Plain),
    ) -> Option<()> {
        self.may_receive_at_once(Pattern(envelope)).then_some(())?;
        let peer = self.peers.get_mut(from)?;
        let owed = self.flow.owed_after(peer, len)?;
        // SAFETY: as in `express_send`, and the caller's promise.
        unsafe {
            net.take(
                peer.lane?,
                wait,
                #[inline(always)]
                |kind, bytes| {
                    let payload = wire::read_eager_of(&envelope, kind, bytes)?;
                    (payload.len() == len).then(|| peer.owed = owed)?;
                    look(Plain::new(payload.as_ptr().cast_mut(), len));
                    Some(())
                },
            )
        }
    }

    /// A request that stands for what [`express_receive`](Self::express_receive) has given.
    #[inline(always)]
    pub fn as_request(
        &mut self,
        from: Process,
        (envelope, done): (Envelope, usize),
        into: Plain,
    ) -> RequestId {
        let request = Request::new(Phase::Delivered, Some(from), envelope, into.into());
        let id = self.requests.start(Request { done, ..request });
        self.requests.count_as_finished(1);
        id
    }

    /// Completes and frees up to `most` receives, for as long as the next frame is a whole message
    /// for the oldest, which has no wildcard. `report` is told of each, and how many came before.
    /// The frames are those of the oldest one's peer.
    ///
    /// The receives have been [counted](Self::count_oldest), and none has left the queue since
    /// other than by this.
    ///
    /// Gives their number, and says whether more may be taken so once they have come.
    ///
    /// # Safety
    /// As for [`express_send`](Self::express_send).
    #[inline(always)]
    pub unsafe fn express_collect(
        &mut self,
        net: &mut (impl Express + Transport),
        most: usize,
        mut report: impl FnMut(usize, Envelope, u32),
    ) -> (usize, bool) {
        let (oldest, mut count) = (self.posted.oldest(most), 0);
        let source = oldest(0).and_then(|(_, id)| self.source_of(id));
        let Some((from, lane)) = source else { return (0, false) };
        // SAFETY: as in `express_send`.
        let (total, is_drained) = unsafe {
            net.take_while(
                lane,
                #[inline(always)]
                |kind, bytes| {
                    let Some((pattern, id)) = oldest(count) else { return false };
                    let Some(payload) = wire::read_eager_of(&pattern.0, kind, bytes) else {
                        return false;
                    };
                    let is_taken = self.requests.deliver_and_free(id, payload);
                    if is_taken {
                        report(count, pattern.0, payload.len() as u32);
                        count += 1;
                    }
                    is_taken
                },
            )
        };
        drop(oldest);
        self.posted.remove_oldest(count);
        self.requests.count_as_finished(count);
        self.owe(from, total - count * wire::EAGER_BYTES + count * flow::cost(0));
        (count, !self.push(net) && is_drained)
    }

    #[inline(always)]
    fn source_of(&self, receive: RequestId) -> Option<(Process, Lane)> {
        let request = self.requests.get(receive)?;
        (!self.is_troubled() && !self.peers.any_backlog()).then_some(())?;
        Some((request.peer?, self.peers.get(request.peer?)?.lane?))
    }

    /// Gives each frame to the oldest receive, for as long as it is a whole message that suits it.
    #[inline(never)]
    pub(crate) fn express_arrivals(&mut self, from: Process, frames: impl Run) {
        let mut earned = 0;
        frames.take_while(
            #[inline(always)]
            |kind, bytes| {
                let Some((envelope, payload)) = wire::read_eager(kind, bytes) else { return false };
                let taken = self.posted.take_oldest_if(
                    &envelope,
                    #[inline(always)]
                    |id| self.requests.finish_plain(id, envelope, payload),
                );
                taken.inspect(|_| earned += flow::cost(payload.len())).is_some()
            },
        );
        self.owe(from, earned);
    }
}
