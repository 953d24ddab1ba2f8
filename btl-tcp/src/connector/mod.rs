//! Makes and accepts connections on the service thread, so that they come up while the program
//! computes.
//!
//! The acceptor alone decides whether a connection is kept, and no frame is sent before its
//! verdict. When two processes dial each other at once, the lower one's connection is kept.

mod dial;
mod lobby;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use base::fd::Waker;
use base::{Class, Deadline, OsContext, Poller, Process, Result, random_bytes};
use btl::{Job, Service};
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use nix::sys::epoll::EpollFlags;

use self::dial::Dial;
use self::lobby::Lobby;
use crate::exchange::Exchange;
use crate::greeting;
use crate::handshake::{Door, Handshake, Identity, Knock, Verdict};
use crate::port::Session;
use crate::socket::{Socket, is_shortage};

/// Far fewer than the lobby seats, so that guests are heard several times before they are old.
const ACCEPTS_PER_RUN: usize = lobby::SEATS / 8;

/// How long the listener is ignored when nothing can be accepted.
const DEAF_SPELL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
enum Token {
    Wanted,
    Listener,
    Guest(u32),
    Dial(Process),
}

impl From<Token> for u64 {
    fn from(token: Token) -> u64 {
        match token {
            Token::Wanted => 0,
            Token::Listener => 1 << 32,
            Token::Guest(ticket) => 2 << 32 | u64::from(ticket),
            Token::Dial(peer) => 3 << 32 | u64::from(peer.0),
        }
    }
}

impl From<u64> for Token {
    fn from(word: u64) -> Token {
        match word >> 32 {
            0 => Token::Wanted,
            1 => Token::Listener,
            2 => Token::Guest(word as u32),
            _ => Token::Dial(Process(word as u32)),
        }
    }
}

/// What every handshake needs.
struct Context {
    identity: Identity,
    timeout: Duration,
    poller: Poller,
    exchange: Arc<Exchange>,
    /// The last address of another host that led to a peer.
    proven: Cell<Option<IpAddr>>,
}

impl Context {
    fn begin_handshake(&self, peer: Process) -> Result<Handshake> {
        let nonce = random_bytes()?;
        Ok(match self.exchange.doors.get().and_then(|doors| Some((doors, doors.key_of(peer)?))) {
            Some((doors, key)) => Handshake::knock(doors.knock(Door::Foreign), key, nonce),
            None => Handshake::dial(&self.identity, peer, nonce),
        })
    }

    /// `peer` comes to the opposite answer, though each numbers foreign processes after its own.
    fn is_lower_than(&self, peer: Process) -> bool {
        match self.exchange.doors.get() {
            Some(doors) => Some(doors.own_name()) < doors.directory.name(peer),
            None => self.identity.me < peer,
        }
    }
}

pub struct Connector {
    context: Context,
    listener: Socket,
    deaf_until: Option<Deadline>,
    /// It runs while callers wait and none can be accepted.
    shortage: Option<Deadline>,
    /// A descriptor to give up when there is no other, so that a peer can be told of the shortage
    /// instead of waiting for ever in the listener's queue.
    spare: Option<Waker>,
    lobby: Lobby,
    dials: HashMap<Process, Dial>,
    /// The peers whose outcome has gone to the endpoint, and what they are told if they call.
    settled: HashMap<Process, Verdict>,
}

impl Connector {
    pub fn new(listener: Socket, job: Job, exchange: Arc<Exchange>) -> Result<Self> {
        let poller = Poller::new()?;
        for (fd, token) in
            [(listener.as_fd(), Token::Listener), (exchange.wanted.as_fd(), Token::Wanted)]
        {
            poller.add(fd, EpollFlags::EPOLLIN, token.into()).cannot("watch for connections")?;
        }
        let (identity, timeout) = (Identity::of(job), job.settings.timeout);
        Ok(Self {
            context: Context { identity, timeout, poller, exchange, proven: Cell::new(None) },
            listener,
            deaf_until: None,
            shortage: None,
            spare: Some(Waker::new()?),
            lobby: Lobby::new(),
            dials: HashMap::new(),
            settled: HashMap::new(),
        })
    }

    fn accept(&mut self) {
        for attempt in 0..ACCEPTS_PER_RUN {
            match self.listener.accept() {
                Ok(socket) => {
                    self.shortage = None;
                    if let Some((knock, session)) = self.lobby.enter(socket, &self.context) {
                        self.receive(knock, session);
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // The kernel reports a shortage before it looks at the queue, so only the first
                // attempt shows that somebody is waiting.
                Err(_) if attempt > 0 => return,
                Err(error) if is_shortage(&error) && self.free_a_descriptor() => {}
                Err(_) => return self.bear_shortage(),
            }
        }
    }

    fn free_a_descriptor(&mut self) -> bool {
        base::fd::raise_open_file_limit()
            || self.spare.take().is_some()
            || self.lobby.evict(&self.context)
            || self.give_up_a_dial()
    }

    /// Another thread may take the spare's place. Ranks whose last descriptors were all in dials
    /// would then wait in each other's queues for ever.
    fn give_up_a_dial(&mut self) -> bool {
        let Some((peer, mut dial)) = self.dials.extract_if(|_, dial| !dial.is_resting()).next()
        else {
            return false;
        };
        dial.abandon(&self.context);
        self.settle(peer, Err(nix::Error::EMFILE).cannot(format_args!("connect to {peer}")));
        true
    }

    /// Callers have no deadline once the kernel has taken them, so in the end they are refused.
    fn bear_shortage(&mut self) {
        if self.shortage.get_or_insert(Deadline::after(self.context.timeout)).has_passed() {
            self.context.poller.remove(&self.listener);
            self.listener.stop_listening();
            self.deaf_until = None;
        } else {
            self.listen(false);
        }
    }

    fn listen(&mut self, on: bool) {
        let events = if on { EpollFlags::EPOLLIN } else { EpollFlags::empty() };
        let changed = self.context.poller.change(&self.listener, events, Token::Listener.into());
        self.deaf_until = (!on || changed.is_err()).then(|| Deadline::after(DEAF_SPELL));
    }

    /// Takes in a guest that has proved itself. A foreign one may come before its introduction.
    fn receive(&mut self, Knock { caller, door }: Knock, session: Session) {
        match (door, self.context.exchange.doors.get()) {
            (Door::Member(_), _) => self.judge(Process(caller.rank), session.socket),
            (Door::Foreign, Some(doors)) if caller.job != doors.own_name().job => {
                self.judge(doors.directory.number(caller), session.socket);
            }
            (Door::Port(number), Some(doors)) => doors.ports.admit(number, session),
            _ => {}
        }
    }

    /// Gives a peer that has proved itself its verdict.
    fn judge(&mut self, peer: Process, socket: Socket) {
        let verdict = if let Some(&verdict) = self.settled.get(&peer) {
            verdict
        } else if self.context.is_lower_than(peer) && self.dials.contains_key(&peer) {
            Verdict::Crossed
        } else if let Err(error) = self.regain_spare() {
            self.settle(peer, Err(error.context(format_args!("no room for {peer}'s connection"))));
            Verdict::Full
        } else {
            Verdict::Welcome
        };
        if greeting::say(&socket, &[verdict as u8]).is_ok() && verdict == Verdict::Welcome {
            self.settle(peer, Ok(socket));
        }
    }

    fn regain_spare(&mut self) -> Result<()> {
        while self.spare.is_none() {
            match Waker::new() {
                Ok(spare) => self.spare = Some(spare),
                Err(_) if self.lobby.evict(&self.context) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn advance_dial(&mut self, peer: Process) {
        let Some(dial) = self.dials.get_mut(&peer) else { return };
        // A dial that has lost the race finishes its handshake, lest the peer count a stray.
        if dial.is_resting() && self.settled.contains_key(&peer) {
            self.dials.remove(&peer);
        } else if let Some(outcome) = dial.advance(&self.context, &mut self.lobby).transpose() {
            dial.abandon(&self.context);
            self.dials.remove(&peer);
            self.settle(peer, outcome);
        }
    }

    fn settle(&mut self, peer: Process, outcome: Result<Socket>) {
        if let Entry::Vacant(entry) = self.settled.entry(peer) {
            // Whatever else goes wrong is the peer's failure.
            let is_short = outcome.as_ref().is_err_and(|cause| cause.class() != Class::ProcFailed);
            entry.insert(if is_short { Verdict::Full } else { Verdict::Settled });
            self.context.exchange.outcomes.ring(Some((peer, outcome)));
        }
    }
}

impl Service for Connector {
    fn fd(&self) -> BorrowedFd<'_> {
        self.context.poller.as_fd()
    }

    fn run(&mut self) -> Option<Duration> {
        for event in self.context.poller.ready() {
            match event.data().into() {
                Token::Wanted => {
                    let wanted = self.context.exchange.wanted.take().into_iter();
                    self.dials.extend(wanted.map(|(peer, routes)| (peer, Dial::new(peer, routes))));
                }
                Token::Listener => self.accept(),
                Token::Guest(ticket) => {
                    if let Some((knock, session)) = self.lobby.hear(ticket, &self.context) {
                        self.receive(knock, session);
                    }
                }
                Token::Dial(peer) => self.advance_dial(peer),
            }
        }
        if self.deaf_until.is_some_and(|deadline| deadline.has_passed()) {
            self.listen(true);
        }
        let due = self.dials.iter().filter(|(_, dial)| dial.due_in() == Some(Duration::ZERO));
        for peer in due.map(|(&peer, _)| peer).collect::<Vec<_>>() {
            self.advance_dial(peer);
        }
        let deaf = self.deaf_until.map(|deadline| deadline.remaining());
        let dials = self.dials.values().filter_map(Dial::due_in);
        dials.chain(deaf).chain(self.lobby.expire(&self.context)).min()
    }
}
