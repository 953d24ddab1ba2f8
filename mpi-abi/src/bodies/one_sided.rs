//! One-sided operations, and the calls that synchronize them.

use mpi_core::Group;
use mpi_core::engine::Patience;
use mpi_core::op::Operator;
use osc::{Assertions, Completion, Items, LockKind, Target, Win};

use super::prelude::*;

type Op = Object<Operator>;

/// With `MPI_NO_OP` these arguments may be anything, so they are decoded on demand.
#[inline(always)]
fn operand<'a>(
    origin: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
) -> impl FnOnce() -> Result<Items<'a>> {
    move || {
        let datatype = datatype.get()?;
        Ok(Items { buffer: origin.items(count.get()?, datatype)?, datatype })
    }
}

#[inline(always)]
pub fn put(
    origin: Address,
    count: usize,
    datatype: &Datatype,
    rank: Peer,
    disp: isize,
    target_count: usize,
    target_type: &Datatype,
    window: &Win,
) -> Result<()> {
    let target = Target { rank, disp, count: target_count, datatype: target_type };
    window.put(&origin.items(count, datatype)?, target).map(drop)
}

pub fn rput(
    origin: Address,
    count: usize,
    datatype: &Datatype,
    rank: Peer,
    disp: isize,
    target_count: usize,
    target_type: &Datatype,
    window: &Win,
    request: NewRequest,
) -> Result<()> {
    let target = Target { rank, disp, count: target_count, datatype: target_type };
    let issued = window.put(&origin.items(count, datatype)?, target)?;
    request.give(issued.into_request(window)?)
}

#[inline(always)]
pub fn get(
    origin: Address,
    count: usize,
    datatype: &Datatype,
    rank: Peer,
    disp: isize,
    target_count: usize,
    target_type: &Datatype,
    window: &Win,
) -> Result<()> {
    let target = Target { rank, disp, count: target_count, datatype: target_type };
    window.get(&origin.items(count, datatype)?, target).map(drop)
}

pub fn rget(
    origin: Address,
    count: usize,
    datatype: &Datatype,
    rank: Peer,
    disp: isize,
    target_count: usize,
    target_type: &Datatype,
    window: &Win,
    request: NewRequest,
) -> Result<()> {
    let target = Target { rank, disp, count: target_count, datatype: target_type };
    let issued = window.get(&origin.items(count, datatype)?, target)?;
    request.give(issued.into_request(window)?)
}

#[inline(always)]
pub fn accumulate(
    origin: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    rank: Peer,
    disp: isize,
    target_count: usize,
    target_type: &Datatype,
    op: &Op,
    window: &Win,
) -> Result<()> {
    let target = Target { rank, disp, count: target_count, datatype: target_type };
    window.accumulate(operand(origin, count, datatype), None, target, op).map(drop)
}

pub fn raccumulate(
    origin: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    rank: Peer,
    disp: isize,
    target_count: usize,
    target_type: &Datatype,
    op: &Op,
    window: &Win,
    request: NewRequest,
) -> Result<()> {
    let target = Target { rank, disp, count: target_count, datatype: target_type };
    let issued = window.accumulate(operand(origin, count, datatype), None, target, op)?;
    request.give(issued.into_request(window)?)
}

#[inline(always)]
pub fn get_accumulate(
    origin: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    result: Address,
    result_count: usize,
    result_type: &Datatype,
    rank: Peer,
    disp: isize,
    target_count: usize,
    target_type: &Datatype,
    op: &Op,
    window: &Win,
) -> Result<()> {
    let target = Target { rank, disp, count: target_count, datatype: target_type };
    let result = result.items(result_count, result_type)?;
    window.accumulate(operand(origin, count, datatype), Some(&result), target, op).map(drop)
}

pub fn rget_accumulate(
    origin: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    result: Address,
    result_count: usize,
    result_type: &Datatype,
    rank: Peer,
    disp: isize,
    target_count: usize,
    target_type: &Datatype,
    op: &Op,
    window: &Win,
    request: NewRequest,
) -> Result<()> {
    let target = Target { rank, disp, count: target_count, datatype: target_type };
    let result = result.items(result_count, result_type)?;
    let issued = window.accumulate(operand(origin, count, datatype), Some(&result), target, op)?;
    request.give(issued.into_request(window)?)
}

#[inline(always)]
pub fn fetch_and_op(
    origin: Address,
    result: Address,
    datatype: &Datatype,
    rank: Peer,
    disp: isize,
    op: &Op,
    window: &Win,
) -> Result<()> {
    let target = Target { rank, disp, count: 1, datatype };
    window.fetch_and_op(
        #[inline(always)]
        || origin.items(1, datatype),
        &result.items(1, datatype)?,
        target,
        op,
    )
}

#[inline(always)]
pub fn compare_and_swap(
    origin: Address,
    compare: Address,
    result: Address,
    datatype: &Datatype,
    rank: Peer,
    disp: isize,
    window: &Win,
) -> Result<()> {
    let (origin, compare) = (origin.items(1, datatype)?, compare.items(1, datatype)?);
    let target = Target { rank, disp, count: 1, datatype };
    window.compare_and_swap(&origin, &compare, &result.items(1, datatype)?, target)
}

fn assertions(bits: c_int) -> Result<Assertions> {
    const FLAGS: [(c_int, Assertions); 5] = [
        (MPI_MODE_NOCHECK, Assertions::NO_CHECK),
        (MPI_MODE_NOSTORE, Assertions::NO_STORE),
        (MPI_MODE_NOPUT, Assertions::NO_PUT),
        (MPI_MODE_NOPRECEDE, Assertions::NO_PRECEDE),
        (MPI_MODE_NOSUCCEED, Assertions::NO_SUCCEED),
    ];
    if FLAGS.iter().fold(bits, |rest, (bit, _)| rest & !bit) != 0 {
        fail!(Assert, "{bits:#x} is not a combination of the MPI_MODE_ flags for windows");
    }
    let given = FLAGS.into_iter().filter(|(bit, _)| bits & bit != 0);
    Ok(given.fold(Assertions::default(), |all, (_, flag)| all | flag))
}

pub fn win_fence(bits: c_int, window: &Win) -> Result<()> {
    window.fence(assertions(bits)?)
}

pub fn win_post(origins: &Object<Group>, bits: c_int, window: &Win) -> Result<()> {
    window.post(origins, assertions(bits)?)
}

pub fn win_start(targets: &Object<Group>, bits: c_int, window: &Win) -> Result<()> {
    window.start(targets, assertions(bits)?)
}

pub fn win_complete(window: &Win) -> Result<()> {
    window.complete()
}

pub fn win_wait(window: &Win) -> Result<()> {
    window.end_exposure(Patience::Wait).map(drop)
}

pub fn win_test(window: &Win, flag: Out<c_int>) -> Result<()> {
    flag.give(window.end_exposure(Patience::Test)?)
}

pub fn win_lock(kind: c_int, rank: Peer, bits: c_int, window: &Win) -> Result<()> {
    let kind = match kind {
        MPI_LOCK_SHARED => LockKind::Shared,
        MPI_LOCK_EXCLUSIVE => LockKind::Exclusive,
        _ => fail!(Locktype, "lock type {kind} is neither MPI_LOCK_SHARED nor MPI_LOCK_EXCLUSIVE"),
    };
    window.lock(kind, rank, assertions(bits)?)
}

pub fn win_unlock(rank: Peer, window: &Win) -> Result<()> {
    window.unlock(rank)
}

pub fn win_lock_all(bits: c_int, window: &Win) -> Result<()> {
    window.lock_all(assertions(bits)?)
}

pub fn win_unlock_all(window: &Win) -> Result<()> {
    window.unlock_all()
}

#[inline(always)]
pub fn win_flush(rank: Peer, window: &Win) -> Result<()> {
    window.flush(rank, Completion::Remote)
}

pub fn win_flush_all(window: &Win) -> Result<()> {
    window.flush_all(Completion::Remote)
}

#[inline(always)]
pub fn win_flush_local(rank: Peer, window: &Win) -> Result<()> {
    window.flush(rank, Completion::Local)
}

pub fn win_flush_local_all(window: &Win) -> Result<()> {
    window.flush_all(Completion::Local)
}

pub fn win_sync(window: &Win) -> Result<()> {
    window.synchronize();
    Ok(())
}
