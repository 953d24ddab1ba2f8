//! Values that a program caches on its objects, and the keys that they go by.
//!
//! A key's callbacks may call MPI, also on the same object, so no lock is held while they run.

use std::sync::Arc;

use base::{Class, Result, fail};
use parking_lot::Mutex;

use crate::{Kind, Object, Shared, own_table};

/// One language may set what another gets.
#[derive(Clone)]
pub struct Value {
    /// What C gets.
    pub address: usize,
    /// What Fortran gets.
    pub integer: isize,
    /// What `address` points to, if Keel keeps that.
    _kept: Option<Arc<dyn Send + Sync>>,
}

impl Value {
    /// As C sets it.
    pub fn of_address(address: usize) -> Self {
        Self { address, integer: address as isize, _kept: None }
    }

    /// As Fortran sets it: C gets the address of `stored`, which holds `integer`.
    pub fn of_integer(integer: isize, stored: impl Send + Sync + 'static) -> Self {
        let kept = Arc::new(stored);
        Self { address: Arc::as_ptr(&kept).expose_provenance(), integer, _kept: Some(kept) }
    }

    /// A predefined one, of which C gets the address.
    pub fn at<T>(place: *const T, integer: isize) -> Self {
        Self { address: place.expose_provenance(), integer, _kept: None }
    }
}

/// Given the indices of the object and the key, and the value; returns the copy's value, if any.
pub type CopyFn = Box<dyn Fn(u32, u32, Value) -> Result<Option<Value>> + Send + Sync>;
pub type DeleteFn = Box<dyn Fn(u32, u32, Value) -> Result<()> + Send + Sync>;

pub struct Keyval {
    /// That of the one [`Kind`] it serves.
    pub noun: &'static str,
    pub copy: Option<CopyFn>,
    pub delete: Option<DeleteFn>,
}

impl Kind for Keyval {
    const NOUN: &str = "attribute key";
    const CLASS: Class = Class::Keyval;
    const PREDEFINED: &[&str] = &[
        "MPI_TAG_UB",
        "MPI_HOST",
        "MPI_IO",
        "MPI_WTIME_IS_GLOBAL",
        "MPI_UNIVERSE_SIZE",
        "MPI_LASTUSEDCODE",
        "MPI_APPNUM",
        "MPI_WIN_BASE",
        "MPI_WIN_SIZE",
        "MPI_WIN_DISP_UNIT",
        "MPI_WIN_CREATE_FLAVOR",
        "MPI_WIN_MODEL",
    ];
    own_table!(Keyval);

    fn predefine(index: usize) -> Option<Self> {
        let noun =
            if Self::PREDEFINED[index].starts_with("MPI_WIN_") { "window" } else { "communicator" };
        Some(Self { noun, copy: None, delete: None })
    }
}

impl Object<Keyval> {
    /// An error unless the key is for objects of kind `T`.
    pub fn check_serves<T: Kind>(&self) -> Result<()> {
        if self.noun != T::NOUN {
            fail!(Keyval, "the attribute key was made for a {}, not for a {}", self.noun, T::NOUN);
        }
        Ok(())
    }

    fn check_writable(&self) -> Result<()> {
        match Keyval::PREDEFINED.get(self.index() as usize) {
            Some(name) => fail!(Keyval, "{name} is predefined and cannot be changed"),
            None => Ok(()),
        }
    }
}

/// A kind of object that has attributes.
pub trait Attributed: Kind {
    fn attributes(&self) -> &Attributes;
}

/// In the order in which they were set. `owner` is always the index of the object that has them.
#[derive(Default)]
pub struct Attributes(Mutex<Vec<(Shared<Keyval>, Value)>>);

impl Attributes {
    pub fn get(&self, key: &Object<Keyval>) -> Option<Value> {
        let all = self.0.lock();
        all.iter().find(|(each, _)| each.index() == key.index()).map(|(_, value)| value.clone())
    }

    pub fn set(&self, owner: u32, key: &Object<Keyval>, value: Value) -> Result<()> {
        // The old value may be all that keeps a freed key alive.
        let key = key.share();
        self.delete(owner, &key)?;
        self.0.lock().push((key, value));
        Ok(())
    }

    /// If the key's callback fails, the attribute stays.
    pub fn delete(&self, owner: u32, key: &Object<Keyval>) -> Result<()> {
        key.check_writable()?;
        let key = key.share();
        if let Some(value) = self.get(&key) {
            key.delete.as_ref().map(|delete| delete(owner, key.index(), value)).transpose()?;
            self.0.lock().retain(|(each, _)| each.index() != key.index());
        }
        Ok(())
    }

    /// Deletes them all, the newest first.
    pub fn clear(&self, owner: u32) -> Result<()> {
        let newest = || self.0.lock().last().map(|(key, _)| key.clone());
        std::iter::from_fn(newest).try_for_each(|key| self.delete(owner, &key))
    }

    /// Gives a duplicate of the owner what the keys' callbacks say. If one fails, the duplicate
    /// is left with none.
    pub fn copy_to<T: Attributed>(&self, owner: u32, duplicate: &Object<T>) -> Result<()> {
        let originals = self.0.lock().clone();
        let copied = originals.into_iter().try_for_each(|(key, value)| {
            let copy = key.copy.as_ref().map(|copy| copy(owner, key.index(), value)).transpose()?;
            duplicate.attributes().0.lock().extend(copy.flatten().map(|value| (key, value)));
            Ok(())
        });
        // The copy's error is the one to report.
        copied.inspect_err(|_| drop(duplicate.attributes().clear(duplicate.index())))
    }
}

impl<T: Attributed> Object<T> {
    /// Takes back one of the program's handles. With the last go the attributes.
    pub fn free(&self) -> Result<()> {
        self.check_not_predefined()?;
        let object = self.share();
        if object.is_last_handle() {
            object.attributes().clear(object.index())?;
        }
        object.release()
    }
}
