//! The poll: which sockets are worth a system call now.
//!
//! A socket that has just had data is *busy* and is read at every poll, which finds the next
//! message one system call sooner than epoll would. The rest are found through epoll, which is
//! asked only every few microseconds, so that quiet connections cost a wait on another transport
//! little more than a look at the clock.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use base::{Error, OsContext, Process, Result, error};
use btl::Sink;
use nix::sys::epoll::EpollFlags;

use super::link::{Connection, Link, State, Streak};
use super::{MAILBOX, TcpEndpoint};
use crate::socket::Socket;
use crate::vigil::SILENT;

/// Beyond this many, one call to epoll is cheaper than a read of each.
const MOST_BUSY: usize = 3;
/// A busy socket that has had nothing for this long is busy no more.
const QUIET_AFTER: Duration = Duration::from_micros(200);
const LOOK_EVERY: Duration = Duration::from_micros(2);
/// Each read locks a socket against arriving packets and may cause an acknowledgement. So once it
/// has brought so much with no answer, it rests whenever it runs empty in a long transfer.
const FLOOD_BYTES: usize = 4 << 20;
const REST: Duration = Duration::from_micros(15);

impl TcpEndpoint {
    #[inline(never)]
    pub(super) fn progress(&mut self, sink: &mut impl Sink) -> bool {
        self.epoch += 1;
        let mut moved = false;
        if self.exchange.outcomes.is_rung() {
            for (peer, outcome) in self.exchange.outcomes.take() {
                self.adopt(peer, outcome, sink);
                moved = true;
            }
        }
        // These lists are walked backwards, because a step may remove its own entry.
        for position in (0..self.unsent.len()).rev() {
            moved |= self.push(position, sink);
        }
        let now = Instant::now();
        for position in (0..self.busy.len()).rev() {
            moved |= self.read_busy(position, now, sink);
        }
        if self.open > self.busy.len() && self.next_look.is_none_or(|time| time <= now) {
            moved |= self.read_ready(now, sink);
        }
        self.keep_promise();
        moved
    }

    #[cold]
    fn adopt(&mut self, peer: Process, outcome: Result<Socket>, sink: &mut impl Sink) {
        let index = self.link_for(peer, State::Dialling);
        if matches!(self.links[index].state, State::Ended) {
            return;
        }
        let tune = |socket: Socket| socket.tune().cannot("set TCP_NODELAY").map(|()| socket);
        match outcome.and_then(tune) {
            Ok(socket) => {
                self.links[index].state = State::Open(Connection::new(socket));
                self.open += 1;
                self.counters.connections += 1;
                self.next_look = None;
                self.listen(index, false);
                // Nobody else tells this job what becomes of another.
                if self.links[index].is_kept_alive || peer.0 >= self.identity.size {
                    self.keep_alive(index);
                }
                if self.closing {
                    self.say_goodbye(index);
                }
            }
            Err(cause) => self.end(index, Some(cause), sink),
        }
    }

    /// Attends to one entry of `unsent`.
    fn push(&mut self, position: usize, sink: &mut impl Sink) -> bool {
        let index = self.unsent[position];
        let moved = self.write(index) | self.links[index].has_report();
        let link = &mut self.links[index];
        for source in link.outbox.sent.drain(..) {
            sink.sent(link.peer, source);
        }
        if link.failure.is_some() {
            if !self.read(index, sink)
                && let Some(cause) = self.links[index].failure.take()
            {
                self.break_off(index, &cause, sink);
            }
        } else if link.outbox.is_empty() {
            self.unlist(position);
            return moved | self.end_if_parted(index, sink);
        }
        moved
    }

    fn read_busy(&mut self, position: usize, now: Instant, sink: &mut impl Sink) -> bool {
        let index = self.busy[position];
        let awaited = match self.links[index].connection() {
            Some(Connection { streak: Some(streak), .. }) if now < streak.next => return false,
            open => open.map_or(0, |open| open.inbox.awaited_bytes()),
        };
        let moved = self.read(index, sink);
        let Some(Connection { streak: Some(streak), inbox, unanswered_bytes, .. }) =
            self.links[index].connection()
        else {
            return moved;
        };
        if awaited != 0 {
            *unanswered_bytes += awaited.saturating_sub(inbox.awaited_bytes());
            if *unanswered_bytes >= FLOOD_BYTES && inbox.awaited_bytes() != 0 {
                streak.next = Instant::now() + REST;
            }
        }
        if moved {
            (streak.reads, streak.last) = (streak.reads.saturating_add(1), now);
            self.listen(index, false);
        }
        // A pause makes a link busy even when there is no place for it, but only while it lasts.
        if position >= MOST_BUSY || self.has_gone_quiet(index, now) {
            self.demote(position);
        }
        moved
    }

    fn has_gone_quiet(&mut self, index: usize, now: Instant) -> bool {
        let streak = self.links[index].connection().and_then(|open| open.streak);
        streak.is_some_and(|streak| now - streak.last > QUIET_AFTER)
    }

    /// Leaves a busy link to epoll, unless it holds frames that epoll cannot know of.
    pub(super) fn demote(&mut self, position: usize) {
        let index = self.busy[position];
        if let Some(connection) = self.links[index].connection().filter(|open| !open.inbox.paused) {
            connection.streak = None;
            self.busy.swap_remove(position);
            self.listen(index, false);
        }
    }

    fn read_ready(&mut self, now: Instant, sink: &mut impl Sink) -> bool {
        let mut moved = false;
        for event in self.poller.ready() {
            if event.data() == MAILBOX || event.events() == EpollFlags::EPOLLOUT {
                continue;
            }
            let index = event.data() as usize;
            let is_busy = self.links[index].connection().is_some_and(|open| open.streak.is_some());
            if is_busy || !self.read(index, sink) {
                continue;
            }
            moved = true;
            if let Some(connection) = self.links[index].connection()
                && (self.busy.len() < MOST_BUSY || connection.inbox.paused)
            {
                connection.streak = Some(Streak { reads: 1, last: now, next: now });
                self.busy.push(index);
            }
        }
        self.next_look = (!moved).then(|| now + LOOK_EVERY);
        moved
    }

    #[inline]
    pub(super) fn read(&mut self, index: usize, sink: &mut impl Sink) -> bool {
        let Link { peer, state: State::Open(connection), failure, .. } = &mut self.links[index]
        else {
            return false;
        };
        match connection.inbox.read(&connection.socket, *peer, sink) {
            Ok(false) => return false,
            // Other jobs come and go, and each would leave a descriptor behind.
            Ok(true)
                if connection.inbox.heard_goodbye
                    && peer.0 >= self.identity.size
                    && !self.closing =>
            {
                self.break_off(index, &ErrorKind::UnexpectedEof.into(), sink);
            }
            Ok(true) if connection.inbox.heard_goodbye => {
                self.listen(index, false);
                self.end_if_parted(index, sink);
            }
            Ok(true) => {}
            Err(cause) => {
                // The kernel gives a connection's error once, to whichever call comes first.
                let cause = failure.take().unwrap_or(cause);
                self.break_off(index, &cause, sink);
            }
        }
        true
    }

    fn end_if_parted(&mut self, index: usize, sink: &mut impl Sink) -> bool {
        let link = &self.links[index];
        let parted = self.closing && link.heard_goodbye() && link.is_idle();
        if parted {
            self.end(index, None, sink);
        }
        parted
    }

    #[cold]
    pub(super) fn break_off(&mut self, index: usize, cause: &io::Error, sink: &mut impl Sink) {
        let link = &self.links[index];
        let peer = link.peer;
        let cause = if link.heard_goodbye() {
            // A peer that has tired of waiting for our goodbye owes us nothing.
            (!self.closing).then(|| error!(ProcAborted, "{peer} has finalized and left"))
        } else if cause.kind() == ErrorKind::UnexpectedEof {
            Some(error!(ProcFailed, "{peer} closed its connection without finalizing"))
        } else if cause.kind() == ErrorKind::TimedOut {
            Some(error!(ProcFailed, "the connection to {peer} failed: {SILENT}"))
        } else {
            Some(error!(ProcFailed, "the connection to {peer} failed: {cause}"))
        };
        self.end(index, cause, sink);
    }

    /// Lets go of a link's socket and memory.
    #[cold]
    pub(super) fn end(&mut self, index: usize, cause: Option<Error>, sink: &mut impl Sink) {
        let peer = self.links[index].peer;
        let link = std::mem::replace(&mut self.links[index], Link::new(peer, State::Ended));
        if let State::Open(connection) = &link.state {
            self.poller.remove(&connection.socket);
            self.open -= 1;
        }
        self.unsent.retain(|&other| other != index);
        self.busy.retain(|&other| other != index);
        for source in link.outbox.sent {
            sink.sent(peer, source);
        }
        if let Some(cause) = cause {
            sink.lost(peer, cause);
        }
    }
}
