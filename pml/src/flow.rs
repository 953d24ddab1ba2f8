//! Flow control: a bound on the payload that a receiver keeps for receives not yet posted.
//!
//! A sender starts with a window of credit towards each peer, spends it on eager messages, and
//! gets it back as they are matched. Without credit it is *starved*: it offers the message, as it
//! would a long one, so a receive that wants it still finds it and every legal program ends.
//!
//! Programs that count on more buffering than that are not legal, but they are common. So a
//! receiver that is stuck while senders are starved fetches their messages and widens their
//! windows, up to a cap, and narrows them again as it catches up.

use base::Process;
use btl::Transport;

use crate::peer::Peer;
use crate::receive::{Data, Message};
use crate::request::{Phase, Request};
use crate::wire::Header;
use crate::{Pml, RequestId};

/// What keeping a message takes beyond its payload.
const OVERHEAD_BYTES: usize = 160;

#[inline(always)]
pub fn cost(len: usize) -> usize {
    len + OVERHEAD_BYTES
}

#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// The credit that this process starts with towards each peer.
    pub window_bytes: usize,
    /// How much it may grant beyond the windows, over all peers.
    pub growth_bytes: usize,
}

/// Which starved senders a stuck receiver helps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// Those from which a receive is posted. What it waits for may well be their next message.
    Awaited,
    /// All, since the wait may lead to them through other processes.
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relief {
    NotNeeded,
    /// This sender's window, at least, was widened.
    Granted(Process),
    /// This sender stays starved because the cap is reached.
    Refused(Process),
}

pub struct Ledger {
    bounds: Bounds,
    /// Credit goes back in large amounts, so that it adds next to no traffic.
    most_owed: usize,
    granted: usize,
    /// Unexpected offers from starved senders.
    starved: usize,
    /// The source of the latest probe that found nothing, where `None` is any.
    probed: Option<Option<Process>>,
}

fn is_starved(message: &Message) -> bool {
    matches!(message.data, Data::Remote { starved: true, .. })
}

impl Ledger {
    pub fn new(bounds: Bounds) -> Self {
        Self { bounds, most_owed: bounds.window_bytes / 4, granted: 0, starved: 0, probed: None }
    }

    /// What `peer` is owed once a message of `len` bytes has matched, unless that is to be repaid.
    #[inline(always)]
    pub fn owed_after(&self, peer: &Peer, len: usize) -> Option<usize> {
        Some(peer.owed + cost(len)).filter(|&owed| owed < self.most_owed)
    }

    pub fn note_unexpected(&mut self, message: &Message) {
        self.starved += usize::from(is_starved(message));
    }

    #[inline]
    pub fn note_matched(&mut self, message: &Message) {
        self.starved -= usize::from(is_starved(message));
    }

    fn room(&self) -> usize {
        self.bounds.growth_bytes - self.granted
    }
}

impl Pml {
    pub fn window_bytes(&self) -> usize {
        self.flow.bounds.window_bytes
    }

    /// For a peer with other [`Bounds`], before the first send to it. It repays by its own window,
    /// so a narrower one would starve.
    pub fn adopt_window(&mut self, peer: Process, window_bytes: usize) {
        self.peers.entry(peer).credit = window_bytes;
    }

    /// Whether a send of `len` bytes would leave now as an offer, only for want of credit.
    #[inline(always)]
    pub fn would_starve(&self, to: Process, len: usize) -> bool {
        let peer = self.peers.get(to).filter(|peer| peer.credit < cost(len));
        let limits = peer.filter(|peer| peer.quick_below != 0).and_then(|peer| peer.limits);
        limits.is_some_and(|limits| len <= limits.eager_bytes)
    }

    /// Notes that an eager message no longer takes up space.
    #[inline(always)]
    pub(crate) fn earn_back(&mut self, from: Process, len: usize) {
        self.owe(from, cost(len));
    }

    #[inline(always)]
    pub(crate) fn owe(&mut self, from: Process, credit: usize) {
        let peer = self.peers.entry(from);
        peer.owed += credit;
        if peer.owed >= self.flow.most_owed {
            self.repay(from);
        }
    }

    /// Returns what `to` has earned back, less what it was granted.
    #[cold]
    #[inline(never)]
    pub(crate) fn repay(&mut self, to: Process) {
        let peer = self.peers.entry(to);
        let withheld = peer.owed.min(peer.granted);
        peer.granted -= withheld;
        self.flow.granted -= withheld;
        let bytes = std::mem::take(&mut peer.owed) - withheld;
        if bytes != 0 {
            self.peers.tell(to, Header::Credit { bytes });
        }
    }

    #[inline]
    pub fn has_starved_senders(&self) -> bool {
        self.flow.starved != 0
    }

    /// A probe that finds nothing awaits its source, as a posted receive does.
    #[inline]
    pub fn note_vain_probe(&mut self, from: Option<Process>) {
        self.flow.probed = Some(from);
    }

    /// The source of the latest probe that found nothing.
    pub fn probed(&self) -> Option<Process> {
        self.flow.probed.flatten()
    }

    /// Buffers more for starved senders. Call it when this process has been stuck for a while.
    pub fn relieve(&mut self, net: &mut impl Transport, urgency: Urgency) -> Relief {
        // `None` stands for any source.
        let awaited: hashbrown::HashSet<Option<Process>> = (self.requests.iter())
            .filter(|(_, request)| matches!(request.phase, Phase::Posted(_)))
            .map(|(_, request)| request.peer)
            .chain(self.flow.probed.take())
            .collect();
        let everyone = urgency == Urgency::All || awaited.contains(&None);
        let (mut helped, mut refused) = (Vec::new(), None);

        for (envelope, message) in
            self.unexpected.iter_mut().filter(|(_, message)| is_starved(message))
        {
            let Message { from, len, .. } = *message;
            let peer = self.peers.entry(from);
            if peer.lost.is_some() {
                self.flow.note_matched(message);
                message.data = Data::Remote { starved: false, address: None };
                continue;
            }
            if !everyone && !awaited.contains(&Some(from)) {
                continue;
            }
            if cost(len) > self.flow.room() {
                refused = Some(from);
                continue;
            }
            // The sender never paid for this message, so keeping it is a grant too.
            peer.granted += cost(len);
            self.flow.granted += cost(len);
            self.flow.note_matched(message);
            let receive = self.requests.start(Request::stashing(from, *envelope, len));
            let send: RequestId = message.send.take().expect("an offer names its send");
            message.data = Data::Stashed(receive);
            self.peers.tell(from, Header::Accept { send, receive, len, direct: false });
            if len == 0 {
                self.requests.complete(receive);
            }
            helped.push(from);
        }

        helped.sort_unstable();
        helped.dedup();
        for &to in &helped {
            let peer = self.peers.entry(to);
            let bytes = (self.flow.bounds.window_bytes + peer.granted).min(self.flow.room());
            peer.granted += bytes;
            self.flow.granted += bytes;
            // Ahead of the acceptances, so that the sender's next message finds it.
            peer.control.push_front(Header::Credit { bytes });
        }
        self.push(net);
        (helped.first().copied().map(Relief::Granted))
            .or(refused.map(Relief::Refused))
            .unwrap_or(Relief::NotNeeded)
    }
}
