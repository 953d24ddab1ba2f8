//! Which algorithm runs: the first row for the family that suits the shape.
//!
//! A row's test reads only what all ranks agree on. It states a preference: short of the cases
//! in `needs`, every algorithm is right for every shape of its family.
//!
//! The thresholds for several hosts come from the model in `verify::cost`, whose tests hold them.

use base::{Placement, Result, fail};

use crate::algorithm::*;
use crate::plan::Plan;
use crate::shape::{Family, Shape};

pub(crate) struct Row {
    #[cfg(test)]
    pub name: &'static str,
    pub family: Family,
    pub needs: Needs,
    pub grouping: Grouping,
    suits: fn(&Shape) -> bool,
    build: fn(&Shape, &mut Plan),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Needs {
    Nothing,
    EqualBlocks,
    InPlace,
    TwoBuffers,
    /// It is known where the ranks are.
    Hosts,
    /// Each host's ranks also follow one another, and blocks are equal.
    HostsInOrder,
    /// There is a board, and blocks are equal.
    Board,
}

/// How a reduction brackets its operands, on which the rounding of a floating-point one depends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grouping {
    /// As all such algorithms of its family do, by the number of ranks alone. So does any that
    /// reduces nothing.
    Fixed,
    Own,
}

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
const NEVER: usize = usize::MAX;

/// Up to this many ranks, one round of direct messages beats a logarithm of rounds.
const FEW: usize = 8;

macro_rules! table {
    ($($family:ident, $needs:ident $(& $grouping:ident)?, $build:path, |$shape:pat_param| $suits:expr;)*) => {
        &[$(Row {
            #[cfg(test)]
            name: stringify!($build),
            family: Family::$family,
            needs: Needs::$needs,
            grouping: [$(Grouping::$grouping,)? Grouping::Fixed][0],
            suits: |$shape| $suits,
            build: $build,
        },)*]
    };
}

pub(crate) static INTRA: &[Row] = table! {
    // Up to the eager limit, a root need not wait for the others as it would here.
    Bcast, Board, board::bcast::build, |s| s.key.output > 64 * KIB;
    Reduce, Board, board::reduce::build, |s| s.source().len > 64 * KIB;
    Allreduce, Board, board::reduce::build, |s| s.source().len >= 32 * KIB;
    Allgather, Board, board::exchange::allgather, |s| s.site.is_crowded || share(s, s.key.output) >= 4 * KIB;
    Alltoall, Board, board::exchange::alltoall, |s| s.site.is_crowded || share(s, s.key.output) >= 4 * KIB;

    Barrier, Board, board::short::barrier, |s| s.calls_roll();
    Allreduce, Board, board::short::allreduce, |s|
        s.calls_roll() && (1..=2 * KIB).contains(&(s.source().len * s.size()));
    Barrier, Nothing, central::barrier, |s| s.site.is_crowded && s.size() > 2;
    Allreduce, Nothing, central::allreduce, |s|
        s.site.is_crowded && s.size() > 2 && s.source().len * s.size() <= 32 * KIB;

    // The algorithms for long data keep most of it among near ranks, and so are in levels already.
    Barrier, Hosts, two_level::barrier, |s| has_levels(s);
    Bcast, Hosts, two_level::bcast, |s| has_levels(s) && !(fills_bcast_trees(s) && root_leads_a_block(s));
    Reduce, HostsInOrder & Own, two_level::reduce, |s| has_levels(s) && !is_worth_cutting(s, 64 * KIB);
    Allreduce, HostsInOrder & Own, two_level::allreduce, |s| has_levels(s) && !is_worth_cutting(s, 64 * KIB);
    Allgather, HostsInOrder, two_level::allgather, |s| has_levels(s) && !fills_a_ring(s);

    Barrier, Nothing, barrier::build, |_| true;

    Bcast, Nothing, bcast::two_trees::build, |s| fills_bcast_trees(s);
    Bcast, Nothing, bcast::scatter_allgather::build, |s|
        s.size() > 4 && share(s, s.key.output) >= 32 * KIB;
    Bcast, Nothing, bcast::binomial::build, |_| true;

    Gather, EqualBlocks, gather::binomial::build, |s| is_worth_relaying(s);
    Gather, Nothing, gather::linear::build, |_| true;

    Scatter, EqualBlocks, scatter::binomial::build, |s| is_worth_relaying(s);
    Scatter, Nothing, scatter::linear::build, |_| true;

    Allgather, Nothing, allgather::direct::build, |s| s.size() <= by_layout(s, [4, FEW, 4]);
    Allgather, Nothing, allgather::ring::build, |s| fills_a_ring(s);
    Allgather, Nothing, allgather::dissemination::build, |_| true;

    Alltoall, EqualBlocks, alltoall::bruck::build, |s| {
        let in_blocks = if per_host(s) <= 4 { 512 } else { 256 };
        s.size() > 2 * FEW && share(s, s.key.output) <= by_layout(s, [256, 512, in_blocks])
    };
    Alltoall, InPlace, alltoall::swap::build, |_| true;
    Alltoall, TwoBuffers, alltoall::pairwise::build, |_| true;

    Reduce, Nothing & Own, reduce::two_trees::build, |s| fills_reduce_trees(s);
    Reduce, Nothing & Own, reduce::binomial::build, |s| s.size() <= 3 || !is_worth_cutting(s, 64 * KIB);
    Reduce, Nothing, reduce::halving::build, |_| true;

    Allreduce, Nothing, allreduce::recursive_doubling::build, |s|
        s.size() == 1 || !is_worth_cutting(s, 16 * KIB);
    Allreduce, Nothing & Own, allreduce::pairwise::build, |s|
        !s.size().is_power_of_two() && share(s, s.source().len) >= by_layout(s, [16 * KIB, 16 * KIB, NEVER]);
    Allreduce, Nothing & Own, allreduce::two_trees::build, |s|
        !s.size().is_power_of_two() && is_long(s, by_layout(s, [NEVER, MIB, MIB]));
    Allreduce, Nothing, allreduce::halving::build, |_| true;

    ReduceScatter, Nothing & Own, reduce_scatter::pairwise::build, |s| {
        let apart = if s.size().is_power_of_two() { 256 * KIB } else { 16 * KIB };
        s.size() <= 4 || share(s, s.edge(s.size())) >= by_layout(s, [16 * KIB, apart, NEVER])
    };
    ReduceScatter, Nothing, reduce_scatter::halving::build, |_| true;

    Scan, Nothing & Own, scan::pipeline::build, |s| s.size() > 2 && fills_a_chain(s);
    Scan, Nothing & Own, scan::two_trees::build, |s| fills_scan_trees(s);
    Scan, Nothing, scan::recursive_doubling::build, |_| true;
    Exscan, Nothing & Own, scan::pipeline::build, |s| s.size() > 3 && fills_a_chain(s);
    Exscan, Nothing & Own, scan::two_trees::build, |s| fills_scan_trees(s);
    Exscan, Nothing, scan::recursive_doubling::build, |_| true;

    Graph, TwoBuffers, neighbour::build, |_| true;
    Cartesian, TwoBuffers, neighbour::build, |_| true;
};

pub(crate) static INTER: &[Row] = table! {
    Barrier, Nothing, inter::barrier, |_| true;
    Bcast, Nothing, inter::bcast, |_| true;
    Gather, TwoBuffers, inter::gather, |_| true;
    Scatter, TwoBuffers, inter::scatter, |_| true;
    Allgather, TwoBuffers, inter::allgather, |_| true;
    Alltoall, TwoBuffers, inter::alltoall, |_| true;
    Reduce, TwoBuffers, inter::reduce, |_| true;
    Allreduce, TwoBuffers, inter::allreduce, |_| true;
    ReduceScatter, TwoBuffers, inter::reduce_scatter, |_| true;
};

/// Between two ranks a message is a board, unless a vector that outgrows their cores' own caches can
/// be reduced from there a part at a time.
pub(crate) fn gains_by_board(shape: &Shape) -> bool {
    let is_long_vector = shape.key.family == Family::Allreduce && shape.source().len >= MIB;
    shape.size() >= if is_long_vector { 2 } else { 3 }
}

/// Whether there are several hosts, and some have several ranks.
fn has_levels(shape: &Shape) -> bool {
    shape.hosts.is_some_and(|hosts| (2..hosts.size()).contains(&hosts.hosts()))
}

/// Chooses a threshold by where the ranks are:
/// - `together`: on one host, or there are only two;
/// - `apart`: neighbours in rank are on different hosts, as far as is known;
/// - `in_blocks`: each host has a run of ranks, which share its adapter.
fn by_layout(shape: &Shape, [together, apart, in_blocks]: [usize; 3]) -> usize {
    if shape.site.is_one_host || shape.size() <= 2 {
        together
    } else if has_levels(shape) && shape.hosts.is_some_and(Placement::is_consecutive) {
        in_blocks
    } else {
        apart
    }
}

fn per_host(shape: &Shape) -> usize {
    shape.hosts.map_or(1, |hosts| shape.size().div_ceil(hosts.hosts() as usize))
}

/// Whether the root is the first of a host's run of ranks. The two trees are laid out from the
/// root, so that few of their edges then leave a host.
fn root_leads_a_block(shape: &Shape) -> bool {
    let root = shape.root() as u32;
    shape.hosts.is_some_and(|hosts| {
        hosts.is_consecutive() && hosts.pattern().any(|(ranks, _)| ranks.start == root)
    })
}

/// Whether a reduction saves more by cutting its vector than it loses by twice the rounds.
fn is_worth_cutting(shape: &Shape, together: usize) -> bool {
    let in_blocks = if shape.size().is_power_of_two() { 32 * KIB } else { 64 * KIB };
    is_long(shape, by_layout(shape, [together, 32 * KIB, in_blocks]))
}

/// Whether the blocks of a gather or scatter are so short that a tree beats direct messages.
fn is_worth_relaying(shape: &Shape) -> bool {
    let most = if shape.size() > 16 * FEW { 8 * KIB } else { 4 * KIB };
    shape.size() > by_layout(shape, [FEW, 2 * FEW, FEW])
        && rooted_block(shape) <= by_layout(shape, [2 * KIB, most, most])
}

/// A ring takes each block through each adapter once, however many ranks share it.
fn fills_a_ring(shape: &Shape) -> bool {
    let in_blocks = (32 * KIB / per_host(shape)).max(4 * KIB);
    share(shape, shape.edge(shape.size())) >= by_layout(shape, [32 * KIB, 512 * KIB, in_blocks])
}

fn fills_a_chain(shape: &Shape) -> bool {
    let in_blocks = (16 * KIB / per_host(shape)).max(3 * KIB);
    share(shape, shape.source().len) >= by_layout(shape, [32 * KIB, 16 * KIB, in_blocks])
}

fn fills_bcast_trees(shape: &Shape) -> bool {
    let least = if shape.size() > 4 * FEW { 64 * KIB } else { 128 * KIB };
    shape.key.output >= by_layout(shape, [NEVER, least, least])
}

/// Halving is nearly as good, unless it has to fold ranks away first.
fn fills_reduce_trees(shape: &Shape) -> bool {
    let thresholds = match (shape.size().is_power_of_two(), root_leads_a_block(shape)) {
        (false, _) => [NEVER, 256 * KIB, 256 * KIB],
        (true, true) => [NEVER, 2 * MIB, 2 * MIB],
        (true, false) => [NEVER, 2 * MIB, NEVER],
    };
    is_long(shape, by_layout(shape, thresholds))
}

/// Recursive doubling takes every rank's vector through its host's adapter in most rounds.
fn fills_scan_trees(shape: &Shape) -> bool {
    let least = by_layout(shape, [NEVER, 128 * KIB, 64 * KIB / per_host(shape)]);
    shape.size() > 2 * FEW && shape.source().len >= least
}

fn share(shape: &Shape, bytes: usize) -> usize {
    bytes / shape.size()
}

/// The bytes that one rank gives to a gather, or takes from a scatter.
fn rooted_block(shape: &Shape) -> usize {
    let (one, all) = match shape.key.family {
        Family::Gather => (shape.key.input, shape.key.output),
        _ => (shape.key.output, shape.key.input),
    };
    if shape.is_root() { share(shape, all) } else { one }
}

/// Whether the vector of a reduction has `bytes`, and an element for every rank.
fn is_long(shape: &Shape, bytes: usize) -> bool {
    shape.source().len >= bytes && share(shape, shape.source().len) >= shape.key.grain
}

impl Row {
    pub fn serves(&self, shape: &Shape) -> bool {
        self.family == shape.key.family
            && (self.grouping == Grouping::Fixed || !shape.site.is_reproducible)
            && match self.needs {
                Needs::Nothing => true,
                Needs::EqualBlocks => !shape.key.varying,
                Needs::InPlace => shape.key.in_place,
                Needs::TwoBuffers => !shape.key.in_place,
                Needs::Board => {
                    let has_room = shape.key.grain <= share(shape, shape.slab_bytes);
                    shape.key.has_board && !shape.key.varying && has_room && gains_by_board(shape)
                }
                Needs::Hosts => shape.hosts.is_some(),
                Needs::HostsInOrder => {
                    !shape.key.varying && shape.hosts.is_some_and(Placement::is_consecutive)
                }
            }
    }

    pub fn plan(&self, shape: &Shape) -> Plan {
        let mut plan = Plan::default();
        self.extend(shape, &mut plan);
        plan
    }

    pub fn extend(&self, shape: &Shape, plan: &mut Plan) {
        (self.build)(shape, plan);
        plan.wait();
    }
}

pub(crate) fn select(shape: &Shape) -> Result<&'static Row> {
    let family = shape.key.family;
    let table = if shape.members.remote_size.is_some() { INTER } else { INTRA };
    match table.iter().find(|row| row.serves(shape) && (row.suits)(shape)) {
        Some(row) => Ok(row),
        None if table.iter().any(|row| row.family == family) => {
            fail!(Buffer, "MPI_IN_PLACE is not allowed on an intercommunicator")
        }
        None => fail!(Comm, "this collective ({family:?}) is not defined on an intercommunicator"),
    }
}
