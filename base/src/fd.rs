//! How Keel holds and waits on file descriptors.
//!
//! A program may fork at any moment and may run an interval timer without `SA_RESTART`. So every
//! descriptor is a [`Private`], and every call that can block goes through [`retry`] or [`wait`].

use std::ops::{Deref, DerefMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::eventfd::{EfdFlags, EventFd};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};

use crate::{Deadline, OsContext, Result};

/// One bit for each descriptor up to Linux's default ceiling. A fork handler can take no lock.
static HELD: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];
static WORDS_USED: AtomicUsize = AtomicUsize::new(0);

/// A descriptor that a forked child closes, lest it keep a dead rank's connections open.
#[derive(Debug)]
pub struct Private<T: AsFd>(T);

fn bit_of(fd: BorrowedFd) -> (usize, u64) {
    let fd = fd.as_raw_fd() as usize;
    (fd / 64, 1 << (fd % 64))
}

impl<T: AsFd> Private<T> {
    pub fn new(owner: T) -> Self {
        let (index, bit) = bit_of(owner.as_fd());
        if let Some(word) = HELD.get(index) {
            WORDS_USED.fetch_max(index + 1, Relaxed);
            word.fetch_or(bit, Relaxed);
        }
        Self(owner)
    }
}

impl<T: AsFd> Drop for Private<T> {
    fn drop(&mut self) {
        let (index, bit) = bit_of(self.0.as_fd());
        if let Some(word) = HELD.get(index) {
            word.fetch_and(!bit, Relaxed);
        }
    }
}

impl<T: AsFd> Deref for Private<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: AsFd> DerefMut for Private<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}

impl<T: AsFd> AsFd for Private<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Closes every [`Private`] descriptor. It is async-signal-safe.
///
/// # Safety
/// Only for the child of a fork, which must never use or drop a `Private` that it inherited.
pub unsafe fn close_all_private() {
    for (index, word) in HELD[..WORDS_USED.load(Relaxed)].iter().enumerate() {
        let bits = word.swap(0, Relaxed);
        for bit in (0..64).filter(|bit| bits >> bit & 1 == 1) {
            // SAFETY: the bit says that Keel owns it, and the caller that its owner is done.
            unsafe { libc::close((index * 64 + bit) as i32) };
        }
    }
}

/// Repeats a system call that a signal interrupted.
#[inline]
pub fn retry<T, E: Into<std::io::Error>>(
    mut call: impl FnMut() -> Result<T, E>,
) -> std::io::Result<T> {
    loop {
        match call().map_err(Into::into) {
            Err(error) if error.kind() == std::io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Waits for an event on any of `fds`, and says whether one came before the deadline. Signals
/// neither end the wait nor lengthen it.
pub fn wait(fds: &mut [PollFd], deadline: Option<Deadline>) -> std::io::Result<bool> {
    // A longer span would overflow a `timespec`, and is as good as for ever.
    const LONGEST: Duration = Duration::from_secs(i32::MAX as u64);
    let timeout = || deadline.map(|deadline| deadline.remaining().min(LONGEST).into());
    retry(|| ppoll(fds, timeout(), None)).map(|ready| ready > 0)
}

/// [`wait`] for one descriptor to become readable or to be hung up.
pub fn wait_readable(fd: impl AsFd, deadline: Deadline) -> std::io::Result<bool> {
    wait(&mut [PollFd::new(fd.as_fd(), PollFlags::POLLIN)], Some(deadline))
}

/// Raises the soft limit on open files to the hard one, and says whether that gained any.
/// Call it on `EMFILE` only: a program that uses `select` counts on the usual soft limit.
pub fn raise_open_file_limit() -> bool {
    getrlimit(Resource::RLIMIT_NOFILE).is_ok_and(|(soft, hard)| {
        soft < hard && setrlimit(Resource::RLIMIT_NOFILE, hard, hard).is_ok()
    })
}

/// Lets one thread end another's [`wait`]. It stays readable until it is cleared.
#[derive(Debug)]
pub struct Waker(Private<EventFd>);

impl Waker {
    pub fn new() -> Result<Self> {
        let fd = EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK);
        Ok(Self(Private::new(fd.cannot("create an eventfd")?)))
    }

    pub fn wake(&self) {
        // It fails only when the counter is full, and then it is readable already.
        let _ = self.0.write(1);
    }

    pub fn clear(&self) {
        // It fails only when it was clear.
        let _ = self.0.read();
    }
}

impl AsFd for Waker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A [`Waker`] that acts after a while, so that the thread which it wakes does not displace the caller.
#[derive(Debug)]
pub struct Alarm(Private<TimerFd>);

impl Alarm {
    pub fn new() -> Result<Self> {
        let flags = TimerFlags::TFD_CLOEXEC | TimerFlags::TFD_NONBLOCK;
        let fd = TimerFd::new(ClockId::CLOCK_MONOTONIC, flags);
        Ok(Self(Private::new(fd.cannot("create a timerfd")?)))
    }

    /// It replaces an earlier setting, also one that has rung.
    pub fn set(&self, after: Duration) {
        // Zero would turn it off.
        let when = Expiration::OneShot(after.max(Duration::from_nanos(1)).into());
        // It fails only for a span that a `timespec` cannot hold.
        let _ = self.0.set(when, TimerSetTimeFlags::empty());
    }

    pub fn cancel(&self) {
        // It fails only for a descriptor that is no timer.
        let _ = self.0.unset();
    }

    /// One that has yet to ring still will.
    pub fn clear(&self) {
        // It fails only when it was clear.
        let _ = self.0.wait();
    }
}

impl AsFd for Alarm {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alarm_rings_once_for_its_last_setting() {
        let alarm = Alarm::new().unwrap();
        let rings_in =
            |seconds| wait_readable(&alarm, Deadline::after(Duration::from_secs(seconds))).unwrap();
        alarm.set(Duration::ZERO);
        assert!(rings_in(60) && rings_in(0));
        alarm.clear();
        assert!(!rings_in(0));
        alarm.set(Duration::from_secs(3600));
        assert!(!rings_in(0));
        alarm.set(Duration::from_millis(1));
        assert!(rings_in(60));
    }

    #[test]
    fn a_waker_is_readable_from_wake_to_clear() {
        let waker = Waker::new().unwrap();
        let readable = || wait_readable(&waker, Deadline::after(Duration::ZERO)).unwrap();
        assert!(!readable());
        waker.wake();
        assert!(readable() && readable());
        waker.clear();
        assert!(!readable());
    }

    #[test]
    fn a_forked_child_closes_private_descriptors_and_no_others() {
        let (private, plain) = nix::unistd::pipe().unwrap();
        let private = Private::new(private);
        // SAFETY: the child makes only async-signal-safe calls and drops nothing.
        let status = unsafe {
            let is_open = |fd: BorrowedFd| libc::fcntl(fd.as_raw_fd(), libc::F_GETFD) >= 0;
            let child = libc::fork();
            if child == 0 {
                close_all_private();
                libc::_exit(
                    i32::from(is_open(private.as_fd())) + 2 * i32::from(is_open(plain.as_fd())),
                );
            }
            let mut status = 0;
            libc::waitpid(child, &mut status, 0);
            status
        };
        assert_eq!(libc::WEXITSTATUS(status), 2);
    }
}
