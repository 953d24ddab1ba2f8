//! Working memory that outlives a call.
//!
//! Fresh pages cost a fault each, which is more than the copy into them. So a small allocation
//! stays with its cached plan, and large ones go round a pool that all communicators share.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::{Mutex, MutexGuard, PoisonError};

use base::{Result, error};

use crate::plan::ALIGNMENT;

/// The most that an idle plan keeps for itself.
pub(crate) const PRIVATE_BYTES: usize = 4096;
const POOL_CHUNKS: usize = 8;
const POOL_BYTES: usize = 256 << 20;

static POOL: Mutex<Pool> = Mutex::new(Pool(Vec::new()));

/// Aligned bytes with no particular content.
pub(crate) struct Scratch {
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: it owns its allocation.
unsafe impl Send for Scratch {}

impl Default for Scratch {
    #[inline]
    fn default() -> Self {
        Scratch { start: NonNull::dangling(), len: 0 }
    }
}

impl Scratch {
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Makes it at least `len` bytes long. The content may be lost.
    #[inline]
    pub fn reserve(&mut self, len: usize) -> Result<()> {
        if len > self.len { self.grow(len) } else { Ok(()) }
    }

    /// Gives up memory that is too large to keep idle.
    #[inline]
    pub fn rest(&mut self) {
        if self.len > PRIVATE_BYTES {
            pool().put(std::mem::take(self));
        }
    }

    fn grow(&mut self, len: usize) -> Result<()> {
        self.rest();
        let pooled = if len > PRIVATE_BYTES { pool().take(len) } else { None };
        *self = pooled.or_else(|| Scratch::allocate(len)).ok_or_else(|| {
            error!(NoMem, "cannot allocate {len} bytes of working memory for a collective")
        })?;
        Ok(())
    }

    /// `len` is above zero.
    fn allocate(len: usize) -> Option<Scratch> {
        let layout = Layout::from_size_align(len, ALIGNMENT).ok()?;
        // SAFETY: the size is not zero.
        Some(Scratch { start: NonNull::new(unsafe { alloc::alloc(layout) })?, len })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.len > 0 {
            // SAFETY: `allocate` made it with this layout.
            unsafe {
                alloc::dealloc(
                    self.as_ptr(),
                    Layout::from_size_align_unchecked(self.len, ALIGNMENT),
                )
            }
        }
    }
}

/// Idle chunks, the most recently used last.
struct Pool(Vec<Scratch>);

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    fn take(&mut self, len: usize) -> Option<Scratch> {
        let fitting = self.0.iter().enumerate().rev().filter(|(_, chunk)| chunk.len >= len);
        let (tightest, _) = fitting.min_by_key(|(_, chunk)| chunk.len)?;
        Some(self.0.remove(tightest))
    }

    fn put(&mut self, chunk: Scratch) {
        if chunk.len <= POOL_BYTES {
            self.0.push(chunk);
        }
        while self.0.len() > POOL_CHUNKS
            || self.0.iter().map(|chunk| chunk.len).sum::<usize>() > POOL_BYTES
        {
            self.0.remove(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool_of(lens: impl IntoIterator<Item = usize>) -> Pool {
        let mut pool = Pool(Vec::new());
        lens.into_iter().for_each(|len| pool.put(Scratch::allocate(len).unwrap()));
        pool
    }

    #[test]
    fn the_tightest_idle_chunk_is_reused() {
        let mut pool = pool_of([90_000, 20_000, 10_000]);
        assert_eq!(pool.take(15_000).unwrap().len, 20_000);
        assert!(pool.take(100_000).is_none());
    }

    #[test]
    fn the_pool_is_bounded_in_chunks_and_in_bytes() {
        assert_eq!(pool_of([10_000; 20]).0.len(), POOL_CHUNKS);
        assert_eq!(pool_of([POOL_BYTES / 2; 3]).0.len(), 2);
        assert_eq!(pool_of([10_000, POOL_BYTES + 1]).0.len(), 1);
    }

    #[test]
    fn an_impossible_size_is_an_error_that_names_it() {
        let error = Scratch::default().reserve(1 << 62).unwrap_err();
        assert_eq!(error.class(), base::Class::NoMem);
        assert!(error.message().contains("4611686018427387904"));
    }
}
