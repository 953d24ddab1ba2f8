//! What an export with the flag `express` tries before it decodes anything. See
//! [`mpi_core::express`]. Each function has the name of the body that it stands before, and an `i`
//! in front for a collective's non-blocking form.

use std::ffi::c_int;

use coll::Form;
use mpi_core::express::{self, Message};
use mpi_core::op::Operator;
use mpi_core::request::Request;
use mpi_core::types::Type;
use mpi_core::{Communicator, lifecycle};

use crate::abi::CStatus;
use crate::abi::constants::{MPI_UNDEFINED, named};
use crate::args::{Address, Count, Handle, Int, Out, PeerArg, StatusOut, TagArg};

#[inline(always)]
fn message(
    (buf, count, datatype): (Address, Count<impl Int>, Handle<Type>),
    peer: PeerArg,
    comm: Handle<Communicator>,
) -> Message<Handle<Type>, Handle<Communicator>> {
    // `MPI_IN_PLACE` is in the first page or the last, where no buffer is usual.
    const _: () = assert!(named("MPI_IN_PLACE").unsigned_abs() < 4096);
    Message { base: buf.pointer(), count: count.0.wide() as isize, datatype, peer: peer.0, comm }
}

/// # Safety
/// All are the program's arguments.
#[inline(always)]
pub unsafe fn send<const IS_LONG: bool>(
    buf: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    to: PeerArg,
    tag: TagArg,
    comm: Handle<Communicator>,
) -> Option<()> {
    // SAFETY: the caller's promise.
    unsafe { express::send::<IS_LONG>(message((buf, count, datatype), to, comm), tag.0) }
}

/// # Safety
/// As for [`send`].
#[inline(always)]
pub unsafe fn isend<const IS_LONG: bool>(
    buf: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    to: PeerArg,
    tag: TagArg,
    comm: Handle<Communicator>,
    request: *mut Handle<Request>,
) -> Option<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let request = Out::if_given(request)?;
        send::<IS_LONG>(buf, count, datatype, to, tag, comm)
            .map(|()| request.set(Request::DONE.into()))
    }
}

/// # Safety
/// As for [`send`].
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
    let (message, status) =
        (message((buf, count, datatype), from, comm), StatusOut::if_valid(status)?);
    // SAFETY: the caller's promise.
    unsafe { express::receive(message, tag.get()) }.map(|received| status.set(received))
}

/// # Safety
/// As for [`send`].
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
    let message = message((buf, count, datatype), from, comm);
    // SAFETY: the caller's promise.
    unsafe {
        let request = Out::if_given(request)?;
        express::start_receive(message, tag.get()).map(|new| request.set(new.into()))
    }
}

/// # Safety
/// As for [`send`].
#[inline(always)]
pub unsafe fn wait(request: *mut Handle<Request>, status: *mut CStatus) -> Option<()> {
    // SAFETY: the caller's promise.
    let (request, status) = (unsafe { Out::if_given(request) }?, StatusOut::if_valid(status)?);
    lifecycle::is_running().then_some(())?;
    status.set(express::complete(request.get().if_valid()?)?);
    request.set(Handle::null());
    Some(())
}

/// # Safety
/// As for [`send`].
#[inline(always)]
pub unsafe fn test(
    request: *mut Handle<Request>,
    flag: *mut c_int,
    status: *mut CStatus,
) -> Option<()> {
    // SAFETY: the caller's promise.
    let (request, flag) = unsafe { (Out::if_given(request)?, Out::if_given(flag)?) };
    StatusOut::if_valid(status).filter(|_| lifecycle::is_running())?;
    express::test_in_vain([request.get().if_valid()].into_iter()).map(|()| flag.set(0))
}

/// # Safety
/// As for [`send`].
#[inline(always)]
pub unsafe fn testany(
    count: Count<c_int>,
    requests: *mut Handle<Request>,
    index: *mut c_int,
    flag: *mut c_int,
    status: *mut CStatus,
) -> Option<()> {
    let count = usize::try_from(count.0).ok().filter(|_| !requests.is_null())?;
    StatusOut::if_valid(status).filter(|_| lifecycle::is_running())?;
    // SAFETY: the caller's promise.
    let (requests, index, flag) = unsafe {
        (std::slice::from_raw_parts(requests, count), Out::if_given(index)?, Out::if_given(flag)?)
    };
    let active = requests.iter().filter(|handle| !handle.is_null());
    express::test_in_vain(active.map(|handle| handle.if_valid()))?;
    index.set(MPI_UNDEFINED);
    flag.set(0);
    Some(())
}

/// # Safety
/// As for [`send`].
#[inline(always)]
pub unsafe fn barrier(comm: Handle<Communicator>) -> Option<()> {
    express::barrier(comm, Form::Blocking)
}

/// # Safety
/// As for [`send`].
#[inline(always)]
pub unsafe fn ibarrier(comm: Handle<Communicator>, request: *mut Handle<Request>) -> Option<()> {
    // SAFETY: the caller's promise.
    let request = unsafe { Out::if_given(request) }?;
    express::barrier(comm, Form::Background).map(|()| request.set(Request::DONE.into()))
}

#[inline(always)]
fn buffers(sendbuf: Address, recvbuf: Address) -> (Option<*mut u8>, *mut u8) {
    ((!sendbuf.is_in_place()).then(|| sendbuf.pointer()), recvbuf.pointer())
}

/// # Safety
/// As for [`send`].
#[inline(always)]
pub unsafe fn allreduce(
    sendbuf: Address,
    recvbuf: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    op: Handle<Operator>,
    comm: Handle<Communicator>,
) -> Option<()> {
    let items = (count.0.wide() as isize, datatype);
    // SAFETY: the caller's promise.
    unsafe { express::allreduce(buffers(sendbuf, recvbuf), items, op, comm, Form::Blocking) }
}

/// # Safety
/// As for [`send`].
#[inline(always)]
pub unsafe fn iallreduce(
    sendbuf: Address,
    recvbuf: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    op: Handle<Operator>,
    comm: Handle<Communicator>,
    request: *mut Handle<Request>,
) -> Option<()> {
    let items = (count.0.wide() as isize, datatype);
    // SAFETY: the caller's promise.
    unsafe {
        let request = Out::if_given(request)?;
        express::allreduce(buffers(sendbuf, recvbuf), items, op, comm, Form::Background)
            .map(|()| request.set(Request::DONE.into()))
    }
}
