//! What one rank is doing, as it tells it.

use base::Name;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sight {
    /// It computes or polls, or has not waited for long.
    Running,
    Blocked(Blocked),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blocked {
    /// One for each thread that waits.
    pub calls: Vec<Call>,
    /// Those that came closest to what is awaited, and how many there are in all.
    pub unmatched: Vec<Message>,
    pub unmatched_count: usize,
    /// `Some` if only another process can end the waits, and all that this one sent has arrived. It
    /// changes with anything that the rank sends, receives or learns.
    pub stamp: Option<u64>,
    /// Whether threads that do not wait may call MPI.
    pub has_other_threads: bool,
    /// The other jobs that could send to it.
    pub acquaintances: Vec<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub name: String,
    /// The communicator, if the call is a collective one.
    pub collective: Option<Place>,
    /// The first few, and how many there are in all.
    pub awaited: Vec<Message>,
    pub awaited_count: usize,
}

/// A communicator.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Place {
    pub id: u64,
    pub name: String,
}

/// A send, a receive, or a message that no receive has matched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    /// `None` for any source.
    pub peer: Option<Name>,
    /// `None` for a receive.
    pub bytes: Option<usize>,
    /// `None` for any, or for the library's own.
    pub tag: Option<u32>,
    /// `None` for a window, a file or a freed communicator.
    pub place: Option<Place>,
    pub is_collective: bool,
}

impl Blocked {
    /// The most calls, awaited messages in a call, and unmatched messages that are listed.
    pub const LISTED: usize = 4;
}
