//! Short messages with no queue, no error and no call.
//!
//! Each method does all of an operation or none of it. Whatever is unusual is left to the general
//! form, which the caller then uses.

use base::Process;
use btl::{EXPRESS_BYTES, Express, Run};
use datatype::Plain;

use crate::request::{Phase, Request};
use crate::wire::{self, Header};
use crate::{Envelope, Pattern, Pml, RequestId, flow};

/// The longest message that [`Pml::express_send`] takes.
pub const EXPRESS_SEND_BYTES: usize = EXPRESS_BYTES - wire::EAGER_BYTES;

impl Pml {
    /// A standard send.
    ///
    /// # Safety
    /// `net` is the transport that every other method is given.
    #[inline(always)]
    pub unsafe fn express_send(
        &mut self,
        net: &mut impl Express,
        to: Process,
        envelope: Envelope,
        data: Plain,
    ) -> Option<()> {
        let len = data.size();
        (len <= EXPRESS_SEND_BYTES && !self.is_troubled()).then_some(())?;
        let peer = self.peers.get_mut(to)?;
        let (lane, credit) = (peer.lane?, peer.credit.checked_sub(flow::cost(len))?);
        // SAFETY: the caller's promise, and no peer has been lost.
        let is_posted = unsafe {
            net.put(
                lane,
                wire::EAGER,
                wire::EAGER_BYTES + len,
                #[inline(always)]
                move |out| {
                    peer.credit = credit;
                    data.pack(Header::Eager { envelope }.write(out));
                },
            )
        };
        is_posted.then_some(())
    }

    /// Posts a receive.
    #[inline(always)]
    pub fn express_post(
        &mut self,
        from: Process,
        pattern: Pattern,
        into: Plain,
    ) -> Option<RequestId> {
        let is_usual = self.unexpected.has_none_in(pattern.context()) && !self.is_troubled();
        (is_usual && self.posted.has_room()).then_some(())?;
        self.requests.start_if_room(
            #[inline(always)]
            |id| {
                let phase = Phase::Posted(self.posted.push_into_room(pattern, id));
                Request::new(phase, Some(from), pattern.0, into.into())
            },
        )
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
        wait: impl FnMut() -> bool,
    ) -> Option<(Envelope, usize)> {
        // Nothing older can then match, and nothing is kept waiting.
        (!self.has_work() && self.unexpected.has_none_in(pattern.context()) && !self.is_troubled())
            .then_some(())?;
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
