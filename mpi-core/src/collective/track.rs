//! The messages of a short collective that need no request.

use base::{Process, Rank};
use datatype::Plain;
use pml::{Context, Envelope, Pattern, Pml, Tag};

use crate::Communicator;
use crate::engine::{Share, Vigil};
use crate::registry::Transports;

pub(super) struct Track<'a> {
    comm: &'a Communicator,
    /// `None` until a blocking collective has told its kind.
    tag: Option<Tag>,
    vigil: Vigil,
    pml: &'a mut Pml,
    net: &'a mut Transports,
}

impl<'a> Track<'a> {
    /// After any failure, only the executor's port knows whether a collective may begin.
    #[inline(always)]
    pub fn new(
        comm: &'a Communicator,
        tag: Option<Tag>,
        vigil: Option<Vigil>,
        pml: &'a mut Pml,
        net: &'a mut Transports,
    ) -> Option<Self> {
        let vigil = vigil.filter(|_| !pml.is_troubled())?;
        Some(Self { comm, tag, vigil, pml, net })
    }
}

impl coll::Track for Track<'_> {
    #[inline(always)]
    fn begin(&mut self, kind: u8, receives: u32) {
        self.vigil.is_gathering = receives > 1;
        self.tag.get_or_insert(Tag(kind.into()));
    }

    #[inline(always)]
    fn send(&mut self, to: coll::Peer, data: Plain) -> bool {
        let ((context, _, to), Some(tag)) = (self.comm.locate(to), self.tag) else { return false };
        let envelope = Envelope { context, source: self.comm.rank(), tag };
        // SAFETY: they are of one engine.
        unsafe { self.pml.express_send(self.net, to, || envelope, data) }.is_some()
            || send_longer(self.pml, self.net, to, envelope.context, (envelope.source, tag), data)
    }

    #[inline(always)]
    fn receive(&mut self, from: coll::Peer, into: Plain) -> bool {
        let (context, rank, from) = self.comm.locate(from);
        let pattern = Pattern::new(context, Some(rank), self.tag);
        self.vigil.note_room(into.size());
        let wait = Share(&mut self.vigil);
        // SAFETY: they are of one engine.
        unsafe { self.pml.express_receive(self.net, from, pattern, (into, into.size()), wait) }
            .is_some()
    }

    #[inline(always)]
    fn dally(&mut self, roll: &coll::Roll) -> bool {
        !self.pml.has_work() && self.vigil.goes_on_in(roll)
    }
}

/// A peer on another host must not wait for its message while this rank waits for another's.
///
/// It takes the envelope in parts and not the track, so that both can stay in registers.
#[inline(never)]
fn send_longer(
    pml: &mut Pml,
    net: &mut Transports,
    to: Process,
    context: Context,
    (source, tag): (Rank, Tag),
    data: Plain,
) -> bool {
    let is_sent = pml.send_at_once(net, to, Envelope { context, source, tag }, data);
    btl::Transport::flush(net);
    is_sent
}
