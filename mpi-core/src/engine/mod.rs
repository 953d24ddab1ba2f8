//! The state that moves messages, and who may touch it when.
//!
//! There is one [`Engine`] a process. The program's threads get it through `gate`, and give it
//! up while they sleep (`wait`) or run a callback. The `service` thread borrows it when the
//! program has left work behind.

mod cell;
mod gate;
mod linger;
pub(crate) mod service;
mod stall;
mod vigil;
mod wait;
mod yields;

use std::sync::Arc;
use std::time::{Duration, Instant};

use base::Process;
use base::fd::Waker;
use btl::Transport;
pub use cell::EngineCell;
use datatype::Plain;
pub use gate::{Guard, lock};
pub(crate) use gate::{
    Sharing, briefly, commandeer, forbid_in_child, inspect, install, share_between_threads,
    uninstall,
};
pub use linger::{Doze, Focus, LONG_WAIT};
pub(crate) use linger::{Manner, is_any_lingering};
use pml::{Pattern, Pml, RequestId};
pub(crate) use vigil::{Share, Vigil, Wait};
pub use wait::Patience;

use crate::buffered::Copies;
use crate::express::Recent;
use crate::failure::Failures;
use crate::registry::Transports;
use crate::request::Tasks;

/// Messaging alone: what a task sees of the engine.
pub struct Link {
    pub pml: Pml,
    pub net: Transports,
    pub(crate) copies: Copies,
    pub(crate) failures: Failures,
    /// A task sets this on each turn for as long as it must be advanced although nothing arrives.
    /// Nobody then sleeps for longer.
    pub reminder: Option<Duration>,
}

pub struct Engine {
    pub link: Link,
    pub(crate) tasks: Tasks,
    pub(crate) recent: Recent,
    /// Whether this host's ranks outnumber its cores, so that spinning only delays the others.
    crowded: bool,
    /// How often the program has made progress, by which the service thread sees that it does.
    pub(crate) polls: u32,
    vigils: u32,
    leash_put_off: Instant,
    armed: bool,
    /// The program's threads that wait for the transports' descriptors.
    sleepers: Vec<Arc<Waker>>,
    pub(crate) lingerers: linger::Lingerers,
    stall: stall::Stall,
}

impl Engine {
    pub(crate) fn new(pml: Pml, net: Transports, failures: Failures, crowded: bool) -> Self {
        Self {
            link: Link { pml, net, copies: Copies::default(), failures, reminder: None },
            tasks: Tasks::default(),
            recent: Recent::blank(),
            crowded,
            polls: 0,
            vigils: 0,
            leash_put_off: Instant::now(),
            armed: false,
            sleepers: Vec::new(),
            lingerers: linger::Lingerers::default(),
            stall: stall::Stall::default(),
        }
    }

    /// One turn of everything. Says whether anything moved. It runs no user code.
    #[inline(never)]
    pub fn progress(&mut self) -> bool {
        self.polls = self.polls.wrapping_add(1);
        if self.armed && self.sleepers.is_empty() {
            self.disarm();
        }
        let mut moved = self.link.pml.progress(&mut self.link.net);
        if self.link.pml.has_news() {
            moved |= self.link.attend();
        }
        self.tasks.drive(&mut self.link) | moved
    }

    /// The same, for the service thread, whose turns are not the program's.
    pub(crate) fn progress_unseen(&mut self) -> bool {
        let (polls, moved) = (self.polls, self.progress());
        self.polls = polls;
        moved
    }

    /// Whether a lingering thread has been woken, and has yet to take the engine.
    pub(crate) fn is_any_roused(&self) -> bool {
        let asleep = self.lingerers.all.iter().filter(|each| each.manner == Manner::Asleep);
        asleep.count() > self.sleepers.len()
    }

    /// Sends what a transport has held back to gather. Every call that may wait does this first,
    /// even if it then has no need to.
    #[inline(always)]
    pub(crate) fn flush(&mut self) {
        self.link.net.flush();
        service::note_flush(&mut self.leash_put_off, || self.link.net.has_unsent());
    }

    fn arm(&mut self) -> bool {
        self.armed = true;
        self.link.net.arm() && !self.link.pml.has_pulls()
    }

    #[cold]
    fn disarm(&mut self) {
        self.armed = false;
        self.link.net.disarm();
    }

    #[inline(never)]
    pub(crate) fn wake_sleepers(&mut self) {
        self.sleepers.drain(..).for_each(|sleeper| sleeper.wake());
    }

    /// For a call that has the engine only [`briefly`], and will leave requests pending. It refuses
    /// if the service thread would have to be woken.
    #[inline(always)]
    pub(crate) fn note_requests(&self) -> Option<()> {
        service::note(service::Need::Soon, self.polls).then_some(())
    }

    /// The same, for one receive with room for `len` bytes.
    #[inline(always)]
    pub(crate) fn note_receive(&self, len: usize) -> Option<()> {
        if len < btl::LONG_BYTES {
            service::note_slightly().then_some(())
        } else {
            std::hint::cold_path();
            self.note_requests()
        }
    }

    /// A wake of the service thread costs microseconds. A receive whose message is here needs none,
    /// and needs no posting if that is the next from its peer.
    #[inline(always)]
    pub(crate) fn receive_to_spare_a_wake(
        &mut self,
        from: Option<Process>,
        pattern: Pattern,
        into: Option<Plain>,
    ) -> Option<RequestId> {
        (!service::is_watching(service::Need::Soon)).then_some(())?;
        let (from, into, Link { pml, net, .. }) = (from?, into?, &mut self.link);
        // SAFETY: they are of one engine.
        let received = unsafe { pml.express_receive(net, from, pattern, (into, 0), || false) }?;
        Some(pml.as_request(from, received, into))
    }

    /// For a receive that has been posted after all.
    #[inline(always)]
    pub(crate) fn poll_to_spare_a_wake(&mut self) {
        if !service::is_watching(service::Need::Soon) {
            self.progress_without_pulls();
        }
    }

    /// For a call that is only to begin something.
    #[inline(always)]
    fn progress_without_pulls(&mut self) {
        self.link.pml.hold_pulls(true);
        self.progress();
        self.link.pml.hold_pulls(false);
    }

    /// For a send that [would starve](Link::would_starve). A rank that only sends never polls, so
    /// it has yet to read the credit that has come back, and would wait for a receiver that computes.
    #[cold]
    #[inline(never)]
    pub(crate) fn look_for_credit(&mut self) {
        self.progress_without_pulls();
    }

    /// Counts as a turn of [`progress`](Self::progress) if that would do nothing, for a call that
    /// has the engine only [`briefly`] and has requests pending.
    #[inline(always)]
    pub(crate) fn skip_idle_turn(&mut self) -> Option<()> {
        let Link { pml, net, failures, .. } = &self.link;
        let is_usual = !self.crowded && !self.armed && self.tasks.is_idle() && !net.has_unsent();
        (is_usual && !failures.has_any() && pml.is_quiet() && net.is_quiet()).then_some(())?;
        self.polls = self.polls.wrapping_add(1);
        self.note_requests()
    }

    /// How soon progress is due if the program makes no more calls.
    #[inline(always)]
    fn need(&self) -> service::Need {
        if self.link.net.has_unsent() {
            service::Need::Urgent
        } else if self.link.pml.has_work() {
            service::Need::Soon
        } else {
            service::Need::None
        }
    }

    #[inline(always)]
    fn note_need(&self) {
        let need = self.need();
        if need != service::Need::None {
            service::note_work_left(need, self.polls);
        }
    }
}
