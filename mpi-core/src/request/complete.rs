//! Waiting for and testing requests: one, any, all or some.

use base::{Result, error};

use super::{Form, Request, State};
use crate::engine::{self, Engine, Focus, Guard, Link, Patience, Wait};
use crate::errhandler::Failure;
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

    /// Whether the request has completed, and not only had something to report.
    #[inline(always)]
    pub fn is_final(&self) -> bool {
        !self.failure.as_ref().is_some_and(Failure::is_pending)
    }

    fn held_up(failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::EMPTY }
    }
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

    /// `None` also for an invalid one.
    fn get_if_valid(&self, index: usize) -> Option<Request>;

    fn is(&self, index: usize, request: Request) -> bool;

    /// As [`complete_plain`](Self::complete_plain) for each, with an empty status.
    fn complete_all_empty(&mut self);

    /// Takes the outcome of the request at `index`. It is the `nth` that this call reports.
    fn complete(&mut self, index: usize, nth: usize, completion: Completion);

    /// The same, for one that has succeeded and is gone, in a call that reports on all.
    fn complete_plain(&mut self, index: usize, status: Status);
}

impl Guard {
    /// The request has just been found settled in `state`.
    #[inline(always)]
    fn report(&mut self, request: Request, state: State, consume: Consume) -> Completion {
        match state {
            State::Complete => self.collect(request, consume),
            State::Running => {
                self.hindrance(request).map_or(Completion::EMPTY, Completion::held_up)
            }
            State::Inactive => Completion::EMPTY,
        }
    }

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

    /// `None` while it runs and has nothing to report.
    #[inline(always)]
    fn settled(&mut self, request: Request) -> Option<Result<State>> {
        match self.state(request) {
            Ok(State::Running) if self.hindrance(request).is_none() => None,
            other => Some(other),
        }
    }

    #[cold]
    fn first_hindered(&mut self, batch: &impl Batch) -> Option<usize> {
        (0..batch.size()).find(|&index| {
            let request = batch.get(index).ok().flatten();
            request.is_some_and(|request| self.settled(request) == Some(Ok(State::Running)))
        })
    }
}

impl Engine {
    /// Uses a request up if it is a send or a receive that has succeeded in the usual way.
    #[inline(always)]
    pub(crate) fn take_plain(&mut self, request: Request) -> Option<Status> {
        if request == Request::DONE { Some(Status::EMPTY) } else { self.take_message(request) }
    }

    #[inline(always)]
    fn take_message(&mut self, request: Request) -> Option<Status> {
        let (envelope, len) = self.link.pml.take_plain(request.message_id())?;
        Some(Status::of_message(envelope, len))
    }

    // These loops seldom call anything, so they keep all that they need in registers.

    /// Does so from `first` on, and gives the index of the first that it cannot use up.
    #[inline(never)]
    fn take_plain_run(&mut self, batch: &mut impl Batch, first: usize) -> usize {
        let mut index = first;
        while index < batch.size() {
            if batch.is(index, Request::DONE) {
                batch.complete_plain(index, Status::EMPTY);
            } else if let Some(status) =
                batch.get_if_valid(index).and_then(|it| self.take_message(it))
            {
                batch.complete_plain(index, status);
            } else {
                break;
            }
            index += 1;
        }
        index
    }

    /// The same, for short receives whose messages come in their order. They are taken straight from
    /// their peer's lane, which is watched for a moment. They are the [oldest](Self::end_of_oldest).
    #[inline(never)]
    fn receive_run(&mut self, batch: &mut impl Batch, first: usize, end: usize) -> usize {
        /// With so many still to come, a few pauses delay none that matters.
        const BURST: usize = 8;
        const PAUSES: u32 = 8;
        let Some(mut vigil) = (end != first).then(|| self.vigil(Wait::Glance)).flatten() else {
            return first;
        };
        let mut index = first;
        loop {
            let Link { pml, net, .. } = &mut self.link;
            // SAFETY: they are of one engine, and it reports no more than are asked for.
            let (count, may_go_on) = unsafe {
                pml.express_collect(
                    net,
                    end - index,
                    #[inline(always)]
                    |nth, envelope, len| {
                        std::hint::assert_unchecked(index + nth < batch.size());
                        batch.complete_plain(
                            index + nth,
                            Status::of_message(envelope, len as usize),
                        );
                    },
                )
            };
            index += count;
            if !may_go_on || index == end || !vigil.goes_on() {
                return index;
            }
            if index != first && batch.size() - index >= BURST {
                // To look again at once would take from the sender each line that it is about to write.
                (0..PAUSES).for_each(|_| std::hint::spin_loop());
            }
        }
    }

    /// From `first` up to this index, the requests are the oldest posted receives in their order.
    #[inline(never)]
    fn end_of_oldest(&self, batch: &impl Batch, first: usize) -> usize {
        let is_it = |nth, id| {
            // SAFETY: it asks about no more than it is told to.
            unsafe { std::hint::assert_unchecked(first + nth < batch.size()) };
            batch.is(first + nth, Request::like_message(id))
        };
        first + self.link.pml.count_oldest(batch.size() - first, is_it)
    }

    /// Whether each from `first` on is a plain send or receive, running or not.
    #[inline(always)]
    fn are_plain(&self, batch: &impl Batch, first: usize) -> bool {
        let is_owned = |each: Request| self.link.pml.owns(each.message_id());
        (first..batch.size())
            .all(|at| batch.get_if_valid(at).is_some_and(is_owned) || batch.is(at, Request::DONE))
    }
}

#[inline(always)]
fn focus_on(request: Request) -> Focus {
    match request.form() {
        Form::Message(id) => Focus::Message(id),
        _ => Focus::Pending,
    }
}

/// `None` if the request is not complete, and has nothing to report.
#[inline(always)]
pub fn one(request: Request, patience: Patience, consume: Consume) -> Result<Option<Completion>> {
    let mut engine = engine::lock();
    let state = engine.look_for(patience, focus_on(request), |engine| engine.settled(request));
    Ok(state.transpose()?.map(|state| engine.report(request, state, consume)))
}

/// For sends that were all complete as they began. Its loops have no exits, and so use vectors.
#[inline(never)]
fn take_if_all_done(batch: &mut impl Batch) -> bool {
    let (all, is_done) = (0..batch.size(), |at| batch.is(at, Request::DONE));
    let are_done =
        all.clone().take(1).all(is_done) && all.clone().filter(|&at| !is_done(at)).count() == 0;
    if are_done {
        batch.complete_all_empty();
    }
    are_done
}

/// Completes every request or, if some are running and it must not wait, none. Says which.
#[inline(always)]
pub fn all(batch: &mut impl Batch, patience: Patience, consume: Consume) -> Result<bool> {
    let mut engine = engine::lock();
    if patience != Patience::Test && consume == Consume::Yes && take_if_all_done(batch) {
        engine.flush();
        return Ok(true);
    }
    // A bad handle is reported before anything is waited for or completed.
    let mut first_running = batch.size();
    // It holds only until something makes progress.
    let mut oldest = if patience == Patience::Test { 0 } else { engine.end_of_oldest(batch, 0) };
    if patience == Patience::Test || !engine.are_plain(batch, oldest) {
        oldest = 0;
        for index in (0..batch.size()).rev() {
            if engine.state_at(batch, index)? == State::Running {
                first_running = index;
            }
        }
    }
    engine.flush();
    if patience == Patience::Test {
        let none_running = |engine: &mut Engine| {
            let is_running = |&index: &usize| engine.state_at(batch, index) == Ok(State::Running);
            let running = (first_running..batch.size()).find(is_running);
            first_running = running.unwrap_or(batch.size());
            let is_hindered =
                engine.link.failures.has_any() && engine.first_hindered(batch).is_some();
            (running.is_none() || is_hindered).then_some(())
        };
        if engine.test_for(none_running).is_none() {
            return Ok(false);
        }
    }
    // Each is collected while later ones are still on their way.
    let (mut lookout, mut index) = (Lookout::default(), 0);
    let mut tries_express = consume == Consume::Yes;
    loop {
        if consume == Consume::Yes {
            index = engine.take_plain_run(batch, index);
        }
        if index == batch.size() {
            return Ok(true);
        }
        if tries_express {
            if oldest <= index {
                oldest = engine.end_of_oldest(batch, index);
            }
            let end = engine.receive_run(batch, index, oldest);
            tries_express = std::mem::replace(&mut index, end) != end;
            continue;
        }
        let completion =
            engine.wait_and_collect(batch, &mut lookout, batch.get(index)?, consume)?;
        batch.complete(index, index, completion);
        index += 1;
    }
}

/// Ends a wait for all requests once any of them has something to report.
#[derive(Default)]
struct Lookout {
    /// Only a new failure can change the answer.
    failures_seen: usize,
    has_found: bool,
}

impl Lookout {
    #[inline(always)]
    fn is_cut_short(&mut self, engine: &mut Engine, batch: &impl Batch) -> bool {
        let failures = engine.link.failures.count();
        if std::mem::replace(&mut self.failures_seen, failures) != failures {
            self.has_found |= engine.first_hindered(batch).is_some();
        }
        self.has_found
    }
}

impl Guard {
    #[inline(never)]
    fn wait_and_collect(
        &mut self,
        batch: &impl Batch,
        lookout: &mut Lookout,
        request: Option<Request>,
        consume: Consume,
    ) -> Result<Completion> {
        let Some(request) = request else { return Ok(Completion::EMPTY) };
        // It may be stale by now, if it stands in the array twice.
        let state = self.wait_on(focus_on(request), |engine| {
            engine
                .settled(request)
                .map(Some)
                .or_else(|| lookout.is_cut_short(engine, batch).then_some(None))
        });
        Ok(match state {
            Some(state) => self.report(request, state?, consume),
            None => Completion::held_up(error!(Pending, "it has yet to complete").into()),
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
        let hindered = engine.link.failures.has_any().then(|| engine.first_hindered(batch));
        hindered.flatten().map(|index| Ok(Some(index))).or((!any_running).then_some(Ok(None)))
    };
    let first = match engine.look_for(patience, Focus::Pending, first_complete).transpose()? {
        None => return Ok(Some(0)),
        Some(None) => return Ok(None),
        Some(Some(index)) => index,
    };
    let mut done = 0;
    for index in first..batch.size() {
        if let Some(request) = batch.get(index)?
            && let Some(state) = engine.settled(request).transpose()?
            && state != State::Inactive
        {
            batch.complete(index, done, engine.report(request, state, consume));
            done += 1;
            if done == most {
                break;
            }
        }
    }
    Ok(Some(done))
}
