//! The objects that a program holds handles to.
//!
//! A handle is an index into its kind's [`Table`]. The index stays good as long as the object
//! lives, which may be past the program's last handle: a pending operation keeps what it needs,
//! and a callback can still name it. Looking an index up takes no lock and no locked instruction.

use std::ops::Deref;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};

use base::{Class, Error, Result};
use parking_lot::Mutex;

/// Indices are below this, so that they fit a 32-bit handle beside a few bits of kind.
pub const INDEX_LIMIT: u32 = 1 << 26;

pub trait Kind: Sized + Send + Sync + 'static {
    /// What messages call one.
    const NOUN: &str;
    /// The class of error for a bad handle.
    const CLASS: Class;
    /// The C names of the predefined objects, which have the first indices, in this order.
    const PREDEFINED: &[&str] = &[];

    fn table() -> &'static Table<Self>;

    /// Makes a predefined object on its first use. `None` if it is made some other way.
    fn predefine(_index: usize) -> Option<Self> {
        None
    }
}

/// Implements [`Kind::table`].
#[macro_export]
macro_rules! own_table {
    ($kind:ty) => {
        #[inline(always)]
        fn table() -> &'static $crate::Table<$kind> {
            static TABLE: $crate::Table<$kind> = $crate::Table::new();
            &TABLE
        }
    };
}

pub struct Object<T: Kind> {
    value: T,
    index: u32,
    /// The program's handles. Each also counts as an owner of the `Arc`.
    handles: AtomicU32,
}

pub type Shared<T> = Arc<Object<T>>;

/// How many objects of a kind are found with a single load.
const NEAR: usize = 128;

/// Neither a number of 32 bits nor an address.
const NO_HANDLE: usize = usize::MAX / 3;

pub struct Table<T: Kind> {
    /// The first slots again.
    near: [AtomicPtr<Object<T>>; NEAR],
    /// An outgrown array is leaked, since a reader may still be in it.
    slots: AtomicPtr<AtomicPtr<Object<T>>>,
    capacity: AtomicUsize,
    /// See [`is_recent`](Self::is_recent).
    recent: AtomicUsize,
    /// Held for every change.
    spare: Mutex<Spare>,
}

struct Spare {
    freed: Vec<u32>,
    /// How many indices above the predefined ones have ever been used.
    used: u32,
}

impl<T: Kind> Table<T> {
    #[allow(clippy::new_without_default, reason = "a table is always a static")]
    pub const fn new() -> Self {
        Self {
            near: [const { AtomicPtr::new(null_mut()) }; NEAR],
            slots: AtomicPtr::new(null_mut()),
            capacity: AtomicUsize::new(0),
            recent: AtomicUsize::new(NO_HANDLE),
            spare: Mutex::new(Spare { freed: Vec::new(), used: 0 }),
        }
    }

    #[inline(always)]
    fn slots(&self) -> &[AtomicPtr<Object<T>>] {
        match self.capacity.load(Acquire) {
            0 => &[],
            // SAFETY: an array is published before its capacity, and is never freed.
            capacity => unsafe { std::slice::from_raw_parts(self.slots.load(Acquire), capacity) },
        }
    }

    /// Whether this is the last handle that it was told to remember, and no object has come or gone
    /// since.
    #[inline(always)]
    pub(crate) fn is_recent(&self, handle: usize) -> bool {
        self.recent.load(Relaxed) == handle
    }

    #[inline(always)]
    pub(crate) fn remember(&self, handle: usize) {
        self.recent.store(handle, Relaxed);
    }

    pub(crate) fn forget(&self) {
        self.remember(NO_HANDLE);
    }

    fn set(&self, index: u32, object: *mut Object<T>) {
        self.forget();
        let slots = [self.near.get(index as usize), self.slots().get(index as usize)];
        slots.into_iter().flatten().for_each(|slot| slot.store(object, Release));
    }

    /// `_lock` shows that the caller holds `spare`.
    fn place(&self, _lock: &mut Spare, index: u32, value: T) -> Shared<T> {
        let old = self.slots();
        if old.len() <= index as usize {
            let capacity = (index as usize + 1).next_power_of_two().max(16);
            let copy = |at| {
                AtomicPtr::new(
                    old.get(at).map_or(null_mut(), |slot: &AtomicPtr<_>| slot.load(Relaxed)),
                )
            };
            self.slots
                .store((0..capacity).map(copy).collect::<Vec<_>>().leak().as_mut_ptr(), Release);
            self.capacity.store(capacity, Release);
        }
        let object = Arc::new(Object { value, index, handles: AtomicU32::new(0) });
        self.set(index, Arc::as_ptr(&object).cast_mut());
        object
    }
}

impl<T: Kind> Object<T> {
    /// An object to which the program has no handle yet.
    pub fn new(value: T) -> Result<Shared<T>> {
        let table = T::table();
        let mut spare = table.spare.lock();
        let fresh = T::PREDEFINED.len() as u32 + spare.used;
        let index = match spare.freed.pop() {
            Some(index) => index,
            None if fresh < INDEX_LIMIT => {
                spare.used += 1;
                fresh
            }
            None => base::fail!(NoMem, "there are {INDEX_LIMIT} live objects of kind {}", T::NOUN),
        };
        Ok(table.place(&mut spare, index, value))
    }

    /// Makes the predefined object with this index, which must not exist.
    pub(crate) fn new_predefined(index: u32, value: T) -> Shared<T> {
        T::table().place(&mut T::table().spare.lock(), index, value)
    }

    /// A predefined object that [`Kind::predefine`] makes. It lives for ever.
    pub fn predefined(index: u32) -> &'static Self {
        // SAFETY: such an object is never freed.
        unsafe { Self::lookup(index) }.expect("a predefined object")
    }

    /// # Safety
    /// The object is not freed while the result is in use. A program that passes a handle to a
    /// call promises that.
    #[inline(always)]
    pub unsafe fn lookup<'a>(index: u32) -> Option<&'a Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::peek(index) }.or_else(|| Self::make_predefined(index))
    }

    /// The same, but it makes no predefined object.
    ///
    /// # Safety
    /// As for [`lookup`](Self::lookup).
    #[inline(always)]
    pub unsafe fn peek<'a>(index: u32) -> Option<&'a Self> {
        let (table, at) = (T::table(), index as usize);
        let slot = table.near.get(at).or_else(|| table.slots().get(at));
        let found = slot.map_or(null_mut(), |slot| slot.load(Acquire));
        // SAFETY: a slot is cleared before its object goes.
        unsafe { found.as_ref() }
    }

    #[cold]
    fn make_predefined(index: u32) -> Option<&'static Self> {
        T::PREDEFINED.get(index as usize)?;
        let value = T::predefine(index as usize)?;
        let table = T::table();
        let mut spare = table.spare.lock();
        let raced = table.slots().get(index as usize).map(|slot| slot.load(Acquire).cast_const());
        let object = raced.filter(|object| !object.is_null());
        // SAFETY: the `Arc` is leaked, here or by the thread that came first.
        Some(unsafe {
            &*object.unwrap_or_else(|| Arc::into_raw(table.place(&mut spare, index, value)))
        })
    }

    /// A live object for which `wanted` is true. It looks at every one, so it is for rare paths.
    pub fn find(wanted: impl Fn(&T) -> bool) -> Option<Shared<T>> {
        let _lock = T::table().spare.lock();
        // SAFETY: an object cannot finish dropping while the lock is held.
        let objects =
            T::table().slots().iter().filter_map(|slot| unsafe { slot.load(Acquire).as_ref() });
        let mut held =
            objects.filter(|object| object.is_predefined() || object.handles.load(Acquire) > 0);
        held.find(|object| wanted(object)).map(Self::share)
    }

    #[inline(always)]
    pub fn index(&self) -> u32 {
        self.index
    }

    pub fn is_predefined(&self) -> bool {
        (self.index as usize) < T::PREDEFINED.len()
    }

    pub fn share(&self) -> Shared<T> {
        // SAFETY: an `Object` exists only inside an `Arc`, which `self` shows to be alive.
        unsafe {
            Arc::increment_strong_count(self);
            Arc::from_raw(self)
        }
    }

    /// Gives the program one more handle, and returns its index.
    pub fn export(&self) -> u32 {
        if !self.is_predefined() {
            self.handles.fetch_add(1, Relaxed);
            std::mem::forget(self.share());
        }
        self.index
    }

    /// Whether the program has exactly one handle.
    pub(crate) fn is_last_handle(&self) -> bool {
        self.handles.load(Acquire) == 1
    }

    /// Takes back one of the program's handles. It does nothing to a predefined object.
    pub fn release(self: Shared<T>) -> Result<()> {
        if self.is_predefined() {
            return Ok(());
        }
        if self.handles.fetch_update(AcqRel, Acquire, |handles| handles.checked_sub(1)).is_err() {
            return Err(Error::new(T::CLASS, format_args!("the {} was already freed", T::NOUN)));
        }
        // SAFETY: `export` left this count for the handle, and `self` holds another.
        unsafe { Arc::decrement_strong_count(Arc::as_ptr(&self)) };
        Ok(())
    }

    /// An error unless the program may free this object.
    pub fn check_not_predefined(&self) -> Result<()> {
        match T::PREDEFINED.get(self.index as usize) {
            Some(name) => {
                Err(Error::new(T::CLASS, format_args!("{name} is predefined and cannot be freed")))
            }
            None => Ok(()),
        }
    }
}

impl<T: Kind> Deref for Object<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Kind> Drop for Object<T> {
    fn drop(&mut self) {
        let mut spare = T::table().spare.lock();
        T::table().set(self.index, null_mut());
        if !self.is_predefined() {
            spare.freed.push(self.index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    macro_rules! kind {
        ($name:ident) => {
            struct $name(usize);

            impl Kind for $name {
                const NOUN: &str = "thing";
                const CLASS: Class = Class::Arg;
                const PREDEFINED: &[&str] = &["ZERO", "ONE"];
                own_table!($name);

                fn predefine(index: usize) -> Option<Self> {
                    Some(Self(index))
                }
            }
        };
    }

    fn find<T: Kind>(index: u32) -> Option<Shared<T>> {
        // SAFETY: each test has a kind to itself.
        unsafe { Object::lookup(index) }.map(Object::share)
    }

    #[test]
    fn an_index_outlives_the_last_handle_while_the_object_is_in_use() {
        kind!(Thing);
        let in_use = Object::new(Thing(7)).unwrap();
        let index = in_use.export();
        in_use.clone().release().unwrap();
        assert_eq!(find::<Thing>(index).unwrap().0, 7);
        assert_eq!(in_use.release().unwrap_err().message(), "the thing was already freed");
        assert!(find::<Thing>(index).is_none());
        assert_eq!(Object::new(Thing(8)).unwrap().index(), index);
    }

    #[test]
    fn growth_keeps_every_object_and_the_predefined_appear_on_demand() {
        kind!(Thing);
        let indices: Vec<_> =
            (2..1000).map(|value| Object::new(Thing(value)).unwrap().export()).collect();
        assert!(
            [0, 1]
                .iter()
                .chain(&indices)
                .all(|&index| find::<Thing>(index).unwrap().0 == index as usize)
        );
        assert!(find::<Thing>(1000).is_none() && find::<Thing>(u32::MAX).is_none());
    }
}
