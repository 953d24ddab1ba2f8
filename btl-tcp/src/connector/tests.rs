//! A connector stepped by hand, against listeners and callers that the test plays.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::Ordering::Relaxed;

use base::{Directory, Secret, Settings};

use super::*;
use crate::card::Card;
use crate::doors::Doors;

const PATIENCE: Duration = Duration::from_secs(30);

struct Node {
    connector: Connector,
    address: SocketAddr,
}

impl Node {
    fn new(me: u32, secret: u8, timeout: Duration) -> Self {
        let (listener, address) = Socket::listen(true).unwrap();
        let mut settings = Settings::default();
        settings.timeout = timeout;
        let (me, secret) = (Process(me), &Secret([secret; 32]));
        let job = Job { me, size: 2, neighbours: &[], secret, settings: &settings };
        let connector = Connector::new(listener, job, Arc::new(Exchange::new().unwrap())).unwrap();
        Self { connector, address }
    }

    fn exchange(&self) -> &Exchange {
        &self.connector.context.exchange
    }

    fn dial(&self, routes: &[SocketAddr]) {
        let peer = Process(1 - self.connector.context.identity.me.0);
        self.exchange().wanted.ring(Some((peer, routes.to_vec())));
    }

    fn open_doors(&self, job: u64) -> &Doors {
        let (identity, card) =
            (self.connector.context.identity.clone(), Card::new(self.address, Vec::new()));
        let doors = Doors::new(identity, card, Directory::new(job, 2));
        self.exchange().doors.get_or_init(|| Arc::new(doors))
    }

    fn dial_foreign(&self, other: &Node) {
        let [ours, theirs] = [self, other].map(|node| node.exchange().doors.get().unwrap());
        let peer = ours.directory.number(theirs.own_name());
        ours.introduce(peer, &theirs.contact()).unwrap();
        self.exchange().wanted.ring(Some((peer, vec![other.address])));
    }

    fn strays(&self) -> u64 {
        self.exchange().strays.load(Relaxed)
    }

    fn outcome(&self) -> Result<Socket> {
        let [(_, outcome)] = self.exchange().outcomes.take().try_into().unwrap();
        outcome
    }
}

fn run_until(nodes: &mut [&mut Node], done: impl Fn(&mut [&mut Node]) -> bool) {
    let deadline = Deadline::after(PATIENCE);
    while !done(nodes) {
        assert!(!deadline.has_passed());
        for node in nodes.iter_mut() {
            node.connector.run();
        }
        std::thread::yield_now();
    }
}

fn first_is_settled(nodes: &mut [&mut Node]) -> bool {
    nodes[0].exchange().outcomes.is_rung()
}

fn first_has_said_hello(nodes: &mut [&mut Node]) -> bool {
    nodes[0].connector.dials.values().any(|dial| dial.due_in().is_none())
}

/// A port that is ours, and on which nobody listens.
fn dead_port() -> (socket2::Socket, SocketAddr) {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    (socket, address)
}

#[test]
fn a_refusal_is_reported_with_the_address() {
    let (mut node, (_port, dead)) = (Node::new(0, 1, PATIENCE), dead_port());
    node.dial(&[dead]);
    run_until(&mut [&mut node], first_is_settled);
    let cause = node.outcome().unwrap_err().to_string();
    assert!(cause.starts_with(&format!("cannot connect to rank 1 at {dead}: Connection refused")));
}

#[test]
fn a_dead_address_and_another_jobs_are_passed_over() {
    let (mut node, (_port, dead)) = (Node::new(0, 1, PATIENCE), dead_port());
    let (mut peer, mut foreigner) = (Node::new(1, 1, PATIENCE), Node::new(1, 2, PATIENCE));
    node.dial(&[dead, foreigner.address, peer.address]);
    run_until(&mut [&mut node, &mut peer, &mut foreigner], first_is_settled);
    assert!(node.outcome().is_ok() && peer.outcome().is_ok());
    assert_eq!((foreigner.strays(), foreigner.exchange().outcomes.is_rung()), (1, false));
}

#[test]
fn an_address_where_something_listens_in_silence_holds_up_no_other() {
    let (mut node, mut peer) = (Node::new(0, 1, PATIENCE), Node::new(1, 1, PATIENCE));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    node.dial(&[silent.local_addr().unwrap(), peer.address]);
    run_until(&mut [&mut node, &mut peer], first_is_settled);
    assert!(node.outcome().is_ok() && peer.outcome().is_ok());
}

#[test]
fn of_two_addresses_that_both_reach_a_slow_peer_one_is_kept() {
    let (mut node, mut peer) = (Node::new(0, 1, PATIENCE), Node::new(1, 1, PATIENCE));
    node.dial(&[peer.address, peer.address]);
    run_until(&mut [&mut node], first_has_said_hello);
    run_until(&mut [&mut peer, &mut node], |nodes| {
        nodes[1].exchange().outcomes.is_rung() && nodes[0].strays() == 1
    });
    assert!(node.outcome().is_ok() && peer.outcome().is_ok());
}

#[test]
fn hang_ups_are_borne_only_until_the_timeout() {
    let mut node = Node::new(0, 1, Duration::from_millis(20));
    let mut foreigner = Node::new(1, 2, PATIENCE);
    node.dial(&[foreigner.address]);
    run_until(&mut [&mut node, &mut foreigner], first_is_settled);
    assert!(node.outcome().unwrap_err().message().ends_with("it hung up during the handshake"));
    assert!(foreigner.strays() > 1);
}

#[test]
fn a_listener_that_cannot_prove_itself_is_not_trusted() {
    let (mut node, impostor) =
        (Node::new(0, 1, PATIENCE), TcpListener::bind("127.0.0.1:0").unwrap());
    node.dial(&[impostor.local_addr().unwrap()]);
    run_until(&mut [&mut node], first_has_said_hello);
    let (mut stream, _) = impostor.accept().unwrap();
    stream.write_all(&[0; 200]).unwrap();
    run_until(&mut [&mut node], first_is_settled);
    assert!(node.outcome().unwrap_err().message().ends_with("something else listens there"));
}

#[test]
fn a_stopped_peer_is_waited_for_beyond_the_timeout() {
    let timeout = Duration::from_millis(10);
    let (mut node, mut peer) = (Node::new(0, 1, timeout), Node::new(1, 1, PATIENCE));
    node.dial(&[peer.address]);
    run_until(&mut [&mut node], first_has_said_hello);
    std::thread::sleep(3 * timeout);
    assert_eq!(node.connector.run(), None);
    run_until(&mut [&mut node, &mut peer], first_is_settled);
    assert!(node.outcome().is_ok());
}

#[test]
fn a_peer_that_is_evicted_dials_again() {
    let (mut node, mut peer) = (Node::new(0, 1, PATIENCE), Node::new(1, 1, PATIENCE));
    node.dial(&[peer.address]);
    run_until(&mut [&mut node], first_has_said_hello);
    run_until(&mut [&mut peer], |nodes| {
        let connector = &mut nodes[0].connector;
        connector.lobby.evict(&connector.context)
    });
    run_until(&mut [&mut node, &mut peer], first_is_settled);
    assert!(node.outcome().is_ok());
}

#[test]
fn of_two_dials_that_cross_the_lower_ranks_is_kept_and_neither_is_a_stray() {
    let (low, high) = (Node::new(0, 1, PATIENCE), Node::new(1, 1, PATIENCE));
    low.dial(&[high.address]);
    high.dial(&[low.address]);
    assert_the_first_dial_wins(low, high);
}

fn assert_the_first_dial_wins(mut low: Node, mut high: Node) {
    run_until(&mut [&mut low], first_has_said_hello);
    run_until(&mut [&mut high, &mut low], |nodes| {
        let is_done = |node: &&mut Node| node.connector.dials.is_empty();
        first_is_settled(nodes) && nodes.iter().all(is_done)
    });
    let (kept, _other_end) = (low.outcome().unwrap(), high.outcome().unwrap());
    let remote = socket2::SockRef::from(&kept).peer_addr().unwrap().as_socket();
    assert_eq!((remote, low.strays(), high.strays()), (Some(high.address), 0, 0));
}

fn two_jobs() -> [Node; 2] {
    [1, 2].map(|job| {
        let node = Node::new(0, job, PATIENCE);
        node.open_doors(job.into());
        node
    })
}

#[test]
fn a_foreign_process_may_come_before_its_introduction() {
    let [mut early, mut unaware] = two_jobs();
    early.dial_foreign(&unaware);
    run_until(&mut [&mut early, &mut unaware], first_is_settled);
    let [(peer, outcome)] = unaware.exchange().outcomes.take().try_into().unwrap();
    assert!(early.outcome().is_ok() && outcome.is_ok());
    assert_eq!(unaware.open_doors(2).directory.name(peer), Some(early.open_doors(1).own_name()));
}

#[test]
fn of_two_foreign_dials_that_cross_the_lower_names_is_kept() {
    let [low, high] = two_jobs();
    low.dial_foreign(&high);
    high.dial_foreign(&low);
    assert_the_first_dial_wins(low, high);
}

#[test]
fn a_replayed_hello_earns_a_fresh_challenge_and_no_more() {
    let mut node = Node::new(0, 1, PATIENCE);
    let identity = Identity { me: Process(1), size: 2, secret: Secret([1; 32]) };
    let hello = Handshake::dial(&identity, Process(0), [0; 32]).hello().to_vec();
    let [first, second] = [1, 2].map(|strays| {
        let mut stream = TcpStream::connect(node.address).unwrap();
        stream.write_all(&[&hello[..], &[0; 32]].concat()).unwrap();
        run_until(&mut [&mut node], |nodes| nodes[0].strays() == strays);
        let mut challenge = Vec::new();
        stream.read_to_end(&mut challenge).unwrap();
        challenge
    });
    assert!(first.len() == 64 && second.len() == 64 && first != second);
    assert!(!node.exchange().outcomes.is_rung());
}
