//! The memory through which frames go from one process to one other.
//!
//! Each frame takes one slot, a cache line whose stamp says which frame it holds. A small frame
//! lies in the slot itself, so the receiver gets flag and bytes with one miss. A larger one lies
//! in a cell (see `cells`) or in a circular data area, and the slot points to it. A stamp is never
//! where data has been, so none needs clearing. All-zero memory is an empty ring.

use std::ptr::NonNull;

pub use base::cache::LINE;
use btl::Pieces;

use crate::sync::{AtomicU32, AtomicU64, UnsafeCell};

pub const INLINE_BYTES: usize = btl::EXPRESS_BYTES;
pub const MOST_CELLS: usize = 64;
const PAGE: usize = 4096;

#[repr(C, align(64))]
pub struct Slot {
    pub stamp: AtomicU32,
    pub body: UnsafeCell<Body>,
}

#[repr(C)]
pub struct Body {
    /// The length above the kind's eight bits.
    pub label: u32,
    /// The frame, or where it is.
    pub bytes: [u8; INLINE_BYTES],
}

impl Body {
    #[inline(always)]
    pub fn kind(&self) -> u8 {
        self.label as u8
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        (self.label >> 8) as usize
    }

    /// The frame, if it lies here.
    #[inline(always)]
    pub fn inline(&self) -> Option<&[u8]> {
        self.bytes.get(..self.len())
    }
}

/// Twice a line, because processors fetch lines in pairs.
#[repr(C, align(128))]
pub struct Padded<T>(pub T);

#[repr(C)]
pub struct Control {
    /// How far the receiver is. It alone writes this, and the sender reads it only when it thinks
    /// the ring full.
    pub consumed: Padded<AtomicU64>,
    /// Non-zero while the sender would like to be woken when something is consumed.
    pub wants_room: Padded<AtomicU32>,
    /// A slot that goes back and forth (see `channel`). This ring's sender has it first.
    pub baton: Padded<Slot>,
}

/// Both counts are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub slots: u32,
    pub data_bytes: u32,
    /// Whether frames are made for copies that are fast but slow to start.
    pub is_wide: bool,
}

impl Geometry {
    /// Rings shrink as a host's ranks grow in number, so that what one rank can fill stays within
    /// twice a fixed budget and the host's total grows with its ranks, not with their square.
    ///
    /// Few ranks get no more than outgrows a core's own cache, from which a peer fetches slowly. A
    /// larger ring would only crowd long messages out of the shared one.
    pub fn for_ranks(ranks: usize, prefers_wide: bool) -> Self {
        const BUDGET_BYTES: usize = 4 << 20;
        let bytes = (BUDGET_BYTES / ranks.next_power_of_two()).clamp(16 << 10, BUDGET_BYTES / 4);
        let is_wide = prefers_wide && bytes >= 256 << 10;
        let data_bytes = if is_wide { bytes / 2 } else { bytes } as u32;
        Self { slots: (bytes / 256).min(512) as u32, data_bytes, is_wide }
    }

    /// Several fit at once, so that the two sides of a long message copy in parallel.
    fn usual_piece(self) -> usize {
        (self.data_bytes as usize / 4).min(16 << 10)
    }

    /// The extra line is for a header, so that a power of two is cut into whole pieces.
    pub fn frame_bytes(self) -> usize {
        self.usual_piece() + LINE
    }

    pub fn pieces(self) -> Pieces {
        let longest = self.usual_piece() * if self.is_wide { 2 } else { 1 };
        let in_bulk = (self.data_bytes as usize / 4).min(128 << 10);
        Pieces { first: longest / 2, longest, in_bulk }
    }

    /// They hold half as much as the data area, or twice as much if they are wide.
    pub fn cells(self) -> usize {
        let bytes = if self.is_wide { self.data_bytes * 2 } else { self.data_bytes / 2 };
        (bytes as usize / self.pieces().longest).min(MOST_CELLS)
    }

    /// A frame may begin anywhere in the first line.
    fn cell_bytes(self) -> usize {
        self.pieces().longest + 2 * LINE
    }

    /// The cells follow the data area.
    fn data_and_cell_bytes(self) -> usize {
        self.data_bytes as usize + self.cells() * self.cell_bytes()
    }

    /// Half a page in: some processors copy slowly to just past the source's place in its page,
    /// and large buffers begin near the start of theirs.
    fn data_offset(self) -> usize {
        let before = size_of::<Control>() + self.slots as usize * size_of::<Slot>();
        (before + PAGE / 2).next_multiple_of(PAGE) - PAGE / 2
    }

    pub fn total_bytes(self) -> usize {
        (self.data_offset() + self.data_and_cell_bytes()).next_multiple_of(PAGE)
    }
}

/// Where a ring's parts are.
#[derive(Clone, Copy)]
pub struct Ring {
    data: NonNull<u8>,
    slots: NonNull<Slot>,
    control: NonNull<Control>,
    pub geometry: Geometry,
    slot_mask: u32,
    pub cell_bytes: usize,
    data_and_cell_bytes: usize,
}

// SAFETY: the memory is made to be shared, and `channel` orders all access to it.
unsafe impl Send for Ring {}

impl Ring {
    /// # Safety
    /// `memory` is page-aligned, [`Geometry::total_bytes`] long, was zero before its first use as
    /// a ring, and outlives the two channels that use it.
    pub unsafe fn at(memory: NonNull<u8>, geometry: Geometry) -> Self {
        let control = memory.cast::<Control>();
        // SAFETY: both offsets are within `total_bytes`.
        let (slots, data) = unsafe { (control.add(1).cast(), memory.add(geometry.data_offset())) };
        Self {
            data,
            slots,
            control,
            geometry,
            slot_mask: geometry.slots - 1,
            cell_bytes: geometry.cell_bytes(),
            data_and_cell_bytes: geometry.data_and_cell_bytes(),
        }
    }

    #[inline(always)]
    pub fn slot(&self, count: u32) -> NonNull<Slot> {
        // SAFETY: the mask keeps the index within the slots.
        unsafe { self.slots.add((count & self.slot_mask) as usize) }
    }

    #[inline(always)]
    pub fn control(&self) -> &Control {
        // SAFETY: `at`'s caller keeps it alive.
        unsafe { self.control.as_ref() }
    }

    /// The bytes from `position` to the end of the data area.
    #[inline(always)]
    pub fn before_end(&self, position: u32) -> usize {
        (self.geometry.data_bytes - (position & (self.geometry.data_bytes - 1))) as usize
    }

    /// `len` bytes of the data area from a position that the sender chose not to wrap.
    #[inline(always)]
    pub fn data(&self, position: u32, len: usize) -> *mut [u8] {
        assert!(len <= self.before_end(position), "shared memory is corrupt");
        let offset = (position & (self.geometry.data_bytes - 1)) as usize;
        std::ptr::slice_from_raw_parts_mut(self.data.as_ptr().wrapping_add(offset), len)
    }

    #[inline(always)]
    pub fn cell(&self, place: usize, skip: usize, len: usize) -> *mut [u8] {
        let offset = self.geometry.data_bytes as usize + place * self.cell_bytes + skip;
        assert!(offset + len <= self.data_and_cell_bytes, "shared memory is corrupt");
        std::ptr::slice_from_raw_parts_mut(self.data.as_ptr().wrapping_add(offset), len)
    }

    /// A ring on the heap, which it leaks.
    #[cfg(test)]
    pub fn leaked(geometry: Geometry) -> Self {
        let slot = || Slot {
            stamp: AtomicU32::new(0),
            body: UnsafeCell::new(Body { label: 0, bytes: [0; INLINE_BYTES] }),
        };
        let control = Control {
            consumed: Padded(AtomicU64::new(0)),
            wants_room: Padded(AtomicU32::new(0)),
            baton: Padded(slot()),
        };
        Self {
            data: NonNull::from(vec![0u8; geometry.data_and_cell_bytes()].leak()).cast(),
            slots: NonNull::from(Vec::from_iter((0..geometry.slots).map(|_| slot())).leak()).cast(),
            control: NonNull::from(Box::leak(Box::new(control))),
            geometry,
            slot_mask: geometry.slots - 1,
            cell_bytes: geometry.cell_bytes(),
            data_and_cell_bytes: geometry.data_and_cell_bytes(),
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_slot_is_one_cache_line() {
        assert_eq!(size_of::<Slot>(), LINE);
    }

    #[test]
    fn a_rank_can_fill_at_most_twice_its_budget() {
        for (ranks, wide) in (2..=256).flat_map(|ranks| [(ranks, false), (ranks, true)]) {
            let geometry = Geometry::for_ranks(ranks, wide);
            assert!(geometry.total_bytes() * ranks <= 8 << 20, "{ranks}");
            assert!(geometry.pieces().in_bulk <= geometry.data_bytes as usize / 4, "{ranks}");
        }
    }
}
