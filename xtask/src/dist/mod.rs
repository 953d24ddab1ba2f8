//! The installation. No file in it names its own place, so it can be moved or copied.

mod anonymous;
mod compile;
pub(crate) mod discovery;
mod link;

use std::path::{Path, PathBuf};
use std::process::Command;

use anonymous::anonymous_cargo;
pub use anonymous::private_folders;
use anyhow::{Context, Result};
pub use compile::C_FLAGS;
pub(crate) use compile::compile_with;
use mpi_table::Abi;

use crate::{
    capture, clear_mpi_environment, lock, refresh, root, run, target, tree, write_if_changed,
};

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

    /// With none of the caller's own MPI settings.
    pub fn mpiexec(&self) -> Command {
        let mut command = Command::new(self.bin("mpiexec"));
        clear_mpi_environment(&mut command);
        command
    }
}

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
        link::refresh_library(&target().join(archive), abi.soname(), &dist.lib())?;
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
