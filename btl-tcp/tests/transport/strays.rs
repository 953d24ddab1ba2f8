//! Connections to a rank's port that come from no member of its job.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use base::{Process, Settings};
use btl::conformance::{PATIENCE, Rank, run, run_with};
use btl_tcp::{Tcp, TcpEndpoint};

use crate::{SMALL, address, counter, greet};

fn call(rank: &Rank<TcpEndpoint>, saying: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(address(&rank.card(rank.me))).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.write_all(saying).unwrap();
    stream
}

fn assert_dropped_without_a_word(mut stream: TcpStream) {
    let outcome = stream.read(&mut [0]).map_err(|error| error.kind());
    assert!(matches!(outcome, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{outcome:?}");
}

#[test]
fn nonsense_is_dropped_counted_and_never_answered() {
    run::<Tcp>(2, |mut rank| {
        let noise: Vec<_> = std::iter::repeat_with(|| fastrand::u8(..)).take(4000).collect();
        let disguised = [b"KeelTCP\x03", &noise[..]].concat();
        for saying in [b"GET / HTTP/1.0\r\n\r\n", &noise[..], &disguised] {
            assert_dropped_without_a_word(call(&rank, saying));
        }
        assert_eq!(counter(&rank, "strays dropped"), 3);
        greet(&mut rank);
        rank.finish();
    });
}

#[test]
fn silent_and_slow_callers_are_dropped_after_the_timeout() {
    let mut settings = Settings::default();
    settings.timeout = Duration::from_millis(20);
    run_with::<Tcp>(1, &settings, true, |rank| {
        for stream in [call(&rank, b""), call(&rank, b"Keel")] {
            assert_dropped_without_a_word(stream);
        }
        assert_eq!(counter(&rank, "strays dropped"), 2);
    });
}

#[test]
fn a_silent_crowd_is_bounded_and_holds_up_neither_a_peer_nor_the_close() {
    run::<Tcp>(2, |mut rank| {
        let mut crowd = Vec::new();
        if rank.me == Process(0) {
            crowd.extend((0..200).map(|_| call(&rank, b"")));
            crowd.drain(..50).for_each(assert_dropped_without_a_word);
        }
        rank.meet();
        if rank.me == Process(0) {
            rank.expect(Process(1), &[SMALL]);
        } else {
            rank.send(Process(0), &[SMALL]);
        }
        rank.finish();
    });
}

#[test]
fn peers_connect_through_a_stream_of_callers() {
    const SIZE: u32 = 6;
    let call_until = |stop: &AtomicBool, address: SocketAddr| {
        let mut held = std::collections::VecDeque::new();
        while !stop.load(SeqCst) {
            held.push_front(TcpStream::connect(address).unwrap());
            held.truncate(150);
        }
    };
    run::<Tcp>(SIZE, |mut rank| {
        if rank.me == Process(0) {
            let (stop, address) = (AtomicBool::new(false), address(&rank.card(rank.me)));
            std::thread::scope(|scope| {
                scope.spawn(|| call_until(&stop, address));
                let deadline = base::Deadline::after(PATIENCE);
                while counter(&rank, "strays dropped") == 0 && !deadline.has_passed() {
                    std::thread::yield_now();
                }
                let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                    rank.meet();
                    (1..SIZE).for_each(|peer| rank.expect(Process(peer), &[SMALL]));
                }));
                stop.store(true, SeqCst);
                outcome.unwrap();
            });
        } else {
            rank.meet();
            rank.send(Process(0), &[SMALL]);
        }
        rank.finish();
    });
}
