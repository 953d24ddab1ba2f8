//! The ABI of MPICH, MVAPICH and Intel MPI.

use std::ffi::c_int;

use memoffset::offset_of;

use super::constants::{MPI_F_ERROR, MPI_F_SOURCE, MPI_F_TAG, named};
use super::{Abi, Family, StatusLayout};

pub struct Target;

impl Abi for Target {
    type Handle = c_int;
    type Status = Status;

    const SONAME: &str = "libmpi.so.12";
    const STANDARD_VERSION: (c_int, c_int) = (-1, -1);
    const CLASS_LIMIT: c_int = 256;
    const DEFAULT_HANDLER_IS_WORLDS: bool = true;
    const ALL_PVAR_HANDLES: usize = usize::MAX;

    super::numbered::numbered_handles!();

    fn unweighted() -> *const c_int {
        MPI_UNWEIGHTED
    }
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Status {
    bytes_low: u32,
    /// The lowest bit says whether it was cancelled.
    bytes_high: u32,
    source: c_int,
    tag: c_int,
    error: c_int,
}

const _: () = {
    assert!(offset_of!(Status, source) == 4 * MPI_F_SOURCE as usize);
    assert!(offset_of!(Status, tag) == 4 * MPI_F_TAG as usize);
    assert!(offset_of!(Status, error) == 4 * MPI_F_ERROR as usize);
};

impl StatusLayout for Status {
    fn public(&self) -> [c_int; 3] {
        [self.source, self.tag, self.error]
    }

    #[inline(always)]
    fn public_mut(&mut self) -> [&mut c_int; 3] {
        [&mut self.source, &mut self.tag, &mut self.error]
    }

    fn private(&self) -> (usize, bool) {
        ((self.bytes_high as usize >> 1) << 32 | self.bytes_low as usize, self.bytes_high & 1 == 1)
    }

    #[inline(always)]
    fn set_private(&mut self, bytes: usize, cancelled: bool) {
        (self.bytes_low, self.bytes_high) =
            (bytes as u32, ((bytes >> 32) as u32) << 1 | u32::from(cancelled));
    }
}

// Programs read these pointers from the library. Only their values matter.

static MARKS: [c_int; 2] = [0; 2];

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: &c_int = &MARKS[0];
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: &c_int = &MARKS[1];
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: usize = Target::ALL_PVAR_HANDLES;

/// `MPI_COMM_DUP_FN` and its kin.
#[unsafe(no_mangle)]
extern "C" fn MPIR_Dup_fn(
    _: c_int,
    _: c_int,
    _: usize,
    value: usize,
    copy: &mut usize,
    flag: &mut c_int,
) -> c_int {
    (*copy, *flag) = (value, 1);
    0
}
