//! Ordered sets of processes.

use std::sync::{Arc, OnceLock};

use base::{Class, Process, Rank, Result, fail};
use hashbrown::{HashMap, HashSet};

use crate::session::SessionId;
use crate::{Kind, own_table};

/// Immutable, and cheap to clone. Consecutive processes, as in `MPI_COMM_WORLD`, take no memory.
#[derive(Clone, Debug)]
pub struct Group {
    size: u32,
    first: u32,
    list: Option<Arc<List>>,
    /// The session that it derives from, whose buffer its communicators may use.
    session: Option<SessionId>,
}

#[derive(Debug)]
struct List {
    members: Box<[Process]>,
    ranks: OnceLock<HashMap<Process, Rank>>,
}

/// The results of comparing groups or communicators, from most alike to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Identical,
    Congruent,
    Similar,
    Unequal,
}

impl Kind for Group {
    const NOUN: &str = "group";
    const CLASS: Class = Class::Group;
    const PREDEFINED: &[&str] = &["MPI_GROUP_EMPTY"];
    own_table!(Group);

    fn predefine(_: usize) -> Option<Self> {
        Some(Self::consecutive(Process(0), 0))
    }
}

impl FromIterator<Process> for Group {
    fn from_iter<I: IntoIterator<Item = Process>>(members: I) -> Self {
        let members: Box<[Process]> = members.into_iter().collect();
        let mut group =
            Self::consecutive(members.first().copied().unwrap_or(Process(0)), members.len() as u32);
        if !group.iter().eq(members.iter().copied()) {
            group.list = Some(Arc::new(List { members, ranks: OnceLock::new() }));
        }
        group
    }
}

impl Group {
    pub(crate) fn consecutive(first: Process, size: u32) -> Self {
        Self { size, first: first.0, list: None, session: None }
    }

    pub(crate) fn session(&self) -> Option<SessionId> {
        self.session
    }

    #[must_use]
    pub(crate) fn in_session(self, session: Option<SessionId>) -> Self {
        Self { session, ..self }
    }

    /// A group of `members` that derives from the same session as this one.
    pub(crate) fn derive(&self, members: impl IntoIterator<Item = Process>) -> Self {
        Self::from_iter(members).in_session(self.session)
    }

    #[inline(always)]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// # Panics
    /// It may, if `rank` is not in the group.
    #[inline(always)]
    pub fn process(&self, rank: Rank) -> Process {
        match &self.list {
            None => Process(self.first + rank.0),
            Some(list) => list.members[rank.index()],
        }
    }

    #[inline(always)]
    pub(crate) fn process_if_member(&self, rank: Rank) -> Option<Process> {
        match &self.list {
            None => (rank.0 < self.size).then(|| Process(self.first + rank.0)),
            Some(list) => list.members.get(rank.index()).copied(),
        }
    }

    /// The first and the count, if the members follow one another.
    #[inline(always)]
    pub(crate) fn as_range(&self) -> Option<(Process, u32)> {
        self.list.is_none().then_some((Process(self.first), self.size))
    }

    pub fn iter(&self) -> impl Iterator<Item = Process> {
        (0..self.size).map(|rank| self.process(Rank(rank)))
    }

    pub fn rank_of(&self, process: Process) -> Option<Rank> {
        match &self.list {
            None => process.0.checked_sub(self.first).filter(|&rank| rank < self.size).map(Rank),
            Some(list) => list
                .ranks
                .get_or_init(|| self.iter().zip((0..).map(Rank)).collect())
                .get(&process)
                .copied(),
        }
    }

    pub fn contains(&self, process: Process) -> bool {
        self.rank_of(process).is_some()
    }

    pub fn check_rank(&self, rank: i64) -> Result<Rank> {
        if !(0..self.size.into()).contains(&rank) {
            fail!(Rank, "rank {rank} is not in a group of {}", self.size);
        }
        Ok(Rank(rank as u32))
    }

    pub fn compare(&self, other: &Self) -> Likeness {
        if self.iter().eq(other.iter()) {
            Likeness::Identical
        } else if self.size == other.size && self.iter().all(|process| other.contains(process)) {
            Likeness::Similar
        } else {
            Likeness::Unequal
        }
    }

    pub fn union(&self, other: &Self) -> Self {
        let members = self.iter().chain(other.iter().filter(|&process| !self.contains(process)));
        Self::from_iter(members).in_session(self.session.or(other.session))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        self.derive(self.iter().filter(|&process| other.contains(process)))
    }

    pub fn difference(&self, other: &Self) -> Self {
        self.derive(self.iter().filter(|&process| !other.contains(process)))
    }

    /// The members with these ranks, which must be distinct, in this order.
    pub fn include(&self, ranks: impl IntoIterator<Item = i64>) -> Result<Self> {
        let mut seen = HashSet::new();
        let member = |rank| match self.check_rank(rank)? {
            rank if seen.insert(rank) => Ok(self.process(rank)),
            rank => fail!(Rank, "rank {rank} is listed twice"),
        };
        Ok(ranks.into_iter().map(member).collect::<Result<Self>>()?.in_session(self.session))
    }

    /// Like [`include`](Self::include), for triplets of first rank, last rank and stride.
    pub fn include_ranges(&self, ranges: &[[i32; 3]]) -> Result<Self> {
        if let Some([first, last, stride]) = ranges.iter().find(|&&[first, last, stride]| {
            stride == 0 || (i64::from(last) - i64::from(first)) * i64::from(stride) < 0
        }) {
            fail!(Arg, "a stride of {stride} does not lead from rank {first} to rank {last}");
        }
        self.include(ranges.iter().flat_map(|range| {
            let [first, last, stride] = range.map(i64::from);
            (0..=(last - first) / stride).map(move |step| first + step * stride)
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn group(members: &[u32]) -> Group {
        members.iter().copied().map(Process).collect()
    }

    fn members(group: Group) -> Vec<u32> {
        group.iter().map(|process| process.0).collect()
    }

    #[test]
    fn set_operations_keep_the_order_of_the_first_group() {
        let (a, b) = (group(&[4, 1, 3]), group(&[2, 3, 4]));
        assert_eq!(members(a.union(&b)), [4, 1, 3, 2]);
        assert_eq!(members(a.intersection(&b)), [4, 3]);
        assert_eq!(members(b.difference(&a)), [2]);
        assert_eq!(b.compare(&group(&[4, 3, 2])), Likeness::Similar);
        assert_eq!((a.rank_of(Process(3)), b.rank_of(Process(1))), (Some(Rank(2)), None));
    }

    #[test]
    fn ranges_run_either_way_and_may_not_repeat_a_rank() {
        let world = Group::consecutive(Process(0), 10);
        assert_eq!(members(world.include_ranges(&[[9, 4, -2], [0, 0, 5]]).unwrap()), [9, 7, 5, 0]);
        let message = |ranges| world.include_ranges(ranges).unwrap_err().to_string();
        assert_eq!(message(&[[0, 4, 2], [4, 5, 1]]), "rank 4 is listed twice");
        assert_eq!(message(&[[0, i32::MAX, 5]]), "rank 10 is not in a group of 10");
        assert_eq!(message(&[[3, 1, 1]]), "a stride of 1 does not lead from rank 3 to rank 1");
    }
}
