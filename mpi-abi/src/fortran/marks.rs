//! The variables that stand for `MPI_IN_PLACE` and its kin, which are known by their addresses.
//!
//! A program has its own common blocks, or the loader's copies of a module's variables, and those
//! take the place of the library's. So they are defined in assembly and declared apart, and the
//! compiler cannot assume which are in use.

use std::ffi::c_int;

use super::Reference;

#[derive(Clone, Copy)]
pub enum Mark {
    Bottom,
    InPlace,
    Automatic,
    Status,
    Statuses,
    Errcodes,
    Unweighted,
    Argv,
    Argvs,
}

macro_rules! variables {
    ($($name:ident $bytes:literal,)*) => {$(
        std::arch::global_asm!(concat!(
            ".pushsection .bss; .balign 16; .globl ", stringify!($name), "; .type ",
            stringify!($name), ",%object; .size ", stringify!($name), ",", $bytes, "; ",
            stringify!($name), ": .zero ", $bytes, "; .popsection"
        ));
        unsafe extern "C" {
            #[allow(dead_code, reason = "some need only exist")]
            safe static $name: [u8; $bytes];
        }
    )*};
}

#[cfg(abi = "mpich")]
variables! {
    mpipriv1_ 28,
    mpipriv2_ 24,
    mpiprivc_ 2,
    mpifcmb5_ 4,
    mpifcmb9_ 4,
    mpifcmba_ 4,
    MPIR_F08_MPI_BOTTOM 4,
    MPIR_F08_MPI_IN_PLACE 4,
    MPIR_F08_MPI_STATUS_IGNORE_OBJ 20,
    MPIR_F08_MPI_STATUSES_IGNORE_OBJ 20,
    __mpi_f08_link_constants_MOD_mpi_buffer_automatic 4,
    __mpi_f08_link_constants_MOD_mpi_errcodes_ignore 4,
    __mpi_f08_link_constants_MOD_mpi_unweighted 4,
    __mpi_f08_link_constants_MOD_mpi_weights_empty 4,
    __mpi_f08_link_constants_MOD_mpi_argv_null 1,
    __mpi_f08_link_constants_MOD_mpi_argvs_null 1,
}

#[cfg(abi = "openmpi")]
variables! {
    mpi_fortran_bottom_ 4,
    mpi_fortran_in_place_ 4,
    mpi_fortran_buffer_automatic_ 4,
    mpi_fortran_status_ignore_ 24,
    mpi_fortran_statuses_ignore_ 24,
    mpi_fortran_errcodes_ignore_ 4,
    mpi_fortran_unweighted_ 4,
    mpi_fortran_weights_empty_ 4,
    mpi_fortran_argv_null_ 1,
    mpi_fortran_argvs_null_ 1,
}

impl Mark {
    /// In `mpif.h` and `use mpi`, and in `mpi_f08`.
    #[cfg(abi = "mpich")]
    #[inline(always)]
    const fn addresses(self) -> [*const u8; 2] {
        const fn at<const N: usize>(block: *const [u8; N], offset: usize) -> *const u8 {
            block.cast::<u8>().wrapping_add(offset)
        }
        macro_rules! pair {
            ($block:ident + $offset:literal, $variable:ident) => {
                [at(&raw const $block, $offset), at(&raw const $variable, 0)]
            };
        }
        match self {
            Self::Bottom => pair!(mpipriv1_ + 0, MPIR_F08_MPI_BOTTOM),
            Self::InPlace => pair!(mpipriv1_ + 4, MPIR_F08_MPI_IN_PLACE),
            Self::Automatic => {
                pair!(mpifcmba_ + 0, __mpi_f08_link_constants_MOD_mpi_buffer_automatic)
            }
            Self::Status => pair!(mpipriv1_ + 8, MPIR_F08_MPI_STATUS_IGNORE_OBJ),
            Self::Statuses => pair!(mpipriv2_ + 0, MPIR_F08_MPI_STATUSES_IGNORE_OBJ),
            Self::Errcodes => {
                pair!(mpipriv2_ + 20, __mpi_f08_link_constants_MOD_mpi_errcodes_ignore)
            }
            Self::Unweighted => pair!(mpifcmb5_ + 0, __mpi_f08_link_constants_MOD_mpi_unweighted),
            Self::Argv => pair!(mpiprivc_ + 1, __mpi_f08_link_constants_MOD_mpi_argv_null),
            Self::Argvs => pair!(mpiprivc_ + 0, __mpi_f08_link_constants_MOD_mpi_argvs_null),
        }
    }

    #[cfg(abi = "openmpi")]
    #[inline(always)]
    const fn addresses(self) -> [*const u8; 2] {
        let address = match self {
            Self::Bottom => (&raw const mpi_fortran_bottom_).cast(),
            Self::InPlace => (&raw const mpi_fortran_in_place_).cast(),
            Self::Automatic => (&raw const mpi_fortran_buffer_automatic_).cast(),
            Self::Status => (&raw const mpi_fortran_status_ignore_).cast(),
            Self::Statuses => (&raw const mpi_fortran_statuses_ignore_).cast(),
            Self::Errcodes => (&raw const mpi_fortran_errcodes_ignore_).cast(),
            Self::Unweighted => (&raw const mpi_fortran_unweighted_).cast(),
            Self::Argv => (&raw const mpi_fortran_argv_null_).cast(),
            Self::Argvs => (&raw const mpi_fortran_argvs_null_).cast(),
        };
        [address; 2]
    }
}

impl Reference {
    #[inline(always)]
    pub fn is(self, mark: Mark) -> bool {
        let [classic, modern] = mark.addresses();
        std::ptr::eq(self.0, classic) || std::ptr::eq(self.0, modern)
    }
}

/// By these C tells that Fortran passed it `MPI_STATUS_IGNORE` or `MPI_STATUSES_IGNORE`.
#[repr(transparent)]
struct Ignored(*const c_int);

// SAFETY: it is only compared.
unsafe impl Sync for Ignored {}

#[unsafe(no_mangle)]
static MPI_F_STATUS_IGNORE: Ignored = Ignored(Mark::Status.addresses()[0].cast());
#[unsafe(no_mangle)]
static MPI_F_STATUSES_IGNORE: Ignored = Ignored(Mark::Statuses.addresses()[0].cast());
#[unsafe(no_mangle)]
static MPI_F08_STATUS_IGNORE: Ignored = Ignored(Mark::Status.addresses()[1].cast());
#[unsafe(no_mangle)]
static MPI_F08_STATUSES_IGNORE: Ignored = Ignored(Mark::Statuses.addresses()[1].cast());
