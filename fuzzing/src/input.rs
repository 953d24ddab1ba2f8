//! Reading choices from an input. Any bytes will do, and past their end come zeros.

pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fewer, at the end.
    pub fn take(&mut self, len: usize) -> &'a [u8] {
        let front;
        (front, self.0) = self.0.split_at(len.min(self.0.len()));
        front
    }

    pub fn array<const N: usize>(&mut self) -> [u8; N] {
        let (mut array, bytes) = ([0; N], self.take(N));
        array[..bytes.len()].copy_from_slice(bytes);
        array
    }

    pub fn byte(&mut self) -> u8 {
        self.array::<1>()[0]
    }

    /// From two bytes.
    pub fn short(&mut self) -> usize {
        u16::from_le_bytes(self.array()).into()
    }

    pub fn flag(&mut self) -> bool {
        self.byte() & 1 == 1
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[usize::from(self.byte()) % choices.len()]
    }

    /// The bytes up to the next [`BREAK`]. Unlike a length in front, that survives an insertion.
    pub fn piece(&mut self) -> &'a [u8] {
        let end = self.0.windows(BREAK.len()).position(|window| window == BREAK);
        let piece = self.take(end.unwrap_or(usize::MAX));
        self.take(BREAK.len());
        piece
    }

    /// All that are left.
    pub fn pieces(mut self) -> impl Iterator<Item = &'a [u8]> {
        std::iter::from_fn(move || (!self.is_empty()).then(|| self.piece()))
    }
}

const BREAK: [u8; 2] = [0xf5, 0xc1];

/// The input in which [`Input::piece`] finds each of these.
pub fn pieces(pieces: impl IntoIterator<Item: AsRef<[u8]>>) -> Vec<u8> {
    pieces.into_iter().flat_map(|piece| [piece.as_ref(), &BREAK].concat()).collect()
}
