//! The collectives that only move data.

use coll::{Call, Root};
use datatype::Buffer;

use super::layout::{Even, check_apart, mixed, varying};
use super::prelude::*;

fn peers(comm: &Comm) -> usize {
    comm.peers().size() as usize
}

/// The buffer that each rank has in a rooted collective, where the root may work in place.
pub fn leaf(own: Even<impl Int>, root: Root, comm: &Comm) -> Result<Option<Buffer>> {
    match root {
        Root::Here | Root::Elsewhere => Ok(Some(Buffer::empty())),
        Root::Rank(_) if comm.is_root(root) => own.or_in_place(1, comm),
        Root::Rank(_) => own.whole(1).map(Some),
    }
}

/// This rank's own block among `blocks` must not be the buffer `own`.
fn check_own_block(
    own: &Option<Buffer>,
    blocks: impl Fn(usize) -> Option<Buffer>,
    comm: &Comm,
) -> Result<()> {
    let block = (!comm.is_inter()).then(|| blocks(comm.rank().index())).flatten();
    block.map_or(Ok(()), |block| check_apart(own, &block))
}

fn evenly<'a>(all: &'a Buffer, comm: &'a Comm) -> impl Fn(usize) -> Option<Buffer> {
    |peer| Some(all.len() / peers(comm)).map(|len| all.slice(peer * len, len))
}

#[inline(always)]
pub fn barrier(comm: &Comm, form: Form) -> Result<()> {
    form.run(comm, Call::Barrier, None)
}

#[inline(always)]
pub fn bcast(
    buffer: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    root: Peer,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let root = comm.check_root(root)?;
    let data = if root == Root::Elsewhere {
        Buffer::empty()
    } else {
        Even(buffer, count, datatype).whole(1)?
    };
    form.run(comm, Call::Bcast { data, root }, None)
}

/// The two sides of a gather or a scatter: every rank's block, and the root's buffer for them all.
fn rooted<N: Int>(
    own: Even<N>,
    all: Even<N>,
    root: Peer,
    comm: &Comm,
) -> Result<(Option<Buffer>, Buffer, Root)> {
    let root = comm.check_root(root)?;
    let own = leaf(own, root, comm)?;
    let all = if comm.is_root(root) { all.whole(peers(comm))? } else { Buffer::empty() };
    check_own_block(&own, evenly(&all, comm), comm)?;
    Ok((own, all, root))
}

/// The same for the forms whose blocks vary.
fn rooted_varying(
    own: Even<impl Int>,
    all: impl FnOnce(usize) -> Result<Vec<Buffer>>,
    root: Peer,
    comm: &Comm,
) -> Result<(Option<Buffer>, Vec<Buffer>, Root)> {
    let root = comm.check_root(root)?;
    let own = leaf(own, root, comm)?;
    let all = if comm.is_root(root) { all(peers(comm))? } else { Vec::new() };
    check_own_block(&own, |peer| all.get(peer).cloned(), comm)?;
    Ok((own, all, root))
}

pub fn gather<N: Int>(
    sendbuf: Address,
    sendcount: Count<N>,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcount: Count<N>,
    recvtype: Handle<Type>,
    root: Peer,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let (send, receive, root) =
        rooted(Even(sendbuf, sendcount, sendtype), Even(recvbuf, recvcount, recvtype), root, comm)?;
    form.run(comm, Call::Gather { send, receive, root }, None)
}

pub fn scatter<N: Int>(
    sendbuf: Address,
    sendcount: Count<N>,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcount: Count<N>,
    recvtype: Handle<Type>,
    root: Peer,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let (receive, send, root) =
        rooted(Even(recvbuf, recvcount, recvtype), Even(sendbuf, sendcount, sendtype), root, comm)?;
    form.run(comm, Call::Scatter { send, receive, root }, None)
}

pub fn gatherv<N: Int>(
    sendbuf: Address,
    sendcount: Count<N>,
    sendtype: Handle<Type>,
    recvbuf: Address,
    counts: Array<Count<N>>,
    places: Array<impl Int>,
    recvtype: Handle<Type>,
    root: Peer,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let all = |peers| varying(recvbuf, counts, places, recvtype, peers);
    let (send, all, root) = rooted_varying(Even(sendbuf, sendcount, sendtype), all, root, comm)?;
    form.run(comm, Call::Gatherv { send, receive: &|peer| all[peer].clone(), root }, None)
}

pub fn scatterv<N: Int>(
    sendbuf: Address,
    counts: Array<Count<N>>,
    places: Array<impl Int>,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcount: Count<N>,
    recvtype: Handle<Type>,
    root: Peer,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let all = |peers| varying(sendbuf, counts, places, sendtype, peers);
    let (receive, all, root) = rooted_varying(Even(recvbuf, recvcount, recvtype), all, root, comm)?;
    form.run(comm, Call::Scatterv { send: &|peer| all[peer].clone(), receive, root }, None)
}

pub fn allgather<N: Int>(
    sendbuf: Address,
    sendcount: Count<N>,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcount: Count<N>,
    recvtype: Handle<Type>,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let send = Even(sendbuf, sendcount, sendtype).or_in_place(1, comm)?;
    let receive = Even(recvbuf, recvcount, recvtype).whole(peers(comm))?;
    check_own_block(&send, evenly(&receive, comm), comm)?;
    form.run(comm, Call::Allgather { send, receive }, None)
}

pub fn allgatherv<N: Int>(
    sendbuf: Address,
    sendcount: Count<N>,
    sendtype: Handle<Type>,
    recvbuf: Address,
    counts: Array<Count<N>>,
    places: Array<impl Int>,
    recvtype: Handle<Type>,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let send = Even(sendbuf, sendcount, sendtype).or_in_place(1, comm)?;
    let all = varying(recvbuf, counts, places, recvtype, peers(comm))?;
    check_own_block(&send, |peer| all.get(peer).cloned(), comm)?;
    form.run(comm, Call::Allgatherv { send, receive: &|peer| all[peer].clone() }, None)
}

pub fn alltoall<N: Int>(
    sendbuf: Address,
    sendcount: Count<N>,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcount: Count<N>,
    recvtype: Handle<Type>,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let send = Even(sendbuf, sendcount, sendtype).or_in_place(peers(comm), comm)?;
    let receive = Even(recvbuf, recvcount, recvtype).whole(peers(comm))?;
    check_apart(&send, &receive)?;
    form.run(comm, Call::Alltoall { send, receive }, None)
}

fn exchange(
    sendbuf: Address,
    send: impl FnOnce() -> Result<Vec<Buffer>>,
    receive: Vec<Buffer>,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let in_place = sendbuf.is_in_place() && !comm.is_inter();
    let blocks = if in_place { Vec::new() } else { send()? };
    blocks
        .iter()
        .zip(&receive)
        .try_for_each(|(send, receive)| check_apart(&Some(send.clone()), receive))?;
    let send: coll::Blocks = &|peer| blocks[peer].clone();
    form.run(
        comm,
        Call::Alltoallv {
            send: (!in_place).then_some(send),
            receive: &|peer| receive[peer].clone(),
        },
        None,
    )
}

pub fn alltoallv<N: Int, D: Int>(
    sendbuf: Address,
    sendcounts: Array<Count<N>>,
    sdispls: Array<D>,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcounts: Array<Count<N>>,
    rdispls: Array<D>,
    recvtype: Handle<Type>,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let receive = varying(recvbuf, recvcounts, rdispls, recvtype, peers(comm))?;
    exchange(
        sendbuf,
        || varying(sendbuf, sendcounts, sdispls, sendtype, peers(comm)),
        receive,
        comm,
        form,
    )
}

pub fn alltoallw<N: Int, D: Int>(
    sendbuf: Address,
    sendcounts: Array<Count<N>>,
    sdispls: Array<D>,
    sendtypes: Array<Handle<Type>>,
    recvbuf: Address,
    recvcounts: Array<Count<N>>,
    rdispls: Array<D>,
    recvtypes: Array<Handle<Type>>,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let receive = mixed(recvbuf, recvcounts, rdispls, recvtypes, peers(comm))?;
    exchange(
        sendbuf,
        || mixed(sendbuf, sendcounts, sdispls, sendtypes, peers(comm)),
        receive,
        comm,
        form,
    )
}
