//! Windows that are reached by messages. This is the origin's side; `server` is the target's.
//!
//! An operation becomes one or more commands (`wire`), which leave at once. A target serves one
//! origin's commands in order, so any reply shows that all before it are done. A flush therefore
//! sends something only if the last command has no reply of its own.
//!
//! Where the transport has RDMA, a contiguous put or get needs no command: the origin's adapter
//! carries it out. MPI orders those with nothing but synchronization.

mod exposed;
mod place;
mod regions;
mod route;
mod server;
mod turnstile;
mod wire;

use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Duration;

use base::{Deadline, Rank, Result, error};
use btl::{Key, Rdma, Transport, Way};
use datatype::Buffer;
use exposed::Exposed;
use hashbrown::HashMap;
use mpi_core::Communicator;
use mpi_core::collective::is_on_one_host;
use mpi_core::engine::{self, Guard, Link};
use parking_lot::{Mutex, MutexGuard};
pub use place::Place;
use regions::Regions;
use route::{Mark, Order, Route};
use smallvec::SmallVec;
use wire::{Action, Stride};

use crate::channel::{Channel, Topic, lend};
use crate::update::Update;
use crate::{Completion, LockKind, Memory};

/// A contiguous put that is longer than this is not copied into commands.
const BULK_ABOVE_BYTES: usize = 8 << 10;

/// Where an operation is complete at its origin.
#[derive(Clone, Copy)]
pub struct Ticket(Rank, Mark);

#[derive(Default)]
struct Routes {
    /// Only for targets that have been used.
    by_target: HashMap<Rank, Route>,
    spare: Vec<u8>,
    /// Under `MPI_Win_lock_all` a target is locked when it is first used, so that the call need
    /// not connect every member to every other.
    lock_on_use: bool,
}

impl Routes {
    fn to(&mut self, target: Rank) -> (&mut Route, &mut Vec<u8>) {
        (self.by_target.entry(target).or_insert_with(|| Route::new(target)), &mut self.spare)
    }

    /// The same, for an operation.
    fn using(
        &mut self,
        link: &mut Link,
        channel: &Channel,
        target: Rank,
    ) -> (&mut Route, &mut Vec<u8>) {
        let lock_on_use = self.lock_on_use;
        let (route, spare) = self.to(target);
        if lock_on_use && !std::mem::replace(&mut route.locked, true) {
            route.send(link, channel, spare, Order::bare(Action::Lock(LockKind::Shared)));
            route.is_lock_in_doubt = true;
        }
        (route, spare)
    }
}

pub struct Remote {
    channel: Channel,
    /// Whether only a target can tell that an access is out of range.
    dynamic: bool,
    /// To this member's part, and by rank to all, if any has one.
    pub own_key: Option<Key>,
    pub keys: Box<[Option<Key>]>,
    /// It is locked only with the engine held, and never across a wait.
    routes: Mutex<Routes>,
}

impl Remote {
    /// Serves `own` to the other members until [`withdraw`](Self::withdraw).
    pub fn expose(channel: Channel, own: Memory, dynamic: bool) -> Result<Self> {
        let (base, mut regions) = (own.base.expose_provenance(), Regions::default());
        if !dynamic {
            regions.attach(base, own.size as usize)?;
        }
        // SAFETY: `Window::create` and `Window::attach` have the program's word for the memory.
        server::expose(channel.id.bits(), unsafe { Exposed::new(channel.clone(), base, regions) })?;
        let net = &mut engine::lock().link.net;
        let is_all_near = net.names().contains(&"sm") && is_on_one_host(&channel.members);
        // SAFETY: as above, and `withdraw` conceals it.
        let expose = |rdma| unsafe { Rdma::expose(rdma, own.base, own.size as usize) };
        let may = || mpi_core::device::stays_in_place(own.base, own.size as usize);
        let own_key = (net.rdma().filter(|_| !is_all_near && channel.members.size() > 1 && may()))
            .and_then(expose);
        Ok(Self { channel, dynamic, own_key, keys: Box::default(), routes: Mutex::default() })
    }

    /// For a window that is freed after a failure, while other members may still be using it. Their
    /// commands will get no answer, and their adapters would break the connection.
    pub fn ward_off(&self, comm: &Communicator) {
        /// For the revocation to arrive, and for what is under way to end.
        const GRACE: Duration = Duration::from_millis(250);
        // This waits until the failure is on record, so that all hear of the cause first.
        drop(comm.failed());
        comm.revoke();
        if self.own_key.is_some() {
            engine::lock().wait_until(Deadline::after(GRACE), |_| None::<()>);
        }
    }

    pub fn withdraw(&self) {
        server::withdraw(self.channel.id.bits());
        if let Some((key, rdma)) = self.own_key.zip(engine::lock().link.net.rdma()) {
            rdma.conceal(key);
        }
    }

    pub fn attach(&self, base: usize, size: usize) -> Result<()> {
        self.change_regions(|regions| regions.attach(base, size))
    }

    pub fn detach(&self, base: usize) -> Result<()> {
        self.change_regions(|regions| regions.detach(base))
    }

    fn change_regions(&self, change: impl FnOnce(&mut Regions) -> Result<()>) -> Result<()> {
        server::with(self.channel.id.bits(), |window| change(&mut window.regions))
            .unwrap_or_else(|| Err(error!(Win, "the window was freed")))
    }

    pub fn put(&self, place: &Place, data: &Buffer) -> Result<Option<Ticket>> {
        let (place, engine) = (Place { len: data.len(), ..*place }, &mut engine::lock());
        if let Some(issued) = self.access(engine, &place, Way::Put, data) {
            return issued;
        }
        let mut send = |action, area: &[Stride], data| {
            self.issue(engine, place.rank, Order { action, area, data: &[data], reply: None })
        };
        match place.as_block() {
            _ if data.is_empty() => Ok(None),
            Some(block) if block.len > BULK_ABOVE_BYTES => {
                send(Action::PutBulk, &[block], data.clone())
            }
            _ => place.in_pieces(1, |area, at, len| send(Action::Put, area, data.slice(at, len))),
        }
    }

    pub fn get(&self, place: &Place, into: &Buffer) -> Result<Option<Ticket>> {
        let engine = &mut engine::lock();
        if let Some(issued) = self.access(engine, place, Way::Get, &into.slice(0, place.len)) {
            return issued;
        }
        let mut send = |area: &[Stride], at, len| {
            let reply = Some(&into.slice(at, len));
            self.issue(engine, place.rank, Order { action: Action::Get, area, data: &[], reply })
        };
        match place.as_block() {
            Some(block) => send(&[block], 0, place.len),
            None => place.in_pieces(1, send),
        }
    }

    pub fn update(&self, place: &Place, update: Update) -> Result<Option<Ticket>> {
        let (Update { rule, operand, expected, old }, engine) = (update, &mut engine::lock());
        let action = match expected {
            Some(_) => Action::CompareAndSwap(rule),
            None => Action::Update { rule, fetch: old.is_some() },
        };
        place.in_pieces(rule.element_bytes(), |area, at, len| {
            let part =
                |whole: Option<&Buffer>| whole.map_or_else(Buffer::empty, |b| b.slice(at, len));
            let (data, reply) = (&[part(operand), part(expected)], Some(&part(old)));
            self.issue(engine, place.rank, Order { action, area, data, reply })
        })
    }

    /// `None` if the command, and all before it, are complete at the origin.
    fn issue(&self, engine: &mut Guard, target: Rank, order: Order) -> Result<Option<Ticket>> {
        let (link, mut routes) = (&mut engine.link, self.routes.lock());
        let (route, spare) = routes.using(link, &self.channel, target);
        route.send(link, &self.channel, spare, order);
        self.follow_up(engine, routes, target)
    }

    /// The same for a put or get, or `None` if that cannot go by RDMA.
    fn access(
        &self,
        engine: &mut Guard,
        place: &Place,
        way: Way,
        local: &Buffer,
    ) -> Option<Result<Option<Ticket>>> {
        let (target, key) = (place.rank, (*self.keys.get(place.rank.index())?)?);
        let block = place.as_block().filter(|it| it.len > 0 && local.as_contiguous().is_some())?;
        engine.link.net.rdma_to(self.channel.process(target))?;
        let mut routes = self.routes.lock();
        let (route, spare) = routes.using(&mut engine.link, &self.channel, target);
        if route.is_lock_in_doubt {
            let granted = Ticket(target, route.confirm(&mut engine.link, &self.channel, spare));
            drop(routes);
            if let Err(failure) = self.wait(engine, granted) {
                return Some(Err(failure));
            }
            routes = self.routes.lock();
        }
        let (route, at) = (routes.to(target).0, (key, block.offset as usize));
        route.is_lock_in_doubt = false;
        route.note_access(self.channel.access(&mut engine.link, target, way, local, at)?);
        Some(self.follow_up(engine, routes, target))
    }

    /// Gives the ticket for what has just been begun, and waits if too much is under way.
    fn follow_up(
        &self,
        engine: &mut Guard,
        mut routes: MutexGuard<Routes>,
        target: Rank,
    ) -> Result<Option<Ticket>> {
        let (link, (route, spare)) = (&mut engine.link, routes.to(target));
        let end = route.end();
        let done = route.outcome(link, end).transpose()?.is_some();
        let due = route.pace(link, &self.channel, spare);
        drop(routes);
        due.map(|mark| self.wait(engine, Ticket(target, mark))).transpose()?;
        Ok((!done).then_some(Ticket(target, end)))
    }

    /// `None` until the operation is complete at the origin.
    pub fn outcome(&self, link: &mut Link, Ticket(target, mark): Ticket) -> Option<Result<()>> {
        self.routes.lock().to(target).0.outcome(link, mark)
    }

    fn wait(&self, engine: &mut Guard, ticket: Ticket) -> Result<()> {
        engine.wait_for(|engine| self.outcome(&mut engine.link, ticket))
    }

    /// Completes the operations to one target, or to all.
    pub fn flush(&self, target: Option<Rank>, completion: Completion) -> Result<()> {
        self.settle(&mut engine::lock(), target, completion)
    }

    fn settle(&self, engine: &mut Guard, only: Option<Rank>, completion: Completion) -> Result<()> {
        let mut routes = self.routes.lock();
        let Routes { by_target, spare, .. } = &mut *routes;
        let ticket = |(&target, route): (&Rank, &mut Route)| match completion {
            Completion::Local => Ticket(target, route.end()),
            Completion::Remote => {
                Ticket(target, route.confirm(&mut engine.link, &self.channel, spare))
            }
        };
        let tickets: SmallVec<[Ticket; 4]> = match only {
            Some(target) => by_target.get_key_value_mut(&target).map(ticket).into_iter().collect(),
            None => by_target.iter_mut().map(ticket).collect(),
        };
        drop(routes);
        if only.is_none_or(|target| target == self.channel.me) {
            // Operations on this process's own part were plain stores.
            fence(SeqCst);
        }
        // A loop that polls with flushes must serve the others, even if it never has to wait.
        engine.test_for(|_| None::<()>);
        let outcomes = tickets.into_iter().map(|ticket| {
            self.wait(engine, ticket).and_then(|()| self.check_faults(engine, ticket.0))
        });
        outcomes.fold(Ok(()), Result::and)
    }

    /// A target reports a fault before it sends any later reply. Returns the first.
    fn check_faults(&self, engine: &mut Guard, target: Rank) -> Result<()> {
        let mut outcome = Ok(());
        while self.dynamic && self.channel.has_arrived(&mut engine.link, target, Topic::Fault) {
            let mut words = [[0; 8]; 2];
            // SAFETY: the receive is waited for here.
            let into = unsafe { lend(&raw mut *words.as_flattened_mut()) };
            let receive = self.channel.receive(&mut engine.link, target, Topic::Fault, into);
            let status = engine.wait_for(|engine| engine.link.pml.take(receive));
            let [address, len] = words.map(u64::from_le_bytes);
            outcome = outcome.and(Err(status.error.unwrap_or_else(|| {
                error!(
                    RmaRange,
                    "an earlier operation named {len} bytes at {address:#x} on rank {target}, \
                     which has not attached them all to the window"
                )
            })));
        }
        outcome
    }

    pub fn lock(&self, target: Rank, kind: LockKind) -> Result<()> {
        let (engine, mut routes) = (&mut engine::lock(), self.routes.lock());
        let (route, spare) = routes.to(target);
        route.locked = true;
        route.send(&mut engine.link, &self.channel, spare, Order::bare(Action::Lock(kind)));
        let granted = route.confirm(&mut engine.link, &self.channel, spare);
        drop(routes);
        self.wait(engine, Ticket(target, granted))
    }

    /// This process may use its own part without a call, so that one is locked now.
    pub fn lock_all(&self) -> Result<()> {
        self.lock(self.channel.me, LockKind::Shared)?;
        let _engine = engine::lock();
        self.routes.lock().lock_on_use = true;
        Ok(())
    }

    /// Completes the operations to one target or to all, and gives back the locks on those.
    pub fn unlock(&self, only: Option<Rank>) -> Result<()> {
        let engine = &mut engine::lock();
        let settled = self.settle(engine, only, Completion::Remote);
        let Routes { by_target, spare, lock_on_use } = &mut *self.routes.lock();
        *lock_on_use = false;
        let release = |route: &mut Route| {
            route.is_lock_in_doubt = false;
            if std::mem::take(&mut route.locked) {
                route.send(&mut engine.link, &self.channel, spare, Order::bare(Action::Unlock));
            }
        };
        match only {
            Some(target) => by_target.get_mut(&target).into_iter().for_each(release),
            None => by_target.values_mut().for_each(release),
        }
        engine.link.net.flush();
        settled
    }
}
