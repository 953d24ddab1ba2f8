//! The inbox, held to a plain reading of the same stream.

use std::io::{ErrorKind, Write};
use std::os::unix::net::UnixStream;

use base::{Error, Process};
use btl::{Flow, KINDS, Sink};
use fuzzing::{Input, Subject, pieces};

use super::inbox::Inbox;
use super::wire::{self, Announcement, LIMITS};
use crate::socket::Socket;

pub const FRAMING: Subject =
    Subject { name: "framing", seeds, body, fixed_bytes: 8 * MOST_STREAM_BYTES };

/// Enough to fill the inbox twice over.
const MOST_STREAM_BYTES: usize = 5 * LIMITS.frame_bytes;
/// No longer transfer is expected.
const MOST_LANDING_BYTES: usize = 2 * LIMITS.frame_bytes;
/// What an empty socket takes at once.
const WRITE_BYTES: usize = 96 << 10;

/// A piece is one write: the length of some filler, the bytes themselves, and then that filler.
fn seeds() -> Vec<Vec<u8>> {
    let write = |bytes: &[u8], filler: u16| [&filler.to_le_bytes(), bytes].concat();
    let frame = |kind, len: u16| write(&wire::header(kind, len.into()), len);
    let direct = |len| {
        let mut body = vec![0; Announcement::BYTES + len % 30];
        Announcement { target: 2, len }.write(&mut body);
        write(&[&wire::header(wire::DIRECT, body.len())[..], &body].concat(), 10)
    };
    let longest = write(&wire::header(1, LIMITS.frame_bytes), 65_000);
    let together = [&wire::header(1, 1)[..], b"a", &wire::header(2, 0), &[3, 2]].concat();
    vec![
        pieces([frame(0, 20), frame(1, 0), frame(wire::GOODBYE, 0), frame(0, 1)]),
        pieces([frame(wire::PADDING, 300), frame(0, 20_000), frame(wire::PADDING, 0), frame(1, 1)]),
        pieces([write(&together, 0), write(&[0, 0], 2), direct(10), direct(30), write(&[], 20)]),
        pieces([frame(2, 60_000), longest, write(&[], 1560), frame(4, 50_000), frame(0, 9)]),
        pieces([direct(70_010), write(&[], 35_000), write(&[], 35_000), frame(5, 3)]),
    ]
}

#[derive(Debug, PartialEq, Eq)]
enum Event {
    Frame(u8, Vec<u8>),
    Landed(u32, Vec<u8>),
    Goodbye,
    Refused,
}

fn is_expected(target: u32, len: usize) -> bool {
    target.is_multiple_of(2) && len <= MOST_LANDING_BYTES
}

/// The first event of `stream`, if that is whole.
fn next_event(stream: &mut &[u8]) -> Option<Event> {
    let (kind, mut body) = loop {
        let &[kind, low, middle, high] = stream.split_off(..4)? else { unreachable!() };
        let len = u32::from_le_bytes([low, middle, high, 0]) as usize;
        if len > LIMITS.frame_bytes {
            return Some(Event::Refused);
        }
        let body = Input(stream.split_off(..len)?);
        if kind != wire::PADDING {
            break (kind, body);
        }
    };
    Some(match (kind, body.0.len()) {
        (..KINDS, _) => Event::Frame(kind, body.0.to_vec()),
        (wire::GOODBYE, _) => Event::Goodbye,
        (wire::DIRECT, Announcement::BYTES..) => {
            match (u32::from_le_bytes(body.array()), u64::from_le_bytes(body.array()) as usize) {
                (target, len @ 1..) if is_expected(target, len) => {
                    Event::Landed(target, stream.split_off(..len)?.to_vec())
                }
                _ => Event::Refused,
            }
        }
        _ => Event::Refused,
    })
}

#[derive(Default)]
struct Recorder {
    events: Vec<Event>,
    landing: Option<Vec<u8>>,
}

// SAFETY: a landing place is a vector's heap memory, which stays put until it has landed.
unsafe impl Sink for Recorder {
    fn frame(&mut self, _: Process, kind: u8, bytes: &[u8]) -> Flow {
        self.events.push(Event::Frame(kind, bytes.to_vec()));
        if kind.is_multiple_of(2) { Flow::Continue } else { Flow::Pause }
    }

    fn landing(&mut self, _: Process, target: u32, len: usize) -> Option<*mut u8> {
        assert!(self.landing.is_none());
        is_expected(target, len).then(|| self.landing.insert(vec![0; len]).as_mut_ptr())
    }

    fn landed(&mut self, _: Process, target: u32) {
        self.events.push(Event::Landed(target, self.landing.take().unwrap()));
    }

    fn sent(&mut self, _: Process, _: u32) {
        unreachable!("an inbox sends nothing");
    }

    fn lost(&mut self, _: Process, _: Error) {
        unreachable!("that is for its link to say");
    }
}

fn body(input: Input) {
    // Its period is a prime, so a shift by any usual amount shows.
    let filler: [u8; 251] = std::array::from_fn(|at| at as u8 + 1);
    let (mut far, near) = UnixStream::pair().unwrap();
    near.set_nonblocking(true).unwrap();
    let (socket, mut inbox, mut sink) = (Socket::stand_in(near), Inbox::new(), Recorder::default());
    let (mut stream, mut end) = (Vec::new(), None);
    for mut piece in input.pieces().map(Input) {
        let (len, start) = (piece.short(), stream.len());
        stream.extend(piece.0);
        stream.extend(&filler.repeat(len / filler.len() + 1)[..len]);
        stream.truncate(MOST_STREAM_BYTES.min(start + WRITE_BYTES));
        far.write_all(&stream[start..]).unwrap();
        end = loop {
            match inbox.read(&socket, Process(0), &mut sink) {
                Ok(true) => {}
                Ok(false) => break inbox.heard_goodbye.then_some(Event::Goodbye),
                Err(error) if error.kind() == ErrorKind::InvalidData => break Some(Event::Refused),
                Err(error) => panic!("{error}"),
            }
        };
        if end.is_some() {
            break;
        }
    }
    let mut rest = &stream[..];
    for event in sink.events {
        assert!(next_event(&mut rest) == Some(event));
    }
    assert!(next_event(&mut rest) == end);
}

#[test]
fn any_stream_gives_the_same_frames_however_it_is_cut() {
    FRAMING.check_mutations(4000);
}
