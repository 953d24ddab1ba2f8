//! The plan checker: runs the plans of all ranks on symbolic bytes.
//!
//! First each plan alone is shown to keep to its areas, and never to touch memory that a pending
//! request holds. With no wildcard receive, every schedule then pairs the same messages and moves
//! the same values, so one run with synchronous sends stands for them all.
//!
//! Each process has a copy of the board. It may write only its phase's half, and sees what the
//! others wrote only once all have ended that phase.

use std::ops::Range;

use super::case::{Case, Role, Value, edges, values};
use crate::plan::{Area, Plan, Region, Step, WINDOW};
use crate::shape::{Family, Shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A region is outside its area, or a peer outside its group.
    OutOfBounds,
    WritesReadOnly,
    /// Memory is written while something else uses it.
    Overlap,
    TooManyRequests,
    /// A plan ends with requests outstanding.
    Unfinished,
    /// The ends of a message or a copy, or the operands of a reduction, differ in length.
    Mismatch,
    Deadlock,
    ReadsNothing,
    /// Operands are swapped, repeated, or from different places in the vector.
    OperandOrder,
    /// Operands are bracketed otherwise than in a hypercube.
    Grouping,
    WrongResult,
    /// A rank leaves a barrier before it can know that all have entered.
    LeavesEarly,
}

/// A step on one array of cells. It is small, because 4,096 ranks have 50 million of them.
#[derive(Clone, Copy)]
enum Action {
    Send(Transfer),
    Receive(Transfer),
    Wait,
    /// Before and after the barrier that ends a phase.
    Post(u16),
    Look(u16),
    Copy {
        from: u16,
        to: u16,
        len: u16,
    },
    Reduce {
        left: u16,
        right: u16,
        out: u16,
        len: u16,
    },
}

#[derive(Clone, Copy)]
struct Transfer {
    peer: u16,
    start: u16,
    len: u16,
}

fn span(start: u16, len: u16) -> Range<usize> {
    usize::from(start)..usize::from(start) + usize::from(len)
}

#[derive(Default)]
struct Process {
    actions: Vec<Action>,
    next: usize,
    /// The input, the output, the scratch and the board.
    cells: Vec<Value>,
    /// Posted and not yet matched, oldest first.
    sends: Vec<Transfer>,
    receives: Vec<Transfer>,
    /// For a barrier, a bit for each process that is known to have entered.
    heard: Vec<u64>,
    /// What it will know when its wait ends.
    hearing: Vec<u64>,
}

/// What the processes have in common.
struct World {
    /// For each phase, how many have ended it, and what they wrote.
    phases: Vec<(usize, Vec<Value>)>,
    half: usize,
    size: usize,
    /// Whether it must group as a hypercube.
    is_reproducible: bool,
}

impl World {
    fn half_of<'a>(&self, cells: &'a mut [Value], phase: usize) -> &'a mut [Value] {
        let start = cells.len() - (2 - phase % 2) * self.half;
        &mut cells[start..start + self.half]
    }

    fn post(&mut self, cells: &mut [Value], phase: usize) -> Result<(), Fault> {
        self.phases
            .resize(self.phases.len().max(phase + 1), (0, vec![Value::default(); self.half]));
        self.half_of(cells, phase + 1).fill(Value::default());
        let written = self.half_of(cells, phase).iter().enumerate().filter(|(_, it)| it.count > 0);
        let (posted, all) = &mut self.phases[phase];
        *posted += 1;
        for (at, &value) in written {
            require(std::mem::replace(&mut all[at], value).count == 0, Fault::Overlap)?;
        }
        Ok(())
    }

    fn look(&self, cells: &mut [Value], phase: usize) -> Result<(), Fault> {
        let (posted, all) = &self.phases[phase];
        self.half_of(cells, phase).copy_from_slice(all);
        require(*posted == self.size, Fault::LeavesEarly)
    }

    /// The lowest ranks pair up until a power of two is left, and those are halved again and again.
    fn is_grouped_well(&self, left: Value, right: Value) -> bool {
        let pairs = self.size - (1 << self.size.ilog2());
        let corner = |rank: u16| match usize::from(rank) {
            rank if rank < 2 * pairs => rank.is_multiple_of(2).then_some(rank / 2),
            rank => Some(rank - pairs),
        };
        match [left.first, right.first, right.first + right.count].map(corner) {
            [Some(first), None, Some(end)] => end == first + 1,
            [Some(first), Some(middle), Some(end)] => {
                let len = end - first;
                len.is_power_of_two() && first.is_multiple_of(len) && 2 * middle == first + end
            }
            _ => false,
        }
    }
}

/// The first fault in the plans that `plan` gives, and the process that has it.
pub fn check(case: &Case, plan: impl Fn(usize, &Shape) -> Plan) -> Result<(), (usize, Fault)> {
    let mut processes = Vec::new();
    for me in 0..case.processes() {
        let role = case.role(me);
        let plan = case.shape(me, &role, 1, |shape| plan(me, shape));
        processes.push(load(case, me, &role, &plan).map_err(|fault| (me, fault))?);
    }
    let mut world = World {
        phases: Vec::new(),
        half: half_of_board(case),
        size: case.size,
        is_reproducible: case.site.is_reproducible,
    };
    let mut ready: std::collections::VecDeque<usize> = (0..processes.len()).collect();
    while let Some(me) = ready.pop_front() {
        run(&mut processes, &mut world, me, &mut |peer| ready.push_back(peer))
            .map_err(|fault| (me, fault))?;
    }
    if let Some(stuck) = processes.iter().position(|process| process.next < process.actions.len()) {
        return Err((stuck, Fault::Deadlock));
    }
    for (me, process) in processes.iter().enumerate() {
        let role = case.role(me);
        let output = &process.cells[role.input.iter().map(|block| block.len).sum()..];
        if !values(&role.after).zip(output).all(|(wanted, found)| wanted == *found) {
            return Err((me, Fault::WrongResult));
        }
        let heard: u32 = process.heard.iter().map(|word| word.count_ones()).sum();
        if case.family == Family::Barrier && heard as usize != processes.len() {
            return Err((me, Fault::LeavesEarly));
        }
    }
    Ok(())
}

fn half_of_board(case: &Case) -> usize {
    if case.has_board { case.size * case.slab() } else { 0 }
}

fn require(condition: bool, fault: Fault) -> Result<(), Fault> {
    if condition { Ok(()) } else { Err(fault) }
}

/// Checks what can be seen in one plan alone, and readies it to run.
fn load(case: &Case, me: usize, role: &Role, plan: &Plan) -> Result<Process, Fault> {
    let (inputs, outputs) = (edges(&role.input), edges(&role.before));
    let output = inputs[role.input.len()];
    let scratch = output + outputs[role.before.len()];
    let (board, half) = (scratch + plan.scratch_bytes, half_of_board(case));
    let end = board + 2 * half;
    assert!(end <= usize::from(u16::MAX), "{case:?} is too large for the checker");
    // An output that must not change may be in read-only memory.
    let writable = if role.before == role.after { scratch } else { output };

    let locate = |region: Region| {
        let within = |area: Range<usize>| {
            let start = area.start + region.start;
            Some(start..start + region.len).filter(|range| range.end <= area.end)
        };
        let block = |base: usize, edges: &[usize], index: u32| {
            Some(base + edges.get(index as usize)?..base + edges.get(index as usize + 1)?)
        };
        let range = match region.area {
            Area::Input => within(0..output),
            Area::Output => within(output..scratch),
            Area::Scratch => within(scratch..board),
            Area::Board(false) => within(board..board + half),
            Area::Board(true) => within(board + half..end),
            Area::InputBlock(index) => block(0, &inputs, index),
            Area::OutputBlock(index) => block(output, &outputs, index),
            Area::Signal | Area::Stamp(_) => Some(0..0),
        };
        range.ok_or(Fault::OutOfBounds)
    };
    let apart = |a: &Range<usize>, b: &Range<usize>| a.end <= b.start || b.end <= a.start;

    let mut locks = Locks { holders: vec![Holder::None; end], held: Vec::new(), writable };
    let mut actions = Vec::with_capacity(plan.steps.len());
    // The half that is not being written is read-only, and after the last phase both are.
    let (mut phase, mut answered) = (0, None);
    let mut mark_phases = |at: usize, actions: &mut Vec<Action>| {
        while let Some(barrier) = plan.phases.get(phase / 2)
            && at == [barrier.start, barrier.end][phase % 2]
        {
            actions.push([Action::Post, Action::Look][phase % 2](phase as u16 / 2));
            phase += 1;
        }
        (phase / 2 < plan.phases.len()).then_some(Area::Board(phase / 2 % 2 == 1))
    };
    for (at, step) in plan.steps.iter().enumerate() {
        let open_half = mark_phases(at, &mut actions);
        if let Step::Copy { to: out, .. }
        | Step::Reduce { out, .. }
        | Step::Receive { into: out, .. } = step
        {
            require(
                !matches!(out.area, Area::Board(_)) || Some(out.area) == open_half,
                Fault::Overlap,
            )?;
        }
        match *step {
            Step::Send { to: peer, data: region } | Step::Receive { from: peer, into: region } => {
                let peer = case
                    .process_of(me, peer)
                    .filter(|&peer| peer != me)
                    .ok_or(Fault::OutOfBounds)?;
                let (range, sends) = (locate(region)?, matches!(step, Step::Send { .. }));
                if !range.is_empty() || matches!(region.area, Area::Signal | Area::Stamp(_)) {
                    let transfer = Transfer {
                        peer: peer as u16,
                        start: range.start as u16,
                        len: range.len() as u16,
                    };
                    actions.push(if sends {
                        Action::Send(transfer)
                    } else {
                        Action::Receive(transfer)
                    });
                    locks.hold(range, if sends { Holder::Sends } else { Holder::Receive })?;
                }
            }
            Step::Answer(phase) => answered = Some(phase),
            // In effect every rank tells every other.
            Step::Hear(phase) => {
                require(answered.take() == Some(phase), Fault::Deadlock)?;
                require(locks.held.is_empty(), Fault::Overlap)?;
                for peer in (0..case.size).filter(|&peer| peer != me) {
                    let signal = Transfer { peer: peer as u16, start: 0, len: 0 };
                    actions.extend([Action::Send(signal), Action::Receive(signal)]);
                }
                actions.push(Action::Wait);
            }
            Step::Compare { .. } => require(locks.held.is_empty(), Fault::Overlap)?,
            Step::Wait => {
                locks.release();
                actions.push(Action::Wait);
            }
            Step::Copy { from, to } => {
                let (from, to) = (locate(from)?, locate(to)?);
                require(from.len() == to.len(), Fault::Mismatch)?;
                require(apart(&from, &to), Fault::Overlap)?;
                locks.read(&from).and(locks.write(&to))?;
                actions.push(Action::Copy {
                    from: from.start as u16,
                    to: to.start as u16,
                    len: to.len() as u16,
                });
            }
            Step::Reduce { left, right, out } => {
                let (left, right, out) = (locate(left)?, locate(right)?, locate(out)?);
                for operand in [&left, &right] {
                    require(operand.len() == out.len(), Fault::Mismatch)?;
                    require(*operand == out || apart(operand, &out), Fault::Overlap)?;
                    locks.read(operand)?;
                }
                locks.write(&out)?;
                let [left, right, out, len] =
                    [left.start, right.start, out.start, out.len()].map(|n| n as u16);
                actions.push(Action::Reduce { left, right, out, len });
            }
        }
    }
    mark_phases(plan.steps.len(), &mut actions);
    require(answered.is_none(), Fault::Unfinished)?;
    require(locks.held.is_empty(), Fault::Unfinished)?;

    let mut cells = Vec::with_capacity(end);
    values(&role.input).chain(values(&role.before)).for_each(|value| cells.push(value));
    cells.resize(end, Value::default());
    let mut heard = Vec::new();
    if case.family == Family::Barrier {
        heard.resize(case.processes().div_ceil(64), 0);
        heard[me / 64] = 1 << (me % 64);
    }
    Ok(Process { actions, cells, hearing: heard.clone(), heard, ..Process::default() })
}

#[derive(Clone, Copy, PartialEq)]
enum Holder {
    None,
    Sends,
    Receive,
}

/// The cells that outstanding requests hold.
struct Locks {
    holders: Vec<Holder>,
    held: Vec<Range<usize>>,
    /// The cells before this are read-only.
    writable: usize,
}

impl Locks {
    fn read(&self, range: &Range<usize>) -> Result<(), Fault> {
        require(!self.holders[range.clone()].contains(&Holder::Receive), Fault::Overlap)
    }

    fn write(&self, range: &Range<usize>) -> Result<(), Fault> {
        require(range.is_empty() || range.start >= self.writable, Fault::WritesReadOnly)?;
        require(
            self.holders[range.clone()].iter().all(|&holder| holder == Holder::None),
            Fault::Overlap,
        )
    }

    fn hold(&mut self, range: Range<usize>, holder: Holder) -> Result<(), Fault> {
        if holder == Holder::Sends { self.read(&range) } else { self.write(&range) }?;
        self.holders[range.clone()].fill(holder);
        self.held.push(range);
        require(self.held.len() <= WINDOW, Fault::TooManyRequests)
    }

    fn release(&mut self) {
        while let Some(range) = self.held.pop() {
            self.holders[range].fill(Holder::None);
        }
    }
}

/// Runs one process until it has to wait.
fn run(
    processes: &mut [Process],
    world: &mut World,
    me: usize,
    wake: &mut impl FnMut(usize),
) -> Result<(), Fault> {
    while let Some(&action) = processes[me].actions.get(processes[me].next) {
        let process = &mut processes[me];
        match action {
            Action::Wait if process.is_waiting() => break,
            Action::Wait => process.heard.clone_from(&process.hearing),
            Action::Post(phase) => world.post(&mut process.cells, phase.into())?,
            Action::Look(phase) => world.look(&mut process.cells, phase.into())?,
            Action::Copy { from, to, len } => {
                defined(&process.cells[span(from, len)])?;
                process.cells.copy_within(span(from, len), to.into());
            }
            Action::Reduce { left, right, out, len } => {
                for ((left, right), out) in
                    span(left, len).zip(span(right, len)).zip(span(out, len))
                {
                    let (a, b) = (process.cells[left], process.cells[right]);
                    defined(&[a, b])?;
                    let in_order = Value { first: a.first + a.count, count: b.count, ..a } == b;
                    require(in_order, Fault::OperandOrder)?;
                    require(
                        !world.is_reproducible || world.is_grouped_well(a, b),
                        Fault::Grouping,
                    )?;
                    process.cells[out] = Value { count: a.count + b.count, ..a };
                }
            }
            Action::Send(ours) | Action::Receive(ours) => {
                let sends = matches!(action, Action::Send(_));
                let [process, peer] = processes.get_disjoint_mut([me, ours.peer.into()]).unwrap();
                let posted = if sends { &mut peer.receives } else { &mut peer.sends };
                match posted
                    .iter()
                    .position(|theirs| usize::from(theirs.peer) == me)
                    .map(|i| posted.remove(i))
                {
                    None if sends => process.sends.push(ours),
                    None => process.receives.push(ours),
                    Some(theirs) => {
                        if sends {
                            deliver(process, ours, peer, theirs)
                        } else {
                            deliver(peer, theirs, process, ours)
                        }?;
                        if !peer.is_waiting() {
                            wake(ours.peer.into());
                        }
                    }
                }
            }
        }
        processes[me].next += 1;
    }
    Ok(())
}

impl Process {
    fn is_waiting(&self) -> bool {
        !(self.sends.is_empty() && self.receives.is_empty())
    }
}

fn deliver(
    sender: &Process,
    send: Transfer,
    receiver: &mut Process,
    receive: Transfer,
) -> Result<(), Fault> {
    require(send.len == receive.len, Fault::Mismatch)?;
    let data = &sender.cells[span(send.start, send.len)];
    receiver.cells[span(receive.start, receive.len)].copy_from_slice(data);
    receiver.hearing.iter_mut().zip(&sender.heard).for_each(|(ours, theirs)| *ours |= theirs);
    defined(data)
}

fn defined(cells: &[Value]) -> Result<(), Fault> {
    require(cells.iter().all(|value| value.count > 0), Fault::ReadsNothing)
}
