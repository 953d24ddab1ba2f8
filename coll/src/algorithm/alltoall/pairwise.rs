//! All-to-all by direct messages, for long or unequal blocks, or few ranks: `(p - 1) α + nβ`.
//!
//! At each distance every rank has a different target, so none is a hot spot. Both ends of a
//! message put it in the same window of distances.

use crate::plan::{Plan, Region, WINDOW};
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    exchange(shape, plan, |peer| shape.input_block(peer));
    plan.copy(shape.input_block(shape.rank()), shape.output_block(shape.rank()));
}

/// Fills the output blocks of all other ranks. The last window is left outstanding.
pub fn exchange(shape: &Shape, plan: &mut Plan, block_for: impl Fn(usize) -> Region) {
    let (rank, size) = (shape.rank(), shape.size());
    for first in (1..size).step_by(WINDOW / 2) {
        let distances = first..size.min(first + WINDOW / 2);
        plan.wait();
        for to in distances.clone().map(|distance| (rank + distance) % size) {
            plan.send(to, block_for(to));
        }
        for from in distances.map(|distance| (rank + size - distance) % size) {
            plan.receive(from, shape.output_block(from));
        }
    }
}
