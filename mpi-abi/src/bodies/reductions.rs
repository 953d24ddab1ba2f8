//! The collectives that reduce, and reduction operations.

use coll::{Call, Root, UserReduction};
use datatype::Buffer;
use mpi_core::op::{Operator, Reduction};

use super::collectives::leaf;
use super::layout::{Even, check_apart};
use super::prelude::*;
use crate::abi::{Abi, Target};

type Op = Object<Operator>;

/// Where one buffer may be given for both, that means a reduction in place.
#[inline(always)]
fn is_alias(sendbuf: Address, recvbuf: Address, comm: &Comm) -> bool {
    !Target::REFUSES_ALIASES && sendbuf.pointer() == recvbuf.pointer() && !comm.is_inter()
}

/// The send buffer, or `None` in place. `recvbuf` is given if anything is to be written there.
#[inline(always)]
fn input(
    (sendbuf, recvbuf): (Address, Option<Address>),
    count: usize,
    datatype: &Datatype,
    comm: &Comm,
) -> Result<Option<Buffer>> {
    let is_aliased = recvbuf.is_some_and(|recvbuf| is_alias(sendbuf, recvbuf, comm));
    if is_aliased || sendbuf.is_in_place() && !comm.is_inter() {
        Ok(None)
    } else {
        sendbuf.items(count, datatype).map(Some)
    }
}

pub fn reduce(
    sendbuf: Address,
    recvbuf: Address,
    count: Count<impl Int>,
    datatype: Handle<Type>,
    op: &Op,
    root: Peer,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let root = comm.check_root(root)?;
    if root == Root::Elsewhere {
        // This rank takes no part, whatever its arguments, but the call still has its place.
        return form.run(comm, Call::Bcast { data: Buffer::empty(), root }, None);
    }
    let reduction = Reduction { op, datatype: datatype.get()? };
    let send = leaf(Even(sendbuf, count, datatype), root, comm)?
        .filter(|_| !(comm.is_root(root) && is_alias(sendbuf, recvbuf, comm)));
    let receive =
        if comm.is_root(root) { Even(recvbuf, count, datatype).whole(1)? } else { Buffer::empty() };
    check_apart(&send, &receive)?;
    form.run(
        comm,
        Call::Reduce { send, receive, op: reduction.operation()?, root },
        Some(reduction),
    )
}

#[inline(always)]
pub fn allreduce(
    sendbuf: Address,
    recvbuf: Address,
    count: usize,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let reduction = Reduction { op, datatype };
    let send = input((sendbuf, Some(recvbuf)), count, datatype, comm)?;
    let receive = recvbuf.items(count, datatype)?;
    check_apart(&send, &receive)?;
    form.run(comm, Call::Allreduce { send, receive, op: reduction.operation()? }, Some(reduction))
}

pub fn scan(
    sendbuf: Address,
    recvbuf: Address,
    count: usize,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    comm.check_intra()?;
    let reduction = Reduction { op, datatype };
    let send = input((sendbuf, Some(recvbuf)), count, datatype, comm)?;
    let receive = recvbuf.items(count, datatype)?;
    check_apart(&send, &receive)?;
    form.run(comm, Call::Scan { send, receive, op: reduction.operation()? }, Some(reduction))
}

pub fn exscan(
    sendbuf: Address,
    recvbuf: Address,
    count: usize,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    comm.check_intra()?;
    let reduction = Reduction { op, datatype };
    let send = input((sendbuf, Some(recvbuf)), count, datatype, comm)?;
    // The first rank gets no result, and need give no place for one.
    let unused = comm.rank().0 == 0 && send.is_some() && recvbuf.pointer().is_null();
    let receive = if unused { Buffer::empty() } else { recvbuf.items(count, datatype)? };
    check_apart(&send, &receive)?;
    form.run(comm, Call::Exscan { send, receive, op: reduction.operation()? }, Some(reduction))
}

/// `share` gives each local rank's count.
fn scatter_shares(
    sendbuf: Address,
    recvbuf: Address,
    share: impl Fn(usize) -> usize,
    reduction: Reduction,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let datatype = reduction.datatype;
    let total = (0..comm.size() as usize).map(&share).fold(0, usize::saturating_add);
    let own = share(comm.rank().index());
    let send = input((sendbuf, (own != 0).then_some(recvbuf)), total, datatype, comm)?;
    let receive = recvbuf.items(if send.is_some() { own } else { total }, datatype)?;
    check_apart(&send, &receive)?;
    let bytes = &|rank| share(rank) * datatype.map.size();
    form.run(
        comm,
        Call::ReduceScatter { send, receive, bytes, op: reduction.operation()? },
        Some(reduction),
    )
}

pub fn reduce_scatter(
    sendbuf: Address,
    recvbuf: Address,
    counts: Array<Count<impl Int>>,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    let counts = counts
        .first(comm.size() as usize)?
        .iter()
        .map(|count| count.get())
        .collect::<Result<Vec<_>>>()?;
    scatter_shares(sendbuf, recvbuf, |rank| counts[rank], Reduction { op, datatype }, comm, form)
}

pub fn reduce_scatter_block(
    sendbuf: Address,
    recvbuf: Address,
    count: usize,
    datatype: &Datatype,
    op: &Op,
    comm: &Comm,
    form: Form,
) -> Result<()> {
    scatter_shares(sendbuf, recvbuf, |_| count, Reduction { op, datatype }, comm, form)
}

pub fn reduce_local(
    input: Address,
    inout: Address,
    count: usize,
    datatype: &Datatype,
    op: &Op,
) -> Result<()> {
    check_apart(&Some(input.items(count, datatype)?), &inout.items(count, datatype)?)?;
    // SAFETY: the program's promise.
    unsafe { Reduction { op, datatype }.apply(input.pointer(), inout.pointer(), count) }
}

pub fn op_create<N: Int>(
    function: UserFunction<N>,
    commutes: c_int,
    new: Out<Handle<Operator>>,
) -> Result<()> {
    let function = required(function, "user_fn")?;
    let adapter = Adapter::new();
    create_op::<N>(commutes, new, move |input, inout, mut count, mut datatype| {
        let items = count.wide() as usize;
        if adapter.reduce(function as usize, input, inout, items, datatype).is_none() {
            function(input, inout, &mut count, &mut datatype);
        }
    })
}

pub fn create_op<N: Int>(
    commutes: c_int,
    new: Out<Handle<Operator>>,
    reduce: impl Fn(*const u8, *mut u8, N, Handle<Type>) + Send + Sync + 'static,
) -> Result<()> {
    let function = Box::new(move |operands: UserReduction, datatype: &Datatype| {
        // A function that counts in `int` gets a long vector in pieces.
        let most = if N::FORM == IntForm::Int { c_int::MAX as usize } else { i64::MAX as usize };
        for first in (0..operands.count).step_by(most) {
            let offset = first as isize * datatype.map.extent();
            let count = most.min(operands.count - first);
            let (input, inout) =
                (operands.input.wrapping_offset(offset), operands.inout.wrapping_offset(offset));
            let count = N::narrow(count as i64).expect("it fits");
            reduce(input, inout, count, Handle::of_index(datatype.index()));
        }
    });
    new.create(Operator::User { function, commutes: commutes != 0 })
}

pub fn op_free(op: Out<Handle<Operator>>) -> Result<()> {
    op.get().get()?.check_not_predefined()?;
    op.release()
}

pub fn op_commutative(op: &Op, commutes: Out<c_int>) -> Result<()> {
    commutes.give(op.commutes())
}
