//! The Fortran bindings, as gfortran calls them.
//!
//! `entries` is generated. An entry point takes each argument as a [`Reference`], turns it into
//! what C would have passed, and calls the C function. Integers, logicals and statuses are the
//! same in both languages and are used in place, as are arrays of handles in MPICH's ABI.

mod bodies;
mod entries;
mod lengths;
mod marks;
mod procedures;
mod reference;
#[cfg(abi = "mpich")]
mod section;
mod text;

use reference::{Direction, Reference};
