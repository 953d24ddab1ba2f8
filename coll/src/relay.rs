//! A barrier, or a short allreduce, with no plan at hand.
//!
//! On a host, what such a call costs is the instructions between one round's arrival and the next
//! round's departure. Its rounds are the same for every length, type and operation, so they are
//! read off the first plan, and each contribution is then reduced where it has arrived.

use base::Rank;
use datatype::{Kernel, Plain};

use crate::plan::{Plan, Region, Step};
use crate::port::Peer;
use crate::shape::{Family, Shape};

/// The longest vector that is relayed.
pub const RELAY_BYTES: usize = 1024;

/// The messages of a relay. As with a [`Track`](crate::Track), each method does all or nothing.
pub trait Lanes {
    fn send(&mut self, to: Rank, data: Plain) -> bool;

    /// Shows `take` a message of exactly this length, which it must not write. It may wait a little.
    fn receive(&mut self, arrival: Arrival, len: usize, take: impl FnOnce(Plain)) -> bool;
}

/// How a round's message comes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    pub from: Rank,
    /// Whether that rank sends it without waiting for the one that has just left for it.
    pub is_crossing: bool,
}

/// The buffers of an allreduce, which are equally long, and the same or apart.
#[derive(Clone, Copy)]
pub struct Vectors {
    pub input: Plain,
    pub output: Plain,
    pub kernel: Kernel,
}

/// The [`kind`](crate::Collective::kind) of an allreduce, or without `vectors` of a barrier.
#[inline(always)]
pub fn relay_kind(vectors: &Option<Vectors>) -> u8 {
    (if vectors.is_some() { Family::Allreduce } else { Family::Barrier }) as u8
}

/// What a message is to the partial result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    Left,
    Right,
    Whole,
}

/// A message that comes, and the one that then leaves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Round {
    arrival: Arrival,
    part: Part,
    to: Option<Rank>,
    /// How many messages precede them.
    before: u8,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Relay {
    /// It is apart from the rounds so that nothing is prepared for those until it has left.
    first_to: Option<Rank>,
    rounds: Box<[Round]>,
}

impl Relay {
    /// `None` unless the plan is of that kind, and its rounds hold for the rest of its family.
    pub fn of(shape: &Shape, plan: &Plan) -> Option<Self> {
        let (source, result) = match shape.key.family {
            Family::Barrier => (Region::SIGNAL, Region::SIGNAL),
            Family::Allreduce if (1..=RELAY_BYTES).contains(&shape.key.output) => {
                (shape.source(), shape.output())
            }
            _ => return None,
        };
        (shape.site.is_one_host && !shape.site.is_crowded).then_some(())?;
        let steps = Vec::from_iter(plan.steps.iter().copied().filter(|step| *step != Step::Wait));
        let steps = &mut &steps[..];
        let first_to = take_send(steps, source);
        let (mut rounds, mut value, mut before) = (Vec::new(), source, first_to.is_some().into());
        while !steps.is_empty() {
            let (from, part) = take_receive(steps, value, result)?;
            let to = take_send(steps, result);
            // A whole result is made from what has just left, whereas a barrier's signal is not.
            let is_made_of_own = part == Part::Whole && shape.key.family == Family::Allreduce;
            let last_to = rounds.last().map_or(first_to, |last: &Round| last.to);
            let arrival = Arrival { from, is_crossing: last_to == Some(from) && !is_made_of_own };
            rounds.push(Round { arrival, part, to, before });
            (value, before) = (result, before + 1 + u8::from(to.is_some()));
        }
        (!rounds.is_empty()).then(|| Self { first_to, rounds: rounds.into() })
    }

    /// If it has to stop, it gives how many of the plan's messages are done. The buffers are then as
    /// the plan expects them.
    #[inline(always)]
    pub fn run(&self, vectors: Option<Vectors>, lanes: &mut impl Lanes) -> Option<u8> {
        let mut value = vectors.map_or(Plain::EMPTY, |vectors| vectors.input);
        if let Some(to) = self.first_to
            && !lanes.send(to, value)
        {
            return Some(0);
        }
        for round in &self.rounds {
            let is_taken = lanes.receive(
                round.arrival,
                value.size(),
                #[inline(always)]
                |theirs| {
                    let Some(Vectors { output, kernel, .. }) = vectors else { return };
                    let (left, right) = match round.part {
                        Part::Left => (theirs, value),
                        Part::Right => (value, theirs),
                        Part::Whole => return assert!(output.unpack_if_room(theirs.bytes())),
                    };
                    kernel.combine_plain(left, right, output);
                },
            );
            if !is_taken {
                return Some(round.before);
            }
            value = vectors.map_or(value, |vectors| vectors.output);
            if let Some(to) = round.to
                && !lanes.send(to, value)
            {
                return Some(round.before + 1);
            }
        }
        None
    }
}

/// Takes a send of `value` off the front, if there is one.
fn take_send(steps: &mut &[Step], value: Region) -> Option<Rank> {
    let &[Step::Send { to: Peer::Local(to), data }, ref rest @ ..] = *steps else { return None };
    (data == value).then(|| *steps = rest)?;
    Some(to)
}

/// The same for a receive that turns `value` into `result`, and its reduction.
fn take_receive(steps: &mut &[Step], value: Region, result: Region) -> Option<(Rank, Part)> {
    let &Step::Receive { from: Peer::Local(from), into } = steps.split_off_first()? else {
        return None;
    };
    let Some(&Step::Reduce { left, right, out }) = steps.first() else {
        return (into == result).then_some((from, Part::Whole));
    };
    steps.split_off_first();
    let sides = [(Part::Left, (into, value, result)), (Part::Right, (value, into, result))];
    sides.into_iter().find(|side| side.1 == (left, right, out)).map(|(part, _)| (from, part))
}
