//! State that lives in an object but is guarded by the engine.

use std::cell::UnsafeCell;

use pml::Pml;

use super::Link;
use crate::registry::Transports;

/// It costs no lock of its own: there is one engine, so whoever has that is alone.
#[derive(Default)]
pub struct EngineCell<T>(UnsafeCell<T>);

// SAFETY: the value is reached only through a unique borrow of the process's one engine.
unsafe impl<T: Send> Sync for EngineCell<T> {}

impl<T> EngineCell<T> {
    pub fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    #[inline(always)]
    pub fn get<'a>(&'a self, _link: &'a mut Link) -> &'a mut T {
        // SAFETY: the borrow of the engine lasts as long as the result.
        unsafe { &mut *self.0.get() }
    }

    /// For a caller that goes on using the engine.
    ///
    /// # Safety
    /// It keeps the engine, and opens this cell no more, for as long as it uses the result.
    #[inline(always)]
    #[expect(clippy::mut_from_ref)]
    pub(crate) unsafe fn get_beside(&self, _link: &mut Link) -> &mut T {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.0.get() }
    }

    /// With the parts of the engine that send and receive, which open no cell.
    #[inline(always)]
    pub fn get_with<'a>(
        &'a self,
        link: &'a mut Link,
    ) -> (&'a mut T, &'a mut Pml, &'a mut Transports) {
        // SAFETY: as for `get`.
        (unsafe { &mut *self.0.get() }, &mut link.pml, &mut link.net)
    }
}
