//! The engine's half of the transport: posts, sleep and goodbye. `progress` has the poll, and
//! `patrol` finds the losses that no descriptor shows.
//!
//! A link is closed only when goodbye has gone both ways. Goodbye is the last thing that either
//! side sends, so no unread byte can then turn the close into a reset that discards data.

mod burst;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod inbox;
mod link;
mod outbox;
mod patrol;
mod progress;
mod wire;

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use base::{Directory, OsContext, Poller, Process, Result, error};
use btl::{Cards, Direct, Endpoint, Job, KINDS, Limits, Payload, Post, Sink, Transport};
use hashbrown::HashMap;
use nix::sys::epoll::EpollFlags;

use self::link::{Link, State};
use self::wire::{Announcement, LIMITS};
use crate::card::Card;
use crate::doors::Doors;
use crate::exchange::Exchange;
use crate::handshake::Identity;

/// The mailbox's token in the epoll set. A socket's is the index of its link.
const MAILBOX: u64 = u64::MAX;

#[derive(Default)]
struct Counters {
    connections: u64,
    frames: u64,
    gathered: u64,
    transfers: u64,
}

pub struct TcpEndpoint {
    identity: Identity,
    timeout: Duration,
    card: Card,
    exchange: Arc<Exchange>,
    poller: Poller,
    /// One for each peer that was reached or that connected. None is ever removed.
    links: Vec<Link>,
    index_of: HashMap<Process, usize>,
    /// How many links are open.
    open: usize,
    /// The links that have something to send or to report.
    unsent: Vec<usize>,
    /// The open links that are read at every poll. The others are found through `poller`.
    busy: Vec<usize>,
    /// When `poller` is next worth a system call. `None` means at once.
    next_look: Option<Instant>,
    /// Counts polls and flushes, each of which ends every burst.
    epoch: u64,
    /// A refused post may now be taken, and nobody has been kept awake for it yet.
    made_room: bool,
    armed: bool,
    closing: bool,
    counters: Counters,
}

// SAFETY: the only pointers are those of direct transfers, which belong to no thread.
unsafe impl Send for TcpEndpoint {}

impl TcpEndpoint {
    pub(crate) fn new(job: Job, card: Card, exchange: Arc<Exchange>) -> Result<Self> {
        let poller = Poller::new()?;
        poller.add(&exchange.outcomes, EpollFlags::EPOLLIN, MAILBOX).cannot("watch an eventfd")?;
        Ok(Self {
            identity: Identity::of(job),
            timeout: job.settings.timeout,
            card,
            exchange,
            poller,
            links: Vec::new(),
            index_of: HashMap::new(),
            open: 0,
            unsent: Vec::new(),
            busy: Vec::new(),
            next_look: None,
            epoch: 0,
            made_room: false,
            armed: false,
            closing: false,
            counters: Counters::default(),
        })
    }

    /// Lets processes of other jobs in from now on, and numbers them by `directory`.
    pub fn open_doors(&self, directory: &Arc<Directory>) -> Arc<Doors> {
        let new = || Doors::new(self.identity.clone(), self.card.clone(), directory.clone());
        self.exchange.doors.get_or_init(|| Arc::new(new())).clone()
    }

    pub fn has_open_doors(&self) -> bool {
        self.exchange.doors.get().is_some()
    }

    /// The processes of other jobs that could send to this one. `None` if a port is open, when any
    /// could.
    pub fn foreign_peers(&self) -> Option<Vec<Process>> {
        let Some(doors) = self.exchange.doors.get() else { return Some(Vec::new()) };
        let has_ended = |peer: &Process| {
            self.index_of.get(peer).is_some_and(|&at| matches!(self.links[at].state, State::Ended))
        };
        let peers = doors.acquaintances().into_iter().filter(|peer| !has_ended(peer));
        (!doors.ports.is_any_open()).then(|| peers.collect())
    }

    /// The index of `peer`'s link, which starts in `state` if it is new.
    fn link_for(&mut self, peer: Process, state: State) -> usize {
        *self.index_of.entry(peer).or_insert_with(|| {
            self.links.push(Link::new(peer, state));
            self.links.len() - 1
        })
    }

    /// The index of `to`'s link, if it can take a frame of `len` bytes.
    #[inline]
    fn admit(&mut self, to: Process, len: usize) -> Option<usize> {
        let index = *self.index_of.get(&to).expect("a peer is reached before it is posted to");
        let link = &mut self.links[index];
        match &mut link.state {
            State::Open(_) | State::Dialling => {}
            State::Ended => return None,
            State::Unused(routes) => {
                self.exchange.wanted.ring(Some((to, std::mem::take(routes))));
                link.state = State::Dialling;
            }
        }
        let has_room = link.outbox.has_room(len);
        link.refused |= !has_room;
        has_room.then_some(index)
    }

    #[inline]
    fn write(&mut self, index: usize) -> bool {
        self.write_with(index, None)
    }

    #[inline(always)]
    fn write_with(&mut self, index: usize, tail: Option<&[u8]>) -> bool {
        let link = &mut self.links[index];
        let wrote = match tail {
            Some(tail) => link.write_with(tail),
            None => link.write(),
        };
        self.made_room |= wrote && std::mem::take(&mut link.refused);
        wrote
    }

    /// Writes the frame just posted, unless it is better held. `tail` is what the outbox lacks of it.
    #[inline(always)]
    fn dispatch_frame(&mut self, index: usize, tail: Option<&[u8]>) {
        let link = &mut self.links[index];
        self.counters.frames += 1;
        let waiting_bytes = link.outbox.frame_bytes() + tail.map_or(0, <[u8]>::len);
        if link.blocked || link.burst.holds(self.epoch, waiting_bytes, Instant::now) {
            tail.inspect(|tail| link.outbox.append(tail));
            self.counters.gathered += 1;
        } else if self.write_with(index, tail) {
            self.links[index].burst.wrote(Instant::now);
        }
        self.list(index);
        self.keep_promise();
    }

    /// Makes sure that polls attend to a link that needs it.
    #[inline]
    fn list(&mut self, index: usize) {
        let link = &mut self.links[index];
        if !link.listed && !link.is_idle() {
            link.listed = true;
            self.unsent.push(index);
        }
    }

    fn listen(&mut self, index: usize, for_room: bool) {
        self.links[index].watch(&self.poller, index as u64, for_room);
        self.list(index);
    }

    #[inline(never)]
    fn write_held(&mut self) {
        for position in (0..self.unsent.len()).rev() {
            let index = self.unsent[position];
            if !self.links[index].blocked {
                self.write(index);
            }
            // While closing, only a poll may take a link off the list: it may have to end it.
            if self.links[index].is_idle() && !self.closing {
                self.unlist(position);
            }
        }
    }

    fn unlist(&mut self, position: usize) {
        let index = self.unsent.swap_remove(position);
        self.links[index].listed = false;
        self.listen(index, false);
    }

    /// Hands every socket to the epoll set, and says whether that set now tells the whole story.
    fn prepare_to_sleep(&mut self) -> bool {
        self.next_look = None;
        self.write_held();
        for position in (0..self.busy.len()).rev() {
            self.demote(position);
        }
        let mut quiet = self.busy.is_empty() && !self.exchange.outcomes.is_rung();
        for position in 0..self.unsent.len() {
            let index = self.unsent[position];
            self.listen(index, true);
            let link = &self.links[index];
            quiet &= !link.has_report() && !link.outbox.is_empty();
        }
        quiet & !std::mem::take(&mut self.made_room)
    }

    /// Follows whatever may change the links while another thread sleeps on them.
    #[inline]
    fn keep_promise(&mut self) {
        if self.armed {
            self.arm();
        }
    }

    fn say_goodbye(&mut self, index: usize) {
        self.links[index].outbox.push_frame(wire::GOODBYE, 0);
        self.list(index);
    }
}

impl Transport for TcpEndpoint {
    fn limits(&mut self, _: Process) -> Limits {
        LIMITS
    }

    #[inline(never)]
    fn send(&mut self, to: Process, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> Post {
        debug_assert!(kind < KINDS && len <= LIMITS.frame_bytes && !self.closing);
        let Some(index) = self.admit(to, len) else { return Post::Retry };
        fill(self.links[index].outbox.push_frame(kind, len));
        self.dispatch_frame(index, None);
        Post::Done
    }

    #[inline(never)]
    fn send_long(
        &mut self,
        to: Process,
        kind: u8,
        header: &[u8],
        payload: &Payload,
        _: bool,
    ) -> Post {
        let len = header.len() + payload.size();
        match *payload {
            Payload::Bytes(tail) if tail.len() >= wire::UNCOPIED_BYTES => {
                debug_assert!(kind < KINDS && len <= LIMITS.frame_bytes && !self.closing);
                let Some(index) = self.admit(to, len) else { return Post::Retry };
                self.links[index].outbox.push_front(kind, header, tail);
                self.dispatch_frame(index, Some(tail));
                Post::Done
            }
            _ => self.send(to, kind, len, |out| payload.write_after(header, out)),
        }
    }

    unsafe fn send_direct(&mut self, to: Process, transfer: Direct) -> Post {
        let len = Announcement::padded_bytes(transfer.data.addr());
        let Some(index) = self.admit(to, len) else { return Post::Retry };
        // SAFETY: the caller keeps the data until `sent`, or until `lost`, which drops the outbox.
        unsafe { self.links[index].outbox.push_direct(transfer) };
        self.counters.transfers += 1;
        // Those that follow it at once go together. A write for each would end in a runt of a packet.
        let link = &mut self.links[index];
        let is_first = link.direct_epoch.replace(self.epoch) != Some(self.epoch);
        if is_first && !link.blocked {
            self.write(index);
        }
        self.list(index);
        self.keep_promise();
        Post::Done
    }

    #[inline]
    fn flush(&mut self) {
        self.epoch += 1;
        if self.has_unsent() {
            self.write_held();
            self.keep_promise();
        }
    }

    #[inline]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        !self.is_quiet() && self.progress(sink)
    }

    #[inline]
    fn is_quiet(&self) -> bool {
        self.open == 0 && !self.exchange.outcomes.is_rung()
    }

    #[inline]
    fn has_unsent(&self) -> bool {
        !self.unsent.is_empty()
    }
}

impl Endpoint for TcpEndpoint {
    fn reach(&mut self, peer: Process, cards: &dyn Cards) -> Result<bool> {
        if peer == self.identity.me || self.index_of.contains_key(&peer) {
            return Ok(peer != self.identity.me);
        }
        let card = if peer.0 >= self.identity.size {
            self.exchange.doors.get().and_then(|doors| doors.card_of(peer))
        } else {
            let senseless = || error!(Other, "{peer} published a TCP address that makes no sense");
            cards.card(peer)?.map(|bytes| Card::decode(&bytes).ok_or_else(senseless)).transpose()?
        };
        let Some(card) = card else { return Ok(false) };
        let routes = card.routes_from(&self.card);
        if routes.is_empty() {
            return Ok(false);
        }
        self.link_for(peer, State::Unused(routes));
        Ok(true)
    }

    fn watch(&mut self, peer: Process) {
        if let Some(index) = self.admit(peer, 0) {
            self.keep_alive(index);
        }
    }

    fn patrol(&mut self, sink: &mut impl Sink) {
        (0..self.links.len()).for_each(|index| self.inspect(index, sink));
    }

    fn abandon(&mut self, peer: Process, sink: &mut impl Sink) {
        self.poll(sink);
        let index = self.link_for(peer, State::Ended);
        self.drain(index, sink);
        self.end(index, None, sink);
    }

    fn arm(&mut self) -> bool {
        let quiet = self.prepare_to_sleep();
        if self.armed && !quiet {
            self.exchange.outcomes.ring(None);
        }
        self.armed |= quiet;
        quiet
    }

    fn disarm(&mut self) {
        self.armed = false;
    }

    fn wake_fd(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }

    fn close(&mut self) {
        if std::mem::replace(&mut self.closing, true) {
            return;
        }
        for index in 0..self.links.len() {
            if matches!(self.links[index].state, State::Open(_)) {
                self.say_goodbye(index);
            }
        }
        self.flush();
    }

    fn is_closed(&self) -> bool {
        self.open == 0 && !self.has_unsent() && !self.exchange.outcomes.is_rung()
    }

    /// Linux keeps what it has acknowledged through a reset.
    fn has_delivered(&mut self) -> bool {
        let is_acknowledged = |link: &Link| match &link.state {
            State::Open(connection) => connection.socket.is_acknowledged(),
            _ => true,
        };
        !self.has_unsent() && self.links.iter().all(is_acknowledged)
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("connections", self.counters.connections),
            ("frames sent", self.counters.frames),
            ("frames gathered", self.counters.gathered),
            ("direct transfers sent", self.counters.transfers),
            (btl::STRAYS, self.exchange.strays.load(Relaxed)),
        ]
    }
}
