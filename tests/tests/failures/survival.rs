//! Ranks that outlive others under `mpiexec --keep-going`.

use std::time::Duration;

use tests::survival::{cases, check_kept_going};
use tests::{Job, Transport, compile, compile_example};

use crate::{Stage, job, who};

#[track_caller]
fn keeps_going(job: Job, ranks: usize) {
    let folder = tempfile::tempdir().unwrap();
    check_kept_going(&job.flags("--keep-going").ranks(ranks).folder(&folder).run(), ranks);
}

/// Rank 0 is the root of most trees, and holds a file's shared pointer.
fn operations_fail_promptly(transport: Transport) {
    for case in cases(&compile("failures/dead_peer")) {
        for (ranks, victim) in [(4, "0"), (5, "3")] {
            keeps_going(job("dead_peer").transport(transport).args([&case, victim]), ranks);
        }
    }
}

#[test]
fn no_barrier_passes_without_a_rank_that_has_left() {
    keeps_going(job("parting").args(["barriers"]), 6);
}

#[test]
fn what_needs_a_dead_peer_fails_within_two_seconds_on_sm() {
    operations_fail_promptly(Transport::Sm);
}

#[test]
fn what_needs_a_dead_peer_fails_within_two_seconds_on_tcp() {
    operations_fail_promptly(Transport::Tcp);
}

fn ulfm_works(transport: Transport) {
    for case in cases(&compile("failures/ulfm")) {
        let seeds = if case.starts_with("ranks_die_during") { 20 } else { 1 };
        for seed in 0..seeds {
            keeps_going(job("ulfm").transport(transport).arg(&case).arg(seed.to_string()), 6);
        }
    }
}

#[test]
fn ulfm_works_on_sm() {
    ulfm_works(Transport::Sm);
}

#[test]
fn ulfm_works_on_tcp() {
    ulfm_works(Transport::Tcp);
}

#[test]
fn survivors_outlast_the_grace() {
    let job = job("roles").arg("tKt").flags("--keep-going").env("KEEL_GRACE", "0.2");
    let (stage, mut running) = Stage::start(job, 3);
    stage.cue("go");
    running.await_stderr(&who(1));
    std::thread::sleep(Duration::from_secs(3));
    stage.cue("tidy");
    let outcome = running.finish().success();
    assert!(outcome.stdout.matches("survives").count() == 2, "{outcome}");
    assert!(outcome.messages().len() == 1, "{outcome}");
}

#[test]
fn a_job_with_no_survivor_fails() {
    let (stage, running) = Stage::start(job("roles").arg("KK").flags("--keep-going"), 2);
    stage.cue("go");
    let outcome = running.finish();
    assert!(outcome.code != 0 && outcome.messages().len() == 2, "{}", *outcome);
}

#[test]
fn an_abort_ends_the_job_all_the_same() {
    let (stage, running) = Stage::start(job("roles").arg("hAh").flags("--keep-going"), 3);
    stage.cue("go");
    running.finish().fails_saying(&[&who(1), "MPI_Abort"]).exits_with(7);
}

#[test]
fn a_death_before_init_ends_the_job_all_the_same() {
    let job = Job::new(compile("launch/hello")).args([":", "sh", "-c", "kill -KILL $$"]);
    job.flags("--keep-going").run().fails_saying(&[&who(1), "SIGKILL"]).exits_with(137);
}

#[test]
fn the_example_loses_a_rank_and_gets_the_right_answer() {
    for (transport, victim) in [(Transport::Sm, 0), (Transport::Tcp, 2)] {
        let job = Job::new(compile_example("survivor")).arg(victim.to_string());
        let outcome = job.flags("--keep-going").ranks(4).transport(transport).run().success();
        let expected = "3 of 4 ranks finished: 256 of 256 points match the exact solution\n";
        let is_told = matches!(outcome.messages()[..], [line] if line.contains(&who(victim)));
        assert!(outcome.stdout == expected && is_told, "{outcome}");
    }
}
