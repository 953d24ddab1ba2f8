//! Runs an access that may have to wait for messages: at once, or behind a request.
//!
//! The access is written as an `async` function only so that the compiler makes the state machine.
//! It is polled by one of the program's threads, without the engine, and stops whenever it needs a
//! message, which it names in its [`Awaited`].

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use base::Result;
use mpi_core::engine::{self, Link};
use mpi_core::errhandler::Blame;
use mpi_core::request::{Life, Request, Step, Task};
use mpi_core::{Communicator, Shared, Status};
use parking_lot::Mutex;
use pml::RequestId;

use crate::File;

/// With the file's communicator.
#[derive(Clone)]
pub struct Awaited(Arc<Mutex<Option<RequestId>>>, Arc<Communicator>);

impl Awaited {
    pub fn on(comm: Arc<Communicator>) -> Self {
        Self(Arc::default(), comm)
    }

    pub async fn completion(&self, id: RequestId) -> pml::Status {
        std::future::poll_fn(|_| {
            let mut engine = engine::lock();
            btl::Transport::flush(&mut engine.link.net);
            let status = engine.link.pml.take(id);
            *self.0.lock() = status.is_none().then_some(id);
            status.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Once a member has failed, a live one may never play its part.
    fn has_come(&self, link: &mut Link) -> bool {
        let Some(id) = *self.0.lock() else { return true };
        if let Some(cause) = link.obstacle(&self.1) {
            link.pml.interrupt(&mut link.net, id, cause);
        }
        link.pml.is_complete(id)
    }
}

enum Stage {
    Running(Pin<Box<dyn Future<Output = Result<usize>> + Send>>),
    /// With the number of bytes moved.
    Done(Result<usize>),
}

impl Stage {
    fn poll(&mut self) {
        if let Self::Running(work) = self
            && let Poll::Ready(outcome) =
                work.as_mut().poll(&mut Context::from_waker(Waker::noop()))
        {
            *self = Self::Done(outcome);
        }
    }
}

#[must_use]
pub struct Operation {
    stage: Stage,
    awaited: Awaited,
}

impl Operation {
    /// Takes the work as far as it goes without waiting.
    pub fn start(
        awaited: Awaited,
        work: impl Future<Output = Result<usize>> + Send + 'static,
    ) -> Self {
        let mut stage = Stage::Running(Box::pin(work));
        stage.poll();
        Self { stage, awaited }
    }

    pub fn finish(mut self) -> Result<Status> {
        loop {
            if let Stage::Done(outcome) = self.stage {
                return outcome.map(|bytes| Status { bytes, ..Status::EMPTY });
            }
            engine::lock().wait_for(|engine| self.awaited.has_come(&mut engine.link).then_some(()));
            self.stage.poll();
        }
    }

    pub fn submit(self, file: Shared<File>) -> Result<Request> {
        let (stage, awaited) = (Arc::new(Mutex::new(self.stage)), self.awaited);
        engine::lock().submit(Background { stage, awaited, file }, Life::Once)
    }
}

struct Background {
    /// A task is not advanced while its callback runs, so nobody waits for this lock.
    stage: Arc<Mutex<Stage>>,
    awaited: Awaited,
    file: Shared<File>,
}

impl Task for Background {
    fn advance(&mut self, link: &mut Link) -> Step {
        if !self.awaited.has_come(link) {
            return Step::Pending;
        }
        match &*self.stage.lock() {
            Stage::Done(Ok(bytes)) => Step::Done(Status { bytes: *bytes, ..Status::EMPTY }, None),
            Stage::Done(Err(error)) => Step::Done(Status::EMPTY, Some(error.clone())),
            Stage::Running(_) => {
                let stage = self.stage.clone();
                Step::Call(Box::new(move || stage.lock().poll()))
            }
        }
    }

    /// An attempt to cancel may fail, and this one always does: the access completes.
    fn cancel(&mut self, _: &mut Link) -> Result<()> {
        Ok(())
    }

    fn blame(&self) -> Option<Blame> {
        Some(self.file.blame())
    }
}
