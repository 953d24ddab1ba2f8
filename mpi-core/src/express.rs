//! The usual short operation between ranks of a host, in about a hundred instructions.
//!
//! A function here is given arguments that may be wrong. It does all of its operation or gives
//! `None`, and the caller then makes the call in its general form, which also finds any error.
//! Since nothing is called on the way, next to nothing is saved or restored.

use base::{Process, Rank};
use btl::Transport;
use datatype::Plain;
use pml::{Envelope, Pattern, Tag};

use crate::comm::Plane;
use crate::engine::{self, Engine, Link, Wait};
use crate::request::Request;
use crate::{Communicator, Status};

/// A receive with more room expects a message that takes several frames, or an offer.
pub const MOST_RECEIVED_BYTES: usize = btl::LONG_BYTES - 1;

impl Communicator {
    #[inline(always)]
    fn peer_if_valid(&self, rank: i32) -> Option<(Rank, Process)> {
        let rank = Rank(rank as u32);
        Some((rank, self.peers().process_if_member(rank)?))
    }

    /// A tag of `None` is any.
    #[inline(always)]
    fn pattern_if_valid(&self, from: i32, tag: Option<i32>) -> Option<(Process, Pattern)> {
        let (rank, process) = self.peer_if_valid(from)?;
        let tag = match tag {
            Some(tag) => Some(Tag(tag.try_into().ok()?)),
            None => None,
        };
        Some((process, Pattern::new(self.id().plane(Plane::PointToPoint), Some(rank), tag)))
    }
}

/// A standard send, which is then complete.
#[inline(always)]
pub fn send(comm: &Communicator, to: i32, tag: i32, data: Plain) -> Option<()> {
    let ((_, to), tag) = (comm.peer_if_valid(to)?, Tag(tag.try_into().ok()?));
    engine::briefly(
        #[inline(always)]
        |engine| {
            let Link { pml, net, .. } = &mut engine.link;
            let context = comm.id().plane(Plane::PointToPoint);
            let envelope = Envelope { context, source: comm.rank(), tag };
            // SAFETY: they are of one engine.
            unsafe { pml.express_send(net, to, envelope, data) }
        },
    )
}

#[inline(always)]
pub fn start_receive(
    comm: &Communicator,
    from: i32,
    tag: Option<i32>,
    into: Plain,
) -> Option<Request> {
    let (from, pattern) = comm.pattern_if_valid(from, tag)?;
    engine::briefly(
        #[inline(always)]
        |engine| {
            let request = Request::message(engine.link.pml.express_post(from, pattern, into)?);
            engine.note_new_request();
            Some(request)
        },
    )
}

#[inline(always)]
pub fn receive(comm: &Communicator, from: i32, tag: Option<i32>, into: Plain) -> Option<Status> {
    let (from, pattern) = comm.pattern_if_valid(from, tag)?;
    engine::briefly(
        #[inline(always)]
        |engine| engine.receive_at_once(from, pattern, into),
    )
}

impl Engine {
    #[inline(always)]
    pub(crate) fn receive_at_once(
        &mut self,
        from: Process,
        pattern: Pattern,
        into: Plain,
    ) -> Option<Status> {
        let mut vigil = self.vigil(Wait::Spin)?;
        let Link { pml, net, .. } = &mut self.link;
        // SAFETY: they are of one engine.
        let (envelope, len) =
            unsafe { pml.express_receive(net, from, pattern, (into, 0), || vigil.goes_on()) }?;
        Some(Status::of_message(envelope, len))
    }
}

/// Uses a request up, if it is a send or a receive that has succeeded.
#[inline(always)]
pub fn complete(request: Request) -> Option<Status> {
    engine::briefly(
        #[inline(always)]
        |engine| (!engine.link.net.has_unsent()).then(|| engine.take_plain(request))?,
    )
}
