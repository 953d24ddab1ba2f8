//! The site's `libpmix`: its entry points, and the layouts that versions 2 to 5 share.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::time::Duration;

use base::{OsContext, Result, Settings, error, fail};
use nix::sys::signal::{SigSet, SigmaskHow};

use crate::Env;

pub type Status = c_int;
pub const SUCCESS: Status = 0;
pub const NOT_FOUND: Status = -46;
/// Old and new names for a key that is published already.
pub const TAKEN: [Status; 2] = [-53, -11];
/// Old and new names for the loss of the server.
pub const LOST: [Status; 2] = [-101, -61];
pub const EVENT_HANDLED: Status = -334;
pub const SCOPE_GLOBAL: u8 = 3;
pub const ANY_RANK: u32 = u32::MAX - 1;

const BOOL: u16 = 1;
const STRING: u16 = 3;
const INT: u16 = 6;
const UINT16: u16 = 13;
const UINT32: u16 = 14;
const BYTES: u16 = 27;

const SONAME: &str = "libpmix.so.2";
pub const KEY_BYTES: usize = 512;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Proc {
    pub job: [u8; 256],
    pub rank: u32,
}

/// A type and a union. The union is held as words, so that a value can go to another thread.
#[repr(C)]
#[derive(Default)]
pub struct Value {
    kind: u16,
    data: [u64; 3],
}

#[repr(C)]
pub struct Info {
    key: [u8; KEY_BYTES],
    flags: u32,
    value: Value,
}

#[repr(C)]
pub struct Published {
    pub owner: Proc,
    pub key: [u8; KEY_BYTES],
    pub value: Value,
}

#[repr(C)]
pub struct App {
    pub command: *const c_char,
    pub arguments: *const *const c_char,
    pub environment: *const *const c_char,
    pub directory: *const c_char,
    pub ranks: c_int,
    pub info: *const Info,
    pub info_count: usize,
}

const _: () = assert!(size_of::<Proc>() == 260 && size_of::<Info>() == 552);

/// What Keel reads of a [`Value`].
pub enum Datum {
    Number(u32),
    Bytes(Vec<u8>),
    Other,
}

impl Proc {
    pub const NOBODY: Self = Self { job: [0; 256], rank: 0 };
}

impl Value {
    /// It points into `bytes`.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self {
            kind: BYTES,
            data: [bytes.as_ptr().expose_provenance() as u64, bytes.len() as u64, 0],
        }
    }

    /// It points into `text`.
    pub fn of_text(text: &CStr) -> Self {
        Self { kind: STRING, data: [text.as_ptr().expose_provenance() as u64, 0, 0] }
    }

    /// Reads it, and frees what it points to.
    ///
    /// # Safety
    /// The library filled it in, and gave it away.
    pub unsafe fn take(&self) -> Datum {
        let [a, b, c, d, ..] = self.data[0].to_ne_bytes();
        let pointer = std::ptr::with_exposed_provenance_mut::<u8>(self.data[0] as usize);
        match self.kind {
            UINT16 => Datum::Number(u16::from_ne_bytes([a, b]).into()),
            INT | UINT32 => Datum::Number(u32::from_ne_bytes([a, b, c, d])),
            // SAFETY: either kind points to memory from `malloc`, of the length that is read.
            BYTES | STRING if !pointer.is_null() => unsafe {
                let is_text = self.kind == STRING;
                let len =
                    if is_text { libc::strlen(pointer.cast()) } else { self.data[1] as usize };
                let bytes = std::slice::from_raw_parts(pointer, len).to_vec();
                libc::free(pointer.cast());
                Datum::Bytes(bytes)
            },
            BYTES => Datum::Bytes(Vec::new()),
            _ => Datum::Other,
        }
    }
}

/// # Panics
/// If `text` leaves no room for the terminator.
pub fn key(text: &str) -> [u8; KEY_BYTES] {
    let mut key = [0; KEY_BYTES];
    key[..KEY_BYTES - 1][..text.len()].copy_from_slice(text.as_bytes());
    key
}

impl Info {
    pub fn new(name: &str, value: Value) -> Self {
        Self { key: key(name), flags: 0, value }
    }

    pub fn flag(name: &str) -> Self {
        let yes = u64::from_ne_bytes([1, 0, 0, 0, 0, 0, 0, 0]);
        Self::new(name, Value { kind: BOOL, data: [yes, 0, 0] })
    }

    /// At least one, since zero means no limit.
    pub fn seconds(name: &str, span: Duration) -> Self {
        let [a, b, c, d] =
            c_int::try_from(span.as_secs().max(1)).unwrap_or(c_int::MAX).to_ne_bytes();
        let word = u64::from_ne_bytes([a, b, c, d, 0, 0, 0, 0]);
        Self::new(name, Value { kind: INT, data: [word, 0, 0] })
    }
}

type Opaque = *const c_void;
pub type Acknowledge = unsafe extern "C" fn(Status, Opaque, usize, Opaque, Opaque, Opaque);
pub type Handler =
    extern "C" fn(usize, Status, Opaque, Opaque, usize, Opaque, usize, Option<Acknowledge>, Opaque);
pub type Registered = extern "C" fn(Status, usize, Opaque);

macro_rules! library {
    ($($field:ident = $symbol:literal($($argument:ty),*) -> $result:ty;)*) => {
        #[derive(Debug)]
        pub struct Library {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> $result,)*
        }

        impl Library {
            /// # Safety
            /// `handle` is that of a PMIx library.
            unsafe fn bind(handle: *mut c_void) -> Result<Self> {
                // SAFETY: the standard gives each symbol this type.
                Ok(Self { $($field: unsafe {
                    let found: Option<unsafe extern "C" fn($($argument),*) -> $result> =
                        std::mem::transmute(libc::dlsym(handle, $symbol.as_ptr()));
                    found.ok_or_else(|| error!(Other, "it lacks {:?}", $symbol))?
                },)* })
            }
        }
    };
}

library! {
    init = c"PMIx_Init"(*mut Proc, *const Info, usize) -> Status;
    finalize = c"PMIx_Finalize"(*const Info, usize) -> Status;
    abort = c"PMIx_Abort"(c_int, *const c_char, *const Proc, usize) -> Status;
    put = c"PMIx_Put"(u8, *const u8, *const Value) -> Status;
    commit = c"PMIx_Commit"() -> Status;
    fence = c"PMIx_Fence"(*const Proc, usize, *const Info, usize) -> Status;
    get = c"PMIx_Get"(*const Proc, *const u8, *const Info, usize, *mut *mut Value) -> Status;
    publish = c"PMIx_Publish"(*const Info, usize) -> Status;
    lookup = c"PMIx_Lookup"(*mut Published, usize, *const Info, usize) -> Status;
    unpublish = c"PMIx_Unpublish"(*const *const u8, *const Info, usize) -> Status;
    spawn = c"PMIx_Spawn"(*const Info, usize, *const App, usize, *mut u8) -> Status;
    watch = c"PMIx_Register_event_handler"(*const Status, usize, *const Info, usize, Handler, Registered, Opaque) -> Status;
    describe = c"PMIx_Error_string"(Status) -> *const c_char;
}

/// Where to look for it, best first.
pub fn candidates(env: Env, settings: &Settings) -> Vec<String> {
    if !settings.pmix_library.is_empty() {
        return vec![settings.pmix_library.clone()];
    }
    let launchers = env("OMPI_LIBDIR_LOC").map(|folder| format!("{folder}/{SONAME}"));
    launchers.into_iter().chain([SONAME.to_owned()]).collect()
}

impl Library {
    /// It is never unloaded.
    pub fn load(candidates: &[String]) -> Result<&'static Self> {
        let mut causes = Vec::new();
        for path in candidates.iter().filter_map(|path| CString::new(&**path).ok()) {
            // SAFETY: the site or the user has named it as PMIx. A failure leaves a message.
            unsafe {
                let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL);
                if !handle.is_null() {
                    let library =
                        Self::bind(handle).map_err(|why| why.context(path.to_string_lossy()));
                    return Ok(Box::leak(Box::new(library?)));
                }
                causes.push(CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned());
            }
        }
        fail!(Other, "{}", causes.join("; "))
    }

    pub fn check(&self, status: Status) -> Result<()> {
        if status != SUCCESS {
            // SAFETY: it gives a constant string for any number.
            let name = unsafe { CStr::from_ptr((self.describe)(status)) };
            fail!(Other, "it answered {} ({status})", name.to_string_lossy());
        }
        Ok(())
    }
}

/// Runs `call` on a thread of its own, since the library's timeouts do not work, and abandons it
/// there after `allowed`. That thread and any that it starts have all signals blocked.
pub fn bounded<T: Send + 'static>(
    allowed: Duration,
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<Option<T>> {
    let (sender, receiver) = std::sync::mpsc::channel();
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).cannot("block signals")?;
    let thread = std::thread::Builder::new().spawn(move || sender.send(call()).is_ok());
    mask.thread_set_mask().cannot("restore the signal mask")?;
    thread.cannot("start a thread")?;
    Ok(receiver.recv_timeout(allowed).ok())
}
