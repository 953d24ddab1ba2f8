//! Making intercommunicators, and merging them.

use base::{Class, Process, Rank, Result, fail};
use pml::Tag;

use super::{Communicator, ContextId, Inter, Plane};
use crate::errhandler::Slot;
use crate::{Group, Peer, collective, p2p};

impl Communicator {
    /// An intercommunicator of this communicator's group and `remote`. Each group brings half of
    /// the id.
    pub fn join(
        &self,
        remote: Group,
        ours: ContextId,
        theirs: ContextId,
        errhandler: Slot,
    ) -> Self {
        let is_first = ours.bits() < theirs.bits();
        let id = if is_first { ours.derive(theirs.bits()) } else { theirs.derive(ours.bits()) };
        Self::build(
            id,
            remote,
            Some(Inter { local: self.group().clone(), is_first }),
            self.rank,
            errhandler,
        )
    }

    /// An intracommunicator of the local group. All its members call this together.
    pub fn local_side(&self) -> Self {
        let side = self.inter.as_ref().is_some_and(|inter| inter.is_first);
        let id = self.next_in_series([u64::MAX, side.into()]);
        Self::new(id, self.group().clone(), self.rank, self.errhandler.inherit())
    }

    /// `MPI_Intercomm_create`. Only the leader calls `bridge`, for the communicator and rank
    /// through which it reaches the other leader.
    pub fn create_inter<'a>(
        &self,
        leader: Peer,
        bridge: impl FnOnce() -> Result<(&'a Self, Peer, Tag)>,
    ) -> Result<Self> {
        self.check_intra()?;
        let leader = self.check_peer(leader, Class::Rank)?;
        let ours = self.next_child_id();
        let answer = collective::share_outcome(self, leader, || {
            let (bridge, other, tag) = bridge()?;
            let other = bridge.check_peer(other, Class::Rank)?;
            if self.group().contains(bridge.peers.process(other)) {
                fail!(Rank, "the remote leader, rank {other}, is in the local group");
            }
            let members = self.group().iter().map(|process| process.0.into());
            let offer: Vec<i64> = [ours.bits() as i64].into_iter().chain(members).collect();
            p2p::swap_words(bridge, Plane::Leaders, other, tag, &offer)
        })?;
        let remote: Group = answer[1..].iter().map(|&number| Process(number as u32)).collect();
        if let Some(both) = remote.iter().find(|&process| self.group().contains(process)) {
            fail!(Comm, "the two groups overlap: {both} of MPI_COMM_WORLD is in both");
        }
        Ok(self.join(
            remote,
            ours,
            ContextId::from_bits(answer[0] as u64),
            self.errhandler.inherit(),
        ))
    }

    /// `MPI_Intercomm_merge`.
    pub fn merge(&self, high: bool) -> Result<Self> {
        let remote = self.remote_group()?;
        let they_are_high = collective::allgather(self, &[high.into()])?[0] != 0;
        let we_lead = if high == they_are_high {
            self.inter.as_ref().is_some_and(|inter| inter.is_first)
        } else {
            they_are_high
        };
        let (group, rank) = match we_lead {
            true => (self.group().iter().chain(remote.iter()).collect(), self.rank),
            false => (
                remote.iter().chain(self.group().iter()).collect(),
                Rank(remote.size() + self.rank.0),
            ),
        };
        Ok(Self::new(self.next_child_id(), group, rank, self.errhandler.inherit()))
    }
}
