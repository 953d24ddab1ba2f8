//! One ABI a process. All three give their functions the same names, so with two loaded, code
//! that was built for one would call the other with handles that mean nothing to it.

use std::ffi::{CStr, c_int, c_void};

use base::{Result, fail};

use super::{Abi, Target};

pub fn check_alone() -> Result<()> {
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        other: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a live object, and `other` is the variable below.
        let (path, other) =
            unsafe { (CStr::from_ptr((*object).dlpi_name), &mut *other.cast::<Option<String>>()) };
        // A bare `libmpi.so` may be a link to a library of any ABI.
        let file = || std::fs::canonicalize(&*path.to_string_lossy());
        let abi_of =
            |path: &[u8]| audit::replacement(path).filter(|&library| library != Target::SONAME);
        if audit::replacement(path.to_bytes()).is_some()
            && file().is_ok_and(|file| abi_of(file.as_os_str().as_encoded_bytes()).is_some())
        {
            *other = Some(path.to_string_lossy().into_owned());
        }
        0
    }
    let mut other: Option<String> = None;
    // SAFETY: the callback only reads what it is shown and writes `other`.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut other).cast()) };
    match other {
        None => Ok(()),
        Some(other) => fail!(
            Other,
            "this process has loaded two MPI ABIs, {} and {other}; build all of its parts with one \
             MPI (`keel doctor` shows what each needs)",
            Target::SONAME
        ),
    }
}
