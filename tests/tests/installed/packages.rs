//! Each way of installing gives a Keel that compiles and runs.

use tests::{customer, dist, skip};
use xtask::package;

#[test]
fn the_tarball_works_after_it_is_moved() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"tar -xzf "$1"; mv keel-mpi-* "moved keel"
        compiles_and_runs "moved keel/bin/mpicc" "moved keel/bin/mpiexec" "$PWD/moved keel""#;
    customer::run(script, &[&package::tarball(dist(), folder.path()).unwrap()]);
}

#[test]
fn a_prefix_works_and_is_left_without_a_file() {
    let prefix = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        xtask::install::install(dist(), prefix.path()).unwrap();
    }
    let script = r#"PATH=$1/bin:$PATH; compiles_and_runs mpicc mpirun "$1""#;
    customer::run(script, &[&prefix.path().canonicalize().unwrap()]);
    xtask::install::remove(prefix.path()).unwrap();
    assert_eq!(xtask::tree::list(prefix.path()).unwrap(), [] as [std::path::PathBuf; 0]);
}

#[test]
fn the_wheel_serves_c_fortran_and_mpi4py() {
    let folder = tempfile::tempdir().unwrap();
    let wheel = package::wheel(dist(), folder.path()).unwrap();
    let mpi4py = xtask::conformance::mpi4py::install().unwrap().join("site");
    let script = r#"pip_installs "$1"; serves_python "$2"
        mpifort "$TESTS/fortran/hello.f90" -o fortran
        on_four_ranks mpirun ./fortran
        # Without the auditor, the loader goes by the files that stand for links.
        mpif90.mpich "$TESTS/fortran/hello.f90" -o for_mpich
        on_four_ranks mpiexec env -u LD_AUDIT ./for_mpich
        LD_LIBRARY_PATH=$PWD/venv/lib loads for_mpich "$PWD/venv"
        deactivate
        pip3 --python venv/bin/python uninstall --quiet --yes keel-mpi
        [ -z "$(find venv -name '*mpi*' -type f)" ]"#;
    customer::run(script, &[&wheel, &mpi4py]);
}

#[test]
fn the_debian_package_stands_beside_the_systems_mpis() {
    if !nix::unistd::geteuid().is_root() {
        return skip("only root can install a Debian package");
    }
    let folder = tempfile::tempdir().unwrap();
    // What dpkg writes goes to layers that end with the sandbox.
    let script = r#"mkdir layers; mount -t tmpfs tmpfs layers
        for top in usr etc var; do
            mkdir layers/$top layers/$top.work
            mount -t overlay overlay -o lowerdir=/$top,upperdir=layers/$top,workdir=layers/$top.work /$top
        done
        theirs() { readlink -f /usr/bin/{mpicc,mpiexec}; ldconfig; ldconfig -p | grep mpi; }
        theirs >before
        dpkg --no-triggers --install "$1"
        theirs | diff before -
        compiles_and_runs mpicc.keel mpiexec.keel /usr/lib/keel
        keel info | grep -F " in /usr/lib/keel"
        [ "$(pkg-config --variable=libdir keel)" = /usr/lib/keel/lib ]
        eval "$(MODULEPATH=/usr/share/modules/modulefiles modulecmd bash load keel)"
        [ "$(command -v mpicc)" = /usr/lib/keel/bin/mpicc ]
        dpkg --no-triggers --purge keel-mpi
        [ ! -e /usr/lib/keel ]"#;
    customer::run(script, &[&package::deb(dist(), folder.path()).unwrap()]);
}
