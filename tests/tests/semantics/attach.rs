//! Long messages by cross-memory attach, and where that is not to be had.

use tests::{Job, Transport, compile, skip};

use crate::passes;

/// What each of three ranks has pulled, in ascending order. `wrapper` runs before each.
fn pulled_bytes(setting: &str, wrapper: &str) -> Vec<u64> {
    let job = Job::new("sh").args(["-c", &format!(r#"{wrapper} "$0""#)]).arg(compile("attach"));
    let job = job.ranks(3).transport(Transport::Sm).env("KEEL_ATTACH", setting);
    let outcome = job.env("KEEL_VERBOSE", "1").run().success();
    assert!(outcome.stdout == "passed\n", "{outcome}");
    let figures = outcome.stderr.split("bytes pulled from peers ").skip(1);
    let mut all: Vec<u64> =
        figures.map(|rest| rest.split(',').next().unwrap().parse().unwrap()).collect();
    all.sort_unstable();
    assert!(all.len() == 3, "{outcome}");
    all
}

/// Yama lets only root read a process that is not its descendant.
fn is_allowed() -> bool {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    let most = if nix::unistd::geteuid().is_root() { 2 } else { 0 };
    let is_allowed = scope.map_or(0, |text| text.trim().parse().unwrap()) <= most;
    if !is_allowed {
        skip("Yama forbids cross-memory attach");
    }
    is_allowed
}

#[test]
fn the_setting_decides_what_is_pulled() {
    assert_eq!(pulled_bytes("0", "exec"), [0; 3]);
    if is_allowed() {
        let all = 2 * ((3 << 20) + 1) + 2_000_000 + 70 * 100_000;
        assert_eq!(pulled_bytes("1", "exec"), [all; 3]);
        assert!(pulled_bytes("auto", "exec").iter().all(|&bytes| 0 < bytes && bytes < all));
        let all_but_one = pulled_bytes("1", r#"[ $PMI_RANK = 0 ] && export KEEL_ATTACH=0; exec"#);
        assert_eq!(all_but_one, [0, 0, all]);
    }
}

/// Each rank then has the same number, so a pull reads the puller's own memory.
#[test]
fn a_number_from_another_pid_namespace_is_not_trusted() {
    let wrapper = "exec unshare --map-root-user --pid --fork --kill-child setarch -R";
    assert_eq!(pulled_bytes("1", wrapper), [0; 3]);
}

#[test]
fn other_programs_pass_with_every_long_message_pulled() {
    let job = |name| Job::new(compile(name)).transport(Transport::Sm).env("KEEL_ATTACH", "1");
    for name in ["send_modes", "cancel", "requests", "partitioned", "collective_forms"] {
        passes(job(name).ranks(3));
    }
    passes(job("threads").ranks(2).arg("multiple"));
    let folder = tempfile::tempdir().unwrap();
    passes(job("idle_sender").ranks(2).arg(folder.path()));
    passes(
        job("tools").ranks(2).env("KEEL_BUFFER", "3M").arg("sm").arg(folder.path().join("tool")),
    );
}
