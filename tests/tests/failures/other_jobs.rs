//! Jobs of two launchers that have met at a port.

use crate::job;

#[test]
fn every_rank_learns_that_a_connected_job_has_died() {
    let folder = tempfile::tempdir().unwrap();
    let side = |role| job("parting").args(["abort", role]).ranks(4).folder(&folder).spawn();
    let (server, client) = (side("serve"), side("call"));
    client.finish().exits_with(5);
    let outcome = server.finish().success();
    assert!(outcome.stdout.matches("survives").count() == 4, "{outcome}");
}

#[test]
fn a_job_that_has_disconnected_hides_no_deadlock() {
    let folder = tempfile::tempdir().unwrap();
    let side = |role| job("parting").args(["deadlock", role]).ranks(3).folder(&folder).spawn();
    let (server, client) = (side("serve"), side("call"));
    client.finish().success();
    server.finish().fails_saying(&["deadlock"]);
}
