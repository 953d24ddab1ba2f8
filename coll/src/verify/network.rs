//! A seeded in-memory port for all the processes of a case. It delays messages, and either buffers
//! a send or holds it until its receive.

use std::collections::{BTreeMap, VecDeque};

use base::{Error, Rank, Result, Slab, error};
use datatype::{Buffer, Plain};
use fastrand::Rng;

use super::case::Case;
use crate::{Collective, Lanes, Peer, Port, Progress, Track, UserReduction};

enum Message {
    Buffered(Vec<u8>),
    Held(u32, Buffer),
}

#[derive(Default)]
struct Channel {
    messages: VecDeque<Message>,
    receives: VecDeque<(u32, Buffer)>,
}

pub struct Network {
    case: Case,
    rng: Rng,
    /// The process that is running.
    me: usize,
    /// By sender and receiver.
    channels: BTreeMap<(usize, usize), Channel>,
    requests: Slab<Option<Result<usize>>>,
    /// Requests to or from this process fail, and it does not run. Others hear of it at random.
    pub dead: Option<usize>,
}

pub fn bytes_of(buffer: &Buffer) -> Vec<u8> {
    let mut bytes = vec![0; buffer.len()];
    buffer.pack(0, &mut bytes);
    bytes
}

impl Network {
    pub fn new(case: Case, seed: u64) -> Network {
        let (channels, requests) = Default::default();
        Network { case, rng: Rng::with_seed(seed), me: 0, channels, requests, dead: None }
    }

    /// Runs a collective for each process to its end, and checks that nothing is left behind.
    pub fn run(
        &mut self,
        collectives: &mut [Collective],
        user: impl Fn(usize, UserReduction),
    ) -> Vec<Result<()>> {
        let mut outcomes = vec![Ok(()); collectives.len()];
        let mut running: Vec<usize> =
            (0..collectives.len()).filter(|&me| Some(me) != self.dead).collect();
        for turn in 0.. {
            assert!(turn < 1_000_000, "processes {running:?} hang in {:?}", self.case);
            let Some(index) = self.rng.choice(0..running.len()) else { break };
            self.me = running[index];
            match collectives[self.me].advance(self) {
                Progress::Pending if self.dead.is_some() && self.rng.u8(..50) == 0 => {
                    collectives[self.me].abandon(self, error!(ProcFailed, "a process is dead"));
                }
                Progress::Pending => self.deliver_some(),
                Progress::Reduce(arguments) => user(self.me, arguments),
                Progress::Done(outcome) => outcomes[running.swap_remove(index)] = outcome,
            }
        }
        assert!(
            self.requests.iter().count() == 0 && (self.channels.is_empty() || self.dead.is_some()),
            "{:?} leaves messages",
            self.case
        );
        outcomes
    }

    fn deliver_some(&mut self) {
        self.channels.retain(|_, channel| {
            if !channel.messages.is_empty() && !channel.receives.is_empty() && self.rng.u8(..4) == 0
            {
                let bytes = match channel.messages.pop_front().unwrap() {
                    Message::Buffered(bytes) => bytes,
                    Message::Held(request, data) => {
                        self.requests[request] = Some(Ok(0));
                        bytes_of(&data)
                    }
                };
                let (request, into) = channel.receives.pop_front().unwrap();
                into.unpack(0, &bytes[..bytes.len().min(into.len())]);
                let fits = bytes.len() <= into.len();
                self.requests[request] = Some(if fits {
                    Ok(bytes.len())
                } else {
                    Err(error!(Truncate, "{} bytes", bytes.len()))
                });
            }
            !(channel.messages.is_empty() && channel.receives.is_empty())
        });
    }

    /// The process, or else a request that has failed.
    fn reach(&mut self, peer: Peer) -> Result<usize, u32> {
        let process = self.case.process_of(self.me, peer).unwrap();
        if Some(process) == self.dead {
            return Err(self.requests.insert(Some(Err(error!(ProcFailed, "{process} is dead")))));
        }
        Ok(process)
    }
}

impl Port for Network {
    fn send(&mut self, to: Peer, data: Buffer) -> Result<Option<u32>> {
        let to = match self.reach(to) {
            Ok(to) => to,
            Err(failed) => return Ok(Some(failed)),
        };
        let request = self.rng.bool().then(|| self.requests.insert(None));
        let message = match request {
            Some(request) => Message::Held(request, data),
            None => Message::Buffered(bytes_of(&data)),
        };
        self.channels.entry((self.me, to)).or_default().messages.push_back(message);
        Ok(request)
    }

    fn receive(&mut self, from: Peer, into: Buffer) -> Result<u32> {
        let from = match self.reach(from) {
            Ok(from) => from,
            Err(failed) => return Ok(failed),
        };
        let request = self.requests.insert(None);
        self.channels.entry((from, self.me)).or_default().receives.push_back((request, into));
        Ok(request)
    }

    fn test(&mut self, request: u32) -> Option<Result<usize>> {
        let outcome = self.requests[request].take()?;
        self.requests.remove(request);
        Some(outcome)
    }

    fn interrupt(&mut self, request: u32, cause: &Error) {
        self.requests[request].get_or_insert(Err(cause.clone()));
        for Channel { messages, receives } in self.channels.values_mut() {
            messages
                .retain(|message| !matches!(message, Message::Held(held, _) if *held == request));
            receives.retain(|receive| receive.0 != request);
        }
    }

    fn dally(&mut self, _: &crate::Roll) -> bool {
        self.rng.bool()
    }
}

/// One process's view of the network, on which a send is now and then refused.
pub struct View<'a>(pub &'a mut Network, pub usize);

impl Track for View<'_> {
    fn send(&mut self, to: Peer, data: Plain) -> bool {
        let Self(network, me) = self;
        let to = network.case.process_of(*me, to).unwrap();
        network.rng.u8(..20) != 0 && {
            let channel = network.channels.entry((*me, to)).or_default();
            channel.messages.push_back(Message::Buffered(data.bytes().to_vec()));
            true
        }
    }

    fn receive(&mut self, from: Peer, into: Plain) -> bool {
        let Self(network, me) = self;
        let ends = (network.case.process_of(*me, from).unwrap(), *me);
        let Some(Channel { messages, .. }) = network.channels.get_mut(&ends) else { return false };
        let fits = |message: &mut Message| {
            matches!(message, Message::Buffered(bytes)
                if bytes.len() == into.size() && into.unpack_if_room(bytes))
        };
        let is_taken = messages.pop_front_if(fits).is_some();
        if messages.is_empty() {
            network.channels.remove(&ends);
        }
        is_taken
    }

    fn dally(&mut self, roll: &crate::Roll) -> bool {
        self.0.dally(roll)
    }
}

impl Lanes for View<'_> {
    fn send(&mut self, to: Rank, data: Plain) -> bool {
        Track::send(self, Peer::Local(to), data)
    }

    fn receive(&mut self, arrival: crate::Arrival, len: usize, take: impl FnOnce(Plain)) -> bool {
        let mut bytes = vec![0; len];
        // SAFETY: the vector outlives its use.
        let into = unsafe { Plain::new(bytes.as_mut_ptr(), len) };
        Track::receive(self, Peer::Local(arrival.from), into).then(|| take(into)).is_some()
    }
}
