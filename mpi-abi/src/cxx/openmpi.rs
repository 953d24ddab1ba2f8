//! What Open MPI 4's `libmpi_cxx` imports, and what C++ programs import of that library even when
//! they use only the C API.
//!
//! In two places the library reaches through a handle into Open MPI's own structure. There it gets
//! a *stand-in*: memory of that shape, whose address also serves as the object's handle.

use std::ffi::{c_char, c_int};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use mpi_core::errhandler::{self, Errhandler, Handled};
use mpi_core::topology::Shape;
use mpi_core::types::Type;
use mpi_core::{Communicator, Kind, Object};
use parking_lot::Mutex;

use super::{Convention, adapt_latest};
use crate::abi::{Abi, Family, Target};
use crate::args::{CopyFunction, DeleteFunction, Handle, KeyvalArg, decode};
use crate::bodies::attributes::{create_keyval, create_keyval_seen_as};
use crate::report::{raise, report};

// The words at which those structures keep what the library touches.
const COMM_FLAGS: usize = 29;
const HANDLER_FUNCTION: usize = 11;
const HANDLER_DISPATCH: usize = 15;

/// Address, family and index.
static STAND_INS: Mutex<Vec<(usize, u32, u32)>> = Mutex::new(Vec::new());

struct StandIn(Box<[AtomicUsize; 32]>);

impl StandIn {
    fn new() -> Self {
        Self(Box::new([const { AtomicUsize::new(0) }; _]))
    }

    fn address(&self) -> usize {
        self.0.as_ptr().expose_provenance()
    }

    fn stand_for<F: Family>(&self, index: u32) {
        STAND_INS.lock().push((self.address(), F::NUMBER, index));
    }
}

impl Drop for StandIn {
    fn drop(&mut self) {
        STAND_INS.lock().retain(|entry| entry.0 != self.address());
    }
}

#[cold]
pub fn index_of_stand_in<F: Family>(bits: usize) -> Option<u32> {
    STAND_INS
        .lock()
        .iter()
        .find(|entry| (entry.0, entry.1) == (bits, F::NUMBER))
        .map(|entry| entry.2)
}

/// The library's start has stored its throwing function in the predefined handler.
pub(super) fn throw(mut code: c_int) {
    let handler = std::ptr::with_exposed_provenance::<
        Option<extern "C-unwind" fn(&mut Handle<Communicator>, &mut c_int)>,
    >(Target::handle::<Errhandler>(errhandler::THROW));
    // SAFETY: the object is larger than that, and holds null there or such a function.
    unsafe { handler.add(HANDLER_FUNCTION).read_volatile() }
        .inspect(|throw| throw(&mut Handle::null(), &mut code));
}

#[unsafe(no_mangle)]
extern "C" fn ompi_op_set_cxx_callback(_: usize, function: usize) {
    adapt_latest(Convention::Relayed(function));
}

/// The caller then stores in the result the function through which `function` is to be called.
#[unsafe(no_mangle)]
extern "C" fn ompi_errhandler_create(kind: c_int, function: usize, _language: c_int) -> usize {
    fn create<K: Family + Handled>(function: usize) -> usize {
        let stand_in = std::sync::Arc::new(StandIn::new());
        let kept = stand_in.clone();
        let callback = Box::new(move |index: Option<u32>, mut code: c_int| {
            // SAFETY: the library has stored a function of this type there.
            let dispatch = unsafe {
                std::mem::transmute::<
                    usize,
                    extern "C-unwind" fn(&mut Handle<K>, &mut c_int, *const c_char, usize),
                >(kept.0[HANDLER_DISPATCH].load(Relaxed))
            };
            dispatch(
                &mut index.map_or(Handle::null(), Handle::of_index),
                &mut code,
                c"".as_ptr(),
                function,
            );
            code
        });
        let handler = Object::new(Errhandler::User { noun: <K as Kind>::NOUN, callback });
        stand_in.stand_for::<Errhandler>(handler.expect("room for an error handler").export());
        stand_in.address()
    }
    match kind {
        1 => create::<Communicator>(function),
        2 => create::<osc::Window>(function),
        _ => create::<mpi_io::File>(function),
    }
}

/// The library uses it only for errors that concern no object.
#[unsafe(no_mangle)]
extern "C-unwind" fn ompi_errhandler_invoke(
    _: usize,
    _: usize,
    _: c_int,
    code: c_int,
    _: *const c_char,
) -> c_int {
    raise(Communicator::world_blame(), code, "a call of the C++ API was given a bad argument")
}

/// The library's callbacks look into a communicator to learn its C++ class.
fn with_flags(index: u32, callback: &mut dyn FnMut(Handle<Communicator>) -> c_int) -> c_int {
    let handle = Handle::<Communicator>::of_index(index);
    let Some(comm) = handle.get().ok().filter(|comm| !comm.is_predefined()) else {
        return callback(handle);
    };
    let stand_in = StandIn::new();
    stand_in.stand_for::<Communicator>(index);
    let topology = match comm.topology.as_ref().map(|topology| &topology.shape) {
        Some(Shape::Grid(_)) => 0x100,
        Some(Shape::Graph(_)) => 0x200,
        _ => 0,
    };
    stand_in.0[COMM_FLAGS].store(topology | usize::from(comm.is_inter()), Relaxed);
    // SAFETY: a handle of this ABI is an address.
    callback(unsafe { std::mem::transmute::<usize, Handle<Communicator>>(stand_in.address()) })
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn ompi_attr_create_keyval(
    kind: c_int,
    copy: usize,
    delete: usize,
    key: *mut KeyvalArg,
    state: usize,
) -> c_int {
    // SAFETY: the functions are those of the kind that the caller names, and `key` is its own.
    let outcome = unsafe {
        fn typed<K: Family>(copy: usize, delete: usize) -> (CopyFunction<K>, DeleteFunction<K>) {
            // SAFETY: as above.
            unsafe { (std::mem::transmute_copy(&copy), std::mem::transmute_copy(&delete)) }
        }
        decode(key, "keyval").and_then(|key| match kind {
            1 => create_keyval_seen_as(typed(copy, delete), key, state, with_flags),
            2 => create_keyval::<Type>(typed(copy, delete).0, typed(copy, delete).1, key, state),
            _ => create_keyval::<osc::Window>(
                typed(copy, delete).0,
                typed(copy, delete).1,
                key,
                state,
            ),
        })
    };
    outcome.map_or_else(|error| report(error.into(), "Create_keyval", &[], None), |()| 0)
}

// An empty list, to which the library adds what it has allocated, and a table that it would use
// only for negative error codes.
std::arch::global_asm!(
    ".macro keel_object name, bytes",
    r".balign 16; .globl \name; .type \name,%object; .size \name,\bytes; \name:",
    ".endm",
    ".pushsection .data",
    "keel_object ompi_registered_datareps, 64",
    ".zero 32; .quad ompi_registered_datareps + 16, ompi_registered_datareps + 16; .zero 16",
    "keel_object ompi_errcodes_intern, 128",
    ".zero 128",
    "keel_object ompi_errcode_intern_lastused, 4",
    ".zero 4",
    ".popsection",
);

// The rest is the library's own, for where it is absent.

/// An object of a class of `MPI::`.
#[repr(C)]
struct Wrapper<F: Family> {
    methods: usize,
    handle: Handle<F>,
}

unsafe extern "C-unwind" {
    fn MPI_Type_free(datatype: &mut Handle<Type>) -> c_int;
    fn MPI_Win_free(window: &mut Handle<osc::Window>) -> c_int;
}

#[unsafe(export_name = "_ZN3MPI8Datatype4FreeEv")]
extern "C-unwind" fn free_datatype(datatype: &mut Wrapper<Type>) {
    // SAFETY: the argument is a live handle variable.
    unsafe { MPI_Type_free(&mut datatype.handle) };
}

#[unsafe(export_name = "_ZN3MPI3Win4FreeEv")]
extern "C-unwind" fn free_window(window: &mut Wrapper<osc::Window>) {
    // SAFETY: the argument is a live handle variable.
    unsafe { MPI_Win_free(&mut window.handle) };
}

/// The class is abstract, so the constructor of another goes on to set the methods.
#[unsafe(export_name = "_ZN3MPI4CommC2Ev")]
extern "C" fn construct_comm(comm: &mut std::mem::MaybeUninit<Wrapper<Communicator>>) {
    comm.write(Wrapper { methods: 0, handle: Handle::null() });
}

#[unsafe(no_mangle)]
extern "C-unwind" fn ompi_mpi_cxx_op_intercept(
    input: *const u8,
    inout: *mut u8,
    count: &c_int,
    datatype: &Handle<Type>,
    function: extern "C-unwind" fn(*const u8, *mut u8, c_int, &Wrapper<Type>),
) {
    function(input, inout, *count, &Wrapper { methods: 0, handle: *datatype });
}
