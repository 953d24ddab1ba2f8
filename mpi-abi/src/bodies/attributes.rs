//! Attributes, for every kind of object that has them.

use std::sync::OnceLock;

use mpi_core::attribute::{Attributed, CopyFn, DeleteFn, Keyval};
use mpi_core::lifecycle;

use super::prelude::*;

type Key = Object<Keyval>;

pub fn create_keyval<K: Family + Attributed>(
    copy: CopyFunction<K>,
    delete: DeleteFunction<K>,
    new: Out<KeyvalArg>,
    state: usize,
) -> Result<()> {
    create_keyval_seen_as((copy, delete), new, state, |owner, call| call(Handle::of_index(owner)))
}

/// Runs a callback with a handle to the object of this index.
type Show<K> = fn(u32, &mut dyn FnMut(Handle<K>) -> c_int) -> c_int;

pub fn create_keyval_seen_as<K: Family + Attributed>(
    (copy, delete): (CopyFunction<K>, DeleteFunction<K>),
    new: Out<KeyvalArg>,
    state: usize,
    show: Show<K>,
) -> Result<()> {
    let adapter = Adapter::new();
    let copy = copy.map(|copy| -> CopyFn {
        if Target::DUP_FUNCTION == Some(copy as usize) {
            return Box::new(|_, _, value| Ok(Some(value)));
        }
        let adapter = adapter.clone();
        Box::new(move |owner, key, value| {
            let (key, mut copied, mut flag) = (KeyvalArg::of_index(key), 0, 0);
            let code = show(owner, &mut |owner| match adapter.proxies() {
                Some((proxy, _)) => proxy(
                    copy as usize,
                    owner.to_int(),
                    key,
                    state,
                    0,
                    value,
                    &mut copied,
                    &mut flag,
                ),
                None => copy(owner, key, state, value, &mut copied, &mut flag),
            });
            outcome("the attribute's copy function", code).map(|()| (flag != 0).then_some(copied))
        })
    });
    let delete = delete.map(|delete| -> DeleteFn {
        Box::new(move |owner, key, value| {
            let key = KeyvalArg::of_index(key);
            let code = show(owner, &mut |owner| match adapter.proxies() {
                Some((_, proxy)) => proxy(delete as usize, owner.to_int(), key, 0, value, state),
                None => delete(owner, key, value, state),
            });
            outcome("the attribute's delete function", code)
        })
    });
    new.give(KeyvalArg::of_index(
        Object::new(Keyval { noun: <K as Kind>::NOUN, copy, delete })?.export(),
    ))
}

pub fn free_keyval<K: Kind>(handle: Out<KeyvalArg>) -> Result<()> {
    let key = handle.get().get()?;
    key.check_serves::<K>()?;
    key.check_not_predefined()?;
    // Delete callbacks free their own key, once for each attribute, and the other MPIs let them.
    let _ = key.share().release();
    handle.give(KeyvalArg::INVALID)
}

pub fn comm_free_keyval(key: Out<KeyvalArg>) -> Result<()> {
    free_keyval::<Communicator>(key)
}

pub fn type_free_keyval(key: Out<KeyvalArg>) -> Result<()> {
    free_keyval::<Type>(key)
}

pub fn set_attr<K: Attributed>(object: &Object<K>, key: &Key, value: usize) -> Result<()> {
    key.check_serves::<K>()?;
    object.attributes().set(object.index(), key, value)
}

pub fn delete_attr<K: Attributed>(object: &Object<K>, key: &Key) -> Result<()> {
    key.check_serves::<K>()?;
    object.attributes().delete(object.index(), key)
}

pub fn give_attr(found: Option<usize>, value: Out<usize>, flag: Out<c_int>) -> Result<()> {
    flag.give(found.map(|found| value.set(found)).is_some())
}

pub fn get_attr<K: Attributed>(
    object: &Object<K>,
    key: &Key,
    value: Out<usize>,
    flag: Out<c_int>,
) -> Result<()> {
    key.check_serves::<K>()?;
    give_attr(object.attributes().get(key), value, flag)
}

/// Every communicator has the predefined attributes, as on the other MPIs. Their values are the
/// addresses of integers.
pub fn comm_get_attr(comm: &Comm, key: &Key, value: Out<usize>, flag: Out<c_int>) -> Result<()> {
    static OF_JOB: OnceLock<[Option<c_int>; 2]> = OnceLock::new();
    let facts = lifecycle::facts();
    let [universe_size, appnum] =
        OF_JOB.get_or_init(|| [facts.universe_size, facts.appnum].map(|n| n.map(|n| n as c_int)));
    let integer: Option<*const c_int> = match Keyval::PREDEFINED.get(key.index() as usize).copied()
    {
        Some("MPI_TAG_UB") => Some(&(pml::Tag::MAX as c_int)),
        Some("MPI_HOST") => Some(&MPI_PROC_NULL),
        Some("MPI_IO") => Some(&MPI_ANY_SOURCE),
        Some("MPI_WTIME_IS_GLOBAL") => Some(&0),
        Some("MPI_LASTUSEDCODE") => Some(crate::codes::LAST_USED.as_ptr()),
        Some("MPI_UNIVERSE_SIZE") => universe_size.as_ref().map(std::ptr::from_ref),
        Some("MPI_APPNUM") => appnum.as_ref().map(std::ptr::from_ref),
        _ => return get_attr(comm, key, value, flag),
    };
    give_attr(integer.map(|integer| integer.expose_provenance()), value, flag)
}
