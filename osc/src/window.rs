//! The window object, and what can be asked of it.

use std::ptr::null_mut;

use base::{Class, Error, Rank, Result, fail};
use mpi_core::attribute::{Attributed, Attributes};
use mpi_core::errhandler::{Handled, Slot};
use mpi_core::{Communicator, Group, Hints, Kind, Object, Peer, collective, own_table};
use parking_lot::Mutex;
use pml::RequestId;

use crate::Completion;
use crate::channel::Channel;
use crate::direct::Direct;
use crate::epoch::Epochs;
use crate::heap::Heap;
use crate::remote::Remote;

pub type Win = Object<Window>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    Create,
    Allocate,
    Dynamic,
    Shared,
}

/// One member's part of a window.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    /// Where this process sees it. Null if it does not.
    pub base: *mut u8,
    pub size: isize,
    pub disp_unit: isize,
}

// SAFETY: it is an address and two numbers. Whoever follows the address answers for that.
unsafe impl Send for Memory {}
// SAFETY: as above.
unsafe impl Sync for Memory {}

pub(crate) enum Path {
    Direct(Direct),
    Remote(Remote),
}

pub struct Window {
    /// The window's own, so that its collectives and messages meet nobody else's.
    pub(crate) comm: Communicator,
    pub(crate) channel: Channel,
    pub(crate) flavor: Flavor,
    /// By rank.
    pub(crate) parts: Box<[Memory]>,
    /// Then this process too reaches its part only by commands.
    pub(crate) is_on_device: bool,
    pub(crate) path: Path,
    pub(crate) epochs: Epochs,
    /// From `MPI_Win_post` to the end of its epoch: a receive for each origin that has yet to
    /// complete. The engine is never asked for while it is locked.
    pub(crate) exposure: Mutex<Option<Vec<RequestId>>>,
    /// `MPI_WIN_DISP_UNIT`, which is the address of an `int`.
    pub short_disp_unit: i32,
    pub name: Mutex<String>,
    hints: Mutex<Hints>,
    errhandler: Slot,
    attributes: Attributes,
    _heap: Option<Heap>,
}

impl Kind for Window {
    const NOUN: &str = "window";
    const CLASS: Class = Class::Win;
    own_table!(Window);
}

impl Handled for Window {
    fn errhandler(&self) -> &Slot {
        &self.errhandler
    }
}

impl Attributed for Window {
    fn attributes(&self) -> &Attributes {
        &self.attributes
    }
}

impl Window {
    pub(crate) fn new(
        comm: Communicator,
        flavor: Flavor,
        parts: Box<[Memory]>,
        path: Path,
        heap: Option<Heap>,
        hints: &Hints,
    ) -> Self {
        Self {
            channel: Channel::over(&comm),
            flavor,
            is_on_device: flavor == Flavor::Create
                && !matches!(mpi_core::device::locate(parts[comm.rank().index()].base), Ok(None)),
            path,
            epochs: Epochs::new(comm.size()),
            exposure: Mutex::new(None),
            short_disp_unit: parts[comm.rank().index()].disp_unit.try_into().unwrap_or(i32::MAX),
            name: Mutex::default(),
            hints: Mutex::new(crate::hints::in_effect(hints)),
            errhandler: Slot::default(),
            attributes: Attributes::default(),
            _heap: heap,
            parts,
            comm,
        }
    }

    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    pub fn group(&self) -> &Group {
        self.comm.group()
    }

    /// This process's own part. It stays at one address for as long as the window lives.
    pub fn memory(&self) -> &Memory {
        &self.parts[self.comm.rank().index()]
    }

    pub fn hints(&self) -> Hints {
        self.hints.lock().clone()
    }

    pub fn set_hints(&self, given: &Hints) {
        let mut hints = self.hints.lock();
        hints.update(given);
        hints.add_memory_kinds();
    }

    /// `None` for `MPI_PROC_NULL`.
    #[inline(always)]
    pub(crate) fn member(&self, peer: Peer) -> Result<Option<Rank>> {
        match peer {
            Peer::Null => Ok(None),
            _ => self.comm.check_peer(peer, Class::Rank).map(Some),
        }
    }

    /// `MPI_Win_shared_query`. A part that this process cannot load from has no size.
    pub fn shared_memory(&self, peer: Peer) -> Result<Memory> {
        if self.flavor == Flavor::Dynamic {
            fail!(RmaFlavor, "a window from MPI_Win_create_dynamic has no memory to query");
        }
        let first_with_memory = || self.parts.iter().position(|part| part.size > 0).unwrap_or(0);
        let part = self.parts[self.member(peer)?.map_or_else(first_with_memory, Rank::index)];
        // Among parts that touch, even an empty one has a place, and programs count from it.
        let is_nowhere = part.size == 0 && crate::hints::allows_gaps(&self.hints.lock());
        Ok(if part.base.is_null() || is_nowhere {
            Memory { base: null_mut(), size: 0, ..part }
        } else {
            part
        })
    }

    fn dynamic(&self) -> Result<&Remote> {
        match &self.path {
            Path::Remote(remote) if self.flavor == Flavor::Dynamic => Ok(remote),
            _ => fail!(RmaFlavor, "the window was not made by MPI_Win_create_dynamic"),
        }
    }

    /// # Safety
    /// The memory stays valid until it is detached or the window is freed.
    pub unsafe fn attach(&self, base: *mut u8, size: isize) -> Result<()> {
        let remote = self.dynamic()?;
        remote.attach(base.expose_provenance(), check_memory(base, size)?)
    }

    pub fn detach(&self, base: *mut u8) -> Result<()> {
        self.dynamic()?.detach(base.addr())
    }

    /// `MPI_Win_free`. Once it has returned, no member touches this process's memory.
    ///
    /// After the inner error the window is gone all the same.
    pub fn free(window: &Win) -> Result<Result<()>> {
        window.epochs.check_idle()?;
        window.check_not_exposed()?;
        window.attributes.clear(window.index())?;
        let met = collective::barrier_after(&window.comm, window.settle_all(Completion::Remote));
        if let Path::Remote(remote) = &window.path {
            if met.is_err() {
                remote.ward_off(&window.comm);
            }
            remote.withdraw();
        }
        window.free().map(|()| met.map_err(crate::as_failure))
    }
}

pub(crate) fn check_size(size: isize) -> Result<usize> {
    size.try_into()
        .map_err(|_| Error::new(Class::Size, format_args!("the size {size} is negative")))
}

/// Returns the size.
pub(crate) fn check_memory(base: *mut u8, size: isize) -> Result<usize> {
    let size = check_size(size)?;
    if base.is_null() && size > 0 {
        fail!(Base, "the base is NULL, for a size of {size}");
    }
    Ok(size)
}
