//! The neighbourhood collectives, by one message for each edge: `dα + nβ` at degree `d`.
//!
//! Every rank posts its edges in one order that all share, so the earliest unfinished edge is
//! posted at both ends wherever the windows fall. Repeated edges pair up in the order of the lists.

use crate::plan::{Area, Plan, Region};
use crate::shape::{Family, NOBODY, Shape};

pub fn build(shape: &Shape, plan: &mut Plan) {
    let (rank, size) = (shape.rank(), shape.size());
    let (sources, destinations) = shape.list[1..].split_at(shape.list[0]);
    // In a periodic dimension of size 1 or 2 both neighbours are one rank. What it sends first,
    // downwards, must arrive in the second block, from above.
    let flip = usize::from(shape.key.family == Family::Cartesian);
    let incoming = (0..sources.len()).map(|index| {
        (sources[index ^ flip], rank, Region::all_of(Area::OutputBlock((index ^ flip) as u32)))
    });
    let outgoing = (0..destinations.len())
        .map(|index| (rank, destinations[index], Region::all_of(Area::InputBlock(index as u32))));

    let mut edges: Vec<_> = outgoing.clone().chain(incoming.clone()).collect();
    edges.retain(|&(from, to, _)| from != to && from != NOBODY && to != NOBODY);
    edges.sort_by_key(|&(from, to, _)| ((to + size - from) % size, from));
    for (from, to, block) in edges {
        plan.make_room();
        if from == rank { plan.send(to, block) } else { plan.receive(from, block) }
    }

    let own = |(from, to, block)| (from == to).then_some(block);
    for (from, to) in outgoing.filter_map(own).zip(incoming.filter_map(own)) {
        plan.copy(from, to);
    }
}
