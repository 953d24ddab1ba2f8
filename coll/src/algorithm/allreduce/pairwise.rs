//! Allreduce as a pairwise reduce-scatter and an allgather, for long vectors when `p` is not a
//! power of two: `(p - 1 + ⌈log p⌉) α + 2nβ + nγ`.

use crate::algorithm::allgather::dissemination::circulate;
use crate::algorithm::reduce_scatter::pairwise::reduce_share;
use crate::plan::Plan;
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let (rank, vector) = (shape.rank(), shape.output());
    let edge = shape.even_edges(vector.len, shape.size());
    reduce_share(shape, plan, edge, vector.between(edge(rank), edge(rank + 1)));
    circulate(shape, plan, vector, edge, None);
}
