//! MPI's ports, where a caller that knows the name and the port's owner get a plain socket.
//!
//! A name is `keel-CARD-NUMBER-KEY`, in hexadecimal. The connector checks callers on the service
//! thread, like any peer, and those that pass wait in the port's queue. The listener outlives the
//! port, so a caller of a closed one is told at once.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::time::Duration;

use base::{Deadline, Result, Secret, error, fail, random_bytes};
use hashbrown::HashMap;
use nix::poll::{PollFd, PollFlags};
use parking_lot::{Condvar, Mutex};

use crate::card::Card;
use crate::connector::greeting;
use crate::doors::Doors;
use crate::handshake::{Door, Handshake, Step, Verdict};
use crate::socket::Socket;

/// The least `MPI_MAX_PORT_NAME` of any ABI, less the terminator.
const NAME_MAX_BYTES: usize = 255;
const PREFIX: &str = "keel-";
const CARD_MAX_BYTES: usize =
    (NAME_MAX_BYTES - PREFIX.len() - "-ffffffff-".len()) / 2 - size_of::<Secret>();

/// A crowded lobby hangs up on real callers too, so they try again, after pauses that double from
/// a millisecond. A wrong key looks the same, and must not take long to report.
const CALLS: u32 = 10;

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
        let card = hex::encode(self.card.encode_in(CARD_MAX_BYTES));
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
    open: HashMap<u32, VecDeque<Socket>>,
    last_number: u32,
}

impl Ports {
    /// Gives a caller that has proved itself its verdict.
    pub fn admit(&self, number: u32, socket: Socket) {
        let mut queues = self.queues.lock();
        let queue = queues.open.get_mut(&number);
        let verdict = if queue.is_some() { Verdict::Welcome } else { Verdict::Settled };
        if let (Ok(()), Some(queue)) = (greeting::say(&socket, &[verdict as u8]), queue) {
            queue.push_back(socket);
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
        let mut causes = Vec::new();
        let routes = port.card.routes_from(self.card.host);
        for (&address, left) in routes.iter().zip((1..=routes.len() as u32).rev()) {
            let share = Deadline::after(deadline.remaining() / left);
            match self.call_patiently(port, address, share) {
                Ok((socket, Verdict::Welcome)) => return Ok(socket),
                Ok(_) => fail!(Port, "{port} is closed"),
                Err(cause) if is_hangup(&cause) => {
                    causes.push(format!("{address}: what listens there does not know this name"));
                }
                Err(cause) => causes.push(format!("{address}: {cause}")),
            }
        }
        if causes.is_empty() {
            fail!(Port, "{port} is on another host, and listens only on its loopback interface");
        }
        fail!(Port, "cannot reach {port} at {}", causes.join("; "))
    }

    fn call_patiently(
        &self,
        port: &Port,
        address: SocketAddr,
        deadline: Deadline,
    ) -> io::Result<(Socket, Verdict)> {
        for calls in 1..CALLS {
            match self.call_once(port, address, deadline) {
                Err(cause) if is_hangup(&cause) && !deadline.has_passed() => {
                    std::thread::sleep(Duration::from_millis(1 << (calls - 1)));
                }
                outcome => return outcome,
            }
        }
        self.call_once(port, address, deadline)
    }

    fn call_once(
        &self,
        port: &Port,
        address: SocketAddr,
        deadline: Deadline,
    ) -> io::Result<(Socket, Verdict)> {
        let socket = Socket::connect(address)?;
        let wait = |events| {
            let ready = base::fd::wait(&mut [PollFd::new(socket.as_fd(), events)], Some(deadline))?;
            ready.then_some(()).ok_or(io::Error::from(ErrorKind::TimedOut))
        };
        wait(PollFlags::POLLOUT)?;
        socket.is_connected()?;
        let (knock, nonce) = (self.knock(Door::Port(port.number)), random_bytes());
        let mut handshake =
            Handshake::knock(knock, port.key.clone(), nonce.map_err(io::Error::other)?);
        greeting::say(&socket, handshake.hello())?;
        loop {
            wait(PollFlags::POLLIN)?;
            match greeting::advance(&socket, &mut handshake, &self.identity)? {
                Step::Continue(_) => {}
                Step::Answered(verdict) => return Ok((socket, verdict)),
                _ => return Err(io::Error::other("something else listens there")),
            }
        }
    }
}

fn is_hangup(error: &io::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), UnexpectedEof | ConnectionReset | BrokenPipe)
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
