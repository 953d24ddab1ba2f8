//! MPI's ports, where a caller that knows the name and the port's owner get a plain socket.
//!
//! A name is `keel-CARD-NUMBER-KEY`, in hexadecimal. The connector checks callers on the service
//! thread, like any peer, and those that pass wait in the port's queue. The listener outlives the
//! port, so a caller of a closed one is told at once.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use base::{Deadline, Name, OsContext, Poller, Process, Result, Secret, error, fail, random_bytes};
use hashbrown::HashMap;
use parking_lot::{Condvar, Mutex};

use crate::card::Card;
use crate::doors::Doors;
use crate::greeting;
use crate::handshake::{Door, Handshake, Identity, Knock, Verdict};
use crate::race::{Course, Race, Standing};
use crate::socket::Socket;

/// The least `MPI_MAX_PORT_NAME` of any ABI, less the terminator.
const NAME_MAX_BYTES: usize = 255;
const PREFIX: &str = "keel-";
const CARD_MAX_BYTES: usize =
    (NAME_MAX_BYTES - PREFIX.len() - "-ffffffff-".len()) / 2 - size_of::<Secret>();

/// A crowded lobby hangs up on real callers too, so they try again, after pauses that double from
/// a millisecond. A wrong key looks the same, and must not take long to report.
const CALLS: u32 = 10;

/// A connection whose other end has proved itself.
#[derive(Debug)]
pub struct Session {
    pub socket: Socket,
    /// Both ends have it, and no other connection does.
    pub key: Secret,
}

#[derive(Clone, Debug)]
pub struct Port {
    card: Card,
    number: u32,
    key: Secret,
}

impl Port {
    pub fn parse(name: &str) -> Result<Self> {
        let read = || {
            let mut parts = name.trim_end().strip_prefix(PREFIX)?.splitn(3, '-');
            let card = Card::decode(&hex::decode(parts.next()?).ok()?)?;
            let number = u32::from_str_radix(parts.next()?, 16).ok()?;
            let key = Secret(hex::decode(parts.next()?).ok()?.try_into().ok()?);
            Some(Self { card, number, key })
        };
        read().ok_or_else(|| {
            // The rest may be a key.
            let shown = &name[..name.floor_char_boundary(40)];
            let more = if shown.len() < name.len() { "..." } else { "" };
            error!(Port, "{shown:?}{more} is no name that MPI_Open_port gives")
        })
    }

    /// Whoever has it may call.
    pub fn name(&self) -> String {
        self.name_within(CARD_MAX_BYTES)
    }

    pub(crate) fn name_within(&self, card_bytes: usize) -> String {
        let card = hex::encode(self.card.encode_in(card_bytes));
        format!("{PREFIX}{card}-{:x}-{}", self.number, hex::encode(self.key.0))
    }
}

/// For messages, so without the key.
impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "port {} behind TCP port {}", self.number, self.card.port)
    }
}

#[derive(Default)]
pub struct Ports {
    queues: Mutex<Queues>,
    changed: Condvar,
}

#[derive(Default)]
struct Queues {
    open: HashMap<u32, VecDeque<Session>>,
    last_number: u32,
}

impl Ports {
    pub fn is_any_open(&self) -> bool {
        !self.queues.lock().open.is_empty()
    }

    /// Gives a caller that has proved itself its verdict.
    pub fn admit(&self, number: u32, session: Session) {
        let mut queues = self.queues.lock();
        let queue = queues.open.get_mut(&number);
        let verdict = if queue.is_some() { Verdict::Welcome } else { Verdict::Settled };
        if let (Ok(()), Some(queue)) = (greeting::say(&session.socket, &[verdict as u8]), queue) {
            queue.push_back(session);
            self.changed.notify_all();
        }
    }
}

impl Doors {
    pub fn open_port(&self) -> Port {
        let mut queues = self.ports.queues.lock();
        queues.last_number += 1;
        let number = queues.last_number;
        queues.open.insert(number, VecDeque::new());
        Port { card: self.card.clone(), number, key: self.identity.key_to(Door::Port(number)) }
    }

    /// Hangs up on the callers that wait.
    pub fn close_port(&self, port: &Port) -> Result<()> {
        let closed = self.ports.queues.lock().open.remove(&self.number_of(port)?);
        self.ports.changed.notify_all();
        closed.map(drop).ok_or_else(|| error!(Port, "{port} is closed already"))
    }

    fn number_of(&self, port: &Port) -> Result<u32> {
        if self.identity.key_to(Door::Port(port.number)).0 != port.key.0 {
            fail!(Port, "{port} was not opened by this process");
        }
        Ok(port.number)
    }

    /// The caller that has waited longest. `None` once the deadline has passed.
    pub fn next_caller(&self, port: &Port, deadline: Deadline) -> Result<Option<Socket>> {
        Ok(self.next_session(port, deadline)?.map(|session| session.socket))
    }

    pub(crate) fn next_session(&self, port: &Port, deadline: Deadline) -> Result<Option<Session>> {
        let number = self.number_of(port)?;
        let mut queues = self.ports.queues.lock();
        loop {
            let Some(queue) = queues.open.get_mut(&number) else { fail!(Port, "{port} is closed") };
            if !queue.is_empty() || deadline.has_passed() {
                return Ok(queue.pop_front());
            }
            self.ports.changed.wait_for(&mut queues, deadline.remaining());
        }
    }

    /// Returns once this process is in the port's queue.
    pub fn call(&self, port: &Port, deadline: Deadline) -> Result<Socket> {
        Ok(port.call(self.own_name(), &self.card, deadline)?.socket)
    }
}

impl Port {
    /// `card` tells which host the caller is on.
    pub(crate) fn call(&self, caller: Name, card: &Card, deadline: Deadline) -> Result<Session> {
        let routes = self.card.routes_from(card);
        if routes.is_empty() {
            fail!(
                Port,
                "{self} is on another host, and listens only on loopback; set KEEL_TCP_IF for its job"
            );
        }
        let knock = Knock { caller, door: Door::Port(self.number) };
        let begin = || Ok(Handshake::knock(knock, self.key.clone(), random_bytes()?));
        let course = Course {
            // A dialer that brings its own key never consults this.
            identity: &Identity { me: Process(caller.rank), size: 0, secret: self.key.clone() },
            poller: &Poller::new()?,
            token: 0,
            knock_for: deadline.remaining(),
            timeout: deadline.remaining(),
            hangup: "what listens there does not know this name",
            begin: &begin,
        };
        let (mut race, mut calls) = (Race::new(&routes), 1);
        loop {
            match race.advance(&course, &mut || false)? {
                Standing::Won { verdict: Verdict::Welcome, session, .. } => return Ok(session),
                Standing::Won { .. } => fail!(Port, "{self} is closed"),
                Standing::Lost { hopeful: true } if calls < CALLS && !deadline.has_passed() => {
                    std::thread::sleep(Duration::from_millis(1 << (calls - 1)));
                    (race, calls) = (Race::new(&routes), calls + 1);
                }
                Standing::Running if !deadline.has_passed() => {
                    let due = race.due_in().unwrap_or(Duration::MAX).min(deadline.remaining());
                    base::fd::wait_readable(course.poller, Deadline::after(due))
                        .cannot(format_args!("wait for {self}"))?;
                    course.poller.ready().for_each(drop);
                }
                _ => fail!(Port, "cannot reach {self} at {}", race.causes()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn port_with_many_addresses() -> Port {
        let address = [&[16][..], &[0xfd; 16]].concat();
        let card = Card::decode(&[vec![1; 18], address.repeat(10)].concat()).unwrap();
        Port { card, number: u32::MAX, key: Secret([0xab; 32]) }
    }

    #[test]
    fn the_longest_name_fits_and_reads_back() {
        let name = port_with_many_addresses().name();
        assert!(name.len() <= NAME_MAX_BYTES);
        assert_eq!(Port::parse(&format!("{name}  ")).unwrap().name(), name);
    }

    #[test]
    fn a_cut_name_is_refused_without_showing_its_key() {
        let name = port_with_many_addresses().name();
        for len in 0..name.len() {
            let error = Port::parse(&name[..len]).unwrap_err();
            assert!(error.class() == base::Class::Port && !error.message().contains("abab"));
        }
    }
}
