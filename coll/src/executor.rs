//! Runs a plan, a little at a time, for the blocking, non-blocking and persistent forms alike.
//!
//! After an error it keeps the first, and still makes every send and receive so that no other
//! rank waits for ever. It stops reducing, because operands may be missing. For the same
//! reason it sends an empty message in place of anything but its own input, and a rank that gets
//! one fails too. So does one that gets a byte in place of a signal.
//!
//! But once a member has failed or the communicator is revoked, the others may never come. Then the
//! collective is abandoned: it posts nothing more, and interrupts what it has posted. Its owner must
//! run no other on that communicator, since messages are left over.

use base::{Class, Error, Rank, Result, error};
use datatype::{Buffer, Datatype, Kernel, Plain};

use crate::call::{Operands, Operation};
use crate::dash::{Course, Track};
use crate::plan::{Area, Plan, Region, Step};
use crate::port::{Peer, Port};
use crate::scratch::{PRIVATE_BYTES, Scratch};
use crate::seat::{Board, Seat};
use crate::shape::{Family, Key};
use crate::user_op::{Stage, UserReduction};

#[derive(Debug)]
#[must_use]
pub enum Progress {
    /// It waits for a request of the port.
    Pending,
    /// Run the user's function, with nothing borrowed that it might need, and advance again.
    Reduce(UserReduction),
    /// No request refers to the buffers any more.
    Done(Result<()>),
}

/// A plan bound to buffers. It is one word, and owns everything that it needs but those buffers.
pub struct Collective(Box<State>);

struct State {
    key: Key,
    list: Vec<usize>,
    plan: Plan,
    /// The plan again, if it can be run at a dash.
    course: Option<Course>,
    next: usize,
    /// Each with the length that is expected of it, which is zero for a send.
    requests: Vec<(u32, usize)>,
    error: Option<Error>,
    memory: Memory,
    reducer: Reducer,
    stage: Stage,
    /// How much it would gain by a board, if there is none.
    wish: u8,
}

struct Memory {
    /// The input, the output and the scratch.
    areas: [Buffer; 3],
    input_blocks: Vec<Buffer>,
    output_blocks: Vec<Buffer>,
    scratch: Scratch,
    seat: Option<Box<Seat>>,
}

enum Reducer {
    None,
    Predefined(Kernel),
    User(Datatype),
}

// The matches on the path of a short message have at most three arms and a default. With more they
// become indirect jumps, which cost as much as all the rest.

impl Memory {
    #[inline(always)]
    fn view(&self, region: &Region) -> Buffer {
        let area = match region.area {
            Area::Input => 0,
            Area::Output => 1,
            Area::Scratch => 2,
            _ => return self.view_other(region),
        };
        self.areas[area].slice(region.start, region.len)
    }

    #[inline(never)]
    fn view_other(&self, &Region { area, start, len }: &Region) -> Buffer {
        match area {
            Area::Board(half) => {
                self.seat.as_ref().expect("it has a seat").board.half(half).slice(start, len).into()
            }
            Area::InputBlock(peer) => self.input_blocks[peer as usize].clone(),
            Area::OutputBlock(peer) => self.output_blocks[peer as usize].clone(),
            _ => unreachable!("{area:?} has no memory"),
        }
    }

    /// The buffer of a message, unless there is to be none.
    #[inline(always)]
    fn message(&mut self, region: Region, has_failed: bool) -> Option<Buffer> {
        match region.area {
            Area::Signal => Some(Buffer::empty()),
            Area::Stamp(index) => self.stamp(index, has_failed),
            _ => Some(self.view(&region)).filter(|buffer| !buffer.is_empty()),
        }
    }

    #[inline(never)]
    fn stamp(&mut self, index: u8, has_failed: bool) -> Option<Buffer> {
        Some(self.seat.as_mut()?.stamp(index, has_failed && index == 0))
    }
}

impl State {
    /// Copies or reduces, unless that takes the user's function.
    #[inline(never)]
    fn compute(&mut self) -> Option<UserReduction> {
        let memory = &self.memory;
        match &self.plan.steps[self.next] {
            Step::Reduce { left, right, out } if self.error.is_none() => {
                let (left, right, out) = (memory.view(left), memory.view(right), memory.view(out));
                match &self.reducer {
                    Reducer::Predefined(kernel) => {
                        kernel.combine(&left, &right, &out);
                        self.note(left.check().and(right.check()).and(out.check()));
                    }
                    Reducer::User(datatype) => match self.stage.begin(datatype, left, right, out) {
                        Ok(arguments) => return Some(arguments),
                        Err(cause) => self.fail(cause),
                    },
                    Reducer::None => unreachable!("only a reduction's plan reduces"),
                }
            }
            Step::Copy { from, to } => {
                let is_to_board = matches!(to.area, Area::Board(_));
                let (from, to) = (memory.view(from), memory.view(to));
                if from.len() <= to.len() {
                    match self.memory.seat.as_mut().filter(|_| is_to_board) {
                        Some(seat) => seat.write(&to, &from),
                        None => to.copy_from(&from),
                    }
                    self.note(from.check().and(to.check()));
                } else {
                    self.fail(truncated(from.len(), to.len()));
                }
            }
            &Step::Compare { is_last } => {
                let verdict = self.memory.seat.as_mut().map(|seat| seat.compare());
                verdict.filter(|_| is_last).into_iter().for_each(|verdict| self.heed(verdict));
            }
            _ => {}
        }
        None
    }

    #[inline(never)]
    fn answer(&mut self, phase: u32, port: &mut impl Port) {
        let seat = self.memory.seat.as_mut().expect("it has a seat");
        seat.awaited = usize::MAX;
        for asker in seat.board.roll(phase as usize, &self.key).answer(self.error.is_some()) {
            match port.send(Peer::Local(Rank(asker as u32)), Buffer::empty()) {
                Ok(request) => self.requests.extend(request.map(|request| (request, 0))),
                Err(cause) => self.fail(cause),
            }
        }
    }

    /// Where it has to ask, it goes back to the wait, and so comes here again.
    #[inline(never)]
    fn hear(&mut self, phase: u32, port: &mut impl Port) {
        if self.error.as_ref().is_some_and(Error::is_consequence) {
            return;
        }
        let seat = self.memory.seat.as_mut().expect("it has a seat");
        let roll = seat.board.roll(phase as usize, &self.key);
        while let Some(peer) = roll.absent_below(seat.awaited) {
            if !port.dally(&roll) && roll.ask(peer) {
                seat.awaited = peer;
                match port.receive(Peer::Local(Rank(peer as u32)), Buffer::empty()) {
                    Ok(request) => self.requests.push((request, 0)),
                    Err(cause) => self.fail(cause),
                }
                self.next = self.next.wrapping_sub(2);
                return;
            }
        }
        self.heed(roll.compare());
    }

    /// If the ranks' calls differ, nothing has been read from the board yet.
    fn heed(&mut self, (is_alike, has_failed): (bool, bool)) {
        let Some(seat) = &mut self.memory.seat else { return };
        if self.error.as_ref().is_some_and(Error::is_consequence) {
        } else if !is_alike {
            std::mem::swap(&mut self.plan, &mut seat.other_plan);
            // The step that follows is the first.
            (seat.has_fallen_back, self.error, self.next) = (true, None, usize::MAX);
        } else if has_failed {
            self.fell_short(0, 0);
        }
    }

    #[inline(always)]
    fn outgoing(&mut self, region: Region) -> Option<Buffer> {
        let data = self.memory.message(region, self.error.is_some())?;
        Some(match region.area {
            _ if self.error.is_none() => data,
            Area::Input | Area::InputBlock(_) | Area::Stamp(_) => data,
            // SAFETY: a send only reads it.
            Area::Signal => unsafe { Buffer::contiguous(b"!".as_ptr().cast_mut(), 1) },
            _ => Buffer::empty(),
        })
    }

    /// Programs offer more room than they need in other collectives, and the other MPIs let them.
    #[cold]
    fn fell_short(&mut self, len: usize, expected: usize) {
        if len == 0 {
            self.fail(error!(
                Other,
                "the collective failed on a rank that its data passes through"
            ));
        } else if self.key.family == Family::Bcast {
            self.fail(error!(
                Count,
                "{len} bytes came from the root, but {expected} were asked for"
            ));
        }
    }

    /// Skips to the last wait, for what has been posted.
    #[cold]
    fn abandon(&mut self, port: &mut impl Port, cause: Error) -> bool {
        let is_new = !self.error.as_ref().is_some_and(Error::is_consequence);
        if is_new {
            self.requests.iter().for_each(|&(request, _)| port.interrupt(request, &cause));
            let last_wait = self.plan.steps.iter().rposition(|step| matches!(step, Step::Wait));
            (self.next, self.error) = (last_wait.expect("it is waiting"), Some(cause));
        }
        is_new
    }

    #[inline(always)]
    fn note(&mut self, outcome: Result<()>) {
        if let Err(cause) = outcome {
            self.fail(cause);
        }
    }

    #[cold]
    fn fail(&mut self, cause: Error) {
        self.error.get_or_insert(cause);
    }
}

impl Collective {
    /// Goes as far as it can without blocking. The port is the same from the start to the end.
    #[inline]
    pub fn advance(&mut self, port: &mut impl Port) -> Progress {
        let state = &mut *self.0;
        if let Reducer::User(_) = state.reducer {
            let finished = state.stage.finish();
            state.note(finished);
        }
        while let Some(step) = state.plan.steps.get(state.next) {
            match step {
                &Step::Send { to, data } => {
                    match state.outgoing(data).map(|data| port.send(to, data)) {
                        Some(Ok(Some(request))) => state.requests.push((request, 0)),
                        Some(Err(cause)) => state.fail(cause),
                        Some(Ok(None)) | None => {}
                    }
                }
                &Step::Receive { from, into } => {
                    match state
                        .memory
                        .message(into, false)
                        .map(|into| (into.len(), port.receive(from, into)))
                    {
                        Some((len, Ok(request))) => state.requests.push((request, len)),
                        Some((_, Err(cause))) => state.fail(cause),
                        None => {}
                    }
                }
                Step::Wait => {
                    while let Some(&(request, expected)) = state.requests.last() {
                        let Some(outcome) = port.test(request) else { return Progress::Pending };
                        state.requests.pop();
                        match outcome {
                            Ok(len) if len < expected => state.fell_short(len, expected),
                            Ok(_) => {}
                            Err(cause) if cause.is_consequence() => {
                                state.abandon(port, cause);
                            }
                            Err(cause) if expected == 0 && cause.class() == Class::Truncate => {
                                state.fell_short(0, 0);
                            }
                            Err(cause) => state.fail(cause),
                        }
                    }
                }
                &Step::Answer(phase) => state.answer(phase, port),
                &Step::Hear(phase) => state.hear(phase, port),
                _ => {
                    if let Some(arguments) = state.compute() {
                        state.next += 1;
                        return Progress::Reduce(arguments);
                    }
                }
            }
            state.next = state.next.wrapping_add(1);
        }
        Progress::Done(state.error.take().map_or(Ok(()), Err))
    }

    /// For one that is pending. `cause` is a consequence of a failure or a revocation.
    /// Says whether it had not been abandoned before.
    pub fn abandon(&mut self, port: &mut impl Port, cause: Error) -> bool {
        self.0.abandon(port, cause)
    }

    /// A number that every member has for this call, and that tells it from other kinds of call.
    #[inline]
    pub fn kind(&self) -> u8 {
        self.0.key.family as u8
    }

    /// Readies a collective that is done, or has not begun, to run again on the same buffers.
    #[inline]
    pub fn restart(&mut self) {
        assert!(self.0.requests.is_empty(), "a collective is restarted while it runs");
        self.0.next = 0;
        self.0.error = None;
    }

    pub(crate) fn new(key: Key, list: &[usize], mut plan: Plan) -> Collective {
        let course = key.is_short().then(|| Course::of(&mut plan)).flatten();
        let memory = Memory {
            areas: std::array::from_fn(|_| Buffer::empty()),
            input_blocks: Vec::new(),
            output_blocks: Vec::new(),
            scratch: Scratch::default(),
            seat: None,
        };
        Collective(Box::new(State {
            key,
            list: list.to_vec(),
            plan,
            course,
            next: 0,
            requests: Vec::new(),
            error: None,
            memory,
            reducer: Reducer::None,
            stage: Stage::default(),
            wish: 0,
        }))
    }

    #[inline(always)]
    pub(crate) fn is_for(&self, key: &Key, list: &[usize]) -> bool {
        // Equal keys have lists that are both empty or both not, and this saves calling `memcmp`.
        self.0.key == *key && (list.is_empty() || self.0.list == list)
    }

    /// For one that has run before, and is not bound. It says whether it has come to the end, and is
    /// otherwise ready to be bound and to go on.
    #[inline(always)]
    pub(crate) fn dash(
        &mut self,
        operands: &Operands,
        board: &mut Option<Board>,
        mut track: impl Track,
    ) -> bool {
        let State { key, course: Some(course), memory, next, .. } = &mut *self.0 else {
            return false;
        };
        let kernel = match operands.op {
            Some(Operation::Predefined(kernel)) => Some(kernel),
            Some(Operation::User(_)) => return false,
            None => None,
        };
        let (Some(input), Some(output)) = (operands.input.as_plain(), operands.output.as_plain())
        else {
            return false;
        };
        // SAFETY: as in `bind`.
        let scratch = unsafe { Plain::new(memory.scratch.as_ptr(), memory.scratch.len()) };
        track.begin(key.family as u8, course.receives);
        let stop = match board.as_mut().filter(|_| course.calls_roll()) {
            Some(board) => {
                dash_at_board(course, key, board, (input, output, scratch), kernel, track)
            }
            None => course.run(&[input, output, scratch], kernel, &mut track),
        };
        *next = stop.unwrap_or(0);
        stop.is_none()
    }

    #[inline(always)]
    pub(crate) fn bind(&mut self, operands: Operands) -> Result<()> {
        let State { memory, reducer, plan, .. } = &mut *self.0;
        (memory.areas[0], memory.areas[1]) = (operands.input, operands.output);
        if let Some((block, count)) = operands.input_blocks {
            memory.input_blocks.extend((0..count).map(block));
        }
        if let Some((block, count)) = operands.output_blocks {
            memory.output_blocks.extend((0..count).map(block));
        }
        match operands.op {
            None => {}
            Some(Operation::Predefined(kernel)) => *reducer = Reducer::Predefined(kernel),
            Some(Operation::User(datatype)) => *reducer = Reducer::User(datatype.clone()),
        }
        memory.scratch.reserve(plan.scratch_bytes)?;
        // SAFETY: it was just reserved, and is not given up under a request. The plan checker shows
        // that no two uses of it conflict.
        memory.areas[2] =
            unsafe { Buffer::contiguous(memory.scratch.as_ptr(), plan.scratch_bytes) };
        Ok(())
    }

    pub(crate) fn plan(&self) -> &Plan {
        &self.0.plan
    }

    /// For one that has not begun, and of which so many messages are done with all that they bring.
    pub(crate) fn skip(&mut self, messages: usize) {
        let is_message = |step: &Step| matches!(step, Step::Send { .. } | Step::Receive { .. });
        let mut places = self.0.plan.steps.iter().enumerate().filter(|(_, step)| is_message(step));
        self.0.next = places.nth(messages).expect("a relay has its plan's messages").0;
    }

    pub(crate) fn wish(&mut self) -> &mut u8 {
        &mut self.0.wish
    }

    /// For one whose plan uses the board, before it is bound.
    pub(crate) fn take_seat(&mut self, board: Board, with_messages: Plan) {
        let State { plan, course, memory, .. } = &mut *self.0;
        plan.scratch_bytes = plan.scratch_bytes.max(with_messages.scratch_bytes);
        course.take_if(|_| plan.scratch_bytes > PRIVATE_BYTES);
        memory.seat = Some(Box::new(Seat::new(board, with_messages)));
    }

    /// Whether it uses the board.
    #[inline(always)]
    pub fn has_seat(&self) -> bool {
        self.0.memory.seat.is_some()
    }

    #[inline(never)]
    pub(crate) fn bind_board(&mut self, board: Board) {
        let State { key, memory, .. } = &mut *self.0;
        memory.seat.iter_mut().for_each(|seat| seat.begin(board, key));
    }

    /// Once it is done. Returns how many phases it has taken.
    pub(crate) fn leave_board(&mut self) -> usize {
        let State { plan, memory, .. } = &mut *self.0;
        let Some(seat) = memory.seat.as_mut().filter(|seat| seat.has_fallen_back) else {
            return plan.phases.len();
        };
        seat.has_fallen_back = false;
        std::mem::swap(plan, &mut seat.other_plan);
        1
    }

    /// Lets go of the user's datatypes and of large scratch memory.
    #[inline]
    pub(crate) fn unbind(&mut self) {
        self.restart();
        let State { memory, reducer, stage, .. } = &mut *self.0;
        (memory.areas[0], memory.areas[1]) = (Buffer::empty(), Buffer::empty());
        memory.input_blocks.clear();
        memory.output_blocks.clear();
        if let Reducer::User(_) = reducer {
            *reducer = Reducer::None;
            stage.rest();
        }
        memory.scratch.rest();
    }
}

impl Drop for State {
    fn drop(&mut self) {
        if !self.requests.is_empty() {
            // The port may still write there.
            std::mem::forget((std::mem::take(&mut self.memory.scratch), self.memory.seat.take()));
        }
    }
}

#[inline(never)]
fn dash_at_board(
    course: &Course,
    key: &Key,
    board: &mut Board,
    (input, output, scratch): (Plain, Plain, Plain),
    kernel: Option<Kernel>,
    mut track: impl Track,
) -> Option<usize> {
    let areas = [input, output, scratch, board.half(false)];
    let stop = course.run_at_board(&areas, kernel, board.roll(0, key), &mut track);
    board.pass(stop.is_none().into());
    stop
}

#[cold]
fn truncated(sent: usize, room: usize) -> Error {
    error!(Truncate, "this rank gives itself {sent} bytes, but has room to receive {room}")
}
