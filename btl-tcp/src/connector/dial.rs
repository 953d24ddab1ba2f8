//! The effort to connect to one peer.
//!
//! A round tries each address in turn. A refusal or a wrong answer rules an address out; a
//! hang-up does not, since a crowded lobby drops real peers too, and so earns another round.
//! Once the peer's kernel has taken the connection there is no deadline: a process that is
//! stopped or swamped is still alive, and its death would reset the connection.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use base::{Deadline, OsContext, Process, Result, error, fail};
use nix::sys::epoll::EpollFlags;

use super::lobby::Lobby;
use super::{Context, Token, greeting};
use crate::handshake::{Handshake, Step, Verdict};
use crate::socket::Socket;

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

enum Stage {
    /// Before the next address.
    Resting(Deadline),
    Connecting(Socket, Deadline),
    Greeting(Socket, Box<Handshake>),
}

pub struct Dial {
    peer: Process,
    /// Never empty.
    routes: Vec<SocketAddr>,
    stage: Stage,
    /// Why each address of this round failed. Its length is the index of the current one.
    causes: Vec<String>,
    /// Whether any of those may do better next time.
    hopeful: bool,
    /// When to stop making rounds. It runs from the first failure since the peer was last heard.
    patience: Option<Deadline>,
    pause: Duration,
}

impl Dial {
    pub fn new(peer: Process, routes: Vec<SocketAddr>) -> Self {
        let stage = Stage::Resting(Deadline::after(Duration::ZERO));
        let causes = Vec::new();
        Self { peer, routes, stage, causes, hopeful: false, patience: None, pause: FIRST_PAUSE }
    }

    /// How soon [`Self::advance`] is due even if the socket stays quiet.
    pub fn due_in(&self) -> Option<Duration> {
        match &self.stage {
            Stage::Resting(deadline) | Stage::Connecting(_, deadline) => Some(deadline.remaining()),
            Stage::Greeting(..) => None,
        }
    }

    /// Takes the next step, if one can be taken. A socket or an error ends the dial.
    pub fn advance(&mut self, context: &Context, lobby: &mut Lobby) -> Result<Option<Socket>> {
        match &mut self.stage {
            Stage::Resting(deadline) if deadline.has_passed() => self.connect(context, lobby)?,
            Stage::Resting(_) => {}
            Stage::Connecting(socket, deadline) => match socket.is_connected() {
                Ok(true) => self.greet(context)?,
                Ok(false) if deadline.has_passed() => {
                    let cause = format!("no answer in {:?} (KEEL_TIMEOUT)", deadline.allowed());
                    self.fail(context, cause, false)?;
                }
                Ok(false) => {}
                Err(cause) => self.fail_to_connect(context, cause)?,
            },
            Stage::Greeting(socket, handshake) => {
                let step = greeting::advance(socket, handshake, &context.identity);
                if handshake.is_greeted() {
                    self.patience = None;
                }
                match step {
                    Ok(Step::Continue(_)) => {}
                    Ok(Step::Answered(verdict)) => return self.obey(context, verdict),
                    Ok(_) => self.fail(context, "something else listens there", false)?,
                    Err(_) => self.fail(context, "it hung up during the handshake", true)?,
                }
            }
        }
        Ok(None)
    }

    fn connect(&mut self, context: &Context, lobby: &mut Lobby) -> Result<()> {
        let socket = loop {
            match Socket::connect(self.routes[self.causes.len()]) {
                Ok(socket) => break socket,
                Err(cause) if !super::is_shortage(&cause) => {
                    return self.fail_to_connect(context, cause);
                }
                Err(_) if base::fd::raise_open_file_limit() || lobby.evict(context) => {}
                Err(cause) => return Err(cause).cannot(format_args!("connect to {}", self.peer)),
            }
        };
        let events = EpollFlags::EPOLLIN | EpollFlags::EPOLLOUT | EpollFlags::EPOLLET;
        let watched = context.poller.add(&socket, events, Token::Dial(self.peer).into());
        watched.cannot(format_args!("watch a connection to {}", self.peer))?;
        let share = context.timeout / self.routes.len() as u32;
        self.stage = Stage::Connecting(socket, Deadline::after(share));
        Ok(())
    }

    fn greet(&mut self, context: &Context) -> Result<()> {
        let handshake = Box::new(context.begin_handshake(self.peer)?);
        let socket = self.take_socket(Duration::ZERO).expect("a connected socket");
        let said = greeting::say(&socket, handshake.hello());
        self.stage = Stage::Greeting(socket, handshake);
        said.or_else(|cause| self.fail(context, cause, true))
    }

    fn obey(&mut self, context: &Context, verdict: Verdict) -> Result<Option<Socket>> {
        let socket = self.rest(context, LONGEST_PAUSE);
        let peer = self.peer;
        match verdict {
            Verdict::Welcome => Ok(socket),
            // The peer's connection should come now. Dialling again notices if it dies first.
            Verdict::Crossed => Ok(None),
            Verdict::Settled => {
                fail!(ProcAborted, "{peer} has given up its connection to this rank")
            }
            Verdict::Full => fail!(
                Other,
                "{peer} has no descriptor left for a connection; raise RLIMIT_NOFILE (ulimit -n)"
            ),
        }
    }

    fn fail_to_connect(&mut self, context: &Context, cause: io::Error) -> Result<()> {
        // The kernel may tire sooner than `KEEL_TIMEOUT`; a reset means that somebody listened.
        let hopeful = matches!(
            cause.kind(),
            ErrorKind::TimedOut | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe
        );
        self.fail(context, cause, hopeful)
    }

    /// Moves on from the current address.
    fn fail(&mut self, context: &Context, cause: impl Display, hopeful: bool) -> Result<()> {
        self.rest(context, Duration::ZERO);
        self.causes.push(format!("{}: {cause}", self.routes[self.causes.len()]));
        self.hopeful |= hopeful;
        if self.causes.len() < self.routes.len() {
            return Ok(());
        }
        let patience = self.patience.get_or_insert(Deadline::after(context.timeout));
        if !self.hopeful || patience.has_passed() {
            let causes = self.causes.join("; ");
            return Err(error!(ProcAborted, "cannot connect to {} at {causes}", self.peer));
        }
        self.causes.clear();
        self.hopeful = false;
        self.rest(context, self.pause);
        self.pause = (2 * self.pause).min(LONGEST_PAUSE);
        Ok(())
    }

    /// Stops watching the socket, if there is one, and yields it.
    pub fn rest(&mut self, context: &Context, pause: Duration) -> Option<Socket> {
        self.take_socket(pause).inspect(|socket| context.poller.remove(socket))
    }

    fn take_socket(&mut self, pause: Duration) -> Option<Socket> {
        match std::mem::replace(&mut self.stage, Stage::Resting(Deadline::after(pause))) {
            Stage::Resting(_) => None,
            Stage::Connecting(socket, _) | Stage::Greeting(socket, _) => Some(socket),
        }
    }

    pub fn is_resting(&self) -> bool {
        matches!(self.stage, Stage::Resting(_))
    }
}
