//! Sends, receives and probes.

use mpi_core::engine::Patience;
use mpi_core::p2p::{self, Claim, Received, SendMode, Transfer};
use mpi_core::request::{self, Consume, Life};

use super::prelude::*;

macro_rules! sends {
    ($($mode:ident: $blocking:ident, $immediate:ident, $persistent:ident;)*) => {$(
        #[inline(always)]
        pub fn $blocking(buf: Address, count: usize, datatype: &Datatype, to: Peer, tag: Tag, comm: &Comm) -> Result<()> {
            p2p::send(comm, comm.outgoing(to, tag, buf.items(count, datatype)?)?, SendMode::$mode)
        }

        #[inline(always)]
        pub fn $immediate(buf: Address, count: usize, datatype: &Datatype, to: Peer, tag: Tag, comm: &Comm, request: NewRequest) -> Result<()> {
            let message = comm.outgoing(to, tag, buf.items(count, datatype)?)?;
            request.give(p2p::start_send(comm, message, SendMode::$mode)?)
        }

        pub fn $persistent(buf: Address, count: usize, datatype: &Datatype, to: Peer, tag: Tag, comm: &Comm, request: NewRequest) -> Result<()> {
            let message = comm.outgoing(to, tag, buf.items(count, datatype)?)?;
            request.give(Transfer::send(comm, message, SendMode::$mode).submit(Life::Persistent)?)
        }
    )*};
}

sends! {
    Standard: send, isend, send_init;
    Synchronous: ssend, issend, ssend_init;
    Buffered: bsend, ibsend, bsend_init;
}

#[inline(always)]
fn give(status: StatusOut, (received, outcome): Received) -> Result<()> {
    status.set(received);
    outcome
}

#[inline(always)]
pub fn recv(
    buf: Address,
    count: usize,
    datatype: &Datatype,
    from: Peer,
    tag: Tag,
    comm: &Comm,
    status: StatusOut,
) -> Result<()> {
    give(status, p2p::receive(comm.incoming(from, tag, buf.items(count, datatype)?)?))
}

#[inline(always)]
pub fn irecv(
    buf: Address,
    count: usize,
    datatype: &Datatype,
    from: Peer,
    tag: Tag,
    comm: &Comm,
    request: NewRequest,
) -> Result<()> {
    request.give(p2p::start_receive(comm.incoming(from, tag, buf.items(count, datatype)?)?))
}

pub fn recv_init(
    buf: Address,
    count: usize,
    datatype: &Datatype,
    from: Peer,
    tag: Tag,
    comm: &Comm,
    request: NewRequest,
) -> Result<()> {
    let message = comm.incoming(from, tag, buf.items(count, datatype)?)?;
    request.give(Transfer::receive(comm, message).submit(Life::Persistent)?)
}

pub fn sendrecv(
    sendbuf: Address,
    sendcount: usize,
    sendtype: &Datatype,
    to: Peer,
    sendtag: Tag,
    recvbuf: Address,
    recvcount: usize,
    recvtype: &Datatype,
    from: Peer,
    recvtag: Tag,
    comm: &Comm,
    status: StatusOut,
) -> Result<()> {
    let outgoing = comm.outgoing(to, sendtag, sendbuf.items(sendcount, sendtype)?)?;
    let incoming = comm.incoming(from, recvtag, recvbuf.items(recvcount, recvtype)?)?;
    give(status, p2p::send_and_receive(comm, outgoing, incoming)?)
}

pub fn isendrecv(
    sendbuf: Address,
    sendcount: usize,
    sendtype: &Datatype,
    to: Peer,
    sendtag: Tag,
    recvbuf: Address,
    recvcount: usize,
    recvtype: &Datatype,
    from: Peer,
    recvtag: Tag,
    comm: &Comm,
    request: NewRequest,
) -> Result<()> {
    let outgoing = comm.outgoing(to, sendtag, sendbuf.items(sendcount, sendtype)?)?;
    let incoming = comm.incoming(from, recvtag, recvbuf.items(recvcount, recvtype)?)?;
    request.give(Transfer::both(comm, outgoing, incoming, Vec::new()).submit(Life::Once)?)
}

pub fn sendrecv_replace(
    buf: Address,
    count: usize,
    datatype: &Datatype,
    to: Peer,
    sendtag: Tag,
    from: Peer,
    recvtag: Tag,
    comm: &Comm,
    status: StatusOut,
) -> Result<()> {
    let data = buf.items(count, datatype)?;
    let (mut outgoing, incoming) =
        (comm.outgoing(to, sendtag, data.clone())?, comm.incoming(from, recvtag, data)?);
    let _copy = outgoing.as_mut().map(p2p::Outgoing::detach_from_buffer).transpose()?;
    give(status, p2p::send_and_receive(comm, outgoing, incoming)?)
}

pub fn isendrecv_replace(
    buf: Address,
    count: usize,
    datatype: &Datatype,
    to: Peer,
    sendtag: Tag,
    from: Peer,
    recvtag: Tag,
    comm: &Comm,
    request: NewRequest,
) -> Result<()> {
    let data = buf.items(count, datatype)?;
    let (mut outgoing, incoming) =
        (comm.outgoing(to, sendtag, data.clone())?, comm.incoming(from, recvtag, data)?);
    let copy = outgoing.as_mut().map(p2p::Outgoing::detach_from_buffer).transpose()?;
    request.give(
        Transfer::both(comm, outgoing, incoming, copy.unwrap_or_default()).submit(Life::Once)?,
    )
}

/// Says whether there was a message.
fn look(from: Peer, tag: Tag, comm: &Comm, status: StatusOut, patience: Patience) -> Result<bool> {
    Ok(p2p::probe(comm.wanted(from, tag)?, patience)?.map(|found| status.set(found)).is_some())
}

pub fn probe(from: Peer, tag: Tag, comm: &Comm, status: StatusOut) -> Result<()> {
    look(from, tag, comm, status, Patience::Wait).map(drop)
}

pub fn iprobe(
    from: Peer,
    tag: Tag,
    comm: &Comm,
    flag: Out<c_int>,
    status: StatusOut,
) -> Result<()> {
    flag.give(look(from, tag, comm, status, Patience::Test)?)
}

fn claim(
    from: Peer,
    tag: Tag,
    comm: &Comm,
    message: Out<Handle<Claim>>,
    status: StatusOut,
    patience: Patience,
) -> Result<bool> {
    let found = p2p::claim(comm.wanted(from, tag)?, patience)?;
    message.set(found.map_or(Handle::null(), |(claim, _)| claim.into()));
    Ok(found.map(|(_, found)| status.set(found)).is_some())
}

pub fn mprobe(
    from: Peer,
    tag: Tag,
    comm: &Comm,
    message: Out<Handle<Claim>>,
    status: StatusOut,
) -> Result<()> {
    claim(from, tag, comm, message, status, Patience::Wait).map(drop)
}

pub fn improbe(
    from: Peer,
    tag: Tag,
    comm: &Comm,
    flag: Out<c_int>,
    message: Out<Handle<Claim>>,
    status: StatusOut,
) -> Result<()> {
    flag.give(claim(from, tag, comm, message, status, Patience::Test)?)
}

fn receive_claimed(
    buf: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    message: Out<Handle<Claim>>,
) -> Result<Request, Failure> {
    let into = count.get().and_then(|count| buf.items(count, datatype.get()?));
    message.get().claim()?.start_receive(into).inspect(|_| message.set(Handle::null()))
}

pub fn mrecv(
    buf: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    message: Out<Handle<Claim>>,
    status: StatusOut,
) -> Result<(), Failure> {
    let request = receive_claimed(buf, count, datatype, message)?;
    let completion = request::one(request, Patience::Wait, Consume::Yes)?.expect("it waited");
    status.set(completion.status);
    completion.failure.map_or(Ok(()), Err)
}

pub fn imrecv(
    buf: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    message: Out<Handle<Claim>>,
    request: NewRequest,
) -> Result<(), Failure> {
    Ok(request.give(receive_claimed(buf, count, datatype, message)?)?)
}
