//! Allgather by dissemination, for short blocks: `⌈log p⌉ α + nβ`.
//!
//! This is Bruck's algorithm with every block in its final place. A run of blocks that wraps past
//! the last rank goes as two messages, which saves rotating the whole result.

use crate::algorithm::powers_below;
use crate::plan::{Plan, Region};
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let (rank, size) = (shape.rank(), shape.size());
    let edge = |peer| shape.edge(peer);
    if !shape.key.varying {
        plan.copy(shape.input(), shape.output_block(rank));
        return circulate(shape, plan, shape.output(), edge, None);
    }
    let packed = plan.scratch(edge(size));
    let block = |peer| packed.between(edge(peer), edge(peer + 1));
    plan.copy(
        if shape.key.in_place { shape.output_block(rank) } else { shape.input() },
        block(rank),
    );
    circulate(shape, plan, packed, edge, None);
    for peer in (0..size).filter(|&peer| peer != rank || !shape.key.in_place) {
        plan.copy(block(peer), shape.output_block(peer));
    }
}

/// Completes `data`, of which each rank has the piece that `edge` gives it. Nothing is sent to
/// `complete`, a rank that has it all and whose copy must not be written.
pub fn circulate(
    shape: &Shape,
    plan: &mut Plan,
    data: Region,
    edge: impl Fn(usize) -> usize,
    complete: Option<usize>,
) {
    let (rank, size) = (shape.rank(), shape.size());
    for distance in powers_below(size) {
        let pieces_from = |first: usize| {
            let end = first + distance.min(size - distance);
            [
                data.between(edge(first), edge(end.min(size))),
                data.between(0, edge(end.saturating_sub(size))),
            ]
        };
        let (to, from) = ((rank + size - distance) % size, (rank + distance) % size);
        if complete != Some(to) {
            pieces_from(rank).into_iter().for_each(|run| plan.send(to, run));
        }
        if complete != Some(rank) {
            pieces_from(from).into_iter().for_each(|run| plan.receive(from, run));
        }
        plan.wait();
    }
}
