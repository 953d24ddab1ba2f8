//! The `mpiexec` that a singleton starts for itself, to spawn jobs and keep names.

use std::ffi::{CStr, OsStr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use base::{OsContext, Result, Settings, error};

use crate::link::Link;
use crate::pmi1::Pmi1;

/// Makes `mpiexec` serve its parent, on the socket that is its standard input.
pub const ADOPT_FLAG: &str = "--adopt-parent";

#[derive(Debug)]
pub struct Helper {
    pub client: Pmi1,
    process: Child,
}

impl Helper {
    pub fn start(settings: &Settings) -> Result<Self> {
        let mpiexec =
            installation().ok_or_else(|| error!(Other, "cannot find Keel's installation"))?;
        let mpiexec = mpiexec.join("bin/mpiexec");
        let (ours, theirs) = UnixStream::pair().cannot("create a socket for mpiexec")?;
        // Its own process group leaves the meaning of Ctrl-C to the program.
        let process = (Command::new(&mpiexec).arg(ADOPT_FLAG))
            .stdin(OwnedFd::from(theirs))
            .process_group(0)
            .spawn()
            .cannot(format_args!("start {}", mpiexec.display()))?;
        Ok(Self { client: Pmi1::greet(Link::new(ours.into()), settings)?, process })
    }

    /// Hangs up, and waits for the jobs that were spawned to end, as a shell would for `mpiexec`.
    pub fn dismiss(mut self) {
        self.client.hang_up();
        // It fails if the program has reaped the child itself.
        let _ = self.process.wait();
    }
}

/// The folder above the one that this library was loaded from.
fn installation() -> Option<PathBuf> {
    // SAFETY: zeros are a valid `Dl_info`, and the name that the call gives lasts while the library
    // is loaded.
    let library = unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(installation as *const libc::c_void, &raw mut info) != 0;
        (found && !info.dli_fname.is_null()).then(|| CStr::from_ptr(info.dli_fname))?
    };
    let library = Path::new(OsStr::from_bytes(library.to_bytes())).canonicalize().ok()?;
    library.ancestors().nth(2).map(Path::to_owned)
}
