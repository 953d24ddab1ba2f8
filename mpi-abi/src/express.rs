//! What an export with the flag `express` tries before it decodes anything. See
//! [`mpi_core::express`]. Each function has the name of the body that it stands before.

use datatype::Plain;
use mpi_core::request::Request;
use mpi_core::types::Type;
use mpi_core::{Comm, Communicator, express, lifecycle};

use crate::abi::CStatus;
use crate::args::{Address, Count, Handle, Int, Out, PeerArg, StatusOut, TagArg};

/// A message's buffer and communicator, if it has at most `most` bytes.
#[inline(always)]
fn message<'a>(
    (buf, count, datatype): (Address, Count<impl Int>, Handle<Type>),
    most: usize,
    comm: Handle<Communicator>,
) -> Option<(Plain, &'a Comm)> {
    let data = buf.plain_items(count.0.wide() as usize, datatype.peek()?)?;
    if data.size() > most || !lifecycle::is_running() {
        return None;
    }
    Some((data, comm.peek()?))
}

#[inline(always)]
pub fn send(
    buf: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    to: PeerArg,
    tag: TagArg,
    comm: Handle<Communicator>,
) -> Option<()> {
    let (data, comm) = message((buf, count, datatype), pml::EXPRESS_SEND_BYTES, comm)?;
    express::send(comm, to.0, tag.0, data)
}

/// # Safety
/// `request` is the program's argument.
#[inline(always)]
pub unsafe fn isend(
    buf: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    to: PeerArg,
    tag: TagArg,
    comm: Handle<Communicator>,
    request: *mut Handle<Request>,
) -> Option<()> {
    // SAFETY: the caller's promise.
    let request = unsafe { Out::if_given(request) }?;
    send(buf, count, datatype, to, tag, comm).map(|()| request.set(Request::DONE.into()))
}

/// # Safety
/// `status` is the program's argument.
#[inline(always)]
pub unsafe fn recv(
    buf: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    from: PeerArg,
    tag: TagArg,
    comm: Handle<Communicator>,
    status: *mut CStatus,
) -> Option<()> {
    let (into, comm) = message((buf, count, datatype), express::MOST_RECEIVED_BYTES, comm)?;
    let status = StatusOut::if_valid(status)?;
    express::receive(comm, from.0, tag.get(), into).map(|received| status.set(received))
}

/// # Safety
/// `request` is the program's argument.
#[inline(always)]
pub unsafe fn irecv(
    buf: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    from: PeerArg,
    tag: TagArg,
    comm: Handle<Communicator>,
    request: *mut Handle<Request>,
) -> Option<()> {
    // SAFETY: the caller's promise.
    let request = unsafe { Out::if_given(request) }?;
    let (into, comm) = message((buf, count, datatype), usize::MAX, comm)?;
    express::start_receive(comm, from.0, tag.get(), into).map(|new| request.set(new.into()))
}

/// # Safety
/// Both are the program's arguments.
#[inline(always)]
pub unsafe fn wait(request: *mut Handle<Request>, status: *mut CStatus) -> Option<()> {
    // SAFETY: the caller's promise.
    let (request, status) = (unsafe { Out::if_given(request) }?, StatusOut::if_valid(status)?);
    lifecycle::is_running().then_some(())?;
    status.set(express::complete(request.get().if_valid()?)?);
    request.set(Handle::null());
    Some(())
}
