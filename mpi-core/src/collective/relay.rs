//! A barrier or a short allreduce, for a caller that has the engine only briefly.

use base::{Process, Rank};
use coll::{Arrival, Form, Vectors};
use datatype::Plain;
use pml::{Context, Envelope, Tag};

use crate::Communicator;
use crate::comm::Plane;
use crate::engine::{Engine, Link, Share, Wait};

struct Lanes<'a> {
    engine: &'a mut Engine,
    context: Context,
    tag: Tag,
    wait: Wait,
}

impl coll::Lanes for Lanes<'_> {
    #[inline(always)]
    fn send(&mut self, to: Rank, data: Plain) -> bool {
        let Engine { link: Link { pml, net, .. }, recent, .. } = self.engine;
        let envelope = Envelope { context: self.context, source: recent.rank, tag: self.tag };
        let Some(to) = recent.process(to) else { return false };
        if data.size() > pml::EXPRESS_SEND_BYTES {
            std::hint::cold_path();
            return send_longer(self.engine, to, self.context, self.tag, data);
        }
        // SAFETY: they are of one engine.
        unsafe {
            pml.begin_crossing(net, to);
            pml.express_send(net, to, || envelope, data).is_some()
        }
    }

    /// Whether it may wait is asked only here, while its own message is under way.
    #[inline(always)]
    fn receive(&mut self, arrival: Arrival, len: usize, take: impl FnOnce(Plain)) -> bool {
        let Arrival { from: source, is_crossing } = arrival;
        let Some(mut vigil) = self.engine.vigil(self.wait) else { return false };
        let Engine { link: Link { pml, net, .. }, recent, .. } = self.engine;
        let envelope = Envelope { context: self.context, source, tag: self.tag };
        let Some(from) = recent.process(source) else { return false };
        vigil.note_room(len);
        vigil.is_crossing = is_crossing;
        // SAFETY: they are of one engine.
        unsafe { pml.express_view(net, from, (envelope, len), Share(&mut vigil), take) }.is_some()
    }
}

/// A transport that has lanes holds no frame back, so this leaves no work behind.
///
/// It takes the envelope in parts, so that the shortest send need not have that in memory.
#[inline(never)]
fn send_longer(engine: &mut Engine, to: Process, context: Context, tag: Tag, data: Plain) -> bool {
    let Engine { link: Link { pml, net, .. }, recent, .. } = engine;
    let envelope = Envelope { context, source: recent.rank, tag };
    pml.has_lane(to) && pml.send_at_once(net, to, envelope, data)
}

impl Engine {
    /// Does an allreduce, or without `vectors` a barrier, on the recent communicator. After `None`
    /// the caller must make the same call in its general form, which goes on from where this stopped.
    #[inline(always)]
    pub(crate) fn relay(
        &mut self,
        comm: &Communicator,
        vectors: Option<Vectors>,
        form: Form,
    ) -> Option<()> {
        // SAFETY: the lanes open no cell.
        let state = unsafe { comm.collectives.get_beside(&mut self.link) };
        let (tag, wait) = match form {
            Form::Blocking => (Tag(coll::relay_kind(&vectors).into()), Wait::Spin),
            Form::Background => (state.next_tag(), state.haste.wait()),
        };
        let lanes = Lanes { engine: self, context: comm.id().plane(Plane::Local), tag, wait };
        state.cache.relay(vectors, lanes).then_some(())?;
        if form == Form::Background {
            state.tag = tag;
            state.haste.note(wait, true);
        }
        Some(())
    }
}
