//! One rank's part in a collective, as data.
//!
//! Steps run in order. A send or a receive only starts; it holds its region until the next
//! [`Step::Wait`]. No message is sent for an empty region, which both of its ends can see.

use std::ops::Range;

use base::Rank;

use crate::port::Peer;

/// The most requests that a plan has outstanding.
pub(crate) const WINDOW: usize = 32;

/// Scratch regions start on a cache line, which also aligns them for any element.
pub(crate) const ALIGNMENT: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Area {
    /// The send buffer. It is never written.
    Input,
    /// The receive buffer.
    Output,
    Scratch,
    /// One peer's own buffer. A region of it is all of it, so a plan holds for any counts.
    InputBlock(u32),
    OutputBlock(u32),
    /// One of the two halves of what the ranks of a host share. See `algorithm::board`.
    Board(bool),
    /// What a message of the first barrier on the board says of its sender's call. This rank's is
    /// the first.
    Stamp(u8),
    /// No memory: a message that is sent although it is empty.
    Signal,
}

/// Some packed bytes of an area.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub area: Area,
    pub start: usize,
    pub len: usize,
}

impl Region {
    pub const SIGNAL: Region = Region::all_of(Area::Signal);

    /// For the areas that a plan does not know the length of.
    pub const fn all_of(area: Area) -> Region {
        Region { area, start: 0, len: usize::MAX }
    }

    pub fn slice(self, start: usize, len: usize) -> Region {
        assert!(start + len <= self.len, "{len} bytes at {start} are outside {self:?}");
        Region { area: self.area, start: self.start + start, len }
    }

    pub fn between(self, start: usize, end: usize) -> Region {
        self.slice(start, end - start)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Send {
        to: Peer,
        data: Region,
    },
    Receive {
        from: Peer,
        into: Region,
    },
    /// For every send and receive before it.
    Wait,
    Copy {
        from: Region,
        to: Region,
    },
    /// Takes in the stamps that have come. After the last, all ranks know whether theirs are alike.
    Compare {
        is_last: bool,
    },
    /// The two parts of the roll call that ends a phase, with a wait between them. See `roll`.
    Answer(u32),
    Hear(u32),
    /// `out = left op right`. `out` is one of the operands or apart from both.
    Reduce {
        left: Region,
        right: Region,
        out: Region,
    },
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Plan {
    pub steps: Vec<Step>,
    pub scratch_bytes: usize,
    /// If it uses the board, the steps of the barrier that ends each phase.
    pub phases: Vec<Range<usize>>,
    /// Posts since the last wait.
    outstanding: usize,
}

/// A bare number is a rank of the local group.
pub(crate) trait IntoPeer {
    fn into_peer(self) -> Peer;
}

impl IntoPeer for usize {
    fn into_peer(self) -> Peer {
        Peer::Local(Rank(self as u32))
    }
}

impl IntoPeer for Peer {
    fn into_peer(self) -> Peer {
        self
    }
}

impl Plan {
    pub fn scratch(&mut self, len: usize) -> Region {
        let start = self.scratch_bytes.next_multiple_of(ALIGNMENT);
        self.scratch_bytes = start + len;
        Region { area: Area::Scratch, start, len }
    }

    pub fn send(&mut self, to: impl IntoPeer, data: Region) {
        if data.len > 0 {
            self.steps.push(Step::Send { to: to.into_peer(), data });
            self.outstanding += 1;
        }
    }

    pub fn receive(&mut self, from: impl IntoPeer, into: Region) {
        if into.len > 0 {
            self.steps.push(Step::Receive { from: from.into_peer(), into });
            self.outstanding += 1;
        }
    }

    pub fn wait(&mut self) {
        if std::mem::take(&mut self.outstanding) > 0 {
            self.steps.push(Step::Wait);
        }
    }

    /// Waits if another post would overfill the window.
    pub fn make_room(&mut self) {
        if self.outstanding == WINDOW {
            self.wait();
        }
    }

    pub fn copy(&mut self, from: Region, to: Region) {
        if from.len > 0 && from != to {
            self.steps.push(Step::Copy { from, to });
        }
    }

    pub fn reduce(&mut self, left: Region, right: Region, out: Region) {
        if out.len > 0 {
            self.steps.push(Step::Reduce { left, right, out });
        }
    }
}
