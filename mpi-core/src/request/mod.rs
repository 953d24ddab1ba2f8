//! Requests: what a non-blocking call returns, and what waiting and testing consume.
//!
//! A plain send or receive is `pml`'s own request, and one that finished at once is a constant,
//! so neither costs anything here. Everything else is a [`Task`].

mod complete;
mod escort;
mod task;

use base::{Class, Error, Result, error};
pub use complete::{Batch, Completion, Consume, all, any, one, some};
pub use escort::Escort;
use pml::RequestId;
pub(crate) use task::Tasks;
pub use task::{Epilogue, Life, Step, Task};

use crate::Communicator;
use crate::engine::{self, Engine};
use crate::errhandler::Failure;

/// It is an index, like that of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request(pub u32);

#[derive(Clone, Copy)]
enum Form {
    Done,
    NoPeer,
    Message(RequestId),
    Task(u32),
}

impl Request {
    /// An operation that completed within its call.
    pub const DONE: Self = Self(0);
    /// A receive from `MPI_PROC_NULL`.
    pub const NO_PEER: Self = Self(1);

    #[inline(always)]
    pub fn message(id: RequestId) -> Self {
        Self::numbered(id.0, 0)
    }

    /// The same, only to be compared with others. If there are too many, it equals none.
    #[inline(always)]
    fn like_message(id: RequestId) -> Self {
        Self(id.0.wrapping_mul(2).wrapping_add(2))
    }

    #[inline(always)]
    fn numbered(key: u32, low_bit: u32) -> Self {
        const MOST: u32 = crate::INDEX_LIMIT / 2 - 1;
        if key >= MOST {
            crate::fatal::end(
                1,
                format_args!("there are {MOST} live requests; are some never completed or freed?"),
            );
        }
        Self(2 * key + 2 + low_bit)
    }

    #[inline(always)]
    fn form(self) -> Form {
        match self.0 {
            0 => Form::Done,
            1 => Form::NoPeer,
            index if index & 1 == 0 => Form::Message(RequestId(index / 2 - 1)),
            index => Form::Task(index / 2 - 1),
        }
    }

    /// That of a request of another form is one that `pml` never has.
    #[inline(always)]
    pub(crate) fn message_id(self) -> RequestId {
        RequestId(self.0.wrapping_sub(2).rotate_right(1))
    }

    #[cold]
    fn stale(self) -> Error {
        error!(Request, "request {} does not exist; was it completed or freed already?", self.0)
    }

    /// `MPI_Start`.
    pub fn start(self) -> Result<(), Failure> {
        let mut engine = engine::lock();
        engine.state(self)?;
        let Form::Task(key) = self.form() else { return Err(task::not_persistent().into()) };
        if engine.tasks.would_starve(key, &engine.link) {
            engine.look_for_credit();
        }
        let Engine { tasks, link, .. } = &mut *engine;
        tasks.restart(key, link)
    }

    /// `MPI_Cancel`.
    pub fn cancel(self) -> Result<(), Failure> {
        let mut engine = engine::lock();
        let complete = engine.state(self)? == State::Complete;
        let Engine { tasks, link, .. } = &mut *engine;
        match self.form() {
            Form::Done | Form::NoPeer => {}
            Form::Message(id) => link.pml.cancel(&mut link.net, id),
            Form::Task(key) => match tasks.epilogue(key) {
                Some(epilogue) => engine.outside(|| epilogue.cancel(complete))?,
                None => tasks.cancel(key, link)?,
            },
        }
        // Programs expect to know at once what became of a send to themselves.
        while engine.link.net.has_own_frames() {
            engine.progress();
        }
        Ok(())
    }

    /// `MPI_Request_free`. An operation that is under way goes on.
    pub fn free(self) -> Result<(), Failure> {
        let mut engine = engine::lock();
        engine.state(self)?;
        match self.form() {
            Form::Done | Form::NoPeer => {}
            Form::Message(id) => engine.link.pml.detach(id),
            Form::Task(key) => {
                if let Some(epilogue) = engine.tasks.free(key) {
                    engine.outside(|| epilogue.free())?;
                }
            }
        }
        Ok(())
    }

    /// `MPI_Grequest_complete`.
    pub fn complete_generalized(self) -> Result<()> {
        let mut engine = engine::lock();
        let Form::Task(key) = self.form() else { return Err(task::not_generalized()) };
        match engine.tasks.complete_generalized(key)? {
            Some(epilogue) => engine.outside(|| epilogue.free()),
            None => Ok(()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// Persistent, and not started.
    Inactive,
    Running,
    Complete,
}

impl Engine {
    #[inline(always)]
    fn state(&mut self, request: Request) -> Result<State> {
        match request.form() {
            Form::Done | Form::NoPeer => Ok(State::Complete),
            Form::Message(id) if !self.link.pml.owns(id) => Err(request.stale()),
            Form::Message(id) => {
                Ok(if self.link.pml.is_complete(id) { State::Complete } else { State::Running })
            }
            Form::Task(key) => self.tasks.state(key, &mut self.link).ok_or_else(|| request.stale()),
        }
    }

    /// The send or receive that a request waits for.
    #[inline(always)]
    fn awaited(&mut self, request: Request) -> Option<RequestId> {
        match request.form() {
            Form::Message(id) => Some(id),
            _ => self.tasks.task(request)?.awaited(),
        }
    }

    /// What a running receive from any source reports while a failure is unacknowledged.
    #[inline(always)]
    fn hindrance(&mut self, request: Request) -> Option<Failure> {
        if self.link.failures.has_any() { self.find_hindrance(request) } else { None }
    }

    #[cold]
    fn find_hindrance(&mut self, request: Request) -> Option<Failure> {
        let id = self.awaited(request)?;
        let cause = self.link.hindrance(id)?.reclassed(Class::ProcFailedPending);
        let context = self.link.pml.open_wildcard(id)?.context();
        Some(Failure::new(cause, Communicator::blame_for(context)))
    }

    pub(crate) fn is_running(&mut self, request: Request) -> Result<bool> {
        Ok(self.state(request)? == State::Running)
    }

    /// Makes a request of a task, and starts it unless it is persistent.
    pub fn submit(&mut self, task: impl Task, life: Life) -> Result<Request> {
        if life == Life::Once && task.would_starve(&self.link) {
            self.look_for_credit();
        }
        self.tasks.insert(Box::new(task), life, &mut self.link).map(|key| Request::numbered(key, 1))
    }
}

/// `MPI_Grequest_start`.
pub fn start_generalized(epilogue: impl Epilogue + 'static) -> Request {
    Request::numbered(engine::lock().tasks.insert_generalized(std::sync::Arc::new(epilogue)), 1)
}
