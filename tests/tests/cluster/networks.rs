//! Networks and containers as sites have them.

use crate::{fails, prints};

/// The job would overrun its limit if it waited for an address that leads nowhere.
#[track_caller]
fn connects_after(setup: &str) {
    let script =
        format!(r#"start_sshd; {setup}; on a mpiexec -timeout 30 -hosts a:2,b:2 "$SPREAD""#);
    prints(&script, "a a b b passed\n");
}

#[test]
fn both_hosts_own_dockers_address() {
    connects_after(
        "everywhere ip link delete eth0; ip link delete net
        everywhere sh -ec 'ip link add docker0 up type veth peer name other; ip link set other up
            ip address add 172.17.0.1/16 dev docker0'
        connect net eth0 10.77.0. /24",
    );
}

#[test]
fn the_first_subnet_is_dead() {
    // The interface that carries traffic is made anew, so that it is listed last.
    connects_after(
        "everywhere ip link delete eth0; ip link delete net
        connect dead eth0 10.88.0. /24; ip link set deadb nomaster
        on a ip neighbour add 10.88.0.2 lladdr 02:00:00:00:00:99 dev eth0
        on b ip neighbour add 10.88.0.1 lladdr 02:00:00:00:00:99 dev eth0
        connect net eth1 10.77.0. /24",
    );
}

#[test]
fn a_link_has_two_addresses() {
    connects_after(
        "on a ip address add 10.77.0.11/24 dev eth0; on b ip address add 10.77.0.12/24 dev eth0",
    );
}

#[test]
fn there_is_only_ipv6() {
    connects_after(
        r"everywhere ip link delete eth0; connect six eth0 fd77:: /64
        printf 'fd77::1 a\nfd77::2 b\n' >/etc/hosts",
    );
}

#[test]
fn there_is_only_ipv4() {
    connects_after("everywhere sh -c 'echo 1 >/proc/sys/net/ipv6/conf/all/disable_ipv6'");
}

#[test]
fn dev_shm_is_tiny_or_read_only() {
    connects_after(
        "on a mount -t tmpfs -o size=1m tmpfs /dev/shm; on b mount -o remount,ro /dev/shm",
    );
}

#[test]
fn the_setting_chooses_the_network_that_carries_the_data() {
    let script = r#"start_sshd; connect fast eth1 10.1.0. /16
        sent() { on b awk -F '[: ]+' '/eth1/ { print $11 }' /proc/net/dev; }
        for choice in '-genv KEEL_TCP_IF eth1' '-iface 10.1.0.0/16' '--mca btl_tcp_if_exclude eth0' '-iface ^eth1'; do
            before=$(sent)
            on a mpiexec $choice -hosts a,b "$SPREAD" >/dev/null
            echo $((($(sent) - before) / 300000))
        done"#;
    prints(script, "1\n1\n1\n0\n");
    let script = r#"start_sshd; on a mpiexec -iface ib0 -hosts a,b "$SPREAD""#;
    fails(script, 1, &["KEEL_TCP_IF=ib0", "eth0 10.77.0."]);
}

#[test]
fn one_host_needs_no_ssh_no_name_that_resolves_and_no_flag() {
    let script = r#"on a hostname unheard-of; on a ip link delete eth0
        on a env KEEL_SSH=false mpiexec -n $(($(nproc) + 1)) "$SPREAD" | tr ' ' '\n' | uniq
        on a env KEEL_SSH=false mpiexec -H unheard-of,localhost "$SPREAD""#;
    prints(script, "unheard-of\npassed\nunheard-of unheard-of passed\n");
}

#[test]
fn cross_memory_attach_is_denied_and_a_buffer_is_mapped_anew() {
    let script = r#"start_sshd
        for when in before after; do
            on a env KEEL_ATTACH=1 mpiexec -hosts a:2,b "$CONFINED" $when 2>&1
        done"#;
    prints(script, "passed\npassed\n");
}

#[test]
fn low_limits_are_raised_or_named() {
    let limited = |limits| {
        format!(
            r#"start_sshd; on a mpiexec -hosts a:12,b:12 sh -c '{limits}; exec "$0"' "$SPREAD""#
        )
    };
    let hosts = format!("{}{}passed\n", "a ".repeat(12), "b ".repeat(12));
    prints(&limited("ulimit -Sn 16; ulimit -l 0"), &hosts);
    // It may run out in `MPI_Init` or at a connection, and the two have different statuses.
    fails(&format!("{} || exit 3", limited("ulimit -n 16")), 3, &["RLIMIT_NOFILE"]);
}
