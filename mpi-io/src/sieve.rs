//! Which pieces of an access share a system call.
//!
//! Small pieces that lie close together are *sieved*: one call moves them and the holes between
//! them.

use datatype::Buffer;

use crate::tiling::Piece;

/// The most that passes through a buffer of Keel's in one system call.
const SIEVE_BYTES: usize = 1 << 20;
/// Moving a hole this wide costs about as much as one more system call.
const WIDEST_HOLE: usize = 4096;

/// What one system call moves.
pub struct Group<'a> {
    /// In the file.
    pub start: usize,
    pub bytes: &'a mut [u8],
    /// The pieces to copy between `bytes` and the data. None if `bytes` is the data's own memory.
    pub scattered: &'a [Piece],
}

/// Cuts pieces into groups. Only here does the program's memory reach a system call.
pub struct Groups<'a, I> {
    pieces: I,
    held: Option<Piece>,
    data: &'a Buffer,
    sieves: bool,
    group: Vec<Piece>,
    bounce: Vec<u8>,
}

impl<'a, I: Iterator<Item = Piece>> Groups<'a, I> {
    /// Their list then stays in the cache.
    const MOST_PIECES: usize = 16384;

    pub fn new(mut pieces: I, data: &'a Buffer, sieves: bool) -> Self {
        Self { held: pieces.next(), pieces, data, sieves, group: Vec::new(), bounce: Vec::new() }
    }

    pub fn next(&mut self) -> Option<Group<'_>> {
        let mut first = self.held?;
        let (start, memory) =
            (first.in_file, self.data.slice(first.in_data, first.len).as_contiguous());
        self.held = if memory.is_none() && first.len > SIEVE_BYTES {
            let len = std::mem::replace(&mut first.len, SIEVE_BYTES) - SIEVE_BYTES;
            Some(Piece { in_file: first.end(), in_data: first.in_data + SIEVE_BYTES, len })
        } else {
            self.pieces.next()
        };
        self.group.clear();
        self.group.push(first);
        let mut end = first.end();
        while let Some(piece) = self.held
            && self.sieves
            && (end..=end + WIDEST_HOLE).contains(&piece.in_file)
            && piece.end() - start <= SIEVE_BYTES
            && self.group.len() < Self::MOST_PIECES
        {
            self.group.push(piece);
            (end, self.held) = (piece.end(), self.pieces.next());
        }
        if let (Some(memory), 1) = (memory, self.group.len()) {
            // SAFETY: the buffer's maker vouches for these bytes. Where it does so only for
            // reading, they are the data of a write, which leaves them alone.
            let bytes = unsafe { std::slice::from_raw_parts_mut(memory, first.len) };
            return Some(Group { start, bytes, scattered: &[] });
        }
        self.bounce.resize(self.bounce.len().max(end - start), 0);
        Some(Group { start, bytes: &mut self.bounce[..end - start], scattered: &self.group })
    }
}

#[cfg(test)]
pub mod tests {
    use datatype::{Basic, Datatype};

    use super::*;

    pub fn every_other(memory: &mut [u8]) -> Buffer {
        let spaced = Datatype::resized(&Datatype::basic(Basic::Byte), 0, 2).unwrap();
        // SAFETY: each test keeps the memory for as long as the buffer.
        unsafe { Buffer::new(memory.as_mut_ptr(), memory.len() / 2, &spaced) }
    }

    pub fn strided(count: usize, len: usize, stride: usize) -> impl Iterator<Item = Piece> {
        (0..count).map(move |n| Piece { in_file: n * stride, in_data: n * len, len })
    }

    #[test]
    fn close_pieces_share_a_system_call_and_no_group_outgrows_the_sieve() {
        let mut memory = vec![0; 6 * SIEVE_BYTES];
        let data = every_other(&mut memory);
        let calls = |pieces, sieves| {
            let mut groups = Groups::new(pieces, &data, sieves);
            std::iter::from_fn(|| groups.next().map(|group| group.bytes.len())).collect::<Vec<_>>()
        };
        assert_eq!(calls(strided(1000, 4, 8), true), [7996]);
        assert_eq!(calls(strided(1000, 4, 8), false), [4; 1000]);
        assert_eq!(calls(strided(3, 4, 5000), true), [4; 3]);
        assert_eq!(calls(strided(1, 3 * SIEVE_BYTES, 0), true), [SIEVE_BYTES; 3]);
    }
}
