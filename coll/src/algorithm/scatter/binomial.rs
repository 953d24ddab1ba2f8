//! Scatter down a binomial tree, for short equal blocks among many ranks: `⌈log p⌉ α + nβ`.

use crate::algorithm::tree::Tree;
use crate::plan::Plan;
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let rank = shape.rank();
    let tree = Tree::new(rank, shape.size(), shape.root());
    let blocks = match tree.parent {
        None => shape.input(),
        Some(parent) if tree.children.is_empty() => return plan.receive(parent, shape.output()),
        Some(parent) => {
            let blocks = plan.scratch(tree.span.len() * shape.key.output);
            plan.receive(parent, blocks);
            plan.wait();
            blocks
        }
    };
    let edge = |rank: usize| (rank - tree.span.start) * (blocks.len / tree.span.len());
    for child in &tree.children {
        plan.send(child.start, blocks.between(edge(child.start), edge(child.end)));
    }
    if !shape.key.in_place {
        plan.copy(blocks.between(edge(rank), edge(rank + 1)), shape.output());
    }
}
