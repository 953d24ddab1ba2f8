//! Error handlers, and which one an error goes to.

use base::{Class, Error, Result, fail};
use parking_lot::Mutex;

use crate::{Kind, Object, Shared, own_table};

/// The program's function, which is given an object's index and an error code. It returns the code
/// as the function left it.
pub type Callback = Box<dyn Fn(Option<u32>, i32) -> i32 + Send + Sync>;

pub enum Errhandler {
    Fatal,
    Return,
    /// It is to end at least the object's processes. Keel ends the job.
    Abort,
    /// That of the C++ API, which the standard has removed.
    Throw,
    /// `noun` is that of the one [`Kind`] it serves.
    User {
        noun: &'static str,
        callback: Callback,
    },
}

const FATAL: u32 = 0;
pub const RETURN: u32 = 1;
pub const THROW: u32 = 3;

impl Kind for Errhandler {
    const NOUN: &str = "error handler";
    const CLASS: Class = Class::Errhandler;
    const PREDEFINED: &[&str] = &[
        "MPI_ERRORS_ARE_FATAL",
        "MPI_ERRORS_RETURN",
        "MPI_ERRORS_ABORT",
        "MPIR_ERRORS_THROW_EXCEPTIONS",
    ];
    own_table!(Errhandler);

    fn predefine(index: usize) -> Option<Self> {
        [Self::Fatal, Self::Return, Self::Abort, Self::Throw].into_iter().nth(index)
    }
}

impl Errhandler {
    pub(crate) fn is_fatal(&self) -> bool {
        matches!(self, Self::Fatal | Self::Abort)
    }

    /// An error unless the handler can serve objects of kind `T`.
    pub fn check_serves<T: Kind>(&self) -> Result<()> {
        match self {
            Self::User { noun, .. } if *noun != T::NOUN => {
                fail!(Errhandler, "the error handler was made for a {noun}, not for a {}", T::NOUN)
            }
            _ => Ok(()),
        }
    }
}

/// An object's current handler. `None` is `MPI_ERRORS_ARE_FATAL`, never yet set.
#[derive(Default)]
pub struct Slot(Mutex<Option<Shared<Errhandler>>>);

impl Slot {
    pub fn with(handler: &Object<Errhandler>) -> Self {
        Self(Mutex::new(Some(handler.share())))
    }

    pub fn get(&self) -> Shared<Errhandler> {
        self.0.lock().clone().unwrap_or_else(|| Object::<Errhandler>::predefined(FATAL).share())
    }

    pub fn set(&self, handler: &Object<Errhandler>) {
        *self.0.lock() = Some(handler.share());
    }

    pub(crate) fn was_set(&self) -> bool {
        self.0.lock().is_some()
    }

    /// `index` is that of the slot's object.
    pub fn blame(&self, index: Option<u32>) -> Blame {
        Blame { handler: self.get(), index, is_default: !self.was_set() }
    }

    pub fn inherit(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }
}

/// A kind of object that has an error handler.
pub trait Handled: Kind {
    fn errhandler(&self) -> &Slot;

    /// That of the null handle, which hears of errors that concern no live object of this kind.
    fn null_errhandler() -> Option<&'static Slot> {
        None
    }
}

/// A handler, and the index of the object that it is to be told about.
#[derive(Clone)]
pub struct Blame {
    pub handler: Shared<Errhandler>,
    /// `None` for the null handle, which has the errors of files that are not open.
    pub index: Option<u32>,
    /// Whether the program has chosen no handler for the object, nor for one that it came from.
    pub is_default: bool,
}

impl<T: Handled> Object<T> {
    pub fn blame(&self) -> Blame {
        self.errhandler().blame(Some(self.index()))
    }
}

/// An error that may know its object, as that of a request does.
pub struct Failure(pub Box<(Error, Option<Blame>)>);

impl Failure {
    #[cold]
    pub fn new(error: Error, blame: Option<Blame>) -> Self {
        Self(Box::new((error, blame)))
    }

    /// Whether its request stays, and may yet succeed.
    pub fn is_pending(&self) -> bool {
        matches!(self.0.0.class(), Class::ProcFailedPending | Class::Pending)
    }
}

impl From<Error> for Failure {
    #[inline]
    fn from(error: Error) -> Self {
        Self::new(error, None)
    }
}
