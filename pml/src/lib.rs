//! Point-to-point messaging over any [`btl::Transport`]: matching, protocols and flow control.
//!
//! A [`Pml`] is a state machine with no system call and no clock, so every race is a unit test.
//!
//! A message no longer than the transport's eager limit is sent at once, if the sender has credit
//! for it (`flow`). Any other is *offered*: only its envelope travels, and its data follows when
//! a receive accepts it, unless that takes it for itself (`pull`). `wire` lists the frames.
//!
//! Envelopes to one peer leave in the order of their sends and are matched as they arrive, which
//! gives MPI's non-overtaking rule with no sequence numbers.

mod access;
mod arrive;
mod catch;
mod device;
mod envelope;
mod express;
mod failure;
mod flow;
mod follow;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod matching;
mod news;
mod peer;
mod pull;
mod receive;
mod request;
mod send;
#[cfg(test)]
mod simulation;
mod survey;
mod wire;

use std::collections::VecDeque;

use base::{Process, Slab};
use btl::{Sink, Transport};
pub use envelope::{Context, Envelope, Pattern, Tag};
pub use express::EXPRESS_SEND_BYTES;
pub use flow::{Bounds, Relief, Urgency};
pub use follow::Followed;
use matching::{PostedQueue, UnexpectedQueue};
pub use news::News;
use peer::Peers;
use receive::Message;
pub use receive::MessageId;
use request::{Phase, Requests};
pub use request::{RequestId, Status};
pub use send::Mode;
pub use survey::{Pending, Unmatched};

pub struct Pml {
    requests: Requests,
    posted: PostedQueue,
    unexpected: UnexpectedQueue<Message>,
    /// Messages that a matched probe has taken out of matching.
    claimed: Slab<(Envelope, Message)>,
    peers: Peers,
    flow: flow::Ledger,
    trouble: failure::Trouble,
    news: VecDeque<News>,
    are_pulls_held: bool,
}

impl Pml {
    pub fn new(bounds: Bounds) -> Self {
        Self {
            requests: Requests::default(),
            posted: PostedQueue::default(),
            unexpected: UnexpectedQueue::default(),
            claimed: Slab::new(),
            peers: Peers::new(bounds.window_bytes),
            flow: flow::Ledger::new(bounds),
            trouble: failure::Trouble::default(),
            news: VecDeque::new(),
            are_pulls_held: false,
        }
    }

    /// Takes in what has arrived and sends what has been waiting. Says whether anything moved.
    #[inline(always)]
    pub fn progress(&mut self, net: &mut impl Transport) -> bool {
        let arrived = net.poll(&mut arrive::Arrivals(self));
        self.push(net) | arrived
    }

    /// For a transport that reports outside a poll.
    pub fn sink(&mut self) -> impl Sink {
        arrive::Arrivals(self)
    }

    /// Whether progress could complete a request or has something to send.
    #[inline(always)]
    pub fn has_work(&self) -> bool {
        self.requests.any_unfinished() || self.peers.any_backlog()
    }

    /// Cancels each send that a peer that `counts` has been offered, unless a receive has it.
    pub fn withdraw_offers(&mut self, net: &mut impl Transport, counts: impl Fn(Process) -> bool) {
        let offers = self.requests.iter().filter(|(_, each)| {
            each.phase == Phase::Offered { cancelling: false } && each.peer.is_some_and(&counts)
        });
        Vec::from_iter(offers.map(|(id, _)| id)).into_iter().for_each(|id| self.cancel_send(id));
        self.push(net);
    }

    /// Whether `id` names a request that its owner has not yet taken or detached.
    #[inline(always)]
    pub fn owns(&self, id: RequestId) -> bool {
        self.requests.is_owned(id)
    }

    #[inline(always)]
    pub fn is_complete(&self, id: RequestId) -> bool {
        self.requests[id].is_complete()
    }

    /// The outcome of a complete request, which stays alive.
    pub fn peek(&self, id: RequestId) -> Option<Status> {
        self.is_complete(id).then(|| self.requests[id].status())
    }

    /// The outcome of a complete request, which is freed.
    #[inline(always)]
    pub fn take(&mut self, id: RequestId) -> Option<Status> {
        self.requests.take(id)
    }

    /// The same in the usual case of a contiguous message that has succeeded, and otherwise `None`.
    /// Any id will do.
    #[inline(always)]
    pub fn take_plain(&mut self, id: RequestId) -> Option<(Envelope, usize)> {
        self.requests.take_plain(id)
    }

    /// Gives a request up. It goes on, and is freed when it completes.
    pub fn detach(&mut self, id: RequestId) {
        self.requests.detach(id);
    }

    /// Tries to cancel a request. Either way it completes in time, and its status says which.
    pub fn cancel(&mut self, net: &mut impl Transport, id: RequestId) {
        self.try_to_cancel(id);
        self.push(net);
    }

    fn try_to_cancel(&mut self, id: RequestId) {
        if self.withdraw(id) {
            self.requests.cancelled(id);
        } else {
            self.cancel_send(id);
        }
    }

    /// Why `peer` was lost, if it was.
    pub fn loss(&self, peer: Process) -> Option<&base::Error> {
        self.peers.get(peer)?.lost.as_ref()
    }
}
