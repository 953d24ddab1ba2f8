//! Handle arguments.

use std::ffi::c_int;

use base::{Class, Error, Result, error};
use datatype::Basic;
use mpi_core::attribute::Keyval;
use mpi_core::errhandler::{Blame, Errhandler, Handled};
use mpi_core::express::Name;
use mpi_core::op::Operator;
use mpi_core::p2p::Claim;
use mpi_core::request::Request;
use mpi_core::types::Type;
use mpi_core::{Communicator, Group, Hints, Info, Kind, Object};

use super::{Count, Decode, Int, Out};
use crate::abi::constants::{MPI_KEYVAL_INVALID, named};
use crate::abi::{Abi, Family, Raw, Target};

macro_rules! families {
    ($($number:literal $kind:ty: $raw:ty, $null:literal;)*) => {$(
        impl Family for $kind {
            type Raw = $raw;
            const NULL: &str = $null;
            const PREDEFINED: &[&str] = <Self as Kind>::PREDEFINED;
            const NOUN: &str = <Self as Kind>::NOUN;
            const CLASS: Class = <Self as Kind>::CLASS;
            const NUMBER: u32 = $number;
        }
    )*};
}

type Usual = <Target as Abi>::Handle;

families! {
    1 Communicator: Usual, "MPI_COMM_NULL";
    2 Group: Usual, "MPI_GROUP_NULL";
    3 Type: Usual, "MPI_DATATYPE_NULL";
    5 Errhandler: Usual, "MPI_ERRHANDLER_NULL";
    6 Operator: Usual, "MPI_OP_NULL";
    8 osc::Window: Usual, "MPI_WIN_NULL";
    9 mpi_io::File: usize, "MPI_FILE_NULL";
    10 Info: Usual, "MPI_INFO_NULL";
    14 mpi_core::session::Session: Usual, "MPI_SESSION_NULL";
}

impl Family for Request {
    type Raw = Usual;
    const NULL: &str = "MPI_REQUEST_NULL";
    const PREDEFINED: &[&str] = &[];
    const NOUN: &str = "request";
    const CLASS: Class = Class::Request;
    const NUMBER: u32 = 11;
}

impl Family for Claim {
    type Raw = Usual;
    const NULL: &str = "MPI_MESSAGE_NULL";
    const PREDEFINED: &[&str] = &["MPI_MESSAGE_NO_PROC"];
    const NOUN: &str = "message";
    const CLASS: Class = Class::Request;
    const NUMBER: u32 = 12;
}

#[repr(transparent)]
pub struct Handle<F: Family>(F::Raw);

impl<F: Family> Copy for Handle<F> {}

impl<F: Family> Clone for Handle<F> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<F: Family> Handle<F> {
    /// Whether it is the same in Fortran.
    #[cfg(not(abi = "standard"))]
    pub const IS_INTEGER: bool = size_of::<Self>() == size_of::<c_int>();

    #[inline(always)]
    pub fn null() -> Self {
        Self(Raw::from_bits(Target::null::<F>()))
    }

    #[inline(always)]
    pub fn of_index(index: u32) -> Self {
        Self(Raw::from_bits(Target::handle::<F>(index)))
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0 == Self::null().0
    }

    #[inline(always)]
    pub fn index(self) -> Result<u32> {
        Target::index::<F>(self.0.bits()).ok_or_else(|| self.invalid())
    }

    #[cold]
    fn invalid(self) -> Error {
        match self.is_null() {
            true => Error::new(F::CLASS, format_args!("the {} is {}", F::NOUN, F::NULL)),
            false => Error::new(
                F::CLASS,
                format_args!("handle {:#x} is no live {}", self.0.bits(), F::NOUN),
            ),
        }
    }

    pub fn to_int(self) -> c_int {
        Target::to_int::<F>(self.0.bits())
    }

    pub fn from_int(int: c_int) -> Self {
        Self(Raw::from_bits(Target::from_int::<F>(int)))
    }
}

impl<K: Family + Kind> Handle<K> {
    /// The object, for the length of the call.
    #[inline(always)]
    pub fn get<'a>(self) -> Result<&'a Object<K>> {
        // SAFETY: the program promises not to free an object while it is passing it to a call.
        unsafe { Object::lookup(self.index()?) }.ok_or_else(|| self.invalid())
    }

    /// The name that the program gave the object. The null handle has its own.
    pub fn name(self, of: impl Fn(&K) -> &parking_lot::Mutex<String>) -> Result<String> {
        Ok(if self.is_null() { K::NULL.to_owned() } else { of(self.get()?).lock().clone() })
    }
}

impl<K: Family + Kind> Name<K> for Handle<K> {
    #[inline(always)]
    fn bits(self) -> usize {
        self.0.bits()
    }

    #[inline(always)]
    fn peek<'a>(self) -> Option<&'a Object<K>> {
        // SAFETY: as for `get`.
        unsafe { Object::peek(Target::index::<K>(self.0.bits())?) }
    }
}

/// The object that a failed call was about.
pub struct Subject {
    pub blame: Blame,
    /// Its C name, if it has one.
    pub name: Option<&'static str>,
}

impl<K: Family + Handled> Handle<K> {
    #[cold]
    pub fn subject(self) -> Option<Subject> {
        let Ok(object) = self.get() else {
            let blame = K::null_errhandler()?.blame(None);
            return Some(Subject { blame, name: None });
        };
        Some(Subject {
            blame: object.blame(),
            name: <K as Kind>::PREDEFINED.get(object.index() as usize).copied(),
        })
    }
}

impl<K: Family + Kind> Decode<Handle<K>> for &Object<K> {
    #[inline(always)]
    unsafe fn decode(raw: Handle<K>, _: &'static str) -> Result<Self> {
        raw.get()
    }
}

/// The datatype of a buffer, with the buffer's count. As on MPICH, a buffer of no items may have
/// `MPI_DATATYPE_NULL`.
pub struct ItemType<N>(pub Handle<Type>, pub Count<N>);

impl<N: Int> Decode<ItemType<N>> for Handle<Type> {
    #[inline(always)]
    unsafe fn decode(ItemType(handle, count): ItemType<N>, _: &'static str) -> Result<Self> {
        let is_unused = handle.is_null() && count.0.wide() == 0;
        Ok(if is_unused { Self::of_index(Basic::Byte as u32) } else { handle })
    }
}

impl<N: Int> Decode<ItemType<N>> for &Object<Type> {
    #[inline(always)]
    unsafe fn decode(ItemType(handle, count): ItemType<N>, _: &'static str) -> Result<Self> {
        #[cold]
        fn if_unused(error: Error, is_unused: bool) -> Result<&'static Object<Type>> {
            is_unused.then(|| Type::basic(Basic::Byte)).ok_or(error)
        }
        handle.get().or_else(|error| if_unused(error, handle.is_null() && count.0.wide() == 0))
    }
}

/// A copy of an info object's contents, which are none for `MPI_INFO_NULL`.
impl Decode<Handle<Info>> for Hints {
    unsafe fn decode(raw: Handle<Info>, _: &'static str) -> Result<Self> {
        raw.hints()
    }
}

impl Handle<Info> {
    pub fn hints(self) -> Result<Hints> {
        Ok(if self.is_null() { Hints::default() } else { self.get()?.hints().clone() })
    }
}

impl<K: Family + Kind> Out<Handle<K>> {
    /// Gives the program a handle to `object`.
    pub fn export(&self, object: &Object<K>) -> Result<()> {
        self.give(Handle::of_index(object.export()))
    }

    /// Gives the program a new object.
    pub fn create(&self, value: K) -> Result<()> {
        self.export(&*Object::new(value)?)
    }

    /// The same, or the null handle.
    pub fn create_if(&self, value: Option<K>) -> Result<()> {
        value.map_or_else(|| self.give(Handle::null()), |value| self.create(value))
    }

    /// Takes the program's handle back. A predefined object stays.
    pub fn release(&self) -> Result<()> {
        self.get().get()?.share().release()?;
        self.give(Handle::null())
    }
}

impl Handle<Request> {
    #[inline(always)]
    pub fn request(self) -> Result<Option<Request>> {
        if self.is_null() { Ok(None) } else { self.index().map(|index| Some(Request(index))) }
    }

    #[inline(always)]
    pub fn is(self, request: Request) -> bool {
        self.0 == Self::from(request).0
    }

    /// `None` if it is null or invalid.
    #[inline(always)]
    pub fn if_valid(self) -> Option<Request> {
        Target::index::<Request>(self.0.bits()).map(Request)
    }

    /// For a call that does not take `MPI_REQUEST_NULL`.
    #[inline(always)]
    pub fn live(self) -> Result<Request> {
        self.index().map(Request)
    }
}

impl Decode<Handle<Request>> for Request {
    unsafe fn decode(raw: Handle<Request>, _: &'static str) -> Result<Self> {
        raw.live()
    }
}

impl From<Request> for Handle<Request> {
    #[inline(always)]
    fn from(request: Request) -> Self {
        Self::of_index(request.0)
    }
}

impl Handle<Claim> {
    pub fn claim(self) -> Result<Claim> {
        Ok(self
            .index()?
            .checked_sub(1)
            .map_or(Claim::NoPeer, |key| Claim::Message(pml::MessageId(key))))
    }
}

impl From<Claim> for Handle<Claim> {
    fn from(claim: Claim) -> Self {
        Self::of_index(match claim {
            Claim::NoPeer => 0,
            Claim::Message(id) => id.0 + 1,
        })
    }
}

/// An attribute key, which is a plain `int` in every ABI.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct KeyvalArg(c_int);

impl KeyvalArg {
    pub const INVALID: Self = Self(MPI_KEYVAL_INVALID);

    /// Keys that the program makes are their indices plus this, clear of any ABI's constants.
    const FIRST_MADE: c_int = 1 << 16;

    const PREDEFINED: [c_int; Keyval::PREDEFINED.len()] = {
        let (mut values, mut index) = ([0; _], 0);
        while index < Keyval::PREDEFINED.len() {
            values[index] = named(Keyval::PREDEFINED[index]) as c_int;
            index += 1;
        }
        values
    };

    /// In MPICH's ABI, Fortran has the number after C's for a predefined key.
    #[cfg(not(abi = "standard"))]
    pub fn from_fortran(key: c_int) -> Self {
        let is_shifted = cfg!(abi = "mpich") && Self::PREDEFINED.contains(&key.wrapping_sub(1));
        Self(key - c_int::from(is_shifted))
    }

    pub fn of_index(index: u32) -> Self {
        Self(
            Self::PREDEFINED
                .get(index as usize)
                .copied()
                .unwrap_or(Self::FIRST_MADE + index as c_int),
        )
    }

    pub fn get<'a>(self) -> Result<&'a Object<Keyval>> {
        let predefined = Self::PREDEFINED.iter().position(|&value| value == self.0);
        let made = (self.0.wrapping_sub(Self::FIRST_MADE) as u32)
            .checked_sub(Self::PREDEFINED.len() as u32);
        let index = predefined.or(made.map(|made| made as usize + Self::PREDEFINED.len()));
        // SAFETY: as for a handle.
        index.and_then(|index| unsafe { Object::lookup(index as u32) }).ok_or_else(|| {
            match self.0 {
                MPI_KEYVAL_INVALID => error!(Keyval, "the attribute key is MPI_KEYVAL_INVALID"),
                other => error!(Keyval, "{other} is no live attribute key"),
            }
        })
    }
}

impl Decode<KeyvalArg> for &Object<Keyval> {
    unsafe fn decode(raw: KeyvalArg, _: &'static str) -> Result<Self> {
        raw.get()
    }
}
