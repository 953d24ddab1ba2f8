//! The items of an access, in the form in which the file stores them.
//!
//! Data that needs converting is staged whole, before a write begins or until a read has ended.
//! So the program's functions never run while a file is locked.

use base::{Result, error, fail};
use datatype::{Basic, Buffer, Datatype};

use crate::{Batch, Conversion, Direction, Items, Representation};

/// Elements are converted this many at a time, or up to twice as many.
const BATCH_ELEMENTS: usize = 1 << 16;

/// Elements of one type, and where they start in each form.
#[derive(Clone, Copy)]
struct Segment {
    basic: Basic,
    count: usize,
    position: usize,
    in_memory: usize,
    in_file: usize,
}

pub struct Staged {
    items: Items,
    representation: Representation,
    direction: Direction,
    /// The size in the file of each predefined type that the items have. `None` if they need no
    /// converting.
    sizes: Option<Box<[usize; Basic::ALL.len()]>>,
    stored: Vec<u8>,
}

impl Staged {
    pub fn new(
        items: Items,
        representation: &Representation,
        direction: Direction,
    ) -> Result<Self> {
        let representation = representation.clone();
        let mut staged = Self { items, representation, direction, sizes: None, stored: Vec::new() };
        if staged.representation.is_native() || staged.items.buffer.is_empty() {
            return Ok(staged);
        }
        let mut counts = [0; Basic::ALL.len()];
        staged.items.datatype.map.for_each_basic(1, |basic, count| counts[basic as usize] += count);
        let (mut sizes, mut len) = (Box::new([0; Basic::ALL.len()]), 0usize);
        for (&basic, count) in Basic::ALL.iter().zip(counts).filter(|&(_, count)| count > 0) {
            let size = staged.representation.size_of(basic)?;
            if size != basic.size() && !staged.converts() {
                fail!(
                    Conversion,
                    "{} has {size} bytes in \"{}\", which has no function to convert it",
                    basic.name(),
                    staged.representation.name()
                );
            }
            sizes[basic as usize] = size;
            len = len.saturating_add(size.saturating_mul(count * staged.items.count));
        }
        if staged.converts() {
            (staged.stored.try_reserve_exact(len))
                .map_err(|_| error!(NoMem, "cannot allocate {len} bytes to convert the data in"))?;
            staged.stored.resize(len, 0);
            staged.sizes = Some(sizes);
            if direction == Direction::Write {
                staged.convert(len)?;
            }
        }
        Ok(staged)
    }

    fn converts(&self) -> bool {
        matches!(self.representation, Representation::External32)
            || function(&self.representation, self.direction).is_some()
    }

    /// The bytes for the file.
    ///
    /// # Safety
    /// The result is not used once this has been finished or dropped.
    pub unsafe fn buffer(&mut self) -> Buffer {
        match self.sizes {
            // SAFETY: the caller's promise, and moving the vector does not move its bytes.
            Some(_) => unsafe { Buffer::contiguous(self.stored.as_mut_ptr(), self.stored.len()) },
            None => self.items.buffer.clone(),
        }
    }

    /// Takes the number of the file's bytes that were moved, and gives that of the items' own.
    pub fn finish(mut self, moved: usize) -> Result<usize> {
        match self.direction {
            _ if self.sizes.is_none() => Ok(moved),
            Direction::Read => self.convert(moved),
            Direction::Write => Ok(self.items.buffer.len()),
        }
    }

    /// Converts the elements that lie wholly in the first `len` stored bytes, and returns their
    /// size in memory.
    fn convert(&mut self, len: usize) -> Result<usize> {
        let Self { items, stored, direction, representation, sizes } = self;
        let sizes = sizes.as_deref().expect("the items are converted");
        let Some(function) = function(representation, *direction) else {
            // A structure has a segment for each field, which are too many to ask a device for.
            let mut copy = items.buffer.residence().map(|_| items.buffer.to_vec()).transpose()?;
            // SAFETY: the vector is left alone while the segments are converted.
            let lend =
                |all: &mut Vec<u8>| unsafe { Buffer::contiguous(all.as_mut_ptr(), all.len()) };
            let native = copy.as_mut().map_or_else(|| items.buffer.clone(), lend);
            let end = for_each_segment(items, sizes, len, |segment| {
                let map = Datatype::basic(segment.basic);
                let data = native.slice(segment.in_memory, segment.count * map.size());
                let stored = &mut stored[segment.in_file..];
                match direction {
                    Direction::Read => map.unpack_external32(stored, &data).map(drop),
                    Direction::Write => map.pack_external32(&data, stored).map(drop),
                }
            })?;
            if let (Some(copy), Direction::Read) = (copy, direction) {
                items.buffer.unpack(0, &copy[..end.in_memory]);
            }
            return items.buffer.check().map(|()| end.in_memory);
        };
        let mut done = (0, 0);
        let mut convert_up_to = |next: Segment, least: usize| {
            let (position, count) = (done.0, next.position - done.0);
            if count < least {
                return Ok(());
            }
            let stored = &mut stored[done.1..next.in_file];
            done = (next.position, next.in_file);
            function(Batch { items, position, count, stored })
        };
        let end = for_each_segment(items, sizes, len, |next| convert_up_to(next, BATCH_ELEMENTS))?;
        convert_up_to(end, 1).map(|()| end.in_memory)
    }
}

fn function(representation: &Representation, direction: Direction) -> Option<&Conversion> {
    let Representation::Registered(registered) = representation else { return None };
    if direction == Direction::Read { &registered.read } else { &registered.write }.as_ref()
}

/// Visits the elements in the first `len` stored bytes, and returns where the next would start.
fn for_each_segment(
    items: &Items,
    sizes: &[usize],
    len: usize,
    mut visit: impl FnMut(Segment) -> Result<()>,
) -> Result<Segment> {
    let mut next = Segment { basic: Basic::Byte, count: 0, position: 0, in_memory: 0, in_file: 0 };
    let (mut outcome, mut ended) = (Ok(()), false);
    items.datatype.map.for_each_basic(items.count, |basic, mut left| {
        let size = sizes[basic as usize];
        while left > 0 && !ended {
            let count = left.min(BATCH_ELEMENTS).min((len - next.in_file) / size);
            if count > 0 {
                outcome = visit(Segment { basic, count, ..next });
            }
            ended = count == 0 || outcome.is_err();
            next.position += count;
            next.in_memory += count * basic.size();
            next.in_file += count * size;
            left -= count;
        }
    });
    outcome.map(|()| next)
}
