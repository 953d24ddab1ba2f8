//! Work that goes with each run of a request, such as filling and emptying a copy of its buffer.

use base::Result;
use pml::RequestId;

use super::{Form, Life, Request, Step, Task};
use crate::engine::{self, Link};
use crate::errhandler::Blame;
use crate::{Communicator, Status};

/// The methods run as those of a [`Task`] do.
pub trait Escort: Send {
    /// A persistent request is being started.
    fn before(&mut self);

    /// The operation is done, and nobody has been told yet.
    fn after(&mut self);
}

impl Request {
    /// The request that takes the place of this one, which has just been made.
    pub fn escorted(self, mut escort: Box<dyn Escort>) -> Result<Self> {
        let mut engine = engine::lock();
        let request = match self.form() {
            Form::Message(id) => engine.submit(Message { id, context: None }, Life::Once)?,
            _ => self,
        };
        match request.form() {
            Form::Task(key) => engine.tasks.escort(key, escort),
            _ => escort.after(),
        }
        Ok(request)
    }
}

/// A plain send or receive, as a task.
struct Message {
    id: RequestId,
    /// Once it is done.
    context: Option<pml::Context>,
}

impl Task for Message {
    fn is_driven(&self) -> bool {
        false
    }

    fn advance(&mut self, link: &mut Link) -> Step {
        let Some(outcome) = link.pml.take(self.id) else { return Step::Pending };
        self.context = Some(outcome.envelope.context);
        Step::Done(Status::from(&outcome), outcome.error)
    }

    fn cancel(&mut self, link: &mut Link) -> Result<()> {
        link.pml.cancel(&mut link.net, self.id);
        Ok(())
    }

    fn awaited(&self) -> Option<RequestId> {
        Some(self.id)
    }

    fn blame(&self) -> Option<Blame> {
        Communicator::blame_for(self.context?)
    }
}
