//! What a collective that uses the board needs beyond its plan. See `algorithm::board`.

use base::copier::Copier;
use datatype::Buffer;

use crate::plan::{Plan, WINDOW};
use crate::shape::TURNS;

const UNLIKE: u64 = u64::MAX;

/// A rank's length and turn, or [`UNLIKE`]; and whether it has failed. Each stands for all that
/// the rank has heard from.
type Stamp = [u64; 2];

pub(crate) struct Seat {
    /// The first is the one that the first phase writes.
    pub halves: [Buffer; 2],
    /// This rank's, and those being received.
    stamps: [Stamp; 1 + WINDOW],
    /// The plan that is not running: that with messages, unless it has fallen back.
    pub other_plan: Plan,
    pub has_fallen_back: bool,
    copier: Copier,
}

impl Seat {
    pub fn new(with_messages: Plan) -> Self {
        let (halves, stamps) = (std::array::from_fn(|_| Buffer::empty()), [[0; 2]; _]);
        Self {
            halves,
            stamps,
            other_plan: with_messages,
            has_fallen_back: false,
            copier: Copier::default(),
        }
    }

    pub fn begin(&mut self, halves: [Buffer; 2], len: usize, turn: u8) {
        self.halves = halves;
        self.stamps.fill([len as u64 * u64::from(TURNS) + u64::from(turn), 0]);
    }

    /// Copies to a region of the board that is long enough.
    pub fn write(&mut self, region: &Buffer, data: &Buffer) {
        let (Some(start), Some(data)) = (region.as_contiguous(), data.as_plain()) else {
            return region.copy_from(data);
        };
        // SAFETY: the plan checker shows that nothing else uses the region in this phase.
        let region = unsafe { std::slice::from_raw_parts_mut(start, region.len()) };
        self.copier.copy_in_frames(&mut region[..data.size()], data.bytes());
    }

    pub fn stamp(&mut self, index: u8, has_failed: bool) -> Buffer {
        self.stamps[0][1] |= u64::from(has_failed);
        let stamp = &raw mut self.stamps[usize::from(index)];
        // SAFETY: a seat stays in its box, and is not compared or given up under a request.
        unsafe { Buffer::contiguous(stamp.cast(), size_of::<Stamp>()) }
    }

    /// Says whether all that it has heard of are alike, and whether any has failed.
    pub fn compare(&mut self) -> (bool, bool) {
        let own = self.stamps[0][0];
        let is_alike = own != UNLIKE && self.stamps.iter().all(|stamp| stamp[0] == own);
        let has_failed = self.stamps.iter().any(|stamp| stamp[1] != 0);
        self.stamps.fill([if is_alike { own } else { UNLIKE }, has_failed.into()]);
        (is_alike, has_failed)
    }
}
