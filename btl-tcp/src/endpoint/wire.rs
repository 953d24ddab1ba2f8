//! The bytes on a connection, after the handshake.
//!
//! A frame is a little-endian word, with the kind in its low byte and the length above, and then
//! its body. A direct transfer is a frame that announces it, followed by the bare data.

use btl::{KINDS, Limits};

pub const HEADER_BYTES: usize = 4;

/// A frame has room for the longest eager message and its envelope.
pub const LIMITS: Limits = Limits {
    frame_bytes: 65 << 10,
    eager_bytes: 64 << 10,
    direct: true,
    pieces: None,
    can_pull: false,
};

/// Its body is an [`Announcement`], and any padding.
pub const DIRECT: u8 = KINDS;
/// The last frame in each direction. It has no body.
pub const GOODBYE: u8 = KINDS + 1;
/// Its body means nothing. See [`padding`].
pub const PADDING: u8 = KINDS + 2;

/// A payload of so many bytes is written from where it lies. Copying a shorter one costs no more
/// than giving the kernel two pieces.
pub const UNCOPIED_BYTES: usize = 16 << 10;

/// About the most that one system call moves of direct transfers, which bounds the work of a poll.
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

/// How many more bytes a write should have before data at `address`, if it has `front` of them. The
/// kernel usually copies a write to near the start of a page, and this keeps the data's place there
/// [apart](MARGIN_BYTES) from its own.
pub fn padding(front: usize, address: usize) -> usize {
    const PAGE: usize = 4096;
    const APART: usize = 256;
    let missing = APART.wrapping_sub(front.wrapping_sub(address)) % PAGE;
    if missing < 2 * APART { missing } else { 0 }
}

pub struct Announcement {
    pub target: u32,
    pub len: usize,
}

impl Announcement {
    pub const BYTES: usize = 12;

    /// Its length with [`padding`], for data at `address`.
    pub fn padded_bytes(address: usize) -> usize {
        Self::BYTES + padding(HEADER_BYTES + Self::BYTES, address)
    }

    pub fn write(&self, body: &mut [u8]) {
        body[..4].copy_from_slice(&self.target.to_le_bytes());
        body[4..Self::BYTES].copy_from_slice(&(self.len as u64).to_le_bytes());
        body[Self::BYTES..].fill(0);
    }

    pub fn parse(body: &[u8]) -> Option<Self> {
        let (target, len) = body.split_first_chunk()?;
        let len = u64::from_le_bytes(*len.first_chunk()?).try_into().ok()?;
        (len > 0).then_some(Self { target: u32::from_le_bytes(*target), len })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_announcement_may_be_padded_but_not_cut_short() {
        let mut body = [0xff; 300];
        Announcement { target: 7, len: 1 << 40 }.write(&mut body);
        let parse = |len| Announcement::parse(&body[..len]).map(|it| (it.target, it.len));
        assert_eq!([300, 12, 11].map(parse), [Some((7, 1 << 40)), Some((7, 1 << 40)), None]);
    }

    #[test]
    fn padding_keeps_data_from_its_own_place_in_a_page() {
        for address in 1 << 20..(1 << 20) + 4096 {
            let bytes = Announcement::padded_bytes(address);
            let lead = (HEADER_BYTES + bytes).wrapping_sub(address) % 4096;
            assert!((256..=3840).contains(&lead) && bytes < 600, "{address}");
        }
    }
}
