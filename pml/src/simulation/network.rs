//! An in-memory transport that delays, refuses and kills, as a seed tells it to.

use std::collections::VecDeque;
use std::num::NonZero;
use std::ptr::NonNull;

use base::{Process, error};
use btl::{Direct, Express, Flow, Lane, Limits, Post, Sink, Transport};
use fastrand::Rng;

use crate::wire::Header;

/// What a poll delivered, for the model to follow.
pub enum Event {
    Frame(Process, Header),
    Lost(Process),
}

pub enum Item {
    Frame(u8, Vec<u8>),
    Direct(Direct),
}

/// A fault that a test plants, to see that the model notices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bug {
    Reorder,
    Drop,
    Duplicate,
    FlipLastByte,
}

pub struct Network {
    pub rng: Rng,
    pub size: usize,
    pub limits: Limits,
    /// Frames that a link holds before it refuses.
    pub capacity: usize,
    /// In percent, how often a post is refused or a delivery put off for no reason.
    pub whim: u32,
    pub bug: Option<Bug>,
    pub links: Vec<VecDeque<Item>>,
    /// Direct transfers that a process has yet to hear are sent.
    pub sent: Vec<Vec<(Process, u32)>>,
    pub dead: Option<Process>,
    /// Whether each process has been told of the death.
    pub told: Vec<bool>,
    pub log: Vec<Event>,
}

impl Network {
    pub fn new(mut rng: Rng, size: usize, bug: Option<Bug>) -> Self {
        // A few messages are a backlog in bulk for the short ones.
        let (first, longest, in_bulk) = [(512, 1472, 1536), (128, 128, 192)][rng.usize(..2)];
        let limits = Limits {
            frame_bytes: 1024,
            eager_bytes: [100, 1000, 3000][rng.usize(..3)],
            pieces: rng.bool().then_some(btl::Pieces { first, longest, in_bulk }),
            direct: rng.bool(),
            can_pull: rng.bool(),
        };
        Self {
            size,
            limits,
            capacity: [1, 3, 50][rng.usize(..3)],
            whim: rng.u32(0..60),
            bug,
            links: (0..size * size).map(|_| VecDeque::new()).collect(),
            sent: vec![Vec::new(); size],
            dead: None,
            told: vec![false; size],
            log: Vec::new(),
            rng,
        }
    }

    pub fn port(&mut self, me: usize) -> Port<'_> {
        Port { net: self, me, promised: 0 }
    }

    fn on_a_whim(&mut self) -> bool {
        self.rng.u32(0..100) < self.whim
    }
}

pub struct Port<'a> {
    net: &'a mut Network,
    me: usize,
    /// How many pieces it has said that it would take.
    promised: usize,
}

impl Port<'_> {
    fn has_lane(&self, lane: Lane) -> bool {
        self.net.dead != Some(peer_of(lane)) || !self.net.told[self.me]
    }

    fn link_to(&mut self, to: Process) -> Option<&mut VecDeque<Item>> {
        let refused = self.net.on_a_whim() || self.net.dead == Some(to) && self.net.told[self.me];
        let link = &mut self.net.links[self.me * self.net.size + to.index()];
        (!refused && link.len() < self.net.capacity).then_some(link)
    }
}

fn peer_of(lane: Lane) -> Process {
    Process(lane.0.addr().get() as u32 - 1)
}

struct RunOfOne<'a>(u8, &'a [u8], &'a mut bool);

impl btl::Run for RunOfOne<'_> {
    fn take_while(self, mut accept: impl FnMut(u8, &[u8]) -> bool) {
        *self.2 = accept(self.0, self.1);
    }
}

impl Express for Port<'_> {
    unsafe fn put(&mut self, to: Lane, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        assert!(len <= btl::EXPRESS_BYTES && self.has_lane(to));
        self.send(peer_of(to), kind, len, fill) == Post::Done
    }

    unsafe fn put_medium(
        &mut self,
        to: Lane,
        kind: u8,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        assert!((btl::EXPRESS_BYTES + 1..btl::MEDIUM_BYTES).contains(&len) && self.has_lane(to));
        self.send(peer_of(to), kind, len, fill) == Post::Done
    }

    unsafe fn has_room(&mut self, to: Lane, pieces: usize) -> bool {
        assert!(self.has_lane(to));
        let capacity = self.net.capacity;
        let has_room = self.link_to(peer_of(to)).is_some_and(|it| it.len() + pieces <= capacity);
        self.promised = if has_room { pieces } else { 0 };
        has_room
    }

    unsafe fn put_piece(&mut self, to: Lane, kind: u8, frame: [&[u8]; 2], _: bool) {
        self.promised = self.promised.checked_sub(1).expect("room was asked for");
        let (frame, whim) = (frame.concat(), std::mem::take(&mut self.net.whim));
        let post = self.send(peer_of(to), kind, frame.len(), |out| out.copy_from_slice(&frame));
        self.net.whim = whim;
        assert_eq!(post, Post::Done);
    }

    unsafe fn take<R>(
        &mut self,
        from: Lane,
        _: impl btl::Patience,
        accept: impl FnOnce(u8, &[u8]) -> Option<R>,
    ) -> Option<R> {
        assert!(self.has_lane(from));
        let link = &mut self.net.links[peer_of(from).index() * self.net.size + self.me];
        let Item::Frame(kind, bytes) = link.front()? else { return None };
        let result = accept(*kind, bytes)?;
        self.net.log.push(Event::Frame(peer_of(from), Header::read(*kind, bytes).unwrap().0));
        link.pop_front();
        Some(result)
    }

    unsafe fn take_while(
        &mut self,
        from: Lane,
        mut accept: impl FnMut(u8, &[u8]) -> bool,
    ) -> (usize, bool) {
        let mut total = 0;
        let mut take = |kind, bytes: &[u8]| accept(kind, bytes).then(|| total += bytes.len());
        // SAFETY: the lane is checked.
        while unsafe { self.take(from, || false, &mut take) }.is_some() {}
        (total, self.net.links[peer_of(from).index() * self.net.size + self.me].is_empty())
    }
}

impl Transport for Port<'_> {
    fn lane(&mut self, peer: Process) -> Option<Lane> {
        Some(Lane(NonNull::without_provenance(NonZero::new(peer.index() + 1)?)))
    }

    fn limits(&mut self, _: Process) -> Limits {
        self.net.limits
    }

    fn send(&mut self, to: Process, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> Post {
        let Limits { frame_bytes, pieces, .. } = self.net.limits;
        let longest = pieces.map_or(0, |it| it.in_bulk + crate::wire::MOST_HEADER_BYTES);
        assert!(len <= longest.max(frame_bytes) && kind < btl::KINDS);
        let bug = self.net.bug.filter(|_| self.net.rng.u32(0..20) == 0);
        let Some(link) = self.link_to(to) else { return Post::Retry };
        let mut bytes = vec![0; len];
        fill(&mut bytes);
        match bug {
            Some(Bug::Drop) => return Post::Done,
            Some(Bug::Duplicate) => link.push_back(Item::Frame(kind, bytes.clone())),
            // Neither in a header, nor in the address that a pull would follow.
            Some(Bug::FlipLastByte) if len > crate::wire::MOST_HEADER_BYTES + 8 => {
                bytes[len - 1] ^= 1
            }
            _ => {}
        }
        link.insert(
            if bug == Some(Bug::Reorder) { 0 } else { link.len() },
            Item::Frame(kind, bytes),
        );
        Post::Done
    }

    unsafe fn send_direct(&mut self, to: Process, transfer: Direct) -> Post {
        assert!(self.net.limits.direct && transfer.len > 0);
        self.link_to(to)
            .map(|link| link.push_back(Item::Direct(transfer)))
            .map_or(Post::Retry, |()| Post::Done)
    }

    fn prefers_pull(&mut self, _: Process, len: usize) -> bool {
        assert!(self.net.limits.can_pull && len > self.net.limits.eager_bytes);
        !self.net.on_a_whim()
    }

    fn pull(&mut self, from: Process, message: btl::Pull) -> Option<usize> {
        let btl::Pull { address, into, done } = message;
        let end = self.net.rng.usize(done + 1..into.len() * 2).min(into.len());
        if self.net.dead == Some(from) || self.net.rng.u32(0..10) == 0 {
            into[done..end].iter_mut().for_each(|byte| *byte = !*byte);
            return None;
        }
        let start = std::ptr::with_exposed_provenance(address);
        // SAFETY: a world keeps all its memory, and spoils that of a send which is complete.
        into[done..end].copy_from_slice(&unsafe { std::slice::from_raw_parts(start, end) }[done..]);
        Some(end)
    }

    unsafe fn pin(&mut self, _: Process, _: btl::DeviceBytes) -> Option<btl::Pin> {
        self.net.rng.bool().then(|| std::sync::Arc::new(()) as btl::Pin)
    }

    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let (net, me) = (&mut *self.net, self.me);
        let mut moved = false;
        for (to, source) in std::mem::take(&mut net.sent[me]) {
            sink.sent(to, source);
            moved = true;
        }
        if let Some(dead) = net.dead.filter(|_| !net.told[me] && !net.on_a_whim()) {
            net.told[me] = true;
            net.links[dead.index() * net.size + me].clear();
            net.links[me * net.size + dead.index()].clear();
            net.log.push(Event::Lost(dead));
            sink.lost(dead, error!(ProcFailed, "{dead} was killed"));
            moved = true;
        }
        let first = net.rng.usize(..net.size);
        for from in (first..net.size).chain(0..first) {
            let peer = Process(from as u32);
            while !net.on_a_whim()
                && let Some(item) = net.links[from * net.size + me].pop_front()
            {
                moved = true;
                match item {
                    Item::Frame(kind, bytes) => {
                        net.log.push(Event::Frame(peer, Header::read(kind, &bytes).unwrap().0));
                        let mut is_taken = false;
                        if net.rng.bool() {
                            sink.run(peer, RunOfOne(kind, &bytes, &mut is_taken));
                        }
                        if !is_taken
                            && sink.frame(peer, kind, &bytes) == Flow::Pause
                            && net.rng.bool()
                        {
                            break;
                        }
                    }
                    Item::Direct(Direct { data, len, source, target }) => {
                        let place = sink.landing(peer, target, len).expect("an accepted transfer");
                        // SAFETY: the sender has not been told `sent`, and the sink vouches.
                        unsafe {
                            let (front, back) =
                                std::slice::from_raw_parts(data, len).split_at(len / 2);
                            std::ptr::copy(data, place, front.len());
                            sink.store(peer, target, place.add(front.len()), back);
                        }
                        sink.landed(peer, target);
                        net.sent[from].push((Process(me as u32), source));
                    }
                }
            }
        }
        moved
    }
}
