//! Peers that go away.

use base::{Class, Process};
use btl::conformance::{Item, PATIENCE, Rank, run};
use btl::{Endpoint, Post, Transport};
use btl_tcp::{Tcp, TcpEndpoint};

use crate::{SMALL, greet};

const SURVIVOR: Process = Process(0);

/// Waits for the other rank to be lost, and returns the cause.
fn loss(rank: &mut Rank<TcpEndpoint>) -> String {
    rank.wait_until("the loss", |rank| !rank.ledger.lost.is_empty());
    let (peer, cause) = rank.ledger.lost[0].clone();
    assert_eq!((peer, cause.class()), (rank.other(), Class::ProcFailed));
    assert_eq!(rank.try_send(peer, SMALL), Post::Retry);
    assert!(!rank.endpoint.has_unsent());
    rank.endpoint.close();
    assert!(rank.endpoint.is_closed());
    cause.to_string()
}

#[test]
fn a_peer_that_leaves_without_goodbye_is_lost_after_its_last_frame() {
    run::<Tcp>(2, |mut rank| {
        greet(&mut rank);
        if rank.me == SURVIVOR {
            assert_eq!(loss(&mut rank), "rank 1 closed its connection without finalizing");
            assert_eq!(rank.ledger.arrived[1], [SMALL; 50]);
        } else {
            rank.send(SURVIVOR, &[SMALL; 49]);
            rank.drain();
        }
    });
}

#[test]
fn a_reset_during_a_direct_transfer_is_a_loss() {
    run::<Tcp>(2, |mut rank| {
        greet(&mut rank);
        rank.meet();
        if rank.me == SURVIVOR {
            rank.send(rank.other(), &[Item::Direct(12 << 20); 8]);
            rank.meet();
            let cause = loss(&mut rank);
            assert!(
                cause.starts_with("the connection to rank 1 failed: Connection reset"),
                "{cause}"
            );
        } else {
            rank.meet();
        }
    });
}

#[test]
fn a_transfer_that_nobody_asked_for_ends_the_connection() {
    run::<Tcp>(2, |mut rank| {
        if rank.me == SURVIVOR {
            rank.ledger.expects_transfers = false;
            assert!(loss(&mut rank).ends_with("it sent 100 bytes that nobody asked for"));
        } else {
            rank.send(SURVIVOR, &[Item::Direct(100)]);
            loss(&mut rank);
        }
    });
}

#[test]
fn a_peer_that_says_goodbye_and_does_not_wait_is_not_lost() {
    let (departed, departure) = std::sync::mpsc::channel();
    let departure = std::sync::Mutex::new(departure);
    run::<Tcp>(2, |mut rank| {
        greet(&mut rank);
        rank.meet();
        if rank.me == SURVIVOR {
            assert_eq!(departure.lock().unwrap().recv_timeout(PATIENCE), Ok(()));
            while rank.poll() {}
            rank.finish();
        } else {
            rank.endpoint.close();
            rank.drain();
            drop(rank);
            departed.send(()).unwrap();
        }
    });
}
