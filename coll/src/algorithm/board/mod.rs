//! Algorithms for long data among the ranks of one host, which share a *board* of memory.
//!
//! A message costs a copy at each end. What is put on the board once can be read by any number of
//! ranks, and reduced from where it lies, and all ranks do so at once.
//!
//! A plan is a series of phases with a barrier after each. The board has two halves, with a slab
//! for each rank: a phase writes one half, and reads what the phase before wrote to the other. The
//! halves go on alternating from one collective to the next, so none needs a closing barrier.
//!
//! Nothing on the board has a length, as a message has. So the first barrier compares the ranks'
//! lengths, and if they differ all begin again with messages.

pub mod bcast;
pub mod exchange;
pub mod reduce;
pub mod short;

use crate::plan::{ALIGNMENT, Area, Plan, Region, Step};
use crate::shape::Shape;

/// The slab of `rank` that this phase writes.
fn writing(shape: &Shape, plan: &Plan, rank: usize) -> Region {
    let area = Area::Board(plan.phases.len() % 2 == 1);
    Region { area, start: rank * shape.slab_bytes, len: shape.slab_bytes }
}

/// The one that it reads.
fn reading(shape: &Shape, plan: &Plan, rank: usize) -> Region {
    Region { area: Area::Board(plan.phases.len().is_multiple_of(2)), ..writing(shape, plan, rank) }
}

fn end_phase(shape: &Shape, plan: &mut Plan) {
    let first = plan.steps.len();
    if shape.calls_roll() {
        let phase = plan.phases.len() as u32;
        plan.steps.extend([Step::Answer(phase), Step::Wait, Step::Hear(phase)]);
    } else {
        if shape.site.is_crowded {
            super::central::barrier(shape, plan);
        } else {
            super::barrier::build(shape, plan);
        }
        plan.wait();
        if plan.phases.is_empty() {
            stamp(plan, first);
        }
    }
    plan.phases.push(first..plan.steps.len());
}

/// Makes the barrier that begins at a step carry stamps.
fn stamp(plan: &mut Plan, first: usize) {
    let (barrier, mut received) = (plan.steps.split_off(first), 0);
    for (at, &step) in barrier.iter().enumerate() {
        plan.steps.push(match step {
            Step::Send { to, .. } => Step::Send { to, data: Region::all_of(Area::Stamp(0)) },
            Step::Receive { from, .. } => {
                received += 1;
                Step::Receive { from, into: Region::all_of(Area::Stamp(received)) }
            }
            other => other,
        });
        if step == Step::Wait {
            received = 0;
            plan.steps.push(Step::Compare { is_last: at + 1 == barrier.len() });
        }
    }
}

/// The bytes of a slab that there are for each rank: whole elements, and whole cache lines if
/// elements do not matter.
fn share_of_slab(shape: &Shape) -> usize {
    let bytes = shape.slab_bytes / shape.size();
    let grain =
        if shape.key.grain == 1 && bytes >= ALIGNMENT { ALIGNMENT } else { shape.key.grain };
    bytes - bytes % grain
}

/// The start and the length of each piece of `len` bytes.
fn pieces(len: usize, each: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..len).step_by(each).map(move |start| (start, each.min(len - start)))
}
