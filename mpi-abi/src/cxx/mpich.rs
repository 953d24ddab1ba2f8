//! What the C++ libraries of MPICH and its kin import.

use std::ffi::c_int;

use base::Result;
use mpi_core::errhandler::Errhandler;
use mpi_core::op::Operator;
use mpi_core::types::Type;
use mpi_core::{Communicator, Kind};

use super::{Convention, Proxies, adapt_latest};
use crate::abi::Family;
use crate::args::{Handle, Out, decode};
use crate::bodies::reductions::create_op;
use crate::report::report;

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

// From MPICH 4.3 on, an operation or an error handler is given a state instead.

/// Its destructor only frees memory, so it may run wherever the object is dropped.
struct State(usize, Option<extern "C" fn(usize)>);

impl State {
    /// Through this a closure takes the whole, and not just the word.
    fn word(&self) -> usize {
        self.0
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.1.inspect(|destroy| destroy(self.0));
    }
}

/// # Safety
/// `new` is null or the place for a result.
unsafe fn create<T>(call: &str, new: *mut T, make: impl FnOnce(Out<T>) -> Result<()>) -> c_int {
    // SAFETY: the caller's promise.
    let made = unsafe { decode(new, "the result") }.and_then(make);
    made.map_or_else(|error| report(error.into(), call, &[], None), |()| 0)
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn MPIX_Op_create_x(
    function: extern "C-unwind" fn(*const u8, *mut u8, i64, Handle<Type>, usize),
    destroy: Option<extern "C" fn(usize)>,
    commutes: c_int,
    state: usize,
    new: *mut Handle<Operator>,
) -> c_int {
    let state = State(state, destroy);
    let reduce = move |input, inout, count, of| function(input, inout, count, of, state.word());
    // SAFETY: the library passes its own variable.
    unsafe { create("MPIX_Op_create_x", new, |new| create_op(commutes, new, reduce)) }
}

fn errhandler<K: Family + Kind>(
    function: extern "C-unwind" fn(Handle<K>, c_int, usize),
    state: State,
) -> Errhandler {
    let callback = Box::new(move |index: Option<u32>, code| {
        function(index.map_or(Handle::null(), Handle::of_index), code, state.word());
        code
    });
    Errhandler::User { noun: <K as Kind>::NOUN, callback }
}

macro_rules! errhandler_constructors {
    ($($name:ident $kind:ty,)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(
            function: extern "C-unwind" fn(Handle<$kind>, c_int, usize),
            destroy: Option<extern "C" fn(usize)>,
            state: usize,
            new: *mut Handle<Errhandler>,
        ) -> c_int {
            let handler = errhandler(function, State(state, destroy));
            // SAFETY: the library passes its own variable.
            unsafe { create(stringify!($name), new, |new| new.create(handler)) }
        }
    )*};
}

errhandler_constructors! {
    MPIX_Comm_create_errhandler_x Communicator,
    MPIX_File_create_errhandler_x mpi_io::File,
    MPIX_Win_create_errhandler_x osc::Window,
}
