//! Sessions, and communicators made from groups.

use std::ffi::CStr;

use mpi_core::errhandler::{Blame, Errhandler, Slot};
use mpi_core::session::{PROCESS_SETS, Session};
use mpi_core::{Group, Info, buffered};

use super::buffers;
use super::groups::give_group;
use super::prelude::*;

/// For a call that makes an object of kind `K`, and whose errors go to the handler that it is given
/// for that object. Its other arguments are therefore decoded in `make`.
fn under<K: Kind>(
    handler: &Object<Errhandler>,
    make: impl FnOnce(Slot) -> Result<()>,
) -> Result<(), Failure> {
    handler.check_serves::<K>()?;
    mpi_core::failure::note_handler::<K>(handler);
    let blame = || Some(Blame { handler: handler.share(), index: None, is_default: false });
    make(Slot::with(handler)).map_err(|error| Failure::new(error, blame()))
}

pub fn session_init(
    info: Handle<Info>,
    handler: Handle<Errhandler>,
    new: Result<Out<Handle<Session>>>,
) -> Result<(), Failure> {
    crate::abi::check_alone()?;
    under::<Session>(handler.get()?, |slot| new?.export(&*Session::init(&info.hints()?, slot)?))
}

pub fn session_finalize(handle: Out<Handle<Session>>) -> Result<(), Failure> {
    let session = handle.get().get()?.share();
    handle.release()?;
    session
        .finalize()
        .map_err(|error| Failure::new(error, Some(Blame { index: None, ..session.blame() })))
}

pub fn session_get_info(session: &Object<Session>, info: Out<Handle<Info>>) -> Result<()> {
    info.create(Info::new(session.hints()))
}

/// A session's hints are settled when it starts, and hints may be ignored.
pub fn session_set_info(_: &Object<Session>, _: Hints) -> Result<()> {
    Ok(())
}

pub fn session_get_num_psets(_: &Object<Session>, _: Hints, count: Out<c_int>) -> Result<()> {
    count.give_number(PROCESS_SETS.len())
}

pub fn session_get_nth_pset(
    _: &Object<Session>,
    _: Hints,
    n: c_int,
    capacity: Out<c_int>,
    name: Text,
) -> Result<()> {
    let Some(found) = PROCESS_SETS.get(n as usize) else {
        fail!(Arg, "there is no process set {n} among {}", PROCESS_SETS.len());
    };
    name.write(found, non_negative(capacity.get(), "pset_len", Class::Arg)?)?;
    capacity.give_number(found.len() + 1)
}

pub fn session_get_pset_info(
    session: &Object<Session>,
    name: String,
    info: Out<Handle<Info>>,
) -> Result<()> {
    info.create(Info::new(Hints::from_iter([("mpi_size", session.group(&name)?.size())])))
}

pub fn group_from_session_pset(
    session: &Object<Session>,
    name: String,
    new: Out<Handle<Group>>,
) -> Result<()> {
    give_group(new, session.group(&name)?)
}

fn string_tag(tag: &CStr) -> Result<&[u8]> {
    if tag.count_bytes() > MPI_MAX_STRINGTAG_LEN as usize {
        fail!(
            Arg,
            "stringtag has {} bytes; MPI_MAX_STRINGTAG_LEN is {MPI_MAX_STRINGTAG_LEN}",
            tag.count_bytes()
        );
    }
    Ok(tag.to_bytes())
}

pub fn comm_create_from_group(
    group: Handle<Group>,
    tag: Text,
    info: Handle<Info>,
    handler: &Object<Errhandler>,
    new: Result<Out<Handle<Communicator>>>,
) -> Result<(), Failure> {
    under::<Communicator>(handler, |slot| {
        let (new, hints, tag) = (new?, info.hints()?, string_tag(tag.read("stringtag")?)?);
        let comm = Communicator::from_group(group.get()?, tag, slot)?;
        new.create_if(comm.inspect(|comm| comm.set_hints(&hints)))
    })
}

pub fn intercomm_create_from_groups(
    local: Handle<Group>,
    leader: Peer,
    remote: Handle<Group>,
    remote_leader: c_int,
    tag: Text,
    info: Handle<Info>,
    handler: &Object<Errhandler>,
    new: Result<Out<Handle<Communicator>>>,
) -> Result<(), Failure> {
    under::<Communicator>(handler, |slot| {
        let (new, hints, tag) = (new?, info.hints()?, string_tag(tag.read("stringtag")?)?);
        // The standard makes the call a local one if either group is MPI_GROUP_EMPTY.
        if local.get()?.size() == 0 || remote.get().is_ok_and(|remote| remote.size() == 0) {
            return new.create_if(None);
        }
        let remote = || Ok((Group::clone(remote.get()?), remote_leader.into()));
        let comm = Communicator::from_groups(local.get()?, leader, remote, tag, slot)?;
        comm.set_hints(&hints);
        new.create(comm)
    })
}

pub fn session_attach_buffer(
    session: &Object<Session>,
    buffer: Address,
    size: impl Int,
) -> Result<()> {
    buffers::attach(session.place(), buffer, size)
}

pub fn session_detach_buffer(
    session: &Object<Session>,
    buffer: Out<usize>,
    size: Out<impl Int>,
) -> Result<()> {
    buffers::detach(session.place(), buffer, size)
}

pub fn session_flush_buffer(session: &Object<Session>) -> Result<()> {
    buffers::flush(session.place())
}

pub fn session_iflush_buffer(session: &Object<Session>, request: NewRequest) -> Result<()> {
    request.give(buffered::start_flush(session.place())?)
}
