//! User-level failure mitigation, which MPICH and Open MPI have as an extension.

use mpi_core::Group;
use mpi_core::engine::Patience::Wait;
use mpi_core::request::{self, Consume};

use super::groups::give_group;
use super::prelude::*;

type New = Out<Handle<Communicator>>;

/// A result that is given when a request completes.
struct Later<T>(Out<T>);

// SAFETY: the program keeps the place for as long as the request, whichever thread completes it.
unsafe impl<T> Send for Later<T> {}

impl<T> Later<T> {
    fn place(self) -> Out<T> {
        self.0
    }
}

pub fn revoke(comm: &Comm) -> Result<()> {
    comm.revoke();
    Ok(())
}

pub fn is_revoked(comm: &Comm, flag: Out<c_int>) -> Result<()> {
    flag.give(comm.is_revoked())
}

pub fn get_failed(comm: &Comm, group: Out<Handle<Group>>) -> Result<()> {
    give_group(group, comm.failed())
}

pub fn ack_failed(comm: &Comm, count: c_int, acknowledged: Out<c_int>) -> Result<()> {
    let count = non_negative(count, "num_to_ack", Class::Arg)?;
    acknowledged.give_number(comm.acknowledge(count).size())
}

pub fn failure_ack(comm: &Comm) -> Result<()> {
    comm.acknowledge(usize::MAX);
    Ok(())
}

pub fn failure_get_acked(comm: &Comm, group: Out<Handle<Group>>) -> Result<()> {
    give_group(group, comm.acknowledge(0))
}

fn start_agreeing(comm: &Comm, flag: Out<c_int>) -> Result<Request> {
    let (given, flag) = (flag.get(), Later(flag));
    comm.agree(given as u32, move |agreed| flag.place().set(agreed as c_int))
}

fn start_shrinking(comm: &Comm, new: New) -> Result<Request> {
    new.set(Handle::null());
    let new = Later(new);
    comm.shrink(move |survivors| new.place().create(survivors))
}

fn finish(request: Request) -> Result<(), Failure> {
    request::one(request, Wait, Consume::Yes)?.and_then(|done| done.failure).map_or(Ok(()), Err)
}

pub fn agree(comm: &Comm, flag: Out<c_int>) -> Result<(), Failure> {
    finish(start_agreeing(comm, flag)?)
}

pub fn iagree(comm: &Comm, flag: Out<c_int>, request: NewRequest) -> Result<()> {
    request.give(start_agreeing(comm, flag)?)
}

pub fn shrink(comm: &Comm, new: New) -> Result<(), Failure> {
    finish(start_shrinking(comm, new)?)
}

pub fn ishrink(comm: &Comm, new: New, request: NewRequest) -> Result<()> {
    request.give(start_shrinking(comm, new)?)
}
