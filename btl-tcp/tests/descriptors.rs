//! A process with no descriptor to spare. The limit is the whole process's, so this test has a
//! binary to itself.

use std::fs::File;
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::time::Duration;

use base::{Deadline, Process, Result, Secret, Settings};
use btl::conformance::{Ledger, PATIENCE};
use btl::{Cards, Component, Endpoint, Job, Post, Service, Transport};
use btl_tcp::{Tcp, TcpEndpoint};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

const LIMIT: u64 = 128;

struct Node {
    endpoint: TcpEndpoint,
    service: Box<dyn Service>,
    ledger: Ledger,
    card: Card,
}

#[derive(Clone)]
struct Card(Vec<u8>);

impl Cards for Card {
    fn card(&self, _: Process) -> Result<Option<Vec<u8>>> {
        Ok(Some(self.0.clone()))
    }
}

fn node(me: u32) -> Node {
    node_with(me, &Settings::default())
}

fn node_with(me: u32, settings: &Settings) -> Node {
    let (me, secret) = (Process(me), &Secret([1; 32]));
    let tcp = Tcp::probe(settings, true).unwrap();
    let card = Card(tcp.card());
    let started = tcp.start(Job { me, size: 2, neighbours: &[], secret, settings }, &card).unwrap();
    let (endpoint, service) = (started.endpoint, started.service.unwrap());
    Node { endpoint, service, ledger: Ledger::new(me, 2), card }
}

/// Takes every descriptor that the soft limit allows, but for `free`.
fn hoard(free: usize) -> Vec<File> {
    let mut files: Vec<_> = std::iter::from_fn(|| File::open("/dev/null").ok()).collect();
    files.truncate(files.len() - free);
    files
}

/// Sends a frame with only `free` descriptors left, and returns the sender's error, if any.
fn first_contact(free: usize) -> Option<String> {
    let mut nodes = [node(0), node(1)];
    let _hoard = hoard(free);
    let card = nodes[1].card.clone();
    assert!(nodes[0].endpoint.reach(Process(1), &card).unwrap());
    assert_eq!(nodes[0].endpoint.send(Process(1), 0, 0, |_| {}), Post::Done);
    let deadline = Deadline::after(PATIENCE);
    while nodes[0].ledger.lost.is_empty() && nodes[1].ledger.arrived[0].is_empty() {
        assert!(!deadline.has_passed());
        for node in &mut nodes {
            node.service.run();
            node.endpoint.poll(&mut node.ledger);
        }
    }
    nodes[0].ledger.lost.pop().map(|(_, cause)| cause.to_string())
}

/// The limit leaves room for two dials, and none is gained by closing a spare.
fn ranks_that_dial_each_other_with_their_last_descriptors_are_told(
    room: [File; 2],
    mut nodes: [Node; 2],
) {
    let limit = room[1].as_raw_fd() as u64 + 1;
    setrlimit(Resource::RLIMIT_NOFILE, limit, limit).unwrap();
    let _hoard = hoard(0);
    drop(room);
    for (me, other) in [(0, 1), (1, 0)] {
        let (card, other) = (nodes[other].card.clone(), Process(other as u32));
        assert!(nodes[me].endpoint.reach(other, &card).unwrap());
        assert_eq!(nodes[me].endpoint.send(other, 0, 0, |_| {}), Post::Done);
    }
    let deadline = Deadline::after(PATIENCE);
    while nodes.iter().all(|node| node.ledger.lost.is_empty()) {
        assert!(!deadline.has_passed());
        for node in &mut nodes {
            node.service.run();
            node.endpoint.poll(&mut node.ledger);
        }
    }
    let mut losses = nodes.iter().flat_map(|node| &node.ledger.lost);
    assert!(losses.all(|(_, cause)| cause.message().contains("RLIMIT_NOFILE")));
}

fn a_listener_that_cannot_accept_sleeps_and_in_the_end_refuses(mut node: Node, caller: TcpStream) {
    // Not even the spare descriptor is below this limit.
    setrlimit(Resource::RLIMIT_NOFILE, 3, 3).unwrap();
    let is_readable = |node: &Node, within| {
        base::fd::wait_readable(node.service.fd(), Deadline::after(within)).unwrap()
    };
    assert!(is_readable(&node, PATIENCE));
    let mut runs = (0..3).map(|_| (node.service.run(), is_readable(&node, Duration::ZERO)));
    assert!(runs.any(|(again_in, readable)| again_in.is_some() && !readable));
    let deadline = Deadline::after(PATIENCE);
    while !base::fd::wait_readable(&caller, Deadline::after(Duration::from_millis(10))).unwrap() {
        assert!(!deadline.has_passed());
        node.service.run();
    }
}

#[test]
fn a_shortage_raises_the_limit_or_names_it_and_never_spins() {
    setrlimit(Resource::RLIMIT_NOFILE, LIMIT / 2, LIMIT).unwrap();
    assert_eq!(first_contact(0), None);
    assert_eq!(getrlimit(Resource::RLIMIT_NOFILE), Ok((LIMIT, LIMIT)));

    let at_the_dialer = first_contact(0).unwrap();
    assert!(at_the_dialer.starts_with("cannot connect") && at_the_dialer.contains("RLIMIT_NOFILE"));
    let at_the_acceptor = first_contact(1).unwrap();
    assert!(
        at_the_acceptor.starts_with("rank 1 has no") && at_the_acceptor.contains("RLIMIT_NOFILE")
    );
    assert_eq!(first_contact(2), None);

    // The limit can only fall from here on.
    let room = [(); 2].map(|()| File::open("/dev/null").unwrap());
    let mut impatient = Settings::default();
    impatient.timeout = Duration::from_millis(200);
    let (pair, deaf) = ([node(0), node(1)], node_with(0, &impatient));
    let port = u16::from_le_bytes([deaf.card.0[16], deaf.card.0[17]]);
    let caller = TcpStream::connect(("127.0.0.1", port)).unwrap();
    ranks_that_dial_each_other_with_their_last_descriptors_are_told(room, pair);
    a_listener_that_cannot_accept_sleeps_and_in_the_end_refuses(deaf, caller);
}
