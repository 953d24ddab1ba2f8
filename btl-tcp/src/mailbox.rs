//! What passes between the engine's half of the transport and the service thread's.

use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use base::fd::Waker;
use base::{Process, Result};
use parking_lot::Mutex;

use crate::doors::Doors;
use crate::socket::Socket;

pub struct Exchange {
    /// The peers that the endpoint wants dialled, each at most once.
    pub wanted: Mailbox<(Process, Vec<SocketAddr>)>,
    /// At most one outcome for each peer, whichever side dialled.
    pub outcomes: Mailbox<(Process, Result<Socket>)>,
    /// Connections that were dropped without having proved themselves.
    pub strays: AtomicU64,
    /// Set before any of their keys is given out.
    pub doors: OnceLock<Arc<Doors>>,
}

impl Exchange {
    pub fn new() -> Result<Self> {
        Ok(Self {
            wanted: Mailbox::new()?,
            outcomes: Mailbox::new()?,
            strays: AtomicU64::new(0),
            doors: OnceLock::new(),
        })
    }
}

/// A queue whose reader can poll it by one load, or sleep on its descriptor. The flag and the
/// descriptor change only under the lock, so they agree.
pub struct Mailbox<T> {
    rung: AtomicBool,
    items: Mutex<Vec<T>>,
    waker: Waker,
}

impl<T> Mailbox<T> {
    fn new() -> Result<Self> {
        Ok(Self { rung: AtomicBool::new(false), items: Mutex::default(), waker: Waker::new()? })
    }

    /// Wakes the reader, with or without something to read.
    pub fn ring(&self, item: Option<T>) {
        let mut items = self.items.lock();
        items.extend(item);
        if !self.rung.swap(true, Relaxed) {
            self.waker.wake();
        }
    }

    #[inline]
    pub fn is_rung(&self) -> bool {
        self.rung.load(Relaxed)
    }

    pub fn take(&self) -> Vec<T> {
        let mut items = self.items.lock();
        self.rung.store(false, Relaxed);
        self.waker.clear();
        std::mem::take(&mut items)
    }
}

impl<T> AsFd for Mailbox<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.waker.as_fd()
    }
}
