//! User-level failure mitigation: learning who has failed, revoking, agreeing and shrinking.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use base::{Class, Error, Process, Rank, Result, error};
use fault::{Act, Note, Notice, Roll, Ticket, Vote};
use pml::Context;

use crate::comm::{ContextId, Plane};
use crate::engine::{self, Engine, Focus, Guard, Link};
use crate::errhandler::Blame;
use crate::request::{Life, Request, Step, Task};
use crate::{Comm, Communicator, Group, Shared, Status};

/// Salts for the ids of a communicator's agreements: the program's, and those of `MPI_Finalize`.
const PROGRAMS: u64 = u64::MAX - 1;
const FINALIZES: u64 = u64::MAX - 2;

/// How many of a communicator's failed members the program has acknowledged.
#[derive(Default)]
pub(crate) struct Ledger(AtomicUsize);

/// All the members of a communicator. The second group of an intracommunicator is empty.
pub(crate) struct Electorate([Group; 2]);

impl Roll for Electorate {
    fn size(&self) -> u32 {
        self.0[0].size() + self.0[1].size()
    }

    fn process(&self, place: u32) -> Process {
        let [first, second] = &self.0;
        match place.checked_sub(first.size()) {
            None => first.process(Rank(place)),
            Some(rank) => second.process(Rank(rank)),
        }
    }

    fn place(&self, process: Process) -> Option<u32> {
        let [first, second] = &self.0;
        let in_second = || Some(first.size() + second.rank_of(process)?.0);
        first.rank_of(process).map(|rank| rank.0).or_else(in_second)
    }
}

impl Link {
    fn cast(&mut self, comm: &Communicator, salt: u64, flags: u64) -> Ticket {
        let roll = Electorate(comm.sides());
        let places = self.failures.among(comm).filter_map(|casualty| roll.place(casualty.process));
        let failed = Vec::from_iter(places);
        let acknowledged = failed.iter().take(comm.ledger.0.load(Relaxed)).copied().collect();
        let vote = Vote { flags, failed: failed.into_iter().collect(), acknowledged };
        let ticket = self.failures.witness.cast(comm.id().derive(salt).bits(), || roll, vote);
        self.attend();
        ticket
    }

    fn decision(&mut self, ticket: Ticket) -> Option<Result<Vote>> {
        let failures = &mut self.failures;
        failures.witness.take(ticket).map(Ok).or_else(|| {
            let latest = failures.failed.last().filter(|_| failures.witness.is_outcast());
            let cause = latest.map(|casualty| casualty.cause.clone());
            cause.map(|cause| Err(cause.context("the others take this rank to have failed")))
        })
    }

    /// A decision may name a failure before its notice comes.
    fn adopt(&mut self, comm: &Communicator, failed: &BTreeSet<u32>) {
        let roll = Electorate(comm.sides());
        let me = self.failures.me;
        for process in failed.iter().map(|&place| roll.process(place)).filter(|&it| it != me) {
            self.exclude(process, error!(ProcFailed, "{process} has failed"));
            self.failures.witness.shun(process);
        }
        self.attend();
    }

    /// What a receive from any source in `context` that has matched nothing is to report.
    #[cold]
    pub(crate) fn unacknowledged(&self, context: Context) -> Option<Error> {
        self.failures.has_any().then_some(())?;
        let comm = Comm::find(|comm| comm.id().plane(Plane::PointToPoint) == context)?;
        let mut news = self.failures.among(&comm).skip(comm.ledger.0.load(Relaxed));
        news.find(|each| comm.peers().contains(each.process)).map(|each| each.cause.clone())
    }
}

/// The engine, once every failure that an operation has reported is on record.
fn lock_when_informed() -> Guard {
    let mut engine = engine::lock();
    engine.test_for(|_| None::<()>);
    engine.wait_on(Focus::Nothing, |Engine { link, .. }| {
        link.attend();
        (!link.failures.is_awaiting_judgement()).then_some(())
    });
    engine
}

impl Communicator {
    /// For calls that make a communicator and send nothing: fails as one that had to would.
    #[inline(always)]
    pub(crate) fn check_whole(&self) -> Result<()> {
        if super::is_any_known() { self.check_members() } else { Ok(()) }
    }

    /// For calls that name `MPI_PROC_NULL`: an error if it is revoked.
    #[inline(never)]
    pub(crate) fn check_in_force(&self) -> Result<()> {
        if super::is_any_known() { engine::lock().link.check_in_force(self) } else { Ok(()) }
    }

    #[cold]
    fn check_members(&self) -> Result<()> {
        let link = &engine::lock().link;
        link.check_in_force(self)?;
        link.obstacle(self).map_or(Ok(()), Err)
    }

    /// Every operation on it fails from now on, on all its members, but for agreeing and shrinking.
    pub fn revoke(&self) {
        let (link, notice) = (&mut engine::lock().link, Notice::Revoked(self.id().bits()));
        link.failures.witness.announce(notice.clone());
        // Another job may have a launcher of its own.
        let size = link.failures.size;
        for foreigner in self.sides().iter().flat_map(Group::iter).filter(|it| it.0 >= size) {
            link.carry_out(Act::Send(foreigner, Note::Notice(notice.clone())));
        }
        link.attend();
    }

    pub fn is_revoked(&self) -> bool {
        let mut engine = engine::lock();
        engine.test_for(|engine| engine.link.check_in_force(self).err()).is_some()
    }

    /// The members that are known to have failed. A later answer begins with an earlier one.
    pub fn failed(&self) -> Group {
        let engine = lock_when_informed();
        self.group().derive(engine.link.failures.among(self).map(|casualty| casualty.process))
    }

    /// Acknowledges up to `count` of [`failed`](Self::failed). Returns all that are acknowledged.
    pub fn acknowledge(&self, count: usize) -> Group {
        let failed = self.failed();
        let count = count.min(failed.size() as usize);
        failed.derive(failed.iter().take(self.ledger.0.fetch_max(count, Relaxed).max(count)))
    }

    /// A barrier that outlasts failures. Says whether `here` is true on any survivor.
    pub(crate) fn meet_survivors(&self, here: bool) -> bool {
        let mut engine = engine::lock();
        let ticket = engine.link.cast(self, FINALIZES, (!here).into());
        let decision = engine.wait_on(Focus::Nothing, |engine| engine.link.decision(ticket));
        let failures = &mut engine.link.failures;
        failures.is_parting |= decision.as_ref().is_ok_and(|vote| vote.failed.is_empty());
        decision.map_or(here, |vote| vote.flags == 0)
    }
}

impl Comm {
    /// Gives `deliver` the bits that are set in every survivor's `flag`; in an intercommunicator, in
    /// those of the other group. It fails if a member has failed that not all have acknowledged.
    pub fn agree(&self, flag: u32, deliver: impl FnOnce(u32) + Send + 'static) -> Result<Request> {
        let ours = 32 * self.side() as u32;
        let theirs = if self.is_inter() { 32 - ours } else { ours };
        self.poll(!(u64::from(!flag) << ours), move |comm, link, _, vote| {
            deliver((vote.flags >> theirs) as u32);
            let Some(&place) = vote.failed.difference(&vote.acknowledged).next() else {
                return Ok(());
            };
            let process = Electorate(comm.sides()).process(place);
            let cause = link.failures.among(comm).find(|casualty| casualty.process == process);
            Err(cause.map_or(error!(ProcFailed, "{process} has failed"), |it| it.cause.clone()))
        })
    }

    /// Gives `deliver` a communicator of the survivors.
    pub fn shrink(
        &self,
        deliver: impl FnOnce(Communicator) -> Result<()> + Send + 'static,
    ) -> Result<Request> {
        self.poll(0, move |comm, _, ticket, vote| {
            let roll = Electorate(comm.sides());
            let lives = |process| roll.place(process).is_some_and(|it| !vote.failed.contains(&it));
            // Members may have given up after different numbers of other children.
            let id: ContextId = comm.id().derive(PROGRAMS).derive(ticket.round);
            let gone = "this rank, or all of the other group, is taken to have failed";
            deliver(comm.only(id, lives).ok_or_else(|| Error::new(Class::ProcFailed, gone))?)
        })
    }

    fn poll(&self, flags: u64, conclude: impl Conclusion) -> Result<Request> {
        let engine: &mut Engine = &mut lock_when_informed();
        let ticket = engine.link.cast(self, PROGRAMS, flags);
        engine.submit(Poll { comm: self.share(), ticket, conclude: Some(conclude) }, Life::Once)
    }
}

trait Conclusion: FnOnce(&Communicator, &Link, Ticket, Vote) -> Result<()> + Send + 'static {}

impl<F: FnOnce(&Communicator, &Link, Ticket, Vote) -> Result<()> + Send + 'static> Conclusion
    for F
{
}

struct Poll<F> {
    comm: Shared<Communicator>,
    ticket: Ticket,
    conclude: Option<F>,
}

impl<F: Conclusion> Task for Poll<F> {
    fn advance(&mut self, link: &mut Link) -> Step {
        let Some(decision) = link.decision(self.ticket) else { return Step::Pending };
        let outcome = decision.and_then(|vote| {
            link.adopt(&self.comm, &vote.failed);
            let conclude = self.conclude.take().expect("a finished task is not advanced");
            conclude(&self.comm, link, self.ticket, vote)
        });
        Step::Done(Status::EMPTY, outcome.err())
    }

    fn blame(&self) -> Option<Blame> {
        Some(self.comm.blame())
    }
}
