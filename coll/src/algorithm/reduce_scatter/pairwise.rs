//! Reduce-scatter by direct messages, for long shares or few ranks: `(p - 1) α + nβ + nγ`.
//!
//! Contributions arrive from ever lower ranks, and then from the highest downwards. Keeping the
//! two runs apart until the end preserves rank order.

use crate::algorithm::accumulator::Accumulator;
use crate::plan::{Plan, Region};
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let rank = shape.rank();
    let result = shape.output().slice(0, shape.edge(rank + 1) - shape.edge(rank));
    // In place, the result goes where the shares of other ranks wait to be sent.
    let displaces = shape.key.in_place && shape.edge(rank) > 0;
    let home = if displaces { plan.scratch(result.len) } else { result };
    reduce_share(shape, plan, |peer| shape.edge(peer), home);
    plan.copy(home, result);
}

/// Leaves in `home` the reduction of this rank's share of the source, as `edge` cuts it.
pub fn reduce_share(shape: &Shape, plan: &mut Plan, edge: impl Fn(usize) -> usize, home: Region) {
    let (rank, size) = (shape.rank(), shape.size());
    let share = |peer| shape.source().between(edge(peer), edge(peer + 1));
    let mut low = Accumulator::new(share(rank), home);
    let mut high: Option<Accumulator> = None;
    for distance in 1..size {
        let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
        plan.send(to, share(to));
        if from < rank {
            low.absorb(plan, from, true);
        } else if let Some(high) = &mut high {
            high.absorb(plan, from, true);
        } else {
            let landing = low.landing(plan);
            plan.receive(from, landing);
            plan.wait();
            high = Some(Accumulator::new(landing, landing));
        }
    }
    match high {
        Some(high) => plan.reduce(low.value, high.value, home),
        None => low.settle(plan),
    }
}
