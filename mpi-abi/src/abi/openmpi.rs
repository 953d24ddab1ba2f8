//! The ABI of Open MPI 4.1 and 5.0.
//!
//! A predefined handle is the address of an exported object, or of the copy that the loader made
//! of it in the program. Only that address matters: no handle is ever followed, so a bad one is an
//! error and no crash. A handle that Keel makes is no address at all, but a tag above its number
//! in Fortran, which is a set bit, four bits of family and the index.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use mpi_core::INDEX_LIMIT;

use super::constants::{ALL, find, find_all, named};
use super::{Abi, Family, PublicFirst};

include!(concat!(env!("OUT_DIR"), "/objects.rs"));

const TAG: usize = 1 << 62;

/// The index that an address in each 512 bytes, modulo this many, was last found to have.
static GUESSES: [AtomicU8; 1024] = [const { AtomicU8::new(0) }; _];

#[inline(always)]
fn address(place: u32) -> usize {
    std::ptr::from_ref(ADDRESSES[place as usize]).expose_provenance()
}

struct Tables<F>(PhantomData<F>);

impl<F: Family> Tables<F> {
    const MADE: usize = TAG | ((0x10 | F::NUMBER) * INDEX_LIMIT) as usize;

    // By index.
    const PLACES: &[u32] = find_all(PLACES, F::PREDEFINED).split_at(F::PREDEFINED.len()).0;
    const NUMBERS: &[u32] = find_all(ALL, F::PREDEFINED).split_at(F::PREDEFINED.len()).0;

    /// By number in Fortran, as far as the predefined go. An unused number gives no index.
    const INDICES: &[u8; 128] = &{
        let (mut indices, mut index) = ([u8::MAX; _], 0);
        while index < Self::NUMBERS.len() {
            indices[Self::NUMBERS[index] as usize] = index as u8;
            index += 1;
        }
        indices
    };

    #[inline(always)]
    fn search(bits: usize) -> Option<u32> {
        let made = bits ^ Self::MADE;
        if (F::PREDEFINED.len()..INDEX_LIMIT as usize).contains(&made) {
            return Some(made as u32);
        }
        match Self::PLACES.iter().position(|&place| address(place) == bits) {
            Some(index) => Some(index as u32),
            None => crate::cxx::openmpi::index_of_stand_in::<F>(bits),
        }
    }

    #[inline(never)]
    fn search_and_note(bits: usize, guess: &AtomicU8) -> Option<u32> {
        let index = Self::search(bits)?;
        if (index as usize) < F::PREDEFINED.len() {
            guess.store(index as u8, Relaxed);
        }
        Some(index)
    }
}

pub struct Target;

impl Abi for Target {
    type Handle = usize;
    type Status = PublicFirst<()>;

    const SONAME: &str = "libmpi.so.40";
    const STANDARD_VERSION: (c_int, c_int) = (-1, -1);
    const CLASS_LIMIT: c_int = 256;
    const ALL_PVAR_HANDLES: usize = named("MPI_T_PVAR_ALL_HANDLES") as usize;
    const REFUSES_ALIASES: bool = false;

    #[inline(always)]
    fn null<F: Family>() -> usize {
        address(const { find(PLACES, F::NULL) as u32 })
    }

    #[inline(always)]
    fn index<F: Family>(bits: usize) -> Option<u32> {
        if F::PREDEFINED.len() <= 2 {
            return Tables::<F>::search(bits);
        }
        let guess = &GUESSES[bits / 512 % GUESSES.len()];
        let index = guess.load(Relaxed);
        match Tables::<F>::PLACES.get(usize::from(index)) {
            Some(&place) if address(place) == bits => Some(index.into()),
            _ => Tables::<F>::search_and_note(bits, guess),
        }
    }

    #[inline(always)]
    fn handle<F: Family>(index: u32) -> usize {
        let place = Tables::<F>::PLACES.get(index as usize);
        place.map_or(Tables::<F>::MADE | index as usize, |&place| address(place))
    }

    fn to_int<F: Family>(bits: usize) -> c_int {
        match Self::index::<F>(bits) {
            Some(index) => Tables::<F>::NUMBERS
                .get(index as usize)
                .map_or(Self::handle::<F>(index) as c_int, |&n| n as c_int),
            None if bits == Self::null::<F>() => const { named(F::NULL) as c_int },
            None => -1,
        }
    }

    fn from_int<F: Family>(int: c_int) -> usize {
        if int == const { named(F::NULL) as c_int } {
            return Self::null::<F>();
        }
        match Tables::<F>::INDICES.get(int as usize).filter(|&&index| index != u8::MAX) {
            Some(&index) => Self::handle::<F>(index.into()),
            None => TAG | int as u32 as usize,
        }
    }

    fn unweighted() -> *const c_int {
        std::ptr::without_provenance(const { named("MPI_UNWEIGHTED") as usize })
    }
}

/// The predefined attribute callbacks, of which programs hold the addresses.
macro_rules! callbacks {
    ($($copy:ident, $duplicate:ident, $delete:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $copy(_: usize, _: c_int, _: usize, _: usize, _: usize, flag: &mut c_int) -> c_int {
            *flag = 0;
            0
        }

        #[unsafe(no_mangle)]
        extern "C" fn $duplicate(_: usize, _: c_int, _: usize, value: usize, copy: &mut usize, flag: &mut c_int) -> c_int {
            (*copy, *flag) = (value, 1);
            0
        }

        #[unsafe(no_mangle)]
        extern "C" fn $delete(_: usize, _: c_int, _: usize, _: usize) -> c_int {
            0
        }
    )*};
}

callbacks! {
    OMPI_C_MPI_NULL_COPY_FN, OMPI_C_MPI_DUP_FN, OMPI_C_MPI_NULL_DELETE_FN;
    OMPI_C_MPI_COMM_NULL_COPY_FN, OMPI_C_MPI_COMM_DUP_FN, OMPI_C_MPI_COMM_NULL_DELETE_FN;
    OMPI_C_MPI_TYPE_NULL_COPY_FN, OMPI_C_MPI_TYPE_DUP_FN, OMPI_C_MPI_TYPE_NULL_DELETE_FN;
    OMPI_C_MPI_WIN_NULL_COPY_FN, OMPI_C_MPI_WIN_DUP_FN, OMPI_C_MPI_WIN_NULL_DELETE_FN;
}
