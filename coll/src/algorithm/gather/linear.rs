//! Gather straight to the root, for long or unequal blocks, or few ranks: `(p - 1) α + nβ`.

use crate::plan::Plan;
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let root = shape.root();
    if !shape.is_root() {
        return plan.send(root, shape.input());
    }
    for peer in (0..shape.size()).filter(|&peer| peer != root) {
        plan.make_room();
        plan.receive(peer, shape.output_block(peer));
    }
    plan.copy(shape.input(), shape.output_block(root));
}
