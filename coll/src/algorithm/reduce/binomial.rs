//! Reduce up a binomial tree, for short vectors or few ranks: `⌈log p⌉ (α + nβ + nγ)`.

use crate::algorithm::accumulator::Accumulator;
use crate::algorithm::tree::Tree;
use crate::plan::{Plan, Region};
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let home = shape.is_root().then(|| shape.output());
    let result = collect(shape, plan, shape.root(), shape.source(), home);
    if let Some(home) = home {
        plan.copy(result, home);
    }
}

/// Reduces every rank's `own`, working in `home` if there is one. On `root` it returns where the
/// result is.
pub fn collect(
    shape: &Shape,
    plan: &mut Plan,
    root: usize,
    own: Region,
    home: Option<Region>,
) -> Region {
    let rank = shape.rank();
    let tree = Tree::new(rank, shape.size(), root);
    let home =
        if tree.children.is_empty() { own } else { home.unwrap_or_else(|| plan.scratch(own.len)) };
    let mut partial = Accumulator::new(own, home);
    for child in tree.children.iter().rev() {
        partial.absorb(plan, child.start, child.start < rank);
    }
    if let Some(parent) = tree.parent {
        plan.send(parent, partial.value);
        plan.wait();
    }
    partial.value
}
