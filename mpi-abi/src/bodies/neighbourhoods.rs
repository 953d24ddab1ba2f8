//! Collectives over a topology's edges.

use coll::Call;
use datatype::Buffer;

use super::layout::{Even, mixed, varying};
use super::prelude::*;

/// `send` and `receive` are each given how many blocks to make.
fn exchange(
    send: impl FnOnce(usize) -> Result<Vec<Buffer>>,
    receive: impl FnOnce(usize) -> Result<Vec<Buffer>>,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let neighbours = comm.neighbours()?;
    let (send, receive) =
        (send(neighbours.destinations.len())?, receive(neighbours.sources.len())?);
    let call = Call::Neighbour {
        send: &|at| send[at].clone(),
        receive: &|at| receive[at].clone(),
        neighbours,
    };
    form.run(comm, call, None)
}

fn repeated(block: Even<impl Int>) -> impl FnOnce(usize) -> Result<Vec<Buffer>> {
    move |blocks| Ok(vec![block.whole(blocks.min(1))?; blocks])
}

fn divided(all: Even<impl Int>) -> impl FnOnce(usize) -> Result<Vec<Buffer>> {
    move |blocks| {
        let all = all.whole(blocks)?;
        Ok((0..blocks).map(|at| all.slice(at * (all.len() / blocks), all.len() / blocks)).collect())
    }
}

pub fn neighbor_allgather<N: Int>(
    sendbuf: Address,
    sendcount: Count<N>,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcount: Count<N>,
    recvtype: Handle<Type>,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    exchange(
        repeated(Even(sendbuf, sendcount, sendtype)),
        divided(Even(recvbuf, recvcount, recvtype)),
        comm,
        form,
    )
}

pub fn neighbor_allgatherv<N: Int>(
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
    let receive = |blocks| varying(recvbuf, counts, places, recvtype, blocks);
    exchange(repeated(Even(sendbuf, sendcount, sendtype)), receive, comm, form)
}

pub fn neighbor_alltoall<N: Int>(
    sendbuf: Address,
    sendcount: Count<N>,
    sendtype: Handle<Type>,
    recvbuf: Address,
    recvcount: Count<N>,
    recvtype: Handle<Type>,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    exchange(
        divided(Even(sendbuf, sendcount, sendtype)),
        divided(Even(recvbuf, recvcount, recvtype)),
        comm,
        form,
    )
}

pub fn neighbor_alltoallv<N: Int, D: Int>(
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
    let send = |blocks| varying(sendbuf, sendcounts, sdispls, sendtype, blocks);
    exchange(send, |blocks| varying(recvbuf, recvcounts, rdispls, recvtype, blocks), comm, form)
}

pub fn neighbor_alltoallw<N: Int>(
    sendbuf: Address,
    sendcounts: Array<Count<N>>,
    sdispls: Array<isize>,
    sendtypes: Array<Handle<Type>>,
    recvbuf: Address,
    recvcounts: Array<Count<N>>,
    rdispls: Array<isize>,
    recvtypes: Array<Handle<Type>>,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let send = |blocks| mixed(sendbuf, sendcounts, sdispls, sendtypes, blocks);
    exchange(send, |blocks| mixed(recvbuf, recvcounts, rdispls, recvtypes, blocks), comm, form)
}
