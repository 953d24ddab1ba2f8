//! The engine's half of the transport: posts, sleep and goodbye. `progress` has the poll.
//!
//! An adapter stops when its process ends. So the side channel says goodbye only once every peer's
//! adapter has acknowledged all that was sent.

mod adapter;
mod cache;
mod connection;
mod lender;
mod link;
mod packet;
mod pins;
mod progress;
mod rdma;

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use base::{Error, OsContext, Poller, Process, Result};
use btl::{Access, Cards, Direct, Endpoint, KINDS, Key, Limits, Post, Rdma, Sink, Transport};
use hashbrown::HashMap;
use nix::sys::epoll::EpollFlags;
use parking_lot::Mutex;

pub(crate) use self::adapter::{Adapter, Sizes};
use self::link::{Link, Stage};
use self::packet::HEADER_BYTES;
use self::progress::Batch;
use self::rdma::{Job, Outcome};
use crate::Card;
use crate::budget::Terms;
use crate::switchboard::{Bulletin, Switchboard};
use crate::verbs::{Pair, Remote, Rights};

/// Up to here, two copies cost less than a round trip and two registrations.
const EAGER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Parting {
    No,
    Delivering,
    SaidGoodbye,
}

pub struct OpenibEndpoint<S> {
    me: Process,
    card: Card,
    poller: Poller,
    /// One for each peer that was reached or that connected. None is ever removed.
    links: Vec<Link>,
    index_of: HashMap<Process, usize>,
    by_pair: HashMap<u32, usize>,
    /// The pairs of links that have ended.
    stopped: Vec<Pair>,
    /// The links that are not idle.
    listed: Vec<usize>,
    batch: Batch,
    /// The processes that are to be reported lost. This one stands for its adapter.
    endings: VecDeque<(Process, Error)>,
    adapter: Adapter,
    board: Arc<Mutex<Switchboard<S>>>,
    bulletin: Arc<Bulletin>,
    is_armed: bool,
    parting: Parting,
}

// SAFETY: the only pointers are to buffers and to the memory of transfers, which belong to no thread.
unsafe impl<S: Send> Send for OpenibEndpoint<S> {}

impl<S: Endpoint> OpenibEndpoint<S> {
    pub(crate) fn new(
        me: Process,
        card: Card,
        adapter: Adapter,
        board: Arc<Mutex<Switchboard<S>>>,
        bulletin: Arc<Bulletin>,
    ) -> Result<Self> {
        let poller = Poller::new()?;
        for fd in [bulletin.news.as_fd(), adapter.queues.channel()] {
            poller.add(fd, EpollFlags::EPOLLIN, 0).cannot("watch the completion channel")?;
        }
        let (links, index_of, by_pair, stopped, listed, batch, endings) = Default::default();
        let (is_armed, parting) = (false, Parting::No);
        Ok(Self {
            me,
            card,
            poller,
            links,
            index_of,
            by_pair,
            stopped,
            listed,
            batch,
            endings,
            adapter,
            board,
            bulletin,
            is_armed,
            parting,
        })
    }

    fn link_for(&mut self, peer: Process, terms: Terms) -> usize {
        *self.index_of.entry(peer).or_insert_with(|| {
            self.links.push(Link::new(peer, terms, Stage::Unused));
            self.links.len() - 1
        })
    }

    /// The index of `to`'s link, unless that is over.
    #[inline(always)]
    fn admit(&mut self, to: Process) -> Option<usize> {
        let index = *self.index_of.get(&to).expect("a peer is reached before it is posted to");
        if self.links[index].stage == Stage::Unused {
            self.dial(index);
        }
        (self.links[index].stage == Stage::Wanted).then_some(index)
    }

    #[cold]
    fn dial(&mut self, index: usize) {
        self.links[index].stage = Stage::Wanted;
        self.board.lock().dial(self.links[index].peer);
    }

    #[inline(always)]
    fn is_alarmed(&self) -> bool {
        self.bulletin.alarm.load(Relaxed)
    }

    #[inline(always)]
    fn has_news(&self) -> bool {
        self.bulletin.news.is_rung() || self.is_alarmed() || !self.endings.is_empty()
    }

    /// Makes sure that polls attend to a link that needs it.
    #[inline(always)]
    fn list(&mut self, index: usize) {
        let link = &mut self.links[index];
        if !link.is_listed && !link.is_idle() {
            link.is_listed = true;
            self.listed.push(index);
        }
    }

    fn serve(&mut self, index: usize) -> bool {
        let served = self.links[index].serve(&mut self.adapter);
        self.list(index);
        served.map_err(|cause| self.refused(index, &cause)).unwrap_or(true)
    }

    #[cold]
    fn refused(&mut self, index: usize, cause: &std::io::Error) {
        self.break_off(index, &format!("the adapter refused a request: {cause}"));
    }

    /// The switchboard's news ends the link.
    #[cold]
    fn break_off(&mut self, index: usize, cause: &str) {
        let link = &mut self.links[index];
        if link.stage == Stage::Wanted {
            link.stage = Stage::Broken;
            link.connection.iter_mut().for_each(|connection| connection.is_ready = false);
            self.board.lock().break_off(link.peer, cause);
        }
    }

    #[inline(never)]
    fn hold_back(
        &mut self,
        index: usize,
        kind: u8,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> Post {
        let outbox = &mut self.links[index].outbox;
        if outbox.is_full() {
            return Post::Retry;
        }
        fill(outbox.push(kind, len));
        self.adapter.counters.gathered += 1;
        self.list(index);
        self.keep_promise();
        Post::Done
    }

    /// Says whether anything was posted.
    #[inline(never)]
    fn post_held(&mut self) -> bool {
        (0..self.listed.len()).filter(|&position| self.serve(self.listed[position])).count() > 0
    }

    /// Whether the peers' adapters have all that was accepted. If not, a completion will follow.
    fn is_acknowledged(&mut self) -> bool {
        if self.adapter.requests > 0 {
            for index in 0..self.links.len() {
                let link = &mut self.links[index];
                if link.connection.as_ref().is_some_and(|it| it.unreported > 0) {
                    link.wants_receipt = true;
                    self.serve(index);
                }
            }
        }
        let is_waiting = |&index: &usize| !self.links[index].is_idle();
        self.adapter.requests == 0 && !self.listed.iter().any(is_waiting)
    }

    #[cold]
    fn try_to_say_goodbye(&mut self) -> bool {
        let is_due = self.is_acknowledged() && !self.links.iter().any(|it| it.lender.has_grants());
        if is_due {
            self.parting = Parting::SaidGoodbye;
            self.board.lock().close();
        }
        is_due
    }

    /// Follows whatever may change the links while another thread sleeps on them.
    #[inline(always)]
    fn keep_promise(&mut self) {
        if self.is_armed {
            self.arm();
        }
    }
}

impl<S: Endpoint> Transport for OpenibEndpoint<S> {
    fn limits(&mut self, peer: Process) -> Limits {
        let Terms { packet_bytes, piece_bytes } = self.links[self.index_of[&peer]].terms;
        Limits {
            frame_bytes: packet_bytes - HEADER_BYTES,
            eager_bytes: EAGER_BYTES,
            pieces: None,
            can_pull: false,
            direct: piece_bytes > 0,
        }
    }

    #[inline(never)]
    fn send(&mut self, to: Process, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> Post {
        let Some(index) = self.admit(to).filter(|_| !self.is_alarmed()) else { return Post::Retry };
        let (link, whole) = (&mut self.links[index], HEADER_BYTES + len);
        assert!(kind < KINDS && whole <= link.terms.packet_bytes);
        match &mut link.connection {
            Some(connection)
                if link.outbox.is_empty()
                    && connection.credit.is_ample()
                    && connection.can_send(&self.adapter, whole) =>
            {
                let fill = |out: &mut [u8]| fill(packet::open_frame(out, kind, len));
                if let Err(cause) = connection.send(&mut self.adapter, whole, fill) {
                    self.refused(index, &cause);
                }
                Post::Done
            }
            _ => self.hold_back(index, kind, len, fill),
        }
    }

    unsafe fn send_direct(&mut self, to: Process, transfer: Direct) -> Post {
        let Some(index) = self.admit(to) else { return Post::Retry };
        let Link { lender, outbox, .. } = &mut self.links[index];
        if lender.is_full() || outbox.is_full() {
            return Post::Retry;
        }
        // SAFETY: the caller's promise.
        unsafe { lender.begin(transfer, outbox) };
        self.serve(index);
        self.keep_promise();
        Post::Done
    }

    unsafe fn pin(&mut self, peer: Process, bytes: btl::DeviceBytes) -> Option<btl::Pin> {
        self.limits(peer).direct.then_some(())?;
        // SAFETY: the caller's promise.
        Some(unsafe { self.adapter.pin(bytes) }?)
    }

    #[inline(never)]
    fn flush(&mut self) {
        if !self.listed.is_empty() {
            self.post_held();
        }
    }

    #[inline(never)]
    fn poll(&mut self, sink: &mut impl Sink) -> bool {
        !self.is_quiet() && self.progress(sink)
    }

    #[inline]
    fn is_quiet(&self) -> bool {
        self.by_pair.is_empty() && self.parting == Parting::No && !self.has_news()
    }

    #[inline(never)]
    fn has_unsent(&self) -> bool {
        !self.listed.is_empty() || self.parting == Parting::Delivering
    }
}

impl<S: Endpoint> Endpoint for OpenibEndpoint<S> {
    fn reach(&mut self, peer: Process, cards: &dyn Cards) -> Result<bool> {
        if peer == self.me || self.index_of.contains_key(&peer) {
            return Ok(peer != self.me);
        }
        let Some((card, side_card)) = crate::cards_of(cards, peer)? else { return Ok(false) };
        let is_reached =
            card.fabric == self.card.fabric && self.board.lock().reach(peer, &side_card)?;
        if is_reached {
            self.link_for(peer, self.card.terms.with(card.terms));
        }
        Ok(is_reached)
    }

    fn watch(&mut self, peer: Process) {
        if self.admit(peer).is_some() {
            self.board.lock().side.watch(peer);
        }
    }

    fn patrol(&mut self, sink: &mut impl Sink) {
        self.board.lock().patrol();
        self.poll(sink);
    }

    fn abandon(&mut self, peer: Process, sink: &mut impl Sink) {
        self.poll(sink);
        self.end(peer, sink);
        self.keep_promise();
    }

    fn arm(&mut self) -> bool {
        let is_quiet = self.prepare_to_sleep();
        if self.is_armed && !is_quiet {
            self.bulletin.news.ring(None);
        }
        self.is_armed |= is_quiet;
        is_quiet
    }

    fn disarm(&mut self) {
        self.is_armed = false;
    }

    fn wake_fd(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }

    fn close(&mut self) {
        if self.parting == Parting::No {
            self.parting = Parting::Delivering;
            self.try_to_say_goodbye();
        }
    }

    fn is_closed(&self) -> bool {
        self.parting == Parting::SaidGoodbye && self.board.lock().side.is_closed()
    }

    fn may_exit(&mut self) -> bool {
        match self.parting {
            Parting::No => self.is_acknowledged(),
            Parting::Delivering => false,
            Parting::SaidGoodbye => self.board.lock().side.may_exit(),
        }
    }

    fn has_delivered(&mut self) -> bool {
        self.may_exit() && self.board.lock().side.has_delivered()
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        let side = self.board.lock().side.counters().into_iter();
        self.adapter
            .counters
            .list()
            .into_iter()
            .chain(side.filter(|it| it.0 == btl::STRAYS))
            .collect()
    }
}

impl<S: Endpoint> Rdma for OpenibEndpoint<S> {
    unsafe fn vouch(&mut self, start: *mut u8, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { self.adapter.cache.vouch(start, len) };
    }

    fn retract(&mut self, start: *mut u8) {
        self.adapter.cache.retract(start);
    }

    unsafe fn expose(&mut self, start: *mut u8, len: usize) -> Option<Key> {
        (len > 0 && self.card.terms.piece_bytes > 0).then_some(())?;
        // SAFETY: the caller's promise, and `conceal` drops the region.
        let region = unsafe { self.adapter.register(start, len, Rights::Exposed) };
        let region = region.inspect_err(|cause| self.adapter.note_copying(cause)).ok()?;
        let key = Key { address: start.addr() as u64, secret: region.remote_key() };
        self.adapter.cache.expose(start, len, region);
        Some(key)
    }

    fn conceal(&mut self, key: Key) {
        self.adapter.cache.conceal(key.secret);
    }

    unsafe fn access(&mut self, peer: Process, access: Access) {
        let Access { way, local, len, key, offset, source } = access;
        let Some(index) = self.admit(peer) else { return };
        let remote = Remote { address: key.address.wrapping_add(offset as u64), key: key.secret };
        // SAFETY: the caller's promise.
        let job = unsafe { Job::new(way, local, remote, len, Outcome::Access(source)) };
        self.links[index].jobs.push_back(job);
        self.serve(index);
    }
}
