//! Where the stream lies in the file: a filetype repeated without end from a displacement.
//!
//! The filetype is never flattened. Finding a byte costs a descent of its layout.

use std::ops::Range;

use base::{Result, error, fail};
use datatype::{Datatype, Progression};

/// No file is longer, and no stream.
pub const LIMIT: usize = i64::MAX as usize;

/// Bytes that are contiguous both in the file and in the packed data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece {
    pub in_file: usize,
    pub in_data: usize,
    pub len: usize,
}

impl Piece {
    pub fn end(&self) -> usize {
        self.in_file + self.len
    }
}

#[derive(Clone)]
pub struct Tiling {
    pub displacement: usize,
    tile: Datatype,
    overlaps: bool,
}

/// Says whether the type overlaps itself. The class of error is the one that ROMIO gives.
pub fn check_order(what: &str, map: &Datatype, may_overlap: bool) -> Result<bool> {
    if map.true_lb() < 0 {
        fail!(Io, "the {what} has the negative displacement {}", map.true_lb());
    }
    match map.progression() {
        Progression::Backward => fail!(Io, "the displacements of the {what} ({map:?}) decrease"),
        Progression::Overlapping if !may_overlap => {
            fail!(Io, "the {what} ({map:?}) overlaps itself, and the file is open for writing")
        }
        progression => Ok(progression == Progression::Overlapping),
    }
}

impl Tiling {
    pub fn new(displacement: usize, tile: Datatype, may_overlap: bool) -> Result<Self> {
        let overlaps = check_order("filetype", &tile, may_overlap)?;
        if tile.size() > 0 && tile.extent() <= 0 {
            fail!(Type, "the extent of the filetype is {}, and must be positive", tile.extent());
        }
        Ok(Self { displacement, tile, overlaps })
    }

    /// Whether the stream has no bytes at all.
    pub fn is_empty(&self) -> bool {
        self.tile.size() == 0
    }

    /// The place in the file of `offset` in the tile that has this byte of the stream.
    fn in_tile_of(&self, byte: usize, offset: isize) -> usize {
        let tile = (byte / self.tile.size()).saturating_mul(self.tile.extent() as usize);
        tile.saturating_add(self.displacement).saturating_add(offset as usize)
    }

    /// Where a byte of the stream is. The result may be past [`LIMIT`].
    pub fn locate(&self, byte: usize) -> usize {
        let run = byte.checked_rem(self.tile.size()).and_then(|at| self.tile.runs(1, at).next());
        run.map_or(self.displacement, |run| self.in_tile_of(byte, run.offset))
    }

    /// Whether each of these bytes lies after the one before it.
    pub fn ascends(&self, stream: &Range<usize>) -> bool {
        let tile = |byte| byte / self.tile.size();
        let tiles_meet = || {
            self.tile.extent() < self.tile.true_extent()
                && tile(stream.start) != tile(stream.end - 1)
        };
        stream.is_empty() || !(self.overlaps || tiles_meet())
    }

    /// A range of the file that holds all of these bytes: the least, if they ascend.
    pub fn span(&self, stream: &Range<usize>) -> Range<usize> {
        if stream.is_empty() {
            0..0
        } else if self.ascends(stream) {
            self.locate(stream.start)..self.locate(stream.end - 1).saturating_add(1)
        } else {
            let (low, len) = (self.tile.true_lb(), self.tile.true_extent());
            self.in_tile_of(stream.start, low)..self.in_tile_of(stream.end - 1, low + len)
        }
    }

    /// `len` bytes from the etype at `offset`, if a file can hold them.
    pub fn stream(&self, offset: usize, etype_bytes: usize, len: usize) -> Result<Range<usize>> {
        let start = offset.saturating_mul(etype_bytes);
        Some(start..start.saturating_add(len))
            .filter(|stream| stream.end <= LIMIT && self.span(stream).end <= LIMIT)
            .ok_or_else(|| error!(Arg, "{len} bytes at offset {offset} lie past the largest file"))
    }

    /// The first byte of `stream` that lies at or after `place`, or its end. The bytes ascend.
    pub fn first_from(&self, place: usize, stream: &Range<usize>) -> usize {
        let (mut low, mut high) = (stream.start, stream.end);
        while low < high {
            let middle = low.midpoint(high);
            if self.locate(middle) < place { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// How long the stream is in a file of this size.
    pub fn length_in(&self, file_bytes: usize) -> usize {
        self.first_from(file_bytes, &(0..if self.is_empty() { 0 } else { LIMIT }))
    }

    /// The pieces of a range from [`stream`](Self::stream), which is the data.
    pub fn pieces(&self, stream: &Range<usize>) -> impl Iterator<Item = Piece> + use<'_> {
        let (len, mut done) = (stream.len(), 0);
        let tiles = if len == 0 { 0 } else { stream.end.div_ceil(self.tile.size()) };
        let mut runs = self.tile.runs(tiles, stream.start);
        std::iter::from_fn(move || {
            let run = (done < len).then(|| runs.next())??;
            let in_file = self.displacement + run.offset as usize;
            let piece = Piece { in_file, in_data: done, len: run.len.min(len - done) };
            done += piece.len;
            Some(piece)
        })
    }
}

#[cfg(test)]
mod tests {
    use base::Class;
    use datatype::Basic;
    use fastrand::Rng;

    use super::*;

    /// A type, and the displacement of each of its bytes.
    fn random_type(rng: &mut Rng, depth: usize) -> (Datatype, Vec<isize>) {
        if depth == 0 {
            let basic = [Basic::Byte, Basic::Short, Basic::Int][rng.usize(..3)];
            return (Datatype::basic(basic), (0..basic.size() as isize).collect());
        }
        let (old, bytes) = random_type(rng, depth - 1);
        let (extent, count) = (old.extent(), rng.isize(1..6));
        let gap =
            |rng: &mut Rng| if rng.u8(..12) == 0 { -rng.isize(1..4) } else { rng.isize(0..4) };
        let (new, starts): (_, Vec<isize>) = match rng.u8(..3) {
            0 => (Datatype::resized(&old, rng.isize(0..3), (extent + gap(rng)).max(1)), vec![0]),
            1 => {
                let stride = extent + gap(rng);
                let starts = (0..count).map(|at| at * stride).collect();
                (Datatype::hvector(count as usize, 1, stride, &old), starts)
            }
            _ => {
                let (mut blocks, mut at) = (Vec::new(), 0);
                for _ in 0..count {
                    blocks.push((rng.usize(1..3), at + gap(rng)));
                    at = blocks.last().map_or(0, |&(len, at)| at + len as isize * extent);
                }
                let items =
                    |&(len, at): &(usize, isize)| (0..len as isize).map(move |n| at + n * extent);
                let starts = blocks.iter().flat_map(items).collect();
                (Datatype::hindexed(blocks, &old), starts)
            }
        };
        let shifted = |start| bytes.iter().map(move |byte| start + byte);
        (new.unwrap(), starts.into_iter().flat_map(shifted).collect())
    }

    #[test]
    fn a_tiling_agrees_with_a_list_of_every_byte() {
        let (mut ascending, mut tangled) = (0, 0);
        for seed in 0..3000 {
            let rng = &mut Rng::with_seed(seed);
            let (tile, bytes) = random_type(rng, seed as usize % 4);
            let (displacement, extent) = (rng.usize(..50), tile.extent());
            let writable = bytes[0] >= 0 && bytes.is_sorted_by(|a, b| a < b) && extent > 0;
            assert_eq!(Tiling::new(0, tile.clone(), false).is_ok(), writable, "seed {seed}");
            let Ok(tiling) = Tiling::new(displacement, tile, true) else { continue };
            let in_tile = |n| bytes.iter().map(move |at| displacement + (n * extent + at) as usize);
            let model: Vec<usize> = (0..4).flat_map(in_tile).collect();

            let start = rng.usize(..model.len());
            let stream = start..rng.usize(start + 1..=model.len());
            let places = &model[stream.clone()];
            let mut walked = Vec::new();
            for piece in tiling.pieces(&stream) {
                assert_eq!(piece.in_data, walked.len(), "seed {seed}");
                walked.extend(piece.in_file..piece.end());
            }
            assert_eq!((&*walked, tiling.locate(start)), (places, places[0]), "seed {seed}");
            let span = tiling.span(&stream);
            assert!(places.iter().all(|place| span.contains(place)), "seed {seed}");
            if !tiling.ascends(&stream) {
                tangled += 1;
                continue;
            }
            ascending += 1;
            assert!(places.is_sorted_by(|a, b| a < b), "seed {seed}");
            assert_eq!(span, places[0]..places[places.len() - 1] + 1, "seed {seed}");
            let place = rng.usize(..=span.end);
            let before = |list: &[usize]| list.partition_point(|&each| each < place);
            assert_eq!(tiling.first_from(place, &stream), start + before(places), "seed {seed}");
            if tiling.ascends(&(0..model.len())) {
                assert_eq!(tiling.length_in(place), before(&model), "seed {seed}");
            }
        }
        assert!(ascending > 1000 && tangled > 50, "{ascending} and {tangled} cases");
    }

    #[test]
    fn a_filetype_of_a_trillion_blocks_costs_nothing() {
        let tile = Datatype::vector(1 << 40, 1, 3, &Datatype::basic(Basic::Int)).unwrap();
        let tiling = Tiling::new(7, tile, false).unwrap();
        let stream = tiling.stream(1 << 39, 4, 6).unwrap();
        let places: Vec<_> =
            tiling.pieces(&stream).map(|piece| (piece.in_file, piece.len)).collect();
        assert_eq!(places, [(7 + (12 << 39), 4), (19 + (12 << 39), 2)]);
        assert_eq!(tiling.length_in(7 + (12 << 39)), 4 << 39);
        assert_eq!(tiling.stream(1 << 60, 4, 4).unwrap_err().class(), Class::Arg);
    }
}
