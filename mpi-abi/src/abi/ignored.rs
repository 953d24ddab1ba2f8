//! The addresses by which C tells that Fortran passed `MPI_STATUS_IGNORE` or its kin.

use std::ffi::c_int;

use super::constants::MPI_F_STATUS_SIZE;

static IGNORED: [[c_int; MPI_F_STATUS_SIZE as usize]; 4] = [[0; _]; _];

#[unsafe(no_mangle)]
static MPI_F_STATUS_IGNORE: &c_int = &IGNORED[0][0];
#[unsafe(no_mangle)]
static MPI_F_STATUSES_IGNORE: &c_int = &IGNORED[1][0];
#[unsafe(no_mangle)]
static MPI_F08_STATUS_IGNORE: &c_int = &IGNORED[2][0];
#[unsafe(no_mangle)]
static MPI_F08_STATUSES_IGNORE: &c_int = &IGNORED[3][0];
