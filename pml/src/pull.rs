//! Long messages that the receiver copies out of the sender's buffer, where a transport can.
//!
//! An offer then says where its bytes are. They stay there until the offer is answered, so a
//! receiver that has copied them accepts nothing more, and one that was refused accepts them all.

use std::num::NonZero;

use base::Process;
use btl::{Limits, Transport};

use crate::peer::Peer;
use crate::request::{Phase, Request, Requests};
use crate::wire::Header;
use crate::{Pml, RequestId};

/// In the sender's memory.
pub type Address = NonZero<usize>;

#[derive(Clone, Copy)]
pub struct Pull {
    send: RequestId,
    receive: RequestId,
    address: Address,
}

impl Pull {
    fn answer(self, len: usize) -> Header {
        Header::Accept { send: self.send, receive: self.receive, len, direct: true }
    }

    fn give_up(self, request: &mut Request) -> Header {
        (request.phase, request.done) = (Phase::Receiving, 0);
        self.answer(request.len)
    }
}

/// The payload of a send's offer, if it is to have one.
pub fn invitation(send: &Request, limits: Limits) -> Option<[u8; 8]> {
    let start =
        send.buffer.as_contiguous().filter(|_| limits.can_pull && send.len > limits.eager_bytes)?;
    Some((start.expose_provenance() as u64).to_le_bytes())
}

pub fn address_in(payload: &[u8]) -> Option<Address> {
    NonZero::new(u64::from_le_bytes(payload.try_into().ok()?) as usize)
}

impl Pml {
    /// Whether progress has something to do that no transport would wake this process for.
    pub fn has_pulls(&self) -> bool {
        let mut backlogged = self.peers.listed.iter().filter_map(|&peer| self.peers.get(peer));
        backlogged.any(|peer| !(peer.possible_pulls.is_empty() && peer.pulls.is_empty()))
    }

    /// A call that only starts a receive pulls nothing, or it would hold up the sends that follow.
    #[inline]
    pub fn hold_pulls(&mut self, are_held: bool) {
        self.are_pulls_held = are_held;
    }

    /// For a contiguous receive that has matched, and has room for something.
    pub(crate) fn consider_pull(
        &mut self,
        receive: RequestId,
        (from, send): (Process, RequestId),
        address: Address,
    ) {
        self.requests[receive].phase = Phase::Pulling;
        self.peers.backlog(from).possible_pulls.push(Pull { send, receive, address });
    }
}

impl Peer {
    /// Lets the transport choose the way of each offer that has matched.
    pub fn choose_pulls(
        &mut self,
        net: &mut impl Transport,
        from: Process,
        requests: &mut Requests,
    ) {
        for pull in self.possible_pulls.drain(..) {
            let request = &mut requests[pull.receive];
            if self.limits.is_some_and(|limits| limits.can_pull && request.len > limits.eager_bytes)
                && net.prefers_pull(from, request.len)
            {
                self.pulls.push_back(pull);
            } else {
                self.control.push_back(pull.give_up(request));
            }
        }
    }

    /// Copies the next piece of the oldest, and says whether there was one.
    pub fn pull(
        &mut self,
        net: &mut impl Transport,
        from: Process,
        requests: &mut Requests,
    ) -> bool {
        let Some(&pull) = self.pulls.front() else { return false };
        let request = &mut requests[pull.receive];
        let start = request.buffer.as_contiguous().expect("it was when it matched");
        // SAFETY: a `Buffer` is valid until its request completes, and has room for what travels.
        let into = unsafe { std::slice::from_raw_parts_mut(start, request.len) };
        let message = btl::Pull { address: pull.address.get(), into, done: request.done };
        let answer = match net.pull(from, message).inspect(|&done| request.done = done) {
            None => pull.give_up(request),
            Some(done) if done < request.len => return true,
            Some(_) => {
                requests.complete(pull.receive);
                pull.answer(0)
            }
        };
        self.control.push_back(answer);
        self.pulls.pop_front();
        true
    }
}
