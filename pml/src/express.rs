//! Short messages by [`btl::Express`], with no queue, no error and no call.
//!
//! Each method does all of an operation or none of it. Whatever is unusual is left to the general
//! form, which the caller then uses.

use base::Process;
use btl::{EXPRESS_BYTES, Express};
use datatype::Plain;

use crate::request::{Phase, Request};
use crate::wire::{self, Header};
use crate::{Envelope, Pattern, Pml, RequestId, flow};

/// The longest message that [`Pml::express_send`] takes.
pub const EXPRESS_SEND_BYTES: usize = EXPRESS_BYTES - wire::EAGER_BYTES;

impl Pml {
    /// A standard send.
    #[inline(always)]
    pub fn express_send(
        &mut self,
        net: &mut impl Express,
        to: Process,
        envelope: Envelope,
        data: Plain,
    ) -> Option<()> {
        let len = data.size();
        (len <= EXPRESS_SEND_BYTES && !self.is_troubled()).then_some(())?;
        let peer = self.peers.get_mut(to).filter(|peer| len < peer.quick_below)?;
        let credit = peer.credit.checked_sub(flow::cost(len))?;
        let is_posted = net.put(
            to,
            wire::EAGER,
            wire::EAGER_BYTES + len,
            #[inline(always)]
            move |out| {
                peer.credit = credit;
                data.pack(Header::Eager { envelope }.write(out));
            },
        );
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
        let is_usual = self.unexpected.is_empty() && !self.is_troubled();
        (is_usual && self.posted.has_room()).then_some(())?;
        self.requests.start_if_room(
            #[inline(always)]
            |id| {
                let phase = Phase::Posted(self.posted.push(pattern, id));
                Request::new(phase, Some(from), pattern.0, into.into())
            },
        )
    }

    /// Receives the next frame of `from`, if that is a whole message which matches and has at least
    /// `least` bytes. It gives the envelope and the length. See [`Express::take`] for `wait`.
    #[inline(always)]
    pub fn express_receive(
        &mut self,
        net: &mut impl Express,
        from: Process,
        pattern: Pattern,
        (into, least): (Plain, usize),
        wait: impl FnMut() -> bool,
    ) -> Option<(Envelope, usize)> {
        // Nothing older can then match, and nothing is kept waiting.
        (!self.has_work() && self.unexpected.is_empty() && !self.is_troubled()).then_some(())?;
        let most_owed = self.most_owed();
        let peer = self.peers.get_mut(from)?;
        net.take(
            from,
            wait,
            #[inline(always)]
            |kind, bytes| {
                let (envelope, payload) = wire::read_eager(kind, bytes)?;
                let owed = peer.owed + flow::cost(payload.len());
                let is_it = pattern.matches(&envelope) && payload.len() >= least;
                (is_it && owed < most_owed && into.unpack_if_room(payload)).then_some(())?;
                peer.owed = owed;
                Some((envelope, payload.len()))
            },
        )
    }
}
