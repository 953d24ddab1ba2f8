//! What a message is matched by.

use base::Rank;

/// Keeps the traffic of one communicator apart from all others'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(pub u64);

/// At most [`Tag::MAX`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tag(pub u32);

impl Tag {
    pub const MAX: u32 = i32::MAX as u32;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope {
    pub context: Context,
    /// The sender's rank in the communicator.
    pub source: Rank,
    pub tag: Tag,
}

const ANY: u32 = u32::MAX;

/// An envelope whose source, tag or both may be wildcards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern(pub(crate) Envelope);

impl Pattern {
    /// There are four forms of pattern, and one of each form matches a given envelope.
    pub(crate) const FORMS: usize = 4;

    #[inline(always)]
    pub fn new(context: Context, source: Option<Rank>, tag: Option<Tag>) -> Self {
        Self(Envelope {
            context,
            source: source.unwrap_or(Rank(ANY)),
            tag: tag.unwrap_or(Tag(ANY)),
        })
    }

    #[inline(always)]
    pub fn context(&self) -> Context {
        self.0.context
    }

    /// `None` for any.
    pub fn tag(&self) -> Option<Tag> {
        Some(self.0.tag).filter(|tag| tag.0 != ANY)
    }

    #[inline]
    pub(crate) fn of_form(form: usize, envelope: &Envelope) -> Self {
        let Envelope { context, source, tag } = *envelope;
        Self::new(context, (form & 1 == 0).then_some(source), (form & 2 == 0).then_some(tag))
    }

    #[inline]
    pub(crate) fn form(&self) -> usize {
        usize::from(self.0.source.0 == ANY) | usize::from(self.0.tag.0 == ANY) << 1
    }

    #[inline(always)]
    pub(crate) fn matches(&self, envelope: &Envelope) -> bool {
        let admits = |own: u32, other: u32| {
            own == other || {
                std::hint::cold_path();
                own == ANY
            }
        };
        self.0.context == envelope.context
            && admits(self.0.source.0, envelope.source.0)
            && admits(self.0.tag.0, envelope.tag.0)
    }
}

impl std::hash::Hash for Pattern {
    /// One write is one multiplication in the table's hasher.
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        let Envelope { context, source, tag } = self.0;
        state.write_u128(
            u128::from(context.0) << 64 | u128::from(source.0) << 32 | u128::from(tag.0),
        );
    }
}
