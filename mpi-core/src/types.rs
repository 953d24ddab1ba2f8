//! Datatypes as a program sees them: with a name, attributes, an origin and a commit.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use base::{Class, Result, error, fail};
use datatype::{Basic, Buffer, Datatype, Plain};
use parking_lot::Mutex;

use crate::attribute::{Attributed, Attributes};
use crate::{Kind, Object, Shared, own_table};

/// No data lies below this address, so data that seems to is at an offset from a null pointer.
const FIRST_PAGE: usize = 4096;

/// Whether it is in neither the first page nor the kernel's half, where constants stand for buffers.
#[inline(always)]
pub(crate) fn is_ordinary(address: *mut u8) -> bool {
    address.addr() as isize >= FIRST_PAGE as isize
}

pub struct Type {
    pub map: Datatype,
    /// The size, if the type is committed and any number of items are plain bytes from the
    /// buffer's address on; otherwise zero, as for a huge one. One load then settles the usual case.
    plain_bytes: AtomicU32,
    committed: AtomicBool,
    /// `None` for a named type.
    pub origin: Option<Origin>,
    pub name: Mutex<String>,
    attributes: Attributes,
}

/// The arguments that a type was constructed from, in the program's own terms, which it gets back
/// unchanged from `MPI_Type_get_contents`.
#[derive(Default)]
pub struct Origin {
    pub combiner: i32,
    pub integers: Vec<i32>,
    pub addresses: Vec<isize>,
    pub large_counts: Vec<i64>,
    pub types: Vec<Shared<Type>>,
}

/// A chain of a million constructors must not drop by recursion.
impl Drop for Origin {
    fn drop(&mut self) {
        thread_local!(static DOOMED: std::cell::RefCell<Option<Vec<Shared<Type>>>> = const { std::cell::RefCell::new(None) });
        let types = std::mem::take(&mut self.types);
        let _ = DOOMED.try_with(|doomed| {
            if let Some(outer) = doomed.borrow_mut().as_mut() {
                return outer.extend(types);
            }
            doomed.replace(Some(types));
            let next = || doomed.borrow_mut().as_mut()?.pop();
            std::iter::from_fn(next).for_each(drop);
            doomed.take();
        });
    }
}

impl Kind for Type {
    const NOUN: &str = "datatype";
    const CLASS: Class = Class::Type;
    const PREDEFINED: &[&str] = &{
        let mut names = [""; Basic::ALL.len()];
        let mut index = 0;
        while index < names.len() {
            names[index] = Basic::ALL[index].name();
            index += 1;
        }
        names
    };
    own_table!(Type);

    fn predefine(index: usize) -> Option<Self> {
        let basic = Basic::ALL[index];
        let named = Self {
            name: Mutex::new(basic.name().to_owned()),
            ..Self::new(Datatype::basic(basic), None)
        };
        named.commit();
        Some(named)
    }
}

impl Attributed for Type {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

impl Type {
    pub fn new(map: Datatype, origin: Option<Origin>) -> Self {
        Self {
            map,
            plain_bytes: AtomicU32::new(0),
            committed: AtomicBool::new(false),
            origin,
            name: Mutex::default(),
            attributes: Attributes::default(),
        }
    }

    pub fn basic(basic: Basic) -> &'static Object<Self> {
        Object::predefined(basic as u32)
    }

    pub fn commit(&self) {
        self.committed.store(true, Relaxed);
        if self.map.is_contiguous(2) && self.map.true_lb() == 0 {
            self.plain_bytes.store(self.map.size().try_into().unwrap_or(0), Relaxed);
        }
    }

    pub fn is_committed(&self) -> bool {
        self.committed.load(Relaxed)
    }

    /// The packed size of `count` items of a type that is fit for communication.
    pub fn bytes(&self, count: usize) -> Result<usize> {
        if !self.is_committed() {
            fail!(Type, "the datatype ({:?}) is not committed", self.map);
        }
        let bytes =
            count.checked_mul(self.map.size()).filter(|&bytes| bytes <= isize::MAX as usize);
        bytes.ok_or_else(|| error!(Count, "{count} items of {:?} are too many", self.map))
    }

    /// `count` items at `base`, which is null for `MPI_BOTTOM`. Every buffer of the program's that
    /// could be on a device is made here, so this is where one is recognised.
    ///
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline(always)]
    pub unsafe fn buffer(&self, base: *mut u8, count: usize) -> Result<Buffer> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.plain_buffer(base, count) {
                Some(plain) => Ok(plain.into()),
                None => self.unusual_buffer(base, count),
            }
        }
    }

    /// The same in the usual case, of some contiguous bytes where there is no device.
    ///
    /// # Safety
    /// As for [`Buffer::new`].
    #[inline(always)]
    unsafe fn plain_buffer(&self, base: *mut u8, count: usize) -> Option<Plain> {
        let each = self.plain_bytes.load(Relaxed) as isize;
        let len = (count as isize).checked_mul(each).filter(|&len| len > 0)?;
        let is_usual = is_ordinary(base) && !accel::is_on();
        // SAFETY: the caller's promise.
        is_usual.then(|| unsafe { Plain::new(base, len as usize) })
    }

    /// The size of an item, if any number of them are contiguous and ready for use.
    #[inline(always)]
    pub(crate) fn plain_bytes(&self) -> Option<u32> {
        Some(self.plain_bytes.load(Relaxed)).filter(|&bytes| bytes != 0)
    }

    #[inline(never)]
    unsafe fn unusual_buffer(&self, base: *mut u8, count: usize) -> Result<Buffer> {
        if self.bytes(count)? == 0 {
            return Ok(Buffer::empty());
        }
        let lowest = base.wrapping_offset(self.map.true_lb());
        if lowest.addr() < FIRST_PAGE {
            fail!(Buffer, "the buffer is NULL, for a count of {count} of {:?}", self.map);
        }
        // SAFETY: the caller's promise, and `bytes` has ruled out overflow.
        let buffer = unsafe { Buffer::new(base, count, &self.map) };
        Ok(match crate::device::locate(lowest)? {
            Some(residence) => buffer.on(&residence),
            None => buffer,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_chain_of_origins_drops_without_recursion() {
        let mut last = Type::basic(Basic::Int).share();
        for _ in 0..200_000 {
            let mut origin = Origin::default();
            let map = last.map.clone();
            origin.types.push(last);
            last = Object::new(Type::new(map, Some(origin))).unwrap();
        }
        drop(last);
        assert_eq!(std::sync::Arc::strong_count(&Type::basic(Basic::Int).share()), 2);
    }

    #[test]
    fn a_null_buffer_is_legal_only_when_empty_or_absolute() {
        let int = Type::basic(Basic::Int);
        let absolute = Type::new(Datatype::hindexed([(1, 1 << 20)], &int.map).unwrap(), None);
        let class = |of: &Type, count| {
            // SAFETY: no buffer is used.
            unsafe { of.buffer(std::ptr::null_mut(), count) }.err().map(|e| e.class())
        };
        assert_eq!((class(int, 0), class(int, 1)), (None, Some(Class::Buffer)));
        assert_eq!(class(&absolute, 1), Some(Class::Type));
        absolute.commit();
        assert_eq!(class(&absolute, 1), None);
    }
}
