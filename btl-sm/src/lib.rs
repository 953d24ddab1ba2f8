//! The shared-memory transport.
//!
//! The ranks of a host share one anonymous, sparse file (`segment`), which the lowest of them
//! creates and hands to the others (`join`). It has room for a `ring` each way between each
//! pair, but a pair's `channel` is mapped and touched only once it is used. A rank that goes to
//! sleep says so in the segment (`sleep`), and whoever has news for it rings its `doorbell`.
//!
//! A message costs no system call and no locked instruction while its receiver is awake,
//! unless a long one is found to come sooner by `attach`.

mod attach;
mod cells;
mod channel;
mod doorbell;
mod endpoint;
mod join;
mod pinned;
mod region;
mod ring;
mod segment;
mod sleep;
mod sync;

pub use endpoint::SmEndpoint;
pub use join::Sm;
pub use region::{Claim, Region, Ticket};

#[cfg(all(test, not(loom)))]
mod conformance {
    use crate::Sm;

    btl::conformance_suite!(Sm);
}
