//! One process with live requests, whose peers send anything that a transport can carry.
//!
//! An input is a list of [`Step`]s, one a piece. Memory is freed as soon as its request is taken, so
//! the sanitizer sees any later use.

use base::{Process, Rank, error};
use btl::{Direct, Limits, Post, Sink, Transport};
use datatype::{Basic, Buffer, Datatype};
use fuzzing::{Input, Subject, pieces};

use crate::arrive::{Arrivals, MOST_EAGER_BYTES};
use crate::wire::{Header, MOST_HEADER_BYTES};
use crate::{
    Bounds, Context, Envelope, MessageId, Mode, News, Pattern, Pml, RequestId, Tag, Urgency,
};

/// Each peer may have one eager message set aside on its word.
pub const PROTOCOL: Subject = Subject {
    name: "protocol",
    seeds,
    body,
    fixed_bytes: PEERS.len() * MOST_EAGER_BYTES + (2 << 20),
};

const PEERS: [Process; 2] = [Process(0), Process(1)];
const LIMITS: Limits =
    Limits { frame_bytes: 1024, eager_bytes: 2048, direct: true, pieces: None, can_pull: true };
const MOST_REQUESTS: usize = 64;
const MOST_LEN: usize = 5000;
const UNTOUCHED: u8 = 0xEE;

/// Each is followed by a peer, and then by what it needs.
#[derive(Clone, Copy)]
enum Step {
    Frame,
    /// A frame that arrives during a blocking receive.
    Catch,
    Announce,
    /// Ends the direct transfers to and from the peer.
    Transfer,
    Lose,
    /// Fills the transport, or makes room in it.
    Toggle,
    Send,
    Receive,
    Claim,
    Cancel,
    Detach,
    Take,
    Relieve,
    Revoke,
    /// Sends back the notes that have come.
    Echo,
}

const STEPS: [Step; 15] = {
    use Step::*;
    [
        Frame, Catch, Announce, Transfer, Lose, Toggle, Send, Receive, Claim, Cancel, Detach, Take,
        Relieve, Revoke, Echo,
    ]
};

fn envelope(peer: Process, tag: u8) -> Envelope {
    Envelope { context: Context(0), source: Rank(peer.0), tag: Tag(tag.into()) }
}

fn frame(header: Header, payload_bytes: usize) -> Vec<u8> {
    let mut front = [0; MOST_HEADER_BYTES];
    header.write(&mut front);
    let step = [Step::Frame as u8, 0, header.kind()];
    [&step, &front[..header.len()], &vec![7; payload_bytes]].concat()
}

fn seeds() -> Vec<Vec<u8>> {
    use Header::*;
    let step = |step: Step, rest: &[u8]| [&[step as u8, 0], rest].concat();
    // A tag, flags, a length and whether the memory has gaps.
    let start =
        |kind, flags, len: u16, gaps| step(kind, &[1, flags, len as u8, (len >> 8) as u8, gaps]);
    let (envelope, send, receive) = (envelope(PEERS[0], 1), RequestId(0), RequestId(0));
    let (take, transfer) = (step(Step::Take, &[]), step(Step::Transfer, &[]));
    let offer = |len, starved| frame(Offer { envelope, len, send, starved }, 0);
    let offer_at = |address: u64| [&offer(4000, false)[..], &address.to_le_bytes()].concat();
    let roomy = start(Step::Receive, 0, 4000, 0);
    let accept = |len, direct| frame(Accept { send, receive, len, direct }, 0);
    let (first, more) = (frame(First { envelope, len: 60 }, 30), frame(More {}, 30));
    let (eager, data) = (frame(Eager { envelope }, 8), frame(Data { receive }, 50));
    let (posted, long) = (start(Step::Receive, 0, 50, 0), start(Step::Send, 0, 3000, 0));
    let caught = step(Step::Catch, &eager[2..]);
    let spoilt = frame(Spoilt { envelope }, 0);
    let stories: &[&[&[u8]]] = &[
        &[&caught, &posted, &eager, &take, &eager, &start(Step::Receive, 3, 4, 1), &take],
        &[&first, &posted, &more, &take, &first, &more, &step(Step::Claim, &[1, 0]), &posted],
        &[&posted, &offer(90, false), &step(Step::Announce, &[0, 50, 0]), &transfer, &take],
        &[&offer(50, false), &start(Step::Receive, 1, 50, 1), &step(Step::Detach, &[]), &data],
        &[&offer(50, true), &step(Step::Relieve, &[1]), &data, &posted, &take],
        &[&frame(Synchronous { envelope, send }, 50), &frame(Cancel { envelope, send }, 0)],
        &[&long, &accept(3000, true), &transfer, &take, &frame(Credit { bytes: 500 }, 0)],
        &[&long, &step(Step::Toggle, &[]), &accept(2000, false), &step(Step::Toggle, &[]), &take],
        &[&long, &step(Step::Cancel, &[]), &frame(Cancelled { send }, 0), &take],
        &[&start(Step::Send, 1, 9, 1), &accept(0, false), &start(Step::Send, 0, 2000, 0), &take],
        &[&long, &posted, &accept(3000, true), &step(Step::Lose, &[]), &take, &take],
        &[&long, &posted, &first, &step(Step::Revoke, &[]), &more, &posted, &take, &take],
        &[&roomy, &offer_at(8), &take, &data, &take, &offer_at(2000), &roomy, &take, &data],
        &[&spoilt, &posted, &take, &posted, &spoilt, &take],
        &[&posted, &offer(50, false), &frame(End { receive, whole: false }, 0), &take],
        &[&frame(Note { last: false }, 9), &frame(Note { last: true }, 3), &step(Step::Echo, &[])],
    ];
    stories.iter().map(|story| pieces(*story)).collect()
}

#[derive(Default)]
struct Network<'a> {
    is_full: bool,
    /// For the next poll.
    arrival: Option<(Process, u8, &'a [u8])>,
    lent: Vec<(Process, Direct)>,
    /// By peer. Nothing else comes from it meanwhile.
    landing: [Option<(u32, *mut u8, usize)>; PEERS.len()],
    is_lost: [bool; PEERS.len()],
    has_refused_pull: bool,
}

impl Transport for Network<'_> {
    fn limits(&mut self, _: Process) -> Limits {
        LIMITS
    }

    fn send(&mut self, to: Process, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> Post {
        if self.is_full || self.is_lost[to.index()] {
            return Post::Retry;
        }
        let frame = &mut [0; LIMITS.frame_bytes][..len];
        fill(frame);
        assert!(Header::read(kind, frame).is_some());
        Post::Done
    }

    unsafe fn send_direct(&mut self, to: Process, transfer: Direct) -> Post {
        if self.is_full || self.is_lost[to.index()] {
            return Post::Retry;
        }
        self.lent.push((to, transfer));
        Post::Done
    }

    fn prefers_pull(&mut self, _: Process, len: usize) -> bool {
        len.is_multiple_of(2)
    }

    /// The peer's memory ends at an address that is soon reached.
    fn pull(&mut self, from: Process, message: btl::Pull) -> Option<usize> {
        assert!(!self.is_lost[from.index()]);
        let end = message.into.len().min(message.done + 1500);
        message.into[message.done..end].fill(7);
        let is_mapped = message.address.saturating_add(end) <= MOST_LEN;
        self.has_refused_pull |= !is_mapped;
        is_mapped.then_some(end)
    }

    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        self.arrival.take().map(|(from, kind, bytes)| sink.frame(from, kind, bytes)).is_some()
    }
}

/// A request's bytes, with a gap after each if `stride` is two.
struct Memory {
    bytes: Vec<u8>,
    stride: usize,
}

impl Memory {
    fn new(input: &mut Input) -> (Self, Buffer) {
        let (len, stride) = (input.short() % MOST_LEN, input.pick(&[1, 2]));
        let mut bytes = vec![UNTOUCHED; len * stride];
        let datatype =
            Datatype::resized(&Datatype::basic(Basic::Byte), 0, stride as isize).unwrap();
        // SAFETY: a `Memory` is kept until its request is taken, or to the end.
        let buffer = unsafe { Buffer::new(bytes.as_mut_ptr(), len, &datatype) };
        (Self { bytes, stride }, buffer)
    }

    fn holds(&self, start: *const u8, len: usize) -> bool {
        let offset = start.addr().checked_sub(self.bytes.as_ptr().addr());
        offset.is_some_and(|offset| offset + len <= self.bytes.len())
    }
}

struct World<'a> {
    pml: Pml,
    net: Network<'a>,
    open: Vec<(RequestId, Memory)>,
    /// That of requests which go on without an owner.
    detached: Vec<Memory>,
    claimed: Option<MessageId>,
}

fn body(input: Input) {
    let pml = Pml::new(Bounds { window_bytes: 4 << 10, growth_bytes: 16 << 10 });
    let (net, open, detached, claimed) = Default::default();
    let mut world = World { pml, net, open, detached, claimed };
    for mut piece in input.pieces().map(Input) {
        world.act(piece.pick(&STEPS), piece.pick(&PEERS), piece);
        world.pml.progress(&mut world.net);
        world.check_transfers();
    }
    // Whatever was said, every request can be brought to an end.
    PEERS.into_iter().for_each(|peer| world.lose(peer));
    while let Some(&(id, _)) = world.open.last() {
        world.pml.cancel(&mut world.net, id);
        assert!(world.take(world.open.len() - 1));
    }
    assert!(!world.pml.is_sending(|_| true) && !world.pml.is_receiving(|_| true));
}

fn pattern(peer: Process, input: &mut Input) -> (Option<Process>, Pattern) {
    let (Envelope { context, source, tag }, wild) = (envelope(peer, input.byte()), input.byte());
    let (source, tag) = ((wild & 1 == 0).then_some(source), (wild & 2 == 0).then_some(tag));
    (source.map(|_| peer), Pattern::new(context, source, tag))
}

impl<'a> World<'a> {
    fn act(&mut self, step: Step, peer: Process, mut input: Input<'a>) {
        let Self { pml, net, open, detached, claimed } = self;
        let may_speak = !net.is_lost[peer.index()] && net.landing[peer.index()].is_none();
        let has_room = open.len() + detached.len() < MOST_REQUESTS;
        match step {
            Step::Frame if may_speak => net.arrival = Some((peer, input.byte(), input.0)),
            Step::Catch if may_speak => {
                net.arrival = Some((peer, input.byte(), input.0));
                let (memory, into) = Memory::new(&mut Input(&[16]));
                let any = Pattern::new(Context(0), None, None);
                let caught = pml.catch(net, any, into.as_plain().unwrap(), 1);
                assert!(caught.is_none_or(|(_, len)| len <= memory.bytes.len()));
            }
            Step::Announce if may_speak => {
                let (target, len) = (input.byte().into(), input.short().max(1));
                match Arrivals(pml).landing(peer, target, len) {
                    Some(place) => net.landing[peer.index()] = Some((target, place, len)),
                    None => self.lose(peer),
                }
            }
            Step::Transfer => {
                if let Some((target, place, len)) = net.landing[peer.index()].take() {
                    // SAFETY: `check_transfers` has found it within a live `Memory`.
                    unsafe { place.write_bytes(7, len) };
                    Arrivals(pml).landed(peer, target);
                }
                for (_, transfer) in net.lent.extract_if(.., |lent| lent.0 == peer) {
                    Arrivals(pml).sent(peer, transfer.source);
                }
            }
            Step::Lose => self.lose(peer),
            Step::Toggle => net.is_full = !net.is_full,
            Step::Send if has_room => {
                let envelope = envelope(peer, input.byte());
                let mode = input.pick(&[Mode::Standard, Mode::Synchronous]);
                let (memory, data) = Memory::new(&mut input);
                open.extend(pml.send(net, peer, envelope, data, mode).map(|id| (id, memory)));
            }
            Step::Receive if has_room => {
                let (from, pattern) = pattern(peer, &mut input);
                let (memory, into) = Memory::new(&mut input);
                let id = match claimed.take() {
                    Some(message) => pml.receive_claimed(net, message, into),
                    None => pml.receive(net, from, pattern, into),
                };
                open.push((id, memory));
            }
            Step::Claim if claimed.is_none() => {
                *claimed = pml.claim(pattern(peer, &mut input).1).map(|(message, _)| message);
            }
            Step::Cancel | Step::Detach | Step::Take if !open.is_empty() => {
                let at = usize::from(input.byte()) % open.len();
                match step {
                    Step::Cancel => pml.cancel(net, open[at].0),
                    Step::Detach => {
                        pml.detach(open[at].0);
                        detached.push(open.swap_remove(at).1);
                    }
                    _ => drop(self.take(at)),
                }
            }
            Step::Revoke => pml.revoke(net, &[Context(0)]),
            Step::Echo => {
                while let Some(news) = pml.next_news() {
                    match news {
                        News::Note(from, note) => pml.send_note(net, from, &note),
                        News::Lost(peer, _) => assert!(pml.loss(peer).is_some()),
                    }
                }
            }
            Step::Relieve => {
                pml.relieve(net, input.pick(&[Urgency::Awaited, Urgency::All]));
            }
            _ => {}
        }
    }

    fn lose(&mut self, peer: Process) {
        if !std::mem::replace(&mut self.net.is_lost[peer.index()], true) {
            self.net.landing[peer.index()] = None;
            self.net.lent.retain(|lent| lent.0 != peer);
            Arrivals(&mut self.pml).lost(peer, error!(Other, "it has gone"));
        }
    }

    /// Says whether the request was complete.
    fn take(&mut self, at: usize) -> bool {
        let Some(status) = self.pml.take(self.open[at].0) else { return false };
        let Memory { bytes, stride } = self.open.swap_remove(at).1;
        let (written, beyond) = bytes.split_at(status.len * stride);
        let gaps = written.iter().skip(1).step_by(2).filter(|_| stride == 2);
        // What a refused pull has written stays, if the frames do not come either.
        let is_spoilt = self.net.has_refused_pull && status.error.is_some() && stride == 1;
        assert!(is_spoilt || gaps.chain(beyond).all(|&byte| byte == UNTOUCHED));
        true
    }

    /// The transport holds only memory of requests that are not complete.
    fn check_transfers(&self) {
        let landing = self.net.landing.iter().flatten().map(|it| (it.1.cast_const(), it.2));
        for (start, len) in landing.chain(self.net.lent.iter().map(|it| (it.1.data, it.1.len))) {
            let open = self.open.iter().filter(|(id, _)| !self.pml.is_complete(*id));
            assert!(open.map(|it| &it.1).chain(&self.detached).any(|it| it.holds(start, len)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_frame_reaches_memory_that_it_should_not_or_leaves_a_request_unable_to_end() {
        PROTOCOL.check_mutations(50_000);
    }

    #[test]
    fn a_peer_has_one_long_message_set_aside_and_no_more() {
        let first = |len| frame(Header::First { envelope: envelope(PEERS[0], 1), len }, 1);
        PROTOCOL.check(&pieces(vec![first(MOST_EAGER_BYTES); 8]));
        PROTOCOL.check(&pieces([first(4 * MOST_EAGER_BYTES)]));
    }
}
