//! Arguments as C passes them, and what a body may ask to have them decoded into.
//!
//! An export takes each parameter as the Rust type of its meaning. The body's signature then picks
//! an implementation of [`Decode`]: a `Count` becomes a checked `usize`, a handle an object, a
//! pointer an [`Out`] or a slice. A body asks for the raw type where an argument matters only on
//! some ranks, and decodes it when it knows.
//!
//! These types are made only from a program's arguments, so their methods are safe: that a pointer
//! which is not null is good is the program's promise, taken once, in [`decode`].

mod callback;
mod form;
mod handle;
mod memory;
mod number;
mod status;
mod text;

use base::Result;
pub use callback::*;
pub use form::Form;
pub use handle::{Handle, ItemType, KeyvalArg, Subject};
pub use memory::{Address, Array, Out};
pub use number::{Count, Dimensions, Int, IntForm, Length, PeerArg, Quote, TagArg, non_negative};
pub use status::{StatusOut, read_status, write_status};
pub use text::{Text, TextList};

pub trait Decode<Raw>: Sized {
    /// # Safety
    /// `raw` is an argument of the MPI call in progress, named `name`, and the result does not
    /// outlive that call.
    unsafe fn decode(raw: Raw, name: &'static str) -> Result<Self>;
}

impl<T> Decode<T> for T {
    #[inline(always)]
    unsafe fn decode(raw: T, _: &'static str) -> Result<T> {
        Ok(raw)
    }
}

/// A collective body asks for a `Result`, so that a rank with a bad argument still takes part.
macro_rules! decode_later {
    ($($(<$generic:ident>)? ($raw:ty) => $decoded:ty,)*) => {$(
        impl$(<$generic>)? Decode<$raw> for Result<$decoded> {
            unsafe fn decode(raw: $raw, name: &'static str) -> Result<Self> {
                // SAFETY: the caller's promise.
                Ok(unsafe { decode(raw, name) })
            }
        }
    )*};
}

decode_later! {
    <T> (*mut T) => Out<T>,
    (*mut crate::abi::CStatus) => StatusOut,
}

/// # Safety
/// See [`Decode::decode`].
#[inline(always)]
pub unsafe fn decode<Raw, T: Decode<Raw>>(raw: Raw, name: &'static str) -> Result<T> {
    // SAFETY: the caller's promise.
    unsafe { T::decode(raw, name) }
}

#[cold]
fn null(name: &str) -> base::Error {
    base::error!(Arg, "{name} is NULL")
}
