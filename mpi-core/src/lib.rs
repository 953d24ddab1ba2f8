//! MPI's objects and operations, in Rust's terms and with no ABI in sight.
//!
//! Objects that the program holds handles to live in tables of their own (`object`), apart from
//! the [`engine`] that moves messages. The program's callbacks reach this crate as closures, and
//! never run while the engine is held.

pub mod attribute;
pub mod buffered;
pub mod collective;
pub mod comm;
pub mod device;
pub mod dynamic;
pub mod engine;
pub mod errhandler;
pub mod express;
pub mod failure;
pub mod fatal;
mod group;
mod info;
mod job;
pub mod lifecycle;
mod membership;
pub mod memory;
mod object;
pub mod op;
pub mod p2p;
pub mod partitioned;
pub mod registry;
pub mod request;
mod selection;
pub mod session;
mod sight;
mod status;
mod stdio;
pub mod tools;
pub mod topology;
mod traffic;
pub mod types;

pub use comm::{Comm, Communicator};
pub use group::{Group, Likeness};
pub use info::{Hints, Info};
pub use job::Facts;
pub use object::{INDEX_LIMIT, Kind, Object, Shared, Table};
pub use status::{Peer, Status};
