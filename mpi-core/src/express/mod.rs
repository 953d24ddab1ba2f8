//! The usual short operation between ranks of a host, in about a hundred instructions.
//!
//! A function here is given arguments that may be wrong. It does all of its operation or gives
//! `None`, and the caller then makes the call in its general form, which also finds any error.
//! Only a collective may have done a part by then, and the general form goes on from there.
//!
//! A stream of such calls is bound by its stores, and each register that a call saves is one. So
//! nothing is called on the way. The arguments fill most registers until the last check has passed,
//! so whatever else the operation needs is read only after that.

mod recent;

use base::{Process, Rank};
use btl::Transport;
use coll::{Form, Vectors};
use datatype::Plain;
use pml::{Envelope, Pattern, Tag};
pub(crate) use recent::Recent;
pub use recent::{Message, Name};

use crate::engine::{self, Engine, Link, Wait};
use crate::op::Operator;
use crate::request::Request;
use crate::types::Type;
use crate::{Communicator, Status};

/// A receive with more room expects a message that takes several frames, or an offer.
const MOST_RECEIVED_BYTES: usize = btl::LONG_BYTES - 1;

/// A standard send, which is then complete. It is of a few words, or of more if it `IS_LONG`.
///
/// # Safety
/// The message's items are valid until the operation is complete.
#[inline(always)]
pub unsafe fn send<const IS_LONG: bool>(
    message: Message<impl Name<Type>, impl Name<Communicator>>,
    tag: i32,
) -> Option<()> {
    engine::briefly(
        #[inline(always)]
        |Engine { link: Link { pml, net, .. }, recent, .. }| {
            let most = if IS_LONG { isize::MAX as usize } else { pml::EXPRESS_SEND_BYTES };
            // SAFETY: the caller's promise.
            let (data, to) = unsafe { recent.resolve(&message, most) }?;
            let tag = Tag(tag.try_into().ok()?);
            let envelope = || Envelope { context: recent.context, source: recent.rank, tag };
            // SAFETY: they are of one engine.
            unsafe {
                match IS_LONG {
                    true => pml.express_send_long(net, to, envelope(), data),
                    false => pml.express_send(net, to, envelope, data),
                }
            }
        },
    )
}

/// A tag of `None` is any.
///
/// # Safety
/// As for [`send`].
#[inline(always)]
pub unsafe fn start_receive(
    message: Message<impl Name<Type>, impl Name<Communicator>>,
    tag: Option<i32>,
) -> Option<Request> {
    engine::briefly(
        #[inline(always)]
        |engine| {
            // SAFETY: the caller's promise.
            let (into, from) = unsafe { engine.recent.resolve(&message, isize::MAX as usize) }?;
            let tag = tag_if_valid(tag)?;
            engine.note_receive(into.size())?;
            engine.link.pml.can_post(engine.recent.context).then_some(())?;
            let pattern = engine.pattern(message.peer, tag);
            Some(Request::message(engine.link.pml.express_post(from, pattern, into)))
        },
    )
}

/// # Safety
/// As for [`send`].
#[inline(always)]
pub unsafe fn receive(
    message: Message<impl Name<Type>, impl Name<Communicator>>,
    tag: Option<i32>,
) -> Option<Status> {
    engine::briefly(
        #[inline(always)]
        |engine| {
            // SAFETY: the caller's promise.
            let (into, from) = unsafe { engine.recent.resolve(&message, MOST_RECEIVED_BYTES) }?;
            engine.receive_at_once(
                from,
                engine.pattern(message.peer, tag_if_valid(tag)?),
                into,
                false,
            )
        },
    )
}

/// After `None`, the general form goes on from where this has stopped.
#[inline(always)]
pub fn barrier(comm: impl Name<Communicator>, form: Form) -> Option<()> {
    engine::briefly(
        #[inline(always)]
        |engine| {
            engine.recent.recall_comm(comm)?;
            // SAFETY: it has just been recalled.
            engine.relay(unsafe { engine.recent.comm() }, None, form)
        },
    )
}

/// As [`barrier`]. In place there is no `input`.
///
/// # Safety
/// Both buffers' items are valid.
#[inline(always)]
pub unsafe fn allreduce(
    (input, output): (Option<*mut u8>, *mut u8),
    (count, datatype): (isize, impl Name<Type>),
    op: impl Name<Operator>,
    comm: impl Name<Communicator>,
    form: Form,
) -> Option<()> {
    (count > 0 && input != Some(output)).then_some(())?;
    engine::briefly(
        #[inline(always)]
        |engine| {
            let recent = &mut engine.recent;
            recent.recall_type(datatype)?;
            recent.recall_comm(comm)?;
            // SAFETY: the caller's promise.
            let items = |base| unsafe { recent.items(base, count, coll::RELAY_BYTES) };
            let (input, output) = (items(input.unwrap_or(output))?, items(output)?);
            let kernel = recent.recall_kernel(op, datatype)?;
            // SAFETY: it has just been recalled.
            let comm = unsafe { recent.comm() };
            engine.relay(comm, Some(Vectors { input, output, kernel }), form)
        },
    )
}

/// `None`, which is any tag, is valid.
#[inline(always)]
fn tag_if_valid(tag: Option<i32>) -> Option<Option<Tag>> {
    tag.map(|tag| tag.try_into().map(Tag)).transpose().ok()
}

impl Engine {
    /// For a member of the recent communicator.
    #[inline(always)]
    fn pattern(&self, from: i32, tag: Option<Tag>) -> Pattern {
        Pattern::new(self.recent.context, Some(Rank(from as u32)), tag)
    }

    #[inline(always)]
    pub(crate) fn receive_at_once(
        &mut self,
        from: Process,
        pattern: Pattern,
        into: Plain,
        is_shared: bool,
    ) -> Option<Status> {
        let mut vigil = self.vigil(Wait::Spin)?;
        vigil.has_slow_peer = is_shared && base::cores::has_short_pauses();
        vigil.note_room(into.size());
        let Link { pml, net, .. } = &mut self.link;
        // SAFETY: they are of one engine.
        let (envelope, len) = unsafe { pml.express_receive(net, from, pattern, (into, 0), vigil) }?;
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

/// A test that finds nothing: there are requests, all are sends or receives that have yet to
/// complete, and nothing has arrived. A request of `None` is invalid.
#[inline(always)]
pub fn test_in_vain(requests: impl Iterator<Item = Option<Request>>) -> Option<()> {
    engine::briefly(
        #[inline(always)]
        |engine| {
            let mut has_any = false;
            for request in requests {
                has_any = true;
                engine.link.pml.is_running(request?.message_id()).then_some(())?;
            }
            has_any.then(|| engine.skip_idle_turn())?
        },
    )
}
