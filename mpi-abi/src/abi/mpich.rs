//! The ABI of MPICH, MVAPICH and Intel MPI.
//!
//! A handle is 32 bits. Predefined ones have the values that programs were compiled with. Those
//! that Keel makes have the top two bits set, which no predefined one has, then four bits of
//! family, then the index.

use std::ffi::c_int;
use std::marker::PhantomData;

use memoffset::offset_of;
use mpi_core::INDEX_LIMIT;

use super::constants::{MPI_F_ERROR, MPI_F_SOURCE, MPI_F_STATUS_SIZE, MPI_F_TAG, named};
use super::{Abi, Family, StatusLayout};

pub struct Mpich;

/// A perfect hash of one family's predefined handles. The top bit sets apart the pair types.
const fn slot(handle: u32) -> usize {
    (handle & 0x7f | handle >> 24 & 0x80) as usize
}

struct Tables<F>(PhantomData<F>);

impl<F: Family> Tables<F> {
    const MADE: u32 = (0x30 | F::NUMBER) * INDEX_LIMIT;

    /// By index.
    const HANDLES: &[u32; 128] = &{
        let (mut handles, mut index) = ([0; 128], 0);
        while index < F::PREDEFINED.len() {
            handles[index] = named(F::PREDEFINED[index]) as u32;
            index += 1;
        }
        handles
    };

    /// By slot. An unused one gives zero, whose handle then fails to compare equal.
    const INDICES: &[u8; 256] = &{
        let (mut indices, mut index) = ([0; 256], 1);
        while index < F::PREDEFINED.len() {
            let at = slot(Self::HANDLES[index]);
            assert!(indices[at] == 0 && at != slot(Self::HANDLES[0]));
            indices[at] = index as u8;
            index += 1;
        }
        indices
    };

    #[inline(always)]
    fn made(handle: u32) -> Option<u32> {
        Some(handle ^ Self::MADE)
            .filter(|index| (F::PREDEFINED.len() as u32..INDEX_LIMIT).contains(index))
    }

    /// In line, it would be computed for predefined handles too, to save a branch that predicts.
    #[inline(never)]
    fn made_out_of_line(handle: u32) -> Option<u32> {
        Self::made(handle)
    }
}

impl Abi for Mpich {
    type Handle = c_int;
    type Status = Status;

    const STANDARD_VERSION: (c_int, c_int) = (-1, -1);
    const CLASS_LIMIT: c_int = 256;
    const ALL_PVAR_HANDLES: usize = usize::MAX;

    #[inline(always)]
    fn null<F: Family>() -> usize {
        const { named(F::NULL) as usize }
    }

    #[inline(always)]
    fn index<F: Family>(bits: usize) -> Option<u32> {
        let handle = u32::try_from(bits).ok()?;
        if let few @ 0..=2 = F::PREDEFINED.len() {
            if let Some(index) = Tables::<F>::HANDLES[..few].iter().position(|&each| each == handle)
            {
                return Some(index as u32);
            }
        } else {
            let index = Tables::<F>::INDICES[slot(handle)] & 0x7f;
            if Tables::<F>::HANDLES[usize::from(index)] == handle {
                return Some(index.into());
            }
            return Tables::<F>::made_out_of_line(handle);
        }
        Tables::<F>::made(handle)
    }

    #[inline(always)]
    fn handle<F: Family>(index: u32) -> usize {
        let predefined = Tables::<F>::HANDLES[..F::PREDEFINED.len()].get(index as usize);
        predefined.copied().unwrap_or(Tables::<F>::MADE | index) as usize
    }

    fn to_int<F: Family>(bits: usize) -> c_int {
        bits as c_int
    }

    fn from_int<F: Family>(int: c_int) -> usize {
        int as u32 as usize
    }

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
    assert!(size_of::<Status>() == 4 * MPI_F_STATUS_SIZE as usize);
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
static IGNORED: [[c_int; MPI_F_STATUS_SIZE as usize]; 4] = [[0; _]; _];

#[unsafe(no_mangle)]
static MPI_UNWEIGHTED: &c_int = &MARKS[0];
#[unsafe(no_mangle)]
static MPI_WEIGHTS_EMPTY: &c_int = &MARKS[1];
#[unsafe(no_mangle)]
static MPI_F_STATUS_IGNORE: &c_int = &IGNORED[0][0];
#[unsafe(no_mangle)]
static MPI_F_STATUSES_IGNORE: &c_int = &IGNORED[1][0];
#[unsafe(no_mangle)]
static MPI_F08_STATUS_IGNORE: &c_int = &IGNORED[2][0];
#[unsafe(no_mangle)]
static MPI_F08_STATUSES_IGNORE: &c_int = &IGNORED[3][0];
#[unsafe(no_mangle)]
static MPI_T_PVAR_ALL_HANDLES: usize = Mpich::ALL_PVAR_HANDLES;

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

#[cfg(test)]
mod tests {
    use mpi_core::types::Type;
    use mpi_core::{Communicator, Group};

    use super::*;

    #[test]
    fn every_index_comes_back_from_its_handle() {
        for index in (0..200).chain([INDEX_LIMIT - 1]) {
            assert_eq!(Mpich::index::<Type>(Mpich::handle::<Type>(index)), Some(index));
        }
    }

    #[test]
    fn null_junk_and_other_families_handles_have_no_index() {
        let foreign = [0, 5].map(Mpich::handle::<Group>);
        for bits in
            [Mpich::null::<Communicator>(), 0, 0xdead_beef, usize::MAX].into_iter().chain(foreign)
        {
            assert_eq!(Mpich::index::<Communicator>(bits), None, "{bits:#x}");
        }
    }

    #[test]
    fn a_status_holds_sizes_past_32_bits() {
        let mut status = Status::default();
        status.set_private(isize::MAX as usize, true);
        assert_eq!(status.private(), (isize::MAX as usize, true));
    }
}
