//! The library's own collectives, on plain words.

use base::{Class, Error, Rank, Result};
use coll::{Call, Root};
use datatype::Buffer;

use super::run;
use crate::{Communicator, engine};

/// A buffer over a slice, for one blocking call.
pub(crate) fn words(words: *const [i64]) -> Buffer {
    // SAFETY: each caller holds the slice, mutably if it is written, until its call has returned.
    unsafe { Buffer::contiguous(words as *mut u8, words.len() * size_of::<i64>()) }
}

pub fn barrier(comm: &Communicator) -> Result<()> {
    run(comm, Call::Barrier, None)
}

/// A barrier that tells the others that this member's work is done. If another's failure has
/// spoilt that `work`, it must not be passed, so this member takes part in no collective any more.
#[inline]
pub fn barrier_after(comm: &Communicator, work: Result<()>) -> Result<()> {
    if let Some(cause) = work.as_ref().err().filter(|cause| cause.is_consequence()) {
        comm.collectives.get(&mut engine::lock().link).broken.get_or_insert(cause.clone());
    }
    work.and(barrier(comm))
}

/// Whether `here` is true on any member.
pub fn any(comm: &Communicator, here: bool) -> Result<bool> {
    let mut flag = [i64::from(here)];
    let kernel = datatype::Kernel::select(datatype::Op::Max, datatype::Basic::LongLong);
    let op = coll::Operation::Predefined(kernel.expect("integers have a maximum"));
    run(comm, Call::Allreduce { send: None, receive: words(&raw mut flag), op }, None)?;
    Ok(flag != [0])
}

/// Every peer's `mine`, end to end.
pub fn allgather(comm: &Communicator, mine: &[i64]) -> Result<Vec<i64>> {
    let mut all = vec![0; mine.len() * comm.peers().size() as usize];
    run(comm, Call::Allgather { send: Some(words(mine)), receive: words(&raw mut *all) }, None)?;
    Ok(all)
}

/// Every member's words or, if any has an error instead, that of the first on all of them.
pub fn allgather_outcomes<const N: usize>(
    comm: &Communicator,
    own: Result<[i64; N]>,
) -> Result<Vec<[i64; N]>> {
    let mut words = vec![i64::from(own.is_err())];
    words.extend(own.as_ref().unwrap_or(&[0; N]));
    let all = allgather(comm, &words)?;
    if let Some(rank) = all.chunks(N + 1).position(|theirs| theirs[0] != 0) {
        let cause = || own.map(Vec::from).map_err(|error| error.context(format!("on rank {rank}")));
        share_outcome(comm, Rank(rank as u32), cause)?;
    }
    Ok(all.chunks(N + 1).map(|theirs| std::array::from_fn(|at| theirs[at + 1])).collect())
}

/// What each peer has for this rank, given what this rank has for each.
pub fn alltoall(comm: &Communicator, outgoing: &[Vec<i64>]) -> Result<Vec<Vec<i64>>> {
    let lengths: Vec<i64> = outgoing.iter().map(|list| list.len() as i64).collect();
    let mut expected = vec![0; lengths.len()];
    run(
        comm,
        Call::Alltoall { send: Some(words(&*lengths)), receive: words(&raw mut *expected) },
        None,
    )?;
    let mut incoming: Vec<Vec<i64>> = expected.iter().map(|&len| vec![0; len as usize]).collect();
    let places: Vec<Buffer> = incoming.iter_mut().map(|list| words(&raw mut **list)).collect();
    let (send, receive) =
        (|peer: usize| words(&*outgoing[peer]), |peer: usize| places[peer].clone());
    run(comm, Call::Alltoallv { send: Some(&send), receive: &receive }, None)?;
    Ok(incoming)
}

/// Runs `work` on `root` alone, and gives every rank its result or its error.
pub fn share_outcome(
    comm: &Communicator,
    root: Rank,
    work: impl FnOnce() -> Result<Vec<i64>>,
) -> Result<Vec<i64>> {
    const SUCCESS: i64 = -1;
    let (class, mut data) = match (comm.rank() == root).then(work) {
        None => (SUCCESS, Vec::new()),
        Some(Ok(data)) => (SUCCESS, data),
        Some(Err(error)) => {
            (error.class() as i64, error.message().bytes().map(i64::from).collect())
        }
    };
    let bcast = |data: &mut [i64]| {
        run(comm, Call::Bcast { data: words(&raw mut *data), root: Root::Rank(root) }, None)
    };
    let mut head = [class, data.len() as i64];
    bcast(&mut head)?;
    data.resize(head[1] as usize, 0);
    bcast(&mut data)?;
    match Class::ALL.get(head[0] as usize) {
        None => Ok(data),
        Some(&class) => Err(Error::new(
            class,
            String::from_utf8_lossy(&Vec::from_iter(data.iter().map(|&byte| byte as u8))),
        )),
    }
}
