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
    /// The latest are last, and are the likeliest to be in the nearest cache.
    held: [Cell; 2 * MOST_CELLS],
    count: usize,
    /// How many have come since one last left.
    fresh: usize,
}

impl Cells {
    /// Each side begins with those of its own ring.
    pub fn new(rings: [Ring; 2], side: bool) -> Self {
        let count = rings[0].geometry.cells();
        let held = std::array::from_fn(|place| {
            Cell((count.saturating_sub(place + 1) as u8) << 1 | u8::from(side))
        });
        Self { rings, held, count, fresh: 0 }
    }

    pub fn has_any(&self) -> bool {
        self.count != 0
    }

    /// Those that came together leave in the order in which they came. Their lines then keep an
    /// order that the processors' prefetching can follow.
    #[inline(always)]
    pub fn next(&mut self) -> Option<Cell> {
        self.held[self.count - std::mem::take(&mut self.fresh)..self.count].reverse();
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
        self.fresh += 1;
    }

    #[inline(always)]
    pub fn frame(&self, cell: Cell, skip: usize, len: usize) -> *mut [u8] {
        self.rings[usize::from(cell.0 & 1)].cell(usize::from(cell.0 >> 1), skip, len)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::ring::Geometry;

    #[test]
    fn the_latest_cells_leave_first_in_the_order_in_which_they_came() {
        let geometry = Geometry { slots: 4, data_bytes: 1024 };
        let mut cells = Cells::new([(); 2].map(|()| Ring::leaked(geometry)), false);
        [1, 3].into_iter().for_each(|cell| cells.keep(Cell(cell)));
        let leave = || cells.next().inspect(|_| cells.hand_over()).map(|cell| cell.0);
        assert_eq!(Vec::from_iter(std::iter::from_fn(leave)), [1, 3, 0, 2]);
    }
}
