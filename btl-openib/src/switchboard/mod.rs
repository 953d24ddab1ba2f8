//! The service thread's half: it connects queue pairs. `events` listens to the device.
//!
//! Two processes exchange their addresses over the *side channel*, an authenticated transport of
//! this one's own. Each sends `Hello` when it wants a connection or hears a `Hello`, so calls that
//! cross need no judge, and `Ready` when it can receive. The channel then stays open: it shows a
//! peer's end at once, which a queue pair does not, and carries the cause when an adapter fails.
//!
//! Nothing here ends the process. What it finds goes to the engine as [`News`].

mod events;
mod operator;

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use base::{Deadline, Error, Mailbox, Process, Result, error};
use btl::{Cards, Endpoint, Flow, Sink};
use hashbrown::HashMap;
use ibverbs_sys::ibv_port_state::IBV_PORT_ACTIVE;
use serde::{Deserialize, Serialize};

pub use self::operator::Operator;
use crate::budget::Terms;
use crate::credit::{Credit, RESERVE};
use crate::port::Port;
use crate::verbs::{Address, Pair, Queues, Tuning};

pub enum News {
    /// Packets may come from now on.
    Open(Process, Pair, Terms, Credit),
    /// Packets may be sent.
    Ready(Process),
    Lost(Process, Error),
    /// The adapter is of no more use.
    Fault(Error),
}

/// What passes from here to the engine's half.
pub struct Bulletin {
    pub news: Mailbox<News>,
    /// Set after bad news, so that no post succeeds before that has been read.
    pub alarm: AtomicBool,
}

#[derive(Serialize, Deserialize)]
enum Word {
    Hello { address: Address, terms: Terms, window: u32 },
    Ready,
    Broken(String),
}

struct Answer {
    pair: Pair,
    address: Address,
    terms: Terms,
    credit: Credit,
    /// Whether the peer has said `Ready`.
    is_ready: bool,
    deadline: Deadline,
}

enum Call {
    /// This end has said `Hello`.
    Waiting(Pair),
    /// Both have, and the peer's address is being looked for.
    Resolving(Box<Answer>),
    /// By the pair of this number.
    Connected(u32),
    Over,
}

/// What the side channel has reported, in order.
#[derive(Default)]
struct Heard(Vec<(Process, Result<Word>)>);

// SAFETY: it gives no landing place.
unsafe impl Sink for Heard {
    fn frame(&mut self, from: Process, _: u8, bytes: &[u8]) -> Flow {
        let senseless = |_| error!(ProcFailed, "{from} runs another version of Keel");
        self.0.push((from, postcard::from_bytes(bytes).map_err(senseless)));
        Flow::Continue
    }

    fn landing(&mut self, _: Process, _: u32, _: usize) -> Option<*mut u8> {
        None
    }

    fn landed(&mut self, _: Process, _: u32) {}

    fn sent(&mut self, _: Process, _: u32) {}

    fn lost(&mut self, peer: Process, cause: Error) {
        self.0.push((peer, Err(cause)));
    }
}

/// The one card that the side channel is about to ask for.
struct Given<'a>(Option<&'a [u8]>);

impl Cards for Given<'_> {
    fn card(&self, _: Process) -> Result<Option<Vec<u8>>> {
        Ok(self.0.map(Vec::from))
    }
}

/// What every connection is made with.
pub struct Kit {
    pub queues: Arc<Queues>,
    pub port: Port,
    pub tuning: Tuning,
    pub terms: Terms,
    pub window: u32,
}

pub struct Switchboard<S> {
    pub side: S,
    kit: Kit,
    calls: HashMap<Process, Call>,
    unresolved: VecDeque<Process>,
    bulletin: Arc<Bulletin>,
    /// What is wrong with the adapter. The engine is told once a connection is concerned.
    fault: Option<Error>,
    is_port_at_fault: bool,
    /// Whether the device can still give events.
    is_listening: bool,
    is_closing: bool,
}

impl<S: Endpoint> Switchboard<S> {
    pub fn new(side: S, kit: Kit, bulletin: Arc<Bulletin>) -> Self {
        let (calls, unresolved, fault, is_port_at_fault, is_closing) = Default::default();
        Self {
            side,
            kit,
            calls,
            unresolved,
            bulletin,
            fault,
            is_port_at_fault,
            is_listening: true,
            is_closing,
        }
    }

    pub fn reach(&mut self, peer: Process, side_card: &[u8]) -> Result<bool> {
        self.side.reach(peer, &Given(Some(side_card)))
    }

    /// Begins to connect to a peer that has been reached, unless that has begun.
    pub fn dial(&mut self, peer: Process) {
        if self.calls.contains_key(&peer) || self.is_closing {
            return;
        }
        self.calls.insert(peer, Call::Over);
        if let Some(fault) = self.fault.clone() {
            self.say(peer, &Word::Broken(fault.to_string()));
            return self.raise(News::Fault(fault));
        }
        let Kit { queues, port, terms, window, .. } = &self.kit;
        // The first has had its buffers from the start. One that gets none shares those of the
        // others, and its peer's adapter tries again whenever none is free.
        if self.calls.len() > 1 {
            let _ = queues.add_buffers((window + RESERVE) as usize);
        }
        match Pair::new(queues, port, terms.piece_bytes == 0) {
            Ok(pair) => {
                let hello = Word::Hello { address: pair.address, terms: *terms, window: *window };
                self.calls.insert(peer, Call::Waiting(pair));
                self.say(peer, &hello);
            }
            Err(cause) => self.break_off(peer, &cause.to_string()),
        }
    }

    /// Reports a peer lost for what has happened at this end, and tells it why.
    pub fn break_off(&mut self, peer: Process, cause: &str) {
        // The trouble may only be the first sign of the adapter's.
        self.read_events();
        // Sends fail as soon as a link begins to go down. Soft-RoCE then waits for the change to
        // end but answers with the state from before it, so only a second answer is sure.
        let (context, number) = (&self.kit.queues.device.context, self.kit.port.number);
        let is_down = || context.port(number).is_ok_and(|port| port.state != IBV_PORT_ACTIVE);
        if is_down() || is_down() {
            self.note_port(false);
        }
        if self.fault.is_none() {
            self.say(peer, &Word::Broken(cause.into()));
            self.calls.insert(peer, Call::Over);
            self.raise(News::Lost(
                peer,
                error!(ProcFailed, "the connection to {peer} failed: {cause}"),
            ));
        }
    }

    /// The peer sees this as an end.
    pub fn hang_up(&mut self, peer: Process) {
        self.calls.insert(peer, Call::Over);
        // A peer that is told of a fault hangs up itself, when it has read that.
        if self.fault.is_none() {
            self.with_side(|side, heard| side.abandon(peer, heard));
        }
    }

    pub fn close(&mut self) {
        self.is_closing = true;
        self.side.close();
    }

    pub fn patrol(&mut self) {
        self.with_side(S::patrol);
    }

    fn with_side<R>(&mut self, action: impl FnOnce(&mut S, &mut Heard) -> R) -> R {
        let mut heard = Heard::default();
        let result = action(&mut self.side, &mut heard);
        heard.0.into_iter().for_each(|(peer, word)| self.hear(peer, word));
        result
    }

    fn say(&mut self, peer: Process, word: &Word) {
        let bytes = postcard::to_stdvec(word).expect("every word can be written");
        // So little is never refused, except for a peer that is being reported lost.
        if !self.is_closing && self.side.reach(peer, &Given(None)).unwrap_or(false) {
            let _ = self.side.send(peer, 0, bytes.len(), |out| out.copy_from_slice(&bytes));
            self.side.flush();
        }
    }

    fn hear(&mut self, peer: Process, word: Result<Word>) {
        let cause = match word {
            Ok(Word::Hello { address, terms, window }) => {
                return self.answer(peer, &address, terms, window);
            }
            Ok(Word::Ready) => {
                return match self.calls.get_mut(&peer) {
                    Some(Call::Resolving(answer)) => answer.is_ready = true,
                    _ => self.bulletin.news.ring(Some(News::Ready(peer))),
                };
            }
            Ok(Word::Broken(cause)) => error!(ProcFailed, "{peer} reports: {cause}"),
            Err(cause) => cause,
        };
        self.calls.insert(peer, Call::Over);
        self.raise(News::Lost(peer, cause));
    }

    fn answer(&mut self, peer: Process, address: &Address, terms: Terms, window: u32) {
        self.dial(peer);
        let Some(call @ Call::Waiting(_)) = self.calls.get_mut(&peer) else { return };
        let Call::Waiting(pair) = std::mem::replace(call, Call::Over) else { return };
        let (terms, credit) = (self.kit.terms.with(terms), Credit::new(window, self.kit.window));
        let deadline = Deadline::after(self.kit.tuning.patience);
        self.connect(
            peer,
            Box::new(Answer { pair, address: *address, terms, credit, is_ready: false, deadline }),
        );
    }

    /// On RoCE this asks the network for the peer's Ethernet address, which may get no reply in
    /// time when a large job starts.
    fn connect(&mut self, peer: Process, answer: Box<Answer>) {
        match answer.pair.connect(&answer.address, &self.kit.port, self.kit.tuning) {
            Err(cause) if cause.kind() == ErrorKind::TimedOut && !answer.deadline.has_passed() => {
                self.calls.insert(peer, Call::Resolving(answer));
                self.unresolved.push_back(peer);
            }
            Err(cause) => {
                let port = &self.kit.port;
                let hint =
                    "KEEL_IB_DEVICE and KEEL_IB_GID choose another, and KEEL_BTL=^openib none";
                self.break_off(peer, &format!("no path from {port}: {cause}; {hint}"));
            }
            Ok(()) => {
                let Answer { pair, terms, credit, is_ready, .. } = *answer;
                self.calls.insert(peer, Call::Connected(pair.address.number));
                self.bulletin.news.ring(Some(News::Open(peer, pair, terms, credit)));
                self.bulletin.news.ring(is_ready.then_some(News::Ready(peer)));
                self.say(peer, &Word::Ready);
            }
        }
    }

    /// Only one, since it may take a second.
    fn try_one_again(&mut self) {
        if let Some(peer) = self.unresolved.pop_front()
            && let Some(Call::Resolving(answer)) = self.calls.insert(peer, Call::Over)
        {
            self.connect(peer, answer);
        }
    }

    fn raise(&self, news: News) {
        self.bulletin.news.ring(Some(news));
        self.bulletin.alarm.store(true, SeqCst);
    }
}
