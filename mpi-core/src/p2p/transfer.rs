//! A send, a receive or both as a task, for the forms that `pml`'s own requests do not cover.

use base::{Error, Result};
use pml::RequestId;

use super::{Incoming, Outgoing, SendMode};
use crate::engine::{self, Link};
use crate::errhandler::Blame;
use crate::request::{Life, Request, Step, Task};
use crate::{Comm, Communicator, Shared, Status};

/// A send, a receive or both, behind one request.
pub struct Transfer {
    comm: Shared<Communicator>,
    outgoing: Option<(Outgoing, SendMode)>,
    incoming: Option<Incoming>,
    /// What the request reports if nothing is received.
    idle_status: Status,
    /// What is in flight: the send, then the receive.
    pending: [Option<RequestId>; 2],
    outcome: (Status, Option<Error>),
    _copy: Vec<u8>,
}

impl Transfer {
    pub fn send(comm: &Comm, outgoing: Option<Outgoing>, mode: SendMode) -> Self {
        let outgoing = outgoing.map(|message| (message, mode));
        Self { outgoing, idle_status: Status::EMPTY, ..Self::receive(comm, None) }
    }

    pub fn receive(comm: &Comm, incoming: Option<Incoming>) -> Self {
        Self {
            comm: comm.share(),
            outgoing: None,
            incoming,
            idle_status: Status::NO_PEER,
            pending: [None; 2],
            outcome: (Status::EMPTY, None),
            _copy: Vec::new(),
        }
    }

    /// `copy` is kept for as long as the transfer.
    pub fn both(
        comm: &Comm,
        outgoing: Option<Outgoing>,
        incoming: Option<Incoming>,
        copy: Vec<u8>,
    ) -> Self {
        let outgoing = outgoing.map(|message| (message, SendMode::Standard));
        Self { outgoing, _copy: copy, ..Self::receive(comm, incoming) }
    }

    pub fn submit(self, life: Life) -> Result<Request> {
        engine::lock().submit(self, life)
    }
}

impl Task for Transfer {
    fn is_driven(&self) -> bool {
        false
    }

    fn would_starve(&self, link: &Link) -> bool {
        link.would_starve(self.outgoing.as_ref().map(|(message, _)| message))
    }

    fn start(&mut self, link: &mut Link) -> Result<()> {
        if let Some((message, mode)) = self.outgoing.clone() {
            self.pending[0] = link.send(&self.comm, Some(message), mode)?;
        }
        self.pending[1] = self.incoming.clone().map(|message| link.receive(message));
        self.outcome = (self.idle_status, None);
        Ok(())
    }

    fn advance(&mut self, link: &mut Link) -> Step {
        for (is_receive, pending) in [false, true].into_iter().zip(&mut self.pending) {
            let Some(id) = *pending else { continue };
            let Some(status) = link.pml.take(id) else { return Step::Pending };
            *pending = None;
            if is_receive || status.cancelled {
                self.outcome.0 = Status::from(&status);
            }
            self.outcome.1 = self.outcome.1.take().or(status.error);
        }
        Step::Done(self.outcome.0, self.outcome.1.take())
    }

    fn cancel(&mut self, link: &mut Link) -> Result<()> {
        self.pending.iter().flatten().for_each(|&id| link.pml.cancel(&mut link.net, id));
        Ok(())
    }

    fn awaited(&self) -> Option<RequestId> {
        self.pending[0].or(self.pending[1])
    }

    fn blame(&self) -> Option<Blame> {
        Some(self.comm.blame())
    }
}
