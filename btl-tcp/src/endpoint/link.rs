//! Everything that the endpoint knows of one peer.

use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use base::{Poller, Process};
use nix::sys::epoll::EpollFlags;

use super::burst::Burst;
use super::inbox::Inbox;
use super::outbox::Outbox;
use crate::socket::Socket;
use crate::vigil::Vigil;

/// Being in an epoll set adds to the cost of every packet, but leaving and rejoining it costs two
/// system calls. A socket leaves after this many reads without going quiet.
const READS_TO_LEAVE_EPOLL: u32 = 8;

pub enum State {
    /// Nothing has been posted. These are the addresses to dial.
    Unused(Vec<SocketAddr>),
    Dialling,
    Open(Connection),
    /// Lost, or both sides have said goodbye.
    Ended,
}

pub struct Connection {
    pub socket: Socket,
    pub inbox: Inbox,
    /// `Some` while the socket is read at every poll.
    pub streak: Option<Streak>,
    /// What has come by direct transfers since the last write.
    pub unanswered_bytes: usize,
    /// What the epoll set watches for. Empty means that the socket is not in it.
    watched: EpollFlags,
}

#[derive(Clone, Copy)]
pub struct Streak {
    pub reads: u32,
    pub last: Instant,
    /// It is not read again before then.
    pub next: Instant,
}

impl Connection {
    pub fn new(socket: Socket) -> Self {
        let (inbox, watched) = (Inbox::new(), EpollFlags::empty());
        Self { socket, inbox, streak: None, unanswered_bytes: 0, watched }
    }
}

pub struct Link {
    pub peer: Process,
    pub state: State,
    pub outbox: Outbox,
    pub burst: Burst,
    /// The endpoint's epoch at the last direct transfer.
    pub direct_epoch: Option<u64>,
    /// The last write left something behind, so posts do not try another.
    pub blocked: bool,
    /// A post was refused, and nothing has been written since.
    pub refused: bool,
    /// Whether it is in the endpoint's list of links with something to send or to report.
    pub listed: bool,
    /// Why nothing more can be sent. It is reported once all that arrived has been delivered.
    pub failure: Option<io::Error>,
    /// Whether the peer's host must answer even while nothing is sent.
    pub is_kept_alive: bool,
    /// While something that was written may be unacknowledged.
    pub vigil: Option<Vigil>,
}

impl Link {
    pub fn new(peer: Process, state: State) -> Self {
        let (outbox, burst) = Default::default();
        Self {
            peer,
            state,
            outbox,
            burst,
            direct_epoch: None,
            blocked: false,
            refused: false,
            listed: false,
            failure: None,
            is_kept_alive: false,
            vigil: None,
        }
    }

    #[inline]
    pub fn connection(&mut self) -> Option<&mut Connection> {
        if let State::Open(connection) = &mut self.state { Some(connection) } else { None }
    }

    /// Whether a poll has something to tell the sink.
    #[inline]
    pub fn has_report(&self) -> bool {
        !self.outbox.sent.is_empty() || self.failure.is_some()
    }

    /// Whether nothing is left to send or to report.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.outbox.is_empty() && !self.has_report()
    }

    pub fn heard_goodbye(&self) -> bool {
        matches!(&self.state, State::Open(connection) if connection.inbox.heard_goodbye)
    }

    /// Offers the outbox to the kernel once, and says whether it took any.
    #[inline]
    pub fn write(&mut self) -> bool {
        self.write_by(Outbox::write)
    }

    /// The same, for an outbox whose last frame lacks its `tail`.
    pub fn write_with(&mut self, tail: &[u8]) -> bool {
        let mut tail = Some(tail);
        let wrote = self
            .write_by(|outbox, socket| outbox.write_with(socket, tail.take().unwrap_or_default()));
        tail.inspect(|tail| self.outbox.append(tail));
        wrote
    }

    #[inline(always)]
    fn write_by(&mut self, write: impl FnOnce(&mut Outbox, &Socket) -> io::Result<usize>) -> bool {
        let State::Open(connection) = &mut self.state else { return false };
        if self.outbox.is_empty() || self.failure.is_some() {
            return false;
        }
        connection.unanswered_bytes = 0;
        let count = write(&mut self.outbox, &connection.socket).unwrap_or_else(|error| {
            self.failure = Some(error);
            0
        });
        self.blocked = !self.outbox.is_empty();
        self.vigil.get_or_insert_default();
        count > 0
    }

    /// Brings the epoll set up to date. Room to write is watched for only on request, since a
    /// poll simply tries.
    pub fn watch(&mut self, poller: &Poller, token: u64, for_room: bool) {
        let State::Open(connection) = &mut self.state else { return };
        let polled = connection.streak.is_some_and(|streak| streak.reads >= READS_TO_LEAVE_EPOLL);
        let mut wanted = EpollFlags::empty();
        wanted.set(EpollFlags::EPOLLIN, !polled && !connection.inbox.heard_goodbye);
        wanted.set(EpollFlags::EPOLLOUT, for_room && self.blocked);
        let socket = &connection.socket;
        let result = match std::mem::replace(&mut connection.watched, wanted) {
            old if old == wanted => return,
            _ if wanted.is_empty() => return poller.remove(socket),
            old if old.is_empty() => poller.add(socket, wanted, token),
            _ => poller.change(socket, wanted, token),
        };
        if let Err(error) = result {
            self.failure.get_or_insert(io::Error::other(format!("epoll cannot watch it: {error}")));
        }
    }
}
