//! Error handlers, for every kind of object that has one, and error codes.

use mpi_core::errhandler::{Errhandler, Handled, Slot};

use super::prelude::*;
use crate::{codes, report};

pub fn create_errhandler<K: Family + Handled>(
    function: ErrhandlerFunction<K>,
    new: Out<Handle<Errhandler>>,
) -> Result<()> {
    let function = required(function, "the function")?;
    let adapter = Adapter::new();
    let callback = Box::new(move |index: Option<u32>, mut code| {
        let mut object = index.map_or(Handle::null(), Handle::of_index);
        if adapter.handle_error(function as usize, &mut object, &mut code).is_none() {
            // SAFETY: it is called as the standard declares it. The extra argument is the null
            // pointer that ends the list on the other MPIs.
            unsafe { function(&mut object, &mut code, 0usize) };
        }
        code
    });
    new.create(Errhandler::User { noun: <K as Kind>::NOUN, callback })
}

fn slot<'a, K: Family + Handled>(handle: Handle<K>) -> Result<&'a Slot> {
    match K::null_errhandler().filter(|_| handle.is_null()) {
        Some(slot) => Ok(slot),
        None => Ok(handle.get()?.errhandler()),
    }
}

pub fn set_errhandler<K: Family + Handled>(
    object: Handle<K>,
    handler: &Object<Errhandler>,
) -> Result<()> {
    let slot = slot(object)?;
    handler.check_serves::<K>()?;
    mpi_core::failure::note_handler::<K>(handler);
    slot.set(handler);
    Ok(())
}

pub fn get_errhandler<K: Family + Handled>(
    object: Handle<K>,
    handler: Out<Handle<Errhandler>>,
) -> Result<()> {
    handler.export(&slot(object)?.get())
}

pub fn call_errhandler<K: Family + Handled>(object: Handle<K>, code: c_int) -> Result<()> {
    let blame = slot(object)?.blame(object.index().ok());
    let text = codes::text_of(code).unwrap_or_default();
    report::raise(Some(blame), code, &format!("the program raised error {code}: {text}"));
    Ok(())
}

pub fn errhandler_free(handler: Out<Handle<Errhandler>>) -> Result<()> {
    handler.release()
}

pub fn error_class(code: c_int, class: Out<c_int>) -> Result<()> {
    class.give(codes::class_of(code)?)
}

pub fn error_string(code: c_int, string: Text, length: Out<c_int>) -> Result<()> {
    string.give(&codes::text_of(code)?, MPI_MAX_ERROR_STRING, length)
}

pub fn add_error_class(class: Out<c_int>) -> Result<()> {
    class.give(codes::add(None)?)
}

pub fn add_error_code(class: c_int, code: Out<c_int>) -> Result<()> {
    code.give(codes::add(Some(class))?)
}

pub fn add_error_string(code: c_int, text: String) -> Result<()> {
    codes::set_text(code, text)
}

pub fn remove_error_class(class: c_int) -> Result<()> {
    codes::remove(class, true)
}

pub fn remove_error_code(code: c_int) -> Result<()> {
    codes::remove(code, false)
}

pub fn remove_error_string(code: c_int) -> Result<()> {
    codes::remove_text(code)
}
