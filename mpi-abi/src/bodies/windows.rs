//! Making and freeing windows, and what is asked of one.

use mpi_core::attribute::Keyval;
use mpi_core::{Group, Info, Shared};
use osc::{Flavor, Memory, Win, Window};

use super::attributes::{free_keyval, get_attr, give_attr};
use super::groups::give_group;
use super::prelude::*;

type New = Out<Handle<Window>>;

pub fn win_create(
    base: Address,
    size: isize,
    disp_unit: impl Int,
    hints: Hints,
    comm: &Comm,
    new: New,
) -> Result<()> {
    let own = Memory { base: base.pointer(), size, disp_unit: disp_unit.wide() as isize };
    // SAFETY: the program promises the memory until it frees the window.
    new.export(&*unsafe { Window::create(comm, own, &hints) }?)
}

fn give_allocated(window: Shared<Window>, base: Out<usize>, new: New) -> Result<()> {
    base.set(window.memory().base.expose_provenance());
    new.export(&window)
}

pub fn win_allocate(
    size: isize,
    disp_unit: impl Int,
    hints: Hints,
    comm: &Comm,
    base: Out<usize>,
    new: New,
) -> Result<()> {
    give_allocated(Window::allocate(comm, size, disp_unit.wide() as isize, &hints)?, base, new)
}

pub fn win_allocate_shared(
    size: isize,
    disp_unit: impl Int,
    hints: Hints,
    comm: &Comm,
    base: Out<usize>,
    new: New,
) -> Result<()> {
    give_allocated(
        Window::allocate_shared(comm, size, disp_unit.wide() as isize, &hints)?,
        base,
        new,
    )
}

pub fn win_create_dynamic(hints: Hints, comm: &Comm, new: New) -> Result<()> {
    new.export(&*Window::create_dynamic(comm, &hints)?)
}

pub fn win_attach(window: &Win, base: Address, size: isize) -> Result<()> {
    // SAFETY: the program promises the memory until it detaches it.
    unsafe { window.attach(base.pointer(), size) }
}

pub fn win_detach(window: &Win, base: Address) -> Result<()> {
    window.detach(base.pointer())
}

pub fn win_shared_query(
    window: &Win,
    rank: Peer,
    size: Out<isize>,
    disp_unit: Out<impl Int>,
    base: Out<usize>,
) -> Result<()> {
    let memory = window.shared_memory(rank)?;
    size.set(memory.size);
    base.set(memory.base.expose_provenance());
    disp_unit.give_number(memory.disp_unit)
}

pub fn win_free(handle: New) -> Result<()> {
    Window::free(&handle.get().get()?.share())?;
    handle.give(Handle::null())
}

pub fn win_get_group(window: &Win, group: Out<Handle<Group>>) -> Result<()> {
    give_group(group, window.group().clone())
}

pub fn win_set_info(window: &Win, hints: Hints) -> Result<()> {
    window.set_hints(&hints);
    Ok(())
}

pub fn win_get_info(window: &Win, info: Out<Handle<Info>>) -> Result<()> {
    info.create(Info::new(window.hints()))
}

pub fn win_set_name(window: &Win, name: String) -> Result<()> {
    *window.name.lock() = name;
    Ok(())
}

pub fn win_get_name(window: Handle<Window>, name: Text, length: Out<c_int>) -> Result<()> {
    name.give(&window.name(|window| &window.name)?, MPI_MAX_OBJECT_NAME, length)
}

pub fn win_free_keyval(key: Out<KeyvalArg>) -> Result<()> {
    free_keyval::<Window>(key)
}

/// The base is given as it is, and each of the other predefined attributes by its address.
pub fn win_get_attr(
    window: &Win,
    key: &Object<Keyval>,
    value: Out<usize>,
    flag: Out<c_int>,
) -> Result<()> {
    fn address<T>(of: &T) -> usize {
        std::ptr::from_ref(of).expose_provenance()
    }
    let found = match Keyval::PREDEFINED.get(key.index() as usize).copied() {
        Some("MPI_WIN_BASE") => window.memory().base.expose_provenance(),
        Some("MPI_WIN_SIZE") => address(&window.memory().size),
        Some("MPI_WIN_DISP_UNIT") => address(&window.short_disp_unit),
        Some("MPI_WIN_MODEL") => address(const { &MPI_WIN_UNIFIED }),
        Some("MPI_WIN_CREATE_FLAVOR") => address(match window.flavor() {
            Flavor::Create => const { &MPI_WIN_FLAVOR_CREATE },
            Flavor::Allocate => const { &MPI_WIN_FLAVOR_ALLOCATE },
            Flavor::Dynamic => const { &MPI_WIN_FLAVOR_DYNAMIC },
            Flavor::Shared => const { &MPI_WIN_FLAVOR_SHARED },
        }),
        _ => return get_attr(window, key, value, flag),
    };
    give_attr(Some(found), value, flag)
}
