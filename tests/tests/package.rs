//! The ways of getting Keel that build it afresh, from what is committed.

use std::process::Command;
use std::time::Duration;

use tests::{customer, skip};
use xtask::{capture, provision, root};

const TIME_TO_BUILD: Duration = Duration::from_secs(1800);

/// The sandbox has no network, so the crates are fetched beforehand.
fn fetch_crates() {
    capture(Command::new("cargo").current_dir(root()).args(["fetch", "--locked"])).unwrap();
}

#[test]
fn pip_installs_from_a_git_url() {
    fetch_crates();
    let mpi4py = xtask::conformance::mpi4py::install().unwrap().join("site");
    let script = r#"unset TEST_DIST DIST_ABIS CARGO_TARGET_DIR; export CARGO_NET_OFFLINE=true
        pip_installs "git+file://$1@$(git -C "$1" rev-parse HEAD)"
        serves_python "$2""#;
    customer::run_within(TIME_TO_BUILD, script, &[&root(), &mpi4py]);
}

#[test]
fn a_plain_user_of_a_fresh_debian_runs_the_demo_and_is_told_what_the_tests_lack() {
    if !nix::unistd::geteuid().is_root() {
        return skip("only root can make a Debian root");
    }
    fetch_crates();
    provision::debian_packages_for(&[("debootstrap", "debootstrap")]).unwrap();
    let debian = provision::by_script(
        "fresh-debian",
        "PATH=$PATH:/usr/sbin
        unshare --mount --pid --fork debootstrap --variant=minbase --include=gcc,libc6-dev bookworm root",
    );
    let script = r#"mkdir upper work root
        mount -t overlay overlay -o "lowerdir=$2/root,upperdir=upper,workdir=work" root
        mkdir root/opt/rust
        mount --bind -o ro "$(rustc --print sysroot)" root/opt/rust
        mount --rbind /dev root/dev
        mount -t proc proc root/proc
        mount -t sysfs sysfs root/sys
        chroot root useradd --create-home plain
        home=root/home/plain
        git clone --quiet --no-hardlinks "$1" $home/keel
        mkdir $home/.cargo
        cp -a "${CARGO_HOME:-$HOME/.cargo}/registry" $home/.cargo
        chroot root chown -R plain: /home/plain
        as_user() {
            chroot --userspec=plain:plain root env -i -C /home/plain/keel HOME=/home/plain \
                PATH=/opt/rust/bin:/usr/bin:/bin CARGO_NET_OFFLINE=true "$@"
        }
        as_user cargo xtask demo
        if as_user cargo xtask test 2>said; then exit 1; fi
        grep "the tests need these Debian packages.* mpich .* gfortran " said"#;
    customer::run_within(
        TIME_TO_BUILD,
        script,
        &[&root(), &debian.unwrap().canonicalize().unwrap()],
    );
}
