//! An allocator that knows how much each thread holds.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// Past this a measured thread gets no more, so that a runaway ends before the machine does.
const CEILING_BYTES: isize = 1 << 30;

thread_local! {
    /// The bytes held since the measurement began, now and at most.
    static HELD: Cell<Option<(isize, isize)>> = const { Cell::new(None) };
}

/// The most that `work` held at once.
pub fn peak_bytes(work: impl FnOnce()) -> usize {
    HELD.set(Some((0, 0)));
    work();
    HELD.take().map_or(0, |(_, peak)| peak as usize)
}

/// Says whether the thread may have it.
fn note(change_bytes: isize) -> bool {
    let Some((now, peak)) = HELD.get() else { return true };
    let now = now.saturating_add(change_bytes);
    // The report of a refusal needs memory too.
    HELD.set((now <= CEILING_BYTES).then_some((now, peak.max(now))));
    now <= CEILING_BYTES
}

struct Meter;

#[global_allocator]
static METER: Meter = Meter;

// SAFETY: it is the system's allocator, except that it fails sooner.
unsafe impl GlobalAlloc for Meter {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !note(layout.size() as isize) {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        note(-(layout.size() as isize));
        // SAFETY: the block came from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}
