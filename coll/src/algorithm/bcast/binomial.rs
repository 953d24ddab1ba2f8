//! Broadcast down a binomial tree, for short messages or few ranks: `⌈log p⌉ (α + nβ)`.

use crate::algorithm::tree::Tree;
use crate::plan::{Plan, Region};
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    spread(shape, plan, shape.root(), shape.output());
}

pub fn spread(shape: &Shape, plan: &mut Plan, root: usize, data: Region) {
    let tree = Tree::new(shape.rank(), shape.size(), root);
    if let Some(parent) = tree.parent {
        plan.receive(parent, data);
    }
    plan.wait();
    for child in tree.children {
        plan.send(child.start, data);
    }
}
