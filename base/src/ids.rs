//! The two ways of naming a participant.

use std::fmt;

/// A process. Those of the job are numbered by their ranks in `MPI_COMM_WORLD`, and any others
/// after them, by a [`Directory`](crate::Directory).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Process(pub u32);

/// A position in one communicator or group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(pub u32);

impl Process {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Rank {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Users know a process by its world rank, so it reads "rank 3".
impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match crate::directory::shown_name(*self) {
            Some(name) => name.fmt(f),
            None => write!(f, "rank {}", self.0),
        }
    }
}

impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
