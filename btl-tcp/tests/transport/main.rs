//! The transport as a whole, with its ranks as threads.

mod failures;
mod strays;

use std::net::{Ipv4Addr, SocketAddr};

use base::Process;
use btl::Endpoint;
use btl::conformance::{Item, Rank, run, run_with};
use btl_tcp::{Tcp, TcpEndpoint};

btl::conformance_suite!(Tcp);

const SMALL: Item = Item::Frame(8);

fn counter(rank: &Rank<TcpEndpoint>, name: &str) -> u64 {
    rank.endpoint.counters().into_iter().find(|(each, _)| *each == name).unwrap().1
}

/// The port follows the host's 16 bytes in a card.
fn address(card: &[u8]) -> SocketAddr {
    (Ipv4Addr::LOCALHOST, u16::from_le_bytes([card[16], card[17]])).into()
}

fn greet(rank: &mut Rank<TcpEndpoint>) {
    rank.send(rank.other(), &[SMALL]);
    rank.expect(rank.other(), &[SMALL]);
    rank.drain();
}

#[test]
fn dials_that_cross_leave_one_connection() {
    for _ in 0..100 {
        run::<Tcp>(2, |mut rank| {
            rank.meet();
            greet(&mut rank);
            assert_eq!(counter(&rank, "connections"), 1);
            rank.finish();
        });
    }
}

#[test]
fn a_connection_comes_up_while_the_acceptor_computes() {
    run::<Tcp>(2, |mut rank| {
        if rank.me == Process(0) {
            rank.send(Process(1), &[SMALL]);
            rank.drain();
        }
        rank.meet();
        if rank.me == Process(1) {
            rank.expect(Process(0), &[SMALL]);
        }
        rank.finish();
    });
}

#[test]
fn only_a_job_of_several_hosts_listens_beyond_loopback() {
    for one_host in [true, false] {
        run_with::<Tcp>(2, &Default::default(), one_host, |mut rank| {
            greet(&mut rank);
            let port = address(&rank.card(rank.me)).port();
            let table = std::fs::read_to_string("/proc/thread-self/net/tcp").unwrap();
            let loopback = u32::from_ne_bytes(Ipv4Addr::LOCALHOST.octets());
            let listener = format!("{loopback:08X}:{port:04X} 00000000:0000 0A");
            assert_eq!(table.contains(&listener), one_host);
            rank.finish();
        });
    }
}
