//! By default a death ends the job: at once for some ranks, and after a grace for the others.
//! `tests/c/failures/roles.c` says what each letter does.

use std::time::Duration;

use tests::survival::the_dead;
use tests::{Launcher, Running, Transport, suites};

use crate::{Stage, check_within, job, who};

fn cast(roles: &str, transport: Transport, grace: &str) -> (Stage, Running) {
    let job = job("roles").arg(roles).transport(transport).env("KEEL_GRACE", grace);
    Stage::start(job, roles.len())
}

#[test]
fn any_bad_end_takes_all_in_two_seconds_with_one_message_and_no_exit_handler() {
    let fates = [
        ('K', "SIGKILL", Some(137)),
        ('S', "SIGSEGV", Some(139)),
        ('A', "MPI_Abort", Some(7)),
        ('E', "without calling MPI_Finalize", Some(3)),
        ('F', "MPI_Send", None),
        ('O', "SIGKILL", Some(137)),
    ];
    for transport in Transport::ALL {
        for (fate, cause, code) in fates {
            let (stage, running) = cast(&format!("ww{fate}cw"), transport, "30");
            let struck = stage.cue("go");
            (0..5).for_each(|rank| stage.await_end_of(rank));
            check_within(2, struck);
            let outcome = running.finish().fails_saying(&[&who(2), cause]);
            assert!(code.is_none_or(|code| code == outcome.code), "{}", *outcome);
            assert!(!outcome.stdout.contains("exit handler"), "{}", *outcome);
            assert!(outcome.stderr.lines().count() == 1, "{}", *outcome);
        }
    }
}

#[test]
fn a_rank_that_computes_meets_the_error_at_its_next_call_and_can_clean_up() {
    for transport in Transport::ALL {
        let (stage, running) = cast("twKtc", transport, "50");
        let struck = stage.cue("go");
        [1, 2, 4].into_iter().for_each(|rank| stage.await_end_of(rank));
        check_within(2, struck);
        stage.cue("tidy");
        let outcome = running.finish().fails_saying(&[&who(2), "SIGKILL"]).exits_with(137);
        assert!(outcome.stdout.matches("survives").count() == 2, "{outcome}");
        // The job ends with its last rank, not with the grace.
        check_within(30, struck);
    }
}

#[test]
fn a_handler_on_a_communicator_or_a_window_earns_the_grace_and_no_more() {
    let (stage, running) = cast("hnKc", Transport::Sm, "3");
    let before = std::time::Instant::now();
    let struck = stage.cue("go");
    let ends = std::thread::scope(|scope| {
        let stage = &stage;
        let watch = |rank| scope.spawn(move || (stage.await_end_of(rank), before.elapsed()).1);
        [0, 1].map(watch).map(|thread| thread.join().unwrap())
    });
    check_within(3 + 2, struck);
    assert!(ends.iter().all(|&end| end >= Duration::from_secs(3)), "they ended after {ends:?}");
    running.finish().fails_saying(&[&who(2), "SIGKILL"]).exits_with(137);
}

#[test]
fn an_abort_gives_no_grace() {
    let (stage, running) = cast("hnA", Transport::Sm, "50");
    let struck = stage.cue("go");
    (0..3).for_each(|rank| stage.await_end_of(rank));
    check_within(2, struck);
    running.finish().fails_saying(&[&who(2), "MPI_Abort"]).exits_with(7);
}

#[test]
fn survivors_talk_and_finalize_within_the_grace_and_the_job_still_fails() {
    for transport in Transport::ALL {
        let folder = tempfile::tempdir().unwrap();
        let job = job("dead_peer").args(["allreduce", "1"]).ranks(4).folder(&folder);
        let outcome = job.transport(transport).run().fails_saying(&[&who(1), "SIGKILL"]);
        assert_eq!(the_dead(&outcome.exits_with(137), 4), [1]);
    }
}

/// MPICH's Hydra spares the other ranks of a host only if the dead one was killed by no signal.
#[test]
fn ranks_watch_each_other_under_a_hydra_that_cleans_nothing_up() {
    if !suites::can_use(Launcher::Hydra) {
        return;
    }
    for transport in Transport::ALL {
        let job = job("roles").arg("wcEh").launcher(Launcher::Hydra).transport(transport);
        let job = job.flags("-disable-auto-cleanup").env("KEEL_GRACE", "1");
        let (stage, running) = Stage::start(job, 4);
        let struck = stage.cue("go");
        let outcome = running.finish();
        check_within(1 + 2, struck);
        assert!(
            matches!(outcome.messages()[..], [line] if line.contains("rank 2")),
            "{}",
            *outcome
        );
    }
}
