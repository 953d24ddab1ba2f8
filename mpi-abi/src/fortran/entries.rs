//! The entry points. Each `pmpi_` name is the function, and the others are weak aliases.

#![allow(
    non_snake_case,
    unused_mut,
    unused_variables,
    unused_unsafe,
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    reason = "generated"
)]

use std::ffi::c_int;

use super::bodies::{Counting, Procedure};
#[cfg(abi = "mpich")]
use super::section::{Copies, Descriptor, Until};
use super::{Direction, Reference, lengths};
use crate::args::*;
use crate::exports::*;
use crate::report::report;

include!(concat!(env!("OUT_DIR"), "/entries.rs"));

/// MPICH's `mpi_f08` has these in its module of types. All three kinds of status are alike.
#[cfg(abi = "mpich")]
macro_rules! status_conversions {
    ($($name:ident)*) => {$(weak_alias!($name, pmpi_status_f2f08_);)*};
}

#[cfg(abi = "mpich")]
status_conversions! {
    __mpi_f08_types_MOD_mpi_status_f2f08 __mpi_f08_types_MOD_pmpi_status_f2f08
    __mpi_f08_types_MOD_mpi_status_f082f __mpi_f08_types_MOD_pmpi_status_f082f
    __mpi_f08_types_MOD_mpi_status_c2f08 __mpi_f08_types_MOD_pmpi_status_c2f08
    __mpi_f08_types_MOD_mpi_status_f082c __mpi_f08_types_MOD_pmpi_status_f082c
}
