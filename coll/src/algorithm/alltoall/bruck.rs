//! Bruck's all-to-all, for short equal blocks among many ranks: `⌈log p⌉ (α + nβ / 2)`.
//!
//! Slot `i` holds a block that must travel `i` ranks in all. It moves in the rounds whose distance
//! is a bit of `i`, together with the others that do.

use crate::algorithm::powers_below;
use crate::plan::Plan;
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let (rank, size) = (shape.rank(), shape.size());
    let source = shape.source();
    let block = source.len / size;
    let slots = plan.scratch(source.len);
    let (leaving, arriving) = (plan.scratch(size / 2 * block), plan.scratch(size / 2 * block));

    let (before, after) = (rank * block, (size - rank) * block);
    plan.copy(source.slice(before, block), shape.output_block(rank));
    plan.copy(source.between(before + block, source.len), slots.between(block, after));
    plan.copy(source.slice(0, before), slots.slice(after, before));
    for distance in powers_below(size) {
        // Each run of moving slots, with its offset in the message.
        let runs = (distance..size).step_by(2 * distance).enumerate().map(|(index, first)| {
            (
                slots.between(first * block, size.min(first + distance) * block),
                index * distance * block,
            )
        });
        let bytes = runs.clone().map(|(run, _)| run.len).sum();
        runs.clone().for_each(|(run, at)| plan.copy(run, leaving.slice(at, run.len)));
        plan.send((rank + distance) % size, leaving.slice(0, bytes));
        plan.receive((rank + size - distance) % size, arriving.slice(0, bytes));
        plan.wait();
        runs.for_each(|(run, at)| plan.copy(arriving.slice(at, run.len), run));
    }
    for slot in 1..size {
        plan.copy(
            slots.slice(slot * block, block),
            shape.output_block((rank + size - slot) % size),
        );
    }
}
