//! Status arguments.

use std::ffi::c_int;

use base::{Result, fail};
use mpi_core::Status;

use super::{Decode, PeerArg, TagArg, null};
use crate::abi::constants::{MPI_ANY_TAG, MPI_SUCCESS, named};
use crate::abi::{CStatus, StatusLayout};

/// Leaves the error field alone, as the standard says.
#[inline(always)]
pub fn write_status(place: &mut CStatus, status: Status) {
    let [source, tag, _] = place.public_mut();
    (*source, *tag) = (PeerArg::of(status.source).0, status.tag.unwrap_or(MPI_ANY_TAG));
    place.set_private(status.bytes, status.cancelled);
}

pub fn read_status(place: &CStatus) -> Status {
    let ([source, tag, _], (bytes, cancelled)) = (place.public(), place.private());
    Status { source: PeerArg(source).get(), tag: TagArg(tag).get(), bytes, cancelled }
}

#[inline(always)]
fn is_ignore(pointer: *const CStatus) -> bool {
    const _: () = assert!(named("MPI_STATUS_IGNORE") == named("MPI_STATUSES_IGNORE"));
    pointer.addr() == const { named("MPI_STATUS_IGNORE") as usize }
}

/// Where one status or an array of them goes. Null here stands for `MPI_STATUS(ES)_IGNORE`.
#[derive(Clone, Copy)]
pub struct StatusOut(*mut CStatus);

impl StatusOut {
    /// For an array, which may be null if it is empty.
    #[inline(always)]
    pub fn array(raw: *mut CStatus, len: usize) -> Result<Self> {
        let none = || (len == 0).then_some(Self(std::ptr::null_mut()));
        Self::if_valid(raw).or_else(none).ok_or_else(|| null("the status"))
    }

    #[inline(always)]
    pub fn if_valid(raw: *mut CStatus) -> Option<Self> {
        match raw {
            _ if is_ignore(raw) => Some(Self(std::ptr::null_mut())),
            _ if raw.is_null() => None,
            _ => Some(Self(raw)),
        }
    }

    #[inline(always)]
    fn with(self, index: usize, change: impl FnOnce(&mut CStatus)) {
        if !self.0.is_null() {
            // SAFETY: the program promises a status for each that the call reports.
            change(unsafe { &mut *self.0.add(index) });
        }
    }

    #[inline(always)]
    pub fn set(self, status: Status) {
        self.set_at(0, status);
    }

    #[inline(always)]
    pub fn set_at(self, index: usize, status: Status) {
        self.with(index, |place| write_status(place, status));
    }

    #[inline(always)]
    pub fn set_error_at(self, index: usize, code: c_int) {
        self.with(index, |place| *place.public_mut()[2] = code);
    }

    /// With their error fields. Four at a time are a whole number of vectors.
    #[inline(always)]
    pub fn fill_empty(self, count: usize) {
        let fill = |index| {
            self.set_at(index, Status::EMPTY);
            self.set_error_at(index, MPI_SUCCESS);
        };
        if !self.0.is_null() {
            (0..count / 4).for_each(|four| (0..4).for_each(|at| fill(4 * four + at)));
            (count - count % 4..count).for_each(fill);
        }
    }
}

impl Decode<*mut CStatus> for StatusOut {
    #[inline(always)]
    unsafe fn decode(raw: *mut CStatus, _: &'static str) -> Result<Self> {
        Self::array(raw, 1)
    }
}

impl Decode<*const CStatus> for &CStatus {
    unsafe fn decode(raw: *const CStatus, name: &'static str) -> Result<Self> {
        if is_ignore(raw) {
            fail!(Arg, "{name} is MPI_STATUS_IGNORE");
        }
        // SAFETY: the program's promise.
        unsafe { raw.as_ref() }.ok_or_else(|| null(name))
    }
}

impl Decode<*mut CStatus> for &mut CStatus {
    unsafe fn decode(raw: *mut CStatus, name: &'static str) -> Result<Self> {
        // SAFETY: the program's promise, and the first line rules out the special addresses.
        unsafe {
            <&CStatus>::decode(raw.cast_const(), name)?;
            Ok(&mut *raw)
        }
    }
}
