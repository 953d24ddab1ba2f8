//! Collective algorithms, their selection and their executor.
//!
//! A [`Call`] is reduced to a *shape*: sizes and ranks, with no address and no datatype. A table
//! selects an algorithm for the shape, and the algorithm writes this rank's *plan*: sends,
//! receives, copies and reductions over symbolic buffers. A [`Collective`] runs a plan over a
//! [`Port`], and a [`Cache`] keeps it for the next call of that shape. A short one that has run
//! before first goes as far as it can over a [`Track`], which needs no requests. The shortest
//! do without even their plan, and are *relayed* over [`Lanes`].
//!
//! Plans count in packed bytes, so ranks whose datatypes differ still agree on them. Every
//! reduction keeps rank order, so nothing here asks whether an operation commutes.
//!
//! ```
//! use coll::{Cache, Call, Port, Progress};
//!
//! fn barrier(cache: &mut Cache, port: &mut impl Port) -> base::Result<()> {
//!     let mut collective = cache.prepare(Call::Barrier)?;
//!     let outcome = loop {
//!         match collective.advance(port) {
//!             Progress::Pending => { /* poll the transports */ }
//!             Progress::Reduce(_) => unreachable!("a barrier has no user function"),
//!             Progress::Done(outcome) => break outcome,
//!         }
//!     };
//!     cache.recycle(collective);
//!     outcome
//! }
//! ```

mod algorithm;
mod cache;
mod call;
mod dash;
mod executor;
mod plan;
mod port;
mod relay;
mod roll;
mod scratch;
mod seat;
mod select;
mod shape;
mod user_op;
#[cfg(test)]
mod verify;

pub use cache::{Cache, Form};
pub use call::{Blocks, Call, Neighbours, Operation, Root};
pub use dash::Track;
pub use executor::{Collective, Progress};
pub use port::{Peer, Port};
pub use relay::{Arrival, Lanes, RELAY_BYTES, Vectors, relay_kind};
pub use roll::Roll;
pub use seat::board_bytes;
pub use shape::{Members, Site};
pub use user_op::{Stage, UserReduction};
