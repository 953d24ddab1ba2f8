//! Rabenseifner's reduce, for long vectors: recursive halving and then a gather,
//! `2 log p α + 2nβ + nγ`. If `p` is not a power of two, folding adds `α + nβ + nγ`.

use crate::algorithm::hypercube::{Half, Hypercube};
use crate::plan::Plan;
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let (rank, own) = (shape.rank(), shape.source());
    let cube = Hypercube::new(shape.size(), shape.root());
    let mut vector = shape.output();
    let home = |plan: &mut Plan| {
        if !shape.is_root() {
            vector = plan.scratch(own.len);
        }
        vector
    };
    let Some(mut partial) = cube.fold(plan, rank, own, home) else { return };
    let halves = cube.halve(plan, rank, &mut partial, shape.even_edges(own.len, cube.corners));
    partial.settle(plan);

    let away = cube.corner_of(rank) ^ cube.corner_of(shape.root());
    for Half { dimension, peer, kept, given } in halves.into_iter().rev() {
        if away & dimension != 0 {
            plan.wait();
            return plan.send(peer, vector.between(kept.start, kept.end));
        }
        plan.receive(peer, vector.between(given.start, given.end));
    }
}
