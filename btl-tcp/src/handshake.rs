//! How two processes prove to each other that they know a key. No socket, no clock.
//!
//! | From     | Message   | Bytes                                                |
//! |----------|-----------|------------------------------------------------------|
//! | dialer   | hello     | protocol and version, dialer, door, nonce, tag       |
//! | acceptor | challenge | nonce, tag                                           |
//! | dialer   | proof     | tag                                                  |
//! | acceptor | verdict   | one byte                                             |
//!
//! The key is that of the [`Door`].
//!
//! A tag is the HMAC-SHA256, under the key, of the message's name and of every field before it
//! in the exchange. So no tag serves for another step, direction, pair or connection. The hello's
//! tag proves nothing fresh, but it means that a stranger is never sent a byte.
//!
//! The frames that follow are neither signed nor encrypted: this keeps out whoever can connect,
//! not whoever can rewrite packets on the path.

use std::ops::Range;

use base::{Name, Process, Secret};
use btl::Job;
use hmac::{Hmac, Mac};
use sha2::Sha256;

pub type Nonce = [u8; 32];

const PROTOCOL: &[u8; 8] = b"KeelTCP\x03";
const TAG_BYTES: usize = 32;
const KNOCK_BYTES: usize = 20;

// Both sides build the same transcript: the four messages, end to end.
const HELLO: Range<usize> = 0..PROTOCOL.len() + KNOCK_BYTES + size_of::<Nonce>() + TAG_BYTES;
const CHALLENGE: Range<usize> = HELLO.end..HELLO.end + size_of::<Nonce>() + TAG_BYTES;
const PROOF: Range<usize> = CHALLENGE.end..CHALLENGE.end + TAG_BYTES;
const VERDICT: Range<usize> = PROOF.end..PROOF.end + 1;

/// Who this process is, and the means to prove it.
#[derive(Clone)]
pub struct Identity {
    pub me: Process,
    pub size: u32,
    pub secret: Secret,
}

impl Identity {
    pub fn of(job: Job) -> Self {
        Self { me: job.me, size: job.size, secret: job.secret.clone() }
    }

    /// The key to one of this process's doors. Those that leave the job tell nothing of its secret,
    /// nor of each other.
    pub fn key_to(&self, door: Door) -> Secret {
        if let Door::Member(_) = door {
            return self.secret.clone();
        }
        let mac = keyed(&self.secret).chain_update(b"door").chain_update(self.me.0.to_le_bytes());
        Secret(mac.chain_update(door.encode().as_flattened()).finalize().into_bytes().into())
    }

    fn expects(&self, Knock { caller, door }: Knock) -> bool {
        match door {
            Door::Member(me) => me == self.me && caller.rank != me.0 && caller.rank < self.size,
            Door::Foreign | Door::Port(_) => true,
        }
    }
}

fn keyed(key: &Secret) -> Hmac<Sha256> {
    Hmac::new_from_slice(&key.0).expect("HMAC takes any key")
}

/// What a dialer comes for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Door {
    /// To exchange frames with this process, of its own job.
    Member(Process),
    /// To exchange frames with a process of another job.
    Foreign,
    Port(u32),
}

impl Door {
    fn encode(self) -> [[u8; 4]; 2] {
        let words = match self {
            Self::Member(process) => [0, process.0],
            Self::Foreign => [1, 0],
            Self::Port(number) => [2, number],
        };
        words.map(u32::to_le_bytes)
    }
}

/// What a hello says. At [`Door::Member`] the key stands for the job, so only the rank counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Knock {
    pub caller: Name,
    pub door: Door,
}

impl Knock {
    fn encode(self) -> Vec<u8> {
        let (job, rank) = (self.caller.job.to_le_bytes(), self.caller.rank.to_le_bytes());
        [&job[..], &rank, self.door.encode().as_flattened()].concat()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (&job, rest) = bytes.split_first_chunk()?;
        let [rank, kind, number] = rest.as_chunks().0.first_chunk()?.map(u32::from_le_bytes);
        let doors = [Door::Member(Process(number)), Door::Foreign, Door::Port(number)];
        let caller = Name { job: u64::from_le_bytes(job), rank };
        Some(Self { caller, door: *doors.get(kind as usize)? })
    }
}

/// What the acceptor does with a connection whose dialer has proved itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Frames follow.
    Welcome,
    /// The acceptor is dialling too, and its connection is the one to keep.
    Crossed,
    /// The pair has had its one connection, or the acceptor has given the dialer up, or the port
    /// is closed.
    Settled,
    /// The acceptor has no descriptor to keep the connection in.
    Full,
}

impl Verdict {
    /// In the order of their bytes.
    pub const ALL: [Self; 4] = [Self::Welcome, Self::Crossed, Self::Settled, Self::Full];
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step<'a> {
    /// Send these bytes, if there are any, and read on.
    Continue(&'a [u8]),
    /// The acceptor is done, and owes this peer a [`Verdict`].
    Proved(Knock),
    /// The dialer is done.
    Answered(Verdict),
    /// The other side is not who it should be.
    Rejected,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Message {
    Hello,
    Challenge,
    Proof,
    Verdict,
}

impl Message {
    fn place(self) -> Range<usize> {
        [HELLO, CHALLENGE, PROOF, VERDICT][self as usize].clone()
    }
}

pub struct Handshake {
    transcript: [u8; VERDICT.end],
    /// The acceptor learns it from the hello.
    key: Option<Secret>,
    awaited: Message,
    /// How much of the awaited message has come.
    filled: usize,
}

impl Handshake {
    /// [`Self::knock`] within the job.
    pub fn dial(identity: &Identity, peer: Process, nonce: Nonce) -> Self {
        let knock =
            Knock { caller: Name { job: 0, rank: identity.me.0 }, door: Door::Member(peer) };
        Self::knock(knock, identity.secret.clone(), nonce)
    }

    /// The dialer's side, which begins by sending [`Self::hello`].
    pub fn knock(knock: Knock, key: Secret, nonce: Nonce) -> Self {
        let mut this = Self { key: Some(key), ..Self::awaiting(Message::Challenge) };
        let fields = [&PROTOCOL[..], &knock.encode(), &nonce];
        this.transcript[..HELLO.end - TAG_BYTES].copy_from_slice(&fields.concat());
        this.sign(Message::Hello);
        this
    }

    pub fn accept(nonce: Nonce) -> Self {
        let mut this = Self::awaiting(Message::Hello);
        this.transcript[CHALLENGE][..nonce.len()].copy_from_slice(&nonce);
        this
    }

    fn awaiting(awaited: Message) -> Self {
        Self { transcript: [0; VERDICT.end], key: None, awaited, filled: 0 }
    }

    pub fn hello(&self) -> &[u8] {
        &self.transcript[HELLO]
    }

    /// Whether the other side's first message has come and was right.
    pub fn is_greeted(&self) -> bool {
        matches!(self.awaited, Message::Proof | Message::Verdict)
    }

    /// A key that only the two ends of this connection have, once the dialer has proved itself.
    pub fn session_key(&self) -> Secret {
        let mac = keyed(self.key.as_ref().expect("the hello has come")).chain_update(b"session");
        Secret(mac.chain_update(&self.transcript[..PROOF.end]).finalize().into_bytes().into())
    }

    /// Where the next bytes go. It ends with the awaited message, so no frame is read by mistake.
    pub fn space(&mut self) -> &mut [u8] {
        &mut self.transcript[self.awaited.place()][self.filled..]
    }

    /// Takes note of `count` bytes written to [`Self::space`]. Only [`Step::Continue`] allows
    /// another call.
    pub fn received(&mut self, identity: &Identity, count: usize) -> Step<'_> {
        self.filled += count;
        let known = self.filled.min(PROTOCOL.len());
        if self.transcript[..known] != PROTOCOL[..known] {
            return Step::Rejected;
        }
        if self.filled < self.awaited.place().len() {
            return Step::Continue(&[]);
        }
        self.filled = 0;
        let Some(knock) = Knock::decode(&self.transcript[PROTOCOL.len()..]) else {
            return Step::Rejected;
        };
        self.key.get_or_insert_with(|| identity.key_to(knock.door));
        match self.awaited {
            Message::Verdict => {
                let verdict = Verdict::ALL.get(usize::from(self.transcript[VERDICT.start]));
                verdict.copied().map_or(Step::Rejected, Step::Answered)
            }
            message if !self.verify(message) => Step::Rejected,
            Message::Hello => {
                if !identity.expects(knock) {
                    return Step::Rejected;
                }
                self.awaited = Message::Proof;
                Step::Continue(self.sign(Message::Challenge))
            }
            Message::Challenge => {
                self.awaited = Message::Verdict;
                Step::Continue(self.sign(Message::Proof))
            }
            Message::Proof => Step::Proved(knock),
        }
    }

    /// The MAC for the tag that ends `message`, and that tag's place.
    fn mac(&self, message: Message) -> (Hmac<Sha256>, Range<usize>) {
        let end = message.place().end;
        let mac =
            keyed(self.key.as_ref().expect("the hello has come")).chain_update([message as u8]);
        (mac.chain_update(&self.transcript[..end - TAG_BYTES]), end - TAG_BYTES..end)
    }

    fn sign(&mut self, message: Message) -> &[u8] {
        let (mac, tag) = self.mac(message);
        self.transcript[tag].copy_from_slice(&mac.finalize().into_bytes());
        &self.transcript[message.place()]
    }

    /// The comparison takes the same time wherever the tags differ.
    fn verify(&self, message: Message) -> bool {
        let (mac, tag) = self.mac(message);
        mac.verify_slice(&self.transcript[tag]).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(me: u32, secret: u8) -> Identity {
        Identity { me: Process(me), size: 4, secret: Secret([secret; 32]) }
    }

    /// Feeds `bytes` one at a time. Gives the reply, or how the handshake ended.
    fn feed(side: &mut Handshake, who: &Identity, bytes: &[u8]) -> Result<Vec<u8>, String> {
        let mut reply = Vec::new();
        for &byte in bytes {
            side.space()[0] = byte;
            match side.received(who, 1) {
                Step::Continue(more) => reply.extend(more),
                end => return Err(format!("{end:?}")),
            }
        }
        Ok(reply)
    }

    fn knock(door: Door) -> Knock {
        Knock { caller: Name { job: 0, rank: 1 }, door }
    }

    fn rejected() -> Result<Vec<u8>, String> {
        Err("Rejected".to_owned())
    }

    /// The three signed messages of an exchange between processes 1 and 2.
    fn recording() -> [Vec<u8>; 3] {
        let mut dialer = Handshake::dial(&identity(1, 7), Process(2), [1; 32]);
        let hello = dialer.hello().to_vec();
        let challenge = feed(&mut Handshake::accept([2; 32]), &identity(2, 7), &hello).unwrap();
        let proof = feed(&mut dialer, &identity(1, 7), &challenge).unwrap();
        [hello, challenge, proof]
    }

    fn acceptor_hears(nonce: u8, bytes: &[u8]) -> Result<Vec<u8>, String> {
        feed(&mut Handshake::accept([nonce; 32]), &identity(2, 7), bytes)
    }

    fn dialer_hears(nonce: u8, bytes: &[u8]) -> Result<Vec<u8>, String> {
        let who = identity(1, 7);
        feed(&mut Handshake::dial(&who, Process(2), [nonce; 32]), &who, bytes)
    }

    #[test]
    fn members_of_one_job_prove_themselves_to_each_other() {
        let [hello, challenge, proof] = recording();
        let proved = Step::Proved(knock(Door::Member(Process(2))));
        assert_eq!(acceptor_hears(2, &[hello, proof].concat()).unwrap_err(), format!("{proved:?}"));
        let answer = |byte| dialer_hears(1, &[&challenge[..], &[byte]].concat()).unwrap_err();
        assert_eq!(answer(Verdict::Crossed as u8), "Answered(Crossed)");
        assert_eq!(answer(200), "Rejected");
    }

    #[test]
    fn any_changed_byte_is_rejected() {
        let [hello, challenge, proof] = recording();
        let changed = |mut bytes: Vec<u8>, at: usize| {
            bytes[at] ^= 1;
            bytes
        };
        let dialer_says = [hello, proof].concat();
        for at in 0..dialer_says.len() {
            assert_eq!(acceptor_hears(2, &changed(dialer_says.clone(), at)), rejected());
        }
        for at in 0..challenge.len() {
            assert_eq!(dialer_hears(1, &changed(challenge.clone(), at)), rejected());
        }
    }

    #[test]
    fn a_replay_fails_against_a_fresh_nonce_on_either_side() {
        let [hello, challenge, proof] = recording();
        assert_eq!(acceptor_hears(3, &[hello, proof].concat()), rejected());
        assert_eq!(dialer_hears(3, &challenge), rejected());
    }

    #[test]
    fn the_acceptors_own_tag_is_no_proof() {
        let [hello, challenge, _] = recording();
        let reflected = [&hello[..], &challenge[size_of::<Nonce>()..]].concat();
        assert_eq!(acceptor_hears(2, &reflected), rejected());
    }

    #[test]
    fn a_hello_from_another_job_or_between_the_wrong_processes_gets_no_reply() {
        for (from, secret, to) in [(1, 8, 2), (1, 7, 3), (2, 7, 2), (4, 7, 2)] {
            let dialer = Handshake::dial(&identity(from, secret), Process(to), [1; 32]);
            assert_eq!(acceptor_hears(2, dialer.hello()), rejected());
        }
    }

    #[test]
    fn a_key_opens_its_own_door_and_no_other() {
        let doors = [Door::Member(Process(2)), Door::Foreign, Door::Port(0), Door::Port(1)];
        for (door, keys_door) in doors.into_iter().flat_map(|door| doors.map(|key| (door, key))) {
            let opens = |owner| {
                let key = identity(owner, 7).key_to(keys_door);
                acceptor_hears(2, Handshake::knock(knock(door), key, [1; 32]).hello()).is_ok()
            };
            assert_eq!(opens(2), door == keys_door);
            assert_eq!(opens(3), door == keys_door && door == doors[0]);
        }
    }

    #[test]
    fn another_protocol_is_rejected_at_its_first_byte() {
        assert_eq!(acceptor_hears(2, b"G"), rejected());
    }
}
