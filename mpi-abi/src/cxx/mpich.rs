//! What `libmpichcxx` imports.

use std::ffi::c_int;

use mpi_core::types::Type;

use super::{Convention, Proxies, adapt_latest};
use crate::args::Handle;

#[unsafe(no_mangle)]
extern "C" fn MPII_Op_set_cxx(
    _: c_int,
    relay: extern "C-unwind" fn(*const u8, *mut u8, c_int, Handle<Type>, usize),
) {
    adapt_latest(Convention::Relay(relay));
}

#[unsafe(no_mangle)]
extern "C" fn MPII_Errhandler_set_cxx(
    _: c_int,
    relay: extern "C-unwind" fn(c_int, *mut (), &mut c_int, usize),
) {
    adapt_latest(Convention::Errors(relay));
}

#[unsafe(no_mangle)]
extern "C" fn MPII_Keyval_set_proxy(_: c_int, copy: *const (), delete: *const ()) {
    // SAFETY: the C++ library passes two functions of these types.
    let proxies: Proxies =
        unsafe { (std::mem::transmute_copy(&copy), std::mem::transmute_copy(&delete)) };
    adapt_latest(Convention::Attributes(proxies));
}
