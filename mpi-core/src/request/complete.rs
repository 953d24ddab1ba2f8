//! Waiting for and testing requests: one, any, all or some.

use base::Result;

use super::{Form, Request, State};
use crate::engine::{self, Engine, Guard};
use crate::errhandler::Failure;
use crate::p2p::Patience;
use crate::{Communicator, Status};

pub struct Completion {
    pub status: Status,
    pub failure: Option<Failure>,
    /// Whether the request is gone, so that its handle is to become null.
    pub freed: bool,
}

impl Completion {
    /// Of a null or an inactive request.
    pub const EMPTY: Self = Self { status: Status::EMPTY, failure: None, freed: false };
}

/// Whether a complete request is used up, as by `MPI_Test`, or only looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consume {
    Yes,
    No,
}

/// The program's array of requests, used in place.
pub trait Batch {
    fn size(&self) -> usize;

    /// `None` for a null request.
    fn get(&self, index: usize) -> Result<Option<Request>>;

    /// Takes the outcome of the request at `index`. It is the `nth` that this call reports.
    fn complete(&mut self, index: usize, nth: usize, completion: Completion);
}

impl Guard {
    /// The request is complete.
    #[inline(always)]
    fn collect(&mut self, request: Request, consume: Consume) -> Completion {
        let freed = consume == Consume::Yes;
        match request.form() {
            Form::Done => Completion { freed, ..Completion::EMPTY },
            Form::NoPeer => Completion { status: Status::NO_PEER, failure: None, freed },
            Form::Message(id) => {
                let outcome = if freed { self.link.pml.take(id) } else { self.link.pml.peek(id) };
                let outcome = outcome.expect("the request is complete");
                let (status, context) = (Status::from(&outcome), outcome.envelope.context);
                let failure = outcome
                    .error
                    .map(|error| Failure::new(error, Communicator::blame_for(context)));
                Completion { status, failure, freed }
            }
            Form::Task(key) => self.collect_task(key, consume),
        }
    }

    #[inline(never)]
    fn collect_task(&mut self, key: u32, consume: Consume) -> Completion {
        let epilogue = self.tasks.epilogue(key);
        let completion = self.tasks.collect(key, consume);
        let Some(epilogue) = epilogue else { return completion };
        self.outside(|| {
            let (status, queried) = epilogue.query();
            let freed = if completion.freed { epilogue.free() } else { Ok(()) };
            Completion {
                status,
                failure: queried.and(freed).err().map(Failure::from),
                ..completion
            }
        })
    }
}

impl Engine {
    /// A null request counts as inactive.
    #[inline(always)]
    fn state_at(&mut self, batch: &impl Batch, index: usize) -> Result<State> {
        let Some(request) = batch.get(index)? else { return Ok(State::Inactive) };
        self.state(request)
    }

    /// `None` while it runs.
    #[inline(always)]
    fn settled(&mut self, request: Request) -> Option<Result<State>> {
        match self.state(request) {
            Ok(State::Running) => None,
            other => Some(other),
        }
    }
}

impl Engine {
    /// Uses a request up if it is a send or a receive that has succeeded in the usual way.
    #[inline(always)]
    fn take_plain(&mut self, request: Request) -> Option<Completion> {
        let status = match request.form() {
            Form::Done => Status::EMPTY,
            Form::Message(id) => {
                let (envelope, len) = self.link.pml.take_plain(id)?;
                Status::of_message(envelope, len)
            }
            Form::NoPeer | Form::Task(_) => return None,
        };
        Some(Completion { status, failure: None, freed: true })
    }
}

/// `None` if the request is not complete.
#[inline(always)]
pub fn one(request: Request, patience: Patience, consume: Consume) -> Result<Option<Completion>> {
    let mut engine = engine::lock();
    Ok(engine.look_for(patience, |engine| engine.settled(request)).transpose()?.map(|state| {
        match state {
            State::Complete => engine.collect(request, consume),
            _ => Completion::EMPTY,
        }
    }))
}

/// Completes every request or, if some are running and it must not wait, none. Says which.
#[inline(always)]
pub fn all(batch: &mut impl Batch, patience: Patience, consume: Consume) -> Result<bool> {
    let mut engine = engine::lock();
    // A bad handle is reported before anything is waited for or completed.
    let mut first_running = batch.size();
    for index in (0..batch.size()).rev() {
        if engine.state_at(batch, index)? == State::Running {
            first_running = index;
        }
    }
    engine.flush();
    if patience == Patience::Test {
        let none_running = |engine: &mut Engine| {
            let is_running = |&index: &usize| engine.state_at(batch, index) == Ok(State::Running);
            let running = (first_running..batch.size()).find(is_running);
            first_running = running.unwrap_or(batch.size());
            running.is_none().then_some(())
        };
        if engine.test_for(none_running).is_none() {
            return Ok(false);
        }
    }
    // Each is collected while later ones are still on their way.
    for index in 0..batch.size() {
        let request = batch.get(index)?;
        match request.filter(|_| consume == Consume::Yes).and_then(|each| engine.take_plain(each)) {
            Some(completion) => batch.complete(index, index, completion),
            None => batch.complete(index, index, engine.wait_and_collect(request, consume)?),
        }
    }
    Ok(true)
}

impl Guard {
    #[inline(never)]
    fn wait_and_collect(
        &mut self,
        request: Option<Request>,
        consume: Consume,
    ) -> Result<Completion> {
        let Some(request) = request else { return Ok(Completion::EMPTY) };
        // It may be stale by now, if it stands in the array twice.
        Ok(match self.wait_for(|engine| engine.settled(request))? {
            State::Complete => self.collect(request, consume),
            _ => Completion::EMPTY,
        })
    }
}

/// Completes the first request that can be. The result is as for [`some`].
pub fn any(batch: &mut impl Batch, patience: Patience, consume: Consume) -> Result<Option<usize>> {
    complete_up_to(1, batch, patience, consume)
}

/// Completes all that can be, and returns how many. `None` if no request is active.
pub fn some(batch: &mut impl Batch, patience: Patience, consume: Consume) -> Result<Option<usize>> {
    complete_up_to(usize::MAX, batch, patience, consume)
}

fn complete_up_to(
    most: usize,
    batch: &mut impl Batch,
    patience: Patience,
    consume: Consume,
) -> Result<Option<usize>> {
    let mut engine = engine::lock();
    let first_complete = |engine: &mut Engine| {
        let mut any_running = false;
        for index in 0..batch.size() {
            match engine.state_at(batch, index) {
                Ok(State::Inactive) => {}
                Ok(State::Running) => any_running = true,
                Ok(State::Complete) => return Some(Ok(Some(index))),
                Err(error) => return Some(Err(error)),
            }
        }
        (!any_running).then_some(Ok(None))
    };
    let first = match engine.look_for(patience, first_complete).transpose()? {
        None => return Ok(Some(0)),
        Some(None) => return Ok(None),
        Some(Some(index)) => index,
    };
    let mut done = 0;
    for index in first..batch.size() {
        if let Some(request) = batch.get(index)?
            && engine.state(request)? == State::Complete
        {
            batch.complete(index, done, engine.collect(request, consume));
            done += 1;
            if done == most {
                break;
            }
        }
    }
    Ok(Some(done))
}
