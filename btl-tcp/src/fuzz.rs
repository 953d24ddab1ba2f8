//! Checks of what this crate reads from outside, for `cargo xtask fuzz` and the quick tests.

use std::net::IpAddr;

use base::{Class, Directory, Name, Process, Secret};
use fuzzing::{Input, Subject};

use crate::Port;
use crate::card::Card;
use crate::doors::Doors;
pub use crate::endpoint::fuzz::FRAMING;
use crate::handshake::{Door, Handshake, Identity, Knock, Step, Verdict};

/// Two real ends, between which the input changes bytes.
pub const HANDSHAKE: Subject =
    Subject { name: "handshake", seeds: handshake_seeds, body: handshake, fixed_bytes: 4 << 10 };

/// Cards, contacts and the names of ports.
pub const ADDRESSES: Subject =
    Subject { name: "addresses", seeds: address_seeds, body: addresses, fixed_bytes: 4 << 10 };

fn acceptor() -> Identity {
    Identity { me: Process(2), size: 4, secret: Secret([7; 32]) }
}

fn handshake_seeds() -> Vec<Vec<u8>> {
    // No change, one in each of the four messages, and another protocol in place of the first two.
    let changes: [&[u8]; 7] = [
        &[],
        &[0, 20, 1],
        &[0, 100, 1],
        &[0, 170, 1],
        &[0, 188, 2],
        b"\x01\x00GET / HTTP/1.1\r\n",
        b"\x01\x5cSSH-2.0-OpenSSH\r\n",
    ];
    let opening = |door| [&[door, 2, 0, 0, 0, 1, 0, 0, 0][..], &[9; 8], &[0, door, 40]].concat();
    (0..3).flat_map(|door| changes.map(|change| [&opening(door), change].concat())).collect()
}

/// The way between the two ends.
struct Path {
    /// What becomes of each byte of the four messages, end to end: `(byte & keep) ^ flip`.
    changes: [(u8, u8); 256],
    passed: usize,
    read_bytes: usize,
    is_faithful: bool,
}

impl Path {
    fn new(mut input: Input) -> Self {
        let (mut changes, read_bytes) = ([(0xff, 0); 256], usize::from(input.byte()) + 1);
        while !input.is_empty() {
            let (replaces, at) = (input.flag(), usize::from(input.byte()));
            if replaces {
                changes[at..].iter_mut().zip(input.piece()).for_each(|(to, &new)| *to = (0, new));
            } else {
                changes[at].1 ^= input.byte();
            }
        }
        Self { changes, passed: 0, read_bytes, is_faithful: true }
    }

    /// The reply to `message`, or how the handshake ended.
    fn carry(
        &mut self,
        message: &[u8],
        to: &mut Handshake,
        who: &Identity,
    ) -> Result<Vec<u8>, Step<'static>> {
        let changes = message.iter().zip(&self.changes[self.passed..]);
        let heard = Vec::from_iter(changes.map(|(byte, (keep, flip))| byte & keep ^ flip));
        self.passed += message.len();
        self.is_faithful &= heard == message;
        assert_eq!(to.space().len(), message.len(), "it would read past the message");
        let mut reply = Vec::new();
        for piece in heard.chunks(self.read_bytes) {
            assert!(reply.is_empty(), "it answered part of a message");
            to.space()[..piece.len()].copy_from_slice(piece);
            match to.received(who, piece.len()) {
                Step::Continue(bytes) => reply.extend(bytes),
                Step::Proved(knock) => return Err(Step::Proved(knock)),
                Step::Answered(verdict) => return Err(Step::Answered(verdict)),
                Step::Rejected => return Err(Step::Rejected),
            }
        }
        Ok(reply)
    }
}

fn handshake(mut input: Input) {
    let (kind, number) = (input.byte(), u32::from_le_bytes(input.array()));
    let doors = [Door::Member(Process(number)), Door::Foreign, Door::Port(number)];
    let (door, rank) = (Input(&[kind]).pick(&doors), u32::from_le_bytes(input.array()));
    let knock = Knock { caller: Name { job: u64::from_le_bytes(input.array()), rank }, door };
    let (owner, has_key) = (acceptor(), !input.flag());
    let key = owner.key_to(if has_key { door } else { Door::Port(!number) });
    let verdict = input.pick(&Verdict::ALL);
    let caller = Identity { me: Process(rank), size: 0, secret: key.clone() };
    let (mut dialer, mut acceptor) =
        (Handshake::knock(knock, key, [1; 32]), Handshake::accept([2; 32]));
    let mut path = Path::new(input);

    let is_expected = door != doors[0] || (number == 2 && [0, 1, 3].contains(&rank));
    let challenge = path.carry(dialer.hello(), &mut acceptor, &owner);
    if !(has_key && is_expected && path.is_faithful) {
        return assert_eq!(challenge, Err(Step::Rejected));
    }
    let proof = path.carry(&challenge.unwrap(), &mut dialer, &caller);
    if !path.is_faithful {
        return assert_eq!(proof, Err(Step::Rejected));
    }
    assert!(dialer.is_greeted() && acceptor.is_greeted());
    let end = path.carry(&proof.unwrap(), &mut acceptor, &owner);
    if !path.is_faithful {
        return assert_eq!(end, Err(Step::Rejected));
    }
    assert_eq!(end, Err(Step::Proved(knock)));
    assert_eq!(dialer.session_key().0, acceptor.session_key().0);
    // The verdict is not signed, so a change may make another of it.
    let end = path.carry(&[verdict as u8], &mut dialer, &caller).unwrap_err();
    assert_eq!(end == Step::Answered(verdict), path.is_faithful);
}

fn doors_at(addresses: &[&str]) -> Doors {
    let with_length = |text: &&str| match text.parse().expect("an address") {
        IpAddr::V4(address) => [&[4][..], &address.octets()].concat(),
        IpAddr::V6(address) => [&[16][..], &address.octets()].concat(),
    };
    let bytes = Vec::from_iter([1; 18].into_iter().chain(addresses.iter().flat_map(with_length)));
    Doors::new(acceptor(), Card::decode(&bytes).expect("a card"), Directory::new(1, 4))
}

fn address_seeds() -> Vec<Vec<u8>> {
    let all = [&[][..], &["192.0.2.1", "2001:db8::1"], &["2001:db8::2"; 12]].map(doors_at);
    let forms = |doors: &Doors| {
        [doors.card.encode(), doors.contact(), doors.open_port().name().into_bytes()]
    };
    all.iter().flat_map(forms).collect()
}

/// It only reads addresses, and dials none.
fn addresses(Input(bytes): Input) {
    let doors = doors_at(&["192.0.2.1"]);
    if let Some(card) = Card::decode(bytes) {
        assert_eq!(card.encode_in(usize::MAX), bytes);
        assert!(card.encode().len() <= btl::CARD_BYTES && Card::decode(&card.encode()).is_some());
        assert!(card.routes_from(&doors.card).iter().all(|route| route.port() == card.port));
    }

    let peer = Process(4);
    match doors.introduce(peer, bytes) {
        Ok(is_news) => {
            let (key, card) = (doors.key_of(peer).unwrap(), doors.card_of(peer).unwrap());
            assert!(is_news && [&key.0[..], &card.encode_in(usize::MAX)].concat() == bytes);
        }
        Err(_) => assert!(doors.card_of(peer).is_none()),
    }

    match Port::parse(&String::from_utf8_lossy(bytes)) {
        Ok(port) => {
            let whole = port.name_within(usize::MAX);
            assert_eq!(Port::parse(&whole).unwrap().name_within(usize::MAX), whole);
            assert!(port.name().len() < 256 && Port::parse(&port.name()).is_ok());
            assert!(doors.close_port(&port).is_err(), "none is open");
        }
        Err(error) => assert!(error.class() == Class::Port && error.message().len() < 400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handshake_succeeds_exactly_if_the_key_is_right_and_no_byte_is_changed() {
        HANDSHAKE.check_mutations(20_000);
    }

    #[test]
    fn any_address_is_refused_or_reads_back() {
        ADDRESSES.check_mutations(20_000);
    }
}
