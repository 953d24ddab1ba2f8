//! Reading and writing files. Arguments are decoded late, so that a rank with a bad one still takes
//! part in a collective call.

use mpi_io::Company::{Alone, Together};
use mpi_io::Direction::{Read, Write};
use mpi_io::Place::{Individual, Offset, Shared};
use mpi_io::{Access, File, Items};

use super::prelude::*;

fn items(address: Address, count: Count<impl Int>, datatype: Handle<Type>) -> Result<Items> {
    let (count, datatype) = (count.get()?, datatype.get()?);
    let buffer = address.items(count, datatype)?;
    Ok(Items {
        address: address.pointer().expose_provenance(),
        count,
        datatype: datatype.share(),
        buffer,
    })
}

/// The access, unless there is nowhere to put its result.
fn given<T>(access: Access, result: &Result<T>) -> Access {
    Access { items: result.as_ref().map_err(Clone::clone).and(access.items), ..access }
}

fn blocking(file: &Object<File>, access: Access, out: Result<StatusOut>) -> Result<()> {
    let outcome = file.access(given(access, &out));
    out?.set(*outcome.as_ref().unwrap_or(&mpi_core::Status::EMPTY));
    outcome.map(drop)
}

fn immediate(file: &Object<File>, access: Access, out: Result<NewRequest>) -> Result<()> {
    let request = File::start(file, given(access, &out));
    out?.give(request.as_ref().map_or(Handle::null(), |&request| request.into()))?;
    request.map(drop)
}

/// Each line is one kind of access, with the names of its blocking, immediate and split forms.
macro_rules! accesses {
    ($($direction:ident $company:ident $place:ident $offset:tt: $blocking:ident
        $(, immediate $immediate:ident)? $(, split $begin:ident)?;)*) => {$(
        accesses!(@ $blocking $direction $company $place $offset blocking, out: StatusOut);
        $(accesses!(@ $immediate $direction $company $place $offset immediate, out: NewRequest);)?
        $(accesses!(@ $begin $direction $company $place $offset File::begin);)?
    )*};
    (@ $name:ident $direction:ident $company:ident $place:ident ($($offset:ident)?) $form:path
        $(, $out:ident: $result:ty)?) => {
        pub fn $name(
            file: &Object<File>,
            $($offset: i64,)?
            address: Address,
            count: Count<impl Int>,
            datatype: Handle<Type>,
            $($out: Result<$result>,)?
        ) -> Result<()> {
            let (place, items) = ($place$(($offset))?, items(address, count, datatype));
            let access = Access { direction: $direction, place, company: $company, items };
            $form(file, access $(, $out)?)
        }
    };
}

accesses! {
    Read Alone Offset(at): file_read_at, immediate file_iread_at;
    Write Alone Offset(at): file_write_at, immediate file_iwrite_at;
    Read Together Offset(at): file_read_at_all, immediate file_iread_at_all,
        split file_read_at_all_begin;
    Write Together Offset(at): file_write_at_all, immediate file_iwrite_at_all,
        split file_write_at_all_begin;
    Read Alone Individual(): file_read, immediate file_iread;
    Write Alone Individual(): file_write, immediate file_iwrite;
    Read Together Individual(): file_read_all, immediate file_iread_all,
        split file_read_all_begin;
    Write Together Individual(): file_write_all, immediate file_iwrite_all,
        split file_write_all_begin;
    Read Alone Shared(): file_read_shared, immediate file_iread_shared;
    Write Alone Shared(): file_write_shared, immediate file_iwrite_shared;
    Read Together Shared(): file_read_ordered, split file_read_ordered_begin;
    Write Together Shared(): file_write_ordered, split file_write_ordered_begin;
}

pub fn end_read(file: &Object<File>, _: Address, out: StatusOut) -> Result<()> {
    file.end(Read).map(|status| out.set(status))
}

pub fn end_write(file: &Object<File>, _: Address, out: StatusOut) -> Result<()> {
    file.end(Write).map(|status| out.set(status))
}
