//! The messages of a short collective that need no request.

use datatype::Plain;
use pml::{Envelope, Pattern, Pml, Tag};

use crate::Communicator;
use crate::engine::Vigil;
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
        unsafe { self.pml.express_send(self.net, to, envelope, data) }.is_some()
            || self.send_longer(to, envelope, data)
    }

    #[inline(always)]
    fn receive(&mut self, from: coll::Peer, into: Plain) -> bool {
        let (context, rank, from) = self.comm.locate(from);
        let pattern = Pattern::new(context, Some(rank), self.tag);
        let wait = || self.vigil.goes_on();
        // SAFETY: they are of one engine.
        unsafe { self.pml.express_receive(self.net, from, pattern, (into, into.size()), wait) }
            .is_some()
    }

    #[inline(always)]
    fn dally(&mut self) -> bool {
        !self.pml.has_work() && self.vigil.goes_on()
    }
}

impl Track<'_> {
    /// A peer on another host must not wait for its message while this rank waits for another's.
    #[inline(never)]
    fn send_longer(&mut self, to: base::Process, envelope: Envelope, data: Plain) -> bool {
        let is_sent = self.pml.send_at_once(self.net, to, envelope, data);
        btl::Transport::flush(self.net);
        is_sent
    }
}
