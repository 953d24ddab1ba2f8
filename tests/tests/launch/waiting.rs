//! A rank that waits leaves its core to others.

use tests::{Job, Transport, compile};

/// Two ranks may have a core each and spin at first; a third is often one too many for that.
fn check(transport: Transport) {
    let idle = Job::new(compile("launch/idle")).transport(transport);
    for (ranks, job) in [2, 3].map(|ranks| (ranks, idle.clone().ranks(ranks).spawn())) {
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
