//! A blocking receive that takes the next message as it arrives, with no request and no queue.
//!
//! That is right only while nothing else is pending and nothing in its context is unexpected. So the first
//! arrival ends the attempt: any that is not the wanted one goes the ordinary way.

use base::{Error, Process};
use btl::{Flow, Sink, Transport};
use datatype::Plain;

use crate::arrive::Arrivals;
use crate::{Envelope, Pattern, Pml, wire};

struct Catcher<'a> {
    pml: &'a mut Pml,
    pattern: Pattern,
    into: Plain,
    is_over: bool,
    caught: Option<(Envelope, usize)>,
}

impl Catcher<'_> {
    fn give_up(&mut self) -> Arrivals<'_> {
        self.is_over = true;
        Arrivals(self.pml)
    }

    #[inline(never)]
    fn pass_on(&mut self, from: Process, kind: u8, bytes: &[u8]) -> Flow {
        self.give_up().frame(from, kind, bytes);
        // The receive is about to be posted, and what follows may be for it.
        Flow::Pause
    }
}

// SAFETY: landings are those of `Arrivals`.
unsafe impl Sink for Catcher<'_> {
    #[inline(always)]
    fn frame(&mut self, from: Process, kind: u8, bytes: &[u8]) -> Flow {
        if !self.is_over
            && let Some((envelope, payload)) = wire::read_eager(kind, bytes)
            && self.pattern.matches(&envelope)
            && self.into.unpack_if_room(payload)
        {
            (self.is_over, self.caught) = (true, Some((envelope, payload.len())));
            self.pml.earn_back(from, payload.len());
            return Flow::Pause;
        }
        self.pass_on(from, kind, bytes)
    }

    fn landing(&mut self, from: Process, target: u32, len: usize) -> Option<*mut u8> {
        self.give_up().landing(from, target, len)
    }

    unsafe fn store(&mut self, from: Process, target: u32, place: *mut u8, bytes: &[u8]) {
        // SAFETY: the caller's promise.
        unsafe { self.give_up().store(from, target, place, bytes) };
    }

    fn landed(&mut self, from: Process, target: u32) {
        self.give_up().landed(from, target);
    }

    fn sent(&mut self, to: Process, source: u32) {
        self.give_up().sent(to, source);
    }

    fn lost(&mut self, peer: Process, cause: Error) {
        self.give_up().lost(peer, cause);
    }
}

impl Pml {
    /// Polls at most `polls` times for a short message, and gives its envelope and length.
    /// `None` means that nothing was received, and that the receive should be made in full.
    #[inline(always)]
    pub fn catch(
        &mut self,
        net: &mut impl Transport,
        pattern: Pattern,
        into: Plain,
        polls: u32,
    ) -> Option<(Envelope, usize)> {
        // A longer message would be kept first, and copied twice.
        if into.size() >= btl::LONG_BYTES
            || self.has_work()
            || !self.unexpected.has_none_in(pattern.context())
        {
            return None;
        }
        if self.is_revoked(pattern.0.context) {
            return None;
        }
        let mut catcher = Catcher { pml: self, pattern, into, is_over: false, caught: None };
        for _ in 0..polls {
            net.poll(&mut catcher);
            if catcher.is_over {
                break;
            }
            std::hint::spin_loop();
        }
        let caught = catcher.caught;
        self.push(net);
        caught
    }
}
