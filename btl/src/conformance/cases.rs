//! The tests. In a job of two, the lower rank sends unless both do.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use base::{Class, Deadline, Process};

use super::ledger::LONGEST_ITEM;
use super::{Item, PATIENCE, Rank, run};
use crate::{Component, Endpoint, Flow, Limits, Post, Transport};

const SENDER: Process = Process(0);
const RECEIVER: Process = Process(1);
const SMALL: Item = Item::Frame(8);

/// More than any transport, with the kernel behind it, may queue for a peer that does not poll.
const UNBOUNDED_BYTES: usize = 256 << 20;

/// Mostly small frames, with long ones among them.
fn medley(limits: Limits, count: usize) -> Vec<Item> {
    let len = |index| if index % 7 == 3 { index * 7919 % limits.frame_bytes } else { index % 97 };
    (0..count).map(len).map(Item::Frame).collect()
}

/// Sends one small frame each way, after which a lazy transport is connected.
fn greet<E: Endpoint>(rank: &mut Rank<E>) {
    rank.send(rank.other(), &[SMALL]);
    rank.expect(rank.other(), &[SMALL]);
    rank.drain();
    rank.meet();
}

/// Arms the endpoint, polling for as long as it asks.
fn arm<E: Endpoint>(rank: &mut Rank<E>) {
    let deadline = Deadline::after(PATIENCE);
    while !rank.endpoint.arm() {
        assert!(!deadline.has_passed(), "the endpoint never agrees to sleep");
        rank.poll();
    }
}

/// Posts `item` until it is refused even after a poll, and says how often it was taken.
fn fill_up<E: Endpoint>(rank: &mut Rank<E>, item: Item) -> usize {
    let (Item::Frame(len) | Item::Direct(len)) = item;
    let mut taken = 0;
    loop {
        if rank.try_send(rank.other(), item) == Post::Done {
            taken += 1;
            assert!(taken * len < UNBOUNDED_BYTES, "the transport queues without bound");
        } else if !rank.poll() {
            return taken;
        }
    }
}

pub fn frames_of_every_size_arrive_whole_and_in_order<C: Component>() {
    run::<C>(2, |mut rank| {
        let limits = rank.limits(rank.other());
        assert!(limits.frame_bytes >= 1024);
        let longest = limits.pieces.map_or(0, |pieces| pieces.longest + 32);
        let pieces = (limits.frame_bytes..=longest).rev().step_by(61);
        let in_bulk = limits.pieces.map_or(0, |pieces| pieces.in_bulk + 32);
        let pieces = pieces.chain((longest + 1..=in_bulk).rev().step_by(1021));
        let items: Vec<_> = (0..=limits.frame_bytes).chain(pieces).map(Item::Frame).collect();
        match rank.me {
            SENDER => rank.send(RECEIVER, &items),
            _ => rank.expect(SENDER, &items),
        }
        assert_eq!(rank.limits(rank.other()), limits);
        rank.finish();
    });
}

pub fn a_sender_is_refused_in_the_end_and_loses_nothing<C: Component>() {
    for connected in [false, true] {
        let taken = AtomicUsize::new(0);
        run::<C>(2, |mut rank| {
            let item = Item::Frame(1000);
            let mut items = Vec::new();
            if connected {
                greet(&mut rank);
                items.push(SMALL);
            }
            if rank.me == SENDER {
                taken.store(fill_up(&mut rank, item), SeqCst);
                rank.meet();
                rank.send(RECEIVER, &[SMALL]);
            } else {
                rank.meet();
                items.extend(vec![item; taken.load(SeqCst)]);
                items.push(SMALL);
                rank.expect(SENDER, &items);
            }
            rank.finish();
        });
    }
}

pub fn both_directions_flow_at_once<C: Component>() {
    run::<C>(2, |mut rank| {
        let items = medley(rank.limits(rank.other()), 20_000);
        rank.send(rank.other(), &items);
        rank.expect(rank.other(), &items);
        rank.finish();
    });
}

pub fn all_ranks_make_first_contact_at_the_same_instant<C: Component>() {
    for size in [2, 3, 8].repeat(10) {
        run::<C>(size, |mut rank| {
            let peers: Vec<_> = (1..size).map(|step| Process((rank.me.0 + step) % size)).collect();
            let items = medley(rank.limits(peers[0]), 20);
            rank.meet();
            for &item in &items {
                peers.iter().for_each(|&peer| rank.send(peer, &[item]));
            }
            peers.iter().for_each(|&peer| rank.expect(peer, &items));
            rank.finish();
        });
    }
}

/// A transport without direct transfers carries frames in their places.
pub fn direct_transfers_keep_their_place_among_frames<C: Component>() {
    run::<C>(2, |mut rank| {
        let limits = rank.limits(rank.other());
        let transfer = |len: usize| match limits.direct {
            true => Item::Direct(len),
            false => Item::Frame(len.min(limits.frame_bytes)),
        };
        let mut items = Vec::new();
        for len in [1, 2, 4096, limits.frame_bytes, 1 << 20, LONGEST_ITEM, 3, 300_001] {
            items.extend([transfer(len), transfer(len / 2 + 1)]);
            items.extend(medley(limits, 12));
        }
        items.extend((1..500).flat_map(|len| [transfer(len * 61), Item::Frame(len)]));
        rank.send(rank.other(), &items);
        rank.expect(rank.other(), &items);
        rank.finish();
    });
}

pub fn a_pause_loses_nothing_and_needs_no_wake_up<C: Component>() {
    const SIZE: u32 = 7;
    run::<C>(SIZE, |mut rank| {
        let items: Vec<_> = (0..2000).map(|index| Item::Frame(index % 50)).collect();
        if rank.me == RECEIVER {
            rank.ledger.flow = Flow::Pause;
            for sender in (0..SIZE).map(Process).filter(|&each| each != RECEIVER) {
                rank.expect(sender, &items);
            }
        } else {
            rank.send(RECEIVER, &items);
            rank.drain();
        }
        // Until here no goodbye wakes the receiver for frames that it has left behind.
        rank.meet();
        rank.finish();
    });
}

pub fn a_frame_arrives_from_a_peer_that_was_never_reached<C: Component>() {
    run::<C>(2, |mut rank| {
        if rank.me == SENDER {
            rank.send(RECEIVER, &[SMALL]);
            rank.expect(RECEIVER, &[SMALL]);
        } else {
            rank.expect(SENDER, &[SMALL]);
            rank.send(SENDER, &[SMALL]);
        }
        rank.finish();
    });
}

pub fn a_burst_leaves_once_nothing_is_unsent<C: Component>() {
    run::<C>(2, |mut rank| {
        greet(&mut rank);
        if rank.me == SENDER {
            rank.send(RECEIVER, &[SMALL; 99]);
            rank.wait_until("sends to leave", |rank| !rank.endpoint.has_unsent());
        } else {
            rank.expect(SENDER, &[SMALL; 100]);
        }
        rank.meet();
        rank.finish();
    });
}

pub fn an_arrival_wakes_an_armed_receiver<C: Component>() {
    run::<C>(2, |mut rank| {
        // The first round is first contact; the later ones follow ever longer busy spells.
        let mut items = Vec::new();
        for round in 0..40 {
            items.extend(vec![SMALL; round + 1]);
            if rank.me == SENDER {
                rank.meet();
                for _ in 0..=round {
                    rank.send(RECEIVER, &[SMALL]);
                    rank.drain();
                }
            } else {
                arm(&mut rank);
                arm(&mut rank);
                rank.meet();
                assert!(rank.is_woken(PATIENCE));
                rank.endpoint.disarm();
                let deadline = Deadline::after(PATIENCE);
                while rank.ledger.arrived[SENDER.index()] != items {
                    assert!(rank.poll() || !deadline.has_passed());
                }
            }
        }
        rank.finish();
    });
}

/// One thread may sleep while another uses the engine.
pub fn the_promise_of_arm_outlasts_posts_and_polls<C: Component>() {
    const ROUNDS: usize = 200;
    run::<C>(2, |mut rank| {
        if rank.me == SENDER {
            arm(&mut rank);
            for round in 1..=ROUNDS {
                for _ in 0..5 {
                    assert_eq!(rank.try_send(RECEIVER, SMALL), Post::Done);
                }
                while rank.ledger.arrived[RECEIVER.index()].len() < round {
                    assert!(rank.is_woken(PATIENCE));
                    rank.poll();
                }
            }
            rank.endpoint.disarm();
        } else {
            for round in 1..=ROUNDS {
                rank.expect(SENDER, &vec![SMALL; 5 * round]);
                rank.send(SENDER, &[SMALL]);
            }
        }
        rank.finish();
    });
}

pub fn room_wakes_an_armed_sender<C: Component>() {
    let taken = AtomicUsize::new(0);
    run::<C>(2, |mut rank| {
        let item = Item::Frame(rank.limits(rank.other()).frame_bytes);
        greet(&mut rank);
        if rank.me == SENDER {
            let deadline = Deadline::after(PATIENCE);
            loop {
                taken.fetch_add(fill_up(&mut rank, item), SeqCst);
                if rank.endpoint.arm() {
                    break;
                }
                assert!(!deadline.has_passed(), "a refused sender is never let sleep");
            }
            rank.meet();
            assert!(rank.is_woken(PATIENCE));
            rank.endpoint.disarm();
            rank.send(RECEIVER, &[item]);
        } else {
            rank.meet();
            rank.expect(SENDER, &[vec![SMALL], vec![item; taken.load(SeqCst) + 1]].concat());
        }
        rank.finish();
    });
}

pub fn an_idle_endpoint_can_sleep<C: Component>() {
    run::<C>(2, |mut rank| {
        let items = medley(rank.limits(rank.other()), 2000);
        rank.send(rank.other(), &items);
        rank.expect(rank.other(), &items);
        rank.drain();
        rank.meet();
        // A stale wake-up or two may be left from the traffic, but they must run out.
        let slept = (0..10).any(|_| {
            arm(&mut rank);
            let woken = rank.is_woken(Duration::from_millis(10));
            rank.endpoint.disarm();
            rank.poll();
            !woken
        });
        assert!(slept, "the descriptor stays readable with nothing to do");
        rank.meet();
        rank.finish();
    });
}

/// From the first contact on.
pub fn no_poll_is_needed_while_it_is_quiet<C: Component>() {
    const COUNT: usize = 2000;
    run::<C>(2, |mut rank| {
        if rank.me == SENDER {
            let items = medley(rank.limits(RECEIVER), COUNT);
            rank.send(RECEIVER, &items);
            rank.drain();
        }
        let mut deadline = Deadline::after(PATIENCE);
        while rank.me == RECEIVER && rank.ledger.arrived[SENDER.index()].len() < COUNT {
            assert!(!deadline.has_passed(), "it stays quiet with frames waiting");
            if !rank.endpoint.is_quiet() && rank.poll() {
                deadline = Deadline::after(PATIENCE);
            } else {
                std::thread::yield_now();
            }
        }
        rank.finish();
    });
}

/// The sender closes with as much queued as it can, with a frame unread, and is then gone.
pub fn closing_delivers_everything<C: Component>() {
    let taken = AtomicUsize::new(0);
    run::<C>(2, |mut rank| {
        let item = Item::Frame(777);
        greet(&mut rank);
        if rank.me == SENDER {
            taken.store(fill_up(&mut rank, item), SeqCst);
            rank.meet();
            rank.meet();
            rank.finish();
        } else {
            rank.meet();
            rank.send(SENDER, &[SMALL]);
            rank.meet();
            let items = [vec![SMALL], vec![item; taken.load(SeqCst)]].concat();
            rank.expect(SENDER, &items);
            assert_eq!(rank.finish()[SENDER.index()], items);
        }
    });
}

pub fn an_unused_endpoint_closes_alone<C: Component>() {
    run::<C>(2, |mut rank| {
        assert!(!rank.endpoint.has_unsent());
        rank.limits(rank.other());
        rank.meet();
        if rank.me == SENDER {
            rank.endpoint.close();
            rank.wait_until("the close", |rank| rank.endpoint.is_closed());
        }
        rank.meet();
    });
}

pub fn the_end_of_a_watched_peer_is_reported_and_told_from_its_leaving<C: Component>() {
    for (closes, class) in [(false, Class::ProcFailed), (true, Class::ProcAborted)] {
        run::<C>(2, |mut rank| {
            let other = rank.other();
            if rank.me == SENDER {
                rank.meet();
                rank.send(other, &[SMALL]);
                rank.drain();
                closes.then(|| rank.endpoint.close());
                return rank.drain();
            }
            rank.limits(other);
            rank.endpoint.watch(other);
            rank.endpoint.patrol(&mut rank.ledger);
            assert_eq!(rank.ledger.lost, []);
            rank.meet();
            let deadline = Deadline::after(PATIENCE);
            while rank.ledger.lost.is_empty() {
                assert!(!deadline.has_passed());
                rank.poll();
                rank.endpoint.patrol(&mut rank.ledger);
            }
            let lost = rank.ledger.lost.iter().map(|(peer, cause)| (*peer, cause.class()));
            assert_eq!(Vec::from_iter(lost), [(other, class)]);
            assert_eq!(rank.ledger.arrived[other.index()], [SMALL]);
        });
    }
}

pub fn abandoning_a_peer_delivers_its_last_frames_and_spares_the_others<C: Component>() {
    let (doomed, spared, judge) = (Process(0), Process(1), Process(2));
    run::<C>(3, |mut rank| {
        if rank.me == judge {
            rank.expect(doomed, &[SMALL]);
            rank.meet();
            rank.expect(spared, &[SMALL]);
            rank.meet();
            rank.meet();
            rank.endpoint.abandon(doomed, &mut rank.ledger);
            assert_eq!(rank.ledger.arrived[doomed.index()], [SMALL; 20]);
            rank.send(spared, &[SMALL]);
            rank.drain();
            rank.meet();
            return assert_eq!(rank.ledger.lost, []);
        }
        for turn in [doomed, spared] {
            rank.send(judge, &[SMALL][..usize::from(rank.me == turn)]);
            rank.drain();
            rank.meet();
        }
        rank.send(judge, &[SMALL; 19][..if rank.me == doomed { 19 } else { 0 }]);
        rank.drain();
        rank.meet();
        if rank.me == spared {
            rank.expect(judge, &[SMALL]);
        }
        rank.meet();
    });
}
