//! Integer arguments.

use std::ffi::c_int;

use base::{Class, Error, Result};
use mpi_core::Peer;

use super::Decode;
use crate::abi::constants::{MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_PROC_NULL, MPI_ROOT};

/// A C integer type, so that one body serves a function and its large-count form.
pub trait Int: Copy + Send + Sync + 'static {
    const FORM: IntForm;

    fn wide(self) -> i64;

    fn narrow(value: i64) -> Option<Self>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IntForm {
    Int,
    Aint,
    Large,
}

macro_rules! ints {
    ($($type:ty: $form:ident),*) => {$(
        impl Int for $type {
            const FORM: IntForm = IntForm::$form;

            #[inline(always)]
            fn wide(self) -> i64 {
                self as i64
            }

            #[inline(always)]
            fn narrow(value: i64) -> Option<Self> {
                Self::try_from(value).ok()
            }
        }
    )*};
}

ints!(c_int: Int, isize: Aint, i64: Large);

#[inline(always)]
pub fn non_negative(value: impl Int, name: &str, class: Class) -> Result<usize> {
    #[cold]
    fn negative(value: i64, name: &str, class: Class) -> Error {
        Error::new(class, format_args!("{name} is {value}, and must not be negative"))
    }
    usize::try_from(value.wide()).map_err(|_| negative(value.wide(), name, class))
}

/// A number of items.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Count<N>(pub N);

impl<N: Int> Count<N> {
    #[inline(always)]
    pub fn get(self) -> Result<usize> {
        non_negative(self.0, "a count", Class::Count)
    }
}

impl<N: Int> Decode<Count<N>> for usize {
    #[inline(always)]
    unsafe fn decode(raw: Count<N>, name: &'static str) -> Result<usize> {
        non_negative(raw.0, name, Class::Count)
    }
}

/// The length of an array.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Length(c_int);

impl Decode<Length> for usize {
    unsafe fn decode(raw: Length, name: &'static str) -> Result<usize> {
        non_negative(raw.0, name, Class::Arg)
    }
}

/// A number of dimensions.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Dimensions(c_int);

impl Decode<Dimensions> for usize {
    unsafe fn decode(raw: Dimensions, name: &'static str) -> Result<usize> {
        non_negative(raw.0, name, Class::Dims)
    }
}

/// A rank, or one of the constants that may stand for one.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct PeerArg(pub c_int);

impl PeerArg {
    #[inline(always)]
    pub fn get(self) -> Peer {
        match self.0 {
            rank @ 0.. => Peer::Rank(rank),
            MPI_ANY_SOURCE => Peer::Any,
            MPI_PROC_NULL => Peer::Null,
            MPI_ROOT => Peer::Root,
            bad => Peer::Rank(bad),
        }
    }

    #[inline(always)]
    pub fn of(peer: Peer) -> Self {
        Self(match peer {
            Peer::Rank(rank) => rank,
            Peer::Any => MPI_ANY_SOURCE,
            Peer::Null => MPI_PROC_NULL,
            Peer::Root => MPI_ROOT,
        })
    }

    #[inline(always)]
    pub fn quote(self) -> Quote {
        Quote::Peer(self)
    }
}

impl Decode<PeerArg> for Peer {
    #[inline(always)]
    unsafe fn decode(raw: PeerArg, _: &'static str) -> Result<Peer> {
        Ok(raw.get())
    }
}

/// A tag or `MPI_ANY_TAG`, which decodes as `None`.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct TagArg(pub c_int);

impl TagArg {
    #[inline(always)]
    pub fn get(self) -> Option<i32> {
        Some(self.0).filter(|&tag| tag != MPI_ANY_TAG)
    }

    #[inline(always)]
    pub fn quote(self) -> Quote {
        Quote::Tag(self)
    }
}

impl Decode<TagArg> for Option<i32> {
    #[inline(always)]
    unsafe fn decode(raw: TagArg, _: &'static str) -> Result<Self> {
        Ok(raw.get())
    }
}

/// An argument that an error message shows.
#[derive(Clone, Copy)]
pub enum Quote {
    Peer(PeerArg),
    Tag(TagArg),
}

impl std::fmt::Display for Quote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Peer(peer) => peer.get().fmt(f),
            Self::Tag(TagArg(MPI_ANY_TAG)) => f.write_str("MPI_ANY_TAG"),
            Self::Tag(TagArg(tag)) => tag.fmt(f),
        }
    }
}
