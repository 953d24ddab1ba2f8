//! The guest's devices and links. What a test changes is put back when its guard is dropped.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tests::Job;
use tests::stage::eventually;

/// A Soft-RoCE device, by its name.
#[derive(Clone, Copy)]
pub struct Device(pub &'static str);

/// The one that the guest starts with.
pub const RXE0: Device = Device("rxe0");

impl Device {
    fn file(self, name: &str) -> String {
        format!("/sys/class/infiniband/{}/ports/1/{name}", self.0)
    }

    fn read(self, name: &str) -> String {
        std::fs::read_to_string(self.file(name)).unwrap_or_default()
    }

    /// One of the kernel's counters.
    pub fn count(self, name: &str) -> u64 {
        check_is_guest();
        // By default the kernel may give a value that is 10 ms old.
        std::fs::write(self.file("hw_counters/lifespan"), "0").unwrap();
        self.read(&format!("hw_counters/{name}")).trim().parse().unwrap()
    }

    /// Checks that `work` sends by this device, and never meets a receiver that is not ready.
    #[track_caller]
    pub fn carries<T>(self, work: impl FnOnce() -> T) -> T {
        let counts = || ["rdma_recvs", "send_rnr_err", "rcvd_rnr_err"].map(|name| self.count(name));
        let (before, result, after) = (counts(), work(), counts());
        assert!(after[0] > before[0], "no message went by {}", self.0);
        assert_eq!(after[1..], before[1..], "a receiver was not ready");
        result
    }

    /// The kernel fills the table of GIDs in the background.
    fn await_readiness(self) {
        let has_ipv4 = || self.read("gids/1").starts_with("0000:0000:0000:0000:0000:ffff:");
        eventually(|| (self.read("state").contains("ACTIVE") && has_ipv4()).then_some(()));
    }
}

#[track_caller]
fn check_is_guest() {
    let is_guest = Path::new(xtask::guest::EXCHANGE).exists();
    assert!(is_guest, "this test needs the guest: run `cargo xtask conformance verbs/`");
}

#[track_caller]
fn shell(script: &str) {
    check_is_guest();
    xtask::capture(Command::new("sh").args(["-ec", script])).unwrap();
}

#[must_use]
pub struct Change {
    undo: &'static str,
    is_to_rxe0: bool,
}

fn change(script: &str, undo: &'static str) -> Change {
    shell(script);
    Change { undo, is_to_rxe0: false }
}

fn change_rxe0(script: &str, undo: &'static str) -> Change {
    shell(script);
    Change { undo, is_to_rxe0: true }
}

impl Drop for Change {
    fn drop(&mut self) {
        shell(self.undo);
        if self.is_to_rxe0 {
            RXE0.await_readiness();
        }
    }
}

pub fn take_link_down() -> Change {
    change_rxe0("ip link set dummy0 down", "ip link set dummy0 up")
}

/// The kernel removes a link's routes after sends have begun to fail and before it tells the
/// adapter, so with many of them the link goes down slowly.
pub fn burden_link() -> Change {
    let routes = "seq 0 8191 | while read -r n; do
        echo route add 10.79.$((n / 256)).$((n % 256)) dev dummy0; done | ip -batch -";
    change(routes, "ip route flush root 10.79.0.0/16")
}

/// Whoever has the device open is told that its GIDs have changed.
pub fn cause_harmless_event() -> Change {
    change("ip address add 10.77.1.1/24 dev dummy0", "ip address delete 10.77.1.1/24 dev dummy0")
}

pub fn remove_device() -> Change {
    change_rxe0("rdma link delete rxe0", "rdma link add rxe0 type rxe netdev dummy0")
}

pub fn add_device() -> (Device, Change) {
    let script = "ip link add dummy1 up type dummy; ip address add 10.78.0.1/24 dev dummy1
        rdma link add rxe1 type rxe netdev dummy1";
    let added = change(script, "rdma link delete rxe1; ip link delete dummy1");
    Device("rxe1").await_readiness();
    (Device("rxe1"), added)
}

/// A second host, `other`, with a network and a name of its own. It shares the guest's device.
pub struct TwoHosts {
    _network: Change,
}

const SSH: &str = "/run/imitation-ssh";

impl TwoHosts {
    pub fn new() -> Self {
        let script = "ip netns add other
            ip link add near up type veth peer name far netns other
            ip address add 10.79.0.1/24 dev near
            printf '%s\n' 'link set lo up' 'address add 10.79.0.2/24 dev far' 'link set far up' |
                ip -netns other -batch -";
        let network = change(script, "ip link delete near; ip netns delete other");
        let ssh = r#"#!/bin/sh
            host=$1; shift
            exec nsenter --net=/run/netns/$host unshare --uts sh -c "hostname $host; $*""#;
        std::fs::write(SSH, ssh).unwrap();
        std::fs::set_permissions(SSH, PermissionsExt::from_mode(0o755)).unwrap();
        Self { _network: network }
    }

    /// Ranks 0 and 1 run on the guest itself, and 2 and 3 on the other host.
    pub fn spread(&self, job: Job) -> Job {
        job.ranks(4).flags("-hosts guest:2,other:2").env("KEEL_SSH", SSH)
    }
}
