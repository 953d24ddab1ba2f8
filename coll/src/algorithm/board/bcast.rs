//! Broadcast by the board: one copy for each rank. The root writes a piece while the others read
//! the one before.

use super::{end_phase, pieces, reading, writing};
use crate::plan::{Plan, Region};
use crate::shape::Shape;

/// Every root uses the first slabs, so that fewer lines pass through the caches.
pub fn build(shape: &Shape, plan: &mut Plan) {
    let (data, slabs) =
        (shape.output(), if shape.site.is_crowded { shape.size().min(2) } else { 1 });
    for (start, len) in pieces(data.len, slabs * shape.slab_bytes) {
        if shape.is_root() {
            plan.copy(data.slice(start, len), Region { len, ..writing(shape, plan, 0) });
        }
        end_phase(shape, plan);
        if !shape.is_root() {
            plan.copy(Region { len, ..reading(shape, plan, 0) }, data.slice(start, len));
        }
    }
}
