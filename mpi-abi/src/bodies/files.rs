//! Opening and closing files, their views and their pointers. The collective calls decode their
//! arguments late, so that a rank with a bad one still takes part.

use std::ffi::CStr;

use mpi_core::errhandler::Handled;
use mpi_core::types::Origin;
use mpi_core::{Group, Info};
use mpi_io::{Displacement, File, Mode, Representation, View, Whence};

use super::datatypes::is_found;
use super::file_layout::in_file;
use super::groups::give_group;
use super::prelude::*;

type Open = Object<File>;

/// The bits of an access mode other than those that say which way data may go.
fn flags(mode: &mut Mode) -> [(c_int, &mut bool); 6] {
    [
        (MPI_MODE_CREATE, &mut mode.create),
        (MPI_MODE_EXCL, &mut mode.exclusive),
        (MPI_MODE_DELETE_ON_CLOSE, &mut mode.delete_on_close),
        (MPI_MODE_UNIQUE_OPEN, &mut mode.unique_open),
        (MPI_MODE_SEQUENTIAL, &mut mode.sequential),
        (MPI_MODE_APPEND, &mut mode.append),
    ]
}

fn mode_of(bits: c_int) -> Result<Mode> {
    let (mut mode, mut rest) = (Mode::default(), bits);
    for (bit, flag) in flags(&mut mode) {
        (*flag, rest) = (bits & bit != 0, rest & !bit);
    }
    match rest {
        MPI_MODE_RDONLY => Ok(Mode { read: true, ..mode }),
        MPI_MODE_WRONLY => Ok(Mode { write: true, ..mode }),
        MPI_MODE_RDWR => Ok(Mode { read: true, write: true, ..mode }),
        _ => fail!(
            Amode,
            "amode is {bits}; it must have one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and \
             MPI_MODE_RDWR, and only modes of files"
        ),
    }
}

pub fn file_get_amode(file: &Open, bits: Out<c_int>) -> Result<()> {
    let mut mode = file.mode();
    let access = match (mode.read, mode.write) {
        (true, true) => MPI_MODE_RDWR,
        (true, false) => MPI_MODE_RDONLY,
        (false, _) => MPI_MODE_WRONLY,
    };
    bits.give(
        flags(&mut mode).iter().fold(access, |bits, (bit, set)| bits | (bit * c_int::from(**set))),
    )
}

pub fn file_open(
    comm: &Comm,
    name: Text,
    mode: c_int,
    info: Handle<Info>,
    new: Result<Out<Handle<File>>>,
) -> Result<()> {
    let arguments = || {
        new.as_ref().map_err(Clone::clone)?.set(Handle::null());
        Ok((name.read("filename")?.to_bytes(), mode_of(mode)?, info.hints()?))
    };
    let file = File::open(comm, arguments())?;
    new?.create(file)
}

pub fn file_close(handle: Out<Handle<File>>) -> Result<(), Failure> {
    let file = handle.get().get()?;
    let (closed, blame) = (file.close(), file.errhandler().blame(None));
    handle.release()?;
    closed.map_err(|error| Failure::new(error, Some(blame)))
}

pub fn file_delete(name: &CStr, _: Hints) -> Result<()> {
    mpi_io::delete(name.to_bytes())
}

pub fn file_set_size(file: &Open, size: i64) -> Result<()> {
    file.resize(size)
}

pub fn file_preallocate(file: &Open, size: i64) -> Result<()> {
    file.preallocate(size)
}

pub fn file_get_size(file: &Open, size: Out<i64>) -> Result<()> {
    size.give_number(file.size()?)
}

pub fn file_get_group(file: &Open, group: Out<Handle<Group>>) -> Result<()> {
    give_group(group, file.group().clone())
}

pub fn file_set_info(file: &Open, info: Handle<Info>) -> Result<()> {
    file.set_hints(info.hints())
}

pub fn file_get_info(file: &Open, info: Out<Handle<Info>>) -> Result<()> {
    info.create(Info::new(file.hints()))
}

pub fn file_set_view(
    file: &Open,
    displacement: i64,
    etype: Handle<Type>,
    filetype: Handle<Type>,
    name: Text,
    info: Handle<Info>,
) -> Result<()> {
    const CURRENT: i64 = named("MPI_DISPLACEMENT_CURRENT");
    let arguments = || {
        let stored = Representation::named(&name.read("datarep")?.to_string_lossy())?;
        let lay_out = |each: &Datatype| in_file(each, &stored);
        let view =
            View::new(etype.get()?, filetype.get()?, stored.clone(), file.mode().write, lay_out)?;
        Ok((view, info.hints()?))
    };
    let displacement = match displacement {
        CURRENT => Displacement::Current,
        bytes => Displacement::Bytes(bytes),
    };
    file.set_view(displacement, arguments())
}

/// A predefined type as it is, and a committed duplicate of any other, with no attributes.
fn give_copy(datatype: &Datatype, out: Out<Handle<Type>>) -> Result<()> {
    if datatype.is_predefined() || is_found(datatype) {
        return out.give(Handle::of_index(datatype.index()));
    }
    let mut origin = Origin::default();
    (origin.combiner, origin.types) = (MPI_COMBINER_DUP, vec![datatype.share()]);
    let copy = Type::new(datatype.map.dup(), Some(origin));
    copy.commit();
    out.create(copy)
}

pub fn file_get_view(
    file: &Open,
    displacement: Out<i64>,
    etype: Out<Handle<Type>>,
    filetype: Out<Handle<Type>>,
    name: Text,
) -> Result<()> {
    let view = file.view();
    name.write(view.representation.name(), MPI_MAX_DATAREP_STRING as usize)?;
    displacement.give_number(view.displacement())?;
    give_copy(&view.etype, etype)?;
    give_copy(&view.filetype, filetype)
}

fn whence_of(whence: c_int) -> Result<Whence> {
    match whence {
        MPI_SEEK_SET => Ok(Whence::Start),
        MPI_SEEK_CUR => Ok(Whence::Current),
        MPI_SEEK_END => Ok(Whence::End),
        _ => fail!(Arg, "whence is {whence}; give MPI_SEEK_SET, MPI_SEEK_CUR or MPI_SEEK_END"),
    }
}

pub fn file_seek(file: &Open, offset: i64, whence: c_int) -> Result<()> {
    file.seek(offset, whence_of(whence)?)
}

pub fn file_get_position(file: &Open, offset: Out<i64>) -> Result<()> {
    offset.give_number(file.position()?)
}

pub fn file_get_byte_offset(file: &Open, offset: i64, bytes: Out<i64>) -> Result<()> {
    bytes.give_number(file.view().byte_offset(offset)?)
}

pub fn file_seek_shared(file: &Open, offset: i64, whence: c_int) -> Result<()> {
    file.seek_shared(offset, whence_of(whence))
}

pub fn file_get_position_shared(file: &Open, offset: Out<i64>) -> Result<()> {
    offset.give_number(file.shared_position()?)
}

pub fn file_get_type_extent(file: &Open, datatype: &Datatype, extent: Out<impl Int>) -> Result<()> {
    extent.give_number(in_file(datatype, &file.view().representation)?.extent())
}

pub fn file_set_atomicity(file: &Open, flag: c_int) -> Result<()> {
    file.set_atomic(flag != 0)
}

pub fn file_get_atomicity(file: &Open, flag: Out<c_int>) -> Result<()> {
    flag.give(file.is_atomic())
}

pub fn file_sync(file: &Open) -> Result<()> {
    file.sync()
}
