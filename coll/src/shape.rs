//! Everything that a plan may depend on.

use base::{Placement, Rank};

use crate::call::Root;
use crate::plan::{Area, Region};

/// A rank's place in a communicator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Members {
    pub rank: Rank,
    /// Of the local group.
    pub size: u32,
    /// Of the other group, if it is an intercommunicator.
    pub remote_size: Option<u32>,
}

impl Members {
    /// How many ranks data is exchanged with.
    #[inline]
    pub(crate) fn peers(self) -> usize {
        self.remote_size.unwrap_or(self.size) as usize
    }

    #[inline]
    pub(crate) fn is(self, root: Root) -> bool {
        root == if self.remote_size.is_some() { Root::Here } else { Root::Rank(self.rank) }
    }
}

/// The circumstances of a communicator, which are the same on all its members.
#[derive(Clone, Copy, Debug, Default)]
pub struct Site {
    pub is_one_host: bool,
    /// It is on one host, which has more ranks than cores.
    pub is_crowded: bool,
    /// Reductions must group their operands in one way, whatever the algorithm.
    pub is_reproducible: bool,
}

/// Each rank's part of each half of a board.
pub(crate) const SLAB_BYTES: usize = 512 << 10;

impl Site {
    /// How much of a slab is used. What a rank has of both halves should stay in its core's own
    /// cache, but ranks that share a core lose that anyway, and each phase costs them all a turn.
    pub(crate) fn slab_bytes(self) -> usize {
        if self.is_crowded { SLAB_BYTES } else { SLAB_BYTES / 2 }
    }
}

/// After so many phases, each half of a board has been used in each of its two layouts.
pub(crate) const TURNS: u8 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Family {
    Barrier,
    Bcast,
    Gather,
    Scatter,
    Allgather,
    Alltoall,
    Reduce,
    Allreduce,
    ReduceScatter,
    Scan,
    Exscan,
    Graph,
    Cartesian,
}

/// The part of a shape that has a fixed size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key {
    pub family: Family,
    /// Whether each peer has a buffer of its own, as in the `v` forms.
    pub varying: bool,
    pub in_place: bool,
    /// Whether there is a board, and no other collective can be using it.
    pub has_board: bool,
    /// For a long all-to-all, the phases that the board has had, modulo [`TURNS`].
    pub turn: u8,
    pub root: Option<Root>,
    /// Packed bytes in [`Area::Input`].
    pub input: usize,
    /// Packed bytes in [`Area::Output`].
    pub output: usize,
    /// The vector of a reduction may be cut only at multiples of this.
    pub grain: usize,
}

/// Below this, a plan is worth trying at a dash, and the board's slots are not worth swapping.
const SHORT_BYTES: usize = 4096;

impl Key {
    /// The length that the ranks of a board compare.
    pub fn given(&self) -> usize {
        if self.in_place || self.family == Family::Bcast { self.output } else { self.input }
    }

    /// Whether its plan depends on the [`turn`](Self::turn). Ranks that give alike agree on that.
    #[inline(always)]
    pub fn swaps_slots(&self) -> bool {
        let is_long = !self.varying && self.given() >= SHORT_BYTES;
        self.family == Family::Alltoall && self.has_board && is_long
    }

    #[inline(always)]
    pub fn is_short(&self) -> bool {
        !self.varying && self.input.max(self.output) < SHORT_BYTES
    }
}

/// `MPI_PROC_NULL` in a list of neighbours.
pub(crate) const NOBODY: usize = usize::MAX;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Shape<'a> {
    pub members: Members,
    pub key: Key,
    /// Where the plan depends on unequal blocks, their running total from zero. For a
    /// neighbourhood, the number of sources, the sources, and then the destinations.
    pub list: &'a [usize],
    /// Where the ranks are, if that is known.
    pub hosts: Option<&'a Placement>,
    pub site: Site,
    pub slab_bytes: usize,
}

impl Shape<'_> {
    pub fn rank(&self) -> usize {
        self.members.rank.index()
    }

    pub fn size(&self) -> usize {
        self.members.size as usize
    }

    /// Whether the barriers on its board are roll calls.
    pub fn calls_roll(&self) -> bool {
        self.site.is_crowded && self.size() <= crate::roll::MOST_RANKS
    }

    /// The root of a call on an intracommunicator.
    pub fn root(&self) -> usize {
        match self.key.root {
            Some(Root::Rank(root)) => root.index(),
            other => unreachable!("{other:?} names no rank"),
        }
    }

    pub fn is_root(&self) -> bool {
        self.key.root.is_some_and(|root| self.members.is(root))
    }

    pub fn input(&self) -> Region {
        Region { area: Area::Input, start: 0, len: self.key.input }
    }

    pub fn output(&self) -> Region {
        Region { area: Area::Output, start: 0, len: self.key.output }
    }

    /// Where this rank's data is at the start.
    pub fn source(&self) -> Region {
        if self.key.in_place { self.output() } else { self.input() }
    }

    pub fn input_block(&self, peer: usize) -> Region {
        self.block(self.input(), Area::InputBlock(peer as u32), peer)
    }

    pub fn output_block(&self, peer: usize) -> Region {
        self.block(self.output(), Area::OutputBlock(peer as u32), peer)
    }

    fn block(&self, whole: Region, own: Area, peer: usize) -> Region {
        let len = whole.len / self.members.peers();
        if self.key.varying { Region::all_of(own) } else { whole.slice(peer * len, len) }
    }

    /// Where output block `peer` would start if the blocks lay end to end.
    pub fn edge(&self, peer: usize) -> usize {
        if self.list.is_empty() { peer * (self.key.output / self.size()) } else { self.list[peer] }
    }

    /// The edges that cut `bytes` into `pieces` as evenly as the grain allows.
    pub fn even_edges(
        &self,
        bytes: usize,
        pieces: usize,
    ) -> impl Fn(usize) -> usize + Copy + use<> {
        let grain = self.key.grain;
        let (each, extra) = (bytes / grain / pieces, bytes / grain % pieces);
        move |piece| (piece * each + piece.min(extra)) * grain
    }
}
