//! Allgather round a ring, for long blocks: `(p - 1) α + nβ`, all of it between neighbours.

use crate::plan::Plan;
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let (rank, size) = (shape.rank(), shape.size());
    let behind = |distance| (rank + size - distance) % size;
    plan.copy(shape.input(), shape.output_block(rank));
    for distance in 1..size {
        plan.send((rank + 1) % size, shape.output_block(behind(distance - 1)));
        plan.receive(behind(1), shape.output_block(behind(distance)));
        plan.wait();
    }
}
