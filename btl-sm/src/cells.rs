//! Places for long frames that belong to whoever last received a frame in them.
//!
//! Writing to lines that another core has read means taking each back, which between chiplets is
//! several times as slow as reading them. A cell's lines have come with the frame. So ranks that
//! answer each other move each line once, and only one-way traffic runs out of cells.

use crate::ring::{MOST_CELLS, Ring};

/// A cell's place in its ring, above a bit for the ring.
#[derive(Clone, Copy, Default)]
pub struct Cell(pub u8);

pub struct Cells {
    rings: [Ring; 2],
    /// The latest is last, and is the likeliest to be in the nearest cache.
    held: [Cell; 2 * MOST_CELLS],
    count: usize,
}

impl Cells {
    /// Each side begins with those of its own ring.
    pub fn new(rings: [Ring; 2], side: bool) -> Self {
        let held = std::array::from_fn(|place| Cell((place as u8) << 1 | u8::from(side)));
        Self { rings, held, count: rings[0].geometry.cells() }
    }

    #[inline(always)]
    pub fn next(&self) -> Option<Cell> {
        self.held.get(self.count.checked_sub(1)?).copied()
    }

    /// The [`next`](Self::next) is the peer's now.
    pub fn hand_over(&mut self) {
        self.count -= 1;
    }

    #[inline(always)]
    pub fn keep(&mut self, cell: Cell) {
        self.held[self.count] = cell;
        self.count += 1;
    }

    #[inline(always)]
    pub fn frame(&self, cell: Cell, skip: usize, len: usize) -> *mut [u8] {
        self.rings[usize::from(cell.0 & 1)].cell(usize::from(cell.0 >> 1), skip, len)
    }
}
