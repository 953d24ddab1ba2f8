//! Several processes in one thread, doing random things, with every outcome held to the model.

use std::cell::RefCell;
use std::collections::HashMap;

use base::{Class, Process, Rank};
use datatype::{Basic, Buffer, Datatype, Fake};
use fastrand::Rng;

use super::model::{Fate, Message, Model, Wanted};
use super::network::{Bug, Event, Network};
use crate::wire::Header;
use crate::{
    Bounds, Context, Envelope, Followed, MessageId, Mode, Pattern, Pml, RequestId, Status, Tag,
    Urgency, flow,
};

const UNTOUCHED: u8 = 0xEE;
const DEVICE_ONE_IN: u8 = 4;

/// Memory for a request, with a gap after each byte if `stride` is two.
struct Memory {
    bytes: Vec<u8>,
    stride: usize,
}

impl Memory {
    fn new(len: usize, rng: &mut Rng) -> (Self, Buffer) {
        let stride = if rng.u8(0..4) == 0 { 2 } else { 1 };
        let mut bytes = vec![UNTOUCHED; len * stride];
        let datatype =
            Datatype::resized(&Datatype::basic(Basic::Byte), 0, stride as isize).unwrap();
        // SAFETY: the world keeps every `Memory` until it ends.
        let buffer = unsafe { Buffer::new(bytes.as_mut_ptr(), len, &datatype) };
        let device = Fake { refuses_peers: rng.bool(), ..Fake::default() };
        let is_on_device = rng.u8(0..DEVICE_ONE_IN) == 0;
        (Self { bytes, stride }, if is_on_device { buffer.on(&device.residence()) } else { buffer })
    }
}

fn content(message: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| (message * 31 + at * 7 + (at >> 8)) as u8).collect()
}

enum Role {
    Send { message: usize, mode: Mode },
    Receive { receive: usize, wanted: Wanted },
}

struct Operation {
    me: usize,
    request: RequestId,
    role: Role,
    memory: Memory,
}

pub struct World {
    rng: Rng,
    net: Network,
    bounds: Bounds,
    pmls: Vec<Pml>,
    model: Model,
    open: Vec<Operation>,
    claimed: Vec<(usize, MessageId, usize, Wanted)>,
    /// The message behind a link and its sender's request number, from when its envelope arrived.
    offers: HashMap<(usize, RequestId), usize>,
    retired: Vec<Memory>,
}

impl World {
    /// Panics if the library and the model part ways.
    pub fn run(seed: u64, bug: Option<Bug>) {
        let mut rng = Rng::with_seed(seed);
        let size = rng.usize(1..5);
        let bounds = Bounds {
            window_bytes: [400, 4000, 1 << 20][rng.usize(..3)],
            growth_bytes: [0, 2000, 1 << 20][rng.usize(..3)],
        };
        let mut world = Self {
            net: Network::new(rng.fork(), size, bug),
            bounds,
            pmls: (0..size).map(|_| Pml::new(bounds)).collect(),
            model: Model::default(),
            open: Vec::new(),
            claimed: Vec::new(),
            offers: HashMap::new(),
            retired: Vec::new(),
            rng,
        };
        let death = (size > 1 && world.rng.u8(0..4) == 0).then(|| world.rng.usize(0..300));
        let mut send_share = 0;
        for step in 0..300 {
            if step % 60 == 0 {
                // Spells of mostly sends or mostly receives make both queues deep.
                send_share = world.rng.u32(0..=60);
            }
            if death == Some(step) {
                world.kill();
            }
            world.act(send_share);
        }
        world.finish();
    }

    fn is_dead(&self, process: usize) -> bool {
        self.net.dead == Some(Process(process as u32))
    }

    fn living(&self) -> Vec<usize> {
        (0..self.pmls.len()).filter(|&process| !self.is_dead(process)).collect()
    }

    fn kill(&mut self) {
        let victim = self.rng.usize(..self.pmls.len());
        self.net.dead = Some(Process(victim as u32));
        self.retired
            .extend(self.open.extract_if(.., |each| each.me == victim).map(|each| each.memory));
        self.claimed.retain(|claim| claim.0 != victim);
    }

    fn random_len(&mut self) -> usize {
        let (low, high) = [(0, 2), (0, 60), (980, 1030), (0, 5000)][self.rng.usize(..4)];
        self.rng.usize(low..high)
    }

    fn random_wanted(&mut self) -> Wanted {
        let (size, rng) = (self.pmls.len(), &mut self.rng);
        let source = (rng.u8(0..4) != 0).then(|| rng.usize(..size));
        Wanted { context: rng.u64(0..2), source, tag: (rng.u8(0..4) != 0).then(|| rng.u32(0..4)) }
    }

    fn act(&mut self, send_share: u32) {
        let me = self.rng.choice(self.living()).unwrap();
        let wanted = self.random_wanted();
        match self.rng.u32(0..100) {
            roll if roll < send_share => self.send(me),
            0..60 => self.receive(me, wanted),
            60..64 => self.probe(me, wanted),
            64..66 => self.receive_claimed(),
            66..70 => self.cancel(),
            70 => self.detach(),
            71 => self.relieve(me),
            72..78 => self.catch(me, wanted),
            78..84 => self.collect(me),
            _ => drop(self.progress(me)),
        }
        self.reap();
    }

    fn send(&mut self, me: usize) {
        let (target, len) = (self.rng.usize(..self.pmls.len()), self.random_len());
        let (context, tag) = (self.rng.u64(0..2), self.rng.u32(0..4));
        let mode = if self.rng.u8(0..4) == 0 { Mode::Synchronous } else { Mode::Standard };
        let message = self.model.send(Message {
            context,
            source: me,
            target,
            tag,
            len,
            fate: Fate::Open,
            eager: false,
            fetched: false,
        });
        let (memory, buffer) = Memory::new(len, &mut self.rng);
        buffer.unpack(0, &content(message, len));
        let envelope =
            Envelope { context: Context(context), source: Rank(me as u32), tag: Tag(tag) };
        let (pml, to) = (&mut self.pmls[me], Process(target as u32));
        if let Some(plain) = buffer.as_plain().filter(|_| mode == Mode::Standard && self.rng.bool())
            // SAFETY: all ports of one process are alike.
            && unsafe {
                let port = &mut self.net.port(me);
                pml.express_send(port, to, || envelope, plain).is_some()
                    || pml.express_send_long(port, to, envelope, plain).is_some()
            }
        {
            return;
        }
        match pml.send(&mut self.net.port(me), to, envelope, buffer, mode) {
            Some(request) => self.open.push(Operation {
                me,
                request,
                role: Role::Send { message, mode },
                memory,
            }),
            None => assert_eq!(mode, Mode::Standard),
        }
    }

    fn pattern(wanted: Wanted) -> Pattern {
        Pattern::new(
            Context(wanted.context),
            wanted.source.map(|rank| Rank(rank as u32)),
            wanted.tag.map(Tag),
        )
    }

    fn receive_memory(&mut self) -> (Memory, Buffer) {
        let len = if self.rng.u8(0..5) == 0 { self.random_len() } else { 5000 };
        Memory::new(len, &mut self.rng)
    }

    fn receive(&mut self, me: usize, wanted: Wanted) {
        let receive = self.model.receive(me, wanted);
        if self.net.told[me] && wanted.source.is_some_and(|source| self.is_dead(source)) {
            self.model.withdraw(receive);
        }
        let (memory, buffer) = self.receive_memory();
        let from = wanted.source.map(|source| Process(source as u32));
        let (pml, pattern) = (&mut self.pmls[me], Self::pattern(wanted));
        let usual = from.zip(buffer.as_plain()).filter(|_| self.rng.bool());
        let usual = usual.filter(|_| pml.can_post(pattern.context()));
        let request = (usual.map(|(from, plain)| pml.express_post(from, pattern, plain)))
            .unwrap_or_else(|| pml.receive(&mut self.net.port(me), from, pattern, buffer));
        self.open.push(Operation { me, request, role: Role::Receive { receive, wanted }, memory });
    }

    fn catch(&mut self, me: usize, wanted: Wanted) {
        let (memory, buffer) = Memory::new(self.random_len(), &mut self.rng);
        let (pml, port, pattern) =
            (&mut self.pmls[me], &mut self.net.port(me), Self::pattern(wanted));
        let whole = |(envelope, len)| Followed::Whole(envelope, len);
        let from = wanted.source.map(|from| Process(from as u32));
        // SAFETY: all ports of one process are alike.
        let caught = buffer.as_plain().and_then(|plain| unsafe {
            let Some(from) = from.filter(|_| self.rng.u8(..4) != 0) else {
                return pml.catch(port, pattern, plain, 3).map(whole);
            };
            if self.rng.bool() {
                return pml.follow(port, from, pattern, plain, || false);
            }
            if wanted.tag.is_some() && self.rng.bool() {
                let look = |bytes: datatype::Plain| assert!(plain.unpack_if_room(bytes.bytes()));
                pml.express_view(port, from, (pattern.0, plain.size()), || false, look)?;
                return Some(whole((pattern.0, plain.size())));
            }
            let received = pml.express_receive(port, from, pattern, (plain, 0), || false)?;
            let request = self.rng.bool().then(|| pml.as_request(from, received, plain));
            Some(request.map_or(whole(received), Followed::Begun))
        });
        let receive = caught.as_ref().map(|_| self.model.receive(me, wanted));
        self.observe(me);
        let Some((caught, receive)) = caught.zip(receive) else { return };
        let role = Role::Receive { receive, wanted };
        match caught {
            Followed::Begun(request) => self.open.push(Operation { me, request, role, memory }),
            Followed::Whole(envelope, len) => {
                let operation = Operation { me, request: RequestId(0), role, memory };
                self.check(&operation, &Status { envelope, len, cancelled: false, error: None });
            }
        }
    }

    /// A wait for most of the open requests, which may begin with any of them.
    fn collect(&mut self, me: usize) {
        let own = self.open.iter().filter(|each| each.me == me).map(|each| each.request);
        let own = Vec::from_iter(own.filter(|_| self.rng.u8(..8) != 0));
        let (claimed, mut statuses) = (RefCell::new(Vec::new()), Vec::new());
        let pml = &mut self.pmls[me];
        let counted = pml.count_oldest(self.rng.usize(1..16), |nth, id| {
            assert_eq!(nth, claimed.borrow().len());
            claimed.borrow_mut().push(id);
            own.contains(&id)
        });
        // One count serves several collections, as in a wait that looks again.
        for _ in 0..3 {
            let before = statuses.len();
            let report = |nth, envelope, len| {
                assert!(before + nth == statuses.len() && before + nth < counted);
                let status = Status { envelope, len: len as usize, cancelled: false, error: None };
                statuses.push((claimed.borrow()[before + nth], status));
            };
            let most = self.rng.usize(..=counted - before);
            // SAFETY: all ports of one process are alike.
            let (count, _) = unsafe { pml.express_collect(&mut self.net.port(me), most, report) };
            assert_eq!(count, statuses.len() - before);
        }
        self.observe(me);
        for (id, status) in statuses {
            let at = self.open.iter().position(|each| (each.me, each.request) == (me, id));
            let operation = self.open.swap_remove(at.expect("it is claimed once"));
            self.check(&operation, &status);
        }
    }

    fn probe(&mut self, me: usize, wanted: Wanted) {
        let expected = self.model.probe(me, wanted).map(|id| self.model.messages[id]);
        let status = if self.rng.bool() {
            self.pmls[me].probe(Self::pattern(wanted))
        } else {
            self.pmls[me].claim(Self::pattern(wanted)).map(|(id, status)| {
                self.claimed.push((me, id, self.model.receive(me, wanted), wanted));
                status
            })
        };
        assert_eq!(
            status.map(|status| (
                status.envelope.source.index(),
                status.envelope.tag.0,
                status.len
            )),
            expected.map(|message| (message.source, message.tag, message.len))
        );
    }

    fn receive_claimed(&mut self) {
        let Some((me, id, receive, wanted)) = self.claimed.pop() else { return };
        let (memory, buffer) = self.receive_memory();
        let request = self.pmls[me].receive_claimed(&mut self.net.port(me), id, buffer);
        self.open.push(Operation { me, request, role: Role::Receive { receive, wanted }, memory });
    }

    fn cancel(&mut self) {
        if let Some(at) = self.rng.choice(0..self.open.len()) {
            self.cancel_at(at);
        }
    }

    fn cancel_at(&mut self, at: usize) {
        let Operation { me, request, ref role, .. } = self.open[at];
        self.pmls[me].cancel(&mut self.net.port(me), request);
        match *role {
            Role::Receive { receive, .. } => self.model.withdraw(receive),
            // Only a send that never left is cancelled at once.
            Role::Send { message, .. } => {
                if self.pmls[me].peek(request).is_some_and(|status| status.cancelled) {
                    self.model.settle(message, Fate::Cancelled);
                }
            }
        }
    }

    fn detach(&mut self) {
        if let Some(at) = self.rng.choice(0..self.open.len()) {
            let operation = self.open.swap_remove(at);
            self.pmls[operation.me].detach(operation.request);
            self.retired.push(operation.memory);
        }
    }

    fn relieve(&mut self, me: usize) {
        let size = self.pmls.len();
        let offered = |pml: &mut Pml| -> Vec<_> {
            let key = |(_, each): (_, &mut crate::Message)| {
                Some((each.from.index() * size + me, each.send?))
            };
            pml.unexpected.iter_mut().filter_map(key).collect()
        };
        let before = offered(&mut self.pmls[me]);
        let urgency = [Urgency::Awaited, Urgency::All][self.rng.usize(..2)];
        self.pmls[me].relieve(&mut self.net.port(me), urgency);
        let after = offered(&mut self.pmls[me]);
        for key in before.iter().filter(|key| !after.contains(key)) {
            self.model.messages[self.offers[key]].fetched = true;
        }
    }

    fn progress(&mut self, me: usize) -> bool {
        let moved = self.pmls[me].progress(&mut self.net.port(me));
        self.observe(me);
        moved
    }

    /// Tells the model what has just arrived at `me`.
    fn observe(&mut self, me: usize) {
        for event in std::mem::take(&mut self.net.log) {
            match event {
                Event::Frame(from, Header::Eager { .. } | Header::First { .. }) => {
                    self.model.arrive(from.index(), me, true);
                }
                Event::Frame(
                    from,
                    header @ (Header::Synchronous { send, .. } | Header::Offer { send, .. }),
                ) => {
                    let id = self.model.arrive(
                        from.index(),
                        me,
                        matches!(header, Header::Synchronous { .. }),
                    );
                    self.offers.insert((from.index() * self.pmls.len() + me, send), id);
                }
                Event::Frame(from, Header::Cancel { send, .. }) => {
                    let id = self.offers[&(from.index() * self.pmls.len() + me, send)];
                    // A receiver that has fetched a starved message no longer gives it back.
                    if !self.model.messages[id].fetched {
                        self.model.settle(id, Fate::Cancelled);
                    }
                }
                Event::Frame(..) => {}
                Event::Lost(dead) => {
                    self.model
                        .posted
                        .retain(|(at, _, wanted)| *at != me || wanted.source != Some(dead.index()));
                }
            }
        }
        let mut kept = vec![0; self.pmls.len()];
        for message in self.model.unexpected.iter().map(|&id| &self.model.messages[id]) {
            if message.target == me && (message.eager || message.fetched) {
                kept[message.source] += flow::cost(message.len);
            }
        }
        let beyond: usize =
            kept.iter().map(|bytes| bytes.saturating_sub(self.bounds.window_bytes)).sum();
        assert!(beyond <= self.bounds.growth_bytes, "the bound on buffering is broken");
    }

    /// Checks and frees every request that is complete.
    fn reap(&mut self) {
        for at in (0..self.open.len()).rev() {
            if let Some(status) = self.pmls[self.open[at].me].take(self.open[at].request) {
                let mut operation = self.open.swap_remove(at);
                self.check(&operation, &status);
                // A buffer that is still in use after its request completed would show as bad data.
                operation.memory.bytes.fill(UNTOUCHED);
                self.retired.push(operation.memory);
            }
        }
    }

    fn check(&self, operation: &Operation, status: &Status) {
        let class = status.error.as_ref().map(|error| error.class());
        match operation.role {
            Role::Send { message, mode } => {
                let message = self.model.messages[message];
                if class.is_some() {
                    return assert!(
                        class == Some(Class::ProcFailed) && self.is_dead(message.target)
                    );
                }
                assert_eq!(status.cancelled, message.fate == Fate::Cancelled);
                assert!(
                    mode == Mode::Standard || message.fate != Fate::Open,
                    "it completed unmatched"
                );
            }
            Role::Receive { receive, wanted } => {
                let Some(id) = self.model.matches[receive] else {
                    let failed =
                        class == Some(Class::ProcFailed) && self.is_dead(wanted.source.unwrap());
                    return assert!(
                        status.cancelled || failed,
                        "{wanted:?} gave {status:?} unmatched"
                    );
                };
                let message = self.model.messages[id];
                assert_eq!(
                    (status.envelope.source.index(), status.envelope.tag.0),
                    (message.source, message.tag)
                );
                assert!(!status.cancelled);
                if class.is_some() && self.is_dead(message.source) {
                    return;
                }
                let Memory { ref bytes, stride } = operation.memory;
                let room = bytes.len() / stride;
                assert_eq!(class, (message.len > room).then_some(Class::Truncate));
                assert_eq!(status.len, message.len.min(room));
                let mut expected = vec![UNTOUCHED; bytes.len()];
                (expected.iter_mut().step_by(stride).zip(content(id, message.len)))
                    .for_each(|(at, byte)| *at = byte);
                assert!(*bytes == expected, "wrong data");
            }
        }
    }

    fn settle(&mut self) {
        self.net.whim = 0;
        while self.living().into_iter().fold(false, |moved, me| self.progress(me) | moved) {
            self.reap();
        }
    }

    /// Receives all that is left, with no relief, and sees everything end.
    fn finish(&mut self) {
        while !self.claimed.is_empty() {
            self.receive_claimed();
        }
        self.settle();
        for id in self.model.unexpected.clone() {
            let Message { context, target, .. } = self.model.messages[id];
            if !self.is_dead(target) {
                self.receive(target, Wanted { context, source: None, tag: None });
            }
        }
        self.settle();
        (0..self.open.len()).for_each(|at| self.cancel_at(at));
        self.reap();
        assert!(self.open.is_empty(), "a request never completed");
        for &id in &self.model.in_flight {
            let Message { source, target, .. } = self.model.messages[id];
            assert!(self.is_dead(source) || self.is_dead(target), "a message never arrived");
        }
        for me in self.living() {
            // What is left is the receives that were detached and never matched.
            let left = self.model.posted.iter().filter(|(at, ..)| *at == me).count();
            assert_eq!(self.pmls[me].requests.iter().count(), left, "a request leaked");
            assert!(self.pmls[me].unexpected.count() == 0 && !self.pmls[me].has_starved_senders());
        }
    }
}
