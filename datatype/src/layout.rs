//! Where the bytes of a type map are, in a normal form that forgets how it was constructed.
//!
//! No node is empty or has a single child, and a repetition costs the same memory at any count.
//! Offsets wrap: the constructors have checked that the sums, which are real displacements, fit.

use std::sync::Arc;

#[derive(Clone, Default)]
pub(crate) struct Layout {
    pub offset: isize,
    /// Packed bytes.
    pub size: usize,
    /// `None` is one block of `size` bytes.
    pub node: Option<Arc<Node>>,
}

pub(crate) struct Node {
    /// Nodes on the longest path down from here, this one included.
    depth: usize,
    pub shape: Shape,
}

pub(crate) enum Shape {
    Strided { count: usize, stride: isize, item: Layout },
    Indexed { offsets: Box<[isize]>, item: Layout },
    Mixed(Vec<Part>),
}

pub(crate) struct Part {
    /// Packed bytes in the parts before this one.
    pub start: usize,
    pub layout: Layout,
}

impl Layout {
    pub fn block(size: usize) -> Layout {
        Layout { offset: 0, size, node: None }
    }

    pub fn depth(&self) -> usize {
        self.node.as_ref().map_or(0, |node| node.depth)
    }

    pub fn shift(mut self, by: isize) -> Layout {
        self.offset = self.offset.wrapping_add(by);
        self
    }

    pub fn repeat(&self, count: usize, stride: isize) -> Layout {
        let (offset, size) = (self.offset, self.size * count);
        if size == 0 {
            return Layout::default();
        }
        let shape = match self.node.as_deref().map(|node| &node.shape) {
            _ if count == 1 => return self.clone(),
            None if stride == self.size as isize => return Layout::block(size).shift(offset),
            Some(Shape::Strided { count: inner, stride: step, item })
                if step.checked_mul(*inner as isize) == Some(stride) =>
            {
                Shape::Strided { count: count * inner, stride: *step, item: item.clone() }
            }
            _ => Shape::Strided { count, stride, item: Layout { offset: 0, ..self.clone() } },
        };
        Layout::of(shape, size).shift(offset)
    }

    pub fn concat(mut parts: Vec<Layout>) -> Layout {
        parts.retain(|part| part.size > 0);
        // Merging a few neighbours among equal blocks would cost them their fixed-size kernel.
        let seams = parts.windows(2).filter(|pair| pair[0].runs_into(&pair[1])).count();
        if 2 * seams >= parts.len() || !all_alike(&parts) {
            parts.dedup_by(|next, last| {
                let merge = last.runs_into(next);
                last.size += if merge { next.size } else { 0 };
                merge
            });
        }
        if parts.len() < 2 {
            return parts.pop().unwrap_or_default();
        }
        if !all_alike(&parts) {
            let mut size = 0;
            let parts = parts.into_iter().map(|layout| {
                size += layout.size;
                Part { start: size - layout.size, layout }
            });
            return Layout::of(Shape::Mixed(parts.collect()), size);
        }
        let step = |pair: &[Layout]| pair[1].offset.wrapping_sub(pair[0].offset);
        if parts.windows(2).all(|pair| step(pair) == step(&parts)) {
            return parts[0].repeat(parts.len(), step(&parts));
        }
        let item = Layout { offset: 0, ..parts[0].clone() };
        let size = item.size * parts.len();
        Layout::of(Shape::Indexed { offsets: parts.iter().map(|p| p.offset).collect(), item }, size)
    }

    fn of(shape: Shape, size: usize) -> Layout {
        let below = match &shape {
            Shape::Strided { item, .. } | Shape::Indexed { item, .. } => item.depth(),
            Shape::Mixed(parts) => parts.iter().map(|p| p.layout.depth()).max().unwrap_or(0),
        };
        Layout { offset: 0, size, node: Some(Arc::new(Node { depth: below + 1, shape })) }
    }

    fn runs_into(&self, next: &Layout) -> bool {
        let blocks = self.node.is_none() && next.node.is_none();
        blocks && self.offset.wrapping_add_unsigned(self.size) == next.offset
    }
}

/// Whether the parts differ only in their offsets.
fn all_alike(parts: &[Layout]) -> bool {
    let identity = |part: &Layout| (part.size, part.node.as_ref().map(Arc::as_ptr));
    parts.windows(2).all(|pair| identity(&pair[0]) == identity(&pair[1]))
}

impl Node {
    fn release(&mut self, orphans: &mut Vec<Node>) {
        let mut adopt =
            |child: &mut Layout| orphans.extend(child.node.take().and_then(Arc::into_inner));
        match &mut self.shape {
            Shape::Strided { item, .. } | Shape::Indexed { item, .. } => adopt(item),
            Shape::Mixed(parts) => parts.iter_mut().for_each(|part| adopt(&mut part.layout)),
        }
    }
}

/// A loop, because the user chooses the depth.
impl Drop for Node {
    fn drop(&mut self) {
        let mut orphans = Vec::new();
        self.release(&mut orphans);
        while let Some(mut orphan) = orphans.pop() {
            orphan.release(&mut orphans);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blocks(size: usize, offsets: &[isize]) -> Layout {
        Layout::concat(offsets.iter().map(|&offset| Layout::block(size).shift(offset)).collect())
    }

    #[test]
    fn adjacent_blocks_become_one() {
        for layout in [blocks(4, &[8, 12, 16]), Layout::block(4).shift(8).repeat(3, 4)] {
            assert_eq!((layout.offset, layout.size, layout.depth()), (8, 12, 0));
        }
    }

    #[test]
    fn a_vector_that_continues_a_vector_collapses() {
        let layout = Layout::block(4).repeat(3, 8).repeat(5, 24);
        assert_eq!(layout.depth(), 1);
        assert!(matches!(layout.node.unwrap().shape, Shape::Strided { count: 15, stride: 8, .. }));
    }

    #[test]
    fn evenly_spaced_blocks_become_a_vector() {
        let shape = &blocks(4, &[40, 30, 20]).node.unwrap().shape;
        assert!(matches!(shape, Shape::Strided { count: 3, stride: -10, .. }));
    }

    #[test]
    fn scattered_equal_blocks_stay_equal_when_a_few_touch() {
        let shape = &blocks(4, &[0, 4, 20, 50, 90]).node.unwrap().shape;
        assert!(matches!(shape, Shape::Indexed { item: Layout { size: 4, .. }, .. }));
    }
}
