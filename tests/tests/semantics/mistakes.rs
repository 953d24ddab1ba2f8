//! Mistakes that no error handler takes: each ends the job with a message that names the call.

use tests::{Job, compile};

#[track_caller]
fn ends_the_job(mistake: &str, parts: &[&str]) {
    let outcome = Job::new(compile("lifetime")).arg(mistake).run();
    let names_it = |line: &str| parts.iter().all(|part| line.contains(part));
    let said = outcome.stderr.lines().filter(|line| line.starts_with("keel: ")).any(names_it);
    assert!(outcome.code != 0 && said, "expected a failure with {parts:?} from {}", *outcome);
    assert!(!outcome.stderr.contains("SIGSEGV") && outcome.stdout.is_empty(), "{}", *outcome);
}

#[test]
fn a_call_before_init_ends_the_job() {
    ends_the_job("early", &["MPI_Comm_rank", "MPI_Init"]);
}

#[test]
fn a_call_after_finalize_ends_the_job() {
    ends_the_job("late", &["MPI_Barrier", "MPI_Finalize"]);
}

#[test]
fn a_second_init_ends_the_job() {
    ends_the_job("twice", &["MPI_Init"]);
}

#[test]
fn a_bad_rank_under_the_default_handler_ends_the_job() {
    ends_the_job("rank", &["MPI_Send", "4321"]);
}
