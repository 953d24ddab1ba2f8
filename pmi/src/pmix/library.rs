//! The site's `libpmix`, opened at run time.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use base::{Result, Settings, error, fail};

use super::layouts::{App, Info, Proc, Published, Value};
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

const SONAME: &str = "libpmix.so.2";

pub type Opaque = *const c_void;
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
