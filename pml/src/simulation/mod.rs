//! The production code under a seeded simulator, and a few scripted runs on the same network.

mod model;
mod network;
mod world;

use std::panic::catch_unwind;

use base::{Class, Process, Rank};
use datatype::{Buffer, Fake};
use network::{Bug, Item, Network};
use world::World;

use crate::{
    Bounds, Context, Envelope, Followed, Mode, News, Pattern, Pml, Relief, Tag, Urgency, flow,
};

fn run_seeds(count: u64) {
    for seed in 0..count {
        assert!(catch_unwind(|| World::run(seed, None)).is_ok(), "seed {seed} failed");
    }
}

#[test]
fn ten_thousand_seeds_agree_with_the_model() {
    run_seeds(10_000);
}

#[test]
#[ignore = "it takes minutes: cargo xtask conformance simulation"]
fn a_hundred_thousand_seeds_agree_with_the_model() {
    run_seeds(100_000);
}

#[test]
fn the_simulator_catches_planted_bugs() {
    for bug in [Bug::Reorder, Bug::Drop, Bug::Duplicate, Bug::FlipLastByte] {
        let caught = (0..20).filter(|&seed| catch_unwind(|| World::run(seed, Some(bug))).is_err());
        assert!(caught.count() >= 10, "{bug:?} mostly went unnoticed");
    }
}

struct Pair {
    net: Network,
    pmls: [Pml; 2],
}

impl Pair {
    fn new(window_messages: usize, growth_messages: usize) -> Self {
        let mut net = Network::new(fastrand::Rng::with_seed(0), 2, None);
        net.whim = 0;
        let [window_bytes, growth_bytes] =
            [window_messages, growth_messages].map(|count| count * flow::cost(0));
        Self { net, pmls: [(); 2].map(|()| Pml::new(Bounds { window_bytes, growth_bytes })) }
    }

    fn settle(&mut self) {
        while self.pmls[0].progress(&mut self.net.port(0))
            | self.pmls[1].progress(&mut self.net.port(1))
        {}
    }

    /// Process 0 makes blocking sends until one blocks. Returns how many completed.
    fn flood(&mut self) -> usize {
        let envelope = Envelope { context: Context(0), source: Rank(0), tag: Tag(0) };
        let mut completes = || {
            let sent = self.pmls[0].send(
                &mut self.net.port(0),
                Process(1),
                envelope,
                Buffer::empty(),
                Mode::Standard,
            );
            self.settle();
            sent.is_none_or(|request| self.pmls[0].take(request).is_some())
        };
        (0..).take_while(|_| completes()).count()
    }

    fn relieve(&mut self, urgency: Urgency) -> Relief {
        let relief = self.pmls[1].relieve(&mut self.net.port(1), urgency);
        self.settle();
        relief
    }

    fn post(&mut self, tag: u32) -> crate::RequestId {
        let pattern = Pattern::new(Context(0), Some(Rank(0)), Some(Tag(tag)));
        self.pmls[1].receive(&mut self.net.port(1), Some(Process(0)), pattern, Buffer::empty())
    }
}

#[test]
fn a_receive_leaves_its_pull_to_later_progress_and_says_so() {
    let Pair { mut net, pmls: [mut sender, mut receiver] } = Pair::new(10, 0);
    net.limits.can_pull = true;
    let envelope = Envelope { context: Context(0), source: Rank(0), tag: Tag(0) };
    let (mut out, mut into) = (vec![1; 5000], vec![0; 5000]);
    // SAFETY: both outlive the requests.
    let [data, room] =
        [&mut out, &mut into].map(|it| unsafe { Buffer::contiguous(it.as_mut_ptr(), 5000) });
    let send = sender.send(&mut net.port(0), Process(1), envelope, data, Mode::Standard).unwrap();
    receiver.progress(&mut net.port(1));
    receiver.receive(&mut net.port(1), Some(Process(0)), Pattern(envelope), room);
    receiver.hold_pulls(true);
    assert!(!receiver.progress(&mut net.port(1)) && receiver.has_pulls());
    receiver.hold_pulls(false);
    while receiver.progress(&mut net.port(1)) | sender.progress(&mut net.port(0)) {}
    assert!(sender.is_complete(send) && !receiver.has_pulls() && into == out);
}

#[test]
fn a_flood_stops_at_the_window_and_relief_doubles_it_up_to_the_cap() {
    let mut pair = Pair::new(10, 50);
    assert_eq!(pair.flood(), 10);
    assert_eq!(pair.relieve(Urgency::Awaited), Relief::NotNeeded);
    pair.post(1);
    for granted in [11, 23, 13] {
        assert_eq!(pair.relieve(Urgency::Awaited), Relief::Granted(Process(0)));
        assert_eq!(pair.flood(), granted);
    }
    assert_eq!(pair.relieve(Urgency::All), Relief::Refused(Process(0)));
}

#[test]
fn the_bound_shrinks_again_as_the_receiver_catches_up() {
    let mut pair = Pair::new(4, 100);
    pair.flood();
    pair.relieve(Urgency::All);
    let outstanding = 4 + 1 + pair.flood() + 1;
    for _ in 0..outstanding {
        pair.post(0);
    }
    pair.settle();
    assert_eq!(pair.flood(), 4);
}

#[test]
fn a_revoked_context_fails_what_is_pending_and_what_comes_later_and_no_other() {
    let mut pair = Pair::new(4, 0);
    let send = |pair: &mut Pair, context, mode| {
        let envelope = Envelope { context: Context(context), source: Rank(0), tag: Tag(1) };
        pair.pmls[0].send(&mut pair.net.port(0), Process(1), envelope, Buffer::empty(), mode)
    };
    let (offer, posted) = (send(&mut pair, 0, Mode::Synchronous).unwrap(), pair.post(2));
    pair.settle();
    assert_eq!(send(&mut pair, 0, Mode::Standard), None);
    (0..2).for_each(|me| pair.pmls[me].revoke(&mut pair.net.port(me), &[Context(0)]));
    pair.settle();
    let (late_send, late_receive) = (send(&mut pair, 0, Mode::Standard).unwrap(), pair.post(1));
    for (me, id) in [(0, offer), (0, late_send), (1, posted), (1, late_receive)] {
        let status = pair.pmls[me].take(id).unwrap();
        assert_eq!((status.error.unwrap().class(), status.cancelled), (Class::Revoked, false));
    }
    // The standard send was still on its way when the context was revoked.
    assert_eq!(pair.pmls[1].unexpected_messages(), 1);
    pair.pmls[1].discard_revoked(&mut pair.net.port(1));
    assert_eq!(pair.pmls[1].unexpected_messages(), 0);
    assert_eq!(send(&mut pair, 1, Mode::Standard), None);
}

#[test]
fn notes_of_any_length_arrive_whole_and_in_order() {
    let mut pair = Pair::new(0, 0);
    let notes = [1, 999, 1000, 1001, 5000].map(|len| Vec::from_iter((0..len).map(|at| at as u8)));
    notes.iter().for_each(|note| pair.pmls[0].send_note(&mut pair.net.port(0), Process(1), note));
    pair.settle();
    let heard = Vec::from_iter(std::iter::from_fn(|| pair.pmls[1].next_news()));
    assert_eq!(heard, notes.map(|note| News::Note(Process(0), note)));
}

#[test]
fn a_device_that_fails_its_sender_fails_the_receive_too() {
    const STAGE: usize = base::device::STAGE_BYTES;
    for (len, copies, is_posted) in [(8, 0, true), (8, 0, false), (6 * STAGE, 5, true)] {
        let (mut pair, mut memory) = (Pair::new(4, 0), vec![0; 2 * len]);
        // SAFETY: the memory outlives both requests.
        let [from, into] =
            [0, len].map(|at| unsafe { Buffer::contiguous(memory.as_mut_ptr().add(at), len) });
        let from = from.on(&Fake { fails_after: Some(copies), ..Fake::default() }.residence());
        let envelope = Envelope { context: Context(0), source: Rank(0), tag: Tag(0) };
        let send =
            pair.pmls[0].send(&mut pair.net.port(0), Process(1), envelope, from, Mode::Standard);
        if !is_posted {
            pair.settle();
        }
        let receive = pair.pmls[1].receive(&mut pair.net.port(1), None, Pattern(envelope), into);
        pair.settle();
        let errors = [(0, send.unwrap()), (1, receive)]
            .map(|(me, id)| pair.pmls[me].take(id).unwrap().error.unwrap().to_string());
        assert_eq!(
            errors,
            ["the fake device has failed", "rank 0 could not read the message from its device"]
        );
    }
}

#[test]
fn a_frame_that_breaks_the_protocol_fails_what_needs_its_sender() {
    let mut pair = Pair::new(4, 0);
    let receive = pair.post(0);
    // More of a message that never began.
    pair.net.links[1].push_back(Item::Frame(2, vec![1, 2, 3]));
    pair.settle();
    assert_eq!(pair.pmls[1].take(receive).unwrap().error.unwrap().class(), Class::Intern);
}

#[test]
fn a_followed_message_needs_a_request_only_if_its_pieces_stop_coming() {
    for (capacity, is_whole) in [(50, true), (1, false)] {
        let Pair { mut net, pmls: [mut sender, mut receiver] } = Pair::new(1000, 0);
        (net.capacity, net.limits.eager_bytes) = (capacity, 3000);
        let envelope = Envelope { context: Context(0), source: Rank(0), tag: Tag(0) };
        let (mut out, mut into) = (Vec::from_iter((0..251).cycle().take(3000)), vec![0; 3000]);
        // SAFETY: both outlive the requests.
        let [data, room] =
            [&mut out, &mut into].map(|it| unsafe { Buffer::contiguous(it.as_mut_ptr(), 3000) });
        // That gives it a lane.
        receiver.send(&mut net.port(1), Process(0), envelope, Buffer::empty(), Mode::Standard);
        sender.send(&mut net.port(0), Process(1), envelope, data, Mode::Standard);
        let mut follow = |len| {
            let (port, room) = (&mut net.port(1), room.as_plain().unwrap().slice(0, len));
            // SAFETY: all ports of one process are alike.
            unsafe { receiver.follow(port, Process(0), Pattern(envelope), room, || false) }
        };
        assert!(follow(2999).is_none());
        let followed = follow(3000).unwrap();
        while sender.progress(&mut net.port(0)) | receiver.progress(&mut net.port(1)) {}
        match followed {
            Followed::Whole(_, len) => assert!(is_whole && len == 3000),
            Followed::Begun(id) => assert!(!is_whole && receiver.take(id).unwrap().len == 3000),
        }
        assert_eq!(into, out);
    }
}
