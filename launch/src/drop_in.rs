//! The environment in which a program loads Keel, whichever MPI it was built for.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use base::{Result, fail};

pub struct DropIn {
    lib: PathBuf,
}

impl DropIn {
    pub fn find() -> Result<Self> {
        let lib = crate::prefix()?.join("lib");
        if lib.as_os_str().as_bytes().contains(&b':') {
            fail!(
                Other,
                "the dynamic loader cannot be told of {}; move Keel to a path with no colon",
                lib.display()
            );
        }
        Ok(Self { lib })
    }

    /// Each variable has Keel's entry first, and then any others that `old` gives it.
    pub fn environment(
        &self,
        old: impl Fn(&str) -> Option<OsString>,
    ) -> [(&'static str, OsString); 2] {
        // The search path serves programs whose loader has no audit interface, or that drop it.
        [("LD_AUDIT", self.lib.join(audit::FILE)), ("LD_LIBRARY_PATH", self.lib.clone())].map(
            |(name, ours)| {
                let old = old(name).unwrap_or_default();
                let mut list = ours.clone().into_os_string();
                // Two installations' auditors would contradict each other.
                let others = std::env::split_paths(&old)
                    .filter(|entry| *entry != ours && !entry.ends_with(audit::FILE));
                for entry in others.filter(|_| !old.is_empty()) {
                    list.extend([":".into(), entry.into_os_string()]);
                }
                (name, list)
            },
        )
    }
}

/// For a program that has this process's environment.
pub fn environment() -> Result<[(&'static str, OsString); 2]> {
    Ok(DropIn::find()?.environment(|name| std::env::var_os(name)))
}
