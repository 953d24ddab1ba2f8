//! Sessions, and the communicators that are made from groups alone.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use base::{Class, Process, Result, error, fail};
use pml::Tag;

use crate::buffered::{self, Place};
use crate::comm::{ContextId, Series};
use crate::errhandler::{Handled, Slot};
use crate::lifecycle::{self, ThreadLevel, facts};
use crate::{Communicator, Group, Hints, Kind, Object, Peer, Shared, membership, own_table};

pub const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

/// Case does not matter in the name, as on MPICH.
fn find_process_set(name: &str) -> Option<usize> {
    PROCESS_SETS.iter().position(|each| each.eq_ignore_ascii_case(name))
}

/// Names a session in the groups that derive from it. Unlike an index, it is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SessionId(u32);

pub struct Session {
    id: SessionId,
    level: ThreadLevel,
    errhandler: Slot,
}

impl Kind for Session {
    const NOUN: &str = "session";
    const CLASS: Class = Class::Session;
    own_table!(Session);
}

impl Handled for Session {
    fn errhandler(&self) -> &Slot {
        &self.errhandler
    }
}

impl Session {
    pub fn init(hints: &Hints, errhandler: Slot) -> Result<Shared<Self>> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let asked = hints.get("thread_level").unwrap_or(ThreadLevel::Multiple.name());
        let level = ThreadLevel::ALL.into_iter().find(|level| level.name() == asked).ok_or_else(|| {
            error!(Arg, "thread_level={asked} is no level; give MPI_THREAD_SINGLE to MPI_THREAD_MULTIPLE")
        })?;
        let session =
            Object::new(Self { id: SessionId(MADE.fetch_add(1, Relaxed)), level, errhandler })?;
        membership::attach(level).map(|()| session)
    }

    pub fn finalize(&self) -> Result<()> {
        if lifecycle::is_forked_child() {
            return Ok(());
        }
        buffered::detach(self.place());
        membership::detach_session()
    }

    /// Where its buffer is attached.
    pub fn place(&self) -> Place<'static> {
        Place::Session(self.id)
    }

    pub fn hints(&self) -> Hints {
        let mut hints = Hints::from_iter([("thread_level", self.level.name())]);
        hints.add_memory_kinds();
        hints
    }

    pub fn group(&self, process_set: &str) -> Result<Group> {
        let group = match find_process_set(process_set) {
            Some(0) => Group::consecutive(Process(0), facts().size),
            Some(_) => Group::consecutive(facts().me, 1),
            None => fail!(
                Arg,
                "{process_set:?} is no process set; choose from {}",
                PROCESS_SETS.join(", ")
            ),
        };
        Ok(group.in_session(Some(self.id)))
    }
}

/// What a communicator is made from a group for.
#[derive(Clone, Copy)]
enum Purpose {
    Itself,
    OneSide,
    Leaders,
}

impl Communicator {
    /// Only a session's communicator has process sets.
    pub fn split_by_process_set(&self, name: &str, key: i32) -> Result<Option<Self>> {
        let set = find_process_set(name).filter(|_| self.group().session().is_some());
        // Each job has a world of its own.
        self.split(set.map(|set| [facts().id as u32, self.rank().0][set]), key)
    }

    /// `MPI_Comm_create_from_group`. It costs no message. `None` for the empty group.
    pub fn from_group(group: &Group, tag: &[u8], errhandler: Slot) -> Result<Option<Self>> {
        (group.size() > 0)
            .then(|| Self::made_for(Purpose::Itself, group, tag, errhandler))
            .transpose()
    }

    /// `MPI_Intercomm_create_from_groups`. Only the leader calls `remote`, for the other group and
    /// its leader.
    pub fn from_groups(
        local: &Group,
        leader: Peer,
        remote: impl FnOnce() -> Result<(Group, i64)>,
        tag: &[u8],
        errhandler: Slot,
    ) -> Result<Self> {
        let mut leaders = None;
        let place = &mut leaders;
        Self::made_for(Purpose::OneSide, local, tag, errhandler)?.create_inter(leader, move || {
            let (remote, rank) = remote()?;
            let other = remote.process(remote.check_rank(rank)?);
            let mut pair = [facts().me, other];
            pair.sort_by_key(|&process| facts().directory.name(process));
            let bridge = Self::made_for(
                Purpose::Leaders,
                &pair.into_iter().collect(),
                tag,
                Slot::default(),
            )?;
            Ok((&*place.insert(bridge), Peer::Rank((pair[1] == other).into()), Tag(0)))
        })
    }

    /// The id comes from the members' names and the tag, on which they all agree.
    fn made_for(purpose: Purpose, group: &Group, tag: &[u8], errhandler: Slot) -> Result<Self> {
        static SERIES: LazyLock<Series> = LazyLock::new(Series::default);
        let rank = group.rank_of(facts().me);
        let rank = rank
            .ok_or_else(|| error!(Group, "this process is not in the group of {}", group.size()))?;
        let names = group.names()?.into_iter().map(|word| word as u64);
        let key = names.chain(tag.iter().map(|&byte| byte.into())).chain([group.size().into()]);
        let id = SERIES.next(ContextId::from_bits(0).derive(purpose as u64).derive_all(key), 0);
        Ok(Self::new(id, group.clone(), rank, errhandler))
    }
}
