//! Relays against the executor, which they stand in for.

use base::Rank;
use datatype::{Basic, Kernel, Op, Plain};
use fastrand::Rng;

use super::case::Case;
use super::execution::{buffer_of, form};
use super::network::{Network, View};
use crate::shape::Family;
use crate::{Arrival, Cache, Call, Form, Lanes, Members, Operation, RELAY_BYTES, Site, Vectors};

const SITE: Site = Site { is_one_host: true, is_crowded: false, is_reproducible: false };

/// An allreduce of so many doubles, or a barrier if there are none.
#[derive(Clone, Copy)]
struct Task {
    count: usize,
    in_place: bool,
    kernel: Kernel,
}

/// Gives each rank's bits, and how many ranks' relays have come to the end.
fn run(
    caches: &mut [Cache],
    (case, task): (Case, Task),
    seed: u64,
    may_relay: bool,
) -> (Vec<Vec<u64>>, usize) {
    let (mut rng, mut network) = (Rng::with_seed(seed), Network::new(case, seed));
    // The sign of a zero shows the order of a maximum's operands, and rounding a sum's brackets.
    let mut number = || (rng.f64() - 0.5) * [0.0, 0.0, 1.0, 1e9][rng.usize(..4)];
    let mut data = Vec::from_iter((0..case.size).map(|_| {
        [(); 2].map(|()| Vec::from_iter(std::iter::repeat_with(&mut number).take(task.count)))
    }));
    let mut order = Vec::from_iter(0..case.size);
    rng.shuffle(&mut order);
    let alone = Members { rank: Rank(0), size: 1, remote_size: None };
    let nothing = |_| Cache::new(alone).prepare(Call::Barrier).unwrap();
    let (mut rests, mut stopped) = (Vec::from_iter((0..case.size).map(nothing)), Vec::new());
    for me in order {
        let [send, receive] = data[me].each_mut().map(|vector| buffer_of(vector));
        let (send, output) = ((!task.in_place).then_some(send), receive.as_plain().unwrap());
        let input = send.as_ref().map_or(output, |send| send.as_plain().unwrap());
        let vectors = (task.count != 0).then_some(Vectors { input, output, kernel: task.kernel });
        if may_relay && caches[me].relay(vectors, View(&mut network, me)) {
            continue;
        }
        let op = Operation::Predefined(task.kernel);
        let call = vectors.map_or(Call::Barrier, |_| Call::Allreduce { send, receive, op });
        let track = may_relay.then_some(View(&mut network, me));
        if let Some(rest) = caches[me].begin(call, Form::Blocking, || (SITE, None), track).unwrap()
        {
            rests[me] = rest;
            stopped.push(me);
        }
    }
    assert!(network.run(&mut rests, |_, _| unreachable!()).iter().all(Result::is_ok));
    let stops = rests.into_iter().enumerate().filter(|(me, _)| stopped.contains(me));
    stops.for_each(|(me, rest)| caches[me].recycle(rest));
    let bits = |[_, output]: &[Vec<f64>; 2]| output.iter().map(|each| each.to_bits()).collect();
    (data.iter().map(bits).collect(), case.size - stopped.len())
}

#[test]
fn a_relay_gives_the_bits_of_its_plan_wherever_it_stops_and_whichever_call_it_was_learnt_from() {
    let mut rng = Rng::with_seed(1);
    for size in 2..=17 {
        let case = form(Family::Allreduce, size)[0].1;
        let caches = || Vec::from_iter((0..size).map(|me| Cache::new(case.members(me))));
        let (mut relaying, mut planning, mut ends) = (caches(), caches(), 0);
        for seed in 0..300 {
            let kernel = Kernel::select([Op::Sum, Op::Max][rng.usize(..2)], Basic::Double).unwrap();
            let most = [2, RELAY_BYTES / 8][rng.usize(..2)];
            let task = Task { count: rng.usize(..=most), in_place: rng.bool(), kernel };
            let (bits, ended) = run(&mut relaying, (case, task), seed, true);
            assert_eq!(bits, run(&mut planning, (case, task), seed, false).0, "{size}, {seed}");
            ends += ended;
        }
        assert!(size > 4 || ends > 50, "only {ends} of {size} ranks' relays came to the end");
        assert!(relaying.iter().all(Cache::has_both_relays), "{size} ranks");
    }
}

/// Notes whose messages are said to cross.
impl Lanes for &mut Vec<Rank> {
    fn send(&mut self, _: Rank, _: Plain) -> bool {
        true
    }

    fn receive(&mut self, arrival: Arrival, _: usize, _: impl FnOnce(Plain)) -> bool {
        self.extend(arrival.is_crossing.then_some(arrival.from));
        true
    }
}

#[test]
fn only_messages_that_two_ranks_swap_are_said_to_cross() {
    let kernel = Kernel::select(Op::Sum, Basic::Double).unwrap();
    let mut vector = vec![0.0];
    let plain = buffer_of(&mut vector).as_plain().unwrap();
    // Ranks, doubles, and how many pairs swap.
    for (size, count, swaps) in [(2, 0, 1), (3, 0, 0), (4, 0, 2), (2, 1, 1), (3, 1, 1), (4, 1, 4)] {
        let case = form(Family::Allreduce, size)[0].1;
        let mut caches = Vec::from_iter((0..size).map(|me| Cache::new(case.members(me))));
        run(&mut caches, (case, Task { count, in_place: true, kernel }), 0, true);
        let vectors = (count != 0).then_some(Vectors { input: plain, output: plain, kernel });
        let mut pairs = Vec::new();
        for (me, cache) in caches.iter_mut().enumerate() {
            let mut peers = Vec::new();
            assert!(cache.relay(vectors, &mut peers));
            pairs.extend(peers.iter().map(|peer| (me, peer.0 as usize)));
        }
        assert_eq!(pairs.len(), 2 * swaps, "{size} ranks, {count} doubles");
        assert!(pairs.iter().all(|&(a, b)| pairs.contains(&(b, a))), "{pairs:?}");
    }
}
