//! Makes the dynamic loader load Keel wherever a program asks for an MPI.
//!
//! `LD_LIBRARY_PATH` loses to a `DT_RPATH` and to an absolute name, and `LD_PRELOAD` must know the
//! ABI beforehand. The loader's audit interface (`rtld-audit(7)`) sees every request. A process
//! that asks for no MPI gets none.
//!
//! It is loaded into every child of a job, so it is built without any library, not even C's. The
//! rest of Keel uses this crate for its table of names.

#![no_std]
#![no_builtins]

#[cfg(panic = "abort")]
mod hooks;

/// Where it is in an installation's `lib/`.
pub const FILE: &str = "libkeel_audit.so";

/// The sonames that programs ask for, each with the library of Keel's that it is a link to.
pub const NAMES: &[(&str, &str)] = &[
    ("libmpi.so.12", "libmpi.so.12"),
    ("libmpich.so.12", "libmpi.so.12"),
    ("libmpi.so.0", "libmpi.so.12"),
    // It names no ABI. Whoever opens it asks the library which it has.
    ("libmpi.so", "libmpi.so.12"),
    ("libmpifort.so.12", "libmpi.so.12"),
    ("libmpichfort.so.12", "libmpi.so.12"),
    ("libmpifort.so.0", "libmpi.so.12"),
    ("libmpi.so.40", "libmpi.so.40"),
    ("libmpi_mpifh.so.40", "libmpi.so.40"),
    ("libmpi_usempi.so.40", "libmpi.so.40"),
    ("libmpi_usempi_ignore_tkr.so.40", "libmpi.so.40"),
    ("libmpi_usempif08.so.40", "libmpi.so.40"),
    ("libmpi_abi.so.1", "libmpi_abi.so.1"),
    ("libmpi_abi.so", "libmpi_abi.so.1"),
];

/// Open MPI 4's C++ library. Keel's file of that name serves programs that use only the C API, and
/// is wanted only where the real one is nowhere to be found.
pub const CXX: &str = "libmpi_cxx.so.40";

/// `bytes` less `prefix`. A slice's own comparison would call the C library.
fn after<'a>(bytes: &'a [u8], prefix: &[u8]) -> Option<&'a [u8]> {
    let (front, rest) = bytes.split_at_checked(prefix.len())?;
    front.iter().zip(prefix).all(|(a, b)| a == b).then_some(rest)
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// The library of Keel's that stands for the file at `path`, which may have its full version.
pub fn replacement(path: &[u8]) -> Option<&'static str> {
    let is_it = |name: &str| match after(file_name(path), name.as_bytes()) {
        Some([]) => true,
        Some([b'.', b'0'..=b'9', ..]) => name.as_bytes().last().is_some_and(u8::is_ascii_digit),
        _ => false,
    };
    NAMES.iter().find(|(name, _)| is_it(name)).map(|&(_, library)| library)
}

#[cfg(test)]
mod tests {
    use super::replacement;

    #[test]
    fn only_the_names_of_known_abis_are_replaced() {
        assert_eq!(replacement(b"libmpi.so.0"), Some("libmpi.so.12"));
        assert_eq!(replacement(b"/opt/lib/libmpi.so.40.30.4"), Some("libmpi.so.40"));
        for other in ["libmpi.so.20", "libmpi.so.120", "xlibmpi.so", "/libmpi.so/libc.so.6", ""] {
            assert_eq!(replacement(other.as_bytes()), None, "{other}");
        }
    }
}
