//! A binomial tree over places `0..size` that closes up around those who are out.
//!
//! A member's parent is its nearest ancestor that is in. One with none answers to the lowest member
//! that is in, which is the root. A subtree's places are consecutive, so most edges stay on a host.

use std::collections::BTreeSet;

pub struct Tree<'a> {
    pub size: u32,
    pub out: &'a BTreeSet<u32>,
}

impl Tree<'_> {
    fn is_in(&self, place: &u32) -> bool {
        !self.out.contains(place)
    }

    /// `None` for the root.
    pub fn parent(&self, place: u32) -> Option<u32> {
        let above = |&place: &u32| place.checked_sub(1).map(|before| place & before);
        let mut ancestors = std::iter::successors(above(&place), above);
        ancestors.find(|it| self.is_in(it)).or_else(|| (0..place).find(|it| self.is_in(it)))
    }

    pub fn children(&self, place: u32) -> Vec<u32> {
        let mut open = Vec::from_iter(self.below(place));
        open.extend(self.parent(place).is_none().then_some(0));
        let mut children = Vec::new();
        while let Some(next) = open.pop() {
            if !self.is_in(&next) {
                open.extend(self.below(next));
            } else if next != place {
                children.push(next);
            }
        }
        children
    }

    fn below(&self, place: u32) -> impl Iterator<Item = u32> {
        (0..place.trailing_zeros()).map(move |bit| place | 1 << bit).filter(|&it| it < self.size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parents_and_children_agree_whoever_is_out() {
        let size = 11;
        for mask in 0..1u32 << size {
            let (out, live): (BTreeSet<u32>, _) = (0..size).partition(|it| mask >> it & 1 == 1);
            let tree = Tree { size, out: &out };
            for &place in &live {
                let mut children = tree.children(place);
                children.sort_unstable();
                let claimed = live.iter().copied().filter(|&it| tree.parent(it) == Some(place));
                assert_eq!(children, Vec::from_iter(claimed));
                assert_eq!(tree.parent(place).is_none(), live.first() == Some(&place));
            }
        }
    }
}
