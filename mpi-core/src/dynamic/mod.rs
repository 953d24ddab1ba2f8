//! Dynamic processes: how the processes of different jobs come to share a communicator.
//!
//! However two groups meet, their roots trade an *offer* over a plain socket: half of a context id,
//! and a record for each member (`roster`). After that any member can reach any other.

#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
pub mod names;
mod port;
mod roster;
mod spawn;
mod stream;

use std::time::Duration;

use base::{Class, Deadline, Rank, Result, fail, random_bytes};
pub use port::{close_port, open_port};
pub(crate) use roster::Roster;
pub(crate) use spawn::meet_parents;
pub use spawn::{Attendance, Command, parents};
use stream::Stream;

use crate::comm::{ContextId, Plane};
use crate::errhandler::{Handled, Slot};
use crate::lifecycle::facts;
use crate::{Communicator, Group, Peer, collective, engine, p2p};

/// Waits for another job, a slice of time at once. The service thread moves whatever is pending
/// meanwhile, but only this thread can run the callbacks that become due.
fn attend<T>(
    deadline: Option<Deadline>,
    mut wait: impl FnMut(Deadline) -> Result<Option<T>>,
) -> Result<Option<T>> {
    const SLICE: Duration = Duration::from_millis(10);
    loop {
        let slice = deadline.map_or(SLICE, |deadline| deadline.remaining().min(SLICE));
        let found = wait(Deadline::after(slice))?;
        if found.is_some() || slice.is_zero() {
            return Ok(found);
        }
        engine::lock().test_for(|_| None::<()>);
    }
}

impl Communicator {
    fn check_meeting(&self, root: Peer) -> Result<Rank> {
        self.check_intra()?;
        self.check_peer(root, Class::Root)
    }

    /// An intercommunicator to another group. Only the root calls `trade`, which is given this
    /// group's offer and returns the other's.
    fn meet(&self, root: Rank, trade: impl FnOnce(&[i64]) -> Result<Vec<i64>>) -> Result<Self> {
        let (ours, roster) = (self.next_child_id(), Roster::gather(self)?);
        let offer = || trade(&[&[ours.bits() as i64], roster.words()].concat());
        let answer = collective::share_outcome(self, root, offer)?;
        let Some((&theirs, records)) = answer.split_first() else {
            fail!(Other, "the other side sent an empty offer");
        };
        let remote = roster.introduce(records)?;
        self.check_disjoint(&remote)?;
        let theirs = ContextId::from_bits(theirs as u64);
        let inter = self.join(remote, ours, theirs, self.errhandler().inherit());
        let paired = inter.pair_up();
        collective::barrier_after(&inter, paired).map(|()| inter)
    }

    /// Gives every member a connection to the other group, which shows its death there.
    fn pair_up(&self) -> Result<()> {
        let (ours, theirs) = (self.size(), self.peers().size());
        let pairs = (self.rank().0..ours.max(theirs)).step_by(ours as usize);
        let swap =
            |pair| p2p::swap_words(self, Plane::Leaders, Rank(pair % theirs), pml::Tag(0), &[]);
        pairs.map(|pair| swap(pair).map(drop)).fold(Ok(()), Result::and)
    }

    /// `MPI_Comm_join`. It takes no byte from the socket that the other end's call did not send.
    pub fn join_over(socket: std::os::fd::BorrowedFd) -> Result<Self> {
        let id = ContextId::from_bits(u64::from_le_bytes(random_bytes()?));
        let errhandler = Self::default_blame().map(|blame| Slot::with(&blame.handler));
        let own = Group::consecutive(facts().me, 1);
        Self::new(id, own, Rank(0), errhandler.unwrap_or_default()).meet(Rank(0), |offer| {
            let stream = Stream::new(socket, Class::Other);
            stream.send(offer)?;
            stream.await_speech(None)?;
            stream.receive(offer.len())
        })
    }

    /// What `MPI_Comm_disconnect` adds to freeing: afterwards no member needs another for it.
    pub fn settle(&self) -> Result<()> {
        let context = self.id().plane(Plane::PointToPoint);
        engine::lock().wait_for(|engine| (!engine.link.pml.is_busy_in(context)).then_some(()));
        collective::barrier(self)
    }
}
