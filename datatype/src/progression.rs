//! Whether the blocks of a type map come in the order of their addresses, as a file's must.

use crate::datatype::Datatype;
use crate::layout::Shape;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progression {
    /// No block starts before the end of the one before it.
    Ascending,
    /// Some do, but none before its start.
    Overlapping,
    Backward,
}

impl Datatype {
    /// Its cost does not grow with the count of a vector.
    pub fn progression(&self) -> Progression {
        let (mut verdict, mut last) = (Progression::Ascending, isize::MIN..isize::MIN);
        // A layout, the place that its offset counts from, and how many children have been seen.
        let mut stack = vec![(&self.0.layout, 0isize, 0)];
        while let Some((layout, origin, seen)) = stack.pop() {
            let start = origin.wrapping_add(layout.offset);
            let child = match layout.node.as_deref().map(|node| &node.shape) {
                None if start < last.start => return Progression::Backward,
                None => {
                    if start < last.end {
                        verdict = Progression::Overlapping;
                    }
                    last = start..start.wrapping_add_unsigned(layout.size);
                    None
                }
                // The step from the first to the second stands for all the steps.
                Some(&Shape::Strided { count, stride, ref item }) => {
                    let nth = [0, 1, count - 1][..count.min(3)].get(seen).copied();
                    nth.map(|nth| (item, stride.wrapping_mul(nth as isize)))
                }
                Some(Shape::Indexed { offsets, item }) => offsets.get(seen).map(|&at| (item, at)),
                Some(Shape::Mixed(parts)) => parts.get(seen).map(|part| (&part.layout, 0)),
            };
            if let Some((child, offset)) = child {
                stack.extend([(layout, origin, seen + 1), (child, start.wrapping_add(offset), 0)]);
            }
        }
        verdict
    }
}
