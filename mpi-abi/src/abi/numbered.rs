//! Handles that are 32-bit numbers, as in MPICH's ABI and in the standard one.
//!
//! Predefined ones have the values that programs were compiled with. Those that Keel makes have
//! the top two bits set, which no predefined one has, then four bits of family, then the index.

use std::marker::PhantomData;

use mpi_core::INDEX_LIMIT;

use super::Family;
use super::constants::{ALL, find_all};

/// A perfect hash of one family's predefined handles.
const fn slot(handle: u32) -> usize {
    (handle ^ handle >> 24) as u8 as usize
}

pub struct Numbered<F>(PhantomData<F>);

impl<F: Family> Numbered<F> {
    const MADE: u32 = (0x30 | F::NUMBER) * INDEX_LIMIT;

    /// By index.
    const HANDLES: &[u32; 128] = &find_all(ALL, F::PREDEFINED);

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

    #[inline(always)]
    pub fn index(bits: usize) -> Option<u32> {
        let handle = u32::try_from(bits).ok()?;
        if let few @ 0..=2 = F::PREDEFINED.len() {
            let index = Self::HANDLES[..few].iter().position(|&each| each == handle);
            return index.map(|index| index as u32).or_else(|| Self::made(handle));
        }
        let index = Self::INDICES[slot(handle)] & 0x7f;
        match Self::HANDLES[usize::from(index)] == handle {
            true => Some(index.into()),
            false => {
                // Or the compiler would compute this for predefined handles too, to save a branch.
                std::hint::cold_path();
                Self::made(handle)
            }
        }
    }

    #[inline(always)]
    pub fn handle(index: u32) -> usize {
        let predefined = Self::HANDLES[..F::PREDEFINED.len()].get(index as usize);
        predefined.copied().unwrap_or(Self::MADE | index) as usize
    }
}

/// The methods of `Abi` that deal in handles.
macro_rules! numbered_handles {
    () => {
        #[inline(always)]
        fn null<F: Family>() -> usize {
            const { named(F::NULL) as usize }
        }

        #[inline(always)]
        fn index<F: Family>(bits: usize) -> Option<u32> {
            super::numbered::Numbered::<F>::index(bits)
        }

        #[inline(always)]
        fn handle<F: Family>(index: u32) -> usize {
            super::numbered::Numbered::<F>::handle(index)
        }

        fn to_int<F: Family>(bits: usize) -> c_int {
            bits as c_int
        }

        fn from_int<F: Family>(int: c_int) -> usize {
            int as u32 as usize
        }
    };
}
pub(super) use numbered_handles;
