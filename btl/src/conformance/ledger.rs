//! A sink that checks every byte.
//!
//! The contents of an item follow from its sender, its receiver and its number in their stream.
//! So anything lost, repeated, misdirected or out of order shows as wrong contents.

use std::collections::HashMap;
use std::sync::LazyLock;

use base::{Error, Process};

use crate::{Flow, KINDS, Sink};

pub(super) const LONGEST_ITEM: usize = 12 << 20;
const OFFSETS: usize = 65_521;

static NOISE: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let word = |index: u64| index.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) ^ index;
    (0..=(LONGEST_ITEM + OFFSETS) as u64 / 8).flat_map(|index| word(index).to_le_bytes()).collect()
});

pub(super) fn contents(from: Process, to: Process, number: usize, len: usize) -> &'static [u8] {
    &NOISE[(from.index() * 7919 + to.index() * 331 + number * 13) % OFFSETS..][..len]
}

pub(super) fn kind(number: usize) -> u8 {
    number as u8 % KINDS
}

/// Something to send, by its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    Frame(usize),
    Direct(usize),
}

pub struct Ledger {
    me: Process,
    /// What has arrived whole and right, by sender.
    pub arrived: Vec<Vec<Item>>,
    pub lost: Vec<(Process, Error)>,
    /// The answer to every frame.
    pub flow: Flow,
    /// Whether direct transfers are given a place.
    pub expects_transfers: bool,
    /// The data of transfers on their way out, by receiver and source.
    pub(super) lent: HashMap<(Process, u32), Vec<u8>>,
    landing: HashMap<(Process, u32), Vec<u8>>,
}

impl Ledger {
    pub fn new(me: Process, size: usize) -> Self {
        let (lent, landing, lost) = Default::default();
        let arrived = vec![Vec::new(); size];
        Self { me, arrived, lost, flow: Flow::Continue, expects_transfers: true, lent, landing }
    }

    /// Checks the next item from `from`, and returns its number.
    fn record(&mut self, from: Process, item: Item, bytes: &[u8]) -> usize {
        assert!(self.lost.iter().all(|(peer, _)| *peer != from), "{item:?} from the lost {from}");
        let number = self.arrived[from.index()].len();
        let right = bytes == contents(from, self.me, number, bytes.len());
        assert!(right, "item {number} from {from}, {item:?}, has the wrong contents");
        self.arrived[from.index()].push(item);
        number
    }
}

// SAFETY: a landing place is a vector's heap memory, which stays put until `landed` removes it or
// the ledger is dropped. `Rank` drops its transport first.
unsafe impl Sink for Ledger {
    fn frame(&mut self, from: Process, frame_kind: u8, bytes: &[u8]) -> Flow {
        let number = self.record(from, Item::Frame(bytes.len()), bytes);
        assert_eq!(frame_kind, kind(number), "the kind of item {number} from {from}");
        self.flow
    }

    fn landing(&mut self, from: Process, target: u32, len: usize) -> Option<*mut u8> {
        assert!(!self.landing.contains_key(&(from, target)), "transfer {target} began twice");
        let place = || self.landing.entry((from, target)).or_insert(vec![0; len]).as_mut_ptr();
        self.expects_transfers.then(place)
    }

    fn landed(&mut self, from: Process, target: u32) {
        let bytes = self.landing.remove(&(from, target)).expect("a transfer that has begun");
        assert_eq!(self.record(from, Item::Direct(bytes.len()), &bytes), target as usize);
    }

    fn sent(&mut self, to: Process, source: u32) {
        let mut bytes = self.lent.remove(&(to, source)).expect("a transfer that is on its way");
        // A transport that still reads the data now delivers something else.
        bytes.fill(0);
        std::hint::black_box(bytes);
    }

    fn lost(&mut self, peer: Process, cause: Error) {
        assert!(self.lost.iter().all(|(other, _)| *other != peer), "{peer} was lost twice");
        self.lost.push((peer, cause));
    }
}
