//! Pointer arguments: message buffers, results and arrays.

use std::cell::Cell;
use std::ptr::NonNull;

use base::{Error, Result, error, fail};
use datatype::Buffer;
use mpi_core::types::Type;

use super::{Decode, Int, null};
use crate::abi::constants::{MPI_UNDEFINED, named};

/// A message buffer, or one of the constants that may stand for one.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Address(*mut u8);

impl Address {
    #[cfg(not(abi = "standard"))]
    #[inline(always)]
    pub fn from_fortran(argument: *mut u8) -> Self {
        Self(argument)
    }

    #[inline(always)]
    pub fn pointer(self) -> *mut u8 {
        self.0
    }

    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        self.0.addr() == const { named("MPI_IN_PLACE") as usize }
    }

    #[inline(always)]
    pub fn check_not_in_place(self) -> Result<()> {
        #[cold]
        fn misplaced() -> Error {
            error!(Buffer, "MPI_IN_PLACE is not allowed for this buffer")
        }
        if self.is_in_place() { Err(misplaced()) } else { Ok(()) }
    }

    #[inline(always)]
    pub fn items(self, count: usize, datatype: &Type) -> Result<Buffer> {
        self.items_at(0, count, datatype)
    }

    /// The items that start `offset` bytes further on.
    #[inline(always)]
    pub fn items_at(self, offset: isize, count: usize, datatype: &Type) -> Result<Buffer> {
        self.check_not_in_place()?;
        // SAFETY: the program promises these items for as long as the operation lasts.
        unsafe { datatype.buffer(self.0.wrapping_offset(offset), count) }
    }

    /// As plain bytes, for the length of the call.
    pub fn with_bytes<R>(
        self,
        offset: usize,
        len: usize,
        action: impl FnOnce(&mut [u8]) -> R,
    ) -> Result<R> {
        if len == 0 {
            return Ok(action(&mut []));
        }
        self.check_not_in_place()?;
        if self.0.is_null() {
            fail!(Buffer, "the buffer of {len} bytes is NULL");
        }
        // SAFETY: the program promises them. Where it promises only reading, bodies only read.
        Ok(action(unsafe { std::slice::from_raw_parts_mut(self.0.add(offset), len) }))
    }

    pub fn store(self, value: &[u8]) -> Result<()> {
        self.with_bytes(0, value.len(), |bytes| bytes.copy_from_slice(value))
    }

    pub fn load<const N: usize>(self) -> Result<[u8; N]> {
        self.with_bytes(0, N, |bytes| std::array::from_fn(|at| bytes[at]))
    }
}

/// Where a result goes. It is not null.
pub struct Out<T>(NonNull<T>);

impl<T> Decode<*mut T> for Out<T> {
    #[inline(always)]
    unsafe fn decode(raw: *mut T, name: &'static str) -> Result<Self> {
        NonNull::new(raw).map(Self).ok_or_else(|| null(name))
    }
}

/// A result that the program may decline.
impl<T> Decode<*mut T> for Option<Out<T>> {
    unsafe fn decode(raw: *mut T, _: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise.
        Ok(unsafe { Out::if_given(raw) })
    }
}

impl<T> Out<T> {
    /// # Safety
    /// As for [`Decode::decode`].
    #[inline(always)]
    pub unsafe fn if_given(raw: *mut T) -> Option<Self> {
        NonNull::new(raw).map(Self)
    }
}

impl<T: Copy> Out<T> {
    /// What is there, for a parameter that goes both ways.
    #[inline(always)]
    pub fn get(&self) -> T {
        // SAFETY: the program's promise.
        unsafe { self.0.read() }
    }

    #[inline(always)]
    pub fn set(&self, value: T) {
        // SAFETY: the program's promise.
        unsafe { self.0.write(value) }
    }

    /// Sets it and succeeds, to end a body with.
    #[inline(always)]
    pub fn give(&self, value: impl Into<T>) -> Result<()> {
        self.set(value.into());
        Ok(())
    }
}

impl<N: Int> Out<N> {
    /// An error if the value does not fit.
    pub fn give_number(&self, value: impl TryInto<i64> + Copy + std::fmt::Display) -> Result<()> {
        let narrow = value.try_into().ok().and_then(N::narrow);
        self.give(narrow.ok_or_else(|| {
            error!(ValueTooLarge, "{value} does not fit the result; use the function's _c form")
        })?)
    }

    /// `MPI_UNDEFINED` if there is no value or it does not fit.
    pub fn give_or_undefined(&self, value: Option<usize>) -> Result<()> {
        let narrow = value.and_then(|value| N::narrow(value.try_into().ok()?));
        narrow.map_or_else(|| self.give_number(MPI_UNDEFINED), |value| self.give(value))
    }
}

/// An array whose length the body knows, or that matters only on some ranks.
#[derive(Clone, Copy)]
pub struct Array<T> {
    start: *mut T,
    name: &'static str,
}

impl<T> Decode<*const T> for Array<T> {
    #[inline(always)]
    unsafe fn decode(raw: *const T, name: &'static str) -> Result<Self> {
        Ok(Self { start: raw.cast_mut(), name })
    }
}

impl<T> Decode<*mut T> for Array<T> {
    #[inline(always)]
    unsafe fn decode(start: *mut T, name: &'static str) -> Result<Self> {
        Ok(Self { start, name })
    }
}

impl<T: Copy> Array<T> {
    pub fn pointer(&self) -> *const T {
        self.start
    }

    /// The first `len` elements, which the call's rules say that it has.
    pub fn first(&self, len: usize) -> Result<&[T]> {
        // SAFETY: the program's promise.
        unsafe { Decode::decode((self.start.cast_const(), len), self.name) }
    }

    /// Writes `values` from the start, which the call's rules say that it has room for.
    pub fn fill(&self, values: impl ExactSizeIterator<Item = T>) -> Result<()> {
        // SAFETY: the program's promise.
        let cells: &[Cell<T>] = unsafe { Decode::decode((self.start, values.len()), self.name) }?;
        cells.iter().zip(values).for_each(|(cell, value)| cell.set(value));
        Ok(())
    }
}

impl<T> Decode<(*const T, usize)> for &[T] {
    #[inline(always)]
    unsafe fn decode((start, len): (*const T, usize), name: &'static str) -> Result<Self> {
        match len {
            0 => Ok(&[]),
            _ if start.is_null() => Err(null(name)),
            // SAFETY: the program's promise.
            _ => Ok(unsafe { std::slice::from_raw_parts(start, len) }),
        }
    }
}

/// Cells, because a program may pass one array as two parameters.
impl<T> Decode<(*mut T, usize)> for &[Cell<T>] {
    #[inline(always)]
    unsafe fn decode((start, len): (*mut T, usize), name: &'static str) -> Result<Self> {
        // SAFETY: the caller's promise, and a `Cell<T>` is a `T`.
        unsafe { Decode::decode((start.cast_const().cast::<Cell<T>>(), len), name) }
    }
}
