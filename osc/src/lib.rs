//! One-sided communication.
//!
//! A [`Window`] is reached in one of two ways, which its members agree on when they `create` it:
//!
//! - `direct`: all its memory is mapped by all of them. An operation is a copy or a processor
//!   atomic that is over when its call returns, and locks are words beside the data.
//! - `remote`: an operation is a command to the target, whose engine serves it, on the service
//!   thread if the program is computing.
//!
//! `access` and `sync` check a call against the `epoch` rules and hand it to one or the other.
//! Either way the memory model is the unified one, and one origin's accumulates keep their order.

mod access;
mod assertions;
mod channel;
mod create;
mod direct;
mod epoch;
mod heap;
mod hints;
mod remote;
mod sync;
mod update;
mod window;

pub use access::{Issued, Items, Target};
pub use assertions::Assertions;
pub use sync::{Completion, LockKind};
pub use window::{Flavor, Memory, Win, Window};

/// A window's communicator is revoked only by a member that frees it after a failure.
#[cold]
fn as_failure(error: base::Error) -> base::Error {
    match error.class() {
        base::Class::Revoked => {
            base::error!(ProcFailed, "a member has freed the window after a failure")
        }
        _ => error,
    }
}
