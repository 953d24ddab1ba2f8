//! Context ids, which need no agreement and so no messages.
//!
//! A communicator's id is a hash of its parent's, of how many children that has had, and of what
//! tells it from its siblings. Every member computes the same. Ids have 62 bits and are never
//! reused on purpose, so a process with 100,000 live communicators has two that collide with a
//! chance of one in a billion, and a message that outlives its communicator matches nothing.

use hashbrown::HashMap;
use parking_lot::Mutex;
use pml::Context;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContextId(u64);

/// The kinds of traffic on one communicator, which never match each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plane {
    PointToPoint,
    /// Of collectives, between the groups of an intercommunicator.
    Remote,
    /// Of collectives, within a group.
    Local,
    /// Between the leaders of groups that are being joined.
    Leaders,
}

impl Plane {
    pub const ALL: [Self; 4] = [Self::PointToPoint, Self::Remote, Self::Local, Self::Leaders];
}

const PLANE_MASK: u64 = 3;

/// The finalizer of SplitMix64: a permutation in which every bit affects every other.
fn scramble(mut x: u64) -> u64 {
    x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

impl ContextId {
    pub fn from_bits(bits: u64) -> Self {
        Self(bits & !PLANE_MASK)
    }

    pub fn bits(self) -> u64 {
        self.0
    }

    /// An id that is unrelated to this one, and to that of any other `salt`.
    #[must_use]
    pub fn derive(self, salt: u64) -> Self {
        Self::from_bits(scramble(
            self.0.wrapping_add(scramble(salt.wrapping_add(0x9e37_79b9_7f4a_7c15))),
        ))
    }

    /// The length comes first, or a descendant of one key's id could be that of a longer key.
    #[must_use]
    pub(crate) fn derive_all(self, key: impl IntoIterator<Item = u64>) -> Self {
        let key = Vec::from_iter(key);
        key.iter().copied().fold(self.derive(key.len() as u64), Self::derive)
    }

    #[inline(always)]
    pub fn plane(self, plane: Plane) -> Context {
        Context(self.0 | plane as u64)
    }
}

/// How many ids have been drawn from each stem.
#[derive(Default)]
pub struct Series(Mutex<HashMap<ContextId, u64>>);

impl Series {
    /// Each lane goes through the stem's ids by itself.
    pub fn next(&self, stem: ContextId, lane: u64) -> ContextId {
        let mut counts = self.0.lock();
        let count = counts.entry(stem.derive(lane)).or_default();
        *count += 1;
        stem.derive(*count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wide_and_deep_family_has_no_two_ids_alike() {
        let mut ids = vec![ContextId::from_bits(0)];
        for parent in 0..1000 {
            let parent = ids[parent];
            ids.extend(
                (0..20).flat_map(|child| {
                    (0..20).map(move |colour| parent.derive(child).derive(colour))
                }),
            );
        }
        assert_eq!(ids.iter().collect::<hashbrown::HashSet<_>>().len(), ids.len());
    }
}
