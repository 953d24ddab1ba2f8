//! The memory of `MPI_Win_allocate` where it is not shared.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use base::{Result, error};

pub struct Heap {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: it only owns an allocation, and never looks inside.
unsafe impl Send for Heap {}
// SAFETY: as above.
unsafe impl Sync for Heap {}

impl Heap {
    pub fn new(size: usize, alignment: usize) -> Result<Self> {
        let heap = Layout::from_size_align(size.max(1), alignment).ok().and_then(|layout| {
            // SAFETY: the size is not zero.
            Some(Self { start: NonNull::new(unsafe { alloc::alloc(layout) })?, layout })
        });
        heap.ok_or_else(|| error!(NoMem, "cannot allocate {size} bytes for the window"))
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        // SAFETY: `new` allocated it so.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) };
    }
}
