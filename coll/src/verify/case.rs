//! One collective call on all of its ranks, and what the standard says must come of it.
//!
//! Processes are numbered through the first group and on through the second. Lengths are in units,
//! whose size the user of a case chooses.

use base::{Placement, Rank};
use datatype::{Basic, Buffer, Kernel, Op};

use crate::select::{INTER, INTRA, Needs, Row};
use crate::shape::{Family, Key, Shape};
use crate::{Call, Members, Neighbours, Operation, Peer, Root, Site};

/// The reduction, in order, of one unit of the data of `count` processes from `first` on.
/// The default, of no processes, is memory that holds nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Value {
    pub first: u16,
    pub count: u16,
    pub block: u16,
    pub offset: u16,
}

/// Consecutive units, the first of which holds `value`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub len: usize,
    value: Value,
}

impl Block {
    fn of(process: usize, block: usize, len: usize) -> Block {
        Block::reduced(process..process + 1, 0, len).numbered(block)
    }

    fn reduced(processes: std::ops::Range<usize>, offset: usize, len: usize) -> Block {
        let (first, count) = (processes.start as u16, processes.len() as u16);
        Block { len, value: Value { first, count, block: 0, offset: offset as u16 } }
    }

    fn numbered(mut self, block: usize) -> Block {
        self.value.block = block as u16;
        self
    }

    fn blank(self) -> Block {
        Block { value: Value::default(), ..self }
    }
}

pub fn values(blocks: &[Block]) -> impl Iterator<Item = Value> {
    blocks.iter().flat_map(|&Block { len, value }| {
        (0..len as u16)
            .map(move |i| Value { offset: value.offset + i * value.count.min(1), ..value })
    })
}

pub fn edges(blocks: &[Block]) -> Vec<usize> {
    let mut edges = vec![0; blocks.len() + 1];
    for (index, block) in blocks.iter().enumerate() {
        edges[index + 1] = edges[index] + block.len;
    }
    edges
}

/// The buffers of one process.
pub struct Role {
    pub input: Vec<Block>,
    pub before: Vec<Block>,
    /// What the output must begin with.
    pub after: Vec<Block>,
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub family: Family,
    pub varying: bool,
    pub in_place: bool,
    pub size: usize,
    pub second_size: Option<usize>,
    pub root: usize,
    /// Units in a block; the most, if they vary.
    pub count: usize,
    /// The host of a rank.
    pub hosts: Option<fn(usize) -> usize>,
    pub has_board: bool,
    pub site: Site,
}

/// Hosts of three ranks, hosts that grow from one rank, and three hosts that are dealt ranks in turn.
const HOSTS: [fn(usize) -> usize; 3] =
    [|rank| rank / 3, |rank| (rank + 1).ilog2() as usize, |rank| rank % 3];

/// Every algorithm in every form that it serves, on `size` ranks and `second_size` more.
pub fn forms(size: usize, second_size: Option<usize>) -> Vec<(&'static Row, Case)> {
    use Family::*;
    let mut forms = Vec::new();
    for row in if second_size.is_some() { INTER } else { INTRA } {
        let family = row.family;
        let may_vary = matches!(family, Gather | Scatter | Allgather | Alltoall | ReduceScatter);
        for (varying, in_place) in [(false, false), (false, true), (true, false), (true, true)] {
            let served = match row.needs {
                Needs::Nothing | Needs::Hosts => true,
                Needs::EqualBlocks | Needs::HostsInOrder => !varying,
                Needs::Board => !varying && size > 1,
                Needs::InPlace => in_place,
                Needs::TwoBuffers => !in_place,
            };
            if served && (may_vary || !varying) && !(in_place && matches!(family, Barrier | Bcast))
            {
                let hosts = match row.needs {
                    Needs::Hosts => HOSTS.map(Some).to_vec(),
                    Needs::HostsInOrder => HOSTS.map(Some)[..2].to_vec(),
                    _ => vec![None],
                };
                let case = |hosts: Option<_>| Case {
                    family,
                    varying,
                    in_place,
                    size,
                    second_size,
                    root: 0,
                    count: 1,
                    hosts,
                    has_board: row.needs == Needs::Board,
                    site: Site {
                        is_crowded: hosts.is_none() && in_place ^ size.is_multiple_of(2),
                        ..Site::default()
                    },
                };
                forms.extend(hosts.into_iter().map(|hosts| (row, case(hosts))));
            }
        }
    }
    forms
}

impl Case {
    pub fn processes(&self) -> usize {
        self.size + self.second_size.unwrap_or(0)
    }

    /// The units in a slab of the board: so few that most data takes several phases.
    pub fn slab(&self) -> usize {
        if self.size < 8 { 2 * self.size + 1 } else { self.size + 1 }
    }

    /// Each comes with some count and size.
    fn turn(&self) -> u8 {
        ((self.size / 2 + self.count) % usize::from(crate::shape::TURNS)) as u8
    }

    pub fn is_rooted(&self) -> bool {
        matches!(self.family, Family::Bcast | Family::Gather | Family::Scatter | Family::Reduce)
    }

    /// Whether the algorithms may cut the one block that each rank has.
    pub fn is_vector(&self) -> bool {
        use Family::*;
        matches!(self.family, Bcast | Reduce | Allreduce | Scan | Exscan)
    }

    fn group(&self, process: usize) -> std::ops::Range<usize> {
        if process < self.size { 0..self.size } else { self.size..self.processes() }
    }

    /// The processes that `process` exchanges data with.
    fn peers(&self, process: usize) -> std::ops::Range<usize> {
        self.group(if self.second_size.is_some() && process < self.size { self.size } else { 0 })
    }

    fn rank(&self, process: usize) -> usize {
        process - self.group(process).start
    }

    pub fn members(&self, process: usize) -> Members {
        Members {
            rank: Rank(self.rank(process) as u32),
            size: self.group(process).len() as u32,
            remote_size: self.second_size.map(|_| self.peers(process).len() as u32),
        }
    }

    pub fn placement(&self) -> Option<Placement> {
        self.hosts.map(|host| Placement::of((0..self.size).map(host)))
    }

    pub fn process_of(&self, process: usize, peer: Peer) -> Option<usize> {
        match peer {
            Peer::Local(rank) => self.group(process).nth(rank.index()),
            Peer::Remote(rank) => self.second_size.and(self.peers(process).nth(rank.index())),
        }
    }

    /// The units that go between two processes, either way.
    fn len(&self, a: usize, b: usize) -> usize {
        if self.varying { (a * b + a + b + (a + b) / 3 + 1) % (self.count + 1) } else { self.count }
    }

    /// A process's share of a reduce-scatter. Two groups must have equal totals.
    fn share(&self, process: usize) -> usize {
        match self.second_size {
            None => self.len(process, 0),
            Some(_) => self.count * self.peers(process).len(),
        }
    }

    /// The neighbours of a rank: each source with the block that it sends, and the destinations.
    #[expect(clippy::type_complexity)]
    fn neighbours(&self, rank: usize) -> (Vec<Option<(usize, usize)>>, Vec<Option<usize>>) {
        let size = self.size;
        if self.family == Family::Cartesian {
            // Periodic dimensions of size 1 and, if possible, 2; then one that is open for odd counts.
            let width = 2 - size % 2;
            let along = |to: usize| {
                (self.count.is_multiple_of(2) || (size..2 * size).contains(&to))
                    .then_some(to % size)
            };
            let across = Some(rank ^ (width - 1));
            let around = [
                Some(rank),
                Some(rank),
                across,
                across,
                along(rank + size - width),
                along(rank + size + width),
            ];
            return (
                (0..6).map(|i| around[i].map(|peer| (peer, i ^ 1))).collect(),
                around.to_vec(),
            );
        }
        // Everyone sends twice to the next rank, and once to the last, whose degree is the size.
        let last = size - 1;
        let destinations = vec![Some((rank + 1) % size), None, Some((rank + 1) % size), Some(last)];
        let previous = (rank + last) % size;
        let mut sources = vec![None, Some((previous, 0)), Some((previous, 2))];
        if rank == last {
            sources.extend((0..size).rev().map(|peer| Some((peer, 3))));
        }
        (sources, destinations)
    }

    pub fn role(&self, me: usize) -> Role {
        let (root, count, peers) = (self.root, self.count, self.peers(me));
        let meets_root = peers.contains(&root);
        let only = |wanted: bool, block: Block| if wanted { vec![block] } else { Vec::new() };
        let own = Block::of(me, 0, count);
        let to_each =
            || peers.clone().map(|p| Block::of(me, self.rank(p), self.len(me, p))).collect();
        let from_each = |block, with: Option<usize>| -> Vec<Block> {
            peers.clone().map(|p| Block::of(p, block, self.len(p, with.unwrap_or(p)))).collect()
        };
        let (input, after) = match self.family {
            Family::Barrier => (Vec::new(), Vec::new()),
            Family::Bcast => {
                (Vec::new(), only(meets_root || me == root, Block::of(root, 0, count)))
            }
            Family::Gather => (
                only(meets_root, Block::of(me, 0, self.len(me, root))),
                if me == root { from_each(0, Some(me)) } else { Vec::new() },
            ),
            Family::Scatter => (
                if me == root { to_each() } else { Vec::new() },
                only(meets_root, Block::of(root, self.rank(me), self.len(me, root))),
            ),
            Family::Allgather => (vec![Block::of(me, 0, self.len(me, me))], from_each(0, None)),
            Family::Alltoall => (to_each(), from_each(self.rank(me), Some(me))),
            Family::Reduce => {
                (only(meets_root, own), only(me == root, Block::reduced(peers, 0, count)))
            }
            Family::Allreduce => (vec![own], vec![Block::reduced(peers, 0, count)]),
            Family::ReduceScatter => {
                let upto = |end| (self.group(me).start..end).map(|p| self.share(p)).sum();
                let all = Block::of(me, 0, upto(self.group(me).end));
                (vec![all], vec![Block::reduced(peers, upto(me), self.share(me))])
            }
            Family::Scan => (vec![own], vec![Block::reduced(0..me + 1, 0, count)]),
            Family::Exscan if me == 0 => {
                (vec![own], vec![if self.in_place { own } else { own.blank() }])
            }
            Family::Exscan => (vec![own], vec![Block::reduced(0..me, 0, count)]),
            Family::Graph | Family::Cartesian => {
                let (sources, destinations) = self.neighbours(me);
                let sent = |(from, block)| Block::of(from, block, (from + block) % 3 * count);
                let input = (0..destinations.len()).map(|block| sent((me, block))).collect();
                (
                    input,
                    sources.into_iter().map(|source| source.map_or(own.blank(), sent)).collect(),
                )
            }
        };
        let mut before: Vec<Block> = after.iter().map(|block| block.blank()).collect();
        match self.family {
            Family::Bcast if me == root => Role { input, before: after.clone(), after },
            _ if !self.is_in_place(me) => Role { input, before, after },
            Family::Scatter => Role { input, before: Vec::new(), after: Vec::new() },
            Family::Gather | Family::Allgather => {
                before[me] = input[0];
                Role { input: Vec::new(), before, after }
            }
            _ => Role { input: Vec::new(), before: input, after },
        }
    }

    fn is_in_place(&self, me: usize) -> bool {
        self.in_place && (me == self.root || !self.is_rooted())
    }

    /// Hands `then` the call of process `me`, whose buffers hold its role's blocks end to end.
    pub fn call<T>(
        &self,
        me: usize,
        role: &Role,
        (input, output, unit): (Buffer, Buffer, usize),
        op: Operation,
        then: impl FnOnce(Call) -> T,
    ) -> T {
        let (input_edges, output_edges) = (edges(&role.input), edges(&role.before));
        let cut = |whole: &Buffer, edges: &[usize], i: usize| {
            whole.slice(edges[i] * unit, (edges[i + 1] - edges[i]) * unit)
        };
        let sends: crate::Blocks = &|block| cut(&input, &input_edges, block);
        let receives: crate::Blocks = &|block| cut(&output, &output_edges, block);
        let apart = !self.is_in_place(me);
        let (send, receive) = (apart.then(|| input.clone()), output.clone());
        let root = match self.peers(me).contains(&self.root) {
            true => Root::Rank(Rank(self.rank(self.root) as u32)),
            false if me == self.root => Root::Here,
            false => Root::Elsewhere,
        };
        let bytes = &|rank| self.share(self.group(me).start + rank) * unit;
        let (sources, destinations) = self.neighbours(me);
        let sources: Vec<_> =
            sources.iter().map(|source| source.map(|(peer, _)| Rank(peer as u32))).collect();
        let destinations: Vec<_> =
            destinations.iter().map(|peer| peer.map(|peer| Rank(peer as u32))).collect();
        then(match (self.family, self.varying) {
            (Family::Barrier, _) => Call::Barrier,
            (Family::Bcast, _) => Call::Bcast { data: receive, root },
            (Family::Gather, false) => Call::Gather { send, receive, root },
            (Family::Gather, true) => Call::Gatherv { send, receive: receives, root },
            (Family::Scatter, false) => {
                Call::Scatter { send: input.clone(), receive: apart.then_some(receive), root }
            }
            (Family::Scatter, true) => {
                Call::Scatterv { send: sends, receive: apart.then_some(receive), root }
            }
            (Family::Allgather, false) => Call::Allgather { send, receive },
            (Family::Allgather, true) => Call::Allgatherv { send, receive: receives },
            (Family::Alltoall, false) => Call::Alltoall { send, receive },
            (Family::Alltoall, true) => {
                Call::Alltoallv { send: apart.then_some(sends), receive: receives }
            }
            (Family::Reduce, _) => Call::Reduce { send, receive, op, root },
            (Family::Allreduce, _) => Call::Allreduce { send, receive, op },
            (Family::ReduceScatter, _) => Call::ReduceScatter { send, receive, bytes, op },
            (Family::Scan, _) => Call::Scan { send, receive, op },
            (Family::Exscan, _) => Call::Exscan { send, receive, op },
            (Family::Graph | Family::Cartesian, _) => {
                let cartesian = self.family == Family::Cartesian;
                let neighbours =
                    Neighbours { sources: &sources, destinations: &destinations, cartesian };
                Call::Neighbour { send: sends, receive: receives, neighbours }
            }
        })
    }

    /// Hands `then` the shape of process `me`, with units of `unit` bytes that are never cut.
    pub fn shape<T>(
        &self,
        me: usize,
        role: &Role,
        unit: usize,
        then: impl FnOnce(&Shape) -> T,
    ) -> T {
        let nowhere = |blocks: &[Block]| {
            let len = blocks.iter().map(|block| block.len * unit).sum();
            // SAFETY: only its length is used.
            unsafe { Buffer::contiguous(std::ptr::null_mut(), len) }
        };
        let buffers = (nowhere(&role.input), nowhere(&role.before), unit);
        let op = Operation::Predefined(Kernel::select(Op::Sum, Basic::Uint8).unwrap());
        let (members, mut list) = (self.members(me), Vec::new());
        let key = self.call(me, role, buffers, op, |call| call.split(members, &mut list).0);
        let hosts = self.placement();
        then(&Shape {
            members,
            key: Key { grain: unit, has_board: self.has_board, turn: self.turn(), ..key },
            list: &list,
            hosts: hosts.as_ref(),
            site: self.site,
            slab_bytes: unit * self.slab(),
        })
    }
}
