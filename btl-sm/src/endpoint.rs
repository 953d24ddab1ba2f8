//! The transport's data path: a channel with each neighbour in use.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use base::barrier::Barrier;
use base::copier::Copier;
use base::{Process, Result, cache, error};
use btl::{
    Cards, Endpoint, Express, Flow, Job, Lane, Limits, Patience, Payload, Post, Sink, Transport,
};

use crate::attach::{self, Attach};
use crate::cells::Fit;
use crate::channel::Channel;
use crate::doorbell::Doorbell;
use crate::pinned::Pinned;
use crate::ring::INLINE_BYTES;
use crate::segment::{Mapping, Segment};
use crate::sleep::{Sleeper, Watch};

/// One channel may deliver this many frames before the others get their turn.
const BATCH: usize = 256;
/// If no run follows one of the first so many, the sink is not taking any.
const RUN_TRIES: usize = 4;
/// A fence waits for all the stores before it, so after a long frame it costs as much as so many.
const LONG_FRAME: u32 = 16;

struct Link {
    channel: Channel,
    peer: Process,
    member: usize,
    state: Watch,
    /// Whether the last post was refused.
    blocked: bool,
    copier: Copier,
    source: Box<attach::Source>,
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
    fn notify(
        &mut self,
        member: impl FnOnce() -> usize,
        state: &Watch,
        concerned: impl FnOnce() -> bool,
    ) {
        if !state.will_look() {
            self.wake_if_asleep(member(), concerned);
        }
    }

    #[cold]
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
    links: Vec<Pinned<Link>>,
    /// Where in `links` a process is, by its distance from the first neighbour.
    places: Vec<u32>,
    first: Process,
    /// The count of callers when they were last taken.
    callers_seen: u32,
    host: Neighbourhood,
    sleeper: Sleeper,
    me: usize,
    neighbours: Vec<Process>,
    /// The links whose peers have been told that this rank wants room.
    asked_for_room: Vec<usize>,
    /// The members whose end a patrol looks for.
    watched: Vec<usize>,
    /// Where scattered data is packed on its way past the caches.
    staging: Vec<u8>,
    attach: Attach,
}

const NOWHERE: u32 = u32::MAX;
const ABANDONED: u32 = NOWHERE - 1;

/// More than any ring holds, so that a peer that still sends cannot prolong its last words.
const LAST_FRAMES: usize = 1 << 20;

impl SmEndpoint {
    pub(crate) fn new(segment: Segment, doorbell: Doorbell, barrier: Barrier, job: Job) -> Self {
        let me = job.neighbours.partition_point(|&peer| peer < job.me);
        let random = u128::from_ne_bytes(doorbell.address().name) as u64;
        Self {
            attach: Attach::new(job.settings.attach, &segment.member(me).owner, random),
            links: Vec::new(),
            places: Vec::new(),
            first: job.neighbours[0],
            callers_seen: 0,
            host: Neighbourhood { segment, doorbell, barrier, wake_ups: 0 },
            sleeper: Sleeper::new(barrier),
            me,
            neighbours: job.neighbours.to_vec(),
            asked_for_room: Vec::new(),
            watched: Vec::new(),
            staging: Vec::new(),
        }
    }

    #[inline(always)]
    fn place(&self, peer: Process) -> usize {
        self.places[(peer.0 - self.first.0) as usize] as usize
    }

    #[inline(always)]
    fn note_busy(&mut self, frames: u32) {
        self.sleeper.note_busy(frames, || &self.host.segment.member(self.me).state);
    }

    fn place_mut(&mut self, neighbour: Process) -> &mut u32 {
        let index = (neighbour.0 - self.first.0) as usize;
        self.places.resize(self.places.len().max(index + 1), NOWHERE);
        &mut self.places[index]
    }

    /// Makes the link with `member` unless there is one, and says whether it did.
    fn link(&mut self, member: usize) -> Result<bool> {
        let peer = self.neighbours[member];
        if *self.place_mut(peer) != NOWHERE {
            return Ok(false);
        }
        let (channel, _mapping) = self.host.segment.map_channel(self.me, member)?;
        *self.place_mut(peer) = self.links.len() as u32;
        // SAFETY: the segment lives as long as the links.
        let state =
            unsafe { Watch::new(&self.host.segment.member(member).state, self.host.barrier) };
        let (copier, source) = Default::default();
        let link = Link { channel, peer, member, state, blocked: false, copier, source, _mapping };
        self.links.push(Pinned::new(link));
        Ok(true)
    }

    #[inline(always)]
    fn has_new_callers(&self) -> bool {
        self.host.segment.member(self.me).caller_count() != self.callers_seen
    }

    #[cold]
    fn admit_callers(&mut self, sink: &mut impl Sink) {
        self.callers_seen = self.host.segment.member(self.me).caller_count();
        for member in self.host.segment.take_callers(self.me) {
            if let Err(cause) = self.link(member) {
                sink.lost(self.neighbours[member], cause);
            }
        }
    }
}

impl Link {
    #[inline(always)]
    fn posted(&mut self, is_taken: bool, host: &mut Neighbourhood) -> Post {
        self.blocked = !is_taken;
        if self.blocked {
            return Post::Retry;
        }
        host.notify(|| self.member, &self.state, || true);
        Post::Done
    }
}

/// Writes `header`, and gives the rest.
#[inline(always)]
fn after_header<'a>(frame: &'a mut [u8], header: &[u8]) -> &'a mut [u8] {
    let (front, rest) = frame.split_at_mut(header.len());
    if !header.is_empty() {
        front.copy_from_slice(header);
    }
    rest
}

/// For lines that the peer may still have.
#[inline(never)]
fn copy_past_or_through(
    copier: &mut Copier,
    staging: &mut Vec<u8>,
    out: &mut [u8],
    payload: &Payload,
) {
    match payload {
        // A short one would time only the clock.
        _ if payload.size() < btl::LONG_BYTES || copier.skip_if_plain() => payload.write(out),
        Payload::Bytes(bytes) => copier.copy(out, bytes),
        Payload::Packed(len, pack) => {
            staging.resize(staging.len().max(*len), 0);
            pack(&mut staging[..*len]);
            copier.copy(out, &staging[..*len]);
        }
    }
}

impl Transport for SmEndpoint {
    fn limits(&mut self, _: Process) -> Limits {
        let geometry = self.host.segment.geometry();
        Limits {
            frame_bytes: geometry.frame_bytes(),
            eager_bytes: 64 << 10,
            direct: false,
            pieces: Some(geometry.pieces()),
            can_pull: self.attach.is_allowed(),
        }
    }

    fn lane(&mut self, peer: Process) -> Option<Lane> {
        self.links.get(self.place(peer)).map(|link| Lane(link.address().cast()))
    }

    #[inline(always)]
    fn send(&mut self, to: Process, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> Post {
        let place = self.place(to);
        let link = &mut *self.links[place];
        let is_taken = link.channel.push(kind, len, Fit::default(), fill);
        link.posted(is_taken, &mut self.host)
    }

    fn send_long(
        &mut self,
        to: Process,
        kind: u8,
        header: &[u8],
        payload: &Payload,
        is_continued: bool,
    ) -> Post {
        let place = self.place(to);
        let link = &mut *self.links[place];
        let (fit, len) = (Fit::after(header, is_continued), header.len() + payload.size());
        let is_taken = if len > INLINE_BYTES && link.channel.has_cell_for(len) {
            link.channel.push_to_cells(
                kind,
                len,
                fit,
                #[inline(always)]
                |out| payload.write(after_header(out, header)),
            )
        } else {
            let fill = |out: &mut [u8]| {
                copy_past_or_through(
                    &mut link.copier,
                    &mut self.staging,
                    after_header(out, header),
                    payload,
                )
            };
            link.channel.push(kind, len, fit, fill)
        };
        let post = link.posted(is_taken, &mut self.host);
        self.note_busy(u32::from(is_taken) * LONG_FRAME);
        post
    }

    fn prefers_pull(&mut self, from: Process, len: usize) -> bool {
        let place = self.place(from);
        self.links
            .get_mut(place)
            .is_some_and(|link| self.attach.prefers_pull(&mut link.source, len))
    }

    fn pull(&mut self, from: Process, message: btl::Pull) -> Option<usize> {
        let place = self.place(from);
        let link = self.links.get_mut(place)?;
        let owner = &self.host.segment.member(link.member).owner;
        self.attach.pull(&mut link.source, owner, message)
    }

    #[inline(always)]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        let mut frames = u32::from(self.has_new_callers());
        if frames != 0 {
            self.admit_callers(sink);
        }
        for link in &mut self.links {
            let Link { channel, peer, member, state, source, .. } = &mut **link;
            let (peer, mut long_bytes) = (*peer, 0);
            for turn in 0..BATCH {
                let flow = channel.pop(
                    #[inline(always)]
                    |kind, bytes| {
                        frames += 1;
                        if bytes.len() >= btl::LONG_BYTES {
                            (frames, long_bytes) =
                                (frames + LONG_FRAME - 1, long_bytes + bytes.len());
                        }
                        sink.frame(peer, kind, bytes)
                    },
                );
                let Some(flow) = flow else { break };
                let is_over = flow == Flow::Pause
                    || turn < RUN_TRIES && channel.pop_run(|frames| sink.run(peer, frames));
                self.host.notify(|| *member, state, || channel.peer_wants_room());
                if is_over {
                    break;
                }
            }
            if long_bytes != 0 {
                self.attach.note_frames(source, long_bytes);
            }
        }
        if frames != 0 {
            self.note_busy(frames);
        }
        frames != 0
    }

    #[inline(always)]
    fn is_quiet(&self) -> bool {
        !self.has_new_callers() && !self.links.iter().any(|link| link.channel.is_ready())
    }
}

impl Express for SmEndpoint {
    #[inline(always)]
    unsafe fn put(&mut self, to: Lane, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        // SAFETY: the caller's promise. No other borrow of the link outlasts a call.
        let link = unsafe { to.0.cast::<Link>().as_mut() };
        let is_taken = link.channel.push_inline(kind, len, fill);
        if is_taken {
            self.host.notify(|| link.member, &link.state, || true);
        }
        is_taken
    }

    #[inline(always)]
    unsafe fn begin_crossing(&mut self, with: Lane) {
        // SAFETY: as in `put`.
        unsafe { with.0.cast::<Link>().as_ref() }.channel.begin_crossing();
    }

    #[inline(always)]
    unsafe fn put_medium(
        &mut self,
        to: Lane,
        kind: u8,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        // SAFETY: as in `put`.
        let link = unsafe { to.0.cast::<Link>().as_mut() };
        let is_taken = link.channel.push_longer(kind, len, Fit::default(), fill);
        if is_taken {
            self.host.notify(|| link.member, &link.state, || true);
        }
        is_taken
    }

    #[inline(always)]
    unsafe fn has_room(&mut self, to: Lane, pieces: usize) -> bool {
        // SAFETY: as in `put`.
        unsafe { to.0.cast::<Link>().as_mut() }.channel.has_room_in_cells(pieces)
    }

    #[inline(always)]
    unsafe fn put_piece(&mut self, to: Lane, kind: u8, frame: [&[u8]; 2], is_continued: bool) {
        // SAFETY: as in `put`.
        let (link, [header, payload]) = (unsafe { to.0.cast::<Link>().as_mut() }, frame);
        let (len, is_long) = (header.len() + payload.len(), payload.len() >= btl::LONG_BYTES);
        let fit = if is_long { Fit::after(header, is_continued) } else { Fit::default() };
        let is_taken = match len > INLINE_BYTES {
            true => link.channel.push_to_cells(
                kind,
                len,
                fit,
                #[inline(always)]
                |out| cache::copy_through(after_header(out, header), payload),
            ),
            false => link.channel.push_inline(kind, len, |out| {
                after_header(out, header).copy_from_slice(payload);
            }),
        };
        assert!(is_taken, "there was room");
        self.host.notify(|| link.member, &link.state, || true);
        self.note_busy(u32::from(is_long) * LONG_FRAME);
    }

    #[inline(always)]
    unsafe fn take<R>(
        &mut self,
        from: Lane,
        mut wait: impl Patience,
        accept: impl FnOnce(u8, &[u8]) -> Option<R>,
    ) -> Option<R> {
        // SAFETY: as in `put`.
        let Link { channel, member, state, .. } = unsafe { from.0.cast::<Link>().as_mut() };
        if channel.has_forecast() && wait.may_spin_for_long() {
            std::hint::cold_path();
            channel.await_forecast();
        } else if channel.expects_long_reply() && wait.may_spin() {
            std::hint::cold_path();
            channel.await_reply();
        } else if wait.is_crossing() {
            channel.await_crossing(
                #[inline(always)]
                || wait.goes_on(),
            );
        }
        let result = channel.pop_if(
            #[inline(always)]
            || wait.goes_on(),
            #[inline(always)]
            |kind, bytes| accept(kind, bytes).inspect(|_| self.attach.note_taken(bytes.len())),
        )?;
        self.host.notify(|| *member, state, || channel.peer_wants_room());
        self.note_busy(1);
        Some(result)
    }

    #[inline(always)]
    unsafe fn take_while(
        &mut self,
        from: Lane,
        mut accept: impl FnMut(u8, &[u8]) -> bool,
    ) -> (usize, bool) {
        // SAFETY: as in `put`.
        let Link { channel, member, state, .. } = unsafe { from.0.cast::<Link>().as_mut() };
        let (before, mut total) = (channel.frames_taken(), 0);
        let is_drained = channel.pop_while(
            #[inline(always)]
            |kind, bytes| accept(kind, bytes).then(|| total += bytes.len()).is_some(),
        );
        if channel.frames_taken() != before {
            self.host.notify(|| *member, state, || channel.peer_wants_room());
            self.note_busy(1);
        }
        (total, is_drained)
    }
}

impl Endpoint for SmEndpoint {
    fn reach(&mut self, peer: Process, _: &dyn Cards) -> Result<bool> {
        let takes_part = |&member: &usize| self.host.segment.member(member).address().is_some();
        let Some(member) = self.neighbours.binary_search(&peer).ok().filter(takes_part) else {
            return Ok(false);
        };
        if self.link(member)? {
            self.host.segment.announce(self.me, member);
        }
        Ok(true)
    }

    fn watch(&mut self, peer: Process) {
        let member = self.neighbours.binary_search(&peer).ok();
        self.watched.extend(member.filter(|member| !self.watched.contains(member)));
    }

    fn patrol(&mut self, sink: &mut impl Sink) {
        for at in self.watched.clone() {
            let (member, peer) = (self.host.segment.member(at), self.neighbours[at]);
            if member.address().is_some_and(|address| self.host.doorbell.is_gone(&address)) {
                let cause = match member.has_left.load(Acquire) {
                    true => error!(ProcAborted, "{peer} has finalized and left"),
                    false => error!(ProcFailed, "{peer} ended without finalizing"),
                };
                self.abandon(peer, sink);
                sink.lost(peer, cause);
            }
        }
    }

    fn abandon(&mut self, peer: Process, sink: &mut impl Sink) {
        let Ok(member) = self.neighbours.binary_search(&peer) else { return };
        self.watched.retain(|&watched| watched != member);
        self.admit_callers(sink);
        let place = std::mem::replace(self.place_mut(peer), ABANDONED);
        if place >= ABANDONED {
            return;
        }
        if !self.host.segment.member(member).has_left.load(Acquire) {
            // It may be alive, and go on pulling from buffers that the program now gets back.
            self.attach.withdraw();
        }
        let (place, last) = (place as usize, self.links.len() - 1);
        let mut link = self.links.swap_remove(place);
        let pop = || link.channel.pop(|kind, bytes| sink.frame(peer, kind, bytes));
        std::iter::from_fn(pop).take(LAST_FRAMES).for_each(drop);
        self.asked_for_room.retain(|&asked| asked != place);
        if let Some(moved) = self.links.get(place).map(|link| link.peer) {
            *self.place_mut(moved) = place as u32;
            self.asked_for_room.iter_mut().filter(|at| **at == last).for_each(|at| *at = place);
        }
    }

    fn close(&mut self) {
        self.host.segment.member(self.me).has_left.store(true, Release);
    }

    fn arm(&mut self) -> bool {
        for (place, link) in self.links.iter().enumerate().filter(|(_, link)| link.blocked) {
            link.channel.set_wants_room(true);
            self.asked_for_room.push(place);
        }
        let mut quiet = self.sleeper.lie_down(&self.host.segment.member(self.me).state);
        for link in self.links.iter_mut().filter(|link| link.blocked) {
            quiet &= !link.channel.refresh();
        }
        quiet && self.is_quiet()
    }

    fn disarm(&mut self) {
        self.sleeper.get_up(&self.host.segment.member(self.me).state);
        for place in self.asked_for_room.drain(..) {
            self.links[place].channel.set_wants_room(false);
        }
        self.host.doorbell.silence();
    }

    fn wake_fd(&self) -> BorrowedFd<'_> {
        self.host.doorbell.as_fd()
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("channels", self.links.len() as u64),
            ("wake-ups sent", self.host.wake_ups),
            (btl::PULLED_IN, self.attach.pulled_bytes),
            (btl::PULLED_OUT, self.host.segment.member(self.me).owner.pulled_bytes.load(Relaxed)),
        ]
    }
}
