//! Checks of what `mpiexec` reads from outside, for `cargo xtask fuzz` and the quick tests.
//!
//! None starts a process, sends a signal or looks up a name.

mod hosts;
mod link;
mod requests;

pub use hosts::{HOST_FILES, HOST_LISTS, SCHEDULERS};
pub use link::{ORDERS, REPORTS, SEALS, TICKETS};
pub use requests::REQUESTS;
