//! The bytes on a connection, after the handshake.
//!
//! A frame is a little-endian word, with the kind in its low byte and the length above, and then
//! its body. A direct transfer is a frame that announces it, followed by the bare data.

use btl::{KINDS, Limits};

pub const HEADER_BYTES: usize = 4;

/// A frame has room for the longest eager message and its envelope.
pub const LIMITS: Limits = Limits { frame_bytes: 65 << 10, eager_bytes: 64 << 10, direct: true };

/// Its body is an [`Announcement`].
pub const DIRECT: u8 = KINDS;
/// The last frame in each direction. It has no body.
pub const GOODBYE: u8 = KINDS + 1;

/// The most that one system call moves of a direct transfer, which bounds the work of a poll.
pub const STRIDE_BYTES: usize = 4 << 20;

/// Where the first frame lies in a buffer. Large allocations, ours and the program's, begin near
/// the start of a page, and a copy to a place a few bytes further into its page than the source is
/// many times slower on AMD processors.
pub const MARGIN_BYTES: usize = 2 << 10;

#[inline]
pub fn header(kind: u8, len: usize) -> [u8; HEADER_BYTES] {
    ((len as u32) << 8 | u32::from(kind)).to_le_bytes()
}

/// The kind and length of the frame that `bytes` begin with.
#[inline]
pub fn parse_header(bytes: &[u8]) -> Option<(u8, usize)> {
    let word = u32::from_le_bytes(*bytes.first_chunk()?);
    Some((word as u8, (word >> 8) as usize))
}

pub struct Announcement {
    pub target: u32,
    pub len: usize,
}

impl Announcement {
    pub const BYTES: usize = 12;

    pub fn write(&self, body: &mut [u8]) {
        body[..4].copy_from_slice(&self.target.to_le_bytes());
        body[4..].copy_from_slice(&(self.len as u64).to_le_bytes());
    }

    pub fn parse(body: &[u8]) -> Option<Self> {
        let (target, len) = body.split_first_chunk()?;
        let len = u64::from_le_bytes(len.try_into().ok()?).try_into().ok()?;
        (len > 0).then_some(Self { target: u32::from_le_bytes(*target), len })
    }
}
