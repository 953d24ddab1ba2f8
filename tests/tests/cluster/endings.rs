//! How a job on several hosts ends when something is wrong.

use crate::{fails, prints};

#[test]
fn a_host_that_cannot_be_reached_is_named_with_the_cause() {
    let run = "on a mpiexec -hosts a,b sleep 600";
    fails(run, 1, &["cannot start ranks on b: ssh exited with status 255", "Connection refused"]);
    fails(&run.replace(",b", ",nowhere"), 1, &["on nowhere", "Could not resolve"]);
    fails(&format!("export KEEL_SSH=no-ssh; {run}"), 1, &["on b: cannot run no-ssh"]);
    // Its packets go to a neighbour that does not exist.
    let silence =
        "on a ip neighbour add 10.77.0.2 lladdr 02:00:00:00:00:99 dev eth0; export KEEL_TIMEOUT=1";
    fails(&format!("{silence}; {run}"), 1, &["on b: nothing was heard", "KEEL_TIMEOUT"]);
}

#[test]
fn a_host_that_lacks_the_program_or_keel_is_named() {
    let script = r#"mkdir only; on a mount -t tmpfs tmpfs only; on a cp /bin/sleep only/app
        start_sshd; on a mpiexec -hosts a,b only/app 600"#;
    fails(script, 127, &["cannot start only/app as rank 1 on b", "No such file"]);
    let script = r#"on b mount -t tmpfs tmpfs "$(dirname "$(command -v mpiexec)")"
        start_sshd; on a mpiexec -hosts a,b sleep 600"#;
    fails(script, 1, &["cannot start ranks on b", "mpiexec: not found"]);
}

#[test]
fn a_rank_that_fails_on_another_host_is_the_one_that_is_named() {
    let script = |fate| format!(r#"start_sshd; on a mpiexec -hosts a:2,b "$FATE" {fate}"#);
    fails(&script("abort 7"), 7, &["rank 2 on b", "MPI_Abort"]);
    fails(&script("signal 9"), 137, &["rank 2 on b was killed by SIGKILL"]);
    let early = r#"start_sshd; on a mpiexec -hosts a,b -n 1 "$SPREAD" : -n 1 true"#;
    fails(early, 1, &["rank 1 on b exited without calling MPI_Init"]);
}

#[test]
fn a_time_limit_ends_every_host() {
    fails("start_sshd; on a mpirun --timeout 1 -H a,b sleep 600", 124, &["--timeout"]);
}

/// Starts a job whose ranks note signals, and finds its `$launcher` and the `$helper` on b.
const NOTING: &str = r#"start_sshd
    ranks='for s in INT TERM USR1; do trap "touch $s.$PMI_RANK" $s; done
        echo $PPID >parent.$PMI_RANK; echo $$ >pid.$PMI_RANK; while :; do read -u $PMI_FD -t 0.05; done'
    on a env --default-signal mpiexec -hosts a,b bash -c "$ranks" &
    await test -s pid.0 -a -s pid.1
    launcher=$(cat parent.0) helper=$(cat parent.1)
    ended() { ! grep -qs '^State:.[^Z]' /proc/"$(cat pid.0)"/status /proc/"$(cat pid.1)"/status; }
"#;

#[test]
fn signals_reach_ranks_on_every_host_and_stragglers_are_killed() {
    let script = "kill -USR1 $launcher; await test -e USR1.0 -a -e USR1.1
        kill -$signal $launcher; wait $! || echo $?; ls $signal.*; await ended";
    prints(&format!("{NOTING} signal=INT; {script}"), "130\nINT.0\nINT.1\n");
    prints(&format!("{NOTING} signal=TERM; {script}"), "143\nTERM.0\nTERM.1\n");
}

#[test]
fn no_rank_outlives_mpiexec_or_its_helper() {
    prints(&format!("{NOTING} kill -KILL $launcher; await ended; echo gone"), "gone\n");
    let script = format!("{NOTING} kill -KILL $helper; await ended; wait $!");
    fails(&script, 1, &["lost mpiexec's helper on b"]);
}

#[test]
fn a_host_that_falls_silent_is_given_up_whether_or_not_bytes_wait_for_it() {
    for action in ["true", "kill -USR1 $launcher"] {
        let script =
            format!("export KEEL_TIMEOUT=2; {NOTING} lose b; {action}; await ended; wait $!");
        fails(&script, 1, &["helper on b", "stopped answering"]);
    }
}

#[test]
fn a_rank_that_prints_does_not_outlive_the_host_of_mpiexec() {
    let script = r#"start_sshd
        ranks='echo $$ >pid; while echo x; do sleep 0.05; done'
        on a env KEEL_TIMEOUT=2 mpiexec -H b sh -c "$ranks" >/dev/null &
        await test -s pid; lose a
        await test ! -e /proc/"$(cat pid)"; wait $!"#;
    fails(script, 1, &["helper on b", "stopped answering"]);
}

#[test]
fn a_launcher_that_is_stopped_is_not_given_up() {
    let script = r#"start_sshd
        ranks='touch started; until [ -e go ]; do sleep 0.01; done; seq 500000'
        on a env KEEL_TIMEOUT=2 sh -c 'echo $$ >pid; exec "$@"' sh mpiexec -H b sh -c "$ranks" | wc -l &
        await test -e started; kill -STOP "$(cat pid)"; touch go; sleep 5
        kill -CONT "$(cat pid)"; wait $!"#;
    prints(script, "500000\n");
}
