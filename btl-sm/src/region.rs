//! Memory that some ranks of a host share for a purpose of their own, such as a window.
//!
//! It needs no endpoint, so ranks that talk over another transport can have it too. Each taker
//! opens a [`Claim`] and sends the maker its ticket, by any channel that only the job can read.
//! The maker hands the file to those tickets and no others. Once all have mapped it, no
//! descriptor is left, and the memory goes with the last mapping.

use std::os::fd::AsFd;
use std::ptr::NonNull;
use std::time::Duration;

use base::{Deadline, OsContext, Result, error, fail};

use crate::doorbell::{Address, Doorbell};
use crate::segment::{Mapping, may_have_file, sealed_file};

/// Where a [`Claim`] is, and the key to it.
pub type Ticket = [[u8; 16]; 2];

/// It starts on a page, and as zeros.
pub struct Region(Mapping);

// SAFETY: a shared region gives out nothing but its address.
unsafe impl Sync for Region {}

impl Region {
    /// Makes a region of `len` bytes, above zero, and sends it to every one of `takers`.
    pub fn share(len: usize, takers: impl IntoIterator<Item = Ticket>) -> Result<Self> {
        check_room(len)?;
        let file = sealed_file(c"keel-region", len)?;
        let region = Self(Mapping::new(file.as_fd(), 0, len)?);
        let courier = Doorbell::new()?;
        for [name, key] in takers {
            (courier.hand_over(&Address { name, key }, file.as_fd()))
                .cannot("hand shared memory to a neighbour")?;
        }
        Ok(region)
    }

    pub fn start(&self) -> NonNull<u8> {
        self.0.start
    }
}

/// The kernel would grant any size, and kill the process that touches too much of it.
fn check_room(len: usize) -> Result<()> {
    let host = nix::sys::sysinfo::sysinfo().cannot("ask how much memory there is")?;
    let most = host.ram_total() + host.swap_total();
    if len as u64 > most {
        fail!(NoMem, "cannot allocate {len} bytes of shared memory on a host that has {most}");
    }
    if !may_have_file(len) {
        fail!(NoMem, "{len} bytes of shared memory are more than RLIMIT_FSIZE (ulimit -f) allows");
    }
    Ok(())
}

/// A place at which one region can be received.
pub struct Claim(Doorbell);

impl Claim {
    pub fn open() -> Result<Self> {
        Doorbell::new().map(Self)
    }

    pub fn ticket(&self) -> Ticket {
        let Address { name, key } = self.0.address();
        [name, key]
    }

    /// Maps the region. It does not wait: the maker's [`Region::share`] must have returned.
    pub fn collect(self, len: usize) -> Result<Region> {
        let file = self.0.accept_file(Deadline::after(Duration::ZERO));
        let file = (file.cannot("receive shared memory")?)
            .ok_or_else(|| error!(Other, "the shared memory did not arrive"))?;
        let size = nix::sys::stat::fstat(&file).cannot("inspect shared memory")?.st_size;
        if size as usize != len {
            fail!(Other, "the shared memory has {size} bytes where {len} were agreed");
        }
        Mapping::new(file.as_fd(), 0, len).map(Region)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn only_a_ticket_holder_gets_the_makers_memory() {
        let (taker, bystander) = (Claim::open().unwrap(), Claim::open().unwrap());
        let made = Region::share(10_000, [taker.ticket()]).unwrap();
        let taken = taker.collect(10_000).unwrap();
        assert_ne!(made.start(), taken.start());
        // SAFETY: both are mappings of 10,000 bytes.
        unsafe {
            made.start().add(9_999).write_volatile(7);
            assert_eq!(taken.start().add(9_999).read_volatile(), 7);
        }
        assert!(bystander.collect(10_000).is_err());
    }

    #[test]
    fn more_than_the_host_has_is_refused_at_once() {
        assert_eq!(Region::share(1 << 46, []).err().unwrap().class(), base::Class::NoMem);
    }
}
