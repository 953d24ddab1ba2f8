//! The effort to connect to one peer: a race of its addresses, and more while there is hope.

use std::cmp::Reverse;
use std::net::SocketAddr;
use std::time::Duration;

use base::{Deadline, Process, Result, fail};

use super::lobby::Lobby;
use super::{Context, Token};
use crate::handshake::Verdict;
use crate::networks::common_bits;
use crate::race::{Course, Race, Standing};
use crate::socket::Socket;
use crate::vigil::SILENT;

const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// The kernel doubles its pauses, and would sleep through the end of an outage.
const KNOCK_FOR: Duration = Duration::from_millis(1500);

enum Stage {
    Resting(Deadline),
    Racing(Race),
}

pub struct Dial {
    peer: Process,
    /// Never empty.
    routes: Vec<SocketAddr>,
    stage: Stage,
    /// When to stop racing. It runs from the first failure since the peer was last heard.
    patience: Option<Deadline>,
    pause: Duration,
}

impl Dial {
    pub fn new(peer: Process, routes: Vec<SocketAddr>) -> Self {
        let stage = Stage::Resting(Deadline::after(Duration::ZERO));
        Self { peer, routes, stage, patience: None, pause: FIRST_PAUSE }
    }

    /// How soon [`Self::advance`] is due even if the sockets stay quiet.
    pub fn due_in(&self) -> Option<Duration> {
        match &self.stage {
            Stage::Resting(deadline) => Some(deadline.remaining()),
            Stage::Racing(race) => race.due_in(),
        }
    }

    /// Takes the next step, if one can be taken. A socket or an error ends the dial.
    pub fn advance(&mut self, context: &Context, lobby: &mut Lobby) -> Result<Option<Socket>> {
        if matches!(self.stage, Stage::Resting(deadline) if deadline.has_passed()) {
            // So a dead network costs a head start once, and not for every peer.
            if let Some(proven) = context.proven.get() {
                self.routes.sort_by_key(|route| Reverse(common_bits(route.ip(), proven)));
            }
            self.stage = Stage::Racing(Race::new(&self.routes));
        }
        let (peer, Stage::Racing(race)) = (self.peer, &mut self.stage) else { return Ok(None) };
        let course = Course {
            identity: &context.identity,
            poller: &context.poller,
            token: Token::Dial(peer).into(),
            timeout: context.timeout,
            knock_for: KNOCK_FOR.min(context.timeout),
            hangup: "it hung up during the handshake",
            begin: &|| context.begin_handshake(peer),
        };
        let standing = race.advance(&course, &mut || lobby.evict(context));
        if race.has_heard() {
            self.patience = None;
        }
        match standing.map_err(|error| error.context(format_args!("cannot connect to {peer}")))? {
            Standing::Running => Ok(None),
            Standing::Won { address, verdict, session } => {
                if !address.ip().is_loopback() {
                    context.proven.set(Some(address.ip()));
                }
                self.obey(verdict, session.socket)
            }
            Standing::Lost { hopeful } => {
                let patience = self.patience.get_or_insert(Deadline::after(context.timeout));
                if !hopeful || patience.has_passed() {
                    let verdict = if hopeful && race.is_unanswered() {
                        format!("; {SILENT}")
                    } else {
                        String::new()
                    };
                    fail!(ProcFailed, "cannot connect to {peer} at {}{verdict}", race.causes());
                }
                self.stage = Stage::Resting(Deadline::after(self.pause));
                self.pause = (2 * self.pause).min(LONGEST_PAUSE);
                Ok(None)
            }
        }
    }

    fn obey(&mut self, verdict: Verdict, socket: Socket) -> Result<Option<Socket>> {
        self.stage = Stage::Resting(Deadline::after(LONGEST_PAUSE));
        let peer = self.peer;
        match verdict {
            Verdict::Welcome => Ok(Some(socket)),
            // The peer's connection should come now. Dialling again notices if it dies first.
            Verdict::Crossed => Ok(None),
            Verdict::Settled => {
                fail!(ProcFailed, "{peer} has given up its connection to this rank")
            }
            Verdict::Full => fail!(
                Other,
                "{peer} has no descriptor left for a connection; raise RLIMIT_NOFILE (ulimit -n)"
            ),
        }
    }

    /// Stops watching its sockets.
    pub fn abandon(&mut self, context: &Context) {
        if let Stage::Racing(race) = &mut self.stage {
            race.abandon(&context.poller);
        }
    }

    pub fn is_resting(&self) -> bool {
        matches!(self.stage, Stage::Resting(_))
    }
}
