//! Values addressed by small integers, which can travel in a handle or a message header.

use std::ops::{Index, IndexMut};

const END: u32 = u32::MAX;

enum Entry<T> {
    Used(T),
    Free { next: u32 },
}

/// The most recently freed key is reused first, so a steady state stays in a few cache lines
/// and allocates nothing.
pub struct Slab<T> {
    entries: Vec<Entry<T>>,
    first_free: u32,
}

impl<T> Default for Slab<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Slab<T> {
    pub const fn new() -> Self {
        Self { entries: Vec::new(), first_free: END }
    }

    #[inline(always)]
    pub fn insert(&mut self, value: T) -> u32 {
        self.insert_with(|_| value)
    }

    /// The value is made from its key once there is room, so it can be built in place.
    #[inline(always)]
    pub fn insert_with(&mut self, make: impl FnOnce(u32) -> T) -> u32 {
        if !self.has_room() {
            self.grow();
        }
        self.insert_into_room(make)
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.first_free != END
    }

    /// The same as [`insert_with`](Self::insert_with), but it never grows.
    ///
    /// # Panics
    /// If it has no room.
    #[inline(always)]
    pub fn insert_into_room(&mut self, make: impl FnOnce(u32) -> T) -> u32 {
        let key = self.first_free;
        let Some(entry @ &mut Entry::Free { next }) = self.entries.get_mut(key as usize) else {
            full()
        };
        self.first_free = next;
        // The old entry is free and owns nothing; saying so spares the drop glue.
        std::mem::forget(std::mem::replace(entry, Entry::Used(make(key))));
        key
    }

    #[cold]
    fn grow(&mut self) {
        self.first_free = u32::try_from(self.entries.len()).expect("fewer than 2^32 entries");
        self.entries.push(Entry::Free { next: END });
    }

    /// # Panics
    /// If `key` is not in use.
    #[inline(always)]
    pub fn remove(&mut self, key: u32) -> T {
        let free = Entry::Free { next: self.first_free };
        match std::mem::replace(&mut self.entries[key as usize], free) {
            Entry::Used(value) => {
                self.first_free = key;
                value
            }
            Entry::Free { .. } => unused(key),
        }
    }

    /// Frees `key` without dropping its value, if it is in use and the caller `agrees`.
    #[inline(always)]
    pub fn forget_if(&mut self, key: u32, agrees: impl FnOnce(&T) -> bool) -> bool {
        let Some(entry) = self.entries.get_mut(key as usize) else { return false };
        if !matches!(&*entry, Entry::Used(value) if agrees(value)) {
            return false;
        }
        let next = std::mem::replace(&mut self.first_free, key);
        std::mem::forget(std::mem::replace(entry, Entry::Free { next }));
        true
    }

    /// Like [`remove`](Self::remove), but drops the value where it lies.
    #[inline(always)]
    pub fn discard(&mut self, key: u32) {
        let entry = &mut self.entries[key as usize];
        if matches!(entry, Entry::Free { .. }) {
            unused(key);
        }
        *entry = Entry::Free { next: std::mem::replace(&mut self.first_free, key) };
    }

    #[inline(always)]
    pub fn get(&self, key: u32) -> Option<&T> {
        match self.entries.get(key as usize) {
            Some(Entry::Used(value)) => Some(value),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: u32) -> Option<&mut T> {
        match self.entries.get_mut(key as usize) {
            Some(Entry::Used(value)) => Some(value),
            _ => None,
        }
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.entries.iter_mut().filter_map(|entry| match entry {
            Entry::Used(value) => Some(value),
            Entry::Free { .. } => None,
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        (0..).zip(&self.entries).filter_map(|(key, entry)| match entry {
            Entry::Used(value) => Some((key, value)),
            Entry::Free { .. } => None,
        })
    }
}

#[cold]
fn full() -> ! {
    panic!("the slab has no free entry")
}

#[cold]
fn unused(key: u32) -> ! {
    panic!("slab key {key} is not in use")
}

impl<T> Index<u32> for Slab<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, key: u32) -> &T {
        self.get(key).unwrap_or_else(|| unused(key))
    }
}

impl<T> IndexMut<u32> for Slab<T> {
    #[inline(always)]
    fn index_mut(&mut self, key: u32) -> &mut T {
        self.get_mut(key).unwrap_or_else(|| unused(key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_freed_key_is_reused_first() {
        let mut slab = Slab::new();
        let keys = ["a", "b", "c"].map(|value| slab.insert(value));
        assert_eq!(slab.remove(keys[0]), "a");
        assert_eq!(slab.remove(keys[2]), "c");
        assert_eq!(slab.get(keys[2]), None);
        assert_eq!(["d", "e", "f"].map(|value| slab.insert(value)), [2, 0, 3]);
        assert_eq!(slab.iter().map(|(_, value)| *value).collect::<String>(), "ebdf");
    }
}
