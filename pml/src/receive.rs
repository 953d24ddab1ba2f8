//! Receiving and probing: the caller's side of matching.

use base::Process;
use btl::Transport;
use datatype::Buffer;

use crate::pull::Address;
use crate::request::{Owner, Phase, Request};
use crate::wire::Header;
use crate::{Envelope, Pattern, Pml, RequestId, Status};

/// Up to this many bytes, an unexpected message is kept with no allocation.
pub const SMALL_BYTES: usize = 40;

/// A message that no receive has matched yet.
pub struct Message {
    pub from: Process,
    pub len: usize,
    pub data: Data,
    /// The sender's request, if that waits to be accepted.
    pub send: Option<RequestId>,
}

pub enum Data {
    Small([u8; SMALL_BYTES]),
    /// In a request that the message owns. Some may be yet to come.
    Stashed(RequestId),
    /// Still with the sender.
    Remote {
        starved: bool,
        address: Option<Address>,
    },
}

/// A message that a matched probe has claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageId(pub u32);

fn status_of(envelope: &Envelope, message: &Message) -> Status {
    Status { envelope: *envelope, len: message.len, cancelled: false, error: None }
}

impl Pml {
    /// Starts a receive. `from` is the process of the pattern's source, if it names one.
    #[inline(always)]
    pub fn receive(
        &mut self,
        net: &mut impl Transport,
        from: Option<Process>,
        pattern: Pattern,
        into: Buffer,
    ) -> RequestId {
        if self.unexpected.has_none_in(pattern.context()) {
            self.post(from, pattern, into)
        } else {
            self.match_or_post(net, from, pattern, into)
        }
    }

    #[inline(always)]
    fn post(&mut self, from: Option<Process>, pattern: Pattern, into: Buffer) -> RequestId {
        let id = self.requests.start_with(
            #[inline(always)]
            |id| Request::new(Phase::Posted(self.posted.push(pattern, id)), from, pattern.0, into),
        );
        self.fail_if_doomed(id);
        id
    }

    #[inline(never)]
    fn match_or_post(
        &mut self,
        net: &mut impl Transport,
        from: Option<Process>,
        pattern: Pattern,
        into: Buffer,
    ) -> RequestId {
        if self.is_revoked(pattern.0.context) {
            return self.post(from, pattern, into);
        }
        match self.unexpected.take(&pattern) {
            Some((envelope, message)) => {
                self.flow.note_matched(&message);
                self.deliver(net, envelope, message, into)
            }
            None => self.post(from, pattern, into),
        }
    }

    /// Describes the message that a receive with this pattern would get.
    pub fn probe(&mut self, pattern: Pattern) -> Option<Status> {
        self.unexpected.peek(&pattern).map(|(envelope, message)| status_of(envelope, message))
    }

    /// Like [`probe`](Self::probe), but only [`receive_claimed`](Self::receive_claimed) can then
    /// get the message.
    pub fn claim(&mut self, pattern: Pattern) -> Option<(MessageId, Status)> {
        let (envelope, message) = self.unexpected.take(&pattern)?;
        self.flow.note_matched(&message);
        let status = status_of(&envelope, &message);
        Some((MessageId(self.claimed.insert((envelope, message))), status))
    }

    /// The envelope of a claimed message, or `None` if `id` names none.
    pub fn claimed(&self, id: MessageId) -> Option<Envelope> {
        self.claimed.get(id.0).map(|(envelope, _)| *envelope)
    }

    pub fn receive_claimed(
        &mut self,
        net: &mut impl Transport,
        id: MessageId,
        into: Buffer,
    ) -> RequestId {
        let (envelope, message) = self.claimed.remove(id.0);
        self.deliver(net, envelope, message, into)
    }

    #[inline(always)]
    fn deliver(
        &mut self,
        net: &mut impl Transport,
        envelope: Envelope,
        message: Message,
        into: Buffer,
    ) -> RequestId {
        let Message { from, len, data, send } = message;
        let mut start = |into| {
            let id =
                self.requests.start(Request::new(Phase::Receiving, Some(from), envelope, into));
            self.requests[id].matched(from, envelope, len);
            id
        };
        let id = match data {
            Data::Small(bytes) => {
                let id = start(into);
                self.requests.fill(id, &bytes[..len]);
                self.consumed(from, len, send);
                id
            }
            Data::Stashed(id) => {
                self.adopt(id, into);
                self.consumed(from, len, send);
                id
            }
            Data::Remote { address, .. } => {
                let id = start(into);
                // Even in a revoked context its sender must be answered.
                if let Some(cause) = self.loss(from).cloned() {
                    self.requests.fail(id, cause);
                } else {
                    self.accept(id, from, send.expect("an offer names its send"), address);
                }
                id
            }
        };
        self.push_to(net, from);
        id
    }

    /// Makes a message's request the caller's. What has yet to come goes straight to `into`.
    fn adopt(&mut self, id: RequestId, into: Buffer) {
        let request = &mut self.requests[id];
        let stash = std::mem::take(&mut request.extra.get_or_insert_default().stash);
        into.unpack(0, &stash[..stash.len().min(into.len())]);
        (request.owner, request.buffer) = (Owner::Caller, into);
        if request.len > request.buffer.len() {
            request.truncated();
        }
    }

    /// Settles with the sender of an eager message that has been matched.
    #[inline(always)]
    pub(crate) fn consumed(&mut self, from: Process, len: usize, send: Option<RequestId>) {
        if let Some(send) = send {
            self.peers
                .tell(from, Header::Accept { send, receive: RequestId(0), len: 0, direct: false });
        }
        self.earn_back(from, len);
    }

    /// Asks for as much of an offered message as the matched receive `id` has room for.
    pub(crate) fn accept(
        &mut self,
        id: RequestId,
        from: Process,
        send: RequestId,
        address: Option<Address>,
    ) {
        let request = &mut self.requests[id];
        request.len = request.len.min(request.buffer.len());
        let (len, direct) = (request.len, request.buffer.as_contiguous().is_some());
        if let Some(address) = address.filter(|_| direct && len != 0) {
            return self.consider_pull(id, (from, send), address);
        }
        self.peers.tell(from, Header::Accept { send, receive: id, len, direct });
        if len == 0 {
            self.requests.complete(id);
        }
    }

    /// Takes a request out of the posted queue, and says whether it was there.
    pub(crate) fn withdraw(&mut self, id: RequestId) -> bool {
        let Request { phase: Phase::Posted(ticket), envelope, .. } = self.requests[id] else {
            return false;
        };
        self.posted.withdraw(&Pattern(envelope), ticket);
        true
    }
}
