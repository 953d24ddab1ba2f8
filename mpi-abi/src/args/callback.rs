//! The program's functions. Any of them may throw a C++ exception through Keel.

use std::ffi::c_int;

use base::{Error, Result};
use mpi_core::types::Type;

use super::{Handle, KeyvalArg};
use crate::abi::CStatus;

pub type UserFunction<N> =
    Option<extern "C-unwind" fn(*const u8, *mut u8, &mut N, &mut Handle<Type>)>;
pub type ErrhandlerFunction<K> =
    Option<unsafe extern "C-unwind" fn(&mut Handle<K>, &mut c_int, ...)>;
pub type CopyFunction<K> = Option<
    extern "C-unwind" fn(Handle<K>, KeyvalArg, usize, usize, &mut usize, &mut c_int) -> c_int,
>;
pub type DeleteFunction<K> =
    Option<extern "C-unwind" fn(Handle<K>, KeyvalArg, usize, usize) -> c_int>;
pub type QueryFunction = Option<extern "C-unwind" fn(usize, &mut CStatus) -> c_int>;
pub type FreeFunction = Option<extern "C-unwind" fn(usize) -> c_int>;
pub type CancelFunction = Option<extern "C-unwind" fn(usize, c_int) -> c_int>;
pub type EventFunction = Option<extern "C-unwind" fn(usize, usize, c_int, usize)>;
pub type EventFreeFunction = Option<extern "C-unwind" fn(usize, c_int, usize)>;
pub type EventDroppedFunction = Option<extern "C-unwind" fn(i64, usize, c_int, c_int, usize)>;
pub type ConversionFunction<N> =
    Option<extern "C-unwind" fn(usize, Handle<Type>, N, *mut u8, i64, usize) -> c_int>;
pub type ExtentFunction = Option<extern "C-unwind" fn(Handle<Type>, &mut isize, usize) -> c_int>;

pub fn required<F>(function: Option<F>, name: &str) -> Result<F> {
    function.ok_or_else(|| super::null(name))
}

/// What a callback's return code means.
pub fn outcome(what: &str, code: c_int) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(Error::from_callback(what, code)) }
}
