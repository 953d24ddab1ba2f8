//! What the executor needs of the point-to-point layer.

use base::{Error, Rank, Result};
use datatype::Buffer;

/// The other end of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// Another member of the caller's own group.
    Local(Rank),
    /// A member of the other group of an intercommunicator.
    Remote(Rank),
}

/// The messages of one collective call, apart from all others.
///
/// Messages from one rank to another match receives in the order in which both were posted. Any
/// send may wait for its receive. Nothing blocks, and a post that fails leaves nothing behind.
/// A request is any number that the port likes.
pub trait Port {
    /// `None` if the send is already complete.
    fn send(&mut self, to: Peer, data: Buffer) -> Result<Option<u32>>;

    fn receive(&mut self, from: Peer, into: Buffer) -> Result<u32>;

    /// `Some` once the request has let go of its buffer, which also frees the request. That of
    /// a receive gives the length of its message.
    fn test(&mut self, request: u32) -> Option<Result<usize>>;

    /// Makes a request complete soon, whatever its peer's program does.
    fn interrupt(&mut self, request: u32, cause: &Error);

    /// Lets other ranks have a turn, and says whether to look for them again without a request.
    fn dally(&mut self, roll: &crate::Roll) -> bool;
}
