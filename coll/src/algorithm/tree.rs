//! A binomial tree, for any root, whose subtrees are runs of consecutive ranks.
//!
//! The ranks are split at a power of two, again and again. At each split the part without the
//! current owner goes to its lowest rank. The splits do not depend on the root, so neither does
//! the order of a reduction, and gathered blocks need no rotation.

use std::ops::Range;

pub(super) struct Tree {
    pub parent: Option<usize>,
    /// This rank and all below it.
    pub span: Range<usize>,
    /// The span of each child, which is its first rank; the farthest comes first.
    pub children: Vec<Range<usize>>,
}

impl Tree {
    pub fn new(rank: usize, size: usize, root: usize) -> Tree {
        let mut tree = Tree { parent: None, span: 0..size, children: Vec::new() };
        let (mut ranks, mut owner) = (0..size, root);
        while ranks.len() > 1 {
            let middle = ranks.start + ranks.len().next_power_of_two() / 2;
            let (low, high) = (ranks.start..middle, middle..ranks.end);
            let (kept, given) = if owner < middle { (low, high) } else { (high, low) };
            if rank == owner {
                tree.children.push(given.clone());
            } else if rank == given.start {
                (tree.parent, tree.span) = (Some(owner), given.clone());
            }
            (owner, ranks) =
                if given.contains(&rank) { (given.start, given) } else { (owner, kept) };
        }
        tree
    }
}
