//! The arguments of a collective call, which the caller has validated.

use base::Rank;
use datatype::{Buffer, Datatype, Kernel};

use crate::shape::{Family, Key, Members};

/// One buffer for each peer, by its position. It is called only where the standard says that the
/// argument is significant, and only while the call is being prepared.
pub type Blocks<'a> = &'a dyn Fn(usize) -> Buffer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// On an intercommunicator, a rank of the other group.
    Rank(Rank),
    /// `MPI_ROOT`, on an intercommunicator.
    Here,
    /// `MPI_PROC_NULL`, on an intercommunicator.
    Elsewhere,
}

#[derive(Clone, Copy, Debug)]
pub enum Operation<'a> {
    Predefined(Kernel),
    /// The caller runs it when asked, on items of this type.
    User(&'a Datatype),
}

/// A process topology as one rank sees it. `None` is `MPI_PROC_NULL`.
#[derive(Clone, Copy, Debug)]
pub struct Neighbours<'a> {
    pub sources: &'a [Option<Rank>],
    pub destinations: &'a [Option<Rank>],
    /// Whether the lists are pairs of the lower and the upper neighbour in each dimension.
    pub cartesian: bool,
}

/// A buffer of `None` is `MPI_IN_PLACE`. A [`Buffer`] that holds a block for each peer covers them
/// all: it has `count * peers` items. One that is not significant on this rank is ignored.
pub enum Call<'a> {
    Barrier,
    Bcast {
        data: Buffer,
        root: Root,
    },
    Gather {
        send: Option<Buffer>,
        receive: Buffer,
        root: Root,
    },
    Gatherv {
        send: Option<Buffer>,
        receive: Blocks<'a>,
        root: Root,
    },
    Scatter {
        send: Buffer,
        receive: Option<Buffer>,
        root: Root,
    },
    Scatterv {
        send: Blocks<'a>,
        receive: Option<Buffer>,
        root: Root,
    },
    Allgather {
        send: Option<Buffer>,
        receive: Buffer,
    },
    Allgatherv {
        send: Option<Buffer>,
        receive: Blocks<'a>,
    },
    Alltoall {
        send: Option<Buffer>,
        receive: Buffer,
    },
    /// Also `MPI_Alltoallw`.
    Alltoallv {
        send: Option<Blocks<'a>>,
        receive: Blocks<'a>,
    },
    Reduce {
        send: Option<Buffer>,
        receive: Buffer,
        op: Operation<'a>,
        root: Root,
    },
    Allreduce {
        send: Option<Buffer>,
        receive: Buffer,
        op: Operation<'a>,
    },
    /// Also the `_block` form. `bytes` gives the packed size of each local rank's share. In place,
    /// `receive` covers the whole vector.
    ReduceScatter {
        send: Option<Buffer>,
        receive: Buffer,
        bytes: &'a dyn Fn(usize) -> usize,
        op: Operation<'a>,
    },
    Scan {
        send: Option<Buffer>,
        receive: Buffer,
        op: Operation<'a>,
    },
    Exscan {
        send: Option<Buffer>,
        receive: Buffer,
        op: Operation<'a>,
    },
    /// Every neighbourhood collective. For an allgather, `send` gives the same buffer each time.
    Neighbour {
        send: Blocks<'a>,
        receive: Blocks<'a>,
        neighbours: Neighbours<'a>,
    },
}

/// What the symbolic buffers of a plan stand for in one call.
pub(crate) struct Operands<'a> {
    pub input: Buffer,
    pub output: Buffer,
    /// With their number.
    pub input_blocks: Option<(Blocks<'a>, usize)>,
    pub output_blocks: Option<(Blocks<'a>, usize)>,
    pub op: Option<Operation<'a>>,
}

impl<'a> Call<'a> {
    /// Separates what decides the plan, the key and `list`, from what does not.
    // Inlined so that the match folds away in a caller that names the variant.
    #[inline(always)]
    pub(crate) fn split(self, members: Members, list: &mut Vec<usize>) -> (Key, Operands<'a>) {
        use Family::*;
        let none = || Some(Buffer::empty());
        let each = |blocks| Some((blocks, members.peers()));
        let (mut input_blocks, mut output_blocks, mut operation) = (None, None, None);
        let varying = matches!(
            self,
            Call::Gatherv { .. }
                | Call::Scatterv { .. }
                | Call::Allgatherv { .. }
                | Call::Alltoallv { .. }
        );
        list.clear();
        let (family, root, input, output) = match self {
            Call::Barrier => (Barrier, None, none(), none()),
            Call::Bcast { data, root } => (Bcast, Some(root), none(), Some(data)),
            Call::Gather { send, receive, root } => (Gather, Some(root), send, Some(receive)),
            Call::Gatherv { send, receive, root } => {
                output_blocks = each(receive).filter(|_| members.is(root));
                (Gather, Some(root), send, none())
            }
            Call::Scatter { send, receive, root } => (Scatter, Some(root), Some(send), receive),
            Call::Scatterv { send, receive, root } => {
                input_blocks = each(send).filter(|_| members.is(root));
                (Scatter, Some(root), none(), receive)
            }
            Call::Allgather { send, receive } => (Allgather, None, send, Some(receive)),
            Call::Allgatherv { send, receive } => {
                output_blocks = each(receive);
                list_edges(list, members.peers(), &|peer| receive(peer).len());
                (Allgather, None, send, none())
            }
            Call::Alltoall { send, receive } => (Alltoall, None, send, Some(receive)),
            Call::Alltoallv { send, receive } => {
                (input_blocks, output_blocks) = (send.and_then(each), each(receive));
                if send.is_none() {
                    list_edges(list, members.peers(), &|peer| receive(peer).len());
                }
                (Alltoall, None, send.and(none()), none())
            }
            Call::Reduce { send, receive, op, root } => {
                operation = Some(op);
                (Reduce, Some(root), send, Some(receive))
            }
            Call::Allreduce { send, receive, op } => {
                operation = Some(op);
                (Allreduce, None, send, Some(receive))
            }
            Call::ReduceScatter { send, receive, bytes, op } => {
                operation = Some(op);
                list_edges(list, members.size as usize, bytes);
                (ReduceScatter, None, send, Some(receive))
            }
            Call::Scan { send, receive, op } => {
                operation = Some(op);
                (Scan, None, send, Some(receive))
            }
            Call::Exscan { send, receive, op } => {
                operation = Some(op);
                (Exscan, None, send, Some(receive))
            }
            Call::Neighbour { send, receive, neighbours } => {
                let Neighbours { sources, destinations, cartesian } = neighbours;
                input_blocks = Some((send, destinations.len()));
                output_blocks = Some((receive, sources.len()));
                list.push(sources.len());
                let ranks = sources.iter().chain(destinations);
                list.extend(ranks.map(|rank| rank.map_or(crate::shape::NOBODY, Rank::index)));
                (if cartesian { Cartesian } else { Graph }, None, none(), none())
            }
        };
        let in_place = input.is_none() || output.is_none();
        let (input, output) =
            (input.unwrap_or_else(Buffer::empty), output.unwrap_or_else(Buffer::empty));
        let grain = match operation {
            None => 1,
            Some(Operation::Predefined(kernel)) => kernel.element_bytes(),
            Some(Operation::User(datatype)) => datatype.size().max(1),
        };
        let key = Key {
            family,
            varying,
            in_place,
            has_board: false,
            turn: 0,
            root,
            input: input.len(),
            output: output.len(),
            grain,
        };
        (key, Operands { input, output, input_blocks, output_blocks, op: operation })
    }
}

fn list_edges(list: &mut Vec<usize>, blocks: usize, bytes: &dyn Fn(usize) -> usize) {
    list.push(0);
    for block in 0..blocks {
        list.push(list[block] + bytes(block));
    }
}
