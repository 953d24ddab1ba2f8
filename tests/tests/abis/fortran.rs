//! Fortran programs, built by Debian's two wrappers and by Keel's.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use mpi_table::Abi;
use tests::{Job, Transport, dist};
use xtask::capture;

use crate::originals::symbols;

/// Those for Fortran and for C.
fn wrappers() -> [[PathBuf; 2]; 3] {
    xtask::provision::debian_packages().unwrap();
    [
        ["mpif90.mpich", "mpicc.mpich"].map(PathBuf::from),
        ["mpif90.openmpi", "mpicc.openmpi"].map(PathBuf::from),
        ["mpifort", "mpicc"].map(|name| dist().bin(name)),
    ]
}

fn passes(wrappers: impl IntoIterator<Item = [PathBuf; 2]>, source: &str, flags: &[&str]) {
    let sources = xtask::root().join("tests/fortran");
    for [fortran, c] in wrappers {
        let folder = tempfile::tempdir().unwrap();
        let compiler = |name| {
            let mut command = Command::new(name);
            command.current_dir(&folder).arg("-O2");
            command
        };
        capture(compiler(c).arg("-c").arg(sources.join("from_c.c"))).unwrap();
        let inputs = [sources.join("checks.f90"), sources.join(source), "from_c.o".into()];
        capture(compiler(fortran).args(flags).args(inputs)).unwrap();
        let job = Job::new("env").arg("-C").arg(folder.path()).arg(folder.path().join("a.out"));
        for transport in Transport::ALL {
            let outcome = job.clone().ranks(3).transport(transport).run().success();
            assert!(
                outcome.stdout
                    == "passed
",
                "{outcome}"
            );
        }
    }
}

#[test]
fn mpif_h_works() {
    let flags = ["-DHEADER", "-fallow-argument-mismatch"];
    passes(wrappers(), "classic.F90", &flags);
}

#[test]
fn use_mpi_works_also_at_a_fixed_address() {
    // The vendors' modules leave some procedures that take a buffer undeclared.
    let flags = ["-fno-pie", "-no-pie", "-fallow-argument-mismatch"];
    passes(wrappers(), "classic.F90", &flags);
}

#[test]
fn mpi_f08_works() {
    passes(wrappers(), "modern.f90", &["-Wall", "-Werror"]);
}

/// Open MPI's module does not offer them.
#[test]
fn array_sections_are_as_if_contiguous() {
    let [mpich, _, keel] = wrappers();
    passes([mpich, keel], "sections.f90", &[]);
}

#[track_caller]
fn check_exported(mut wanted: BTreeMap<String, Option<u64>>, abi: Abi, least: usize) {
    assert!(wanted.len() > least, "only {} names", wanted.len());
    let ours = symbols(&dist().lib().join(abi.soname()));
    wanted.retain(|name, size| ours.get(name) != Some(size));
    assert!(wanted.is_empty(), "missing, or of another size: {wanted:?}");
}

#[test]
fn all_that_programs_import_from_the_vendors_libraries_is_exported_at_its_size() {
    const GLUE: [&str; 6] = ["c_interface", "_dummy", "_assign_", "_c2f", "_f2c", "mpirinit"];
    // Keel lacks these in C too.
    let is_lacking =
        |name: &str| name.contains("mpix") && (name.contains("_comm_") || name.contains("_query_"));
    xtask::provision::debian_packages().unwrap();
    for (library, abi) in [
        ("libmpichfort.so.12", Abi::Mpich),
        ("libmpi_mpifh.so.40", Abi::OpenMpi),
        ("libmpi_usempif08.so.40", Abi::OpenMpi),
    ] {
        let mut theirs = symbols(&Path::new("/usr/lib/x86_64-linux-gnu").join(library));
        theirs.retain(|name, _| {
            let starts = ["mpi", "pmpi", "__mpi_", "ompi_f08_", "MPIR_F08_"];
            starts.iter().any(|start| name.starts_with(start))
                && !GLUE.iter().any(|part| name.contains(part))
                && !is_lacking(name)
        });
        check_exported(theirs, abi, 900);
    }
}

#[test]
fn the_library_has_every_symbol_of_its_own_modules() {
    xtask::provision::debian_packages().unwrap();
    let (folder, include) = (tempfile::tempdir().unwrap(), dist().prefix.join("include"));
    let mut gfortran = Command::new("gfortran");
    gfortran.current_dir(&folder).args(["-shared", "-fPIC", "-Wall", "-Werror"]);
    capture(gfortran.arg(include.join("mpi.f90"))).unwrap();
    let mut wanted = symbols(&folder.path().join("a.out"));
    for line in std::fs::read_to_string(include.join("mpi.f90")).unwrap().lines() {
        let name = ["subroutine ", "function "].iter().find_map(|word| line.split_once(word));
        let name = name.and_then(|(_, rest)| Some(rest.split_once('(')?.0.to_lowercase()));
        wanted.extend(name.filter(|name| !name.contains("_function")).map(|it| (it + "_", None)));
    }
    check_exported(wanted, Abi::Mpich, 1900);
}
