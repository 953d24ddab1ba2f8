//! How the members of a communicator come to have a window.
//!
//! Whatever fails on one of them after its arguments were accepted fails on all.

use std::ptr::null_mut;

use base::{Class, Error, Result, error, fail, page_bytes};
use btl::Key;
use mpi_core::collective::{self, is_on_one_host};
use mpi_core::{Communicator, Hints, Object, Shared, engine};

use crate::channel::Channel;
use crate::direct::{self, Direct};
use crate::heap::Heap;
use crate::remote::Remote;
use crate::window::{Path, check_memory, check_size};
use crate::{Flavor, Memory, Window, hints};

impl Window {
    /// `MPI_Win_create`.
    ///
    /// # Safety
    /// The memory stays valid until the window is freed.
    pub unsafe fn create(comm: &Communicator, own: Memory, hints: &Hints) -> Result<Shared<Self>> {
        check_memory(own.base, own.size)?;
        Self::served(begin(comm, own)?, Flavor::Create, Ok((own, None)), hints)
    }

    /// `MPI_Win_create_dynamic`.
    pub fn create_dynamic(comm: &Communicator, hints: &Hints) -> Result<Shared<Self>> {
        let own = Memory { base: null_mut(), size: 0, disp_unit: 1 };
        Self::served(begin(comm, own)?, Flavor::Dynamic, Ok((own, None)), hints)
    }

    /// `MPI_Win_allocate`. The memory is shared if it can be.
    pub fn allocate(
        comm: &Communicator,
        size: isize,
        disp_unit: isize,
        hints: &Hints,
    ) -> Result<Shared<Self>> {
        let own = Memory { base: null_mut(), size, disp_unit };
        let (comm, alignment) = (begin(comm, own)?, hints::alignment(hints));
        let uses_sm = engine::lock().link.net.names().contains(&"sm");
        if is_on_one_host(comm.group())
            && let Ok((parts, direct)) =
                share(&comm, own, true, uses_sm && alignment <= page_bytes())
        {
            let path = Path::Direct(direct);
            return Object::new(Self::new(comm, Flavor::Allocate, parts, path, None, hints));
        }
        let heap = Heap::new(size as usize, alignment);
        let own = heap.map(|heap| (Memory { base: heap.start(), ..own }, Some(heap)));
        Self::served(comm, Flavor::Allocate, own, hints)
    }

    /// `MPI_Win_allocate_shared`.
    pub fn allocate_shared(
        comm: &Communicator,
        size: isize,
        disp_unit: isize,
        hints: &Hints,
    ) -> Result<Shared<Self>> {
        let own = Memory { base: null_mut(), size, disp_unit };
        let comm = begin(comm, own)?;
        if !is_on_one_host(comm.group()) {
            fail!(
                RmaShared,
                "the communicator's ranks are not all of one job on one host; split it with \
                 MPI_Comm_split_type and MPI_COMM_TYPE_SHARED"
            );
        }
        let (parts, direct) = share(&comm, own, hints::allows_gaps(hints), true)?;
        Object::new(Self::new(comm, Flavor::Shared, parts, Path::Direct(direct), None, hints))
    }

    /// A window whose parts are reached by messages.
    fn served(
        comm: Communicator,
        flavor: Flavor,
        own: Result<(Memory, Option<Heap>)>,
        hints: &Hints,
    ) -> Result<Shared<Self>> {
        // A member may send commands as soon as it has heard from all the others.
        let exposed = own.and_then(|(own, heap)| {
            Ok((Remote::expose(Channel::over(&comm), own, flavor == Flavor::Dynamic)?, own, heap))
        });
        let words = exposed.as_ref().map(|(remote, own, _)| {
            let Key { address, secret } = remote.own_key.unwrap_or(Key { address: 0, secret: 0 });
            [own.size as i64, own.disp_unit as i64, address as i64, secret.into()]
        });
        let all = collective::allgather_outcomes(&comm, words.map_err(Error::clone));
        let (mut remote, own, heap) = exposed?;
        let all = all.inspect_err(|_| remote.withdraw())?;
        let key = |&[.., address, secret]: &[i64; 4]| {
            (address != 0).then_some(Key { address: address as u64, secret: secret as u32 })
        };
        if all.iter().any(|words| key(words).is_some()) {
            remote.keys = all.iter().map(key).collect();
        }
        let mut parts: Box<[Memory]> =
            all.iter().map(|&[size, unit, ..]| unseen(size, unit)).collect();
        parts[comm.rank().index()] = own;
        Object::new(Self::new(comm, flavor, parts, Path::Remote(remote), heap, hints))
    }
}

/// Checks the arguments that all kinds have, and returns the window's own communicator.
fn begin(comm: &Communicator, own: Memory) -> Result<Communicator> {
    comm.check_intra()?;
    check_size(own.size)?;
    if own.disp_unit <= 0 {
        fail!(Disp, "the displacement unit {} is not positive", own.disp_unit);
    }
    Ok(comm.twin())
}

fn unseen(size: i64, disp_unit: i64) -> Memory {
    Memory { base: null_mut(), size: size as isize, disp_unit: disp_unit as isize }
}

/// Puts all the parts in one region that every member maps. Rank 0 makes it.
fn share(
    comm: &Communicator,
    memory: Memory,
    allows_gaps: bool,
    willing: bool,
) -> Result<(Box<[Memory]>, Direct)> {
    let offer = [
        memory.size as i64,
        memory.disp_unit as i64,
        allows_gaps.into(),
        direct::takes_barriers().into(),
    ];
    let offer =
        willing.then_some(offer).ok_or_else(|| error!(RmaShared, "shared memory is not in use"));
    let offers = collective::allgather_outcomes(comm, offer)?;
    let [allows_gaps, lock_free] = [2, 3].map(|flag| offers.iter().all(|offer| offer[flag] != 0));

    // With pages to itself, a part lies near the core that first touches it.
    let grain = if allows_gaps { page_bytes() } else { 1 };
    let first = direct::control_bytes(offers.len()).next_multiple_of(page_bytes());
    let (offsets, len) = lay_out(first, offers.iter().map(|&[size, ..]| size as usize), grain)
        .ok_or_else(|| error!(NoMem, "the sizes of the window's parts overflow when added"))?;
    let region = collective::share_memory(comm, len, Ok(())).map_err(blame_sharing)?;
    let place = |(&[size, unit, ..], offset): (&[i64; 4], usize)| Memory {
        base: region.start().as_ptr().wrapping_add(offset),
        ..unseen(size, unit)
    };
    let parts = offers.iter().zip(offsets).map(place).collect();
    // SAFETY: the region is new, and opens with `control_bytes` that no part uses.
    Ok((parts, unsafe { Direct::new(region, Channel::over(comm), lock_free) }))
}

fn blame_sharing(error: Error) -> Error {
    if error.class() == Class::Other { Error::new(Class::RmaShared, error) } else { error }
}

/// Where each part starts, and where the last ends. `None` on overflow.
fn lay_out(
    first: usize,
    sizes: impl Iterator<Item = usize>,
    grain: usize,
) -> Option<(Vec<usize>, usize)> {
    let mut end = first;
    let place = |size| {
        let start = end.checked_next_multiple_of(grain)?;
        end = start.checked_add(size)?;
        Some(start)
    };
    Some((sizes.map(place).collect::<Option<_>>()?, end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_touch_unless_gaps_are_allowed() {
        let parts = |grain| lay_out(100, [3, 0, 250, 1].into_iter(), grain).unwrap();
        assert_eq!(parts(1), (vec![100, 103, 103, 353], 354));
        assert_eq!(parts(100), (vec![100, 200, 200, 500], 501));
        assert_eq!(lay_out(100, [isize::MAX as usize; 2].into_iter(), 1), None);
    }
}
