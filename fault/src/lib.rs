//! What the processes of a job know of failures, and how they agree in spite of them.
//!
//! A [`Witness`] is a state machine with no system call and no clock. It takes notices and notes,
//! and gives [`Act`]s for its owner to carry out.
//!
//! A process that is said to have failed *has* failed: everybody shuns it from then on, and if it
//! lives to hear so it becomes an *outcast*, which agrees on nothing. That makes the knowledge
//! perfect, as `agreement` needs. Notices travel through the launcher if it is Keel's, and
//! otherwise along the `ring`.

mod agreement;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod ring;
#[cfg(test)]
mod simulation;
mod tree;

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;

use agreement::Table;
pub use agreement::{Ballot, Roll, Vote};
use base::{Directory, Name, Process};
use ring::Ring;
pub use ring::Ward;
use serde::{Deserialize, Serialize};

/// A fact that every process of the job is to learn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    /// The cause is a whole sentence, which names the process.
    Failed { who: Name, cause: String },
    /// It has left in good order, and all that it sent has arrived.
    Gone(Name),
    /// With the communicator's id.
    Revoked(u64),
    /// The user has been told of the first failure.
    Told,
}

impl Notice {
    /// The same for all notices of one fact, however they word it.
    pub fn gist(&self) -> (u8, u64, u32) {
        match *self {
            Self::Failed { who, .. } => (0, who.job, who.rank),
            Self::Gone(who) => (1, who.job, who.rank),
            Self::Revoked(id) => (2, id, 0),
            Self::Told => (3, 0, 0),
        }
    }
}

/// What one witness says to another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Note {
    /// The sender now watches the receiver.
    Hello,
    /// Whether the sender may exit with no further word. It also answers a hello.
    State {
        is_resting: bool,
    },
    /// It says nothing.
    Knock,
    Notice(Notice),
    Ballot(Ballot),
}

impl Note {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("every note can be written")
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Act {
    Send(Process, Note),
    /// The end of this process must be noticed, even if nothing else is ever sent to it.
    Watch(Process),
    /// For the launcher to pass on.
    Report(Notice),
    /// It is news here.
    Heed(Notice),
}

/// Who passes notices on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relay {
    Launcher,
    Peers,
}

/// Names one agreement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket {
    table: u64,
    pub round: u64,
}

pub struct Witness<R> {
    me: Process,
    directory: Arc<Directory>,
    ring: Option<Ring>,
    known: HashSet<(u8, u64, u32)>,
    /// Those that have failed or gone.
    out: BTreeSet<Process>,
    tables: HashMap<u64, Table<R>>,
    /// For tables at which this process has yet to sit.
    early: Vec<(Process, Ballot)>,
    acts: VecDeque<Act>,
}

impl<R: Roll> Witness<R> {
    pub fn new(me: Process, size: u32, directory: Arc<Directory>, relay: Relay) -> Self {
        let ring = (relay == Relay::Peers).then(|| Ring::new(me, size));
        let (known, out, tables, early, acts) = Default::default();
        let mut witness = Self { me, directory, ring, known, out, tables, early, acts };
        witness.adapt();
        witness
    }

    pub fn next_act(&mut self) -> Option<Act> {
        self.acts.pop_front()
    }

    pub fn is_out(&self, process: Process) -> bool {
        self.out.contains(&process)
    }

    pub fn is_outcast(&self) -> bool {
        self.is_out(self.me)
    }

    /// Whether all of the job's lower ranks are out, and this one is not.
    pub fn is_first(&self) -> bool {
        self.out.range(..self.me).count() == self.me.index() && !self.is_outcast()
    }

    pub fn ward(&self) -> Option<Ward> {
        self.ring.as_ref()?.ward()
    }

    /// Tells the `peers` that would notice its end whether this process may now exit with no
    /// further word.
    pub fn rest(&mut self, is_resting: bool, peers: impl Iterator<Item = Process>) {
        let Some(ring) = &mut self.ring else { return };
        ring.note_state(self.me, is_resting);
        let peers = peers.filter(|peer| *peer != self.me && !self.out.contains(peer));
        self.acts.extend(peers.map(|peer| Act::Send(peer, Note::State { is_resting })));
    }

    pub fn is_resting(&self, process: Process) -> bool {
        self.ring.as_ref().is_some_and(|ring| ring.is_resting(process))
    }

    /// Whether this process watches and is watched, as far as it has to.
    pub fn is_in_ring(&self) -> bool {
        self.is_outcast() || self.ring.as_ref().is_none_or(Ring::is_closed)
    }

    /// For what this process has found out, or has from another job.
    pub fn announce(&mut self, notice: Notice) {
        if self.ring.is_none() && !self.known.contains(&notice.gist()) {
            self.acts.push_back(Act::Report(notice.clone()));
        }
        self.learn(notice);
    }

    /// For what the launcher says.
    pub fn learn(&mut self, notice: Notice) {
        if self.is_outcast() || !self.known.insert(notice.gist()) {
            return;
        }
        let is_one_fewer = match notice {
            Notice::Failed { who, .. } | Notice::Gone(who) => {
                self.out.insert(self.directory.number(who))
            }
            Notice::Revoked(_) | Notice::Told => false,
        };
        if let Some(ring) = &mut self.ring {
            ring.spread(&notice, &self.out, &mut self.acts);
        }
        self.acts.push_back(Act::Heed(notice));
        if is_one_fewer {
            self.adapt();
        }
    }

    /// For a process that is out, and that nobody needs to be told of.
    pub fn shun(&mut self, process: Process) {
        if self.out.insert(process) {
            self.adapt();
        }
    }

    pub fn hear(&mut self, from: Process, note: Note) {
        if self.is_out(from) || self.is_outcast() {
            return;
        }
        match (note, &mut self.ring) {
            (Note::Hello, Some(ring)) => ring.greet(from, &mut self.acts),
            (Note::State { is_resting }, Some(ring)) => ring.note_state(from, is_resting),
            (Note::Hello | Note::State { .. }, None) | (Note::Knock, _) => {}
            (Note::Notice(notice), _) => self.announce(notice),
            (Note::Ballot(ballot), _) => match self.tables.get_mut(&ballot.table) {
                Some(table) => {
                    table.receive(from, ballot);
                    table.advance(&self.out, &mut self.acts);
                }
                None => self.early.push((from, ballot)),
            },
        }
    }

    /// Begins the next agreement among the members of `roll`, who all give the same `table`.
    pub fn cast(&mut self, table: u64, roll: impl FnOnce() -> R, vote: Vote) -> Ticket {
        let seat = self.tables.entry(table).or_insert_with(|| Table::new(table, roll(), self.me));
        for (from, ballot) in self.early.extract_if(.., |(_, ballot)| ballot.table == table) {
            seat.receive(from, ballot);
        }
        let round = seat.cast(vote);
        seat.advance(&self.out, &mut self.acts);
        Ticket { table, round }
    }

    /// The decision, once there is one. An outcast gets none that was not made before.
    pub fn take(&mut self, ticket: Ticket) -> Option<Vote> {
        self.tables.get_mut(&ticket.table)?.take(ticket.round)
    }

    fn adapt(&mut self) {
        self.ring.iter_mut().for_each(|ring| ring.heal(&self.out, &mut self.acts));
        self.tables.values_mut().for_each(|table| table.advance(&self.out, &mut self.acts));
    }
}
