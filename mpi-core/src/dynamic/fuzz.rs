//! A check of the offers that other jobs make, for `cargo xtask fuzz` and the quick tests.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use base::Class;
use btl_tcp::CONTACT_BYTES;
use fuzzing::{Input, Subject};

use super::port::OFFER_MAX_WORDS;
use super::roster::{RECORD_WORDS, Record};
use super::stream::Stream;

pub const OFFERS: Subject = Subject { name: "offers", seeds, body, fixed_bytes: 256 << 10 };

/// What a socket takes with nobody reading.
const MOST_BYTES: usize = 32 << 10;

fn stream(socket: &UnixStream) -> Stream<'_> {
    Stream::with_timeout(socket.as_fd(), Class::Port, Duration::ZERO)
}

fn as_sent(words: &[i64]) -> Vec<u8> {
    let ((near, mut far), mut bytes) = (UnixStream::pair().unwrap(), Vec::new());
    stream(&near).send(words).unwrap();
    drop(near);
    far.read_to_end(&mut bytes).unwrap();
    bytes
}

fn seeds() -> Vec<Vec<u8>> {
    let record = |rank| [9, rank, 1 << 20, 55].into_iter().chain(1..).take(RECORD_WORDS);
    let offer = |ranks| Vec::from_iter([4].into_iter().chain((0..ranks).flat_map(record)));
    vec![as_sent(&[]), as_sent(&offer(1)), as_sent(&offer(3))]
}

fn body(mut input: Input) {
    let (bytes, (mut near, far)) = (input.take(MOST_BYTES), UnixStream::pair().unwrap());
    near.write_all(bytes).unwrap();
    drop(near);
    let Ok(words) = stream(&far).receive(OFFER_MAX_WORDS) else { return };
    let mut rest = Vec::new();
    (&far).read_to_end(&mut rest).unwrap();
    assert_eq!([as_sent(&words), rest].concat(), bytes);

    let Some(records) = words.get(1..).and_then(Record::read_all) else { return };
    assert!(!records.is_empty() && 1 + records.len() * RECORD_WORDS == words.len());
    for (at, record) in records.iter().enumerate() {
        assert!(record.contact.len() <= CONTACT_BYTES);
        assert!(records[..at].iter().all(|earlier| earlier.name != record.name));
    }
}

#[test]
fn any_offer_is_refused_or_reads_back_and_takes_memory_only_as_it_arrives() {
    OFFERS.check_mutations(10_000);
}
