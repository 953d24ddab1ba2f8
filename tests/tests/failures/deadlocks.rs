//! The deadlock detector: what it reports, and what it leaves alone.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use tests::{Job, Transport, compile_with_openmp};

use crate::{Stage, check_within, job, who};

/// Longer than the detector may take.
const PATIENCE: Duration = Duration::from_secs(11);

fn stuck(how: &str) -> Job {
    job("stuck").arg(how)
}

fn receives(rank: usize, source: usize) -> String {
    let call = format!("MPI_Recv waits for a message from rank {source}, tag 5, on MPI_COMM_WORLD");
    format!("\n  {}: {call}\n", who(rank))
}

/// On each transport the job is ended in time, with a report that holds all of `parts`.
#[track_caller]
fn is_reported(job: Job, ranks: usize, parts: &[&str]) {
    let start = |transport| (Stage::start(job.clone().transport(transport), ranks), Instant::now());
    for ((_stage, running), since) in Transport::ALL.map(start) {
        let outcome = running.finish().fails_saying(&["deadlock"]).exits_with(1);
        check_within(10, since);
        for part in parts {
            assert!(outcome.stderr.contains(part), "expected {part:?} from {outcome}");
        }
    }
}

#[test]
fn a_cycle_of_receives_is_reported() {
    let cycle = "\n  cycle: rank 0 -> rank 1 -> rank 2 -> rank 0\n";
    is_reported(stuck("cycle"), 3, &[&receives(0, 1), &receives(1, 2), &receives(2, 0), cycle]);
}

#[test]
fn a_rank_that_waits_for_itself_is_reported() {
    is_reported(stuck("cycle"), 1, &[&receives(0, 0)]);
}

#[test]
fn large_sends_head_to_head_are_reported() {
    let send = "MPI_Send waits for rank 0 to receive 1048576 bytes, tag 5, on MPI_COMM_WORLD";
    let parts = [&format!("{}: {send}", who(1)), "cycle: rank 0 -> rank 1 -> rank 0"];
    is_reported(stuck("sends"), 2, &parts);
}

#[test]
fn a_message_with_the_wrong_tag_is_shown_below_its_receiver() {
    let near = "    unmatched: 4 bytes from rank 1, tag 6, on MPI_COMM_WORLD\n";
    is_reported(stuck("tag"), 2, &[&(receives(0, 1) + near)]);
}

#[test]
fn different_collectives_are_told_apart() {
    let line = "different collectives on MPI_COMM_WORLD: \
        ranks 0-2 in MPI_Barrier; rank 3 in MPI_Allreduce";
    is_reported(stuck("collectives"), 4, &[line]);
}

#[test]
fn a_rank_that_finalizes_early_is_reported() {
    is_reported(
        stuck("finalize"),
        3,
        &["from rank 2, tag 5", &format!("{}: MPI_Finalize", who(2))],
    );
}

#[test]
fn requests_are_reported_with_their_communicators_name() {
    is_reported(stuck("requests"), 2, &["MPI_Waitall", "tag 5", "halo"]);
}

#[test]
fn locks_of_a_window_that_are_taken_crosswise_are_reported() {
    is_reported(stuck("locks"), 2, &["MPI_Win_"]);
}

#[test]
fn idle_threads_of_openmp_hide_no_deadlock() {
    let job = Job::new(compile_with_openmp("failures/stuck")).arg("openmp");
    is_reported(job, 2, &[&receives(0, 1), &receives(1, 0)]);
}

#[test]
fn survivors_of_a_death_can_deadlock_too() {
    let (_stage, running) = Stage::start(stuck("bereaved").flags("--keep-going"), 3);
    let outcome = running.finish().exits_with(1);
    assert!(outcome.reports_deadlock() && outcome.stderr.contains(&receives(0, 1)), "{outcome}");
}

/// All of these jobs sit out the same wait, side by side.
#[test]
fn a_job_that_could_go_on_is_left_alone() {
    let endless = [
        stuck("tests"),
        stuck("probes").transport(Transport::Tcp),
        stuck("port"),
        stuck("cycle").env("KEEL_DEADLOCK", "off"),
    ];
    let endless = endless.map(|job| Stage::start(job, 2));
    let slow = Transport::ALL.map(|transport| Stage::start(stuck("slow").transport(transport), 3));

    let (stopped, stopped_job) = Stage::start(stuck("late"), 2);
    stopped.stop(1);
    stopped.cue("go");

    let (meeting, mut server) = Stage::start(stuck("server"), 1);
    let client = stuck("client").folder(meeting.path()).spawn();
    server.await_stdout("is connected", 1);

    let (threaded, mut threaded_job) = Stage::start(stuck("thread"), 2);

    std::thread::sleep(PATIENCE);

    assert!(stopped.state(0).is_some(), "{}", *stopped_job.finish());
    stopped.signal(1, Signal::SIGCONT);
    for (stage, running) in endless {
        assert!(stage.state(1).is_some(), "{}", *running.finish());
        stage.signal(1, Signal::SIGKILL);
        running.finish().fails_saying(&[&who(1), "SIGKILL"]);
    }
    for (stage, running) in slow.into_iter().chain([(meeting, server)]) {
        stage.cue("go");
        assert_eq!(running.finish().success().stderr, "");
    }
    assert_eq!(client.finish().success().stderr, "");

    threaded_job.await_stderr("deadlock");
    threaded.cue("go");
    let outcome = threaded_job.finish().success();
    let is_warned = matches!(outcome.messages()[..], [line] if line.contains("warning"));
    assert!(is_warned && outcome.stderr.contains(&receives(1, 0)), "{outcome}");

    stopped_job.finish().fails_saying(&["deadlock"]).exits_with(1);
}
