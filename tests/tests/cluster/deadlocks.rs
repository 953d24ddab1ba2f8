//! Deadlocks and `keel status` across hosts.

use crate::{STOPWATCH, prints, run_on};

#[test]
fn deadlocks_across_hosts_are_reported() {
    let cases = [
        ("cycle", "a,b:2", "cycle: rank 0 -> rank 1 -> rank 2 -> rank 0"),
        ("sends", "a,b", "rank 1 on b: MPI_Send waits for rank 0 to receive 1048576 bytes, tag 5"),
        ("tag", "b,a", "unmatched: 4 bytes from rank 1, tag 6, on MPI_COMM_WORLD"),
        ("collectives", "a:2,b:2", "ranks 0-2 in MPI_Barrier; rank 3 in MPI_Allreduce"),
        ("finalize", "a:2,b", "rank 2 on b: MPI_Finalize"),
    ];
    let start = |(how, hosts, _)| {
        format!(
            r#"(mkdir {how}; cd {how}; on a mpiexec -hosts {hosts} "$STUCK" {how} >/dev/null 2>said &
            ready 2; strike true; gone_within 10 0 1; wait $! || echo "status $?" >>said) &
            "#
        )
    };
    let names = cases.map(|(how, ..)| how).join(" ");
    let script = format!(
        r"{STOPWATCH} start_sshd; {} wait; for how in {names}; do cat $how/said; printf '\0'; done",
        cases.map(start).concat()
    );
    let Some(outcome) = run_on(2, &script) else { return };
    let reports = Vec::from_iter(outcome.stdout.split_terminator('\0'));
    assert!(outcome.code == 0 && reports.len() == cases.len(), "{outcome}");
    for (report, (_, _, part)) in reports.into_iter().zip(cases) {
        let is_verdict = report.matches("keel: ").count() == 1 && report.contains("deadlock");
        assert!(is_verdict && report.contains(part) && report.ends_with("status 1\n"), "{outcome}");
    }
}

/// Every rank waits in a call, but a message is on its way.
#[test]
fn a_message_that_an_outage_holds_up_is_no_deadlock() {
    let script = format!(
        r#"{STOPWATCH} start_sshd
        on a mpiexec -hosts a:2,b:2 "$LINK" fatal >out 2>&1 &
        job=$!; ready 4; read -r own peers < <(connections a $(<pid.1)); obstruct a $own $peers drop
        touch enough; sleep 5; on a nft flush ruleset; wait $job || echo $?; grep -v ready out | sort"#
    );
    prints(&script, "rank 0 survives\nrank 1 survives\nrank 2 survives\nrank 3 survives\n");
}

#[test]
fn status_without_a_pid_shows_each_job_of_this_host_with_its_ranks_on_others() {
    let script = r#"start_sshd
        on a mpiexec -hosts a,b:3 "$STUCK" slow >/dev/null & first=$!
        on a mpiexec -n 2 "$STUCK" slow >/dev/null &
        shows() { on a keel status | grep -F "$1: MPI_Recv waits for a message from rank 0"; }
        await shows 'ranks 1-3 on b'; await shows 'rank 1 on a'
        jobs_on() { on $1 keel status --json | tr -d ' \n' | grep -o '"pid"\|"jobs":\[\]'; }
        jobs_on a; touch go; wait $first; wait $!; jobs_on a"#;
    prints(script, "\"pid\"\n\"pid\"\n\"jobs\":[]\n");
}
