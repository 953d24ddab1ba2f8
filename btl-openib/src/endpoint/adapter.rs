//! What the links share: room in the completion queue, send buffers, registrations and counts.

use std::io;
use std::sync::Arc;

use btl::DeviceBytes;

use super::cache::{Cache, Found};
use super::pins::Pins;
use crate::budget::Budget;
use crate::verbs::{Buffers, Queues, Region, Rights, Span, is_shortage};

pub struct Sizes {
    pub budget: Budget,
    /// The requests that the completion queue has room for.
    pub requests: usize,
    /// The most that the device moves in one.
    pub message_bytes: usize,
}

#[derive(Default)]
pub struct Counters {
    pub connections: u64,
    pub sends: u64,
    pub inline_sends: u64,
    pub signalled_sends: u64,
    pub refunds: u64,
    pub gathered: u64,
    pub bytes_sent: u64,
    pub reads: u64,
    pub bytes_read: u64,
    pub writes: u64,
    pub bytes_written: u64,
    pub bytes_bounced: u64,
    pub registrations: u64,
    pub cache_hits: u64,
    pub grants: u64,
    pub device_registrations: u64,
    pub device_refusals: u64,
}

impl Counters {
    pub fn list(&self) -> Vec<(&'static str, u64)> {
        vec![
            ("connections", self.connections),
            ("sends", self.sends),
            ("inline sends", self.inline_sends),
            ("signalled sends", self.signalled_sends),
            ("credit messages", self.refunds),
            ("frames gathered", self.gathered),
            ("bytes sent", self.bytes_sent),
            ("reads", self.reads),
            ("bytes read", self.bytes_read),
            ("writes", self.writes),
            ("bytes written", self.bytes_written),
            ("bytes bounced", self.bytes_bounced),
            ("registrations", self.registrations),
            ("cache hits", self.cache_hits),
            ("grants", self.grants),
            ("device registrations", self.device_registrations),
            ("device refusals", self.device_refusals),
        ]
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shortage {
    None,
    Untold,
    Told,
}

pub struct Adapter {
    pub cache: Cache,
    pub pins: Pins,
    /// The send buffers that no request has, the warmest last.
    pub free: Vec<Span>,
    _send_buffers: Buffers,
    pub queues: Arc<Queues>,
    pub sizes: Sizes,
    /// Those that are not known to be complete.
    pub requests: usize,
    /// Of locked memory.
    pub shortage: Shortage,
    pub counters: Counters,
}

impl Adapter {
    pub fn new(queues: Arc<Queues>, send_buffers: Buffers, sizes: Sizes) -> Self {
        Self {
            cache: Cache::default(),
            pins: Pins::default(),
            free: send_buffers.spans.to_vec(),
            _send_buffers: send_buffers,
            queues,
            sizes,
            requests: 0,
            shortage: Shortage::None,
            counters: Counters::default(),
        }
    }

    /// A lasting registration that holds the bytes.
    pub fn cached(&mut self, start: *const u8, len: usize) -> Option<Arc<Region>> {
        if let Some(pinned) = self.pins.held(start, len) {
            return Some(pinned);
        }
        let (region, counter) = match self.cache.find(&self.queues.device, start, len)? {
            Found::Old(region) => (region, &mut self.counters.cache_hits),
            Found::New(region) => (region, &mut self.counters.registrations),
        };
        *counter += 1;
        Some(region)
    }

    /// # Safety
    /// As for [`Region::new`].
    pub unsafe fn register(
        &mut self,
        start: *const u8,
        len: usize,
        rights: Rights,
    ) -> io::Result<Region> {
        loop {
            // SAFETY: the caller's promise.
            match unsafe { Region::new(&self.queues.device, start, len, rights) } {
                Err(cause) if is_shortage(&cause) && (self.cache.evict() || self.pins.evict()) => {}
                outcome => return outcome.inspect(|_| self.counters.registrations += 1),
            }
        }
    }

    /// # Safety
    /// As for [`btl::Transport::pin`].
    pub unsafe fn pin(&mut self, bytes: DeviceBytes) -> Option<Arc<Region>> {
        if let Some(known) = self.pins.recall(&bytes) {
            return known;
        }
        let start = std::ptr::with_exposed_provenance(bytes.addresses.start);
        // SAFETY: the caller's promise. Once the memory is freed, the kernel revokes the region, and
        // `Pins` gives it to no transfer.
        let made = unsafe { self.register(start, bytes.addresses.len(), Rights::Pinned) };
        self.counters.device_registrations += u64::from(made.is_ok());
        self.counters.device_refusals += u64::from(made.is_err());
        // A shortage may pass.
        (!made.as_ref().is_err_and(is_shortage)).then_some(())?;
        let region = made.ok().map(Arc::new);
        self.pins.remember(bytes, region.clone());
        region
    }

    /// Some memory cannot be pinned at all, such as a file's, and no limit is to blame for that.
    pub fn note_copying(&mut self, cause: &io::Error) {
        if is_shortage(cause) {
            self.note_shortage();
        }
    }

    pub fn note_shortage(&mut self) {
        if self.shortage == Shortage::None {
            self.shortage = Shortage::Untold;
        }
    }

    pub fn warning(&self) -> String {
        let limit = match self.sizes.budget.limit_bytes {
            usize::MAX => return "the adapter can register no more locked memory, so some long messages are copied".into(),
            bytes => bytes >> 10,
        };
        format!(
            "the limit on locked memory is {limit} KiB, so long messages are copied instead of \
             moved by RDMA; raise it with ulimit -l"
        )
    }
}
