//! One round of trying all of a listener's addresses, until one leads to it.
//!
//! Each address gets a head start on the next, which it forfeits by failing. The whole handshake is
//! raced, since an address may lead to something else that accepts and says nothing. The first to
//! bring a true challenge ends the others, so the listener never judges two of one race.
//!
//! Once a kernel has taken a connection there is no deadline: a process that is stopped or swamped
//! is still alive, and its death would reset the connection.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use base::{Deadline, OsContext, Poller, Result};
use nix::sys::epoll::EpollFlags;

use crate::greeting;
use crate::handshake::{Handshake, Identity, Step, Verdict};
use crate::port::Session;
use crate::socket::{Socket, is_shortage};
use crate::vigil::SILENT;

const HEAD_START: Duration = Duration::from_millis(50);

/// What stays the same throughout a race.
pub struct Course<'a> {
    pub identity: &'a Identity,
    /// It reports `token` when the race can advance.
    pub poller: &'a Poller,
    pub token: u64,
    /// For the other kernel to take a connection.
    pub knock_for: Duration,
    /// For its silence afterwards.
    pub timeout: Duration,
    /// How to word a hang-up in the handshake.
    pub hangup: &'static str,
    pub begin: &'a dyn Fn() -> Result<Handshake>,
}

pub enum Standing {
    Running,
    Won {
        address: SocketAddr,
        verdict: Verdict,
        session: Session,
    },
    /// A refusal or a wrong answer rules an address out. Silence leaves hope, and so does a
    /// hang-up, since a crowded lobby drops real callers too.
    Lost {
        hopeful: bool,
    },
}

enum Stage {
    Connecting(Deadline),
    Greeting(Box<Handshake>),
}

struct Attempt {
    address: SocketAddr,
    socket: Socket,
    stage: Stage,
}

struct Failure {
    cause: String,
    hopeful: bool,
}

pub struct Race {
    untried: VecDeque<SocketAddr>,
    next_start: Deadline,
    attempts: Vec<Attempt>,
    failures: Vec<(SocketAddr, Failure)>,
    has_connected: bool,
    has_heard: bool,
}

impl Race {
    pub fn new(routes: &[SocketAddr]) -> Self {
        Self {
            untried: routes.iter().copied().collect(),
            next_start: Deadline::after(Duration::ZERO),
            attempts: Vec::new(),
            failures: Vec::new(),
            has_connected: false,
            has_heard: false,
        }
    }

    /// How soon [`Self::advance`] is due even if the sockets stay quiet.
    pub fn due_in(&self) -> Option<Duration> {
        let deadlines = self.attempts.iter().filter_map(|attempt| match &attempt.stage {
            Stage::Connecting(deadline) => Some(deadline),
            Stage::Greeting(_) => None,
        });
        deadlines
            .chain(self.untried.front().map(|_| &self.next_start))
            .map(Deadline::remaining)
            .min()
    }

    /// Whether the listener has proved itself.
    pub fn has_heard(&self) -> bool {
        self.has_heard
    }

    /// Whether no kernel has taken a connection.
    pub fn is_unanswered(&self) -> bool {
        !self.has_connected
    }

    /// What became of each address that was tried.
    pub fn causes(&self) -> String {
        let failed =
            self.failures.iter().map(|(address, Failure { cause, .. })| (address, &**cause));
        let silent = self.attempts.iter().map(|attempt| (&attempt.address, "no answer in time"));
        let causes = failed.chain(silent).map(|(address, cause)| format!("{address}: {cause}"));
        causes.collect::<Vec<_>>().join("; ")
    }

    /// `make_room` says whether it has freed a descriptor.
    pub fn advance(
        &mut self,
        course: &Course,
        make_room: &mut dyn FnMut() -> bool,
    ) -> Result<Standing> {
        let mut at = 0;
        while at < self.attempts.len() {
            let outcome = self.attempts[at].advance(course)?;
            self.has_connected |= matches!(self.attempts[at].stage, Stage::Greeting(_));
            let is_greeted =
                matches!(&self.attempts[at].stage, Stage::Greeting(h) if h.is_greeted());
            if is_greeted && !std::mem::replace(&mut self.has_heard, true) {
                let winner = self.attempts.swap_remove(at);
                self.abandon(course.poller);
                self.attempts.push(winner);
                at = 0;
            }
            let Some(outcome) = outcome else {
                at += 1;
                continue;
            };
            let Attempt { address, socket, stage } = self.attempts.remove(at);
            course.poller.remove(&socket);
            match (outcome, stage) {
                (Ok(verdict), Stage::Greeting(handshake)) => {
                    let session = Session { socket, key: handshake.session_key() };
                    return Ok(Standing::Won { address, verdict, session });
                }
                (Ok(_), Stage::Connecting(_)) => unreachable!("a verdict ends a handshake"),
                (Err(failure), _) => self.failures.push((address, failure)),
            }
            self.next_start = Deadline::after(Duration::ZERO);
        }
        while let Some(address) = self.untried.pop_front_if(|_| self.next_start.has_passed()) {
            self.start(address, course, make_room)?;
        }
        if self.attempts.is_empty() && self.untried.is_empty() {
            return Ok(Standing::Lost { hopeful: self.failures.iter().any(|each| each.1.hopeful) });
        }
        Ok(Standing::Running)
    }

    fn start(
        &mut self,
        address: SocketAddr,
        course: &Course,
        make_room: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        let socket = loop {
            match Socket::connect(address) {
                Ok(socket) => break socket,
                Err(cause) if !is_shortage(&cause) => {
                    self.failures.push((address, Failure::to_connect(cause)));
                    return Ok(());
                }
                Err(_) if base::fd::raise_open_file_limit() || make_room() => {}
                Err(cause) => {
                    return Err(cause).cannot(format_args!("open a socket for {address}"));
                }
            }
        };
        let events = EpollFlags::EPOLLIN | EpollFlags::EPOLLOUT | EpollFlags::EPOLLET;
        let watched = course.poller.add(&socket, events, course.token);
        watched.cannot(format_args!("watch a connection to {address}"))?;
        let stage = Stage::Connecting(Deadline::after(course.knock_for));
        self.attempts.push(Attempt { address, socket, stage });
        self.next_start = Deadline::after(HEAD_START);
        Ok(())
    }

    /// Ends the attempts that are under way, and starts no more.
    pub fn abandon(&mut self, poller: &Poller) {
        self.untried.clear();
        self.attempts.drain(..).for_each(|attempt| poller.remove(&attempt.socket));
    }
}

impl Attempt {
    /// `Some` when it is over.
    fn advance(&mut self, course: &Course) -> Result<Option<Result<Verdict, Failure>>> {
        let failure = |cause: &str, hopeful| Some(Err(Failure { cause: cause.into(), hopeful }));
        Ok(match &mut self.stage {
            Stage::Connecting(deadline) => match self.socket.is_connected() {
                Ok(true) => {
                    let handshake = Box::new((course.begin)()?);
                    // It only keeps a host that vanishes now from being waited for.
                    let _ = self.socket.bound_silence(Some(course.timeout));
                    let said = greeting::say(&self.socket, handshake.hello());
                    self.stage = Stage::Greeting(handshake);
                    said.err().and_then(|_| failure(course.hangup, true))
                }
                Ok(false) if deadline.has_passed() => {
                    failure(&format!("no answer in {:.1?}", deadline.allowed()), true)
                }
                Ok(false) => None,
                Err(cause) => Some(Err(Failure::to_connect(cause))),
            },
            Stage::Greeting(handshake) => {
                match greeting::advance(&self.socket, handshake, course.identity) {
                    Ok(Step::Continue(_)) => None,
                    Ok(Step::Answered(verdict)) => {
                        let _ = self.socket.bound_silence(None);
                        Some(Ok(verdict))
                    }
                    Err(cause) if cause.kind() == ErrorKind::TimedOut => failure(SILENT, false),
                    Ok(_) => failure("something else listens there", false),
                    Err(_) => failure(course.hangup, true),
                }
            }
        })
    }
}

impl Failure {
    fn to_connect(cause: io::Error) -> Self {
        // An outage may end within `KEEL_TIMEOUT`; a reset means that somebody listened.
        use ErrorKind::{BrokenPipe, ConnectionReset, HostUnreachable, TimedOut};
        let hopeful =
            matches!(cause.kind(), TimedOut | HostUnreachable | ConnectionReset | BrokenPipe);
        Self { cause: cause.to_string(), hopeful }
    }
}
