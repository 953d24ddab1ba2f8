//! The files by which pkg-config and `module` find an installation. Each finds it from its own place.

use crate::package::SUMMARY;

/// Builds ask for an MPI by Debian's names or by a vendor's. Meson tries only Open MPI's, and
/// would otherwise take the system's MPI although Keel is first on every path.
const NAMES: [&str; 9] =
    ["keel", "mpi", "mpi-c", "mpi-cxx", "mpi-fort", "mpich", "ompi-c", "ompi-cxx", "ompi-fort"];

const MODULE: &str = include_str!("../../../packaging/modulefile.tcl");

/// Each one's path in the installation, and its text.
pub fn files() -> Vec<(String, String)> {
    let pc = |name| format!("lib/pkgconfig/{name}.pc");
    let prefix = "${pcfiledir}/../..";
    let mut files = NAMES.map(|name| (pc(name), pkg_config(prefix))).to_vec();
    files.push((pc("keel-abi"), pkg_config_of(prefix, "include/abi", "mpi_abi")));
    files.push((format!("share/modulefiles/keel/{}", base::VERSION), MODULE.into()));
    files
}

/// For the ABI that `mpicc` gives.
pub fn pkg_config(prefix: &str) -> String {
    pkg_config_of(prefix, "include", "mpi")
}

/// pkgconf joins `-Wl,` flags that stand together, and then leaves their spaces unescaped.
fn pkg_config_of(prefix: &str, headers: &str, library: &str) -> String {
    format!(
        "prefix={prefix}\n\
         includedir=${{prefix}}/{headers}\n\
         libdir=${{prefix}}/lib\n\n\
         Name: Keel MPI\n\
         Description: {SUMMARY}\n\
         Version: {}\n\
         Cflags: -I${{includedir}}\n\
         Libs: -Wl,--enable-new-dtags -L${{libdir}} -Wl,-rpath,${{libdir}} -l{library}\n",
        base::VERSION
    )
}
