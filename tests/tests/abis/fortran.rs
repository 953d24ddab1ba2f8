//! Fortran programs, built by Debian's two wrappers and by Keel's.

use std::collections::BTreeMap;
use std::path::PathBuf;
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

/// Open MPI's are in the table for its handles' numbers. Keel's own header is MPICH's.
#[test]
fn constants_have_the_values_of_the_vendors_headers() {
    let [[mpich, _], [open_mpi, _], _] = wrappers();
    let ours = mpi_table::fortran::header();
    let parameters = ours
        .lines()
        .filter_map(|line| line.split_once("integer, parameter :: ")?.1.split_once(" = "));
    let parameters = parameters
        .filter(|(name, _)| !name.ends_with("VERSION"))
        .map(|(name, value)| (name, value.to_owned()));
    let handles =
        mpi_table::constants(Abi::OpenMpi).into_iter().filter(|each| each.object.is_some());
    let handles = handles.map(|each| (each.name, each.value.to_string()));
    for (wrapper, constants, least) in
        [(mpich, Vec::from_iter(parameters), 230), (open_mpi, Vec::from_iter(handles), 90)]
    {
        let folder = tempfile::tempdir().unwrap();
        let compile = |text: String, flag| {
            std::fs::write(folder.path().join("a.f90"), format!("include 'mpif.h'\n{text}end\n"))
                .unwrap();
            capture(Command::new(&wrapper).current_dir(&folder).args([flag, "a.f90"])).unwrap()
        };
        let declared = compile(String::new(), "-fdump-fortran-original").to_uppercase();
        let shared =
            constants.iter().filter(|(name, _)| declared.contains(&format!("SYMBOL: '{name}'")));
        let check = |(name, value): &(&str, String)| {
            // The vendor may have been built without an optional type.
            let is_optional = name.ends_with(char::is_numeric);
            let other = if is_optional { "MPI_DATATYPE_NULL" } else { value };
            format!("if (all({name} /= [{value}, {other}])) &\nprint *, '{name}'\n")
        };
        let checks = Vec::from_iter(shared.map(check));
        assert!(checks.len() > least, "only {} constants", checks.len());
        compile(checks.concat(), "-O0");
        assert_eq!(Job::new(folder.path().join("a.out")).run().success().stdout, "", "{wrapper:?}");
    }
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
        let mut theirs =
            symbols(&xtask::provision::native(xtask::provision::LIBRARIES).join(library));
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
