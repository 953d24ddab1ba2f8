//! Communicators made from one parent.

use base::{Process, Rank, Result, fail};

use super::{Comm, Communicator, ContextId, Inter};
use crate::{Group, Object, Shared, collective, lifecycle};

/// What a process that takes no part gives as its colour.
const NO_COLOUR: i64 = -1;

impl Communicator {
    /// The same processes in a new context, with no attributes. It costs no message.
    pub fn twin(&self) -> Self {
        let (id, errhandler) = (self.next_child_id(), self.errhandler.inherit());
        let twin = Self::build(id, self.peers.clone(), self.inter.clone(), self.rank, errhandler);
        Self { topology: self.topology.clone(), ..twin }
    }

    /// This process's part of an intracommunicator over `group`, if it is a member.
    pub(crate) fn child(&self, id: ContextId, group: Group) -> Option<Self> {
        let rank = group.rank_of(self.group().process(self.rank))?;
        Some(Self::new(
            id,
            group.in_session(self.group().session()),
            rank,
            self.errhandler.inherit(),
        ))
    }

    /// The members that are `kept`. `None` if that leaves out this process, or a whole group.
    pub(crate) fn only(&self, id: ContextId, kept: impl Fn(Process) -> bool) -> Option<Self> {
        let only = |group: &Group| group.derive(group.iter().filter(|&process| kept(process)));
        let (local, peers) = (only(self.group()), only(&self.peers));
        let rank = local.rank_of(self.group().process(self.rank)).filter(|_| peers.size() > 0)?;
        let inter = self.inter.as_ref().map(|inter| Inter { local, is_first: inter.is_first });
        Some(Self::build(id, peers, inter, rank, self.errhandler.inherit()))
    }

    /// Those with the same colour, in the order of their keys and then of their ranks.
    pub fn split(&self, colour: Option<u32>, key: i32) -> Result<Option<Self>> {
        let mine = [colour.map_or(NO_COLOUR, i64::from), key.into()];
        let id = self.next_child_id().derive(mine[0] as u64);
        let alike = |comm: &Self| -> Result<Group> {
            let all = collective::allgather(comm, &mine)?;
            let ranks = all.chunks(2).zip(0..).filter(|(theirs, _)| theirs[0] == mine[0]);
            let mut ranks: Vec<_> = ranks.map(|(theirs, rank)| (theirs[1], Rank(rank))).collect();
            ranks.sort_unstable();
            Ok(comm.peers.derive(ranks.into_iter().map(|(_, rank)| comm.peers.process(rank))))
        };
        let peers = alike(self)?;
        let Some(inter) = &self.inter else {
            return Ok(colour.and_then(|_| self.child(id, peers)));
        };
        let local = alike(&self.local_side())?;
        let rank = local
            .rank_of(inter.local.process(self.rank))
            .filter(|_| colour.is_some() && peers.size() > 0);
        let inter = Inter { local, is_first: inter.is_first };
        Ok(rank.map(|rank| Self::build(id, peers, Some(inter), rank, self.errhandler.inherit())))
    }

    /// Those on this host, if `takes_part`.
    pub fn split_by_host(&self, takes_part: bool, key: i32) -> Result<Option<Self>> {
        // Jobs that have connected share no memory, so the job is part of the colour.
        let facts = lifecycle::facts();
        let colour = (facts.id as u32).wrapping_add(facts.neighbours[0].0);
        self.split(takes_part.then_some(colour), key)
    }

    /// `MPI_Comm_create`. Members may give different groups if those are disjoint.
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        let ranks = self.ranks_of(group)?;
        if self.is_inter() {
            let rank = group.rank_of(self.group().process(self.rank));
            return self.split(rank.map(|_| 0), rank.map_or(0, |rank| rank.0 as i32));
        }
        let id = self.next_child_id().derive(ranks.first().copied().unwrap_or(0));
        self.check_whole().map(|()| self.child(id, group.clone()))
    }

    /// `MPI_Comm_create_group`, which only the members of `group` call.
    pub fn create_group(&self, group: &Group, tag: u32) -> Result<Option<Self>> {
        self.check_intra()?;
        let key = self.ranks_of(group)?.into_iter().chain([tag.into()]);
        Ok(self.child(self.next_in_series(key), group.clone()))
    }

    /// Where the members of `group` stand in this communicator's own.
    fn ranks_of(&self, group: &Group) -> Result<Vec<u64>> {
        let rank = |(at, process)| match self.group().rank_of(process) {
            Some(rank) => Ok(rank.0.into()),
            None => fail!(Group, "member {at} of the group is not in the communicator"),
        };
        group.iter().enumerate().map(rank).collect()
    }
}

impl Comm {
    /// `MPI_Comm_dup`.
    pub fn duplicate(&self) -> Result<Shared<Communicator>> {
        let twin = self.twin();
        let duplicate = self.check_whole().and_then(|()| Object::new(twin))?;
        self.attributes.copy_to(self.index(), &duplicate)?;
        Ok(duplicate)
    }
}
