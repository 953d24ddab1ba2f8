//! Waiting for a word of shared memory to change, which no transport would report.
//!
//! A waiter spins, then yields, then sleeps on a futex. While it sleeps the service thread moves
//! this process's messages, and it wakes now and then to see that the other members still live.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use base::Result;
use mpi_core::Group;
use mpi_core::engine::{self, Doze, LONG_WAIT};

const SPINS: u32 = 64;
const SPIN_FOR: Duration = Duration::from_micros(20);
const YIELD_FOR: Duration = Duration::from_micros(500);
const LONGEST_NAP: Duration = Duration::from_millis(20);

/// What a waiter owes the rest of the library.
pub trait Chores {
    fn poll(&self);

    /// An error if what is waited for may never happen.
    fn check_alive(&self) -> Result<()>;

    /// Shows a long wait to those who look for deadlock.
    fn doze(&self) -> Option<Doze> {
        None
    }
}

/// A window's members.
impl Chores for Group {
    #[inline(never)]
    fn poll(&self) {
        engine::lock().test_for(|_| None::<()>);
    }

    fn check_alive(&self) -> Result<()> {
        let engine = engine::lock();
        self.iter().find_map(|member| engine.link.pml.loss(member).cloned()).map_or(Ok(()), Err)
    }

    fn doze(&self) -> Option<Doze> {
        Some(Doze::begin())
    }
}

/// Cuts naps short. Without a ring, a change is noticed within as long again as it was awaited.
#[derive(Default)]
#[repr(C)]
pub struct Bell {
    sleepers: AtomicU32,
    rings: AtomicU32,
}

impl Bell {
    /// Call it after a sequentially consistent change.
    #[inline]
    pub fn ring(&self) {
        if self.sleepers.load(SeqCst) != 0 {
            self.rings.fetch_add(1, SeqCst);
            self.futex(libc::FUTEX_WAKE, i32::MAX as u32, None);
        }
    }

    /// Waits until `done`, which is told whether the wait has become a long one.
    pub fn wait(&self, chores: &impl Chores, mut done: impl FnMut(bool) -> bool) -> Result<()> {
        for _ in 0..SPINS {
            if done(false) {
                return Ok(());
            }
            std::hint::spin_loop();
        }
        let (start, mut doze) = (Instant::now(), None);
        loop {
            chores.poll();
            let waited = start.elapsed();
            if done(waited >= YIELD_FOR) {
                return Ok(());
            } else if waited >= YIELD_FOR {
                chores.check_alive()?;
                if waited >= LONG_WAIT {
                    doze = doze.or_else(|| chores.doze()).inspect(Doze::note_look);
                }
                if self.nap(waited.min(LONGEST_NAP), || done(true)) {
                    return Ok(());
                }
            } else if waited >= SPIN_FOR {
                std::thread::yield_now();
            }
        }
    }

    /// Sleeps unless `done`, and says whether it was.
    fn nap(&self, span: Duration, done: impl FnOnce() -> bool) -> bool {
        self.sleepers.fetch_add(1, SeqCst);
        let rings = self.rings.load(SeqCst);
        let done = done();
        if !done {
            let span = libc::timespec { tv_sec: 0, tv_nsec: span.subsec_nanos().into() };
            self.futex(libc::FUTEX_WAIT, rings, Some(&span));
        }
        self.sleepers.fetch_sub(1, SeqCst);
        done
    }

    /// An interrupted nap is a short one, and the caller looks again.
    #[cold]
    fn futex(&self, operation: libc::c_int, value: u32, timeout: Option<&libc::timespec>) {
        let timeout = timeout.map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: both pointers outlive the call, which writes through neither.
        unsafe { libc::syscall(libc::SYS_futex, self.rings.as_ptr(), operation, value, timeout) };
    }
}

/// Threads that stand for members: they have no engine, and say whether the rest are alive.
#[cfg(test)]
impl Chores for bool {
    fn poll(&self) {}

    fn check_alive(&self) -> Result<()> {
        self.then_some(()).ok_or_else(|| base::error!(ProcFailed, "a member has died"))
    }
}
