//! Playing strangers at the ports of a job that the test has started.

use std::collections::HashSet;
use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(60);

/// The TCP ports on which process `pid` listens.
pub fn listening_ports(pid: &str) -> Vec<u16> {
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

/// Makes six calls that are dropped at once, and checks that none is answered. Returns a crowd of
/// silent ones.
pub fn pester(port: u16) -> Vec<TcpStream> {
    let mut random = fastrand::Rng::with_seed(port.into());
    let silent = (0..140).map(|_| call(port, b"")).collect();
    drop(call(port, b""));
    let noise = [1, 79, 80, 4000].map(|len| (0..len).map(|_| random.u8(128..)).collect());
    let request = b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n".to_vec();
    for saying in noise.into_iter().chain([request]) {
        let answer = call(port, &saying).read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(answer, Ok(0) | Err(ErrorKind::ConnectionReset)), "{answer:?}");
    }
    silent
}
