//! What differs between the ABIs: handles, the status, a few special addresses, and constants.
//!
//! Handles are small integers in MPICH's ABI, addresses of exported objects in Open MPI's, and
//! small integers dressed as pointers in the standard one. All three have room for an index.

mod mpich;

use std::ffi::c_int;

/// The ABI that this library is built for.
pub type Target = mpich::Mpich;
pub type CStatus = <Target as Abi>::Status;

pub mod constants {
    #![allow(dead_code, reason = "generated; some are only for the header")]

    include!(concat!(env!("OUT_DIR"), "/constants.rs"));

    /// The constant with this C name, of any type. Use it in `const` context.
    pub const fn named(name: &str) -> i64 {
        let mut index = 0;
        while index < ALL.len() {
            if ALL[index].0.len() == name.len() && ALL[index].0.eq_ignore_ascii_case(name) {
                return ALL[index].1;
            }
            index += 1;
        }
        panic!("{}", name)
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

    /// What `MPI_Abi_get_version` gives.
    const STANDARD_VERSION: (c_int, c_int);
    /// The error codes below this are the classes. Above it a code can carry a serial number,
    /// which leads `MPI_Error_string` to the message of that very error.
    const CLASS_LIMIT: c_int;
    /// `MPI_T_PVAR_ALL_HANDLES`.
    const ALL_PVAR_HANDLES: usize;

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
