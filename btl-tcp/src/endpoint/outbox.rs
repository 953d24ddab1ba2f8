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
        let (header, body) = self.grow(HEADER_BYTES + len).split_at_mut(HEADER_BYTES);
        header.copy_from_slice(&wire::header(kind, len));
        body
    }

    /// Begins a frame, of which `tail` must next be [appended](Self::append) or
    /// [written](Self::write_with).
    pub fn push_front(&mut self, kind: u8, front: &[u8], tail: &[u8]) {
        let padding = wire::padding(HEADER_BYTES + front.len(), tail.as_ptr().addr());
        if padding != 0 && self.is_empty() {
            self.push_frame(wire::PADDING, padding.saturating_sub(HEADER_BYTES)).fill(0);
        }
        self.append(&wire::header(kind, front.len() + tail.len()));
        self.append(front);
    }

    pub fn append(&mut self, bytes: &[u8]) {
        base::cache::copy_through(self.grow(bytes.len()), bytes);
    }

    #[inline]
    fn grow(&mut self, len: usize) -> &mut [u8] {
        if self.end + len > self.bytes.len() {
            self.make_space(len);
        }
        self.end += len;
        &mut self.bytes[self.end - len..self.end]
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
        self.rewind_if_empty();
        Ok(count)
    }

    /// The same after appending `tail`, but it copies only what the kernel does not take.
    pub fn write_with(&mut self, socket: &Socket, tail: &[u8]) -> io::Result<usize> {
        if !self.transfers.is_empty() {
            self.append(tail);
            return self.write(socket);
        }
        let mut pieces = [&self.bytes[self.start..self.end], tail].map(|piece| iovec {
            iov_base: piece.as_ptr().cast_mut().cast(),
            iov_len: piece.len(),
        });
        // SAFETY: both are slices.
        let outcome = unsafe { socket.send_pieces(&mut pieces) };
        let count = *outcome.as_ref().unwrap_or(&0);
        let of_frames = count.min(self.frame_bytes());
        self.start += of_frames;
        self.rewind_if_empty();
        self.append(&tail[count - of_frames..]);
        outcome
    }

    #[inline]
    fn rewind_if_empty(&mut self) {
        if self.is_empty() {
            (self.start, self.end) = (MARGIN_BYTES, MARGIN_BYTES);
        }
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

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_tail_arrives_whole_however_much_of_it_the_kernel_takes_at_once() {
        let (near, mut far) = UnixStream::pair().unwrap();
        [&near, &far].iter().for_each(|end| end.set_nonblocking(true).unwrap());
        let (socket, mut outbox) = (Socket::stand_in(near), Outbox::default());
        let data = Vec::from_iter((1..=251).cycle().take(80_000));
        let (mut rng, mut stream, mut fates) = (fastrand::Rng::with_seed(1), Vec::new(), [0; 3]);
        let tails =
            Vec::from_iter((0..400).map(|_| &data[rng.usize(..4096)..rng.usize(5000..65_000)]));
        for tail in &tails {
            outbox.push_front(7, b"front", tail);
            outbox.write_with(&socket, tail).unwrap();
            fates[(outbox.frame_bytes() * 2).div_ceil(2 * tail.len() - 1).min(2)] += 1;
            if rng.u8(..8) == 0 {
                while (far.read_to_end(&mut stream), !outbox.is_empty()).1 {
                    outbox.write(&socket).unwrap();
                }
            }
        }
        while (far.read_to_end(&mut stream), !outbox.is_empty()).1 {
            outbox.write(&socket).unwrap();
        }
        assert!(fates.iter().all(|&count| count > 0), "all, some and none taken: {fates:?}");

        let mut rest = &stream[..];
        let (paddings, frames): (Vec<_>, Vec<_>) = std::iter::from_fn(|| {
            let (kind, len) = wire::parse_header(rest.split_off(..HEADER_BYTES)?)?;
            Some((kind, rest.split_off(..len).unwrap().to_vec()))
        })
        .partition(|(kind, _)| *kind == wire::PADDING);
        assert!(!paddings.is_empty());
        assert!(frames.into_iter().eq(tails.iter().map(|tail| (7, [b"front", *tail].concat()))));
    }
}
