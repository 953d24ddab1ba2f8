//! Gather up a binomial tree, for short equal blocks among many ranks: `⌈log p⌉ α + nβ`.

use crate::algorithm::tree::Tree;
use crate::plan::Plan;
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let rank = shape.rank();
    let tree = Tree::new(rank, shape.size(), shape.root());
    let gathered = match tree.parent {
        None => shape.output(),
        Some(parent) if tree.children.is_empty() => return plan.send(parent, shape.input()),
        Some(_) => plan.scratch(tree.span.len() * shape.key.input),
    };
    let edge = |rank: usize| (rank - tree.span.start) * (gathered.len / tree.span.len());
    for child in &tree.children {
        plan.receive(child.start, gathered.between(edge(child.start), edge(child.end)));
    }
    plan.copy(shape.input(), gathered.between(edge(rank), edge(rank + 1)));
    plan.wait();
    if let Some(parent) = tree.parent {
        plan.send(parent, gathered);
    }
}
