//! A barrier and a short allreduce by the board, in one roll call.

use super::{end_phase, pieces, reading, share_of_slab, writing};
use crate::algorithm::hypercube::Combiner;
use crate::plan::Plan;
use crate::shape::Shape;

pub fn barrier(shape: &Shape, plan: &mut Plan) {
    end_phase(shape, plan);
}

/// Every rank reduces everything. The operands lie side by side, to take few lines and one page.
pub fn allreduce(shape: &Shape, plan: &mut Plan) {
    let (own, place) = (shape.source(), share_of_slab(shape));
    let combiner = Combiner::new(plan, shape.size(), place.min(own.len));
    for (start, len) in pieces(own.len, place) {
        plan.copy(own.slice(start, len), writing(shape, plan, 0).slice(shape.rank() * len, len));
        end_phase(shape, plan);
        let operand = |rank| reading(shape, plan, 0).slice(rank * len, len);
        let operands = Vec::from_iter((0..shape.size()).map(operand));
        combiner.combine(plan, &operands, shape.output().slice(start, len));
    }
}
