//! Allgather and all-to-all by the board. In each phase a rank writes a piece of all that it has
//! to give, and reads a piece from every other.

use super::{end_phase, pieces, reading, share_of_slab, writing};
use crate::plan::{Plan, Region};
use crate::shape::Shape;

/// `p` copies of a block for each rank, where messages take `2p - 1`.
pub fn allgather(shape: &Shape, plan: &mut Plan) {
    let own = shape.output_block(shape.rank());
    let given = if shape.key.in_place { own } else { shape.input() };
    for (start, len) in at_least_one(given.len, shape.slab_bytes) {
        plan.copy(given.slice(start, len), writing(shape, plan, shape.rank()).slice(0, len));
        plan.copy(given.slice(start, len), clipped(own, start, len));
        end_phase(shape, plan);
        collect(shape, plan, (start, len), |plan, peer| reading(shape, plan, peer));
    }
}

/// As many copies as messages take, but through memory that stays in the caches.
///
/// Two ranks swap their slots each time that a half comes round. So each writes where it has last
/// read, and has no lines to take back from another core.
pub fn alltoall(shape: &Shape, plan: &mut Plan) {
    let (rank, share) = (shape.rank(), share_of_slab(shape));
    let block_bytes = shape.source().len / shape.size();
    for (phase, (start, len)) in at_least_one(block_bytes, share).enumerate() {
        let is_swapped = (usize::from(shape.key.turn) + phase) & 2 != 0;
        let slot =
            |slab: fn(&Shape, &Plan, usize) -> Region, plan: &Plan, from: usize, to: usize| {
                let (owner, other) = if is_swapped { (to, from) } else { (from, to) };
                slab(shape, plan, owner).slice(other * share, len)
            };
        for peer in 0..shape.size() {
            let place = match peer == rank {
                true => clipped(shape.output_block(rank), start, len),
                false => slot(writing, plan, rank, peer),
            };
            plan.copy(shape.source().slice(peer * block_bytes + start, len), place);
        }
        end_phase(shape, plan);
        collect(shape, plan, (start, len), |plan, peer| slot(reading, plan, peer, rank));
    }
}

/// A rank that gives nothing must still learn whether the others do.
fn at_least_one(len: usize, each: usize) -> impl Iterator<Item = (usize, usize)> {
    pieces(len, each).chain((len == 0).then_some((0, 0)))
}

/// Reads a piece of each other rank's block, from the start of its `place`.
fn collect(
    shape: &Shape,
    plan: &mut Plan,
    (start, len): (usize, usize),
    place: impl Fn(&Plan, usize) -> Region,
) {
    for peer in (1..shape.size()).map(|distance| (shape.rank() + distance) % shape.size()) {
        let piece = place(plan, peer).slice(0, len);
        plan.copy(piece, clipped(shape.output_block(peer), start, len));
    }
}

/// A copy into too little room is then an error, as a message would be.
fn clipped(block: Region, start: usize, len: usize) -> Region {
    block.between(start.min(block.len), (start + len).min(block.len))
}
