//! Making and freeing windows, and what is asked of one.

use mpi_core::errhandler::Blame;
use mpi_core::{Group, Info, Shared};
use osc::{Memory, Win, Window};

use super::attributes::free_keyval;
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

pub fn win_free(handle: New) -> Result<(), Failure> {
    let window = handle.get().get()?.share();
    let met = Window::free(&window)?;
    handle.set(Handle::null());
    met.map_err(|error| Failure::new(error, Some(Blame { index: None, ..window.blame() })))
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
