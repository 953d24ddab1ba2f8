//! The calls that open and close epochs, and that complete operations within one.

use std::sync::atomic::{Ordering::SeqCst, fence};

use base::{Error, Process, Rank, Result, error, fail};
use btl::Transport;
use datatype::Buffer;
use mpi_core::engine::Patience;
use mpi_core::engine::{self, Engine, Focus};
use mpi_core::{Group, Peer, collective, failure};

use crate::channel::Topic;
use crate::epoch::Held;
use crate::window::Path;
use crate::{Assertions, Window};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    Shared,
    Exclusive,
}

/// How far a flush takes the operations that were issued before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// The origin's buffers are free.
    Local,
    /// The target's memory has changed too.
    Remote,
}

impl Window {
    pub fn fence(&self, assertions: Assertions) -> Result<()> {
        use Assertions as A;
        assertions.check_within(A::NO_STORE | A::NO_PUT | A::NO_PRECEDE | A::NO_SUCCEED)?;
        self.check_not_exposed()?;
        self.epochs.fence(!assertions.has(A::NO_SUCCEED))?;
        collective::barrier_after(&self.comm, self.settle_all(Completion::Remote))
            .map_err(crate::as_failure)
    }

    pub fn post(&self, origins: &Group, assertions: Assertions) -> Result<()> {
        use Assertions as A;
        assertions.check_within(A::NO_CHECK | A::NO_STORE | A::NO_PUT)?;
        let origins = self.ranks_of(origins)?;
        self.check_not_exposed()?;
        let link = &mut engine::lock().link;
        let expect =
            |&origin| self.channel.receive(link, origin, Topic::Completed, Buffer::empty());
        *self.exposure.lock() = Some(origins.iter().map(expect).collect());
        if !assertions.has(A::NO_CHECK) {
            self.announce(link, &origins, Topic::Posted);
        }
        Ok(())
    }

    /// It waits for the targets to post, so that no operation has to.
    pub fn start(&self, targets: &Group, assertions: Assertions) -> Result<()> {
        assertions.check_within(Assertions::NO_CHECK)?;
        let targets = self.ranks_of(targets)?;
        self.epochs.start(&targets)?;
        if assertions.has(Assertions::NO_CHECK) {
            return Ok(());
        }
        let mut engine = engine::lock();
        let posted = targets.into_iter().try_for_each(|target| {
            let id = self.channel.receive(&mut engine.link, target, Topic::Posted, Buffer::empty());
            engine.wait_for(|engine| engine.link.pml.take(id)).error.map_or(Ok(()), Err)
        });
        posted.inspect_err(|_| drop(self.epochs.complete()))
    }

    pub fn complete(&self) -> Result<()> {
        let targets = self.epochs.complete()?;
        let settled = self.settle_all(Completion::Remote);
        self.announce(&mut engine::lock().link, &targets, Topic::Completed);
        settled
    }

    /// `MPI_Win_wait` and `MPI_Win_test`. Says whether the exposure epoch is over.
    pub fn end_exposure(&self, patience: Patience) -> Result<bool> {
        let all_completed = |engine: &mut Engine| {
            let (pml, mut exposure) = (&mut engine.link.pml, self.exposure.lock());
            let Some(origins) = &*exposure else {
                return Some(Err(error!(RmaSync, "no epoch of MPI_Win_post is open")));
            };
            origins.iter().all(|&id| pml.is_complete(id)).then_some(())?;
            let errors = exposure.take()?.into_iter().filter_map(|id| pml.take(id)?.error);
            Some(errors.reduce(|first, _| first).map_or(Ok(()), Err))
        };
        Ok(engine::lock().look_for(patience, Focus::Pending, all_completed).transpose()?.is_some())
    }

    /// It returns once the lock is held, so locks taken in one order cannot deadlock.
    pub fn lock(&self, kind: LockKind, target: Peer, assertions: Assertions) -> Result<()> {
        let held = to_hold(kind, assertions)?;
        let Some(target) = self.member(target)? else { return Ok(()) };
        self.epochs.lock(target, held)?;
        let taken = match (&self.path, held) {
            (_, None) => Ok(()),
            (Path::Direct(direct), Some(kind)) => {
                self.check_alive(target).and_then(|()| direct.lock(target, kind))
            }
            (Path::Remote(remote), Some(kind)) => remote.lock(target, kind),
        };
        taken.inspect_err(|_| drop(self.epochs.unlock(target)))
    }

    pub fn unlock(&self, target: Peer) -> Result<()> {
        let Some(target) = self.member(target)? else { return Ok(()) };
        match (&self.path, self.epochs.unlock(target)?) {
            (_, None) => return self.settle(target, Completion::Remote),
            (Path::Direct(direct), Some(kind)) => direct.unlock(target, kind),
            (Path::Remote(remote), Some(_)) => remote.unlock(Some(target))?,
        }
        self.check_alive(target)
    }

    pub fn lock_all(&self, assertions: Assertions) -> Result<()> {
        let held = to_hold(LockKind::Shared, assertions)?;
        self.epochs.lock_all(held)?;
        let taken = match (&self.path, held) {
            (_, None) => Ok(()),
            (Path::Direct(direct), Some(_)) => direct.lock_all(),
            (Path::Remote(remote), Some(_)) => remote.lock_all(),
        };
        taken.inspect_err(|_| drop(self.epochs.unlock_all()))
    }

    pub fn unlock_all(&self) -> Result<()> {
        match (&self.path, self.epochs.unlock_all()?) {
            (_, None) => return self.settle_all(Completion::Remote),
            (Path::Direct(direct), Some(_)) => direct.unlock_all(),
            (Path::Remote(remote), Some(_)) => remote.unlock(None)?,
        }
        Ok(())
    }

    #[inline(always)]
    pub fn flush(&self, target: Peer, completion: Completion) -> Result<()> {
        let Some(target) = self.member(target)? else { return Ok(()) };
        self.epochs.check_locked(target)?;
        self.settle(target, completion)
    }

    #[inline]
    pub fn flush_all(&self, completion: Completion) -> Result<()> {
        self.epochs.check_any_locked()?;
        self.settle_all(completion)
    }

    /// `MPI_Win_sync`. A loop around it is waiting for another member's operation.
    pub fn synchronize(&self) {
        match &self.path {
            Path::Direct(direct) => direct.flush(Completion::Remote),
            Path::Remote(_) => {
                fence(SeqCst);
                engine::lock().test_for(|_| None::<()>);
            }
        }
    }

    #[inline(always)]
    fn settle(&self, target: Rank, completion: Completion) -> Result<()> {
        match &self.path {
            Path::Direct(direct) => direct.flush(completion),
            Path::Remote(remote) => remote.flush(Some(target), completion)?,
        }
        self.check_alive(target)
    }

    /// A dead member's part stays mapped, but what is put there reaches nobody.
    #[inline(always)]
    pub(crate) fn check_alive(&self, target: Rank) -> Result<()> {
        #[cold]
        fn look_up(process: Process) -> Result<()> {
            let loss = engine::lock().link.pml.loss(process).cloned();
            loss.filter(Error::is_consequence).map_or(Ok(()), Err)
        }
        if failure::is_any_known() { look_up(self.channel.process(target)) } else { Ok(()) }
    }

    /// Completes this member's operations, in an epoch of any kind.
    #[inline]
    pub fn settle_all(&self, completion: Completion) -> Result<()> {
        match &self.path {
            Path::Direct(direct) => direct.flush(completion),
            Path::Remote(remote) => remote.flush(None, completion)?,
        }
        Ok(())
    }

    pub(crate) fn check_not_exposed(&self) -> Result<()> {
        if self.exposure.lock().is_some() {
            fail!(RmaSync, "the epoch of MPI_Win_post is still open; call MPI_Win_wait first");
        }
        Ok(())
    }

    fn announce(&self, link: &mut engine::Link, to: &[Rank], topic: Topic) {
        to.iter().for_each(|&rank| self.channel.post(link, rank, topic, Buffer::empty()));
        link.net.flush();
    }

    fn ranks_of(&self, group: &Group) -> Result<Vec<Rank>> {
        let rank = |(at, process)| {
            let rank = self.group().rank_of(process);
            rank.ok_or_else(|| error!(Group, "member {at} of the group is not in the window"))
        };
        group.iter().enumerate().map(rank).collect()
    }
}

fn to_hold(kind: LockKind, assertions: Assertions) -> Result<Held> {
    assertions.check_within(Assertions::NO_CHECK)?;
    Ok((!assertions.has(Assertions::NO_CHECK)).then_some(kind))
}
