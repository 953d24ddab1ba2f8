//! Signals sent to `mpiexec`.

use nix::sys::signal::Signal;
use tests::{Transport, compile};

use crate::{send, shell, user};

/// Ranks that answer `signal` by running `action`.
fn trapping(signal: Signal, action: &str) -> tests::Running {
    let script =
        format!("trap '{action}' {signal}; echo ready; while :; do read -u $PMI_FD -t 0.05; done");
    let mut job = shell(&script).ranks(3).spawn();
    job.await_stdout("ready\n", 3);
    job
}

#[test]
fn an_ending_signal_reaches_every_rank_as_itself() {
    for signal in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP] {
        let job = trapping(signal, "echo caught; exit 0");
        send(job.pid(), signal);
        let job = job.finish().fails_saying(&[signal.as_str()]).exits_with(128 + signal as i32);
        assert_eq!(job.stdout.matches("caught\n").count(), 3, "{job}");
    }
}

#[test]
fn a_user_signal_reaches_every_rank_and_ends_nothing() {
    let job = trapping(Signal::SIGUSR1, "echo caught; exit 0");
    send(job.pid(), Signal::SIGUSR1);
    assert_eq!(job.finish().success().stdout.matches("caught\n").count(), 3);
}

#[test]
fn stragglers_are_killed_after_an_ending_signal() {
    let job = trapping(Signal::SIGTERM, "");
    send(job.pid(), Signal::SIGTERM);
    job.finish().exits_with(143);
}

#[test]
fn a_signal_that_the_caller_ignores_stays_ignored() {
    let job = user("trap '' HUP; exec mpiexec sh -c 'kill -HUP $PPID; sleep 0.2; echo alive'");
    assert_eq!(job.run().success().stdout, "alive\n");
}

#[test]
fn ranks_die_when_mpiexec_is_killed() {
    let job = trapping(Signal::SIGTERM, "");
    send(job.pid(), Signal::SIGKILL);
    job.finish().exits_with(137);
}

#[test]
fn ranks_under_a_wrapper_die_too_when_mpiexec_is_killed() {
    for transport in Transport::ALL {
        let wrapped = shell(r#""$0" wait 0; exit"#).arg(compile("launch/fate"));
        let mut job = wrapped.ranks(2).transport(transport).spawn();
        job.await_stdout("last words", 1);
        send(job.pid(), Signal::SIGKILL);
        job.finish().exits_with(137);
    }
}
