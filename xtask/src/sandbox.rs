//! A private machine for other MPIs, which listen on every interface and leave files behind.
//!
//! It has its own network, `/dev/shm` and processes, and all of them end with the command.

use std::process::Command;

/// An interface of the sandbox that leads nowhere, for an MPI that refuses to use loopback.
pub const INTERFACE: &str = "veth0";

/// A command that runs its arguments in a new sandbox.
pub fn command() -> Command {
    // The shell stays as process 1, to which the kernel would deliver no unhandled signal.
    let script = format!(
        "set -e
        hostname localhost
        mount -t tmpfs tmpfs /dev/shm
        ip -batch - <<END
link set lo up
link add {INTERFACE} type veth peer name veth1
address add 10.77.0.1/24 dev {INTERFACE}
link set {INTERFACE} addrgenmode none
link set veth1 addrgenmode none
link set veth1 up
link set {INTERFACE} up
END
        \"$@\" || exit"
    );
    let mut command = Command::new("unshare");
    if !nix::unistd::geteuid().is_root() {
        command.arg("--map-root-user");
    }
    command.args(["--net", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]);
    command.args(["sh", "-c", &script, "sandbox"]).env("PATH", crate::provision::search_path());
    command
}
