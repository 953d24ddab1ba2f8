//! Places for long frames that belong to whoever last received a frame in them.
//!
//! Writing to lines that another core has read means taking each back, which between chiplets is
//! several times as slow as reading them. A cell's lines have come with the frame. So ranks that
//! answer each other move each line once, and only one-way traffic runs out of cells.
//!
//! A processor fetches ahead only while addresses follow each other. So the pieces of a message lie
//! end to end, across neighbouring cells, and a cell goes with the last frame that lies in it.
//! An unused neighbour that was set aside for a message goes too, so that an answer of the same
//! length can lie in the very same lines. The price is that one-way traffic runs out sooner.
//!
//! The cells that came last leave first, except for messages of several pieces on a processor that
//! [prefers pages in turn](base::cache::prefers_pages_in_turn).

use crate::ring::{LINE, MOST_CELLS, Ring};

/// A cell's place in its ring, above a bit for the ring.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cell(pub u8);

impl Cell {
    #[inline(always)]
    fn after(self, distance: u8) -> Self {
        Self(self.0 + 2 * distance)
    }
}

/// How a frame that does not fit a slot would best lie.
#[derive(Clone, Copy, Default)]
pub struct Fit {
    /// It begins so many bytes into a cache line.
    pub skip: usize,
    /// Whether the next is read straight after it.
    pub is_continued: bool,
}

impl Fit {
    /// What follows the header begins a cache line.
    #[inline(always)]
    pub fn after(header: &[u8], is_continued: bool) -> Self {
        Self { skip: header.len().wrapping_neg() % LINE, is_continued }
    }
}

/// Where a frame begins, and how many cells from there are the receiver's afterwards.
#[derive(Clone, Copy)]
pub struct Place {
    pub first: Cell,
    pub offset: u32,
    pub given: u8,
}

pub struct Cells {
    rings: [Ring; 2],
    /// The latest are last, and are the likeliest to be in the nearest cache.
    held: [Cell; 2 * MOST_CELLS],
    count: usize,
    /// How many have come since one last left.
    fresh: u8,
    /// A cell of which so many bytes are in use. Its neighbour is set aside too.
    open: Option<(Cell, usize)>,
    /// Whether a message of several pieces leaves the fresh ones to wait behind all others.
    pub go_in_turn: bool,
}

impl Cells {
    /// Each side begins with those of its own ring.
    pub fn new(rings: [Ring; 2], side: bool, go_in_turn: bool) -> Self {
        let count = rings[0].geometry.cells();
        let held = std::array::from_fn(|place| {
            Cell((count.saturating_sub(place + 1) as u8) << 1 | u8::from(side))
        });
        Self { rings, held, count, fresh: 0, open: None, go_in_turn }
    }

    pub fn has_any(&self) -> bool {
        self.count != 0 || self.open.is_some()
    }

    /// Whether there are [some](Self::has_any) for each of so many frames, whatever their lengths.
    #[inline(always)]
    pub fn suffice_for(&self, frames: usize) -> bool {
        self.count >= 2 * frames
    }

    /// Gives a frame of `len` bytes its place. There must be [some](Self::has_any).
    #[inline(always)]
    pub fn place(&mut self, len: usize, Fit { skip, is_continued }: Fit) -> Place {
        let cell_bytes = self.rings[0].cell_bytes;
        let open = self.open.take();
        let (first, used) = open.unwrap_or_else(|| (self.take_first(is_continued), 0));
        let end = used + skip + len;
        let crossed = u8::from(end > cell_bytes);
        let last = first.after(crossed);
        let has_spare = open.is_some() && crossed == 0;
        if is_continued && (has_spare || self.take_if_next(last.after(1))) {
            let used = end - usize::from(crossed) * cell_bytes;
            self.open = Some((last, used.next_multiple_of(LINE).min(cell_bytes)));
        }
        let given = crossed + if self.open.is_some() { 0 } else { 1 + u8::from(has_spare) };
        Place { first, offset: (used + skip) as u32, given }
    }

    /// Those that came together leave in the order in which they came. Their lines then keep an
    /// order that the processors' prefetching can follow.
    #[inline(always)]
    fn settle(&mut self) {
        match std::mem::take(&mut self.fresh).into() {
            0 | 1 => {}
            2 => self.held.swap(self.count - 2, self.count - 1),
            fresh => self.held[self.count - fresh..self.count].reverse(),
        }
    }

    /// The latest, but for the first of several pieces the latest that its neighbour follows.
    #[inline(always)]
    fn take_first(&mut self, is_continued: bool) -> Cell {
        let fresh = self.fresh;
        self.settle();
        let held = &mut self.held[..self.count];
        if is_continued && self.go_in_turn {
            put_last_in_turn(held, fresh.into());
        }
        if is_continued && held.last_chunk::<2>().is_some_and(|latest| !is_pair(latest)) {
            bring_pair_forward(held);
        }
        self.count -= 1;
        self.held[self.count]
    }

    #[inline(always)]
    fn take_if_next(&mut self, cell: Cell) -> bool {
        self.settle();
        let is_next = self.held[..self.count].last() == Some(&cell);
        self.count -= usize::from(is_next);
        is_next
    }

    /// For a frame that has been read.
    #[inline(always)]
    pub fn keep(&mut self, place: Place) {
        for distance in 0..place.given {
            self.held[self.count] = place.first.after(distance);
            self.count += 1;
        }
        self.fresh += place.given;
    }

    #[inline(always)]
    pub fn frame(&self, Place { first, offset, .. }: Place, len: usize) -> *mut [u8] {
        self.rings[usize::from(first.0 & 1)].cell(usize::from(first.0 >> 1), offset as usize, len)
    }
}

#[inline(always)]
fn is_pair(cells: &[Cell]) -> bool {
    cells[0] == cells[1].after(1)
}

#[inline(never)]
fn put_last_in_turn(held: &mut [Cell], fresh: usize) {
    held.rotate_right(fresh);
}

#[inline(never)]
fn bring_pair_forward(held: &mut [Cell]) {
    if let Some(end) = held.windows(2).rposition(is_pair) {
        let loners = held.len() - (end + 2);
        held.rotate_right(loners);
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::ring::Geometry;

    /// Each cell has 16,512 bytes, and this end begins with the even ones up to 6.
    fn cells() -> Cells {
        let geometry = Geometry { slots: 4, data_bytes: 128 << 10, is_wide: false };
        Cells::new([(); 2].map(|()| Ring::leaked(geometry)), false, false)
    }

    fn place(cells: &mut Cells, len: usize, is_continued: bool) -> (u8, u32, u8) {
        let place = cells.place(len, Fit { skip: 0, is_continued });
        (place.first.0, place.offset, place.given)
    }

    #[test]
    fn the_latest_cells_leave_first_in_the_order_in_which_they_came() {
        let cells = &mut cells();
        cells.keep(Place { first: Cell(1), offset: 0, given: 2 });
        assert_eq!([(); 6].map(|()| place(cells, 100, false).0), [1, 3, 0, 2, 4, 6]);
        assert!(!cells.has_any());
    }

    #[test]
    fn in_turn_several_pieces_take_the_oldest_cells_but_a_lone_frame_the_latest() {
        let cells = &mut Cells { go_in_turn: true, ..cells() };
        cells.keep(Place { first: Cell(1), offset: 0, given: 2 });
        assert_eq!([true, false].map(|more| place(cells, 16_000, more).0), [0, 0]);
        cells.keep(Place { first: Cell(5), offset: 0, given: 1 });
        assert_eq!([(); 5].map(|()| place(cells, 100, false).0), [5, 4, 6, 1, 3]);
        assert!(!cells.has_any());
    }

    #[test]
    fn an_answer_lies_where_the_message_did_although_its_sender_has_no_other_cells() {
        for (is_wide, lens) in [(true, &[16_000, 16_000][..]), (false, &[8192, 12_288, 12_288])] {
            let geometry = Geometry { slots: 4, data_bytes: 128 << 10, is_wide };
            let rings = [(); 2].map(|()| Ring::leaked(geometry));
            let mut ends = [false, true].map(|side| Cells::new(rings, side, false));
            ends[1].count = 0;
            let layouts = [0, 1, 0, 1].map(|sender| {
                Vec::from_iter(lens.iter().zip(1..).map(|(&len, count)| {
                    assert!(ends[sender].has_any());
                    let fit = Fit { skip: 0, is_continued: count < lens.len() };
                    let place = ends[sender].place(len, fit);
                    ends[1 - sender].keep(place);
                    (place.first.0, place.offset)
                }))
            });
            assert!(layouts.iter().all(|layout| *layout == layouts[0]), "{layouts:?}");
        }
    }

    #[test]
    fn pieces_follow_each_other_while_the_cells_do() {
        let cells = &mut cells();
        cells.keep(Place { first: Cell(1), offset: 0, given: 1 });
        assert_eq!(place(cells, 8000, true), (0, 0, 0));
        assert_eq!(place(cells, 12_000, true), (0, 8000, 1));
        assert_eq!(place(cells, 1000, false), (2, 3520, 2));
        assert_eq!(place(cells, 16_000, true), (6, 0, 1));
        assert_eq!(place(cells, 16_000, true), (1, 0, 1));
        assert!(!cells.has_any());
    }
}
