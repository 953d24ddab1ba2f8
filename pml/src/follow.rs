//! A blocking receive that follows an eager message piece by piece, and polls only its sender.
//!
//! Like an express one it needs no request, unless its patience ends first.

use base::Process;
use btl::{Express, Transport};
use datatype::Plain;

use crate::arrive::MOST_EAGER_BYTES;
use crate::request::{Phase, Request};
use crate::wire::Header;
use crate::{Envelope, Pattern, Pml, RequestId};

pub enum Followed {
    /// The message's envelope and length.
    Whole(Envelope, usize),
    /// A receive to which the rest will go.
    Begun(RequestId),
}

impl Pml {
    /// Receives the message that the next frame of `from` opens, if that is eager, matches and fits.
    /// `wait` pauses, and says whether to look again.
    ///
    /// # Safety
    /// As for [`express_send`](Self::express_send).
    #[inline(always)]
    pub unsafe fn follow(
        &mut self,
        net: &mut (impl Express + Transport),
        from: Process,
        pattern: Pattern,
        into: Plain,
        mut wait: impl FnMut() -> bool,
    ) -> Option<Followed> {
        self.may_receive_at_once(pattern).then_some(())?;
        let lane = self.peers.get(from).filter(|peer| peer.assembling.is_none())?.lane?;
        let open = |kind, bytes: &[u8]| {
            let (envelope, len, payload) = match Header::read(kind, bytes)? {
                (Header::Eager { envelope }, payload) => (envelope, payload.len(), payload),
                (Header::First { envelope, len }, payload) if payload.len() < len => {
                    (envelope, len, payload)
                }
                _ => return None,
            };
            let is_it = pattern.matches(&envelope) && len <= into.size().min(MOST_EAGER_BYTES);
            (is_it && into.unpack_if_room(payload)).then_some((envelope, len, payload.len()))
        };
        // SAFETY: the caller's promise, and no peer has been lost.
        let (envelope, len, mut done) = unsafe { net.take(lane, &mut wait, open) }?;
        while done < len {
            let more = |kind, bytes: &[u8]| {
                let is_next = kind == Header::More {}.kind();
                (is_next && into.slice(done, len - done).unpack_if_room(bytes))
                    .then_some(bytes.len())
            };
            // SAFETY: as above.
            let Some(more) = (unsafe { net.take(lane, &mut wait, more) }) else { break };
            done += more;
        }
        self.earn_back(from, len);
        self.push(net);
        if done == len {
            return Some(Followed::Whole(envelope, len));
        }
        let request = Request::new(Phase::Receiving, Some(from), envelope, into.into());
        let id = self.requests.start(Request { len, done, ..request });
        self.peers.entry(from).assembling = Some(id);
        Some(Followed::Begun(id))
    }
}
