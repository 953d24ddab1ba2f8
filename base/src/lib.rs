//! What every other crate stands on: ids, errors, settings, slabs, deadlines, and the few
//! operating-system habits that the whole library must share.

pub mod barrier;
pub mod cache;
pub mod copier;
pub mod cores;
mod deadline;
pub mod device;
mod directory;
mod error;
pub mod fd;
mod ids;
mod mailbox;
mod placement;
mod poller;
mod secret;
pub mod settings;
mod slab;

pub use deadline::Deadline;
pub use directory::{Directory, Name};
pub use error::{Class, Error, OsContext, Result};
pub use ids::{Process, Rank};
pub use mailbox::Mailbox;
pub use placement::Placement;
pub use poller::Poller;
pub use secret::{Secret, random_bytes};
pub use settings::Settings;
pub use slab::Slab;

/// Keel's version.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// This host's name, as messages and `MPI_Get_processor_name` give it. It is never resolved.
pub fn hostname() -> String {
    nix::unistd::gethostname()
        .map_or_else(|_| "localhost".to_owned(), |name| name.to_string_lossy().into_owned())
}

pub fn page_bytes() -> usize {
    // SAFETY: it reads a constant.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Prints `keel: {message}` on standard error in one write, so that lines of different ranks do
/// not mix. A closed standard error is ignored, where `eprintln!` would panic.
pub fn say(message: impl std::fmt::Display) {
    use std::io::Write;
    let _ = std::io::stderr().write_all(format!("keel: {message}\n").as_bytes());
}

/// Bytes that are equal in exactly those processes that share a kernel and a network namespace,
/// and so a loopback interface and abstract sockets.
pub fn host_identity() -> Vec<u8> {
    let mut identity = std::fs::read("/proc/sys/kernel/random/boot_id")
        .unwrap_or_else(|_| hostname().into_bytes());
    let namespace = std::fs::read_link("/proc/thread-self/ns/net").unwrap_or_default();
    identity.extend(namespace.as_os_str().as_encoded_bytes());
    identity
}
