//! What a collective that uses the board needs beyond its plan. See `algorithm::board`.

use std::ptr::NonNull;

use base::copier::Copier;
use datatype::{Buffer, Plain};

use crate::plan::{Plan, WINDOW};
use crate::roll::{CARDS_BYTES, Roll};
use crate::shape::{Key, Members, SLAB_BYTES, TURNS};

const UNLIKE: u64 = u64::MAX;

/// A rank's kind of call, length and turn, or [`UNLIKE`]; and whether it has failed. Each stands
/// for all that the rank has heard from.
type Stamp = [u64; 2];

pub fn board_bytes(size: u32) -> usize {
    Board::bytes(size as usize * SLAB_BYTES)
}

/// One rank's view of what the ranks share: two halves, and then the cards of the roll call.
#[derive(Clone, Copy)]
pub(crate) struct Board {
    start: NonNull<u8>,
    half_bytes: usize,
    members: Members,
    /// The phases that it has had, modulo [`TURNS`]. An odd one writes its second half.
    pub turn: u8,
}

// SAFETY: the memory is made to be shared.
unsafe impl Send for Board {}

impl Board {
    pub const fn bytes(half_bytes: usize) -> usize {
        2 * half_bytes + CARDS_BYTES
    }

    /// # Safety
    /// All members give the same [`bytes`](Self::bytes) of memory, which are aligned for words, are
    /// zero at first, serve nothing else, and outlive every copy of this.
    pub unsafe fn new(start: NonNull<u8>, half_bytes: usize, members: Members) -> Self {
        Self { start, half_bytes, members, turn: 0 }
    }

    #[inline]
    pub fn pass(&mut self, phases: usize) {
        self.turn = (self.turn + (phases % usize::from(TURNS)) as u8) % TURNS;
    }

    /// The half that the next phase writes, or the other.
    #[inline]
    pub fn half(&self, is_other: bool) -> Plain {
        let offset = usize::from((self.turn % 2 == 1) != is_other) * self.half_bytes;
        // SAFETY: `new`'s promise. The plan checker shows that no two uses of it conflict.
        unsafe { Plain::new(self.start.as_ptr().add(offset), self.half_bytes) }
    }

    /// The roll call that ends a phase of the next collective.
    #[inline]
    pub fn roll(&self, phase: usize, key: &Key) -> Roll {
        let turn = usize::from(self.turn) + phase;
        // SAFETY: `new`'s promise.
        unsafe {
            Roll::new(
                self.start.add(2 * self.half_bytes).cast(),
                self.members,
                turn,
                self.call(key),
            )
        }
    }

    /// What the ranks compare.
    #[inline]
    fn call(&self, key: &Key) -> u64 {
        (key.given() as u64 * u64::from(TURNS) + u64::from(self.turn)) << 4 | key.family as u64
    }
}

pub(crate) struct Seat {
    /// As it was when the collective began.
    pub board: Board,
    /// This rank's, and those being received.
    stamps: [Stamp; 1 + WINDOW],
    /// In a roll call, the ranks from this one up have been heard or given up on.
    pub awaited: usize,
    /// The plan that is not running: that with messages, unless it has fallen back.
    pub other_plan: Plan,
    pub has_fallen_back: bool,
    copier: Copier,
}

impl Seat {
    pub fn new(board: Board, with_messages: Plan) -> Self {
        Self {
            board,
            stamps: [[0; 2]; _],
            awaited: 0,
            other_plan: with_messages,
            has_fallen_back: false,
            copier: Copier::default(),
        }
    }

    pub fn begin(&mut self, board: Board, key: &Key) {
        (self.board, self.awaited) = (board, usize::MAX);
        self.stamps.fill([board.call(key), 0]);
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
