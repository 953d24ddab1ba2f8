//! The transport from a process to itself.

use std::collections::VecDeque;

use base::{Process, error};

use crate::{Direct, Limits, Post, Sink, Transport};

/// How much may wait between two polls.
const QUEUE_BYTES: usize = 256 << 10;

enum Item {
    Frame { kind: u8, len: usize },
    Direct(Direct),
}

pub struct Loopback {
    me: Process,
    items: VecDeque<Item>,
    /// The bytes of the queued frames, end to end.
    bytes: Vec<u8>,
}

// SAFETY: the only pointers are those of direct transfers, which belong to no thread.
unsafe impl Send for Loopback {}

impl Loopback {
    pub fn new(me: Process) -> Self {
        Self { me, items: VecDeque::new(), bytes: Vec::new() }
    }

    #[inline(never)]
    fn deliver(&mut self, sink: &mut impl Sink) {
        let mut rest = self.bytes.as_slice();
        while let Some(item) = self.items.pop_front() {
            match item {
                Item::Frame { kind, len } => {
                    sink.frame(self.me, kind, &rest[..len]);
                    rest = &rest[len..];
                }
                Item::Direct(transfer) => {
                    let Some(place) = sink.landing(self.me, transfer.target, transfer.len) else {
                        self.items.clear();
                        sink.lost(self.me, error!(Intern, "a transfer to self was not expected"));
                        break;
                    };
                    // SAFETY: `send_direct`'s caller vouches for the source and the sink for the
                    // target. An erroneous program may make them overlap, which `copy` allows.
                    unsafe { std::ptr::copy(transfer.data, place, transfer.len) };
                    sink.landed(self.me, transfer.target);
                    sink.sent(self.me, transfer.source);
                }
            }
        }
        self.bytes.clear();
    }
}

impl Transport for Loopback {
    fn limits(&mut self, _: Process) -> Limits {
        Limits {
            frame_bytes: 16 << 10,
            eager_bytes: 64 << 10,
            direct: true,
            pieces: None,
            can_pull: false,
        }
    }

    #[inline(never)]
    fn send(&mut self, _: Process, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> Post {
        let start = self.bytes.len();
        if start + self.items.len() * size_of::<Item>() > QUEUE_BYTES {
            return Post::Retry;
        }
        self.bytes.resize(start + len, 0);
        fill(&mut self.bytes[start..]);
        self.items.push_back(Item::Frame { kind, len });
        Post::Done
    }

    unsafe fn send_direct(&mut self, _: Process, transfer: Direct) -> Post {
        self.items.push_back(Item::Direct(transfer));
        Post::Done
    }

    #[inline]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let waiting = self.has_unsent();
        if waiting {
            self.deliver(sink);
        }
        waiting
    }

    #[inline]
    fn has_unsent(&self) -> bool {
        !self.items.is_empty()
    }
}
