//! Installs other people's programs: Debian's on the machine, the rest under `target/peers`.

use std::fs::File;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};

use crate::{capture, guest, lock, lock_in, target};

pub const OPEN_MPI_HEADERS: &str = "/usr/lib/{triplet}/openmpi/include";
pub const MPICH_HEADERS: &str = "/usr/include/{triplet}/mpich";
pub const HDF5_HEADERS: &str = "/usr/include/hdf5/mpich";
pub const SCALAPACK_TESTS: &str = "/usr/lib/{triplet}/scalapack/mpich-tests";
pub const LIBRARIES: &str = "/usr/lib/{triplet}";

/// One of the paths above, with Debian's name for this machine's architecture in it.
pub fn native(path: &str) -> PathBuf {
    static TRIPLET: LazyLock<String> =
        LazyLock::new(|| capture(Command::new("cc").arg("-print-multiarch")).unwrap_or_default());
    path.replace("{triplet}", TRIPLET.trim_end()).into()
}

/// What the tests run, and the Debian package that has it.
const PROGRAMS: &[(&str, &str)] = &[
    ("cc", "gcc"),
    ("readelf", "binutils"),
    ("ip", "iproute2"),
    ("nft", "nftables"),
    ("unshare", "util-linux"),
    ("pip3", "python3-pip"),
    ("mpiexec.mpich", "mpich"),
    ("mpirun.openmpi", "openmpi-bin"),
    ("NPmpich2", "netpipe-mpich2"),
    ("NPopenmpi", "netpipe-openmpi"),
    ("hpcc", "hpcc"),
    ("valgrind", "valgrind"),
    ("g++", "g++"),
    ("gfortran", "gfortran"),
    ("make", "make"),
    ("xz", "xz-utils"),
    ("cmake", "cmake"),
    ("meson", "meson"),
    ("ninja", "ninja-build"),
    ("pkg-config", "pkgconf"),
    ("modulecmd", "environment-modules"),
    ("man", "man-db"),
    ("git", "git"),
    (guest::BOARD.emulator, guest::BOARD.emulator_package),
    ("depmod", "kmod"),
    ("/etc/libibverbs.d/rxe.driver", "ibverbs-providers"),
    ("/usr/include/infiniband/verbs.h", "libibverbs-dev"),
    (MPICH_HEADERS, "libmpich-dev"),
    (SCALAPACK_TESTS, "scalapack-mpi-test"),
    (OPEN_MPI_HEADERS, "libopenmpi-dev"),
    (HDF5_HEADERS, "libhdf5-mpich-dev"),
];

/// `PATH`, and the folders that Debian leaves out of it for ordinary users.
pub fn search_path() -> String {
    format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap_or_default())
}

fn is_installed(program: &str) -> bool {
    std::env::split_paths(&search_path()).any(|folder| folder.join(native(program)).exists())
}

/// Installs the Debian packages that the tests lack, or names them if it has no right to.
pub fn debian_packages() -> Result<()> {
    debian_packages_for(PROGRAMS)
}

/// The same for any programs or files, each with the package that has it.
pub fn debian_packages_for(programs: &[(&str, &str)]) -> Result<()> {
    let _lock = lock("debian")?;
    let missing = programs.iter().filter(|(program, _)| !is_installed(program));
    let missing = missing.map(|&(_, package)| package).collect::<Vec<_>>().join(" ");
    if missing.is_empty() {
        return Ok(());
    }
    let need = format!("the tests need these Debian packages, or their like: {missing}");
    ensure!(is_installed("apt-get"), "{need}");
    eprintln!("Installing {missing}");
    let script = format!(
        "apt-get update && \
         DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends {missing}"
    );
    let shell: &[_] = if nix::unistd::geteuid().is_root() {
        &["sh", "-c"]
    } else if std::io::stdin().is_terminal() {
        &["sudo", "sh", "-c"]
    } else {
        // Nobody is there to type a password.
        &["sudo", "-n", "sh", "-c"]
    };
    capture(Command::new(shell[0]).args(&shell[1..]).arg(script)).map(drop).context(need)
}

/// Intel MPI's run time, whose `bin/` has the IMB suites.
pub fn intel_mpi() -> Result<PathBuf> {
    from_pypi("intel", "impi-rt==2021.19.*")
}

/// An MPI as its makers publish it on PyPI.
pub fn wheel(name: &str, version: &str) -> Result<PathBuf> {
    from_pypi(&format!("{name}-wheel"), &format!("{name}=={version}"))
}

fn from_pypi(name: &str, requirement: &str) -> Result<PathBuf> {
    once(name, requirement, |prefix| {
        // Debian's pip would add `local/` to a plain prefix; this scheme has none.
        let mut pip = Command::new("pip3");
        pip.env("DEB_PYTHON_INSTALL_LAYOUT", "deb");
        pip.args(["install", "--ignore-installed", requirement, "--prefix"]).arg(prefix);
        pip
    })
}

/// `name` from conda-forge, in an environment of its own.
pub fn conda_package(name: &str, version: &str) -> Result<PathBuf> {
    let requirement = format!("{name}={version}");
    once(name, &requirement, |prefix| {
        let mut micromamba = Command::new("micromamba");
        micromamba.args(["create", "--yes", "--override-channels", "-c", "conda-forge", "-p"]);
        micromamba.arg(prefix).arg(&requirement);
        micromamba
    })
}

/// The programs of a crate from crates.io, in `bin/`.
pub fn crate_programs(name: &str, version: &str) -> Result<PathBuf> {
    let requirement = format!("{name}@{version}");
    once(name, &requirement, |prefix| {
        let mut install = crate::cargo(&format!("install --locked --debug {requirement} --root"));
        install.arg(prefix).env_remove("CARGO_TARGET_DIR");
        install
    })
}

/// A folder that `script` fills, running in it. A changed script starts afresh.
pub fn by_script(name: &str, script: &str) -> Result<PathBuf> {
    once(name, script, |prefix| {
        let mut shell = Command::new("sh");
        shell.args(["-ec", &format!("mkdir -p \"$1\"; cd \"$1\"\n{script}"), "sh"]).arg(prefix);
        shell
    })
}

fn peers() -> PathBuf {
    target().join("peers")
}

/// Held by whoever changes the installation `name`.
pub fn lock_peer(name: &str) -> Result<File> {
    lock_in(&peers(), name)
}

/// A stamp is written last, so an installation that was cut short is begun again.
fn once(name: &str, requirement: &str, installer: impl Fn(&Path) -> Command) -> Result<PathBuf> {
    let prefix = peers().join(name);
    let stamp = prefix.join("installed");
    let is_done = || std::fs::read_to_string(&stamp).is_ok_and(|done| done == requirement);
    // The guest can take no lock, since it may only read.
    if is_done() {
        return Ok(prefix);
    }
    let _lock = lock_peer(name)?;
    if !is_done() {
        eprintln!("Installing {name} into {}", prefix.display());
        if prefix.exists() {
            std::fs::remove_dir_all(&prefix)?;
        }
        capture(&mut installer(&prefix)).with_context(|| format!("cannot install {name}"))?;
        std::fs::write(&stamp, requirement)?;
    }
    Ok(prefix)
}
