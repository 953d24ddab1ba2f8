//! A way past the queues, for a transport that can post or take a frame in a few instructions.
//!
//! Its frames are the same as the [`Transport`](crate::Transport)'s, and in one order with them.
//! It may refuse for any reason, and has then done nothing.

use base::Process;

/// The longest frame that [`Express::put`] is given.
pub const EXPRESS_BYTES: usize = 56;

pub trait Express {
    /// As [`Transport::send`](crate::Transport::send), but the frame is never held back.
    fn put(&mut self, to: Process, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> bool;

    /// Shows the next frame from one peer to `accept`, and removes it if that gives a result.
    /// While there is none, it looks again for as long as `wait` says so.
    fn take<R>(
        &mut self,
        from: Process,
        wait: impl FnMut() -> bool,
        accept: impl FnOnce(u8, &[u8]) -> Option<R>,
    ) -> Option<R>;
}
