//! The environment in which a program loads Keel, whichever MPI it was built for.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use base::{Result, fail};

/// Each variable has Keel's entry first, and then any others that it had.
pub fn environment() -> Result<[(&'static str, OsString); 2]> {
    let lib = crate::prefix()?.join("lib");
    if lib.as_os_str().as_bytes().contains(&b':') {
        fail!(
            Other,
            "the dynamic loader cannot be told of {}; move Keel to a path with no colon",
            lib.display()
        );
    }
    // The search path serves programs whose loader has no audit interface, or that drop it.
    Ok([("LD_AUDIT", lib.join(audit::FILE)), ("LD_LIBRARY_PATH", lib)].map(|(name, ours)| {
        let old = std::env::var_os(name).unwrap_or_default();
        let mut list = ours.clone().into_os_string();
        // Two installations' auditors would contradict each other.
        let others = std::env::split_paths(&old)
            .filter(|entry| *entry != ours && !entry.ends_with(audit::FILE));
        for entry in others.filter(|_| !old.is_empty()) {
            list.extend([":".into(), entry.into_os_string()]);
        }
        (name, list)
    }))
}
