//! What has been posted to one peer and not yet taken by the kernel.

use std::collections::VecDeque;
use std::io;

use btl::Direct;
use libc::iovec;
use smallvec::SmallVec;

use super::wire::{self, Announcement, HEADER_BYTES, LIMITS, MARGIN_BYTES, STRIDE_BYTES};
use crate::socket::Socket;

/// Small, because the kernel's own buffer stands behind it.
const CAPACITY_BYTES: usize = 2 * (HEADER_BYTES + LIMITS.frame_bytes);
const MOST_TRANSFERS: usize = 64;
const TRANSFERS_PER_WRITE: usize = 8;

struct Transfer {
    /// Its place in the stream, as an offset in the outbox's bytes.
    at: usize,
    /// The part that is still to go.
    rest: Direct,
}

#[derive(Default)]
pub struct Outbox {
    /// Frames, at `start..end`. It grows with use and never shrinks.
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    transfers: VecDeque<Transfer>,
    /// The sources of transfers that have gone, until the sink is told.
    pub sent: Vec<u32>,
}

impl Outbox {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.start == self.end && self.transfers.is_empty()
    }

    #[inline]
    pub fn frame_bytes(&self) -> usize {
        self.end - self.start
    }

    #[inline]
    pub fn has_room(&self, len: usize) -> bool {
        self.frame_bytes() + HEADER_BYTES + len <= CAPACITY_BYTES
            && self.transfers.len() < MOST_TRANSFERS
    }

    /// Appends a frame, room or no room, and returns its body.
    #[inline]
    pub fn push_frame(&mut self, kind: u8, len: usize) -> &mut [u8] {
        if self.end + HEADER_BYTES + len > self.bytes.len() {
            self.make_space(HEADER_BYTES + len);
        }
        let (header, body) =
            self.bytes[self.end..][..HEADER_BYTES + len].split_at_mut(HEADER_BYTES);
        self.end += HEADER_BYTES + len;
        header.copy_from_slice(&wire::header(kind, len));
        body
    }

    #[cold]
    fn make_space(&mut self, needed: usize) {
        let end = MARGIN_BYTES + self.frame_bytes();
        if end + needed > self.bytes.len() {
            self.bytes.resize((end + needed).next_power_of_two(), 0);
        }
        self.bytes.copy_within(self.start..self.end, MARGIN_BYTES);
        for transfer in &mut self.transfers {
            transfer.at = MARGIN_BYTES + (transfer.at - self.start);
        }
        (self.start, self.end) = (MARGIN_BYTES, end);
    }

    /// # Safety
    /// The data stays valid until its source appears in `sent`, or the outbox is dropped.
    pub unsafe fn push_direct(&mut self, transfer: Direct) {
        let announcement = Announcement { target: transfer.target, len: transfer.len };
        let len = Announcement::padded_bytes(transfer.data.addr());
        announcement.write(self.push_frame(wire::DIRECT, len));
        self.transfers.push_back(Transfer { at: self.end, rest: transfer });
    }

    /// Makes one system call, and returns how many bytes it took.
    #[inline]
    pub fn write(&mut self, socket: &Socket) -> io::Result<usize> {
        let count;
        if self.transfers.is_empty() {
            count = socket.send(&self.bytes[self.start..self.end])?;
            self.start += count;
        } else {
            count = self.write_pieces(socket)?;
            self.consume(count);
        }
        if self.is_empty() {
            (self.start, self.end) = (MARGIN_BYTES, MARGIN_BYTES);
        }
        Ok(count)
    }

    fn write_pieces(&self, socket: &Socket) -> io::Result<usize> {
        let mut pieces = SmallVec::<[iovec; 2 * TRANSFERS_PER_WRITE + 1]>::new();
        // Frames come on top, so that a transfer of whole strides leaves no stub.
        let mut budget = STRIDE_BYTES + self.frame_bytes();
        let mut add = |data: *const u8, len: usize| {
            let iov_len = len.min(budget);
            budget -= iov_len;
            pieces.push(iovec { iov_base: data.cast_mut().cast(), iov_len });
        };
        let mut from = self.start;
        for transfer in self.transfers.iter().take(TRANSFERS_PER_WRITE) {
            add(self.bytes[from..].as_ptr(), transfer.at - from);
            add(transfer.rest.data, transfer.rest.len);
            from = transfer.at;
        }
        let until = self.transfers.get(TRANSFERS_PER_WRITE).map_or(self.end, |next| next.at);
        add(self.bytes[from..].as_ptr(), until - from);
        // SAFETY: each piece is part of `bytes`, or of data that `push_direct`'s caller vouched for.
        unsafe { socket.send_pieces(&mut pieces) }
    }

    fn consume(&mut self, mut count: usize) {
        while let Some(Transfer { at, rest }) = self.transfers.front_mut() {
            let of_frames = count.min(*at - self.start);
            let of_data = (count - of_frames).min(rest.len);
            count -= of_frames + of_data;
            self.start += of_frames;
            rest.data = rest.data.wrapping_add(of_data);
            rest.len -= of_data;
            if rest.len > 0 {
                return;
            }
            self.sent.push(rest.source);
            self.transfers.pop_front();
        }
        self.start += count;
    }
}
