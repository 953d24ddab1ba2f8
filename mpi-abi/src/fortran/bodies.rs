//! The bodies that must know that Fortran called them, since callbacks and attributes remember
//! their language. A callback takes every argument by reference, and returns its code in the last.

use std::marker::PhantomData;

use mpi_core::Status;
use mpi_core::attribute::{Attributed, Keyval, Value};
use mpi_core::errhandler::Errhandler;
use mpi_core::op::Operator;
use mpi_core::request::{self, Epilogue};

use super::Reference;
use super::procedures::is_no_conversion;
use crate::bodies::attributes::{self, COPYING, DELETING, Described, Key};
use crate::bodies::prelude::*;
use crate::bodies::{reductions, representations};

/// One of the program's, for objects of kind `K`.
pub struct Procedure<K>(usize, PhantomData<fn(K)>);

/// One that takes counts of type `N`.
pub type Counting<N> = Procedure<N>;

impl<K> Copy for Procedure<K> {}

impl<K> Clone for Procedure<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl Reference {
    pub fn procedure<K>(self) -> Procedure<K> {
        Procedure(self.0.expose_provenance(), PhantomData)
    }
}

fn by<T>(argument: &mut T) -> *mut () {
    std::ptr::from_mut(argument).cast()
}

/// Calls a [`Procedure`] with these pointers.
macro_rules! call {
    ($procedure:expr, $($argument:expr),*) => {{
        let address = std::ptr::with_exposed_provenance::<()>($procedure.0);
        // SAFETY: the program promises a procedure of the form that the standard gives.
        let procedure: extern "C-unwind" fn($(call!(@type $argument)),*) = unsafe { std::mem::transmute(address) };
        procedure($($argument),*)
    }};
    (@type $argument:expr) => { *mut () };
}

/// The same, with `ierror` after them, which it returns.
macro_rules! code_of {
    ($procedure:expr, $($argument:expr),*) => {{
        let mut code = MPI_SUCCESS;
        call!($procedure, $($argument),*, by(&mut code));
        code
    }};
}

/// The attribute as it is to a call or a callback that has it in an integer of type `N`.
fn seen<N: Int>(value: &Value) -> N {
    let short = || N::narrow((value.integer as c_int).into()).expect("each has room for an int");
    N::narrow(value.integer as i64).unwrap_or_else(short)
}

fn stored<N: Int>(integer: N) -> Value {
    Value::of_integer(integer.wide() as isize, integer)
}

pub fn create_keyval<K: Family + Attributed, N: Int>(
    copy: Procedure<K>,
    delete: Procedure<K>,
    new: Out<KeyvalArg>,
    state: Out<N>,
) -> Result<()> {
    let state = state.get();
    let given = move |owner, key, value: &Value| {
        (Handle::<K>::of_index(owner).to_int(), KeyvalArg::of_index(key), state, seen::<N>(value))
    };
    let copy = Box::new(move |owner, key, original: Value| {
        let (mut owner, mut key, mut state, mut value) = given(owner, key, &original);
        let (mut copied, mut flag): (N, c_int) = (value, 0);
        let code = code_of!(
            copy,
            by(&mut owner),
            by(&mut key),
            by(&mut state),
            by(&mut value),
            by(&mut copied),
            by(&mut flag)
        );
        // An address that C stored stays one.
        let is_same = copied.wide() == seen::<N>(&original).wide();
        let copied = if is_same { original } else { stored(copied) };
        outcome(COPYING, code).map(|()| (flag != 0).then_some(copied))
    });
    let delete = Box::new(move |owner, key, value: Value| {
        let (mut owner, mut key, mut state, mut value) = given(owner, key, &value);
        outcome(
            DELETING,
            code_of!(delete, by(&mut owner), by(&mut key), by(&mut value), by(&mut state)),
        )
    });
    let key = Keyval { noun: <K as Kind>::NOUN, copy: Some(copy), delete: Some(delete) };
    attributes::give_key(key, new)
}

pub fn set_attr<K: Attributed>(object: &Object<K>, key: &Key, value: Out<impl Int>) -> Result<()> {
    attributes::store(object, key, stored(value.get()))
}

pub fn get_attr<K: Described>(
    object: &Object<K>,
    key: &Key,
    value: Out<impl Int>,
    flag: Out<c_int>,
) -> Result<()> {
    flag.give(attributes::find(object, key)?.map(|found| value.set(seen(&found))).is_some())
}

pub fn create_errhandler<K: Family + Kind>(
    handler: Procedure<K>,
    new: Out<Handle<Errhandler>>,
) -> Result<()> {
    let callback = Box::new(move |index: Option<u32>, mut code: c_int| {
        let object = index.map_or(Handle::<K>::null(), Handle::of_index);
        call!(handler, by(&mut object.to_int()), by(&mut code));
        code
    });
    new.create(Errhandler::User { noun: <K as Kind>::NOUN, callback })
}

pub fn op_create<N: Int>(
    function: Counting<N>,
    commutes: c_int,
    new: Out<Handle<Operator>>,
) -> Result<()> {
    reductions::create_op::<N>(commutes, new, move |input, inout, mut count, datatype| {
        call!(
            function,
            input.cast_mut().cast(),
            inout.cast(),
            by(&mut count),
            by(&mut datatype.to_int())
        );
    })
}

struct Generalized {
    query: Procedure<()>,
    free: Procedure<()>,
    cancel: Procedure<()>,
    /// The address of the program's own variable, which callbacks change, as on the other MPIs.
    state: usize,
}

impl Generalized {
    fn state(&self) -> *mut () {
        std::ptr::with_exposed_provenance_mut(self.state)
    }
}

impl Epilogue for Generalized {
    fn query(&self) -> (Status, Result<()>) {
        let mut status = CStatus::default();
        write_status(&mut status, Status::EMPTY);
        let code = code_of!(self.query, self.state(), by(&mut status));
        (read_status(&status), outcome("the query function", code))
    }

    fn free(&self) -> Result<()> {
        outcome("the free function", code_of!(self.free, self.state()))
    }

    fn cancel(&self, complete: bool) -> Result<()> {
        let code = code_of!(self.cancel, self.state(), by(&mut c_int::from(complete)));
        outcome("the cancel function", code)
    }
}

pub fn grequest_start(
    query: Procedure<()>,
    free: Procedure<()>,
    cancel: Procedure<()>,
    state: *mut isize,
    request: NewRequest,
) -> Result<()> {
    let state = state.expose_provenance();
    request.give(request::start_generalized(Generalized { query, free, cancel, state }))
}

pub fn register<N: Int>(
    name: String,
    read: Counting<N>,
    write: Counting<N>,
    extent: Procedure<()>,
    state: Out<isize>,
) -> Result<()> {
    let state = state.get();
    let conversion = |function: Counting<N>| {
        let convert = move |items: usize,
                            datatype: Handle<Type>,
                            mut count: N,
                            stored: *mut u8,
                            mut position: i64| {
            let (items, mut state) = (std::ptr::with_exposed_provenance_mut(items), state);
            code_of!(
                function,
                items,
                by(&mut datatype.to_int()),
                by(&mut count),
                stored.cast(),
                by(&mut position),
                by(&mut state)
            )
        };
        (!is_no_conversion(function.0)).then_some(convert)
    };
    representations::register_with(name, [read, write].map(conversion), move |datatype, bytes| {
        code_of!(extent, by(&mut datatype.to_int()), by(bytes), by(&mut { state }))
    })
}
