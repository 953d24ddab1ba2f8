//! Strangers at a running job's ports. Only ports that the job's own ranks hold are called.

use std::fs;

use tests::visit::{listening_ports, pester};
use tests::{Job, Transport, compile};

const RANKS: usize = 5;

#[test]
fn strangers_change_neither_the_result_nor_the_output() {
    let folder = tempfile::tempdir().unwrap();
    let job = Job::new(compile("visited")).ranks(RANKS).transport(Transport::Tcp);
    let mut running = job.arg(folder.path()).spawn();
    running.await_stdout("running\n", 1);

    let mut ports = Vec::new();
    for file in folder.path().read_dir().unwrap() {
        ports.extend(listening_ports(file.unwrap().file_name().to_str().unwrap()));
    }
    assert_eq!(ports.len(), RANKS, "each rank has one port: {ports:?}");

    let silent: Vec<_> = ports.into_iter().flat_map(pester).collect();

    // The silent connections stay open until the job has ended.
    fs::write(folder.path().join("visited"), "").unwrap();
    let outcome = running.finish().success();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("running\npassed\n", ""));
    drop(silent);
}
