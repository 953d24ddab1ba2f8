//! The tool interface, MPI_T. It has a life of its own, which may begin before MPI's and end after.
//!
//! What it lists never changes. A handle is a number that is never used twice.

pub mod catalogue;
pub mod events;
pub mod measures;

use std::collections::BTreeMap;

use base::settings::Declaration;
use base::{Result, error};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::engine;
use crate::lifecycle::ThreadLevel;

/// Smaller numbers are left to the ABIs' constants.
const FIRST_HANDLE: usize = 1 << 12;

/// Things of one kind, by handle.
struct Handles<T>(BTreeMap<usize, T>);

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Handles<T> {
    fn insert(&mut self, value: T) -> usize {
        let handle = new_handle();
        self.0.insert(handle, value);
        handle
    }

    fn get(&mut self, handle: usize) -> Result<&mut T> {
        self.0.get_mut(&handle).ok_or_else(|| dead(handle))
    }

    fn remove(&mut self, handle: usize) -> Result<T> {
        self.0.remove(&handle).ok_or_else(|| dead(handle))
    }
}

fn new_handle() -> usize {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    static NEXT: AtomicUsize = AtomicUsize::new(FIRST_HANDLE);
    NEXT.fetch_add(1, Relaxed)
}

fn dead(handle: usize) -> base::Error {
    error!(ToolHandle, "{handle:#x} is no live handle")
}

#[derive(Default)]
struct Tools {
    /// How many more times it has been initialized than finalized.
    depth: usize,
    controls: Handles<&'static Declaration>,
    sessions: Handles<Handles<measures::Reading>>,
    registrations: Handles<std::sync::Arc<events::Registration>>,
}

static TOOLS: Mutex<Option<Tools>> = Mutex::new(None);

fn tools() -> Result<MappedMutexGuard<'static, Tools>> {
    MutexGuard::try_map(TOOLS.lock(), Option::as_mut)
        .map_err(|_| error!(ToolNotInitialized, "MPI_T_init_thread has not been called"))
}

pub fn check_initialized() -> Result<()> {
    tools().map(drop)
}

/// Every level is provided. At the highest a tool's thread may look into the engine at any time,
/// so the engine is locked as it is for a program of that level.
pub fn init(level: ThreadLevel) {
    if level == ThreadLevel::Multiple {
        engine::share_between_threads();
    }
    TOOLS.lock().get_or_insert_default().depth += 1;
}

/// The last one frees every handle.
pub fn finalize() {
    let mut tools = TOOLS.lock();
    tools.iter_mut().for_each(|tools| tools.depth -= 1);
    tools.take_if(|tools| tools.depth == 0);
}

pub fn new_control(setting: &'static Declaration) -> Result<usize> {
    Ok(tools()?.controls.insert(setting))
}

pub fn control(handle: usize) -> Result<&'static Declaration> {
    tools()?.controls.get(handle).copied()
}

pub fn free_control(handle: usize) -> Result<()> {
    tools()?.controls.remove(handle).map(drop)
}
