//! Looking for a message before it is received.

use base::{Result, error};
use datatype::Buffer;
use pml::MessageId;

use super::Wanted;
use crate::engine::{self, Engine, Focus, Link, Patience};
use crate::errhandler::Failure;
use crate::request::Request;
use crate::{Communicator, Status};

/// A message that a matched probe has claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    NoPeer,
    Message(MessageId),
}

fn search<R>(
    wanted: Wanted,
    patience: Patience,
    find: impl Fn(&mut pml::Pml) -> Option<R>,
) -> Result<Option<R>> {
    let Wanted { from, pattern } = wanted;
    let ready = |Engine { link, .. }: &mut Engine| {
        if link.pml.is_revoked(pattern.context()) {
            return link.pml.revocation(pattern.context()).map(Err);
        }
        find(&mut link.pml).map(Ok).or_else(|| {
            link.pml.note_vain_probe(from);
            link.pml.is_troubled().then_some(())?;
            match from {
                Some(from) => link.pml.loss(from).cloned().map(Err),
                None => link.unacknowledged(pattern.context()).map(Err),
            }
        })
    };
    engine::lock().look_for(patience, Focus::Probe(from, pattern), ready).transpose()
}

pub fn probe(wanted: Option<Wanted>, patience: Patience) -> Result<Option<Status>> {
    let Some(wanted) = wanted else { return Ok(Some(Status::NO_PEER)) };
    search(wanted, patience, |pml| pml.probe(wanted.pattern).as_ref().map(Status::from))
}

pub fn claim(wanted: Option<Wanted>, patience: Patience) -> Result<Option<(Claim, Status)>> {
    let Some(wanted) = wanted else { return Ok(Some((Claim::NoPeer, Status::NO_PEER))) };
    search(wanted, patience, |pml| {
        pml.claim(wanted.pattern).map(|(id, status)| (Claim::Message(id), Status::from(&status)))
    })
}

impl Claim {
    /// A bad buffer is passed in as it is, so that the error can be laid
    /// to the message's communicator.
    pub fn start_receive(self, into: Result<Buffer>) -> Result<Request, Failure> {
        let Self::Message(id) = self else { return Ok(into.map(|_| Request::NO_PEER)?) };
        let mut engine = engine::lock();
        let Link { pml, net, .. } = &mut engine.link;
        let envelope = pml.claimed(id).ok_or_else(|| {
            error!(Request, "the message handle is not one of a matched probe, or was received")
        })?;
        let into =
            into.map_err(|error| Failure::new(error, Communicator::blame_for(envelope.context)))?;
        Ok(Request::message(pml.receive_claimed(net, id, into)))
    }
}
