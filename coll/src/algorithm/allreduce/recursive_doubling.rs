//! Allreduce by recursive doubling, for short vectors: `log p (α + nβ + nγ)`, and two more
//! messages if `p` is not a power of two.
//!
//! Both ranks of an exchange put the operands in the same order, so they get the same bits.

use crate::algorithm::hypercube::Hypercube;
use crate::algorithm::powers_below;
use crate::plan::Plan;
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let rank = shape.rank();
    let cube = Hypercube::new(shape.size(), 0);
    if let Some(mut partial) = cube.fold(plan, rank, shape.source(), |_| shape.output()) {
        for dimension in powers_below(cube.corners) {
            let peer = cube.rank_at(cube.corner_of(rank) ^ dimension);
            plan.send(peer, partial.value);
            partial.absorb(plan, peer, peer < rank);
        }
        partial.settle(plan);
    }
    cube.unfold(plan, rank, shape.output());
}
