//! The frames that two [`Pml`](crate::Pml)s exchange. Integers are little-endian.

use base::Rank;

use crate::{Context, Envelope, RequestId, Tag};

/// The bytes of a [`Header::Eager`].
pub const EAGER_BYTES: usize = 16;
pub const MOST_HEADER_BYTES: usize = 32;

trait Field: Sized {
    const BYTES: usize;

    fn write(self, out: &mut &mut [u8]);

    fn read(bytes: &mut &[u8]) -> Option<Self>;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Field for $type {
            const BYTES: usize = size_of::<Self>();

            #[inline(always)]
            fn write(self, out: &mut &mut [u8]) {
                let (front, rest) =
                    std::mem::take(out).split_first_chunk_mut().expect("room for the header");
                (*front, *out) = (self.to_le_bytes(), rest);
            }

            #[inline(always)]
            fn read(bytes: &mut &[u8]) -> Option<Self> {
                let (front, rest) = bytes.split_first_chunk()?;
                *bytes = rest;
                Some(Self::from_le_bytes(*front))
            }
        }
    )*};
}

integers!(u32, u64);

macro_rules! sent_as {
    ($($type:ty as $integer:ty: $to:expr, $from:expr;)*) => {$(
        impl Field for $type {
            const BYTES: usize = <$integer>::BYTES;

            #[inline(always)]
            fn write(self, out: &mut &mut [u8]) {
                <$integer>::write($to(self), out);
            }

            #[inline(always)]
            fn read(bytes: &mut &[u8]) -> Option<Self> {
                <$integer>::read(bytes).map($from)
            }
        }
    )*};
}

sent_as! {
    usize as u64: |len| len as u64, |len| len as usize;
    bool as u32: u32::from, |flag| flag != 0;
    RequestId as u32: |id: RequestId| id.0, RequestId;
}

impl Field for Envelope {
    const BYTES: usize = 16;

    #[inline(always)]
    fn write(self, out: &mut &mut [u8]) {
        self.context.0.write(out);
        self.source.0.write(out);
        self.tag.0.write(out);
    }

    #[inline(always)]
    fn read(bytes: &mut &[u8]) -> Option<Self> {
        let (context, source, tag) = (u64::read(bytes)?, u32::read(bytes)?, u32::read(bytes)?);
        // A set top bit could be taken for a wildcard.
        ((source | tag) <= Tag::MAX).then_some(Self {
            context: Context(context),
            source: Rank(source),
            tag: Tag(tag),
        })
    }
}

macro_rules! headers {
    ($($(#[$doc:meta])* $kind:literal => $name:ident { $($field:ident: $type:ty),* },)*) => {
        /// What opens a frame. `send` and `receive` name requests of the two sides.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Header {
            $($(#[$doc])* $name { $($field: $type),* },)*
        }

        impl Header {
            #[inline(always)]
            pub fn kind(&self) -> u8 {
                match self { $(Self::$name { .. } => $kind,)* }
            }

            #[inline(always)]
            pub fn len(&self) -> usize {
                match self { $(Self::$name { .. } => 0 $(+ <$type>::BYTES)*,)* }
            }

            /// Returns the rest of `out`, for the payload.
            #[inline(always)]
            pub fn write(self, mut out: &mut [u8]) -> &mut [u8] {
                match self { $(Self::$name { $($field),* } => { $($field.write(&mut out);)* })* }
                out
            }

            /// Splits a frame into its header and its payload.
            #[inline(always)]
            pub fn read(kind: u8, mut bytes: &[u8]) -> Option<(Self, &[u8])> {
                let header = match kind {
                    $($kind => Self::$name { $($field: Field::read(&mut bytes)?),* },)*
                    _ => return None,
                };
                Some((header, bytes))
            }
        }
    };
}

/// The kind of [`Header::Eager`].
pub const EAGER: u8 = 0;

/// The envelope and payload of a [`Header::Eager`], without the cost of the other kinds.
#[inline(always)]
pub fn read_eager(kind: u8, bytes: &[u8]) -> Option<(Envelope, &[u8])> {
    let (front, payload) = bytes.split_first_chunk::<EAGER_BYTES>().filter(|_| kind == EAGER)?;
    Some((Envelope::read(&mut &front[..])?, payload))
}

/// The payload of one with exactly this envelope.
#[inline(always)]
pub fn read_eager_of<'a>(envelope: &Envelope, kind: u8, bytes: &'a [u8]) -> Option<&'a [u8]> {
    let (front, payload) = bytes.split_first_chunk::<EAGER_BYTES>().filter(|_| kind == EAGER)?;
    let mut expected = [0; EAGER_BYTES];
    Header::Eager { envelope: *envelope }.write(&mut expected);
    (*front == expected).then_some(payload)
}

headers! {
    /// A whole message.
    0 => Eager { envelope: Envelope },
    /// The start of an eager message too long for one frame. No envelope from the same sender
    /// comes before the last of its `More`.
    1 => First { envelope: Envelope, len: usize },
    2 => More {},
    /// A whole message whose sender waits for an `Accept`.
    3 => Synchronous { envelope: Envelope, send: RequestId },
    /// An envelope alone. `starved` says that it would have been eager, given credit. Any
    /// payload is where its bytes lie (see `pull`).
    4 => Offer { envelope: Envelope, len: usize, send: RequestId, starved: bool },
    /// Asks for the first `len` bytes, and allows them as a direct transfer if `direct`. Any
    /// payload is the invitation of a device's buffer.
    5 => Accept { send: RequestId, receive: RequestId, len: usize, direct: bool },
    /// The next piece of an accepted message.
    6 => Data { receive: RequestId },
    7 => Credit { bytes: usize },
    /// Takes back a `Synchronous` or an `Offer`. If it is matched already, nothing answers.
    8 => Cancel { envelope: Envelope, send: RequestId },
    9 => Cancelled { send: RequestId },
    /// The next piece of a note.
    10 => Note { last: bool },
    /// Stands for an eager message that could not be read from its device.
    11 => Spoilt { envelope: Envelope },
    /// No more `Data` follows: the sender has written it `whole` by invitation, or cannot read it.
    12 => End { receive: RequestId, whole: bool },
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bytes_are_refused_or_read_as_a_header_that_writes_itself_back() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut kinds_read = std::collections::BTreeSet::new();
        for _ in 0..20_000 {
            let bytes: Vec<u8> = (0..rng.usize(0..48)).map(|_| rng.u8(..)).collect();
            let Some((header, payload)) = Header::read(rng.u8(0..14), &bytes) else { continue };
            assert_eq!(header.len() + payload.len(), bytes.len());
            let mut out = [0; MOST_HEADER_BYTES];
            header.write(&mut out);
            assert_eq!(Header::read(header.kind(), &out[..header.len()]), Some((header, &[][..])));
            kinds_read.insert(header.kind());
        }
        assert_eq!(kinds_read.len(), 13);
    }
}
