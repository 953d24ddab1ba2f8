//! Asymmetric memory barriers.
//!
//! Two threads that each store a flag and then load the other's need a full fence on both sides.
//! Where one side runs on every message and the other seldom, `membarrier` lets the seldom side
//! pay for both: it forces a fence on every core that runs the frequent side.

use std::sync::atomic::{Ordering::SeqCst, compiler_fence, fence};

/// Whom the heavy side reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barrier {
    /// The threads of this process.
    Threads,
    /// Every process that has registered likewise.
    Processes,
    /// Nobody: both sides fence.
    Symmetric,
}

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call takes no pointer and changes no memory.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

impl Barrier {
    /// Returns `self`, or `Symmetric` where the kernel refuses. Register before starting any
    /// thread: it takes microseconds with one thread and milliseconds with two.
    #[must_use]
    pub fn register(self) -> Self {
        let command = match self {
            Self::Threads => libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED,
            Self::Processes => libc::MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED,
            Self::Symmetric => return self,
        };
        if membarrier(command) { self } else { Self::Symmetric }
    }

    /// The frequent side.
    #[inline(always)]
    pub fn light(self) {
        match self {
            Self::Symmetric => fence(SeqCst),
            _ => compiler_fence(SeqCst),
        }
    }

    /// The seldom side. It returns false if the kernel has begun to refuse, as under a seccomp
    /// filter installed after registration; then nothing is known about the other side.
    #[must_use]
    pub fn heavy(self) -> bool {
        fence(SeqCst);
        match self {
            Self::Threads => membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED),
            Self::Processes => membarrier(libc::MEMBARRIER_CMD_GLOBAL_EXPEDITED),
            Self::Symmetric => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_registration_returns_works() {
        for wanted in [Barrier::Threads, Barrier::Processes, Barrier::Symmetric] {
            assert!(wanted.register().heavy());
        }
    }
}
