//! The exported functions. Each `PMPI_` name is the function, and its `MPI_` name a weak alias
//! that a profiling tool can replace.

#![allow(
    non_snake_case,
    unused_unsafe,
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    reason = "generated"
)]

use std::ffi::c_int;

use mpi_core::errhandler::Failure;

use crate::abi::CStatus;
use crate::args::*;
use crate::report::report;

/// It must stand in the same module as the function, or an unoptimised build drops it.
macro_rules! weak_alias {
    ($alias:ident, $function:ident) => {
        std::arch::global_asm!(
            concat!(".weak ", stringify!($alias)),
            concat!(".type ", stringify!($alias), ",%function"),
            concat!(".set ", stringify!($alias), ",{}"),
            sym $function,
        );
    };
}
#[cfg(not(abi = "standard"))]
pub(crate) use weak_alias;

/// Gives `?` somewhere to return to.
#[inline(always)]
pub fn attempt(call: impl FnOnce() -> Result<(), Failure>) -> Result<(), Failure> {
    call()
}

include!(concat!(env!("OUT_DIR"), "/exports.rs"));
