//! Operations of more than one message, and the table that runs them.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use base::{Error, Result, Slab, error};
use pml::RequestId;

use super::{Completion, Consume, Escort, Form, Request, State};
use crate::Status;
use crate::engine::Link;
use crate::errhandler::{Blame, Failure};

/// The methods run with the engine held, perhaps on the service thread. They neither block nor
/// run the program's code.
pub trait Task: Any + Send {
    /// Whether every turn of progress must advance it. If not, it is advanced when asked about.
    fn is_driven(&self) -> bool {
        true
    }

    /// Whether a run would begin with a send of the program's that lacks credit.
    fn would_starve(&self, _link: &Link) -> bool {
        false
    }

    /// Begins one run. After an error nothing is under way.
    fn start(&mut self, _link: &mut Link) -> Result<()> {
        Ok(())
    }

    fn advance(&mut self, link: &mut Link) -> Step;

    fn cancel(&mut self, _link: &mut Link) -> Result<()> {
        Err(error!(Request, "this kind of request cannot be cancelled"))
    }

    /// The program's own send or receive that it waits for now, if it is made of those.
    fn awaited(&self) -> Option<RequestId> {
        None
    }

    /// Whose error handler hears of its failure.
    fn blame(&self) -> Option<Blame> {
        None
    }
}

pub type Callback = Box<dyn FnOnce() + Send>;

pub enum Step {
    Pending,
    /// One of the program's threads is to run this, without the engine, before the next advance.
    Call(Callback),
    Done(Status, Option<Error>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Once,
    Persistent,
}

/// The callbacks of a generalized request.
pub trait Epilogue: Send + Sync {
    fn query(&self) -> (Status, Result<()>);

    fn free(&self) -> Result<()>;

    fn cancel(&self, complete: bool) -> Result<()>;
}

enum Work {
    Task(Box<dyn Task>),
    /// The program does the work, and says when it is done.
    Generalized(Arc<dyn Epilogue>),
}

enum Stage {
    Inactive,
    Running,
    Calling,
    Done(Status, Option<Error>),
}

struct Slot {
    work: Work,
    stage: Stage,
    life: Life,
    /// The program has let go, so the slot goes when the work is done.
    freed: bool,
    /// Whether it is in `Tasks::driven`.
    listed: bool,
    escort: Option<Box<dyn Escort>>,
}

#[derive(Default)]
pub struct Tasks {
    slots: Slab<Slot>,
    driven: Vec<u32>,
    callbacks: VecDeque<(u32, Callback)>,
}

pub fn not_persistent() -> Error {
    error!(Request, "the request is not persistent")
}

pub fn not_generalized() -> Error {
    error!(Request, "the request is not a generalized one that has yet to complete")
}

impl Slot {
    fn blame(&self) -> Option<Blame> {
        match &self.work {
            Work::Task(task) => task.blame(),
            Work::Generalized(_) => None,
        }
    }

    fn is_under_way(&self) -> bool {
        matches!(self.stage, Stage::Running | Stage::Calling)
    }
}

impl Tasks {
    fn add(&mut self, work: Work, stage: Stage, life: Life) -> u32 {
        self.slots.insert(Slot { work, stage, life, freed: false, listed: false, escort: None })
    }

    pub(super) fn insert(
        &mut self,
        task: Box<dyn Task>,
        life: Life,
        link: &mut Link,
    ) -> Result<u32> {
        let key = self.add(Work::Task(task), Stage::Inactive, life);
        if life == Life::Once {
            self.start(key, link).inspect_err(|_| self.slots.discard(key))?;
        }
        Ok(key)
    }

    pub(super) fn insert_generalized(&mut self, epilogue: Arc<dyn Epilogue>) -> u32 {
        self.add(Work::Generalized(epilogue), Stage::Running, Life::Once)
    }

    pub(super) fn escort(&mut self, key: u32, mut escort: Box<dyn Escort>) {
        match &mut self.slots[key] {
            Slot { stage: Stage::Done(..), life: Life::Once, .. } => escort.after(),
            slot => slot.escort = Some(escort),
        }
    }

    pub(super) fn would_starve(&self, key: u32, link: &Link) -> bool {
        matches!(&self.slots[key].work, Work::Task(task) if task.would_starve(link))
    }

    pub(super) fn restart(&mut self, key: u32, link: &mut Link) -> Result<(), Failure> {
        let started = match self.slots[key] {
            Slot { life: Life::Once, .. } => Err(not_persistent()),
            Slot { stage: Stage::Inactive, .. } => self.start(key, link),
            _ => Err(error!(Request, "the persistent request is active already")),
        };
        started.map_err(|error| Failure::new(error, self.slots[key].blame()))
    }

    fn start(&mut self, key: u32, link: &mut Link) -> Result<()> {
        let slot = &mut self.slots[key];
        let Work::Task(task) = &mut slot.work else { return Err(not_persistent()) };
        slot.escort.iter_mut().for_each(|escort| escort.before());
        task.start(link)?;
        slot.stage = Stage::Running;
        if task.is_driven() {
            self.advance(key, link);
            self.list(key);
        }
        Ok(())
    }

    fn list(&mut self, key: u32) {
        let slot = &mut self.slots[key];
        if slot.is_under_way() && !std::mem::replace(&mut slot.listed, true) {
            self.driven.push(key);
        }
    }

    /// Says whether it has stopped running.
    fn advance(&mut self, key: u32, link: &mut Link) -> bool {
        let Slot { work: Work::Task(task), stage: stage @ Stage::Running, escort, .. } =
            &mut self.slots[key]
        else {
            return false;
        };
        *stage = match task.advance(link) {
            Step::Pending => return false,
            Step::Done(status, error) => {
                escort.iter_mut().for_each(|escort| escort.after());
                Stage::Done(status, error)
            }
            Step::Call(callback) => {
                self.callbacks.push_back((key, callback));
                Stage::Calling
            }
        };
        true
    }

    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.driven.is_empty() && !self.has_callbacks()
    }

    /// Advances every driven task, and says whether one has stopped running.
    #[inline(always)]
    pub fn drive(&mut self, link: &mut Link) -> bool {
        !self.driven.is_empty() && self.drive_listed(link)
    }

    #[inline(never)]
    fn drive_listed(&mut self, link: &mut Link) -> bool {
        let (mut driven, mut stopped) = (std::mem::take(&mut self.driven), false);
        driven.retain(|&key| {
            stopped |= self.advance(key, link);
            let slot = &mut self.slots[key];
            slot.listed = slot.is_under_way();
            let stays = slot.listed;
            if !stays && slot.freed {
                self.slots.discard(key);
            }
            stays
        });
        self.driven = driven;
        stopped
    }

    #[inline(always)]
    pub fn has_callbacks(&self) -> bool {
        !self.callbacks.is_empty()
    }

    pub fn next_callback(&mut self) -> Option<(u32, Callback)> {
        self.callbacks.pop_front()
    }

    /// Lets a task go on once its callback has run.
    pub fn resume(&mut self, key: u32) {
        self.slots[key].stage = Stage::Running;
    }

    /// `None` if the program has no such request. Only `drive` finishes a listed task, so one
    /// that is complete is never in the list.
    pub(super) fn state(&mut self, key: u32, link: &mut Link) -> Option<State> {
        if !self.slots.get(key).filter(|slot| !slot.freed)?.listed {
            self.advance(key, link);
        }
        Some(match self.slots[key].stage {
            Stage::Inactive => State::Inactive,
            Stage::Running | Stage::Calling => State::Running,
            Stage::Done(..) => State::Complete,
        })
    }

    pub fn task(&mut self, request: Request) -> Option<&mut dyn Task> {
        let Form::Task(key) = request.form() else { return None };
        match &mut self.slots.get_mut(key)?.work {
            Work::Task(task) => Some(&mut **task),
            Work::Generalized(_) => None,
        }
    }

    pub(super) fn epilogue(&self, key: u32) -> Option<Arc<dyn Epilogue>> {
        match &self.slots[key].work {
            Work::Generalized(epilogue) => Some(epilogue.clone()),
            Work::Task(_) => None,
        }
    }

    /// The outcome of a complete task. That of a generalized request is its epilogue's to give.
    pub(super) fn collect(&mut self, key: u32, consume: Consume) -> Completion {
        let slot = &mut self.slots[key];
        let Stage::Done(status, error) = &slot.stage else {
            unreachable!("the task is not complete")
        };
        let failure = error.clone().map(|error| Failure::new(error, slot.blame()));
        let freed = consume == Consume::Yes && slot.life == Life::Once;
        let completion = Completion { status: *status, failure, freed };
        if freed {
            self.slots.discard(key);
        } else if consume == Consume::Yes {
            slot.stage = Stage::Inactive;
        }
        completion
    }

    pub(super) fn cancel(&mut self, key: u32, link: &mut Link) -> Result<(), Failure> {
        let slot = &mut self.slots[key];
        let cancelled = match (&mut slot.work, &slot.stage) {
            (_, Stage::Inactive) => Err(error!(Request, "the persistent request is not active")),
            (Work::Task(task), Stage::Running | Stage::Calling) => task.cancel(link),
            _ => Ok(()),
        };
        cancelled.map_err(|error| Failure::new(error, slot.blame()))
    }

    /// Returns the epilogue whose `free` is now due, if one is.
    pub(super) fn free(&mut self, key: u32) -> Option<Arc<dyn Epilogue>> {
        let epilogue = self.epilogue(key);
        if !self.slots[key].is_under_way() {
            self.slots.discard(key);
            return epilogue;
        }
        self.slots[key].freed = true;
        if epilogue.is_none() {
            self.list(key);
        }
        None
    }

    /// Returns the epilogue whose `free` is now due, if one is.
    pub(super) fn complete_generalized(&mut self, key: u32) -> Result<Option<Arc<dyn Epilogue>>> {
        let Some(slot @ Slot { work: Work::Generalized(_), stage: Stage::Running, .. }) =
            self.slots.get_mut(key)
        else {
            return Err(not_generalized());
        };
        slot.stage = Stage::Done(Status::EMPTY, None);
        Ok(if slot.freed { self.free(key) } else { None })
    }
}
