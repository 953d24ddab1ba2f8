//! Rabenseifner's allreduce, for long vectors: recursive halving and then doubling,
//! `2 log p α + 2nβ + nγ`. If `p` is not a power of two, folding adds `2α + 2nβ + nγ`.

use crate::algorithm::hypercube::{Half, Hypercube};
use crate::plan::Plan;
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let (rank, vector) = (shape.rank(), shape.output());
    let cube = Hypercube::new(shape.size(), 0);
    if let Some(mut partial) = cube.fold(plan, rank, shape.source(), |_| vector) {
        let halves =
            cube.halve(plan, rank, &mut partial, shape.even_edges(vector.len, cube.corners));
        partial.settle(plan);
        for Half { peer, kept, given, .. } in halves.into_iter().rev() {
            plan.send(peer, vector.between(kept.start, kept.end));
            plan.receive(peer, vector.between(given.start, given.end));
            plan.wait();
        }
    }
    cube.unfold(plan, rank, vector);
}
