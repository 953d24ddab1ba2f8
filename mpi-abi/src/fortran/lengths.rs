//! How much of an array matters to a call. A bad argument gives zero, and C's function reports it.

use std::ffi::c_int;

use mpi_core::{Comm, Peer};

use super::Reference;
use crate::args::PeerArg;

#[inline(always)]
pub fn given(count: Reference) -> usize {
    count.value::<c_int>().try_into().unwrap_or(0)
}

#[cfg(abi = "mpich")]
pub fn given_large(count: Reference) -> usize {
    count.value::<i64>().try_into().unwrap_or(0)
}

fn of<T: Default>(comm: Reference, property: impl FnOnce(&Comm) -> Option<T>) -> T {
    let comm = mpi_core::lifecycle::check_running().and_then(|()| comm.handle().get());
    comm.ok().and_then(property).unwrap_or_default()
}

pub fn peers(comm: Reference) -> usize {
    of(comm, |comm| Some(comm.peers().size() as usize))
}

pub fn peers_unless_in_place(comm: Reference, buffer: Reference) -> usize {
    if buffer.buffer().is_in_place() { 0 } else { peers(comm) }
}

pub fn sources(comm: Reference) -> usize {
    of(comm, |comm| Some(comm.neighbours().ok()?.sources.len()))
}

pub fn destinations(comm: Reference) -> usize {
    of(comm, |comm| Some(comm.neighbours().ok()?.destinations.len()))
}

pub fn is_root(root: Reference, comm: Reference) -> bool {
    of(comm, |comm| Some(root.value::<PeerArg>().get() == Peer::Rank(comm.rank().0 as c_int)))
}

pub fn at_root(count: Reference, root: Reference, comm: Reference) -> usize {
    if is_root(root, comm) { given(count) } else { 0 }
}
