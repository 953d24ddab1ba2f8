//! What is outstanding, for those who wait for it to end or ask why it does not.

use base::Process;

use crate::request::{Owner, Phase};
use crate::{Context, Envelope, Pattern, Pml, RequestId};

/// An unfinished request.
#[derive(Clone, Copy, Debug)]
pub struct Pending {
    /// `None` for a receive from any source that has matched nothing.
    pub peer: Option<Process>,
    pub pattern: Pattern,
    /// `None` for a receive.
    pub sent_bytes: Option<usize>,
}

/// A message that no receive has matched.
#[derive(Clone, Copy, Debug)]
pub struct Unmatched {
    pub from: Process,
    pub envelope: Envelope,
    pub len: usize,
}

impl Pml {
    /// Whether a send, or the answer to one, has yet to leave for a peer that `counts`. It looks at
    /// every request.
    pub fn is_sending(&self, counts: impl Fn(Process) -> bool) -> bool {
        let sends = self.requests.iter().filter(|(_, request)| request.is_sending());
        sends.filter_map(|(_, send)| send.peer).chain(self.peers.listed.iter().copied()).any(counts)
    }

    /// Whether a request in `context` is unfinished. It looks at every request.
    pub fn is_busy_in(&self, context: Context) -> bool {
        (self.requests.iter())
            .any(|(_, each)| each.envelope.context == context && !each.is_complete())
    }

    /// That of every request, finished or not.
    pub fn contexts_in_use(&self) -> impl Iterator<Item = Context> {
        self.requests.iter().map(|(_, each)| each.envelope.context)
    }

    /// Whether a message from a peer that `counts` has matched and is still arriving. It looks at
    /// every request.
    pub fn is_receiving(&self, counts: impl Fn(Process) -> bool) -> bool {
        (self.requests.iter()).any(|(_, each)| each.is_arriving() && each.peer.is_some_and(&counts))
    }

    pub fn posted_receives(&self) -> usize {
        self.posted.count()
    }

    pub fn unexpected_messages(&self) -> usize {
        self.unexpected.count()
    }

    /// How many sends wait for room in a transport.
    pub fn queued_sends(&self) -> usize {
        let backlogged = self.peers.listed.iter().filter_map(|&peer| self.peers.get(peer));
        backlogged.map(|peer| peer.sends.len() + peer.streams.len()).sum()
    }

    /// `None` if `id` names no unfinished request of the caller's.
    pub fn pending(&self, id: RequestId) -> Option<Pending> {
        let request = self.owns(id).then(|| &self.requests[id]).filter(|it| !it.is_complete())?;
        let sent_bytes = request.is_sending().then_some(request.len);
        Some(Pending { peer: request.peer, pattern: Pattern(request.envelope), sent_bytes })
    }

    pub fn all_pending(&self) -> impl Iterator<Item = Pending> {
        let owned = self.requests.iter().filter(|(_, request)| request.owner == Owner::Caller);
        owned.filter_map(|(id, _)| self.pending(id))
    }

    /// Whether anything has been sent to `peer`, or matched from it.
    pub fn has_met(&self, peer: Process) -> bool {
        self.peers.get(peer).is_some()
    }

    /// All for which [`has_met`](Self::has_met) holds.
    pub fn met(&self) -> Vec<Process> {
        self.peers.all().collect()
    }

    /// The pattern of a receive from any source that has matched nothing.
    pub fn open_wildcard(&self, id: RequestId) -> Option<Pattern> {
        let request = &self.requests[id];
        let is_open = request.peer.is_none() && matches!(request.phase, Phase::Posted(_));
        is_open.then_some(Pattern(request.envelope))
    }

    /// In no particular order.
    pub fn unmatched(&mut self) -> impl Iterator<Item = Unmatched> {
        (self.unexpected.iter_mut()).map(|(&envelope, message)| Unmatched {
            from: message.from,
            envelope,
            len: message.len,
        })
    }
}
