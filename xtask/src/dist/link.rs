//! Makes an ABI's shared library from its static archive.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::{refresh, root, run};

/// C's names, C++'s, and Fortran's.
const EXPORTS: &str = "{ global:
    MPI_*; PMPI_*; MPIX_*; PMPIX_*; MPIR_*; MPII_*; OMPI_*; ompi_*;
    _ZN3MPI*;
    mpi*; pmpi*; __mpi_*; keel_*_;
local: *; };\n";

/// A change to this file counts as one to the archive.
pub fn refresh_library(archive: &Path, soname: &str, folder: &Path) -> Result<()> {
    let inputs = [archive.to_owned(), root().join(file!())];
    refresh(&folder.join(soname), &inputs, |draft| link(archive, soname, draft))
}

/// A `cdylib` would not export the weak `MPI_` aliases. The symbol table stays, for profilers.
fn link(archive: &Path, soname: &str, output: &Path) -> Result<()> {
    let exports = archive.with_extension("exports");
    std::fs::write(&exports, EXPORTS)?;
    run(Command::new("cc")
        .args(["-shared", "-o"])
        .arg(output)
        .arg(format!("-Wl,-soname,{soname}"))
        .args(["-Xlinker", "--version-script", "-Xlinker"])
        .arg(exports)
        // Plain -Bsymbolic would hide the program's copies of exported data from the library.
        .arg("-Wl,-Bsymbolic-functions")
        // The service thread and the fork handlers outlive a dlclose.
        .arg("-Wl,-z,nodelete")
        .arg("-Wl,--gc-sections,--as-needed,-z,defs,-z,relro,-z,now,-z,noexecstack")
        .arg("-Wl,--whole-archive")
        .arg(archive)
        .args(["-Wl,--no-whole-archive", "-pthread", "-ldl"]))
}
