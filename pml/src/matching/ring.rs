//! A queue whose ends cost fewer instructions than a `VecDeque`'s, and never a call.

/// Both counts only ever grow. The slots are none, or a power of two.
pub struct Ring<T> {
    slots: Box<[T]>,
    taken: usize,
    added: usize,
}

impl<T> Default for Ring<T> {
    fn default() -> Self {
        Self { slots: Box::default(), taken: 0, added: 0 }
    }
}

impl<T: Copy> Ring<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.added.wrapping_sub(self.taken)
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.added == self.taken
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.len() < self.slots.len()
    }

    #[inline(always)]
    fn place(&self, count: usize) -> usize {
        count & self.slots.len().wrapping_sub(1)
    }

    #[inline(always)]
    pub fn front(&self) -> Option<&T> {
        (!self.is_empty()).then(|| self.slots.get(self.place(self.taken)))?
    }

    /// The first few, at least one if there are any.
    #[inline(always)]
    pub fn front_run(&self) -> &[T] {
        let rest = self.slots.get(self.place(self.taken)..).unwrap_or_default();
        &rest[..rest.len().min(self.len())]
    }

    /// For at most as many as it has.
    #[inline(always)]
    pub fn remove_front(&mut self, count: usize) {
        debug_assert!(count <= self.len());
        self.taken = self.taken.wrapping_add(count);
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.len()).map(|at| &self.slots[self.place(self.taken.wrapping_add(at))])
    }

    /// Makes room for one more. `filler` is any value.
    #[cold]
    pub fn grow(&mut self, filler: T) {
        let slots = vec![filler; (2 * self.slots.len()).max(16)].into();
        let mut grown = Self { slots, taken: self.taken, added: self.taken };
        self.iter().for_each(|&value| grown.push(value));
        *self = grown;
    }

    /// How many have ever been pushed.
    #[inline(always)]
    pub fn added(&self) -> usize {
        self.added
    }

    /// For one that has room.
    #[inline(always)]
    pub fn push(&mut self, value: T) {
        debug_assert!(self.has_room());
        self.slots[self.place(self.added)] = value;
        self.added = self.added.wrapping_add(1);
    }

    /// Its time grows with `at`, which is below the length.
    #[inline(always)]
    pub fn remove(&mut self, at: usize) {
        debug_assert!(at < self.len());
        for count in (0..at).rev().map(|before| self.taken.wrapping_add(before)) {
            self.slots[self.place(count.wrapping_add(1))] = self.slots[self.place(count)];
        }
        self.taken = self.taken.wrapping_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_the_order_of_a_deque_through_growth_and_removal() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut ring, mut deque) = (Ring::default(), std::collections::VecDeque::new());
        let mut pushes = 0;
        for value in 0..2000 {
            if rng.u8(..5) < 3 || deque.is_empty() {
                (!ring.has_room()).then(|| ring.grow(0));
                ring.push(value);
                deque.push_back(value);
                pushes += 1;
            } else {
                let at = rng.usize(..deque.len().min(9));
                ring.remove(at);
                deque.remove(at);
            }
            assert!(ring.iter().eq(&deque) && ring.front() == deque.front());
            assert_eq!(ring.added(), pushes);
        }
    }
}
