//! Point-to-point operations on a communicator.
//!
//! Arguments are checked once, into an [`Outgoing`] or an [`Incoming`], which the blocking,
//! non-blocking and persistent forms then share. `None` stands for `MPI_PROC_NULL`.

mod probe;
mod transfer;

use base::{Class, Error, Process, Rank, Result, error};
use datatype::{Buffer, Plain};
use pml::{Envelope, Followed, Mode, Pattern, RequestId, Tag};
pub use probe::{Claim, claim, probe};
pub use transfer::Transfer;

use crate::collective::words;
use crate::comm::Plane;
use crate::engine::{self, Engine, Focus, Link, Wait};
use crate::request::Request;
use crate::{Communicator, Peer, Status};

/// A ready send is a standard one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendMode {
    Standard,
    Synchronous,
    Buffered,
}

#[derive(Clone)]
pub struct Outgoing {
    pub(crate) to: Process,
    pub(crate) envelope: Envelope,
    pub(crate) data: Buffer,
}

#[derive(Clone, Copy)]
pub struct Wanted {
    from: Option<Process>,
    pattern: Pattern,
}

#[derive(Clone)]
pub struct Incoming(pub Wanted, pub Buffer);

#[inline(always)]
pub fn check_tag(tag: Option<i32>) -> Result<Tag> {
    #[cold]
    fn bad(tag: Option<i32>) -> Error {
        let tag = tag.map_or("MPI_ANY_TAG".to_owned(), |tag| tag.to_string());
        error!(Tag, "tag {tag} is not allowed here; tags go from 0 to {}", Tag::MAX)
    }
    match tag {
        Some(tag @ 0..) => Ok(Tag(tag as u32)),
        _ => Err(bad(tag)),
    }
}

impl Communicator {
    #[inline(always)]
    pub fn outgoing(&self, to: Peer, tag: Option<i32>, data: Buffer) -> Result<Option<Outgoing>> {
        let tag = check_tag(tag)?;
        if to == Peer::Null {
            return self.check_in_force().map(|()| None);
        }
        let to = self.peers().process(self.check_peer(to, Class::Rank)?);
        let envelope =
            Envelope { context: self.id().plane(Plane::PointToPoint), source: self.rank(), tag };
        Ok(Some(Outgoing { to, envelope, data }))
    }

    #[inline(always)]
    pub fn wanted(&self, from: Peer, tag: Option<i32>) -> Result<Option<Wanted>> {
        let tag = if tag.is_some() { Some(check_tag(tag)?) } else { None };
        let source = match from {
            Peer::Null => return self.check_in_force().map(|()| None),
            Peer::Any => None,
            _ => Some(self.check_peer(from, Class::Rank)?),
        };
        let pattern = Pattern::new(self.id().plane(Plane::PointToPoint), source, tag);
        Ok(Some(Wanted { from: source.map(|rank| self.peers().process(rank)), pattern }))
    }

    #[inline(always)]
    pub fn incoming(&self, from: Peer, tag: Option<i32>, into: Buffer) -> Result<Option<Incoming>> {
        Ok(self.wanted(from, tag)?.map(|wanted| Incoming(wanted, into)))
    }
}

impl Link {
    #[inline(always)]
    pub(crate) fn would_starve(&self, message: Option<&Outgoing>) -> bool {
        message.is_some_and(|it| self.pml.would_starve(it.to, it.data.len()))
    }

    /// `None` if the send is complete already.
    #[inline(always)]
    fn send(
        &mut self,
        comm: &Communicator,
        message: Option<Outgoing>,
        mode: SendMode,
    ) -> Result<Option<RequestId>> {
        let Some(message) = message else { return Ok(None) };
        let mode = match mode {
            SendMode::Standard => Mode::Standard,
            SendMode::Synchronous => Mode::Synchronous,
            SendMode::Buffered => return self.send_buffered(comm, message).map(|()| None),
        };
        Ok(self.pml.send(&mut self.net, message.to, message.envelope, message.data, mode))
    }

    #[inline(always)]
    fn receive(&mut self, Incoming(wanted, into): Incoming) -> RequestId {
        self.pml.receive(&mut self.net, wanted.from, wanted.pattern, into)
    }

    /// The failure that keeps a receive from any source from being waited for, if there is one.
    #[inline(always)]
    pub(crate) fn hindrance(&self, id: RequestId) -> Option<Error> {
        let pattern = self.failures.has_any().then(|| self.pml.open_wildcard(id))??;
        self.unacknowledged(pattern.context())
    }

    #[inline(always)]
    fn give_up_wildcard(&mut self, id: RequestId) -> Option<pml::Status> {
        let cause = self.hindrance(id)?;
        self.pml.interrupt(&mut self.net, id, cause);
        self.pml.take(id)
    }
}

impl Engine {
    /// `None` if the send is complete already.
    #[inline(always)]
    fn send(
        &mut self,
        comm: &Communicator,
        message: Option<Outgoing>,
        mode: SendMode,
    ) -> Result<Option<RequestId>> {
        if self.link.would_starve(message.as_ref()) {
            self.look_for_credit();
        }
        self.link.send(comm, message, mode)
    }

    /// For a receive with much room and a named source. See [`pml::Pml::follow`].
    #[inline(always)]
    fn follow(&mut self, Incoming(wanted, into): &Incoming) -> Option<Followed> {
        let into = into.as_plain().filter(|plain| plain.size() >= btl::LONG_BYTES)?;
        let (from, mut vigil) = (wanted.from?, self.vigil(Wait::Spin)?);
        let Link { pml, net, .. } = &mut self.link;
        // SAFETY: they are of one engine.
        unsafe { pml.follow(net, from, wanted.pattern, into, || vigil.goes_on()) }
    }
}

/// A receive's status means something even when it failed by truncation.
pub type Received = (Status, Result<()>);

#[inline(always)]
fn wait(engine: &mut engine::Guard, id: RequestId) -> Received {
    let status = engine.wait_on(
        Focus::Message(id),
        #[inline(always)]
        |Engine { link, .. }| match link.pml.is_complete(id) {
            true => link.pml.take(id),
            false => link.give_up_wildcard(id),
        },
    );
    (Status::from(&status), status.error.map_or(Ok(()), Err))
}

#[inline(never)]
fn wait_for_send(engine: &mut engine::Guard, id: RequestId) -> Result<()> {
    wait(engine, id).1
}

// Each call first tries what is usual for a short message, in line and with everything in
// registers. The general form is a function of its own.

#[inline(always)]
fn send_at_once(message: &Option<Outgoing>, mode: SendMode) -> bool {
    let Some(Outgoing { to, envelope, data }) = message else { return false };
    let is_usual = |plain: &Plain| mode == SendMode::Standard && plain.size() < btl::LONG_BYTES;
    let Some(plain) = data.as_plain().filter(is_usual) else { return false };
    let mut engine = engine::lock();
    let Link { pml, net, .. } = &mut engine.link;
    let is_sent = pml.send_at_once(net, *to, *envelope, plain);
    engine.release();
    is_sent
}

/// A copy, so that the original need not be in memory for the sake of a call that is seldom made.
#[inline(always)]
fn moved(message: Option<Outgoing>) -> Option<Outgoing> {
    let Outgoing { to, envelope, data } = message?;
    Some(Outgoing { to, envelope, data })
}

#[inline(always)]
pub fn send(comm: &Communicator, message: Option<Outgoing>, mode: SendMode) -> Result<()> {
    #[inline(never)]
    fn in_full(comm: &Communicator, message: Option<Outgoing>, mode: SendMode) -> Result<()> {
        let mut engine = engine::lock();
        let request = engine.send(comm, message, mode)?;
        if mode != SendMode::Buffered {
            engine.flush();
        }
        request.map_or(Ok(()), |id| wait_for_send(&mut engine, id))
    }
    if send_at_once(&message, mode) { Ok(()) } else { in_full(comm, moved(message), mode) }
}

#[inline(always)]
pub fn start_send(
    comm: &Communicator,
    message: Option<Outgoing>,
    mode: SendMode,
) -> Result<Request> {
    #[inline(never)]
    fn in_full(comm: &Communicator, message: Option<Outgoing>, mode: SendMode) -> Result<Request> {
        Ok(engine::lock().send(comm, message, mode)?.map_or(Request::DONE, Request::message))
    }
    if send_at_once(&message, mode) {
        Ok(Request::DONE)
    } else {
        in_full(comm, moved(message), mode)
    }
}

#[inline(always)]
pub fn receive(message: Option<Incoming>) -> Received {
    #[inline(never)]
    fn in_full(message: Incoming) -> Received {
        let mut engine = engine::lock();
        let id = match engine.follow(&message) {
            Some(Followed::Whole(envelope, len)) => {
                engine.release();
                return (Status::of_message(envelope, len), Ok(()));
            }
            Some(Followed::Begun(id)) => id,
            None => engine.link.receive(message),
        };
        wait(&mut engine, id)
    }
    let Some(Incoming(wanted, into)) = message else { return (Status::NO_PEER, Ok(())) };
    if let Some(plain) = into.as_plain()
        && let Some(status) = engine::lock().catch(wanted.from, wanted.pattern, plain)
    {
        return (status, Ok(()));
    }
    in_full(Incoming(wanted, into))
}

#[inline(always)]
pub fn start_receive(message: Option<Incoming>) -> Request {
    let Some(message) = message else { return Request::NO_PEER };
    let (Incoming(Wanted { from, pattern }, into), mut engine) = (&message, engine::lock());
    let id = match engine.receive_to_spare_a_wake(*from, *pattern, into.as_plain()) {
        Some(id) => id,
        None => {
            let id = engine.link.receive(message);
            if !engine.link.pml.is_complete(id) {
                engine.poll_to_spare_a_wake();
            }
            id
        }
    };
    engine.release();
    Request::message(id)
}

#[inline(always)]
pub fn send_and_receive(
    comm: &Communicator,
    outgoing: Option<Outgoing>,
    incoming: Option<Incoming>,
) -> Result<Received> {
    let mut engine = engine::lock();
    let send = engine.send(comm, outgoing, SendMode::Standard)?;
    if let (None, Some(Incoming(wanted, into))) = (send, &incoming)
        && let (Some(from), Some(plain)) = (wanted.from, into.as_plain())
        && let Some(status) = engine.receive_short_at_once(from, wanted.pattern, plain)
    {
        return Ok((status, Ok(())));
    }
    let receive = incoming.map(|message| engine.link.receive(message));
    engine.flush();
    let sent = send.map_or(Ok(()), |id| wait_for_send(&mut engine, id));
    let (status, received) = receive.map_or((Status::NO_PEER, Ok(())), |id| wait(&mut engine, id));
    Ok((status, received.and(sent)))
}

impl Outgoing {
    /// Makes the message go from a copy, which must be kept until the send completes.
    pub fn detach_from_buffer(&mut self) -> Result<Vec<u8>> {
        let mut copy = self.data.to_vec()?;
        // SAFETY: moving the vector does not move its bytes, and the caller keeps it.
        self.data = unsafe { Buffer::contiguous(copy.as_mut_ptr(), copy.len()) };
        Ok(copy)
    }
}

/// Sends `words` to a peer and returns the words that the peer sends likewise.
pub fn swap_words(
    comm: &Communicator,
    plane: Plane,
    peer: Rank,
    tag: Tag,
    mine: &[i64],
) -> Result<Vec<i64>> {
    let (context, process) = (comm.id().plane(plane), comm.peers().process(peer));
    let swap = |ours: &[i64], theirs: &mut [i64]| {
        let outgoing = Outgoing {
            to: process,
            envelope: Envelope { context, source: comm.rank(), tag },
            data: words(ours),
        };
        let wanted =
            Wanted { from: Some(process), pattern: Pattern::new(context, Some(peer), Some(tag)) };
        send_and_receive(comm, Some(outgoing), Some(Incoming(wanted, words(&raw mut *theirs))))?.1
    };
    let mut len = [0];
    swap(&[mine.len() as i64], &mut len)?;
    let mut theirs = vec![0; len[0] as usize];
    swap(mine, &mut theirs)?;
    Ok(theirs)
}
