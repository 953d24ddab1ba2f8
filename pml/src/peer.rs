//! What is kept for each process that this one has exchanged a message with.

use std::collections::VecDeque;
use std::ptr::NonNull;

use base::{Error, Process};
use btl::{Lane, Limits};

use crate::RequestId;
use crate::pull::Pull;
use crate::wire::{self, Header};

/// Part of a note, and whether it is the last.
type Piece = (bool, Vec<u8>);

#[derive(Default)]
pub struct Peer {
    /// A message shorter than this may go as one frame without queueing. It is zero while there
    /// is a backlog, so that one comparison on the fast path also keeps the order.
    pub quick_below: usize,
    /// `None` at the same times.
    pub lane: Option<Lane>,
    /// What this process may still send eagerly.
    pub credit: usize,
    /// Credit that the peer has earned back and not yet been sent.
    pub owed: usize,
    /// Credit that the peer has been given beyond its window.
    pub granted: usize,
    /// The receive that the peer's `More` frames belong to.
    pub assembling: Option<RequestId>,
    /// What has come of the peer's next note.
    pub hearing: Vec<u8>,
    pub limits: Option<Limits>,
    pub lost: Option<Error>,
    /// The backlog, in the order in which its parts are served.
    pub possible_pulls: Vec<Pull>,
    pub notes: VecDeque<Piece>,
    pub control: VecDeque<Header>,
    pub sends: VecDeque<RequestId>,
    pub streams: VecDeque<RequestId>,
    /// Whether `streams` has held enough for pieces in bulk since it was last empty.
    pub is_in_bulk: bool,
    pub pulls: VecDeque<Pull>,
    listed: bool,
}

impl Peer {
    /// Takes the peer off the list if its backlog is empty, and says whether it stays.
    pub fn stays_listed(&mut self, lane: impl FnOnce() -> Option<Lane>) -> bool {
        self.listed = !(self.control.is_empty()
            && self.notes.is_empty()
            && self.sends.is_empty()
            && self.streams.is_empty()
            && self.possible_pulls.is_empty()
            && self.pulls.is_empty());
        if let (false, None, Some(limits)) = (self.listed, &self.lost, self.limits) {
            let longest = limits.eager_bytes.min(limits.frame_bytes - wire::EAGER_BYTES);
            self.quick_below = btl::LONG_BYTES.min(longest + 1);
            self.lane = (longest >= crate::EXPRESS_SEND_BYTES).then(lane).flatten();
        }
        self.listed
    }
}

/// No process has this index.
const NO_LANE: (usize, Lane) = (usize::MAX, Lane(NonNull::dangling()));

pub struct Peers {
    table: Vec<Option<Box<Peer>>>,
    /// The peers that have a backlog.
    pub listed: Vec<Process>,
    window_bytes: usize,
    /// The last that [`lane`](Self::lane) gave, after its place in the table. A frame's address is then
    /// known two loads sooner.
    recent: (usize, Lane),
}

impl Peers {
    pub fn new(window_bytes: usize) -> Self {
        Self { table: Vec::new(), listed: Vec::new(), window_bytes, recent: NO_LANE }
    }

    #[inline(always)]
    pub fn get(&self, process: Process) -> Option<&Peer> {
        self.table.get(process.index())?.as_deref()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, process: Process) -> Option<&mut Peer> {
        self.table.get_mut(process.index())?.as_deref_mut()
    }

    /// The peer, if it has a [lane](Peer::lane) now.
    #[inline(always)]
    pub fn lane(&mut self, process: Process) -> Option<(&mut Peer, Lane)> {
        let index = process.index();
        if self.recent.0 != index {
            std::hint::cold_path();
            self.recent = (index, self.get(process)?.lane?);
        }
        // SAFETY: it was found there, and no peer leaves the table.
        let peer = unsafe { self.table.get_unchecked_mut(index).as_deref_mut().unwrap_unchecked() };
        Some((peer, self.recent.1))
    }

    /// Leaves the peer no way past its backlog.
    pub fn bar(&mut self, process: Process) -> &mut Peer {
        self.recent = NO_LANE;
        let peer = self.entry(process);
        (peer.quick_below, peer.lane) = (0, None);
        peer
    }

    pub fn all(&self) -> impl Iterator<Item = Process> {
        self.table
            .iter()
            .zip(0..)
            .filter_map(|(peer, number)| peer.as_ref().map(|_| Process(number)))
    }

    /// The peer's state, which is made on first use.
    #[inline(always)]
    pub fn entry(&mut self, process: Process) -> &mut Peer {
        if self.get(process).is_none() {
            self.add(process);
        }
        self.get_mut(process).expect("it was just added")
    }

    #[cold]
    fn add(&mut self, process: Process) {
        if self.table.len() <= process.index() {
            self.table.resize_with(process.index() + 1, || None);
        }
        self.table[process.index()] =
            Some(Box::new(Peer { credit: self.window_bytes, ..Peer::default() }));
    }

    /// The peer's state, for adding to its backlog.
    pub fn backlog(&mut self, process: Process) -> &mut Peer {
        if !std::mem::replace(&mut self.entry(process).listed, true) {
            self.listed.push(process);
        }
        self.bar(process)
    }

    /// Queues a frame that has no payload.
    #[inline(never)]
    pub fn tell(&mut self, process: Process, header: Header) {
        if self.entry(process).lost.is_none() {
            self.backlog(process).control.push_back(header);
        }
    }

    #[inline(always)]
    pub fn any_backlog(&self) -> bool {
        !self.listed.is_empty()
    }
}
