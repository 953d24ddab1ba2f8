//! Scan by recursive doubling, for short vectors: `⌈log p⌉ (α + nβ + nγ)`.
//!
//! An exclusive scan first moves every vector up one rank, and then scans without rank 0.

use crate::algorithm::accumulator::Accumulator;
use crate::algorithm::powers_below;
use crate::plan::Plan;
use crate::shape::{Family, Shape};

pub fn build(shape: &Shape, plan: &mut Plan) {
    let (rank, size) = (shape.rank(), shape.size());
    let mut partial = Accumulator::new(shape.source(), shape.output());
    let first = usize::from(shape.key.family == Family::Exscan);
    if first == 1 {
        if rank + 1 < size {
            plan.send(rank + 1, partial.value);
        }
        if rank == 0 {
            return;
        }
        let landing = partial.landing(plan);
        plan.receive(rank - 1, landing);
        plan.wait();
        plan.copy(landing, shape.output());
        partial.value = shape.output();
    }
    for distance in powers_below(size - first) {
        if rank + distance < size {
            plan.send(rank + distance, partial.value);
        }
        if rank >= first + distance {
            partial.absorb(plan, rank - distance, true);
        }
    }
    partial.settle(plan);
}
