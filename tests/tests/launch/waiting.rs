//! A rank that waits leaves its core to others, and one that loses its core loses no work.

use tests::{Job, Transport, compile};

/// Two ranks may have a core each and spin at first; a third is often one too many for that.
fn check(transport: Transport) {
    let idle = Job::new(compile("launch/idle")).transport(transport);
    let threads = Job::new(compile("launch/idle_threads")).transport(transport);
    let jobs = [(2, idle.clone()), (3, idle), (2, threads)];
    for (ranks, job) in jobs.map(|(ranks, job)| (ranks, job.ranks(ranks).spawn())) {
        let stdout = job.finish().success().stdout;
        let shares: Vec<f64> = stdout.lines().map(|line| line.parse().unwrap()).collect();
        assert!(shares.len() == ranks && shares.iter().all(|&share| share < 0.02), "{shares:?}");
    }
}

#[test]
fn waiting_on_sm_takes_under_two_percent_of_a_core() {
    check(Transport::Sm);
}

#[test]
fn waiting_on_tcp_takes_under_two_percent_of_a_core() {
    check(Transport::Tcp);
}

fn passes_with_a_folder(program: &str) {
    for transport in [Transport::Sm, Transport::Tcp] {
        let folder = tempfile::tempdir().unwrap();
        let job = Job::new(compile(program)).transport(transport);
        job.arg(folder.path()).ranks(2).run().success();
    }
}

#[test]
fn a_rank_that_is_preempted_as_it_leaves_a_call_still_makes_progress() {
    passes_with_a_folder("launch/preempted");
}

#[test]
fn a_rank_that_bans_membarrier_with_a_receive_pending_still_makes_progress() {
    passes_with_a_folder("launch/unfenced");
}
