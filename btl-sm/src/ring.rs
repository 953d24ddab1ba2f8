//! A queue of frames from one process to one other.
//!
//! Each frame takes one slot, a cache line whose stamp says which frame it holds. A small frame
//! lies in the slot itself, so the receiver gets flag and bytes with one miss. A larger one lies
//! in a circular data area and the slot points to it. A stamp is never where data has been, so
//! nothing needs clearing.
//!
//! The sender alone writes slots and data; the receiver alone writes `Control::consumed`, which
//! the sender reads only when it thinks the ring full. All-zero memory is an empty ring.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::{AtomicU32, AtomicU64, UnsafeCell};

const LINE: usize = 64;
const INLINE_BYTES: usize = 56;

#[repr(C, align(64))]
pub struct Slot {
    /// The frame's number, counted from one and wrapping.
    stamp: AtomicU32,
    body: UnsafeCell<Body>,
}

#[repr(C)]
struct Body {
    /// The length above the kind's eight bits.
    label: u32,
    /// The frame, or its position in the data area.
    bytes: [u8; INLINE_BYTES],
}

/// Twice a line, because processors fetch lines in pairs.
#[repr(C, align(128))]
#[derive(Default)]
struct Padded<T>(T);

#[repr(C)]
#[derive(Default)]
pub struct Control {
    /// A packed [`Cursor`].
    consumed: Padded<AtomicU64>,
    /// Non-zero while the sender would like to be woken when something is consumed.
    wants_room: Padded<AtomicU32>,
}

/// Totals since the ring was made, both wrapping.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Cursor {
    frames: u32,
    bytes: u32,
}

impl Cursor {
    fn pack(self) -> u64 {
        u64::from(self.frames) | u64::from(self.bytes) << 32
    }

    fn unpack(word: u64) -> Self {
        Self { frames: word as u32, bytes: (word >> 32) as u32 }
    }
}

/// Both counts are powers of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    pub slots: u32,
    pub data_bytes: u32,
}

impl Geometry {
    /// Rings shrink as a host's ranks grow in number, so that what one rank can fill stays near
    /// a fixed budget and the host's total grows with its ranks, not with their square.
    pub fn for_ranks(ranks: usize) -> Self {
        const BUDGET_BYTES: usize = 4 << 20;
        let data_bytes = (BUDGET_BYTES / ranks.next_power_of_two()).clamp(16 << 10, 256 << 10);
        Self { slots: (data_bytes / 256).min(512) as u32, data_bytes: data_bytes as u32 }
    }

    /// Several frames fit at once, so that the two sides of a long message copy in parallel.
    pub fn frame_bytes(self) -> usize {
        (self.data_bytes as usize / 4).min(16 << 10)
    }

    pub fn total_bytes(self) -> usize {
        self.data_bytes as usize + self.slots as usize * size_of::<Slot>() + size_of::<Control>()
    }
}

/// Where a ring's parts are.
#[derive(Clone, Copy)]
pub struct Ring {
    data: NonNull<u8>,
    slots: NonNull<Slot>,
    control: NonNull<Control>,
    geometry: Geometry,
}

// SAFETY: the memory is made to be shared, and the protocol above orders all access to it.
unsafe impl Send for Ring {}

impl Ring {
    /// # Safety
    /// `memory` is page-aligned, [`Geometry::total_bytes`] long, was zero before its first use as
    /// a ring, and outlives its one [`Sender`] and its one [`Receiver`].
    pub unsafe fn at(memory: NonNull<u8>, geometry: Geometry) -> Self {
        // SAFETY: both offsets are within `total_bytes`.
        unsafe {
            let slots = memory.add(geometry.data_bytes as usize).cast::<Slot>();
            let control = slots.add(geometry.slots as usize).cast();
            Self { data: memory, slots, control, geometry }
        }
    }

    #[inline(always)]
    fn slot(&self, frame: u32) -> &Slot {
        // SAFETY: the mask keeps the index within the slots, which `at`'s caller keeps alive.
        unsafe { self.slots.add((frame & (self.geometry.slots - 1)) as usize).as_ref() }
    }

    #[inline(always)]
    fn control(&self) -> &Control {
        // SAFETY: `at`'s caller keeps it alive.
        unsafe { self.control.as_ref() }
    }

    /// `len` bytes of the data area from a position that the sender chose not to wrap.
    #[inline(always)]
    fn data(&self, position: u32, len: usize) -> *mut [u8] {
        let offset = (position & (self.geometry.data_bytes - 1)) as usize;
        assert!(offset + len <= self.geometry.data_bytes as usize, "shared memory is corrupt");
        std::ptr::slice_from_raw_parts_mut(self.data.as_ptr().wrapping_add(offset), len)
    }
}

fn in_whole_lines(len: usize) -> u32 {
    len.next_multiple_of(LINE) as u32
}

pub struct Sender {
    ring: Ring,
    written: Cursor,
    /// What the receiver had consumed when last asked.
    consumed: Cursor,
}

impl Sender {
    pub fn new(ring: Ring) -> Self {
        Self { ring, written: Cursor::default(), consumed: Cursor::default() }
    }

    /// Appends a frame, unless the ring is full.
    #[inline(always)]
    pub fn push(&mut self, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        let mut position = self.written.bytes;
        let mut next = Cursor { frames: self.written.frames.wrapping_add(1), bytes: position };
        if len > INLINE_BYTES {
            let area = self.ring.geometry.data_bytes;
            let before_end = area - (position & (area - 1));
            if len > before_end as usize {
                position = position.wrapping_add(before_end);
            }
            next.bytes = position.wrapping_add(in_whole_lines(len));
        }
        if !(self.fits(next) || self.refresh() && self.fits(next)) {
            return false;
        }
        let slot = self.ring.slot(self.written.frames);
        slot.body.with_mut(|body| {
            // SAFETY: `fits` says that the receiver has finished with this slot and this stretch
            // of data, and it will not look again until the stamp changes.
            unsafe {
                if len > INLINE_BYTES {
                    // The receiver is polling the slot, so it is written last and all at once.
                    fill(&mut *self.ring.data(position, len));
                    (&mut (*body).bytes)[..4].copy_from_slice(&position.to_ne_bytes());
                } else {
                    fill(&mut (&mut (*body).bytes)[..len]);
                }
                (*body).label = (len as u32) << 8 | u32::from(kind);
            }
        });
        slot.stamp.store(next.frames, Release);
        self.written = next;
        true
    }

    #[inline(always)]
    fn fits(&self, next: Cursor) -> bool {
        next.frames.wrapping_sub(self.consumed.frames) <= self.ring.geometry.slots
            && next.bytes.wrapping_sub(self.consumed.bytes) <= self.ring.geometry.data_bytes
    }

    /// Asks how far the receiver is, and says whether it has moved.
    pub fn refresh(&mut self) -> bool {
        let now = Cursor::unpack(self.ring.control().consumed.0.load(Acquire));
        std::mem::replace(&mut self.consumed, now) != now
    }

    pub fn set_wants_room(&self, wants: bool) {
        self.ring.control().wants_room.0.store(wants.into(), Relaxed);
    }
}

pub struct Receiver {
    ring: Ring,
    read: Cursor,
}

impl Receiver {
    pub fn new(ring: Ring) -> Self {
        Self { ring, read: Cursor::default() }
    }

    #[inline(always)]
    pub fn is_ready(&self) -> bool {
        self.ring.slot(self.read.frames).stamp.load(Acquire) == self.read.frames.wrapping_add(1)
    }

    /// Shows the oldest frame to `take`, and then gives its space back to the sender.
    #[inline(always)]
    pub fn pop<R>(&mut self, take: impl FnOnce(u8, &[u8]) -> R) -> Option<R> {
        if !self.is_ready() {
            return None;
        }
        let mut next = Cursor { frames: self.read.frames.wrapping_add(1), ..self.read };
        let result = self.ring.slot(self.read.frames).body.with(|body| {
            // SAFETY: the stamp says that the sender has finished with this slot and its data,
            // and it will not write them again until `consumed` passes them.
            let body = unsafe { &*body };
            let len = (body.label >> 8) as usize;
            let bytes = body.bytes.get(..len).unwrap_or_else(|| {
                let position = u32::from_ne_bytes(std::array::from_fn(|i| body.bytes[i]));
                next.bytes = position.wrapping_add(in_whole_lines(len));
                // SAFETY: as above.
                unsafe { &*self.ring.data(position, len) }
            });
            take(body.label as u8, bytes)
        });
        self.read = next;
        self.ring.control().consumed.0.store(next.pack(), Release);
        Some(result)
    }

    pub fn sender_wants_room(&self) -> bool {
        self.ring.control().wants_room.0.load(Relaxed) != 0
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;

    /// A ring on the heap, which it leaks.
    pub fn pair(slots: u32, data_bytes: u32) -> (Sender, Receiver) {
        let slot = |_| Slot {
            stamp: AtomicU32::new(0),
            body: UnsafeCell::new(Body { label: 0, bytes: [0; INLINE_BYTES] }),
        };
        let ring = Ring {
            data: NonNull::from(vec![0u8; data_bytes as usize].leak()).cast(),
            slots: NonNull::from((0..slots).map(slot).collect::<Vec<_>>().leak()).cast(),
            control: NonNull::from(Box::leak(Box::default())),
            geometry: Geometry { slots, data_bytes },
        };
        (Sender::new(ring), Receiver::new(ring))
    }

    #[cfg(not(loom))]
    #[test]
    fn a_slot_is_one_cache_line() {
        assert_eq!(size_of::<Slot>(), LINE);
    }

    #[cfg(not(loom))]
    #[test]
    fn frames_survive_the_wrap_of_both_counters() {
        let (mut sender, mut receiver) = pair(4, 1024);
        let start = Cursor { frames: u32::MAX - 1, bytes: u32::MAX - 639 };
        for frame in (1..=4).map(|back| start.frames - back) {
            sender.ring.slot(frame).stamp.store(frame + 1, Relaxed);
        }
        (sender.written, sender.consumed, receiver.read) = (start, start, start);
        for len in 0..=256 {
            assert!(sender.push(len as u8, len, |out| out.fill(len as u8)));
            let frame = receiver.pop(|kind, bytes| (kind, bytes.to_vec()));
            assert_eq!(frame, Some((len as u8, vec![len as u8; len])));
            assert!(!receiver.is_ready());
        }
    }

    #[cfg(not(loom))]
    #[test]
    fn a_full_data_area_refuses_until_a_frame_is_taken() {
        let (mut sender, mut receiver) = pair(16, 1024);
        let mut push = || sender.push(0, 250, |_| {});
        assert_eq!([(); 5].map(|()| push()), [true, true, true, true, false]);
        receiver.pop(|_, _| ());
        assert_eq!([(); 2].map(|()| push()), [true, false]);
    }

    #[cfg(not(loom))]
    #[test]
    fn a_rank_can_fill_little_more_than_its_budget() {
        for ranks in 2..=256 {
            assert!(Geometry::for_ranks(ranks).total_bytes() * ranks < 6 << 20, "{ranks}");
        }
    }

    #[cfg(loom)]
    #[test]
    fn slots_are_reused_without_a_race() {
        loom::model(|| {
            let (mut sender, mut receiver) = pair(2, 128);
            let lens = [8, 100, 8, 100];
            loom::thread::spawn(move || {
                for (kind, len) in (0..).zip(lens) {
                    while !sender.push(kind, len, |out| out.fill(kind)) {
                        loom::thread::yield_now();
                    }
                }
            });
            for (kind, len) in (0..).zip(lens) {
                while !receiver.is_ready() {
                    loom::thread::yield_now();
                }
                let frame = receiver.pop(|kind, bytes| (kind, bytes.to_vec()));
                assert_eq!(frame, Some((kind, vec![kind; len])));
            }
        });
    }
}
