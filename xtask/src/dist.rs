//! The installation. No file in it names its own place, so it can be moved or copied.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use mpi_table::Abi;

use crate::{capture, cargo, discovery, is_fresh, lock, refresh, replace, root, run, target, tree};

pub(crate) const PROGRAMS: [&str; 3] = ["mpiexec", "mpicc", "keel"];
const LINKS: &[(&str, &str)] = &[
    ("bin/mpirun", "mpiexec"),
    ("bin/mpicc_abi", "mpicc"),
    ("bin/mpicxx", "mpicc"),
    ("bin/mpic++", "mpicc"),
    ("bin/mpifort", "mpicc"),
    ("bin/mpif90", "mpicc"),
    ("bin/mpif77", "mpicc"),
    ("include/mpi_abi.h", "abi/mpi.h"),
    // Open MPI declares its extensions there.
    ("include/mpi-ext.h", "mpi.h"),
];
const HEADERS: [(Abi, &str); 2] = [(Abi::Mpich, "mpi.h"), (Abi::Standard, "abi/mpi.h")];
/// C's names, C++'s, and Fortran's.
const EXPORTS: &str = "{ global:
    MPI_*; PMPI_*; MPIX_*; PMPIX_*; MPIR_*; MPII_*; OMPI_*; ompi_*;
    _ZN3MPI*;
    mpi*; pmpi*; __mpi_*; keel_*_;
local: *; };\n";

#[derive(Clone, Debug)]
pub struct Dist {
    pub prefix: PathBuf,
}

impl Dist {
    pub fn bin(&self, name: &str) -> PathBuf {
        self.prefix.join("bin").join(name)
    }

    pub fn lib(&self) -> PathBuf {
        self.prefix.join("lib")
    }

    /// Compiles one C file with this installation's `mpicc`, unless `output` is up to date.
    pub fn compile(&self, source: &Path, output: &Path) -> Result<()> {
        self.compile_with_flags(&[], source, output)
    }

    pub fn compile_with_flags(&self, flags: &[&str], source: &Path, output: &Path) -> Result<()> {
        let mut mpicc = Command::new(self.bin("mpicc"));
        compile_with(mpicc.args(flags), &self.prefix.join("include/mpi.h"), source, output)
    }
}

/// `header`, and the headers beside the source, count as part of it.
pub(crate) fn compile_with(
    cc: &mut Command,
    header: &Path,
    source: &Path,
    output: &Path,
) -> Result<()> {
    let mut inputs = vec![source.to_owned(), header.to_owned()];
    for folder in source.ancestors().skip(1).take_while(|folder| *folder != root()) {
        let files = folder.read_dir()?.flatten().map(|entry| entry.path());
        inputs.extend(files.filter(|file| file.extension().is_some_and(|end| end == "h")));
    }
    // The guest can take no lock, since it may only read.
    if is_fresh(output, &inputs) {
        return Ok(());
    }
    let _lock = lock("compile")?;
    refresh(output, &inputs, |draft| {
        capture(cc.args(C_FLAGS).arg(source).arg("-lm").arg("-o").arg(draft)).map(drop)
    })
}

/// How all of the project's C is compiled.
pub const C_FLAGS: [&str; 7] = ["-std=c11", "-O2", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"];

/// The installation to test: the one that `TEST_DIST` names, or else a fresh `target/dist`.
pub fn build_or_find() -> Result<Dist> {
    std::env::var_os("TEST_DIST").map_or_else(build, |prefix| Ok(Dist { prefix: prefix.into() }))
}

/// All, unless `DIST_ABIS` names some, to save a developer time.
pub fn abis() -> Vec<Abi> {
    let names = std::env::var("DIST_ABIS").ok();
    let is_wanted = |abi: &Abi| names.as_ref().is_none_or(|names| names.contains(abi.name()));
    Abi::ALL.into_iter().filter(is_wanted).collect()
}

/// Brings `target/dist` up to date. Any number of processes may do so at once.
pub fn build() -> Result<Dist> {
    let _lock = lock("dist")?;
    run(&mut anonymous_cargo("build --quiet --package launch --profile programs")?)?;
    let abis = abis();
    let packages = abis.iter().flat_map(|abi| ["--package", abi.package()]);
    run(anonymous_cargo("build --quiet --release")?.args(packages))?;

    let dist = Dist { prefix: target().join("dist") };
    for name in PROGRAMS {
        let built = target().join("programs").join(name);
        // `install` does the writing: were the file open here while another thread forks, running
        // it could fail as busy.
        refresh(&dist.bin(name), std::slice::from_ref(&built), |draft| {
            run(Command::new("install").arg(&built).arg(draft))
        })?;
    }
    for abi in abis {
        let archive = format!("release/lib{}.a", abi.package().replace('-', "_"));
        let inputs = [target().join(archive), root().join(file!())];
        let library = dist.lib().join(abi.soname());
        refresh(&library, &inputs, |draft| link(&inputs[0], abi.soname(), draft))?;
    }
    for (abi, name) in HEADERS {
        let text = mpi_table::header(abi).context("this ABI has no header")?;
        write_if_changed(&dist.prefix.join("include").join(name), &text)?;
    }
    install_fortran(&dist)?;
    install_drop_in(&dist)?;
    install_manuals(&dist)?;
    for (name, text) in discovery::files() {
        write_if_changed(&dist.prefix.join(name), &text)?;
    }
    let links = LINKS.iter().map(|&(name, original)| (dist.prefix.join(name), original));
    // Links, and not copies, so that a process that asks for two of the names loads one library.
    let names = audit::NAMES.iter().filter(|(name, library)| name != library);
    for (path, original) in
        links.chain(names.map(|&(name, library)| (dist.lib().join(name), library)))
    {
        if !path.is_symlink() {
            std::os::unix::fs::symlink(original, path)?;
        }
    }
    Ok(dist)
}

/// The folders of this machine that the compiler would name in what it builds, each with the name
/// that it gets instead. The last that matches counts.
pub fn private_folders() -> Result<[(PathBuf, &'static str); 4]> {
    let usual_home = || Some(std::env::home_dir()?.join(".cargo"));
    let cargo_home = std::env::var_os("CARGO_HOME").map(PathBuf::from).or_else(usual_home);
    let sysroot = capture(Command::new("rustc").current_dir(root()).args(["--print", "sysroot"]))?;
    Ok([
        (root().to_owned(), "keel"),
        (target(), "target"),
        (cargo_home.context("neither CARGO_HOME nor HOME is set")?, "cargo"),
        (sysroot.trim_end().into(), "rust"),
    ])
}

/// A `cargo` that leaves the [`private_folders`] out of panic messages and debugging information.
fn anonymous_cargo(arguments: &str) -> Result<Command> {
    // The variable that is set here outranks the caller's, so their flags are carried over.
    let mut flags: Vec<_> = match std::env::var("CARGO_ENCODED_RUSTFLAGS") {
        Ok(encoded) => encoded.split_terminator('\x1f').map(String::from).collect(),
        Err(_) => {
            let plain = std::env::var("RUSTFLAGS").unwrap_or_default();
            plain.split_whitespace().map(String::from).collect()
        }
    };
    for (folder, name) in private_folders()? {
        flags.push(format!("--remap-path-prefix={}={name}", folder.display()));
    }
    let mut command = cargo(arguments);
    command.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    Ok(command)
}

/// The programs' manual pages and completions, the manual, and the licences.
fn install_manuals(dist: &Dist) -> Result<()> {
    let written = tempfile::tempdir()?;
    run(Command::new(target().join("programs/manual")).arg(written.path()))?;
    let copy = |from: &Path, to: &str, name: &Path| {
        let text = std::fs::read_to_string(from.join(name))?;
        write_if_changed(&dist.prefix.join(to).join(name), &text)
    };
    for (folder, to) in [(written.path(), "share"), (&root().join("docs"), "share/doc/keel/docs")] {
        for name in tree::list(folder)? {
            // An editor may have left its own files among the pages.
            if !name.as_os_str().as_encoded_bytes().starts_with(b".") {
                copy(folder, to, &name)?;
            }
        }
    }
    ["README.md", "LICENSE-MIT", "LICENSE-APACHE"]
        .iter()
        .try_for_each(|name| copy(root(), "share/doc/keel", name.as_ref()))
}

/// `mpif.h` and the modules. Module files suit only the compiler that wrote them, so their source
/// is installed too.
fn install_fortran(dist: &Dist) -> Result<()> {
    let folder = dist.prefix.join("include");
    let sources = ["mpif.h", "mpi.f90"].map(|name| folder.join(name));
    write_if_changed(&sources[0], &mpi_table::fortran::header())?;
    write_if_changed(&sources[1], &mpi_table::fortran::modules())?;
    let compiler = std::env::var("FC").unwrap_or_else(|_| "gfortran".into());
    if capture(Command::new(&compiler).arg("--version")).is_err() {
        eprintln!(
            "There is no {compiler}, so the Fortran modules mpi and mpi_f08 are left out. \
             Fortran programs that are compiled already run without them."
        );
        return Ok(());
    }
    // The compiler leaves an unchanged module file alone, so it cannot show when it was made.
    let stamp = target().join("fortran-modules");
    if !folder.join("mpi_f08.mod").exists() && stamp.exists() {
        std::fs::remove_file(&stamp)?;
    }
    refresh(&stamp, &sources, |draft| {
        capture(Command::new(&compiler).current_dir(&folder).args(["-fsyntax-only", "mpi.f90"]))?;
        Ok(std::fs::write(draft, "")?)
    })
}

/// The loader's auditor, and an empty library under the name of Open MPI's for C++.
fn install_drop_in(dist: &Dist) -> Result<()> {
    let mut rustc =
        anonymous_cargo("rustc --quiet --package audit --profile audit --crate-type cdylib --")?;
    run(rustc.args(["-Clink-arg=-nostdlib", "-Clink-arg=-Wl,-z,defs"]))?;
    let built = [target().join("audit/libaudit.so")];
    refresh(&dist.lib().join(audit::FILE), &built, |draft| {
        Ok(std::fs::copy(&built[0], draft).map(drop)?)
    })?;
    refresh(&dist.lib().join(audit::CXX), &[root().join(file!())], |draft| {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-nostdlib", "-xc", "/dev/null", "-o"]).arg(draft);
        run(cc.arg(format!("-Wl,-soname,{}", audit::CXX)))
    })
}

/// An unchanged file keeps its time, so nothing that includes it is compiled again.
pub(crate) fn write_if_changed(path: &Path, text: &str) -> Result<()> {
    if std::fs::read_to_string(path).is_ok_and(|old| old == text) {
        return Ok(());
    }
    replace(path, |draft| Ok(std::fs::write(draft, text)?))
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
