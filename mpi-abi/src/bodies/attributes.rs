//! Attributes, for every kind of object that has them.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use mpi_core::attribute::{Attributed, CopyFn, DeleteFn, Keyval, Value};
use mpi_core::lifecycle;
use osc::{Flavor, Window};

use super::prelude::*;
use crate::codes::LAST_USED;

pub type Key = Object<Keyval>;

pub const COPYING: &str = "the attribute's copy function";
pub const DELETING: &str = "the attribute's delete function";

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
        Box::new(move |owner, key, original| {
            let (key, mut copied, mut flag) = (KeyvalArg::of_index(key), 0, 0);
            let value = original.address;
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
            // The same address must keep alive what Fortran stored there.
            let copied = if copied == value { original } else { Value::of_address(copied) };
            outcome(COPYING, code).map(|()| (flag != 0).then_some(copied))
        })
    });
    let delete = delete.map(|delete| -> DeleteFn {
        Box::new(move |owner, key, value| {
            let (key, value) = (KeyvalArg::of_index(key), value.address);
            let code = show(owner, &mut |owner| match adapter.proxies() {
                Some((_, proxy)) => proxy(delete as usize, owner.to_int(), key, 0, value, state),
                None => delete(owner, key, value, state),
            });
            outcome(DELETING, code)
        })
    });
    give_key(Keyval { noun: <K as Kind>::NOUN, copy, delete }, new)
}

pub fn give_key(key: Keyval, new: Out<KeyvalArg>) -> Result<()> {
    new.give(KeyvalArg::of_index(Object::new(key)?.export()))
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
    store(object, key, Value::of_address(value))
}

pub fn store<K: Attributed>(object: &Object<K>, key: &Key, value: Value) -> Result<()> {
    key.check_serves::<K>()?;
    object.attributes().set(object.index(), key, value)
}

pub fn delete_attr<K: Attributed>(object: &Object<K>, key: &Key) -> Result<()> {
    key.check_serves::<K>()?;
    object.attributes().delete(object.index(), key)
}

pub fn get_attr<K: Described>(
    object: &Object<K>,
    key: &Key,
    value: Out<usize>,
    flag: Out<c_int>,
) -> Result<()> {
    flag.give(find(object, key)?.map(|found| value.set(found.address)).is_some())
}

pub fn find<K: Described>(object: &Object<K>, key: &Key) -> Result<Option<Value>> {
    key.check_serves::<K>()?;
    Ok(match Keyval::PREDEFINED.get(key.index() as usize) {
        Some(name) => object.predefined_attribute(name),
        None => object.attributes().get(key),
    })
}

/// A kind of object, with the attributes that each has from the start.
pub trait Described: Attributed {
    fn predefined_attribute(&self, _name: &str) -> Option<Value> {
        None
    }
}

fn at<N: Int>(integer: &N) -> Value {
    Value::at(integer, integer.wide() as isize)
}

impl Described for Type {}

/// Every communicator has them, as on the other MPIs.
impl Described for Communicator {
    fn predefined_attribute(&self, name: &str) -> Option<Value> {
        static OF_JOB: OnceLock<[Option<c_int>; 2]> = OnceLock::new();
        let facts = lifecycle::facts();
        let [universe_size, appnum] = OF_JOB
            .get_or_init(|| [facts.universe_size, facts.appnum].map(|n| n.map(|n| n as c_int)));
        Some(match name {
            "MPI_TAG_UB" => at(const { &(pml::Tag::MAX as c_int) }),
            "MPI_HOST" => at(const { &MPI_PROC_NULL }),
            "MPI_IO" => at(const { &MPI_ANY_SOURCE }),
            "MPI_WTIME_IS_GLOBAL" => at::<c_int>(const { &0 }),
            "MPI_LASTUSEDCODE" => Value::at(LAST_USED.as_ptr(), LAST_USED.load(Relaxed) as isize),
            "MPI_UNIVERSE_SIZE" => at(universe_size.as_ref()?),
            "MPI_APPNUM" => at(appnum.as_ref()?),
            _ => return None,
        })
    }
}

impl Described for Window {
    fn predefined_attribute(&self, name: &str) -> Option<Value> {
        Some(match name {
            "MPI_WIN_BASE" => Value::of_address(self.memory().base.expose_provenance()),
            "MPI_WIN_SIZE" => at(&self.memory().size),
            "MPI_WIN_DISP_UNIT" => at(&self.short_disp_unit),
            "MPI_WIN_MODEL" => at(const { &MPI_WIN_UNIFIED }),
            "MPI_WIN_CREATE_FLAVOR" => at(match self.flavor() {
                Flavor::Create => const { &MPI_WIN_FLAVOR_CREATE },
                Flavor::Allocate => const { &MPI_WIN_FLAVOR_ALLOCATE },
                Flavor::Dynamic => const { &MPI_WIN_FLAVOR_DYNAMIC },
                Flavor::Shared => const { &MPI_WIN_FLAVOR_SHARED },
            }),
            _ => return None,
        })
    }
}
