//! What Fortran programs import beside MPI's calls: the predefined callbacks, the operators on
//! handles, `MPI_Sizeof`, and gfortran's description of each derived type. The generated part gives
//! them their many names.

#![allow(non_snake_case, non_upper_case_globals, reason = "the names are the vendors'")]

use std::ffi::c_int;

use super::Reference;
use crate::abi::constants::{MPI_ERR_CONVERSION, MPI_SUCCESS};
use crate::exports::weak_alias;

type R = Reference;

#[unsafe(no_mangle)]
extern "C" fn keel_duplicate(_: R, _: R, _: R, value: R, copy: R, flag: R, ierror: R) {
    copy.set(value.value::<isize>());
    flag.set::<c_int>(1);
    ierror.report(MPI_SUCCESS);
}

#[unsafe(no_mangle)]
extern "C" fn keel_duplicate_integer(_: R, _: R, _: R, value: R, copy: R, flag: R, ierror: R) {
    copy.set(value.value::<c_int>());
    flag.set::<c_int>(1);
    ierror.report(MPI_SUCCESS);
}

#[unsafe(no_mangle)]
extern "C" fn keel_do_not_copy(_: R, _: R, _: R, _: R, _: R, flag: R, ierror: R) {
    flag.set::<c_int>(0);
    ierror.report(MPI_SUCCESS);
}

#[unsafe(no_mangle)]
extern "C" fn keel_delete_nothing(_: R, _: R, _: R, _: R, ierror: R) {
    ierror.report(MPI_SUCCESS);
}

/// `MPI_CONVERSION_FN_NULL`, which is not meant to be called.
#[unsafe(no_mangle)]
extern "C" fn keel_no_conversion(_: R, _: R, _: R, _: R, _: R, _: R, ierror: R) {
    ierror.report(MPI_ERR_CONVERSION);
}

/// A program that is not position-independent passes the address of its own stub for a function,
/// which is also the address that the loader gives for the name.
pub fn is_no_conversion(address: usize) -> bool {
    let names = [
        c"mpi_conversion_fn_null_",
        c"mpi_conversion_fn_null_c_",
        c"__mpi_f08_callbacks_MOD_mpi_conversion_fn_null",
        c"__mpi_f08_callbacks_MOD_mpi_conversion_fn_null_c",
    ];
    // SAFETY: it only looks the name up.
    let find = |name: &std::ffi::CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    address == (keel_no_conversion as *const ()).addr()
        || names.iter().any(|name| find(name).addr() == address)
}

/// `MPI_F_sync_reg`. Its use is that the compiler cannot see this.
#[unsafe(no_mangle)]
extern "C" fn keel_nothing() {}

#[unsafe(no_mangle)]
extern "C" fn keel_equal(a: &c_int, b: &c_int) -> c_int {
    (a == b).into()
}

#[unsafe(no_mangle)]
extern "C" fn keel_unequal(a: &c_int, b: &c_int) -> c_int {
    (a != b).into()
}

#[cfg(abi = "mpich")]
#[unsafe(no_mangle)]
extern "C" fn keel_sizeof_(x: super::section::Descriptor, size: R, ierror: R) {
    size.set(x.element_bytes() as c_int);
    ierror.report(MPI_SUCCESS);
}

macro_rules! size_of {
    ($name:ident, $bytes:literal) => {
        #[unsafe(no_mangle)]
        extern "C" fn $name(_: R, size: R, ierror: R) {
            size.set::<c_int>($bytes);
            ierror.report(MPI_SUCCESS);
        }
    };
}

/// What a polymorphic variable points to while it holds a value of the type.
#[repr(C)]
struct TypeTable<const BYTES: usize> {
    hash: c_int,
    bytes: usize,
    parent: usize,
    initial: &'static [u8; BYTES],
    copy: extern "C" fn(R, R),
    finalize: usize,
    deallocate: usize,
}

macro_rules! derived_type {
    ($table:ident, $initial:ident, $copy:ident, $hash:literal, $bytes:literal) => {
        #[unsafe(no_mangle)]
        static $table: TypeTable<$bytes> = TypeTable {
            hash: $hash,
            bytes: $bytes,
            parent: 0,
            initial: &$initial,
            copy: $copy,
            finalize: 0,
            deallocate: 0,
        };

        #[unsafe(no_mangle)]
        static $initial: [u8; $bytes] = [0; _];

        #[unsafe(no_mangle)]
        extern "C" fn $copy(from: R, to: R) {
            to.set(from.value::<[u8; $bytes]>());
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/symbols.rs"));
