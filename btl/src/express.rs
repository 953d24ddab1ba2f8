//! A way past the queues, for a transport that can post or take a frame in a few instructions.
//!
//! Its frames are the same as the [`Transport`](crate::Transport)'s, and in one order with them.
//! It may refuse for any reason, and has then done nothing.

use std::ptr::NonNull;

/// The longest frame that [`Express::put`] is given.
pub const EXPRESS_BYTES: usize = 56;
/// A *medium* frame is longer than that and shorter than this. It has room for a header and a
/// payload of 8 KiB. Without this path, a stream of them would spend most of its time in the queues.
pub const MEDIUM_BYTES: usize = (8 << 10) + 64;

/// Where a transport keeps what it has for one peer, so that it need not look that up. It is good
/// until the peer is reported lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane(pub NonNull<()>);

// SAFETY: only its transport follows it, which has one caller at a time.
unsafe impl Send for Lane {}

/// Frames of one peer that have arrived in a row.
pub trait Run {
    /// Shows each to `accept`, and removes it unless that refuses, which ends the run.
    fn take_while(self, accept: impl FnMut(u8, &[u8]) -> bool);
}

/// How a caller waits for a frame.
pub trait Patience {
    /// Pauses, and says whether to look again.
    fn goes_on(&mut self) -> bool;

    /// Whether the transport may first spin for a microsecond or so in a way of its own.
    #[inline(always)]
    fn may_spin(&self) -> bool {
        false
    }

    /// The same, where the caller also has room for a frame of more than [`EXPRESS_BYTES`].
    #[inline(always)]
    fn may_spin_for_long(&self) -> bool {
        false
    }

    /// Whether the frame crosses the last one that went to its sender, and so is no reply to that.
    #[inline(always)]
    fn is_crossing(&self) -> bool {
        false
    }
}

impl<F: FnMut() -> bool> Patience for F {
    #[inline(always)]
    fn goes_on(&mut self) -> bool {
        self()
    }
}

pub trait Express {
    /// As [`Transport::send`](crate::Transport::send), but the frame is never held back.
    ///
    /// # Safety
    /// The lane is one of this transport's, and still good.
    unsafe fn put(&mut self, to: Lane, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> bool;

    /// A hint that the next frame from here may cross one from there.
    ///
    /// # Safety
    /// As for [`put`](Self::put).
    #[inline(always)]
    unsafe fn begin_crossing(&mut self, _with: Lane) {}

    /// As [`put`](Self::put), for a [medium](MEDIUM_BYTES) frame.
    ///
    /// # Safety
    /// As for [`put`](Self::put).
    unsafe fn put_medium(
        &mut self,
        to: Lane,
        kind: u8,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool;

    /// Whether [`put_piece`](Self::put_piece) may be called so many times in a row.
    ///
    /// # Safety
    /// As for [`put`](Self::put).
    unsafe fn has_room(&mut self, to: Lane, pieces: usize) -> bool;

    /// As [`Transport::send_long`](crate::Transport::send_long), for a header and a payload of any
    /// length. It is never refused.
    ///
    /// # Safety
    /// As for [`put`](Self::put).
    unsafe fn put_piece(&mut self, to: Lane, kind: u8, frame: [&[u8]; 2], is_continued: bool);

    /// Shows the next frame from one peer to `accept`, and removes it if that gives a result.
    /// While there is none, it looks again for as long as `wait` says so.
    ///
    /// # Safety
    /// As for [`put`](Self::put).
    unsafe fn take<R>(
        &mut self,
        from: Lane,
        wait: impl Patience,
        accept: impl FnOnce(u8, &[u8]) -> Option<R>,
    ) -> Option<R>;

    /// Does so with every frame that has come. It gives the bytes that were taken, and says whether
    /// none was refused. It may refuse one of [`MEDIUM_BYTES`] or more, or leave
    /// some for the next call.
    ///
    /// # Safety
    /// As for [`put`](Self::put).
    unsafe fn take_while(
        &mut self,
        from: Lane,
        accept: impl FnMut(u8, &[u8]) -> bool,
    ) -> (usize, bool);
}
