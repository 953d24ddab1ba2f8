//! Dynamic processes: spawning, ports and the name service.

use std::ffi::{CStr, OsStr, OsString};
use std::iter::repeat_n;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;

use mpi_core::Info;
use mpi_core::dynamic::{self, Attendance, Command, names};
use mpi_core::errhandler::Blame;

use super::prelude::*;

type New = Out<Handle<Communicator>>;

/// After an error the handle is `MPI_COMM_NULL`.
fn give(new: New, comm: Result<Communicator>) -> Result<()> {
    new.create(comm.inspect_err(|_| new.set(Handle::null()))?)
}

fn command(
    program: Text,
    arguments: TextList,
    most_ranks: c_int,
    info: Handle<Info>,
) -> Result<Command> {
    let os = |text: &CStr| OsString::from(OsStr::from_bytes(text.to_bytes()));
    Ok(Command {
        program: os(program.read("the command")?),
        arguments: arguments.iter().map(os).collect(),
        most_ranks: non_negative(most_ranks, "maxprocs", Class::Arg)? as u32,
        hints: info.hints()?,
    })
}

fn spawn(
    comm: &Comm,
    root: Peer,
    commands: impl FnOnce() -> Result<Vec<Command>>,
    new: New,
    codes: Array<c_int>,
) -> Result<()> {
    const _: () = assert!(named("MPI_ERRCODES_IGNORE") == 0);
    let of_command = |&Attendance { asked, started }: &Attendance| {
        repeat_n(MPI_SUCCESS, started).chain(repeat_n(MPI_ERR_SPAWN, asked - started))
    };
    let mut filled = Ok(());
    let children = comm.spawn(root, commands, |all| {
        if !codes.pointer().is_null() {
            filled = codes.fill(all.iter().flat_map(of_command).collect::<Vec<_>>().into_iter());
        }
    });
    give(new, children).and(filled)
}

pub fn comm_spawn(
    program: Text,
    arguments: TextList,
    most_ranks: c_int,
    info: Handle<Info>,
    root: Peer,
    comm: &Comm,
    new: New,
    codes: Array<c_int>,
) -> Result<()> {
    spawn(comm, root, || Ok(vec![command(program, arguments, most_ranks, info)?]), new, codes)
}

pub fn comm_spawn_multiple(
    count: c_int,
    programs: Array<Text>,
    arguments: Array<*const Text>,
    most_ranks: Array<c_int>,
    infos: Array<Handle<Info>>,
    root: Peer,
    comm: &Comm,
    new: New,
    codes: Array<c_int>,
) -> Result<()> {
    let commands = || {
        let count = non_negative(count, "count", Class::Arg)?;
        let (programs, most_ranks) = (programs.first(count)?, most_ranks.first(count)?);
        let (lists, infos) = (arguments.lists(count)?, infos.first(count)?);
        (0..count).map(|at| command(programs[at], lists[at], most_ranks[at], infos[at])).collect()
    };
    spawn(comm, root, commands, new, codes)
}

/// Every call gives the same handle.
pub fn comm_get_parent(parent: New) -> Result<()> {
    parent.give(dynamic::parents().map_or(Handle::null(), |comm| Handle::of_index(comm.index())))
}

pub fn open_port(_: Hints, name: Text) -> Result<()> {
    name.write("", 1)?;
    name.write(&dynamic::open_port()?, MPI_MAX_PORT_NAME as usize).map(drop)
}

pub fn close_port(name: String) -> Result<()> {
    dynamic::close_port(&name)
}

/// The arguments that matter only at the root.
fn port_and_hints(name: Text, info: Handle<Info>) -> Result<(String, Hints)> {
    Ok((name.read("port_name")?.to_string_lossy().into_owned(), info.hints()?))
}

pub fn comm_accept(
    name: Text,
    info: Handle<Info>,
    root: Peer,
    comm: &Comm,
    new: New,
) -> Result<()> {
    give(new, comm.accept(root, || port_and_hints(name, info)))
}

pub fn comm_connect(
    name: Text,
    info: Handle<Info>,
    root: Peer,
    comm: &Comm,
    new: New,
) -> Result<()> {
    give(new, comm.connect(root, || port_and_hints(name, info)))
}

pub fn comm_join(fd: c_int, new: New) -> Result<()> {
    non_negative(fd, "fd", Class::Arg)?;
    // SAFETY: the program keeps it open during the call, and if it is closed the system calls fail.
    give(new, Communicator::join_over(unsafe { BorrowedFd::borrow_raw(fd) }))
}

/// The handle goes even if a member has died.
pub fn comm_disconnect(handle: New) -> Result<(), Failure> {
    let comm = handle.get().get()?.share();
    comm.check_not_predefined()?;
    let settled = comm.settle();
    super::communicators::comm_free(handle)?;
    settled.map_err(|error| Failure::new(error, Some(Blame { index: None, ..comm.blame() })))
}

pub fn publish_name(service: &CStr, _: Hints, port: &CStr) -> Result<()> {
    if port.count_bytes() >= MPI_MAX_PORT_NAME as usize {
        fail!(
            Port,
            "the port name has {} bytes; MPI_MAX_PORT_NAME is {MPI_MAX_PORT_NAME}",
            port.count_bytes()
        );
    }
    names::publish(service.to_bytes(), port.to_bytes())
}

pub fn unpublish_name(service: &CStr, _: Hints, port: &CStr) -> Result<()> {
    names::unpublish(service.to_bytes(), port.to_bytes())
}

pub fn lookup_name(service: &CStr, _: Hints, port: Text) -> Result<()> {
    let found = names::look_up(service.to_bytes())?;
    port.write(&String::from_utf8_lossy(&found), MPI_MAX_PORT_NAME as usize).map(drop)
}
