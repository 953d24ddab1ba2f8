//! An argument as Fortran passes it, and what C would have passed in its place.

use std::ffi::c_int;

use smallvec::SmallVec;

use super::marks::Mark;
use crate::abi::constants::named;
use crate::abi::{Abi, CStatus, Family, Target};
use crate::args::{Address, Handle, KeyvalArg};

/// It is made only from a program's argument, and the generated code asks of it only what the
/// function's row says that it is. So its methods are safe, on the program's promise.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Reference(pub(super) *mut u8);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
    InOut,
}

fn constant<T>(value: i64) -> *mut T {
    std::ptr::without_provenance_mut(value as usize)
}

impl Reference {
    #[cfg(abi = "mpich")]
    pub fn to(code: &mut c_int) -> Self {
        Self(std::ptr::from_mut(code).cast())
    }

    #[inline(always)]
    pub fn pointer<T>(self) -> *mut T {
        self.0.cast()
    }

    #[inline(always)]
    pub fn value<T>(self) -> T {
        // SAFETY: the program's promise.
        unsafe { self.pointer::<T>().read() }
    }

    #[inline(always)]
    pub fn set<T>(self, value: T) {
        // SAFETY: the program's promise.
        unsafe { self.pointer::<T>().write(value) }
    }

    /// Sets `ierror`, which is optional in `mpi_f08`.
    #[inline(always)]
    pub fn report(self, code: c_int) {
        if !self.0.is_null() {
            self.set(code);
        }
    }

    #[inline(always)]
    pub fn handle<F: Family>(self) -> Handle<F> {
        Handle::from_int(self.value())
    }

    pub fn keyval(self) -> KeyvalArg {
        KeyvalArg::from_fortran(self.value())
    }

    #[inline(always)]
    pub fn buffer(self) -> Address {
        Address::from_fortran(match () {
            () if self.is(Mark::InPlace) => constant(const { named("MPI_IN_PLACE") }),
            () if self.is(Mark::Bottom) => constant(const { named("MPI_BOTTOM") }),
            () if self.is(Mark::Automatic) => constant(const { named("MPI_BUFFER_AUTOMATIC") }),
            () => self.0,
        })
    }

    /// One or an array.
    #[inline(always)]
    pub fn status(self) -> *mut CStatus {
        match self.is(Mark::Status) || self.is(Mark::Statuses) {
            true => constant(const { named("MPI_STATUS_IGNORE") }),
            false => self.pointer(),
        }
    }

    /// `MPI_WEIGHTS_EMPTY` needs no translation, since nothing is read of an empty array.
    pub fn weights(self) -> *mut c_int {
        if self.is(Mark::Unweighted) { Target::unweighted().cast_mut() } else { self.pointer() }
    }

    pub fn errcodes(self) -> *mut c_int {
        match self.is(Mark::Errcodes) {
            true => constant(const { named("MPI_ERRCODES_IGNORE") }),
            false => self.pointer(),
        }
    }

    #[inline(always)]
    pub fn handles<F: Family>(self, len: usize, direction: Direction) -> Converted<Handle<F>> {
        let len = if Handle::<F>::IS_INTEGER { 0 } else { len };
        Converted::new(self, len, direction)
    }

    pub fn addresses(self, len: usize, direction: Direction) -> Converted<isize> {
        Converted::new(self, len, direction)
    }

    pub fn indices(self, len: usize) -> Converted<Index> {
        Converted::new(self, len, Direction::Out)
    }

    pub fn capacity(self) -> Converted<Capacity> {
        Converted::new(self, 1, Direction::InOut)
    }
}

/// What C has for a Fortran INTEGER.
pub trait Counterpart: Copy {
    /// The same bits, as C's function declares them.
    type C;

    /// What stands for a result that the call does not give.
    fn unset() -> Self;

    fn from_fortran(integer: c_int) -> Self;

    /// `None` if it is unset.
    fn to_fortran(self) -> Option<c_int>;
}

impl<F: Family> Counterpart for Handle<F> {
    type C = Self;

    fn unset() -> Self {
        Self::from_int(-1)
    }

    fn from_fortran(integer: c_int) -> Self {
        Self::from_int(integer)
    }

    fn to_fortran(self) -> Option<c_int> {
        Some(self.to_int()).filter(|&integer| integer != -1)
    }
}

/// An address in a function of MPI-1. Cutting it short keeps differences right.
impl Counterpart for isize {
    type C = Self;

    fn unset() -> Self {
        Self::MIN
    }

    fn from_fortran(integer: c_int) -> Self {
        integer as Self
    }

    fn to_fortran(self) -> Option<c_int> {
        (self != Self::MIN).then_some(self as c_int)
    }
}

/// A position in an array, or `MPI_UNDEFINED`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Index(c_int);

impl Counterpart for Index {
    type C = c_int;

    fn unset() -> Self {
        Self(c_int::MIN)
    }

    fn from_fortran(integer: c_int) -> Self {
        Self(integer - c_int::from(integer > 0))
    }

    fn to_fortran(self) -> Option<c_int> {
        (self.0 != c_int::MIN).then_some(self.0 + c_int::from(self.0 >= 0))
    }
}

/// The room in a string, with its terminator. Zero asks for the length alone.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Capacity(c_int);

impl Counterpart for Capacity {
    type C = c_int;

    fn unset() -> Self {
        Self(0)
    }

    fn from_fortran(integer: c_int) -> Self {
        Self(integer.saturating_add((integer > 0).into()))
    }

    fn to_fortran(self) -> Option<c_int> {
        (self.0 > 0).then(|| self.0 - 1)
    }
}

/// C's copy of an array of integers. Dropping it hands back what the call has put there.
pub struct Converted<T: Counterpart> {
    original: *mut c_int,
    /// Empty if the original serves.
    copy: SmallVec<[T; 8]>,
    direction: Direction,
}

impl<T: Counterpart> Converted<T> {
    #[inline(always)]
    fn new(array: Reference, len: usize, direction: Direction) -> Self {
        let original = array.pointer::<c_int>();
        let element = |at: usize| match direction {
            Direction::Out => T::unset(),
            // SAFETY: the program's promise.
            _ => T::from_fortran(unsafe { original.add(at).read() }),
        };
        let copy = if len == 0 { SmallVec::new() } else { (0..len).map(element).collect() };
        Self { original, copy, direction }
    }

    #[inline(always)]
    pub fn pointer(&mut self) -> *mut T::C {
        if self.copy.is_empty() { self.original.cast() } else { self.copy.as_mut_ptr().cast() }
    }
}

impl<T: Counterpart> Drop for Converted<T> {
    #[inline(always)]
    fn drop(&mut self) {
        for (at, element) in self.copy.iter().enumerate() {
            if self.direction != Direction::In
                && let Some(integer) = element.to_fortran()
            {
                // SAFETY: the program's promise.
                unsafe { self.original.add(at).write(integer) };
            }
        }
    }
}
