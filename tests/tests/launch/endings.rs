//! A rank that fails ends the job, with one message and the right exit code.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use tests::{Job, Launcher, Transport, compile, suites};

use crate::{send, shell, sorted, who};

fn fate(how: &str, number: i32) -> Job {
    Job::new(compile("launch/fate")).args([how, &number.to_string()]).ranks(3)
}

#[test]
fn a_program_that_is_not_mpi_succeeds() {
    let job = Job::new("uname").arg("-n").ranks(2).run().success();
    assert_eq!((sorted(&job.stdout), &*job.stderr), (vec![&*base::hostname(); 2], ""));
}

#[test]
fn a_missing_program_is_named_once() {
    Job::new("./no-such-program").ranks(3).run().fails_saying(&["no-such-program"]).exits_with(127);
}

#[test]
fn a_job_is_ended_when_its_time_is_up() {
    let job = Job::new("sleep").arg("600").ranks(2).env("MPIEXEC_TIMEOUT", "0.2");
    job.run().fails_saying(&["200ms", "MPIEXEC_TIMEOUT"]).exits_with(124);
    job.env("MPIEXEC_TIMEOUT", "soon").run().fails_saying(&["MPIEXEC_TIMEOUT=soon"]);
}

#[test]
fn a_bad_status_ends_even_ranks_that_ignore_sigterm() {
    let folder = tempfile::tempdir().unwrap();
    let script = r#"if [ $PMI_RANK = 0 ]; then trap '' TERM; touch "$0"; sleep 600; fi
        until [ -e "$0" ]; do sleep 0.01; done; exit 3"#;
    let job = shell(script).arg(folder.path().join("ready")).ranks(2).run();
    job.fails_saying(&[&who(1), "exited with status 3"]).exits_with(3);
}

#[test]
fn a_crash_is_blamed_on_its_rank_and_not_on_the_peers_that_noticed() {
    for transport in Transport::ALL {
        for signal in [Signal::SIGKILL, Signal::SIGSEGV, Signal::SIGTERM].repeat(5) {
            let job = fate("signal", signal as i32).transport(transport).run();
            let job = job.fails_saying(&[&who(2), signal.as_str()]).exits_with(128 + signal as i32);
            assert!(job.stdout.starts_with("last words"), "{job}");
        }
    }
}

#[test]
fn all_ranks_are_gone_two_seconds_after_one_is_killed() {
    for transport in Transport::ALL {
        let mut job = fate("wait", 0).transport(transport).spawn();
        let words = job.await_stdout("\n", 1);
        send(words.split_whitespace().last().unwrap().parse().unwrap(), Signal::SIGKILL);
        let killed = Instant::now();
        job.finish().fails_saying(&[&who(2), "SIGKILL"]);
        assert!(killed.elapsed() < Duration::from_secs(2));
    }
}

#[test]
fn an_abort_gives_its_code_but_never_zero_by_accident() {
    for transport in Transport::ALL {
        for (code, expected) in [(7, 7), (256, 1), (-1, 255)] {
            let job = fate("abort", code).transport(transport).run();
            let job = job.fails_saying(&[&who(2), "MPI_Abort"]).exits_with(expected);
            assert!(job.stdout.starts_with("last words"), "{job}");
        }
    }
}

#[test]
fn an_abort_is_explained_under_another_launcher_too() {
    if suites::can_use(Launcher::Hydra) {
        let job = fate("abort", 7).launcher(Launcher::Hydra).run();
        assert!(job.code != 0 && job.stderr.contains("MPI_Abort"), "{}", *job);
    }
}

#[test]
fn leaving_without_finalize_is_a_failure_whatever_the_status() {
    for transport in Transport::ALL {
        for (code, expected) in [(0, 1), (5, 5)] {
            let job = fate("exit", code).transport(transport).run();
            job.fails_saying(&[&who(2), "without calling MPI_Finalize"]).exits_with(expected);
        }
    }
}

#[test]
fn becoming_another_program_without_finalize_is_a_failure() {
    fate("exec", 0).ranks(1).run().fails_saying(&[&who(0), "without calling MPI_Finalize"]);
}

#[test]
fn a_bad_status_after_finalize_lets_the_others_finish() {
    let job = fate("finalize", 4).run().fails_saying(&[&who(2), "status 4"]).exits_with(4);
    assert_eq!(sorted(&job.stdout), ["rank 0 saved its results", "rank 1 saved its results"]);
}

#[test]
fn a_rank_that_leaves_before_init_is_named() {
    let job = Job::new(compile("launch/hello")).args([":", "-n", "1", "true"]).run();
    job.fails_saying(&[&who(1), "without calling MPI_Init"]).exits_with(1);
}

#[test]
fn an_unknown_pmi_request_is_quoted() {
    let job = shell("echo cmd=dance >&$PMI_FD; sleep 600").run();
    job.fails_saying(&[&who(0), "\"cmd=dance\""]);
}

#[test]
fn what_a_rank_leaves_in_the_background_goes_with_the_job() {
    assert_eq!(shell("sleep 600 & echo done").run().success().stdout, "done\n");
}
