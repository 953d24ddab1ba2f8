//! Allgather by sending to everyone at once, for few ranks: `(p - 1) α + nβ` in a single round.

use crate::algorithm::alltoall::pairwise::exchange;
use crate::plan::Plan;
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let home = shape.output_block(shape.rank());
    let own = if shape.key.in_place { home } else { shape.input() };
    exchange(shape, plan, |_| own);
    plan.copy(own, home);
}
