//! What other languages' bindings need: handles as integers, statuses as arrays, and the ABI's
//! own description.

use std::sync::OnceLock;

use datatype::Basic;
use mpi_core::Info;

use super::prelude::*;

const STATUS_WORDS: usize = MPI_F_STATUS_SIZE as usize;

pub fn to_int<F: Family>(handle: Handle<F>) -> c_int {
    handle.to_int()
}

pub fn from_int<F: Family>(int: c_int) -> Handle<F> {
    Handle::from_int(int)
}

pub fn copy_status(from: &CStatus, to: &mut CStatus) -> Result<()> {
    *to = *from;
    Ok(())
}

pub fn status_c2f(from: &CStatus, to: Array<c_int>) -> Result<()> {
    // SAFETY: a status is this many integers.
    to.fill(unsafe { std::mem::transmute::<CStatus, [c_int; STATUS_WORDS]>(*from) }.into_iter())
}

pub fn status_f2c(from: Array<c_int>, to: &mut CStatus) -> Result<()> {
    let words = *from.first(STATUS_WORDS)?.as_array().expect("that many words");
    // SAFETY: a status is this many integers, of any value.
    *to = unsafe { std::mem::transmute::<[c_int; STATUS_WORDS], CStatus>(words) };
    Ok(())
}

pub fn abi_get_version(major: Out<c_int>, minor: Out<c_int>) -> Result<()> {
    major.set(Target::STANDARD_VERSION.0);
    minor.give(Target::STANDARD_VERSION.1)
}

pub fn abi_get_info(info: Out<Handle<Info>>) -> Result<()> {
    let sizes = [
        ("mpi_aint_size", Basic::Aint),
        ("mpi_count_size", Basic::Count),
        ("mpi_offset_size", Basic::Offset),
    ];
    info.create(Info::new(sizes.into_iter().map(|(key, basic)| (key, basic.size())).collect()))
}

/// The other ABIs' headers differ in which optional types they have, and the library cannot tell
/// which of them the program was compiled with.
const KNOWS_FORTRAN_TYPES: bool = Target::STANDARD_VERSION.0 > 0;

/// What a Fortran layer has said, where the library does not know.
static FORTRAN_INFO: OnceLock<Hints> = OnceLock::new();

/// Keel is built for gfortran's defaults, and has every optional Fortran type.
pub fn abi_get_fortran_info(info: Out<Handle<Info>>) -> Result<()> {
    if !KNOWS_FORTRAN_TYPES {
        return info.create_if(FORTRAN_INFO.get().cloned().map(Info::new));
    }
    let key = |basic: Basic, property| format!("{}_{property}", basic.name().to_lowercase());
    let sized = [Basic::Logical, Basic::Integer, Basic::Real, Basic::DoublePrecision];
    let mut hints: Hints =
        sized.into_iter().map(|basic| (key(basic, "size"), basic.size())).collect();
    let is_optional = |basic: &&Basic| {
        basic.name().starts_with("MPI_")
            && basic.name().ends_with(|last: char| last.is_ascii_digit())
    };
    for &basic in Basic::ALL.iter().filter(is_optional).chain(&[Basic::DoubleComplex]) {
        hints.set(&key(basic, "supported"), true);
    }
    info.create(Info::new(hints))
}

fn check_logical_size(size: c_int) -> Result<usize> {
    match size {
        1 | 2 | 4 | 8 | 16 => Ok(size as usize),
        _ => fail!(Arg, "no Fortran LOGICAL has {size} bytes"),
    }
}

pub fn abi_get_fortran_booleans(
    size: c_int,
    truth: Address,
    falsehood: Address,
    is_set: Out<c_int>,
) -> Result<()> {
    let size = check_logical_size(size)?;
    let lowest = if cfg!(target_endian = "little") { 0 } else { size - 1 };
    for (place, value) in [(truth, 1), (falsehood, 0)] {
        place.with_bytes(0, size, |bytes| {
            bytes.fill(0);
            bytes[lowest] = value;
        })?;
    }
    is_set.give(true)
}

/// The standard allows these to be set only in a library that was built without knowing them.
fn already_known() -> Result<()> {
    fail!(Abi, "Keel was built knowing Fortran's types, so they cannot be set")
}

pub fn abi_set_fortran_info(hints: Hints) -> Result<()> {
    if KNOWS_FORTRAN_TYPES {
        return already_known();
    }
    FORTRAN_INFO.set(hints).map_err(|_| error!(Abi, "the Fortran info has been set already"))
}

pub fn abi_set_fortran_booleans(size: c_int, _: Address, _: Address) -> Result<()> {
    check_logical_size(size).and_then(|_| already_known())
}
