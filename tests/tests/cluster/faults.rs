//! Faults of the network between ranks that live, made with nftables. In `tests/c/failures/link.c`
//! rank 1 on a talks with rank 2 on b.

use crate::{STOPWATCH, fails, prints, run_on, side_by_side};

const MPIEXEC: &str = "mpiexec -hosts a:2,b:2";
const KEEP_GOING: &str = "mpiexec --keep-going -hosts a:2,b:2";
const SRUN: &str = "srun --quiet --mpi=pmi2 -N 2 --ntasks-per-node=2";
const RESET: &str = "between reject with tcp reset";

/// Starts the job, with its output in `out`, and goes on with `rest` once the ranks have met.
fn script(timeout: u32, launcher: &str, program: &str, rest: &str) -> String {
    let start = if launcher == SRUN { "start_slurm" } else { "start_sshd" };
    format!(
        r#"{STOPWATCH} {start}
        between() {{
            connections b $(<pid.2) | awk '{{ print $2, $1 }}' >theirs
            connections a $(<pid.1) | grep -Fxf theirs >ours
            while read -r own peers; do obstruct a $own $peers "$@"; done <ours
        }}
        on a env KEEL_TIMEOUT={timeout} KEEL_GRACE=5 {launcher} {program} >out &
        job=$!; ready 4
        {rest}"#
    )
}

fn link(timeout: u32, launcher: &str, how: &str, rest: &str) -> String {
    script(timeout, launcher, &format!(r#""$LINK" {how}"#), rest)
}

#[test]
fn a_reset_ends_the_job_in_two_seconds() {
    let rest = format!("strike {RESET}; gone_within 2 0 1 2 3; has_failed $job; exit 1");
    for launcher in [MPIEXEC, SRUN] {
        fails(&link(60, launcher, "fatal", &rest), 1, &["connection", "rank 1", "rank 2"]);
    }
}

/// Both ends get an error, one of them is given up, and the other three go on.
#[track_caller]
fn costs_one_rank(timeout: u32, launcher: &str, fault: &str) {
    let rest = format!(
        "{fault}; strike touch struck; gone_within 9 0 1 2 3; code=0; wait $job || code=$?
        cat out; exit $code"
    );
    let Some(outcome) = run_on(2, &link(timeout, launcher, "returning", &rest)) else { return };
    let count = |text| outcome.stdout.matches(text).count();
    let counts = [count("rank 1 is cut off") + count("rank 2 is cut off"), count("is one of 3")];
    let names_both = |line: &str| ["connection", "rank 1", "rank 2"].map(|it| line.contains(it));
    let is_told = matches!(outcome.messages()[..], [line] if names_both(line) == [true; 3]);
    assert!(counts == [1, 3] && count("survives") == 3 && is_told, "{outcome}");
    assert!(outcome.code != 99 && (outcome.code == 0) == (launcher == KEEP_GOING), "{outcome}");
}

#[test]
fn a_reset_is_an_error_at_both_ends_and_the_failure_of_one() {
    side_by_side([MPIEXEC, KEEP_GOING, SRUN], |launcher| {
        costs_one_rank(60, launcher, RESET);
    });
}

/// Rank 3 gets the first of the two decisions in `MPI_Finalize` from rank 2, but not the last. By
/// the reset, all that it can turn to have left: ranks 0 and 1 after a goodbye, and its neighbour
/// with no sign at all.
#[test]
fn a_reset_that_loses_the_last_word_of_finalize_harms_nothing() {
    let launchers = [
        ("imitate_ssh", "mpiexec -hosts a:3,b:2"),
        ("start_slurm", "srun --quiet --overcommit --mpi=pmi2 -N 2 -n 5"),
    ];
    side_by_side(launchers, |(start, launcher)| {
        let script = format!(
            r#"{STOPWATCH} {start}
            on a {launcher} "$PARTING" finalize >out 2>&1 &
            job=$!; ready 5
            connections a $(<pid.2) | awk '{{ print $2, $1 }}' >theirs
            read -r own peers < <(connections b $(<pid.3) | grep -Fxf theirs)
            obstruct b $own $peers 'tcp flags & psh != 0 numgen inc mod 1000 != 0' drop
            touch go; for rank in 0 1 4; do await grep -q "rank $rank survives" out; done
            grep -c survives out
            on b nft insert rule inet firewall arriving tcp dport $own tcp sport $peers \
                'tcp flags & rst == 0' reject with tcp reset
            wait $job || cat out; grep -c survives out"#
        );
        prints(&script, "3\n5\n");
    });
}

/// Its host still answers, so the errors have until 4 s after the timeout. A connection for which
/// no bytes wait is not probed.
#[test]
fn a_connection_that_falls_silent_while_bytes_wait_is_broken() {
    costs_one_rank(3, KEEP_GOING, "between drop; sleep 5");
}

#[test]
fn a_lost_host_is_named_although_ranks_only_wait_to_receive() {
    let rest = "strike lose b; gone_within 7 0 1 2 3; wait $job";
    fails(&script(3, MPIEXEC, r#""$ROLES" wwwc"#, rest), 1, &["on b"]);
}

/// Slurm itself waits for the host, so it is brought back. What its ranks said then arrives too.
#[test]
fn ranks_under_srun_notice_a_lost_host_with_which_they_never_talked() {
    let program = r#"sh -c 'exec "$ROLES" wwwc 2>>said.$(hostname)'"#;
    let rest = "strike lose b; gone_within 7 0 1 2 3; regain b; cat said.a >&2; exit 1";
    fails(&script(3, SRUN, program, rest), 1, &["on b"]);
}

#[test]
fn survivors_of_a_lost_host_keep_going() {
    let rest = "lose b; sleep 4; touch struck; wait $job; grep -v ready out | sort";
    let Some(outcome) = run_on(2, &link(3, KEEP_GOING, "quiet", rest)) else { return };
    let expected = "rank 0 is one of 2\nrank 0 survives\nrank 1 is one of 2\nrank 1 survives\n";
    let is_told = matches!(outcome.messages()[..], [line] if line.contains("on b"));
    assert!(outcome.code == 0 && outcome.stdout == expected && is_told, "{outcome}");
}

const UNHARMED: &str = "touch enough; wait $job; grep -c survives out";

/// After the outage, the job is kept for long enough to be given up by mistake.
#[test]
fn an_outage_shorter_than_the_timeout_harms_nothing() {
    let rest = format!("lose b; sleep 2.5; regain b; sleep 3.5; {UNHARMED}");
    side_by_side([MPIEXEC, SRUN], |launcher| prints(&link(5, launcher, "fatal", &rest), "4\n"));
}

#[test]
fn a_rank_that_is_stopped_or_busy_with_its_socket_full_is_not_given_up() {
    let small = "everywhere sh -c 'echo 4096 16384 16384 >/proc/sys/net/ipv4/tcp_rmem'";
    let stopped = "await grep -q '^State:.T' /proc/$(<pid.2)/status; touch flood
        await on a sh -c 'ss -Htno | grep -q persist'; sleep 6; kill -CONT $(<pid.2)";
    let busy = "touch flood; sleep 6";
    let cases =
        [(MPIEXEC, "stopped", stopped), (SRUN, "stopped", stopped), (MPIEXEC, "busy", busy)];
    side_by_side(cases, |(launcher, how, wait)| {
        let script = link(2, launcher, how, &format!("{wait}; {UNHARMED}"));
        prints(&format!("{small}; {script}"), "4\n");
    });
}
