//! Communicators.

mod context;
mod create;
mod inter;
mod retired;
mod ties;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use base::{Class, Error, Process, Rank, Result, error, fail};
use coll::Members;
pub(crate) use context::Series;
pub use context::{ContextId, Plane};
use parking_lot::Mutex;
pub(crate) use ties::Ties;

use crate::attribute::{Attributed, Attributes};
use crate::engine::EngineCell;
use crate::errhandler::{Blame, Handled, Slot};
use crate::failure::Ledger;
use crate::topology::Topology;
use crate::{
    Facts, Group, Hints, Kind, Likeness, Object, Peer, Shared, buffered, collective, own_table,
};

pub type Comm = Object<Communicator>;

const WORLD: u32 = 0;
const SELF: u32 = 1;

pub struct Communicator {
    id: ContextId,
    rank: Rank,
    /// The group that ranks in point-to-point calls refer to.
    peers: Group,
    inter: Option<Inter>,
    pub(crate) collectives: EngineCell<collective::State>,
    pub(crate) send_buffer: EngineCell<Option<buffered::Attached>>,
    pub(crate) ledger: Ledger,
    _ties: Ties,
    children: AtomicU64,
    series: Series,
    pub topology: Option<Arc<Topology>>,
    errhandler: Slot,
    pub(crate) attributes: Attributes,
    pub name: Mutex<String>,
    /// Only those that the program has given.
    hints: Mutex<Hints>,
}

#[derive(Clone)]
struct Inter {
    local: Group,
    /// True in one of the two groups, to break ties.
    is_first: bool,
}

impl Kind for Communicator {
    const NOUN: &str = "communicator";
    const CLASS: Class = Class::Comm;
    const PREDEFINED: &[&str] = &["MPI_COMM_WORLD", "MPI_COMM_SELF"];
    own_table!(Communicator);
}

impl Handled for Communicator {
    fn errhandler(&self) -> &Slot {
        &self.errhandler
    }
}

impl Attributed for Communicator {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

impl Communicator {
    /// An intracommunicator. `id` is the same on all its members, and used for nothing else.
    pub fn new(id: ContextId, group: Group, rank: Rank, errhandler: Slot) -> Self {
        Self::build(id, group, None, rank, errhandler)
    }

    fn build(
        id: ContextId,
        peers: Group,
        inter: Option<Inter>,
        rank: Rank,
        errhandler: Slot,
    ) -> Self {
        let members = match &inter {
            None => Members { rank, size: peers.size(), remote_size: None },
            Some(inter) => {
                Members { rank, size: inter.local.size(), remote_size: Some(peers.size()) }
            }
        };
        Self {
            _ties: Ties::to(&peers, inter.as_ref().map(|inter| &inter.local)),
            id,
            rank,
            peers,
            inter,
            collectives: EngineCell::new(collective::State::new(members)),
            send_buffer: EngineCell::default(),
            ledger: Ledger::default(),
            children: AtomicU64::new(0),
            series: Series::default(),
            topology: None,
            errhandler,
            attributes: Attributes::default(),
            name: Mutex::default(),
            hints: Mutex::default(),
        }
    }

    /// `MPI_COMM_WORLD` and `MPI_COMM_SELF`.
    pub(crate) fn predefine_both(facts: &Facts) -> [Shared<Self>; 2] {
        let job = ContextId::from_bits(facts.id);
        let world =
            (WORLD, job.derive(u64::MAX), Group::consecutive(Process(0), facts.size), facts.me.0);
        let own = (SELF, job.derive(facts.me.0.into()), Group::consecutive(facts.me, 1), 0);
        [world, own].map(|(index, id, group, rank)| {
            let comm = Self::new(id, group, Rank(rank), Slot::default());
            *comm.name.lock() = Self::PREDEFINED[index as usize].to_owned();
            Object::new_predefined(index, comm)
        })
    }

    #[inline(always)]
    pub fn id(&self) -> ContextId {
        self.id
    }

    #[inline(always)]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    #[inline(always)]
    pub fn size(&self) -> u32 {
        self.group().size()
    }

    #[inline(always)]
    pub fn group(&self) -> &Group {
        self.inter.as_ref().map_or(&self.peers, |inter| &inter.local)
    }

    /// The remote group of an intercommunicator, and otherwise the only one.
    #[inline(always)]
    pub fn peers(&self) -> &Group {
        &self.peers
    }

    #[inline(always)]
    pub fn is_inter(&self) -> bool {
        self.inter.is_some()
    }

    /// Whether `process` is in either group.
    pub(crate) fn includes(&self, process: Process) -> bool {
        self.group().contains(process) || self.peers.contains(process)
    }

    /// The two groups, in an order that is the same on all members. The second may be empty.
    pub(crate) fn sides(&self) -> [Group; 2] {
        let other = if self.is_inter() { self.peers.clone() } else { self.peers.derive([]) };
        let mut sides = [self.group().clone(), other];
        sides.rotate_left(self.side());
        sides
    }

    /// Which of [`sides`](Self::sides) this process is on.
    pub(crate) fn side(&self) -> usize {
        self.inter.as_ref().is_some_and(|inter| !inter.is_first).into()
    }

    pub fn check_intra(&self) -> Result<()> {
        if self.is_inter() {
            fail!(Comm, "this call does not take an intercommunicator");
        }
        Ok(())
    }

    pub fn remote_group(&self) -> Result<&Group> {
        self.is_inter()
            .then_some(&self.peers)
            .ok_or_else(|| error!(Comm, "this call takes only an intercommunicator"))
    }

    /// The rank among [`peers`](Self::peers) that `peer` names, or an error of `class`.
    #[inline(always)]
    pub fn check_peer(&self, peer: Peer, class: Class) -> Result<Rank> {
        match peer {
            Peer::Rank(rank) if (rank as u32) < self.peers.size() => Ok(Rank(rank as u32)),
            _ => Err(self.bad_peer(peer, class)),
        }
    }

    #[cold]
    fn bad_peer(&self, peer: Peer, class: Class) -> Error {
        let noun = if class == Class::Root { "root" } else { "rank" };
        Error::new(
            class,
            format_args!(
                "{noun} {peer} is not allowed here; ranks go from 0 to {}",
                self.peers.size() - 1
            ),
        )
    }

    pub fn compare(&self, other: &Self) -> Likeness {
        if std::ptr::eq(self, other) {
            Likeness::Identical
        } else if self.is_inter() != other.is_inter() {
            Likeness::Unequal
        } else {
            let groups = self.group().compare(other.group()).max(self.peers.compare(&other.peers));
            groups.max(Likeness::Congruent)
        }
    }

    /// The id for the next child that all members make together.
    pub(crate) fn next_child_id(&self) -> ContextId {
        self.id.derive(self.children.fetch_add(1, Relaxed))
    }

    /// A fresh id for something that only some members make together. They agree on `key`, and
    /// make the things with one key in one order.
    pub(crate) fn next_in_series(&self, key: impl IntoIterator<Item = u64>) -> ContextId {
        self.next_in_lane(key, 0)
    }

    /// The same, but each lane goes through the key's ids by itself.
    pub(crate) fn next_in_lane(&self, key: impl IntoIterator<Item = u64>, lane: u64) -> ContextId {
        self.series.next(self.id.derive(u64::MAX).derive_all(key), lane)
    }

    /// The hints in effect. Keel accepts the standard's assertions and needs none of them.
    pub fn hints(&self) -> Hints {
        const ASSERTIONS: [&str; 5] = [
            "no_any_tag",
            "no_any_source",
            "exact_length",
            "allow_overtaking",
            "strict_persistent_collective_ordering",
        ];
        let mut hints: Hints =
            ASSERTIONS.iter().map(|name| (format!("mpi_assert_{name}"), false)).collect();
        hints.update(&self.hints.lock());
        hints.add_memory_kinds();
        hints
    }

    pub fn set_hints(&self, given: &Hints) {
        let mut hints = self.hints.lock();
        let flags = given.iter().filter(|(_, value)| matches!(*value, "true" | "false"));
        flags.for_each(|(key, value)| hints.set(key, value));
    }

    /// Who hears of the failure of a message in `context`.
    #[cold]
    pub(crate) fn blame_for(context: pml::Context) -> Option<Blame> {
        let id = ContextId::from_bits(context.0);
        Comm::find(|comm| comm.id == id).map(|comm| comm.blame()).or_else(|| retired::blame(id))
    }

    /// `None` before `MPI_Init`.
    pub fn world_blame() -> Option<Blame> {
        // SAFETY: the predefined communicators are never freed.
        unsafe { Comm::lookup(WORLD) }.map(Comm::blame)
    }

    /// Who hears of an error that concerns no object. The standard has said `MPI_COMM_WORLD` and
    /// now says `MPI_COMM_SELF`, and programs count on either; so it is the latter if the program
    /// has given that a handler. `None` before `MPI_Init`.
    pub fn default_blame() -> Option<Blame> {
        // SAFETY: the predefined communicators are never freed.
        let (world, own) = unsafe { (Comm::lookup(WORLD)?, Comm::lookup(SELF)?) };
        Some(if own.errhandler.was_set() { own.blame() } else { world.blame() })
    }
}
