//! What becomes of requests when a peer is lost.
//!
//! Every request that needs the peer fails, now or when it is made. Messages that arrived whole
//! before the loss can still be received.

use base::{Error, Process};

use crate::request::Phase;
use crate::{Pml, RequestId};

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
        let peer = self.peers.entry(process);
        let cause = peer.lost.get_or_insert(cause).clone();
        (peer.quick_below, peer.assembling) = (0, None);
        peer.control.clear();
        peer.sends.clear();
        peer.streams.clear();
        self.peers.listed.retain(|&listed| listed != process);
        self.peers.any_lost = true;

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

    /// Fails a new request if `peer` is lost, and says whether it did.
    #[inline(always)]
    pub(crate) fn fail_if_lost(&mut self, id: RequestId, peer: Process) -> bool {
        self.peers.any_lost && self.fail_for_loss(id, peer)
    }

    #[cold]
    fn fail_for_loss(&mut self, id: RequestId, peer: Process) -> bool {
        let Some(cause) = self.loss(peer).cloned() else { return false };
        self.withdraw(id);
        self.requests.fail(id, cause);
        true
    }
}
