//! Reduce and allreduce by the board: each rank copies `n` in, reduces `n`, and copies `n` out.
//!
//! The vector goes through in chunks, of which each rank reduces one share. A rank's slab has the
//! shares that it gives to the others and, in the place of its own, its result for the chunk before.
//! That is copied there: a copy gets into lines that other cores have read faster than a reduction does.
//!
//! Two ranks swap their slabs each time that a half comes round, so that each writes where it has read.

use super::{end_phase, pieces, reading, share_of_slab, writing};
use crate::algorithm::hypercube::Combiner;
use crate::plan::Plan;
use crate::shape::{Family, Shape};

pub fn build(shape: &Shape, plan: &mut Plan) {
    let (rank, size, place) = (shape.rank(), shape.size(), share_of_slab(shape));
    let chunks = Vec::from_iter(pieces(shape.source().len, place * size));
    let share = |chunk: usize, owner: usize| {
        let (start, len) = chunks[chunk];
        let edge = shape.even_edges(len, size);
        (start + edge(owner), edge(owner + 1) - edge(owner))
    };
    let combiner = Combiner::new(plan, size, place);
    let takes_result = shape.key.family == Family::Allreduce || shape.is_root();
    let spare = (shape.key.in_place || !takes_result).then(|| plan.scratch(place));
    let slab = |phase: usize, rank: usize| rank ^ usize::from(size == 2 && phase & 2 != 0);
    for phase in 0..chunks.len() + 2 {
        if let Some(chunk) = phase.checked_sub(2).filter(|_| takes_result) {
            for owner in (0..size).filter(|&owner| owner != rank) {
                let (start, len) = share(chunk, owner);
                let result = reading(shape, plan, slab(phase - 1, owner)).slice(owner * place, len);
                plan.copy(result, shape.output().slice(start, len));
            }
        }
        if let Some(chunk) = phase.checked_sub(1).filter(|&chunk| chunk < chunks.len()) {
            let (start, len) = share(chunk, rank);
            let operands = Vec::from_iter((0..size).map(|peer| match peer == rank {
                true => shape.source().slice(start, len),
                false => reading(shape, plan, slab(phase - 1, peer)).slice(rank * place, len),
            }));
            let output = takes_result.then(|| shape.output().slice(start, len));
            let result =
                spare.map(|spare| spare.slice(0, len)).or(output).expect("one or the other");
            combiner.combine(plan, &operands, result);
            if !(takes_result && shape.key.family == Family::Reduce) {
                plan.copy(result, writing(shape, plan, slab(phase, rank)).slice(rank * place, len));
            }
            output.inspect(|&output| plan.copy(result, output));
        }
        for owner in (0..size).filter(|&owner| owner != rank && phase < chunks.len()) {
            let (start, len) = share(phase, owner);
            let slot = writing(shape, plan, slab(phase, rank)).slice(owner * place, len);
            plan.copy(shape.source().slice(start, len), slot);
        }
        if phase <= chunks.len() && !chunks.is_empty() {
            end_phase(shape, plan);
        }
    }
}
