//! The transport's data path: a ring to and from each neighbour in use.

use std::os::fd::{AsFd, BorrowedFd};

use base::barrier::Barrier;
use base::{Process, Result};
use btl::{Cards, Endpoint, Flow, Job, Limits, Post, Sink, Transport};

use crate::doorbell::Doorbell;
use crate::ring::{Receiver, Sender};
use crate::segment::{Mapping, Segment};
use crate::sleep::Sleeper;

/// One ring may deliver this many frames before the others get their turn.
const BATCH: usize = 256;

struct Outgoing {
    sender: Sender,
    member: usize,
    /// Whether the last post was refused.
    blocked: bool,
    _mapping: Mapping,
}

struct Incoming {
    receiver: Receiver,
    from: Process,
    member: usize,
    _mapping: Mapping,
}

/// What it takes to tell a neighbour that there is news.
struct Neighbourhood {
    segment: Segment,
    doorbell: Doorbell,
    barrier: Barrier,
    wake_ups: u64,
}

impl Neighbourhood {
    #[inline(always)]
    fn notify(&mut self, member: usize, concerned: impl FnOnce() -> bool) {
        if !self.segment.member(member).state.will_look(self.barrier) {
            self.wake_if_asleep(member, concerned);
        }
    }

    #[inline(never)]
    fn wake_if_asleep(&mut self, member: usize, concerned: impl FnOnce() -> bool) {
        let member = self.segment.member(member);
        if member.state.claim(concerned)
            && let Some(address) = member.address()
        {
            self.doorbell.ring(&address);
            self.wake_ups += 1;
        }
    }
}

pub struct SmEndpoint {
    /// Indexed by a process's distance from the first neighbour.
    outgoing: Vec<Option<Box<Outgoing>>>,
    first: Process,
    incoming: Vec<Incoming>,
    /// The count of callers when they were last taken.
    callers_seen: u32,
    host: Neighbourhood,
    sleeper: Sleeper,
    me: usize,
    neighbours: Vec<Process>,
    /// Members whose rings say that this rank wants room.
    asked_for_room: Vec<usize>,
}

impl SmEndpoint {
    pub(crate) fn new(segment: Segment, doorbell: Doorbell, barrier: Barrier, job: Job) -> Self {
        Self {
            outgoing: Vec::new(),
            first: job.neighbours[0],
            incoming: Vec::new(),
            callers_seen: 0,
            host: Neighbourhood { segment, doorbell, barrier, wake_ups: 0 },
            sleeper: Sleeper::new(barrier),
            me: job.neighbours.partition_point(|&peer| peer < job.me),
            neighbours: job.neighbours.to_vec(),
            asked_for_room: Vec::new(),
        }
    }

    #[inline(always)]
    fn has_new_callers(&self) -> bool {
        self.host.segment.member(self.me).caller_count() != self.callers_seen
    }

    #[cold]
    fn admit_callers(&mut self, sink: &mut impl Sink) {
        self.callers_seen = self.host.segment.member(self.me).caller_count();
        for member in self.host.segment.take_callers(self.me) {
            let from = self.neighbours[member];
            match self.host.segment.map_ring(member, self.me) {
                Ok((ring, _mapping)) => {
                    self.incoming.push(Incoming {
                        receiver: Receiver::new(ring),
                        from,
                        member,
                        _mapping,
                    });
                }
                Err(cause) => sink.lost(from, cause),
            }
        }
    }
}

impl Transport for SmEndpoint {
    fn limits(&mut self, _: Process) -> Limits {
        let frame_bytes = self.host.segment.geometry().frame_bytes();
        Limits { frame_bytes, eager_bytes: 64 << 10, direct: false }
    }

    #[inline(always)]
    fn send(&mut self, to: Process, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> Post {
        let out = self.outgoing[(to.0 - self.first.0) as usize].as_mut().expect("a reached peer");
        out.blocked = !out.sender.push(kind, len, fill);
        if out.blocked {
            return Post::Retry;
        }
        self.host.notify(out.member, || true);
        Post::Done
    }

    #[inline(always)]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let mut moved = self.has_new_callers();
        if moved {
            self.admit_callers(sink);
        }
        for Incoming { receiver, from, member, .. } in &mut self.incoming {
            for _ in 0..BATCH {
                let Some(flow) = receiver.pop(|kind, bytes| sink.frame(*from, kind, bytes)) else {
                    break;
                };
                moved = true;
                self.host.notify(*member, || receiver.sender_wants_room());
                if flow == Flow::Pause {
                    break;
                }
            }
        }
        if moved {
            self.sleeper.note_busy_poll(&self.host.segment.member(self.me).state);
        }
        moved
    }
}

impl Endpoint for SmEndpoint {
    fn reach(&mut self, peer: Process, _: &dyn Cards) -> Result<bool> {
        let segment = &self.host.segment;
        let member = self.neighbours.binary_search(&peer).ok();
        let Some(member) = member.filter(|&member| segment.member(member).address().is_some())
        else {
            return Ok(false);
        };
        let (ring, _mapping) = segment.map_ring(self.me, member)?;
        segment.announce(self.me, member);
        let index = (peer.0 - self.first.0) as usize;
        if self.outgoing.len() <= index {
            self.outgoing.resize_with(index + 1, || None);
        }
        let sender = Sender::new(ring);
        self.outgoing[index] =
            Some(Box::new(Outgoing { sender, member, blocked: false, _mapping }));
        Ok(true)
    }

    fn arm(&mut self) -> bool {
        for (index, out) in self.outgoing.iter().enumerate() {
            if let Some(out) = out.as_ref().filter(|out| out.blocked) {
                out.sender.set_wants_room(true);
                self.asked_for_room.push(index);
            }
        }
        let mut quiet = self.sleeper.lie_down(&self.host.segment.member(self.me).state);
        for out in self.outgoing.iter_mut().flatten().filter(|out| out.blocked) {
            quiet &= !out.sender.refresh();
        }
        quiet
            && !self.has_new_callers()
            && !self.incoming.iter().any(|ring| ring.receiver.is_ready())
    }

    fn disarm(&mut self) {
        self.sleeper.get_up(&self.host.segment.member(self.me).state);
        for index in self.asked_for_room.drain(..) {
            if let Some(out) = &self.outgoing[index] {
                out.sender.set_wants_room(false);
            }
        }
        self.host.doorbell.silence();
    }

    fn wake_fd(&self) -> BorrowedFd<'_> {
        self.host.doorbell.as_fd()
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let rings = self.incoming.len() + self.outgoing.iter().flatten().count();
        vec![("rings", rings as u64), ("wake-ups sent", self.host.wake_ups)]
    }
}
