//! The file that a host's ranks share: a table of members, then two rings for each pair.
//!
//! It is a sealed `memfd`: it has no name to leave behind, no file system to fill, and cannot be
//! truncated under a mapping. Pages exist only once they are touched.

use std::cell::UnsafeCell;
use std::ffi::CStr;
use std::num::NonZero;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use base::fd::{Private, retry};
use base::{OsContext, Result, fail};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap, munmap};
use nix::sys::resource::{Resource, getrlimit};

use crate::channel::Channel;
use crate::doorbell::Address;
use crate::ring::{Geometry, Ring};
use crate::{attach, sleep};

/// Parts of the file start at multiples of this, which is a multiple of every page size.
const ALIGN: usize = 64 << 10;

/// What a rank shows its neighbours. All of it is read often and written seldom.
#[repr(C, align(128))]
pub struct Member {
    pub state: sleep::State,
    /// How many neighbours have announced themselves to this member.
    callers: AtomicU32,
    /// Whether it has closed its transport, so that its end is no failure.
    pub has_left: AtomicBool,
    /// Written before the file is handed out, and zero for a neighbour that takes no part.
    address: UnsafeCell<Address>,
    /// The file's maker sets the first member's for all: an emulated rank may see another processor.
    prefers_wide: AtomicBool,
    pub owner: attach::Owner,
}

impl Member {
    pub fn address(&self) -> Option<Address> {
        // SAFETY: nobody writes it once a `Segment` exists.
        Some(unsafe { *self.address.get() }).filter(|address| *address != Address::default())
    }

    #[inline(always)]
    pub fn caller_count(&self) -> u32 {
        self.callers.load(Acquire)
    }
}

/// Part of the file, mapped.
pub struct Mapping {
    pub start: NonNull<u8>,
    len: usize,
}

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Mapping {}

impl Mapping {
    pub fn new(file: BorrowedFd, offset: usize, len: usize) -> Result<Self> {
        let size = NonZero::new(len).expect("no part of the file is empty");
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so nothing is replaced. The advice only keeps
        // a forked child from holding the memory, and may fail.
        let start = unsafe {
            let start = mmap(None, size, access, MapFlags::MAP_SHARED, file, offset as libc::off_t)
                .cannot("map shared memory")?;
            let _ = madvise(start, len, MmapAdvise::MADV_DONTFORK);
            start
        };
        Ok(Self { start: start.cast(), len })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: whatever points into a mapping is kept beside it and goes with it.
        let _ = unsafe { munmap(self.start.cast(), self.len) };
    }
}

/// Members are numbered by their position among the host's ranks.
pub struct Segment {
    file: Private<OwnedFd>,
    table: Mapping,
    ranks: usize,
    geometry: Geometry,
}

/// The members, and for each a bit set of its callers.
fn table_bytes(ranks: usize) -> usize {
    ranks * (size_of::<Member>() + ranks.div_ceil(64) * 8)
}

/// Pairs stand in the order of their higher member, and then of their lower.
fn pair_offset(ranks: usize, lower: usize, higher: usize) -> usize {
    let bytes = |is_wide| Geometry::for_ranks(ranks, is_wide).total_bytes();
    let stride = (2 * bytes(false).max(bytes(true))).next_multiple_of(ALIGN);
    let pair = higher * higher.saturating_sub(1) / 2 + lower;
    table_bytes(ranks).next_multiple_of(ALIGN) + pair * stride
}

/// Going past the limit would raise SIGXFSZ.
pub fn may_have_file(bytes: usize) -> bool {
    !getrlimit(Resource::RLIMIT_FSIZE).is_ok_and(|(soft, _)| soft < bytes as u64)
}

pub fn sealed_file(name: &CStr, bytes: usize) -> Result<Private<OwnedFd>> {
    let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
    let file = Private::new(memfd_create(name, flags).cannot("create shared memory")?);
    retry(|| nix::unistd::ftruncate(&file, bytes as libc::off_t)).cannot("size shared memory")?;
    fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_SEAL))
        .cannot("seal shared memory")?;
    Ok(file)
}

impl Segment {
    /// `addresses` has an entry for each of the host's ranks.
    pub fn create(addresses: &[Option<Address>]) -> Result<Self> {
        let ranks = addresses.len();
        let bytes = pair_offset(ranks, 0, ranks);
        if !may_have_file(bytes) {
            fail!(
                Other,
                "shared memory for {ranks} ranks needs an RLIMIT_FSIZE (ulimit -f) of {bytes} bytes; \
                 raise it or set KEEL_BTL=^sm"
            );
        }
        let mut segment = Self::open(sealed_file(c"keel-sm", bytes)?, ranks)?;
        segment.member(0).prefers_wide.store(base::cache::is_copying_by_string(), Relaxed);
        segment.read_geometry();
        for (index, address) in addresses.iter().enumerate() {
            // SAFETY: nobody else has the file yet.
            unsafe { *segment.member(index).address.get() = address.unwrap_or_default() };
        }
        Ok(segment)
    }

    pub fn open(file: Private<OwnedFd>, ranks: usize) -> Result<Self> {
        let bytes = nix::sys::stat::fstat(&file).cannot("inspect shared memory")?.st_size;
        if bytes as usize != pair_offset(ranks, 0, ranks) {
            fail!(
                Other,
                "the shared memory was not made for {ranks} ranks by this version of Keel"
            );
        }
        let table = Mapping::new(file.as_fd(), 0, table_bytes(ranks))?;
        let mut segment = Self { file, table, ranks, geometry: Geometry::for_ranks(ranks, false) };
        segment.read_geometry();
        Ok(segment)
    }

    fn read_geometry(&mut self) {
        self.geometry = Geometry::for_ranks(self.ranks, self.member(0).prefers_wide.load(Relaxed));
    }

    pub fn geometry(&self) -> Geometry {
        self.geometry
    }

    #[inline(always)]
    pub fn member(&self, index: usize) -> &Member {
        assert!(index < self.ranks);
        // SAFETY: the table opens with `ranks` members, for which zero bytes are valid.
        unsafe { self.table.start.cast::<Member>().add(index).as_ref() }
    }

    fn caller_bits(&self, index: usize) -> &[AtomicU64] {
        assert!(index < self.ranks);
        let words = self.ranks.div_ceil(64);
        // SAFETY: `table_bytes` counts `words` words for each member after the members.
        unsafe {
            let sets = self.table.start.cast::<Member>().add(self.ranks).cast::<AtomicU64>();
            std::slice::from_raw_parts(sets.add(index * words).as_ptr(), words)
        }
    }

    /// Tells `to` that it should poll its channel with `from`.
    pub fn announce(&self, from: usize, to: usize) {
        self.caller_bits(to)[from / 64].fetch_or(1 << (from % 64), Release);
        self.member(to).callers.fetch_add(1, Release);
    }

    /// The members that have announced themselves to `to` since it last asked.
    pub fn take_callers(&self, to: usize) -> Vec<usize> {
        let words = self.caller_bits(to).iter().map(|word| word.swap(0, Relaxed)).enumerate();
        let ones = |(index, word): (usize, u64)| {
            (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| index * 64 + bit)
        };
        words.flat_map(ones).collect()
    }

    /// `me`'s end of its channel with another member, valid as long as the mapping is kept.
    pub fn map_channel(&self, me: usize, other: usize) -> Result<(Channel, Mapping)> {
        assert!(me != other);
        let offset = pair_offset(self.ranks, me.min(other), me.max(other));
        let ring_bytes = self.geometry.total_bytes();
        let mapping = Mapping::new(self.file.as_fd(), offset, 2 * ring_bytes)?;
        // SAFETY: it is this pair's own part of a file that started as zeros.
        let ring = |at| unsafe { Ring::at(mapping.start.add(at), self.geometry) };
        Ok((Channel::new([0, ring_bytes].map(ring), me < other), mapping))
    }
}

impl AsFd for Segment {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn memory_is_taken_only_for_rings_in_use() {
        let segment = Segment::create(&[None; 256]).unwrap();
        let (mut channel, _mapping) = segment.map_channel(3, 200).unwrap();
        assert!(channel.push(0, 8, Default::default(), |out| out.fill(1)));
        let bytes = nix::sys::stat::fstat(&segment).unwrap().st_blocks * 512;
        // One huge page for the table and one for the rings, where shared memory gets those.
        assert!(bytes <= 4 << 20, "{bytes} bytes");
    }

    #[test]
    fn each_caller_is_taken_once() {
        let segment = Segment::create(&[None; 130]).unwrap();
        [129, 0, 64].into_iter().for_each(|from| segment.announce(from, 7));
        assert_eq!(segment.member(7).caller_count(), 3);
        assert_eq!(segment.take_callers(7), [0, 64, 129]);
        assert_eq!(segment.take_callers(7), []);
    }
}
