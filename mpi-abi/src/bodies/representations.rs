//! Registering the program's own data representations.

use datatype::Basic;
use mpi_io::{Batch, Conversion, Registered, Representation};

use super::prelude::*;

fn converted(what: &str, code: c_int) -> Result<()> {
    outcome(what, code).map_err(|error| error!(Conversion, "{error}"))
}

pub fn register<N: Int>(
    name: String,
    read: ConversionFunction<N>,
    write: ConversionFunction<N>,
    extent: ExtentFunction,
    state: usize,
) -> Result<()> {
    let extent = required(extent, "dtype_file_extent_fn")?;
    let conversion = |function: ConversionFunction<N>| {
        let function = function?;
        Some(move |items, datatype, count, stored, position| {
            function(items, datatype, count, stored, position, state)
        })
    };
    register_with(name, [read, write].map(conversion), move |of, bytes| extent(of, bytes, state))
}

/// The callbacks take what C's do, but for the state.
pub fn register_with<N: Int, C>(
    name: String,
    conversions: [Option<C>; 2],
    extent: impl Fn(Handle<Type>, &mut isize) -> c_int + Send + Sync + 'static,
) -> Result<()>
where
    C: Fn(usize, Handle<Type>, N, *mut u8, i64) -> c_int + Send + Sync + 'static,
{
    if !(1..MPI_MAX_DATAREP_STRING as usize).contains(&name.len()) {
        fail!(Arg, "the name \"{name}\" must have from 1 to {} bytes", MPI_MAX_DATAREP_STRING - 1);
    }
    let extent = Box::new(move |basic: Basic| {
        let mut bytes = 0;
        converted("the extent function", extent(Handle::of_index(basic as u32), &mut bytes))?;
        match bytes {
            1.. => Ok(bytes as usize),
            _ if bytes == MPI_UNDEFINED as isize => {
                fail!(ValueTooLarge, "the extent of {} in the file is too large", basic.name())
            }
            _ => fail!(Conversion, "the extent function gave {bytes} for {}", basic.name()),
        }
    });
    let [read, write] = conversions.map(|function| -> Option<Conversion> {
        let function = function?;
        Some(Box::new(move |Batch { items, position, count, stored }| {
            let datatype = Handle::of_index(items.datatype.index());
            let count = N::narrow(count as i64).expect("a batch is small");
            let code =
                function(items.address, datatype, count, stored.as_mut_ptr(), position as i64);
            converted("the conversion function", code)
        }))
    });
    Representation::register(Registered { name, read, write, extent })
}
