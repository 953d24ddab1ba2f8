//! Runs a plan of short messages straight through, with no request and nothing bound.
//!
//! It stops at the first step that cannot be done at once. Nothing is then outstanding, so the
//! executor can go on from that very step, and meets whatever was unusual about it.

use datatype::{Buffer, Kernel, Plain};

use crate::plan::{Area, Plan, Region, Step};
use crate::port::Peer;
use crate::scratch::PRIVATE_BYTES;

/// The messages of a [`Port`](crate::Port), where they take no request. Each method does all or
/// nothing, and says which.
pub trait Track {
    /// It is told the [`kind`](crate::Collective::kind) of the collective first, and how many
    /// messages are to come.
    fn begin(&mut self, _kind: u8, _receives: u32) {}

    fn send(&mut self, to: Peer, data: Plain) -> bool;

    /// Only a message of exactly this length. It may wait a little.
    fn receive(&mut self, from: Peer, into: Plain) -> bool;
}

/// Some bytes of the input, the output or the scratch.
#[derive(Clone, Copy)]
struct Span {
    area: u8,
    start: u16,
    len: u16,
}

#[derive(Clone, Copy)]
enum Move {
    Send(Peer, Span),
    Receive(Peer, Span),
    /// Left, right and out. Without a right it is a copy.
    Compute(Span, Option<Span>, Span),
}

/// A plan's steps but for its waits, each with its place in the plan.
pub(crate) struct Course {
    moves: Vec<(Move, u32)>,
    pub receives: u32,
}

fn span(region: Region) -> Option<Span> {
    let area = match region.area {
        Area::Signal => return Some(Span { area: 0, start: 0, len: 0 }),
        Area::Input => 0,
        Area::Output => 1,
        Area::Scratch => 2,
        _ => return None,
    };
    Some(Span { area, start: region.start.try_into().ok()?, len: region.len.try_into().ok()? })
}

impl Course {
    /// `None` if the plan does not lend itself. Receives are made in their turn, so this moves the
    /// plan's sends ahead of the receives that are posted together with them.
    pub fn of(plan: &mut Plan) -> Option<Self> {
        (plan.scratch_bytes <= PRIVATE_BYTES && plan.phases.is_empty()).then_some(())?;
        let is_receive = |step: &Step| matches!(step, Step::Receive { .. });
        let is_post = |step: &Step| is_receive(step) || matches!(step, Step::Send { .. });
        plan.steps.split_mut(|step| !is_post(step)).for_each(|posts| posts.sort_by_key(is_receive));
        let (mut moves, mut is_receiving) = (Vec::new(), false);
        for (step, place) in plan.steps.iter().zip(0..) {
            is_receiving = *step != Step::Wait && (is_receiving || is_receive(step));
            let next = match *step {
                Step::Wait => continue,
                Step::Send { to, data } if !is_receiving => Move::Send(to, span(data)?),
                Step::Receive { from, into } => Move::Receive(from, span(into)?),
                Step::Copy { from, to } if from.len <= to.len => {
                    Move::Compute(span(from)?, None, span(to)?)
                }
                Step::Reduce { left, right, out } => {
                    Move::Compute(span(left)?, Some(span(right)?), span(out)?)
                }
                _ => return None,
            };
            moves.push((next, place));
        }
        let receives = plan.steps.iter().filter(|step| is_receive(step)).count() as u32;
        Some(Self { moves, receives })
    }

    /// Gives the step that it has stopped at, if it has not come to the end.
    #[inline(always)]
    pub fn run(
        &self,
        areas: &[Plain; 3],
        kernel: Option<Kernel>,
        track: &mut impl Track,
    ) -> Option<usize> {
        let view =
            |Span { area, start, len }| areas[usize::from(area)].slice(start.into(), len.into());
        let buffer = |span| Buffer::from(view(span));
        for &(each, place) in &self.moves {
            let is_done = match each {
                Move::Send(to, data) => track.send(to, view(data)),
                Move::Receive(from, into) => track.receive(from, view(into)),
                Move::Compute(from, None, to) => view(to).unpack_if_room(view(from).bytes()),
                Move::Compute(left, Some(right), out) => {
                    let Some(kernel) = kernel else { return Some(place as usize) };
                    kernel.combine(&buffer(left), &buffer(right), &buffer(out));
                    true
                }
            };
            if !is_done {
                return Some(place as usize);
            }
        }
        None
    }
}
