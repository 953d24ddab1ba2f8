//! All-to-all in place, by swapping with one rank at a time: `pα + nβ`, with one block of scratch.
//!
//! In round `k` the pairs are the ranks that add up to `k`, modulo `p`.

use crate::plan::Plan;
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let (rank, size) = (shape.rank(), shape.size());
    let bytes = |peer| shape.edge(peer + 1) - shape.edge(peer);
    let peers = (0..size).map(|round| (round + size - rank) % size).filter(|&peer| peer != rank);
    let spare = plan.scratch(peers.clone().map(bytes).max().unwrap_or(0));
    for peer in peers {
        let (block, leaving) = (shape.output_block(peer), spare.slice(0, bytes(peer)));
        plan.copy(block, leaving);
        plan.send(peer, leaving);
        plan.receive(peer, block);
        plan.wait();
    }
}
