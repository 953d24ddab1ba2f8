//! Strangers at a running job's ports. Only ports that the job's own ranks hold are called.

use std::collections::HashSet;
use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use tests::{Job, Transport, compile};

const RANKS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(60);

/// The TCP ports on which process `pid` listens.
fn listening_ports(pid: &str) -> Vec<u16> {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    let held: HashSet<_> =
        descriptors.filter_map(|fd| fs::read_link(fd.ok()?.path()).ok()).collect();
    let tables = ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/{pid}/net/{name}")));
    let port_if_ours = |row: &str| {
        let fields: Vec<_> = row.split_whitespace().collect();
        let (address, state, inode) = (fields[1], fields[3], fields[9]);
        let is_ours = held.contains(std::path::Path::new(&format!("socket:[{inode}]")));
        let port = u16::from_str_radix(address.rsplit(':').next()?, 16).ok();
        port.filter(|_| state == "0A" && is_ours)
    };
    let rows = tables.iter().flatten().flat_map(|table| table.lines().skip(1));
    // A table that changes while it is read may repeat a row.
    rows.filter_map(port_if_ours).collect::<HashSet<_>>().into_iter().collect()
}

fn call(port: u16, saying: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(saying).unwrap();
    stream
}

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

    let mut random = fastrand::Rng::with_seed(1);
    let mut silent = Vec::new();
    for port in ports {
        silent.extend((0..140).map(|_| call(port, b"")));
        drop(call(port, b""));
        let noise = [1, 79, 80, 4000].map(|len| (0..len).map(|_| random.u8(128..)).collect());
        let request = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".to_vec();
        for saying in noise.into_iter().chain([request]) {
            let answer = call(port, &saying).read(&mut [0]).map_err(|error| error.kind());
            assert!(matches!(answer, Ok(0) | Err(ErrorKind::ConnectionReset)), "{answer:?}");
        }
    }

    // The silent connections stay open until the job has ended.
    fs::write(folder.path().join("visited"), "").unwrap();
    let outcome = running.finish().success();
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("running\npassed\n", ""));
    drop(silent);
}
