//! Runs a plan of short messages straight through, with no request and nothing bound.
//!
//! It stops at the first step that cannot be done at once. Nothing is then outstanding, so the
//! executor can go on from that very step, and meets whatever was unusual about it.

use datatype::{Buffer, Kernel, Plain};

use crate::plan::{Area, Plan, Region, Step};
use crate::port::Peer;
use crate::roll::Roll;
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

    /// As [`Port::dally`](crate::Port::dally).
    fn dally(&mut self, roll: &Roll) -> bool;
}

/// Some bytes of the input, the output, the scratch or the board.
#[derive(Clone, Copy)]
struct Span {
    area: u8,
    len: u16,
    start: u32,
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
    /// If it has one phase on the board: how many moves precede its roll call, and that one's place.
    roll_call: Option<(usize, usize)>,
}

fn span(region: Region) -> Option<Span> {
    let area = match region.area {
        Area::Signal => return Some(Span { area: 0, start: 0, len: 0 }),
        Area::Input => 0,
        Area::Output => 1,
        Area::Scratch => 2,
        Area::Board(false) => 3,
        _ => return None,
    };
    Some(Span { area, start: region.start.try_into().ok()?, len: region.len.try_into().ok()? })
}

impl Course {
    /// `None` if the plan does not lend itself. Receives are made in their turn, so this moves the
    /// plan's sends ahead of the receives that are posted together with them.
    pub fn of(plan: &mut Plan) -> Option<Self> {
        (plan.scratch_bytes <= PRIVATE_BYTES && plan.phases.len() <= 1).then_some(())?;
        let is_receive = |step: &Step| matches!(step, Step::Receive { .. });
        let is_post = |step: &Step| is_receive(step) || matches!(step, Step::Send { .. });
        plan.steps.split_mut(|step| !is_post(step)).for_each(|posts| posts.sort_by_key(is_receive));
        let (mut moves, mut is_receiving, mut roll_call) = (Vec::new(), false, None);
        for (step, place) in plan.steps.iter().zip(0..) {
            is_receiving = *step != Step::Wait && (is_receiving || is_receive(step));
            let next = match *step {
                Step::Wait | Step::Hear(_) => continue,
                Step::Answer(_) => {
                    roll_call = Some((moves.len(), place as usize));
                    continue;
                }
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
        Some(Self { moves, receives, roll_call })
    }

    /// Gives the step that it has stopped at, if it has not come to the end.
    #[inline(always)]
    pub fn run(
        &self,
        areas: &[Plain; 3],
        kernel: Option<Kernel>,
        track: &mut impl Track,
    ) -> Option<usize> {
        make(&self.moves, areas, kernel, track)
    }

    #[inline(always)]
    pub fn calls_roll(&self) -> bool {
        self.roll_call.is_some()
    }

    /// The same, for a plan that [does](Self::calls_roll).
    #[inline(always)]
    pub fn run_at_board(
        &self,
        areas: &[Plain; 4],
        kernel: Option<Kernel>,
        roll: Roll,
        track: &mut impl Track,
    ) -> Option<usize> {
        let (moves_before, place) = self.roll_call.expect("it calls the roll");
        let (before, after) = self.moves.split_at(moves_before);
        make(before, areas, kernel, track)
            .or_else(|| (!roll.answer_unasked()).then_some(place))
            .or_else(|| (!hears_all_well(roll, track)).then_some(place + 1))
            .or_else(|| make(after, areas, kernel, track))
    }
}

#[inline(always)]
fn hears_all_well(roll: Roll, track: &mut impl Track) -> bool {
    while roll.absent_below(usize::MAX).is_some() {
        if !track.dally(&roll) {
            return false;
        }
    }
    roll.compare() == (true, false)
}

#[inline(always)]
fn make<const AREAS: usize>(
    moves: &[(Move, u32)],
    areas: &[Plain; AREAS],
    kernel: Option<Kernel>,
    track: &mut impl Track,
) -> Option<usize> {
    let view =
        |Span { area, start, len }| areas[usize::from(area)].slice(start as usize, len.into());
    let buffer = |span| Buffer::from(view(span));
    for &(each, place) in moves {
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
