//! Parallel files.
//!
//! A [`File`] is an ordinary file that each member has open, and nothing else is ever stored. An
//! `access` takes the program's items to their `representation`, and finds their place in the
//! *stream*: the bytes that the `view` shows, end to end. The view's `tiling` cuts that range into
//! pieces of the file. A rank moves its own pieces (`transfer`, `storage`) or, where the ranks of a
//! collective call interleave, hands them to aggregators (`two_phase`).
//!
//! No system call on a file, and none of the program's callbacks, runs while the engine is held.

mod access;
mod exchange;
mod file;
mod hints;
mod message;
mod mode;
mod operation;
mod pointer;
mod representation;
mod sieve;
mod staged;
mod storage;
mod tiling;
mod transfer;
mod two_phase;
mod view;

pub use access::{Access, Company, Place};
pub use file::{File, Whence};
pub use mode::{Direction, Mode};
pub use representation::{Batch, Conversion, Items, Registered, Representation};
pub use storage::delete;
pub use view::{Displacement, View};

// Offsets in a file are `usize` here.
const _: () = assert!(usize::BITS == 64);
