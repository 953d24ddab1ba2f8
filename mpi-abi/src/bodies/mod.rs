//! What each function does with its decoded arguments: a module for each chapter of the table.

#![allow(clippy::too_many_arguments, reason = "the standard fixes the parameters")]

pub mod attributes;
pub mod buffers;
pub mod collectives;
pub mod communicators;
pub mod constructors;
pub mod datatypes;
pub mod devices;
pub mod environment;
pub mod errors;
pub mod failures;
pub mod file_access;
mod file_layout;
pub mod files;
pub mod groups;
pub mod info;
pub mod languages;
mod layout;
pub mod neighbourhoods;
pub mod one_sided;
pub mod packing;
pub mod partitioned;
pub mod point_to_point;
pub mod processes;
pub mod reductions;
pub mod representations;
pub mod requests;
pub mod sessions;
pub mod statuses;
pub mod tool_events;
pub mod tool_variables;
pub mod tools;
pub mod topologies;
pub mod windows;

/// What nearly every body needs.
pub mod prelude {
    pub use std::cell::Cell;
    pub use std::ffi::c_int;

    pub use base::{Class, Result, error, fail};
    pub use mpi_core::errhandler::Failure;
    pub use mpi_core::request::Request;
    pub use mpi_core::types::Type;
    pub use mpi_core::{Comm, Communicator, Hints, Kind, Object, Peer};

    pub use crate::abi::constants::*;
    pub use crate::abi::{Abi, CStatus, Family, StatusLayout, Target};
    pub use crate::args::*;
    pub use crate::cxx::Adapter;

    pub type Datatype = Object<Type>;
    /// `None` is `MPI_ANY_TAG`.
    pub type Tag = Option<i32>;
    pub type NewRequest = Out<Handle<Request>>;
}
