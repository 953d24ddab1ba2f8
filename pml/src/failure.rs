//! What becomes of requests when a peer is lost or a context revoked.
//!
//! Every request that needs the peer fails, now or when it is made. Messages that arrived whole
//! before the loss can still be received.

use base::{Class, Error, Process, error};
use btl::Transport;
use hashbrown::HashSet;

use crate::request::{Owner, Phase, Request};
use crate::{Context, News, Pml, RequestId};

#[derive(Default)]
pub struct Trouble {
    /// Spares a new request the look at its peer and its context.
    any: bool,
    revoked: HashSet<Context>,
}

/// Whether the transport has let go of the buffers of direct transfers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Buffers {
    Released,
    /// Their requests must not complete until it says so.
    Held,
}

impl Pml {
    #[cold]
    pub(crate) fn lose(&mut self, process: Process, cause: Error, buffers: Buffers) {
        // Whatever broke the connection, all ranks are to hear of it. Only leaving is no failure.
        let cause =
            if cause.class() == Class::ProcAborted { cause } else { cause.into_consequence() };
        let peer = self.peers.bar(process);
        if peer.lost.is_none() {
            self.news.push_back(News::Lost(process, cause.clone()));
        }
        let cause = peer.lost.get_or_insert(cause).clone();
        peer.assembling = None;
        peer.control.clear();
        peer.notes.clear();
        peer.sends.clear();
        peer.streams.clear();
        peer.possible_pulls.clear();
        peer.pulls.clear();
        self.peers.listed.retain(|&listed| listed != process);
        self.trouble.any = true;

        let held =
            |phase| buffers == Buffers::Held && matches!(phase, Phase::Lent | Phase::Landing);
        let doomed: Vec<RequestId> = (self.requests.iter())
            .filter(|(_, request)| {
                request.peer == Some(process) && !request.is_complete() && !held(request.phase)
            })
            .map(|(id, _)| id)
            .collect();
        for id in doomed {
            self.withdraw(id);
            self.requests.fail(id, cause.clone());
        }
    }

    /// Whether any peer has been lost or any context revoked.
    #[inline(always)]
    pub fn is_troubled(&self) -> bool {
        self.trouble.any
    }

    #[inline(always)]
    pub fn is_revoked(&self, context: Context) -> bool {
        self.is_troubled() && self.revocation(context).is_some()
    }

    /// What requests in `context` fail with, if it is revoked.
    #[cold]
    pub fn revocation(&self, context: Context) -> Option<Error> {
        let is_revoked = self.trouble.revoked.contains(&context);
        is_revoked.then(|| error!(Revoked, "the communicator has been revoked"))
    }

    /// Fails every request in `contexts`, now or when it is made.
    pub fn revoke(&mut self, net: &mut impl Transport, contexts: &[Context]) {
        self.trouble.any = true;
        self.trouble.revoked.extend(contexts);
        let doomed = (self.requests.iter())
            .filter(|(_, request)| request.owner != Owner::Message)
            .filter_map(|(id, request)| Some((id, self.revocation(request.envelope.context)?)));
        for (id, cause) in Vec::from_iter(doomed) {
            self.break_off(id, cause);
        }
        self.discard_revoked(net);
        self.push(net);
    }

    /// Frees the messages that can never be received, and their senders' credit. Those whose senders
    /// still wait are taken back by them. More may be on their way, so it is to be repeated.
    pub fn discard_revoked(&mut self, net: &mut impl Transport) {
        if self.trouble.revoked.is_empty() {
            return;
        }
        let doomed = self.unexpected.iter_mut().filter(|(envelope, message)| {
            message.send.is_none() && self.trouble.revoked.contains(&envelope.context)
        });
        for envelope in Vec::from_iter(doomed.map(|(envelope, _)| *envelope)) {
            let message = self.unexpected.withdraw(&envelope, |message| message.send.is_none());
            message.into_iter().for_each(|message| self.discard(message));
        }
        self.push(net);
    }

    /// Makes an unfinished request fail. It completes once its peer has let go of it, and one that
    /// has matched runs to its end first.
    pub fn interrupt(&mut self, net: &mut impl Transport, id: RequestId, cause: Error) {
        self.break_off(id, cause);
        self.push(net);
    }

    fn break_off(&mut self, id: RequestId, cause: Error) {
        if !self.is_complete(id) {
            self.requests[id].set_error(cause);
            self.try_to_cancel(id);
        }
    }

    /// Fails a new request if its context is revoked or its peer lost, and says whether it did.
    #[inline(always)]
    pub(crate) fn fail_if_doomed(&mut self, id: RequestId) -> bool {
        self.is_troubled() && self.fail_for_trouble(id)
    }

    #[cold]
    fn fail_for_trouble(&mut self, id: RequestId) -> bool {
        let Request { peer, envelope, .. } = self.requests[id];
        let cause = self.revocation(envelope.context).or_else(|| self.loss(peer?).cloned());
        let Some(cause) = cause else { return false };
        self.withdraw(id);
        self.requests.fail(id, cause);
        true
    }
}
