//! The C and Fortran entry points: decode the arguments, call down, report errors.
//!
//! `exports` is generated from the function table (the crate `mpi-table`). Each export decodes
//! its arguments (`args`), which takes the program's word for its pointers, calls a body
//! (`bodies`), and hands any error to `report`. A few first try `express`. Bodies see the ABI only
//! as `abi::Target`, through the trait `abi::Abi`, and as the constants that every ABI defines.
//! `fortran` converts its arguments and calls those exports.

mod abi;
mod args;
mod bodies;
mod codes;
mod cxx;
mod exports;
mod express;
#[cfg(not(abi = "standard"))]
mod fortran;
mod report;
