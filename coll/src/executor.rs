//! Runs a plan, a little at a time, for the blocking, non-blocking and persistent forms alike.
//!
//! After an error it keeps the first, and still makes every send and receive so that no other
//! rank waits for ever. It stops reducing, because operands may be missing.

use base::{Error, Result, error};
use datatype::{Buffer, Datatype, Kernel};

use crate::call::{Operands, Operation};
use crate::plan::{Area, Plan, Region, Step};
use crate::port::Port;
use crate::scratch::Scratch;
use crate::shape::Key;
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
    next: usize,
    requests: Vec<u32>,
    error: Option<Error>,
    memory: Memory,
    reducer: Reducer,
    stage: Stage,
}

struct Memory {
    input: Buffer,
    output: Buffer,
    input_blocks: Vec<Buffer>,
    output_blocks: Vec<Buffer>,
    scratch: Scratch,
}

enum Reducer {
    None,
    Predefined(Kernel),
    User(Datatype),
}

impl Memory {
    #[inline(always)]
    fn view(&self, region: &Region) -> Buffer {
        match region.area {
            Area::Input => self.input.slice(region.start, region.len),
            Area::Output => self.output.slice(region.start, region.len),
            // SAFETY: `bind` reserved all the scratch of the plan. It is not freed under a
            // request, and the plan checker shows that no two uses of it conflict.
            Area::Scratch => unsafe {
                Buffer::contiguous(self.scratch.as_ptr().add(region.start), region.len)
            },
            Area::InputBlock(peer) => self.input_blocks[peer as usize].clone(),
            Area::OutputBlock(peer) => self.output_blocks[peer as usize].clone(),
            Area::Signal => Buffer::empty(),
        }
    }

    /// The buffer of a message, unless there is to be none.
    #[inline(always)]
    fn message(&self, region: &Region) -> Option<Buffer> {
        Some(self.view(region)).filter(|buffer| !buffer.is_empty() || region.area == Area::Signal)
    }
}

impl Collective {
    /// Goes as far as it can without blocking. The port is the same from the start to the end.
    #[inline]
    pub fn advance(&mut self, port: &mut impl Port) -> Progress {
        let State { plan, next, requests, error, memory, reducer, stage, .. } = &mut *self.0;
        if let Reducer::User(_) = reducer {
            stage.finish();
        }
        while let Some(step) = plan.steps.get(*next) {
            match step {
                Step::Send { to, data } => {
                    match memory.message(data).map(|data| port.send(*to, data)) {
                        Some(Ok(Some(request))) => requests.push(request),
                        Some(Err(cause)) => keep_first(error, cause),
                        Some(Ok(None)) | None => {}
                    }
                }
                Step::Receive { from, into } => {
                    match memory.message(into).map(|into| port.receive(*from, into)) {
                        Some(Ok(request)) => requests.push(request),
                        Some(Err(cause)) => keep_first(error, cause),
                        None => {}
                    }
                }
                Step::Wait => {
                    while let Some(&request) = requests.last() {
                        let Some(outcome) = port.test(request) else { return Progress::Pending };
                        requests.pop();
                        outcome.unwrap_or_else(|cause| keep_first(error, cause));
                    }
                }
                Step::Copy { from, to } => {
                    let (from, to) = (memory.view(from), memory.view(to));
                    if from.len() <= to.len() {
                        to.copy_from(&from);
                    } else {
                        keep_first(error, truncated(from.len(), to.len()));
                    }
                }
                Step::Reduce { .. } if error.is_some() => {}
                Step::Reduce { left, right, out } => {
                    let (left, right, out) =
                        (memory.view(left), memory.view(right), memory.view(out));
                    match reducer {
                        Reducer::Predefined(kernel) => kernel.combine(&left, &right, &out),
                        Reducer::User(datatype) => match stage.begin(datatype, left, right, out) {
                            Ok(arguments) => {
                                *next += 1;
                                return Progress::Reduce(arguments);
                            }
                            Err(cause) => keep_first(error, cause),
                        },
                        Reducer::None => unreachable!("only a reduction's plan reduces"),
                    }
                }
            }
            *next += 1;
        }
        Progress::Done(error.take().map_or(Ok(()), Err))
    }

    /// Readies a collective that is done, or has not begun, to run again on the same buffers.
    #[inline]
    pub fn restart(&mut self) {
        assert!(self.0.requests.is_empty(), "a collective is restarted while it runs");
        self.0.next = 0;
        self.0.error = None;
    }

    pub(crate) fn new(key: Key, list: &[usize], plan: Plan) -> Collective {
        let memory = Memory {
            input: Buffer::empty(),
            output: Buffer::empty(),
            input_blocks: Vec::new(),
            output_blocks: Vec::new(),
            scratch: Scratch::default(),
        };
        Collective(Box::new(State {
            key,
            list: list.to_vec(),
            plan,
            next: 0,
            requests: Vec::new(),
            error: None,
            memory,
            reducer: Reducer::None,
            stage: Stage::default(),
        }))
    }

    #[inline(always)]
    pub(crate) fn is_for(&self, key: &Key, list: &[usize]) -> bool {
        // Equal keys have lists that are both empty or both not, and this saves calling `memcmp`.
        self.0.key == *key && (list.is_empty() || self.0.list == list)
    }

    #[inline(always)]
    pub(crate) fn bind(&mut self, operands: Operands) -> Result<()> {
        let State { memory, reducer, plan, .. } = &mut *self.0;
        (memory.input, memory.output) = (operands.input, operands.output);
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
        memory.scratch.reserve(plan.scratch_bytes)
    }

    /// Lets go of the user's datatypes and of large scratch memory.
    #[inline]
    pub(crate) fn unbind(&mut self) {
        self.restart();
        let State { memory, reducer, stage, .. } = &mut *self.0;
        (memory.input, memory.output) = (Buffer::empty(), Buffer::empty());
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
            std::mem::forget(std::mem::take(&mut self.memory.scratch));
        }
    }
}

#[cold]
fn keep_first(first: &mut Option<Error>, cause: Error) {
    first.get_or_insert(cause);
}

#[cold]
fn truncated(sent: usize, room: usize) -> Error {
    error!(Truncate, "this rank gives itself {sent} bytes, but has room to receive {room}")
}
