//! Scatter straight from the root, for long or unequal blocks, or few ranks: `(p - 1) α + nβ`.

use crate::plan::Plan;
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let root = shape.root();
    if !shape.is_root() {
        return plan.receive(root, shape.output());
    }
    for peer in (0..shape.size()).filter(|&peer| peer != root) {
        plan.make_room();
        plan.send(peer, shape.input_block(peer));
    }
    if !shape.key.in_place {
        plan.copy(shape.input_block(root), shape.output());
    }
}
