//! Making intercommunicators, and merging them.

use base::{Class, Rank, Result, fail};
use pml::Tag;

use super::{Communicator, ContextId, Inter, Plane};
use crate::dynamic::Roster;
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
            remote.in_session(self.group().session()),
            Some(Inter { local: self.group().clone(), is_first }),
            self.rank,
            errhandler,
        )
    }

    /// An intracommunicator of the local group. All its members call this together.
    pub(crate) fn local_side(&self) -> Self {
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
        let (ours, mut way) = (self.next_child_id(), None);
        let answer = collective::share_outcome(self, leader, || {
            let (bridge, other, tag) = bridge()?;
            let other = bridge.check_peer(other, Class::Rank)?;
            if self.group().contains(bridge.peers.process(other)) {
                fail!(Rank, "the remote leader, rank {other}, is in the local group");
            }
            let swap =
                move |words: &[i64]| p2p::swap_words(bridge, Plane::Leaders, other, tag, words);
            way.insert(swap)(&[vec![ours.bits() as i64], self.group().names()?].concat())
        })?;
        let remote = Group::from_names(&answer[1..]);
        self.check_disjoint(&remote)?;
        // Unless all are of one job, each sees a foreigner, and some may never have met.
        if self.group().has_foreigners() || remote.has_foreigners() {
            let roster = Roster::gather(self)?;
            let swap = || way.expect("the leader has found the way")(roster.words());
            roster.introduce(&collective::share_outcome(self, leader, swap)?)?;
        }
        Ok(self.join(
            remote,
            ours,
            ContextId::from_bits(answer[0] as u64),
            self.errhandler.inherit(),
        ))
    }

    pub(crate) fn check_disjoint(&self, remote: &Group) -> Result<()> {
        match remote.iter().find(|&process| self.group().contains(process)) {
            Some(both) => {
                fail!(Comm, "the two groups overlap: {both} of MPI_COMM_WORLD is in both")
            }
            None => Ok(()),
        }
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
            true => (self.group().derive(self.group().iter().chain(remote.iter())), self.rank),
            false => (
                self.group().derive(remote.iter().chain(self.group().iter())),
                Rank(remote.size() + self.rank.0),
            ),
        };
        Ok(Self::new(self.next_child_id(), group, rank, self.errhandler.inherit()))
    }
}
