//! What the vendors' C++ libraries need beyond the C API, for programs that use `MPI::`.
//!
//! Such a library creates an operation, an error handler or an attribute key through the C API,
//! and at once says through an internal call how the callback is really to be called.

#[cfg(abi = "mpich")]
mod mpich;
#[cfg(abi = "openmpi")]
pub mod openmpi;

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::{Arc, OnceLock};

use mpi_core::types::Type;

use crate::abi::Family;
use crate::args::{Handle, KeyvalArg};

/// How one object's callbacks are to be called, if not as C's.
#[derive(Clone, Default)]
pub struct Adapter(Arc<OnceLock<Convention>>);

#[cfg_attr(not(abi = "mpich"), allow(dead_code, reason = "each vendor has only some of them"))]
enum Convention {
    /// It is given the count and the type by value, and then the callback.
    Relay(extern "C-unwind" fn(*const u8, *mut u8, c_int, Handle<Type>, usize)),
    /// The callback is itself the relay, and is given this function last.
    #[cfg_attr(abi = "mpich", allow(dead_code, reason = "it is Open MPI's"))]
    Relayed(usize),
    /// It is given the kind of object, the usual two, and then the callback.
    Errors(extern "C-unwind" fn(c_int, *mut (), &mut c_int, usize)),
    Attributes(Proxies),
}

/// Each is given the callback first, and the way in which the value was stored before that value.
type Proxies = (
    extern "C-unwind" fn(
        usize,
        c_int,
        KeyvalArg,
        usize,
        c_int,
        usize,
        &mut usize,
        &mut c_int,
    ) -> c_int,
    extern "C-unwind" fn(usize, c_int, KeyvalArg, c_int, usize, usize) -> c_int,
);

thread_local!(static LATEST: Cell<Option<Adapter>> = const { Cell::new(None) });

/// Applies to the object that this thread created last.
#[cfg(not(abi = "standard"))]
fn adapt_latest(convention: Convention) {
    LATEST.take().inspect(|latest| drop(latest.0.set(convention)));
}

impl Adapter {
    /// For an object that is being created.
    pub fn new() -> Self {
        let adapter = Self::default();
        let _ = LATEST.try_with(|latest| latest.set(Some(adapter.clone())));
        adapter
    }

    // Each of these gives `None` if the callback is an ordinary one, which it has then not called.

    pub fn reduce(
        &self,
        function: usize,
        input: *const u8,
        inout: *mut u8,
        count: usize,
        mut datatype: Handle<Type>,
    ) -> Option<()> {
        type Intercept =
            extern "C-unwind" fn(*const u8, *mut u8, &mut c_int, &mut Handle<Type>, usize);
        match self.0.get()? {
            Convention::Relay(relay) => relay(input, inout, count as c_int, datatype, function),
            Convention::Relayed(inner) => {
                // SAFETY: the C++ library has said that the function is of this type.
                let intercept = unsafe { std::mem::transmute::<usize, Intercept>(function) };
                intercept(input, inout, &mut (count as c_int), &mut datatype, *inner);
            }
            _ => return None,
        }
        Some(())
    }

    pub fn handle_error<K: Family>(
        &self,
        function: usize,
        object: &mut Handle<K>,
        code: &mut c_int,
    ) -> Option<()> {
        let Convention::Errors(relay) = self.0.get()? else { return None };
        let kind = ["MPI_COMM_NULL", "MPI_FILE_NULL", "MPI_WIN_NULL"]
            .iter()
            .position(|&null| null == K::NULL)?;
        relay(kind as c_int, std::ptr::from_mut(object).cast(), code, function);
        Some(())
    }

    pub fn proxies(&self) -> Option<Proxies> {
        let Convention::Attributes(proxies) = self.0.get()? else { return None };
        Some(*proxies)
    }
}

/// `MPI::ERRORS_THROW_EXCEPTIONS`. MPICH's C++ library throws when the call returns the code.
pub fn throw(code: c_int) -> c_int {
    #[cfg(abi = "openmpi")]
    openmpi::throw(code);
    code
}
