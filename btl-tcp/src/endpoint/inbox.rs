//! Turns one peer's byte stream back into frames and direct transfers.
//!
//! The buffer has a fixed size, so no length from the wire decides an allocation.

use std::io;

use base::Process;
use btl::{Flow, KINDS, Sink};

use super::wire::{self, Announcement, HEADER_BYTES, LIMITS, MARGIN_BYTES, STRIDE_BYTES};
use crate::socket::Socket;

const LONGEST_FRAME_BYTES: usize = HEADER_BYTES + LIMITS.frame_bytes;

/// The part of a direct transfer that is still to come.
struct Landing {
    target: u32,
    place: *mut u8,
    len: usize,
}

pub struct Inbox {
    /// What has been read and not delivered is at `start..end`, which is empty during a landing.
    bytes: Box<[u8]>,
    start: usize,
    end: usize,
    landing: Option<Landing>,
    /// The sink asked for a pause, so there may be frames to deliver without reading.
    pub paused: bool,
    pub heard_goodbye: bool,
}

impl Inbox {
    pub fn new() -> Self {
        let bytes = vec![0; 2 * LONGEST_FRAME_BYTES].into();
        Self { bytes, start: 0, end: 0, landing: None, paused: false, heard_goodbye: false }
    }

    /// How much of a direct transfer is still to come.
    #[inline]
    pub fn awaited_bytes(&self) -> usize {
        self.landing.as_ref().map_or(0, |landing| landing.len)
    }

    /// Makes at most one system call, delivers what is whole, and says whether anything moved.
    #[inline]
    pub fn read(
        &mut self,
        socket: &Socket,
        from: Process,
        sink: &mut impl Sink,
    ) -> io::Result<bool> {
        if self.heard_goodbye {
            return Ok(false);
        }
        if let Some(landing) = &self.landing {
            // SAFETY: the sink keeps the place valid until it hears `landed` or `lost`.
            let count =
                unsafe { socket.receive_raw(landing.place, landing.len.min(STRIDE_BYTES)) }?;
            self.land(count, from, sink);
            return Ok(count > 0);
        }
        if !std::mem::take(&mut self.paused) {
            // What is left is less than a frame, and its rest must fit behind it.
            if self.start == self.end || self.start > LONGEST_FRAME_BYTES {
                self.bytes.copy_within(self.start..self.end, MARGIN_BYTES);
                (self.start, self.end) = (MARGIN_BYTES, MARGIN_BYTES + self.end - self.start);
            }
            match socket.receive(&mut self.bytes[self.end..])? {
                0 => return Ok(false),
                count => self.end += count,
            }
        }
        self.deliver(from, sink)?;
        Ok(true)
    }

    fn deliver(&mut self, from: Process, sink: &mut impl Sink) -> io::Result<()> {
        while let Some((kind, len)) = wire::parse_header(&self.bytes[self.start..self.end]) {
            if len > LIMITS.frame_bytes {
                let most = LIMITS.frame_bytes;
                return Err(nonsense(format!("a frame of {len} bytes, where {most} is the most")));
            }
            let Some(body) = self.bytes[self.start + HEADER_BYTES..self.end].get(..len) else {
                break;
            };
            self.start += HEADER_BYTES + len;
            if kind < KINDS {
                if sink.frame(from, kind, body) == Flow::Pause {
                    self.paused = self.start < self.end;
                    break;
                }
            } else if kind == wire::GOODBYE {
                self.heard_goodbye = true;
                break;
            } else if kind == wire::DIRECT
                && let Some(announcement) = Announcement::parse(body)
            {
                self.begin_landing(announcement, from, sink)?;
            } else if kind != wire::PADDING {
                return Err(nonsense(format!("a frame of kind {kind} and {len} bytes")));
            }
        }
        Ok(())
    }

    fn begin_landing(
        &mut self,
        Announcement { target, len }: Announcement,
        from: Process,
        sink: &mut impl Sink,
    ) -> io::Result<()> {
        let place = sink.landing(from, target, len);
        let place = place.ok_or_else(|| nonsense(format!("{len} bytes that nobody asked for")))?;
        let count = len.min(self.end - self.start);
        // SAFETY: the sink gave `len` bytes, and they are not this buffer's.
        unsafe { place.copy_from_nonoverlapping(self.bytes[self.start..].as_ptr(), count) };
        self.start += count;
        self.landing = Some(Landing { target, place, len });
        self.land(count, from, sink);
        Ok(())
    }

    /// Takes note that `count` more bytes of the transfer are in place.
    fn land(&mut self, count: usize, from: Process, sink: &mut impl Sink) {
        let whole = self.landing.take_if(|landing| {
            landing.place = landing.place.wrapping_add(count);
            landing.len -= count;
            landing.len == 0
        });
        if let Some(landing) = whole {
            sink.landed(from, landing.target);
        }
    }
}

#[cold]
fn nonsense(what: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("it sent {what}"))
}

#[cfg(test)]
mod tests {
    use btl::conformance::Ledger;

    use super::*;

    fn complaint(stream: &[u8]) -> String {
        let mut inbox = Inbox::new();
        inbox.bytes[..stream.len()].copy_from_slice(stream);
        inbox.end = stream.len();
        inbox.deliver(Process(0), &mut Ledger::new(Process(1), 2)).unwrap_err().to_string()
    }

    #[test]
    fn a_frame_that_is_too_long_is_refused_by_its_header_alone() {
        let complaint = complaint(&wire::header(0, LIMITS.frame_bytes + 1));
        assert_eq!(complaint, "it sent a frame of 66561 bytes, where 66560 is the most");
    }

    #[test]
    fn an_unknown_kind_or_a_short_announcement_is_refused() {
        assert_eq!(complaint(&wire::header(200, 0)), "it sent a frame of kind 200 and 0 bytes");
        assert!(complaint(&wire::header(wire::DIRECT, 0)).ends_with("kind 128 and 0 bytes"));
    }
}
