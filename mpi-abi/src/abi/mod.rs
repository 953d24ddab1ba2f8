//! What differs between the ABIs: handles, the status, a few special addresses, and constants.
//!
//! Handles are small integers in MPICH's ABI, addresses of exported objects in Open MPI's, and
//! small integers dressed as pointers in the standard one. All three have room for an index.

#[cfg_attr(abi = "mpich", path = "mpich.rs")]
#[cfg_attr(abi = "openmpi", path = "openmpi.rs")]
#[cfg_attr(abi = "standard", path = "standard.rs")]
mod target;

mod alone;
#[cfg(not(abi = "openmpi"))]
mod numbered;

use std::ffi::c_int;

pub use alone::check_alone;
/// The ABI that this library is built for.
pub use target::Target;

pub type CStatus = <Target as Abi>::Status;

pub mod constants {
    #![allow(dead_code, reason = "generated; some are only for the header")]

    include!(concat!(env!("OUT_DIR"), "/constants.rs"));

    /// The constant with this C name, of any type. Use it in `const` context.
    /// For a handle it is the number that Fortran knows it by.
    pub const fn named(name: &str) -> i64 {
        find(ALL, name)
    }

    pub const fn find(table: &[(&str, i64)], name: &str) -> i64 {
        let mut index = 0;
        while index < table.len() {
            if table[index].0.len() == name.len() && table[index].0.eq_ignore_ascii_case(name) {
                return table[index].1;
            }
            index += 1;
        }
        panic!("{}", name)
    }

    /// The same for each name, and zeros after them.
    pub const fn find_all(table: &[(&str, i64)], names: &[&str]) -> [u32; 128] {
        let (mut values, mut index) = ([0; _], 0);
        while index < names.len() {
            values[index] = find(table, names[index]) as u32;
            index += 1;
        }
        values
    }
}

/// A kind of handle.
pub trait Family: 'static {
    /// What C passes.
    type Raw: Raw;
    /// The C name of the null handle.
    const NULL: &str;
    /// The C names of the handles whose indices are their positions here.
    const PREDEFINED: &[&str];
    /// What messages call the thing.
    const NOUN: &str;
    /// The class of error for a bad handle.
    const CLASS: base::Class;
    /// From 1 to 15, and different for each family, so that a handle of one is none of another.
    const NUMBER: u32;
}

pub trait Raw: Copy + Eq {
    fn bits(self) -> usize;

    fn from_bits(bits: usize) -> Self;
}

impl Raw for c_int {
    #[inline(always)]
    fn bits(self) -> usize {
        self as u32 as usize
    }

    #[inline(always)]
    fn from_bits(bits: usize) -> Self {
        bits as Self
    }
}

impl Raw for usize {
    #[inline(always)]
    fn bits(self) -> usize {
        self
    }

    #[inline(always)]
    fn from_bits(bits: usize) -> Self {
        bits
    }
}

pub trait Abi {
    /// That of every family but files, whose handles are pointers in all ABIs.
    type Handle: Raw;
    type Status: StatusLayout;

    const SONAME: &str;
    /// What `MPI_Abi_get_version` gives.
    const STANDARD_VERSION: (c_int, c_int);
    /// The error codes below this are the classes. Above it, as far as `MPI_ERR_LASTCODE` allows, a
    /// code carries a serial number, which leads `MPI_Error_string` to that very error's message.
    const CLASS_LIMIT: c_int;
    /// Whether an object that was never given an error handler uses `MPI_COMM_WORLD`'s present
    /// one, in place of the standard's `MPI_ERRORS_ARE_FATAL`.
    const DEFAULT_HANDLER_IS_WORLDS: bool = false;
    /// `MPI_T_PVAR_ALL_HANDLES`.
    const ALL_PVAR_HANDLES: usize;
    /// The address that stands for `MPI_COMM_DUP_FN` and its kin, if those are no real functions.
    const DUP_FUNCTION: Option<usize> = None;
    /// Whether a collective refuses one buffer as both its input and its output. Programs that
    /// grew up on an MPI that lets it pass have come to rely on that.
    const REFUSES_ALIASES: bool = true;

    fn null<F: Family>() -> usize;

    /// `None` for the null handle and for bits that no handle of this family has.
    fn index<F: Family>(bits: usize) -> Option<u32>;

    fn handle<F: Family>(index: u32) -> usize;

    /// The handle as Fortran knows it.
    fn to_int<F: Family>(bits: usize) -> c_int;

    fn from_int<F: Family>(int: c_int) -> usize;

    /// `MPI_UNWEIGHTED`.
    fn unweighted() -> *const c_int;
}

/// A status in C, which Fortran sees as the same words.
pub trait StatusLayout: Copy + Default {
    /// The source, the tag and the error.
    fn public(&self) -> [c_int; 3];

    fn public_mut(&mut self) -> [&mut c_int; 3];

    /// The bytes received, and whether the operation was cancelled.
    fn private(&self) -> (usize, bool);

    fn set_private(&mut self, bytes: usize, cancelled: bool);
}

/// A status that opens with its public fields. The count is in bytes, since Fortran's copy is
/// aligned only for an `int`.
#[cfg(not(abi = "mpich"))]
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PublicFirst<Padding> {
    public: [c_int; 3],
    cancelled: c_int,
    bytes: [u8; 8],
    padding: Padding,
}

#[cfg(not(abi = "mpich"))]
impl<Padding: Copy + Default> StatusLayout for PublicFirst<Padding> {
    fn public(&self) -> [c_int; 3] {
        self.public
    }

    #[inline(always)]
    fn public_mut(&mut self) -> [&mut c_int; 3] {
        self.public.each_mut()
    }

    fn private(&self) -> (usize, bool) {
        (usize::from_ne_bytes(self.bytes), self.cancelled != 0)
    }

    #[inline(always)]
    fn set_private(&mut self, bytes: usize, cancelled: bool) {
        (self.bytes, self.cancelled) = (bytes.to_ne_bytes(), cancelled.into());
    }
}

#[cfg(not(abi = "mpich"))]
const _: () = assert!(matches!(
    (constants::MPI_F_SOURCE, constants::MPI_F_TAG, constants::MPI_F_ERROR),
    (0, 1, 2)
));
const _: () = assert!(size_of::<CStatus>() == 4 * constants::MPI_F_STATUS_SIZE as usize);

#[cfg(test)]
mod tests {
    use mpi_core::types::Type;
    use mpi_core::{Communicator, Group, INDEX_LIMIT};

    use super::*;

    #[test]
    fn every_index_comes_back_from_its_handle() {
        for index in (0..200).chain([INDEX_LIMIT - 1]) {
            assert_eq!(Target::index::<Type>(Target::handle::<Type>(index)), Some(index));
            let int = Target::to_int::<Type>(Target::handle::<Type>(index));
            assert_eq!(Target::from_int::<Type>(int), Target::handle::<Type>(index));
        }
    }

    #[test]
    fn null_junk_and_other_families_handles_have_no_index() {
        let foreign = [0, 5].map(Target::handle::<Group>);
        for bits in
            [Target::null::<Communicator>(), 0, 0xdead_beef, usize::MAX].into_iter().chain(foreign)
        {
            assert_eq!(Target::index::<Communicator>(bits), None, "{bits:#x}");
        }
    }

    #[test]
    fn a_status_holds_sizes_past_32_bits() {
        let mut status = CStatus::default();
        status.set_private(isize::MAX as usize, true);
        assert_eq!(status.private(), (isize::MAX as usize, true));
    }
}
