//! One collective of equal blocks on a cluster, and its plans reduced to what takes time.

use base::{Placement, Rank};

use crate::plan::{Area, Plan, Region, Step};
use crate::select::Row;
use crate::shape::{Family, Key, Shape};
use crate::{Members, Peer, Root, Site};

#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub family: Family,
    pub ranks: usize,
    /// Hosts are filled in rank order.
    pub per_host: usize,
    pub root: usize,
    /// Of the vector, or of one block.
    pub bytes: usize,
}

/// It is small, because 4,096 ranks have 50 million of them.
#[derive(Clone, Copy)]
pub enum Action {
    Send { to: u16, bytes: u32 },
    Receive { from: u16, bytes: u32 },
    Wait,
    Copy { bytes: u32 },
    Reduce { bytes: u32 },
}

/// A job with what its ranks' shapes refer to.
pub struct Shapes {
    job: Job,
    list: Vec<usize>,
    hosts: Option<Placement>,
}

impl Shapes {
    pub fn new(job: Job) -> Shapes {
        let edges = if job.family == Family::ReduceScatter { job.ranks + 1 } else { 0 };
        // With a rank on each host, a plan in two levels would only repeat one of the others.
        let placement = || Placement::of((0..job.ranks).map(|rank| rank / job.per_host));
        Shapes {
            job,
            list: (0..edges).map(|rank| rank * job.bytes).collect(),
            hosts: (job.per_host > 1).then(placement),
        }
    }

    /// Reductions are of doubles.
    pub fn of(&self, rank: usize) -> Shape<'_> {
        use Family::*;
        let Job { family, ranks, root, bytes: one, .. } = self.job;
        let (all, at_root) = (ranks * one, usize::from(rank == root));
        let (input, output, grain) = match family {
            Barrier => (0, 0, 1),
            Bcast => (0, one, 1),
            Gather => (one, at_root * all, 1),
            Scatter => (at_root * all, one, 1),
            Allgather => (one, all, 1),
            Alltoall => (all, all, 1),
            Reduce => (one, at_root * one, 8),
            Allreduce | Scan | Exscan => (one, one, 8),
            ReduceScatter => (all, one, 8),
            Graph | Cartesian => unreachable!("a neighbourhood has one algorithm"),
        };
        let root = matches!(family, Bcast | Gather | Scatter | Reduce)
            .then_some(Root::Rank(Rank(root as u32)));
        let (varying, in_place, has_board) = (false, false, false);
        Shape {
            members: Members { rank: Rank(rank as u32), size: ranks as u32, remote_size: None },
            key: Key { family, varying, in_place, has_board, turn: 0, root, input, output, grain },
            list: &self.list,
            hosts: self.hosts.as_ref(),
            site: Site::default(),
            slab_bytes: Site::default().slab_bytes(),
        }
    }

    /// What each rank does if `row` is run.
    pub fn programs(&self, row: &Row) -> Vec<Vec<Action>> {
        (0..self.job.ranks).map(|rank| program(&row.plan(&self.of(rank)))).collect()
    }
}

pub fn program(plan: &Plan) -> Vec<Action> {
    let bytes = |region: Region| match region.area {
        Area::Signal => 0,
        _ => u32::try_from(region.len).expect("a job's buffers are below 4 GiB"),
    };
    let rank = |peer| match peer {
        Peer::Local(rank) => rank.0 as u16,
        Peer::Remote(_) => unreachable!("a job has one group"),
    };
    let action = |step: &Step| match *step {
        Step::Send { to, data } => Action::Send { to: rank(to), bytes: bytes(data) },
        Step::Receive { from, into } => Action::Receive { from: rank(from), bytes: bytes(into) },
        Step::Wait | Step::Compare { .. } | Step::Answer(_) | Step::Hear(_) => Action::Wait,
        Step::Copy { to, .. } => Action::Copy { bytes: bytes(to) },
        Step::Reduce { out, .. } => Action::Reduce { bytes: bytes(out) },
    };
    plan.steps.iter().map(action).collect()
}
