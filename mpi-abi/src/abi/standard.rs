//! The standard ABI of MPI 5.0. Handles are numbers dressed as pointers, and it exports no data.

use std::ffi::c_int;

use super::constants::{MPI_ABI_SUBVERSION, MPI_ABI_VERSION, named};
use super::{Abi, Family, PublicFirst};

pub struct Target;

impl Abi for Target {
    type Handle = usize;
    type Status = PublicFirst<[c_int; 2]>;

    const SONAME: &str = "libmpi_abi.so.1";
    const STANDARD_VERSION: (c_int, c_int) = (MPI_ABI_VERSION, MPI_ABI_SUBVERSION);
    const CLASS_LIMIT: c_int = 1024;
    const ALL_PVAR_HANDLES: usize = named("MPI_T_PVAR_ALL_HANDLES") as usize;
    const DUP_FUNCTION: Option<usize> = Some(named("MPI_COMM_DUP_FN") as usize);

    super::numbered::numbered_handles!();

    fn unweighted() -> *const c_int {
        std::ptr::without_provenance(const { named("MPI_UNWEIGHTED") as usize })
    }
}
