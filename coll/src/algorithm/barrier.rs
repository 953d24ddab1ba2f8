//! Barrier by dissemination, for every size: `⌈log p⌉ α`.
//!
//! After the round at distance `d`, a rank has heard of the `2d - 1` ranks before it.

use super::powers_below;
use crate::plan::{Plan, Region};
use crate::shape::Shape;

pub fn build(shape: &Shape, plan: &mut Plan) {
    let (rank, size) = (shape.rank(), shape.size());
    for distance in powers_below(size) {
        plan.send((rank + distance) % size, Region::SIGNAL);
        plan.receive((rank + size - distance) % size, Region::SIGNAL);
        plan.wait();
    }
}
