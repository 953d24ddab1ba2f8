//! Calls that have waited for long, and what they wait for.
//!
//! No call notes anything on its way in. One that has been idle for a while reads its own name off
//! the stack, so the fast path pays nothing for `keel status` and the search for deadlock.

use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use base::Process;
use pml::{Context, Pattern, RequestId};

use super::Engine;

/// How long a call is idle before it counts as blocked.
pub const LONG_WAIT: Duration = Duration::from_millis(250);

/// How many calls linger, for a thread that does not hold the engine.
static COUNT: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn is_any_lingering() -> bool {
    COUNT.load(Relaxed) != 0
}

/// What a wait is for.
#[derive(Clone, Copy, Debug)]
pub enum Focus {
    /// Any of the pending messages, as far as is known.
    Pending,
    Message(RequestId),
    Probe(Option<Process>, Pattern),
    /// With a context of its communicator.
    Collective(Context),
    Nothing,
}

pub(crate) struct Lingerer {
    pub number: u64,
    pub call: &'static str,
    pub focus: Focus,
    pub manner: Manner,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Manner {
    /// Until a transport has news.
    Asleep,
    /// It will wake by itself.
    Timed,
    /// It watches shared memory, and has looked so often since it was last seen.
    Dozing(u32),
}

#[derive(Default)]
pub(crate) struct Lingerers {
    pub all: Vec<Lingerer>,
    last_number: u64,
}

impl Lingerers {
    pub(super) fn add(&mut self, call: &'static str, focus: Focus, manner: Manner) -> u64 {
        COUNT.fetch_add(1, Relaxed);
        self.last_number += 1;
        self.all.push(Lingerer { number: self.last_number, call, focus, manner });
        self.last_number
    }

    pub(super) fn remove(&mut self, number: u64) {
        COUNT.fetch_sub(1, Relaxed);
        self.all.retain(|each| each.number != number);
    }
}

/// A long wait for a word of shared memory, by a thread that does not hold the engine.
pub struct Doze(u64);

impl Doze {
    pub fn begin() -> Self {
        let call = current_call();
        Self(super::lock().lingerers.add(call, Focus::Nothing, Manner::Dozing(0)))
    }

    /// The word has been looked at in vain.
    pub fn note_look(&self) {
        let engine: &mut Engine = &mut super::lock();
        for each in engine.lingerers.all.iter_mut().filter(|each| each.number == self.0) {
            if let Manner::Dozing(looks) = &mut each.manner {
                *looks = looks.saturating_add(1);
            }
        }
    }
}

impl Drop for Doze {
    fn drop(&mut self) {
        super::lock().lingerers.remove(self.0);
    }
}

type Visit = extern "C" fn(*mut c_void, *mut c_void) -> c_int;

unsafe extern "C" {
    fn _Unwind_Backtrace(visit: Visit, argument: *mut c_void) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// The innermost MPI function on this thread's stack. It takes the loader's lock.
pub(super) fn current_call() -> &'static str {
    extern "C" fn visit(frame: *mut c_void, found: *mut c_void) -> c_int {
        // SAFETY: the unwinder gives a live frame, and `found` as it was given. Zeros are a valid
        // `Dl_info`. Names that are kept are this library's, which is never unloaded.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            libc::dladdr(_Unwind_GetIP(frame).wrapping_sub(1) as *const c_void, &raw mut info);
            let name = info.dli_sname.as_ref().and_then(|name| CStr::from_ptr(name).to_str().ok());
            let name = name.map(|name| name.strip_prefix('P').unwrap_or(name));
            *found.cast() =
                name.filter(|name| name.starts_with("MPI_") || name.starts_with("MPIX_"));
            (*found.cast::<Option<&'static str>>()).is_some().into()
        }
    }
    let mut found: Option<&'static str> = None;
    // SAFETY: `visit` writes only `found`, and stops the walk by returning other than zero.
    unsafe { _Unwind_Backtrace(visit, (&raw mut found).cast()) };
    found.unwrap_or("an MPI call")
}
