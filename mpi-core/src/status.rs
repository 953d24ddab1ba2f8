//! What a program says of the other end of a message, and what it is told.

/// A rank argument as the program gave it. The call that takes it checks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Rank(i32),
    /// `MPI_ANY_SOURCE`
    Any,
    /// `MPI_PROC_NULL`
    Null,
    /// `MPI_ROOT`
    Root,
}

impl std::fmt::Display for Peer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Rank(rank) => rank.fmt(f),
            Self::Any => f.write_str("MPI_ANY_SOURCE"),
            Self::Null => f.write_str("MPI_PROC_NULL"),
            Self::Root => f.write_str("MPI_ROOT"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    pub source: Peer,
    /// `None` is `MPI_ANY_TAG`.
    pub tag: Option<i32>,
    pub bytes: usize,
    pub cancelled: bool,
}

impl Status {
    pub const EMPTY: Self = Self { source: Peer::Any, tag: None, bytes: 0, cancelled: false };
    /// Of a receive from `MPI_PROC_NULL`.
    pub(crate) const NO_PEER: Self = Self { source: Peer::Null, ..Self::EMPTY };

    #[inline(always)]
    pub(crate) fn of_message(envelope: pml::Envelope, bytes: usize) -> Self {
        let (source, tag) = (envelope.source.0 as i32, envelope.tag.0 as i32);
        Self { source: Peer::Rank(source), tag: Some(tag), bytes, cancelled: false }
    }
}

impl From<&pml::Status> for Status {
    #[inline(always)]
    fn from(status: &pml::Status) -> Self {
        if status.cancelled {
            return Self { cancelled: true, ..Self::EMPTY };
        }
        Self::of_message(status.envelope, status.len)
    }
}
