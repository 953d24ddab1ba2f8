//! Reduce-scatter by recursive halving, for short shares: `(log p + 1) α + nβ + nγ`. If `p` is not
//! a power of two, folding adds `α + nβ + nγ`.
//!
//! Halving in rank order leaves each share at the mirror image of its corner, so a last message
//! takes it home.

use crate::algorithm::hypercube::Hypercube;
use crate::plan::Plan;
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let (rank, own) = (shape.rank(), shape.source());
    let cube = Hypercube::new(shape.size(), 0);
    let mirror = cube.mirror(cube.corner_of(rank));
    let result = shape.output().slice(0, shape.edge(rank + 1) - shape.edge(rank));
    if let Some(mut partial) = cube.fold(plan, rank, own, |plan| plan.scratch(own.len)) {
        cube.halve(plan, rank, &mut partial, |corner| shape.edge(cube.ranks_at(corner).start));
        let owners = cube.ranks_at(mirror);
        let edge = |owner| shape.edge(owner) - shape.edge(owners.start);
        for owner in owners.clone() {
            let share = partial.value.between(edge(owner), edge(owner + 1));
            if owner == rank { plan.copy(share, result) } else { plan.send(owner, share) }
        }
    }
    if cube.rank_at(mirror) != rank {
        plan.receive(cube.rank_at(mirror), result);
    }
}
