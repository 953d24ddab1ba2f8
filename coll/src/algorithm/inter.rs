//! The collectives of an intercommunicator, in one plain form each.
//!
//! Blocks go straight to the rank that wants them. Whatever is common to a group goes through its
//! rank 0, the leader, and along a binomial tree.

use base::Rank;

use super::bcast::binomial::spread;
use super::reduce::binomial::collect;
use crate::call::Root;
use crate::plan::{Plan, Region, WINDOW};
use crate::port::Peer;
use crate::shape::Shape;

const LEADER: usize = 0;

fn remote(rank: usize) -> Peer {
    Peer::Remote(Rank(rank as u32))
}

/// Calls `at_root` on the root, and `across` with the root on the ranks of the other group.
fn rooted(
    shape: &Shape,
    plan: &mut Plan,
    at_root: impl Fn(&mut Plan),
    across: impl Fn(&mut Plan, Peer),
) {
    match shape.key.root {
        Some(Root::Here) => at_root(plan),
        Some(Root::Rank(root)) => across(plan, Peer::Remote(root)),
        Some(Root::Elsewhere) | None => {}
    }
}

fn swap_between_leaders(shape: &Shape, plan: &mut Plan, ours: Region, theirs: Region) {
    if shape.rank() == LEADER {
        plan.send(remote(LEADER), ours);
        plan.receive(remote(LEADER), theirs);
        plan.wait();
    }
}

pub fn barrier(shape: &Shape, plan: &mut Plan) {
    super::barrier::build(shape, plan);
    swap_between_leaders(shape, plan, Region::SIGNAL, Region::SIGNAL);
    spread(shape, plan, LEADER, Region::SIGNAL);
}

pub fn bcast(shape: &Shape, plan: &mut Plan) {
    let across = |plan: &mut Plan, root| {
        if shape.rank() == LEADER {
            plan.receive(root, shape.output());
        }
        spread(shape, plan, LEADER, shape.output());
    };
    rooted(shape, plan, |plan| plan.send(remote(LEADER), shape.output()), across);
}

pub fn gather(shape: &Shape, plan: &mut Plan) {
    let at_root = |plan: &mut Plan| {
        for peer in 0..shape.members.peers() {
            plan.make_room();
            plan.receive(remote(peer), shape.output_block(peer));
        }
    };
    rooted(shape, plan, at_root, |plan, root| plan.send(root, shape.input()));
}

pub fn scatter(shape: &Shape, plan: &mut Plan) {
    let at_root = |plan: &mut Plan| {
        for peer in 0..shape.members.peers() {
            plan.make_room();
            plan.send(remote(peer), shape.input_block(peer));
        }
    };
    rooted(shape, plan, at_root, |plan, root| plan.receive(root, shape.output()));
}

pub fn allgather(shape: &Shape, plan: &mut Plan) {
    exchange(shape, plan, |_| shape.input());
}

pub fn alltoall(shape: &Shape, plan: &mut Plan) {
    exchange(shape, plan, |peer| shape.input_block(peer));
}

/// A pairwise exchange, as if both groups had the size of the larger.
fn exchange(shape: &Shape, plan: &mut Plan, block_for: impl Fn(usize) -> Region) {
    let (rank, peers) = (shape.rank(), shape.members.peers());
    let size = peers.max(shape.size());
    for distance in 0..size {
        let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
        if distance % (WINDOW / 2) == 0 {
            plan.wait();
        }
        if to < peers {
            plan.send(remote(to), block_for(to));
        }
        if from < peers {
            plan.receive(remote(from), shape.output_block(from));
        }
    }
}

pub fn reduce(shape: &Shape, plan: &mut Plan) {
    let across = |plan: &mut Plan, root| {
        let ours = collect(shape, plan, LEADER, shape.input(), None);
        if shape.rank() == LEADER {
            plan.send(root, ours);
        }
    };
    rooted(shape, plan, |plan| plan.receive(remote(LEADER), shape.output()), across);
}

pub fn allreduce(shape: &Shape, plan: &mut Plan) {
    let ours = collect(shape, plan, LEADER, shape.input(), None);
    swap_between_leaders(shape, plan, ours, shape.output());
    spread(shape, plan, LEADER, shape.output());
}

pub fn reduce_scatter(shape: &Shape, plan: &mut Plan) {
    let ours = collect(shape, plan, LEADER, shape.input(), None);
    if shape.rank() != LEADER {
        return plan.receive(LEADER, shape.output());
    }
    let theirs = plan.scratch(shape.edge(shape.size()));
    let share = |rank| theirs.between(shape.edge(rank), shape.edge(rank + 1));
    swap_between_leaders(shape, plan, ours, theirs);
    for rank in 1..shape.size() {
        plan.make_room();
        plan.send(rank, share(rank));
    }
    plan.copy(share(LEADER), shape.output());
}
