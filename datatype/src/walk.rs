//! Cuts a range of packed bytes out of a layout.
//!
//! The stack is explicit, so any depth is safe. Finding the start costs a division or a binary
//! search for each level.

use smallvec::SmallVec;

use crate::layout::{Layout, Part, Shape};

/// Some whole children of one node.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    pub origin: isize,
    pub children: Children<'a>,
    /// No child is deeper than this.
    depth: usize,
}

#[derive(Clone, Copy)]
pub(crate) enum Children<'a> {
    Strided { count: usize, stride: isize, item: &'a Layout },
    Indexed { offsets: &'a [isize], item: &'a Layout },
    Mixed(&'a [Part]),
}

impl<'a> Children<'a> {
    #[inline]
    pub fn of(shape: &'a Shape) -> Self {
        match *shape {
            Shape::Strided { count, stride, ref item } => Children::Strided { count, stride, item },
            Shape::Indexed { ref offsets, ref item } => Children::Indexed { offsets, item },
            Shape::Mixed(ref parts) => Children::Mixed(parts),
        }
    }
}

impl<'a> Row<'a> {
    pub fn repeating(item: &'a Layout, count: usize, stride: isize) -> Self {
        Row { origin: 0, children: Children::Strided { count, stride, item }, depth: item.depth() }
    }

    pub fn size(&self) -> usize {
        match self.children {
            Children::Strided { count, item, .. } => count * item.size,
            Children::Indexed { offsets, item } => offsets.len() * item.size,
            Children::Mixed([]) => 0,
            Children::Mixed([first, .., last] | [first @ last]) => {
                last.start + last.layout.size - first.start
            }
        }
    }

    /// How many children lie wholly within the first `bytes`.
    fn within(&self, bytes: usize) -> usize {
        match self.children {
            Children::Strided { count, item, .. } => count.min(bytes / item.size),
            Children::Indexed { offsets, item } => offsets.len().min(bytes / item.size),
            Children::Mixed(parts) => {
                parts.partition_point(|p| p.start + p.layout.size - parts[0].start <= bytes)
            }
        }
    }

    /// Removes the first `n` children and returns them.
    fn take(&mut self, n: usize) -> Row<'a> {
        let origin = self.origin;
        let children = match &mut self.children {
            Children::Strided { count, stride, item } => {
                *count -= n;
                self.origin = origin.wrapping_add(stride.wrapping_mul(n as isize));
                Children::Strided { count: n, stride: *stride, item }
            }
            Children::Indexed { offsets, item } => {
                let taken;
                (taken, *offsets) = offsets.split_at(n);
                Children::Indexed { offsets: taken, item }
            }
            Children::Mixed(parts) => {
                let taken;
                (taken, *parts) = parts.split_at(n);
                Children::Mixed(taken)
            }
        };
        Row { origin, children, depth: self.depth }
    }

    /// The children that have just the `len` bytes after `skip`, if only strides lead to them and
    /// they are shallower than `below`. The pieces of a vector of numbers then need no [`Walk`].
    #[inline(always)]
    pub fn by_strides(mut self, mut skip: usize, len: usize, below: usize) -> Option<Row<'a>> {
        loop {
            let Children::Strided { stride, item, .. } = self.children else { return None };
            let index = skip.checked_div(item.size)?;
            let origin = self.origin.wrapping_add(stride.wrapping_mul(index as isize));
            skip %= item.size;
            if skip == 0 && len.is_multiple_of(item.size) {
                let children = Children::Strided { count: len / item.size, stride, item };
                return (self.depth < below).then_some(Row { origin, children, ..self });
            }
            let node = item.node.as_ref().filter(|_| skip + len <= item.size)?;
            let (origin, children) = (origin.wrapping_add(item.offset), Children::of(&node.shape));
            self = Row { origin, children, depth: item.depth() - 1 };
        }
    }

    /// The first child, and the place that its own offset counts from.
    fn first(&self) -> (isize, &'a Layout) {
        match self.children {
            Children::Strided { item, .. } => (self.origin, item),
            Children::Indexed { offsets, item } => (self.origin.wrapping_add(offsets[0]), item),
            Children::Mixed(parts) => (self.origin, &parts[0].layout),
        }
    }
}

/// Bytes that are contiguous in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// From the start of the buffer.
    pub offset: isize,
    pub len: usize,
}

pub(crate) enum Piece<'a> {
    Run(Run),
    Row(Row<'a>),
}

pub(crate) struct Walk<'a> {
    /// No row here is empty.
    stack: SmallVec<[Row<'a>; 6]>,
    skip: usize,
    left: usize,
    /// Rows shallower than this are handed out whole; the rest are taken apart.
    whole_below: usize,
}

impl<'a> Walk<'a> {
    /// `row` holds at least `skip + len` bytes.
    pub fn new(row: Row<'a>, skip: usize, len: usize, whole_below: usize) -> Self {
        let mut stack = SmallVec::new();
        stack.push(row);
        Walk { stack, skip, left: len, whole_below }
    }
}

impl<'a> Iterator for Walk<'a> {
    type Item = Piece<'a>;

    #[inline]
    fn next(&mut self) -> Option<Piece<'a>> {
        while self.left > 0 {
            let row = self.stack.last_mut()?;
            if self.skip > 0 {
                self.skip -= row.take(row.within(self.skip)).size();
            }
            let may_be_whole = self.skip == 0 && row.depth < self.whole_below;
            let whole = if may_be_whole { row.within(self.left) } else { 0 };
            let taken = row.take(whole.max(1));
            if row.size() == 0 {
                self.stack.pop();
            }
            if whole > 0 {
                self.left -= taken.size();
                return Some(Piece::Row(taken));
            }
            let (origin, child) = taken.first();
            let origin = origin.wrapping_add(child.offset);
            let Some(node) = &child.node else {
                let skip = std::mem::take(&mut self.skip);
                let len = self.left.min(child.size - skip);
                self.left -= len;
                return Some(Piece::Run(Run { offset: origin.wrapping_add_unsigned(skip), len }));
            };
            let children = Children::of(&node.shape);
            self.stack.push(Row { origin, children, depth: child.depth() - 1 });
        }
        None
    }
}

/// The contiguous runs of some items in type-map order, each as long as it can be.
pub struct Runs<'a> {
    walk: Walk<'a>,
    held: Option<Run>,
}

impl<'a> Runs<'a> {
    pub(crate) fn new(row: Row<'a>, skip: usize) -> Self {
        let len = row.size().saturating_sub(skip);
        match row.children {
            Children::Strided { stride, item, .. }
                if item.node.is_none() && stride == item.size as isize && len > 0 =>
            {
                let all = Run { offset: item.offset.wrapping_add_unsigned(skip), len };
                Runs { walk: Walk::new(row, 0, 0, 0), held: Some(all) }
            }
            _ => Runs { walk: Walk::new(row, skip, len, 0), held: None },
        }
    }
}

impl Iterator for Runs<'_> {
    type Item = Run;

    fn next(&mut self) -> Option<Run> {
        while let Some(Piece::Run(run)) = self.walk.next() {
            match &mut self.held {
                Some(held) if held.offset.wrapping_add_unsigned(held.len) == run.offset => {
                    held.len += run.len;
                }
                Some(held) => return Some(std::mem::replace(held, run)),
                None => self.held = Some(run),
            }
        }
        self.held.take()
    }
}
