//! Owners for the objects of libibverbs. Each keeps alive what it was made from, and none panics
//! when it is dropped: after a fatal event every call may fail.
//!
//! libibverbs allows any call from any thread.

mod device;
mod memory;
mod pair;
mod queues;

use std::ffi::{CStr, c_char, c_int};
use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;

use base::fd::Private;
use base::{Error, OsContext, Result};
use nix::fcntl::{FcntlArg, OFlag, fcntl};

pub use self::device::{Context, Device, Event};
pub use self::memory::{Aperture, Buffers, Region, Rights, Span};
pub use self::pair::{Address, Pair, Remote, SEND_DEPTH, Tuning, Work};
pub use self::queues::{Completion, Outcome, Packet, Queues};

struct Owned<T> {
    object: NonNull<T>,
    destroy: unsafe fn(*mut T) -> c_int,
}

// SAFETY: see the module's comment.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// # Safety
    /// `object` has just been returned by the library, and `destroy` is its destructor.
    unsafe fn new(object: *mut T, destroy: unsafe fn(*mut T) -> c_int) -> io::Result<Self> {
        let object = NonNull::new(object).ok_or_else(io::Error::last_os_error)?;
        Ok(Self { object, destroy })
    }

    #[inline(always)]
    fn raw(&self) -> *mut T {
        self.object.as_ptr()
    }
}

impl<T> std::ops::Deref for Owned<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: it lives until the drop, and the fields that are declared never change.
        unsafe { self.object.as_ref() }
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` was promised it.
        unsafe { (self.destroy)(self.raw()) };
    }
}

/// A descriptor that the library owns. It is to be dropped before its owner.
type Lent = Private<BorrowedFd<'static>>;

/// # Safety
/// `fd` stays open for as long as the result lives.
unsafe fn borrow(fd: c_int) -> Lent {
    // SAFETY: the caller's promise.
    Private::new(unsafe { BorrowedFd::borrow_raw(fd) })
}

fn never_block(fd: &Lent) -> Result<()> {
    fcntl(fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map(drop).cannot("set O_NONBLOCK")
}

/// For the calls that return an error number, which some providers negate.
#[inline(always)]
fn check(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(status.abs())) }
}

/// Whether the limit on locked memory may be to blame.
pub fn is_shortage(cause: &io::Error) -> bool {
    matches!(cause.raw_os_error(), Some(libc::ENOMEM | libc::EPERM))
}

/// An adapter's queues are pinned too, so any of them may meet the limit.
fn refusal(action: &str, cause: io::Error) -> Error {
    let hint =
        if is_shortage(&cause) { "; raise the limit on locked memory (ulimit -l)" } else { "" };
    base::error!(Other, "cannot {action}: {cause}{hint}")
}

/// # Safety
/// `text` is null or ends with a NUL.
unsafe fn text(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}
