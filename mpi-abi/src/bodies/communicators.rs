//! Communicators.

use mpi_core::buffered::{self, Place};
use mpi_core::{Group, Info, p2p};

use super::groups::{give_group, likeness_number};
use super::prelude::*;

type New = Out<Handle<Communicator>>;

/// What the standard's hardware splits call a host.
pub const HOST_RESOURCE: &str = "mpi_shared_memory";

pub fn comm_size(comm: &Comm, size: Out<c_int>) -> Result<()> {
    size.give(comm.size() as c_int)
}

pub fn comm_rank(comm: &Comm, rank: Out<c_int>) -> Result<()> {
    rank.give(comm.rank().0 as c_int)
}

pub fn comm_group(comm: &Comm, group: Out<Handle<Group>>) -> Result<()> {
    give_group(group, comm.group().clone())
}

pub fn comm_compare(first: &Comm, second: &Comm, result: Out<c_int>) -> Result<()> {
    result.give(likeness_number(first.compare(second)))
}

pub fn comm_test_inter(comm: &Comm, flag: Out<c_int>) -> Result<()> {
    flag.give(comm.is_inter())
}

pub fn comm_remote_size(comm: &Comm, size: Out<c_int>) -> Result<()> {
    size.give_number(comm.remote_group()?.size())
}

pub fn comm_remote_group(comm: &Comm, group: Out<Handle<Group>>) -> Result<()> {
    give_group(group, comm.remote_group()?.clone())
}

pub fn comm_dup(comm: &Comm, new: New) -> Result<()> {
    comm_dup_with_info(comm, Hints::default(), new)
}

pub fn comm_dup_with_info(comm: &Comm, hints: Hints, new: New) -> Result<()> {
    let duplicate = comm.duplicate().inspect_err(|_| new.set(Handle::null()))?;
    duplicate.set_hints(&hints);
    new.export(&duplicate)
}

pub fn comm_idup(comm: &Comm, new: New, request: NewRequest) -> Result<()> {
    comm_idup_with_info(comm, Hints::default(), new, request)
}

/// Duplicating takes no message, so there is nothing to wait for.
pub fn comm_idup_with_info(comm: &Comm, hints: Hints, new: New, request: NewRequest) -> Result<()> {
    comm_dup_with_info(comm, hints, new)?;
    request.give(Request::DONE)
}

pub fn comm_create(comm: &Comm, group: &Object<Group>, new: New) -> Result<()> {
    new.create_if(comm.create(group)?)
}

pub fn comm_create_group(comm: &Comm, group: &Object<Group>, tag: Tag, new: New) -> Result<()> {
    new.create_if(comm.create_group(group, p2p::check_tag(tag)?.0)?)
}

pub fn comm_split(comm: &Comm, colour: c_int, key: c_int, new: New) -> Result<()> {
    let colour =
        (colour != MPI_UNDEFINED).then(|| non_negative(colour, "color", Class::Arg)).transpose()?;
    new.create_if(comm.split(colour.map(|colour| colour as u32), key)?)
}

/// The host is the only hardware that Keel tells apart. A split by anything else gives
/// `MPI_COMM_NULL`, as the standard says.
pub fn comm_split_type(comm: &Comm, kind: c_int, key: c_int, hints: Hints, new: New) -> Result<()> {
    if let Some(name) = hints.get("mpi_pset_name").filter(|_| kind == MPI_COMM_TYPE_RESOURCE_GUIDED)
    {
        return new.create_if(comm.split_by_process_set(name, key)?);
    }
    let by_host = match kind {
        MPI_UNDEFINED => false,
        MPI_COMM_TYPE_SHARED | MPI_COMM_TYPE_HW_UNGUIDED => true,
        MPI_COMM_TYPE_HW_GUIDED | MPI_COMM_TYPE_RESOURCE_GUIDED => {
            hints.get("mpi_hw_resource_type") == Some(HOST_RESOURCE)
        }
        _ => fail!(Arg, "split_type {kind} is no MPI_COMM_TYPE_ constant"),
    };
    let child = comm.split_by_host(by_host, key)?;
    // An unguided split must be a real one, so that repeating it comes to an end.
    new.create_if(
        child.filter(|child| kind != MPI_COMM_TYPE_HW_UNGUIDED || child.size() < comm.size()),
    )
}

pub fn intercomm_create(
    comm: &Comm,
    leader: Peer,
    bridge: Handle<Communicator>,
    remote_leader: Peer,
    tag: Tag,
    new: New,
) -> Result<()> {
    new.create(
        comm.create_inter(leader, || Ok((&**bridge.get()?, remote_leader, p2p::check_tag(tag)?)))?,
    )
}

pub fn intercomm_merge(comm: &Comm, high: c_int, new: New) -> Result<()> {
    new.create(comm.merge(high != 0)?)
}

pub fn comm_free(handle: New) -> Result<()> {
    let comm = handle.get().get()?.share();
    comm.free()?;
    comm.retire();
    buffered::detach(Place::Comm(&comm));
    handle.give(Handle::null())
}

pub fn comm_set_name(comm: &Comm, name: String) -> Result<()> {
    *comm.name.lock() = name;
    Ok(())
}

pub fn comm_get_name(comm: Handle<Communicator>, name: Text, length: Out<c_int>) -> Result<()> {
    name.give(&comm.name(|comm| &comm.name)?, MPI_MAX_OBJECT_NAME, length)
}

pub fn comm_set_info(comm: &Comm, hints: Hints) -> Result<()> {
    comm.set_hints(&hints);
    Ok(())
}

pub fn comm_get_info(comm: &Comm, info: Out<Handle<Info>>) -> Result<()> {
    info.create(Info::new(comm.hints()))
}
