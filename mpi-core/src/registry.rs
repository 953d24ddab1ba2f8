//! The transports that are compiled in, and the choice of one for each peer.
//!
//! A new transport is one row of the table below. Dispatch is a `match` on a closed enum, so the
//! fast path inlines.
//!
//! Processes of other jobs are reached by `tcp`, which is started for them if the job has none.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::Arc;

use base::{Class, Directory, Error, Process, Result, Settings, fail};
use btl::{
    Cards, Component, Direct, Endpoint, Express, Job, Lane, Limits, Loopback, Payload, Post, Rdma,
    Service, Sink, Transport,
};
use btl_tcp::{Doors, Tcp, TcpEndpoint};
use parking_lot::Mutex;
use pmi::Bootstrap;

use crate::engine::service;
use crate::failure::sentry;
use crate::selection::allow;
pub use crate::selection::check;
use crate::traffic::{Metered, Traffic};

/// Whether a transport can be used here, for `keel info`.
#[derive(Debug)]
pub struct Finding {
    pub name: &'static str,
    pub priority: u32,
    /// With what it has chosen, if it had a choice.
    pub verdict: Result<Option<String>>,
}

/// One transport's cards in the launcher's store.
struct Store<'a>(&'a Mutex<Bootstrap>, &'static str);

impl Cards for Store<'_> {
    fn card(&self, peer: Process) -> Result<Option<Vec<u8>>> {
        Ok(self.0.lock().get(peer, self.1)?.filter(|card| card != NO_CARD))
    }
}

/// Published for a transport that is absent, since some launchers wait for a key that was never put.
const NO_CARD: &[u8] = b"-";

/// Towards a peer that is about to be reported lost.
const NO_LIMITS: Limits =
    Limits { frame_bytes: 1024, eager_bytes: 0, direct: false, pieces: None, can_pull: false };

macro_rules! transports {
    ($($name:ident: $variant:ident($component:ty), priority $priority:literal;)*) => {
        pub(crate) const NAMES: &[&str] = &[$(stringify!($name)),*];

        #[derive(Clone, Copy, PartialEq, Eq)]
        enum Route {
            Unknown,
            Unreachable,
            Own,
            $($variant,)*
        }

        #[derive(Default)]
        struct Meters {
            $($name: Traffic,)*
        }

        /// The transports between their probes and the exchange of cards.
        pub(crate) struct Probed {
            $($name: Result<$component>,)*
        }

        /// All of a process's transports, as one.
        pub struct Transports {
            routes: Vec<Route>,
            $($name: Option<<$component as Component>::Endpoint>,)*
            own: Loopback,
            meters: Meters,
            me: Process,
            size: u32,
            /// Peers that the next poll reports lost.
            unreachable: Vec<(Process, Error)>,
            /// Why the transports that are absent are so.
            refusals: Vec<String>,
            bootstrap: Arc<Mutex<Bootstrap>>,
        }

        impl Probed {
            /// Unless it `is_thorough`, it leaves out what such a job has no use for.
            fn probe(settings: &Settings, one_host: bool, is_thorough: bool) -> Result<Self> {
                check(settings)?;
                let is_sparing = one_host && !is_thorough && settings.btl.exclude;
                Ok(Self {
                    $($name: allow(stringify!($name), settings).and_then(|()| {
                        if is_sparing && <$component>::IS_FOR_OTHER_HOSTS {
                            fail!(Other, "the job is on one host, and KEEL_BTL does not name it");
                        }
                        <$component>::probe(settings, one_host)
                    }),)*
                })
            }

            fn findings(&self) -> Vec<Finding> {
                vec![$(Finding {
                    name: stringify!($name),
                    priority: $priority,
                    verdict: self.$name.as_ref().map(Component::choice).map_err(Error::clone),
                }),*]
            }

            pub(crate) fn publish(&self, bootstrap: &mut Bootstrap) -> Result<()> {
                $(let card = self.$name.as_ref().map_or(NO_CARD.into(), |component| component.card());
                bootstrap.put(stringify!($name), &card)?;)*
                Ok(())
            }

            pub(crate) fn start(
                self,
                job: Job,
                bootstrap: &Arc<Mutex<Bootstrap>>,
            ) -> Result<(Transports, Vec<Box<dyn Service>>)> {
                let (mut services, mut refusals) = (Vec::new(), Vec::new());
                let transports = Transports {
                    $($name: match self.$name {
                        Ok(component) => {
                            let started = component.start(job, &Store(bootstrap, stringify!($name)))?;
                            services.extend(started.service);
                            Some(started.endpoint)
                        }
                        Err(refusal) => {
                            refusals.push(format!("{}: {refusal}", stringify!($name)));
                            None
                        }
                    },)*
                    routes: Vec::new(),
                    own: Loopback::new(job.me),
                    meters: Meters::default(),
                    me: job.me,
                    size: job.size,
                    unreachable: Vec::new(),
                    refusals,
                    bootstrap: bootstrap.clone(),
                };
                Ok((transports, services))
            }
        }

        impl Transports {
            fn choose(&mut self, peer: Process) -> Result<Route> {
                if peer == self.me {
                    return Ok(Route::Own);
                }
                if peer.0 >= self.size {
                    return self.choose_foreign(peer);
                }
                let mut reasons = Vec::new();
                $(if let Some(endpoint) = &mut self.$name {
                    if endpoint.reach(peer, &Store(&self.bootstrap, stringify!($name)))? {
                        return Ok(Route::$variant);
                    }
                    reasons.push(format!("{}: that rank lacks it or is out of its reach", stringify!($name)));
                })*
                reasons.extend(self.refusals.iter().cloned());
                fail!(Other, "no transport reaches {peer} ({})", reasons.join("; "))
            }

            #[inline(never)]
            fn send_by_route(&mut self, to: Process, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> Post {
                match (self.routes[to.index()], self) {
                    $((Route::$variant, Self { $name: Some(endpoint), meters, .. }) => {
                        meters.$name.note(len, endpoint.send(to, kind, len, fill))
                    })*
                    (Route::Own, Self { own, .. }) => own.send(to, kind, len, fill),
                    _ => Post::Retry,
                }
            }

            /// See [`Endpoint::watch`].
            pub(crate) fn watch(&mut self, peer: Process) {
                match (self.route(peer), self) {
                    $((Route::$variant, Self { $name: Some(endpoint), .. }) => endpoint.watch(peer),)*
                    _ => {}
                }
            }

            pub(crate) fn patrol(&mut self, sink: &mut impl Sink) {
                $(if let Some(endpoint) = &mut self.$name {
                    endpoint.patrol(&mut Metered(sink, &mut self.meters.$name));
                })*
            }

            /// Delivers what has arrived from a peer that is known to be gone, and reports it lost.
            pub(crate) fn abandon(&mut self, peer: Process, cause: Error, sink: &mut impl Sink) {
                $(if let Some(endpoint) = &mut self.$name {
                    endpoint.abandon(peer, &mut Metered(sink, &mut self.meters.$name));
                })*
                self.routes.resize(self.routes.len().max(peer.index() + 1), Route::Unknown);
                self.routes[peer.index()] = Route::Unreachable;
                sink.lost(peer, cause);
            }

            /// See [`Endpoint::arm`].
            pub(crate) fn arm(&mut self) -> bool {
                self.unreachable.is_empty()
                    && !self.own.has_unsent()
                    $(&& self.$name.as_mut().is_none_or(Endpoint::arm))*
            }

            pub(crate) fn disarm(&mut self) {
                $(self.$name.iter_mut().for_each(Endpoint::disarm);)*
            }

            pub(crate) fn wake_fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
                [$(self.$name.as_ref().map(Endpoint::wake_fd)),*].into_iter().flatten()
            }

            pub(crate) fn close(&mut self) {
                $(self.$name.iter_mut().for_each(Endpoint::close);)*
            }

            /// See [`Endpoint::may_exit`].
            pub(crate) fn may_exit(&mut self) -> bool {
                $(self.$name.as_mut().is_none_or(Endpoint::may_exit))&*
            }

            /// See [`Endpoint::has_delivered`].
            pub(crate) fn has_delivered(&mut self) -> bool {
                $(self.$name.as_mut().is_none_or(Endpoint::has_delivered))&*
            }

            pub(crate) fn is_closed(&self) -> bool {
                $(self.$name.as_ref().is_none_or(Endpoint::is_closed))&&*
            }

            /// A line for each transport in use: how many peers chose it, and its counters.
            pub(crate) fn report(&self) -> Vec<String> {
                let lines = [$(self.$name.as_ref().map(|endpoint| {
                    let peers = self.routes.iter().filter(|&&route| route == Route::$variant).count();
                    let counters = endpoint.counters().into_iter().map(|(name, n)| format!(", {name} {n}"));
                    format!("{}: peers {peers}{}", stringify!($name), counters.collect::<String>())
                })),*];
                lines.into_iter().flatten().collect()
            }

            /// Whether this process has sent itself something that a poll would deliver.
            pub(crate) fn has_own_frames(&self) -> bool {
                self.own.has_unsent()
            }

            /// In the order of [`NAMES`].
            pub(crate) fn traffic(&self) -> [Traffic; NAMES.len()] {
                [$(self.meters.$name.with_pulls(self.$name.iter().flat_map(Endpoint::counters))),*]
            }

            /// The sum of the transports' counters that have this name.
            pub(crate) fn counter(&self, name: &str) -> u64 {
                let all = [$(self.$name.as_ref().map(Endpoint::counters)),*].into_iter().flatten();
                all.flatten().filter(|(each, _)| *each == name).map(|(_, count)| count).sum()
            }

            pub fn names(&self) -> Vec<&'static str> {
                [$(self.$name.as_ref().map(|_| stringify!($name))),*].into_iter().flatten().collect()
            }
        }

        impl Transport for Transports {
            fn limits(&mut self, peer: Process) -> Limits {
                match (self.route(peer), self) {
                    $((Route::$variant, Self { $name: Some(endpoint), .. }) => endpoint.limits(peer),)*
                    (Route::Own, Self { own, .. }) => own.limits(peer),
                    _ => NO_LIMITS,
                }
            }

            fn lane(&mut self, peer: Process) -> Option<Lane> {
                (self.route(peer) == Route::Sm).then(|| self.sm.as_mut()?.lane(peer))?
            }

            /// A `match` on all routes would be an indirect jump, which only a network can afford.
            #[inline(always)]
            fn send(&mut self, to: Process, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> Post {
                match (self.routes[to.index()], &mut self.sm) {
                    (Route::Sm, Some(sm)) => self.meters.sm.note(len, sm.send(to, kind, len, fill)),
                    _ => self.send_by_route(to, kind, len, fill),
                }
            }

            fn send_long(
                &mut self,
                to: Process,
                kind: u8,
                header: &[u8],
                payload: &Payload,
                is_continued: bool,
            ) -> Post {
                match (self.routes[to.index()], self) {
                    $((Route::$variant, Self { $name: Some(endpoint), meters, .. }) => {
                        let post = endpoint.send_long(to, kind, header, payload, is_continued);
                        meters.$name.note(header.len() + payload.size(), post)
                    })*
                    (Route::Own, Self { own, .. }) => {
                        own.send_long(to, kind, header, payload, is_continued)
                    }
                    _ => Post::Retry,
                }
            }

            unsafe fn send_direct(&mut self, to: Process, transfer: Direct) -> Post {
                // SAFETY: the caller's contract is passed on.
                unsafe {
                    match (self.routes[to.index()], self) {
                        $((Route::$variant, Self { $name: Some(endpoint), meters, .. }) => {
                            meters.$name.note(transfer.len, endpoint.send_direct(to, transfer))
                        })*
                        (Route::Own, Self { own, .. }) => own.send_direct(to, transfer),
                        _ => Post::Retry,
                    }
                }
            }

            fn prefers_pull(&mut self, from: Process, len: usize) -> bool {
                self.sm.as_mut().is_some_and(|sm| sm.prefers_pull(from, len))
            }

            fn pull(&mut self, from: Process, message: btl::Pull) -> Option<usize> {
                self.sm.as_mut()?.pull(from, message)
            }

            unsafe fn pin(&mut self, peer: Process, bytes: btl::DeviceBytes) -> Option<btl::Pin> {
                match (self.routes[peer.index()], self) {
                    // SAFETY: the caller's contract is passed on.
                    $((Route::$variant, Self { $name: Some(endpoint), .. }) => unsafe { endpoint.pin(peer, bytes) },)*
                    _ => None,
                }
            }

            #[inline(always)]
            fn flush(&mut self) {
                $(if let Some(endpoint) = &mut self.$name {
                    endpoint.flush();
                })*
            }

            #[inline(always)]
            fn poll(&mut self, sink: &mut impl Sink) -> bool {
                let mut moved = self.own.poll(sink);
                if !self.unreachable.is_empty() {
                    self.unreachable.drain(..).for_each(|(peer, cause)| sink.lost(peer, cause));
                    moved = true;
                }
                $(if let Some(endpoint) = &mut self.$name {
                    moved |= endpoint.poll(&mut Metered(sink, &mut self.meters.$name));
                })*
                moved
            }

            #[inline(always)]
            fn is_quiet(&self) -> bool {
                !self.own.has_unsent()
                    && self.unreachable.is_empty()
                    $(&& self.$name.as_ref().is_none_or(Transport::is_quiet))*
            }

            /// What waits in the loopback is not leaving the process, and can wait.
            #[inline(always)]
            fn has_unsent(&self) -> bool {
                $(self.$name.as_ref().is_some_and(Transport::has_unsent))||*
            }
        }
    };
}

// Best first.
transports! {
    sm: Sm(btl_sm::Sm), priority 100;
    openib: Openib(btl_openib::Openib<Tcp>), priority 50;
    tcp: Tcp(Tcp), priority 10;
}

/// Only `sm` has lanes.
impl Express for Transports {
    #[inline(always)]
    unsafe fn put(&mut self, to: Lane, kind: u8, len: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        // SAFETY: the caller's promise, by which there is an `sm`.
        unsafe {
            self.sm.as_mut().unwrap_unchecked().put(
                to,
                kind,
                len,
                #[inline(always)]
                |out| {
                    self.meters.sm.sent += len as u64;
                    fill(out);
                },
            )
        }
    }

    #[inline(always)]
    unsafe fn begin_crossing(&mut self, with: Lane) {
        // SAFETY: as in `put`.
        unsafe { self.sm.as_mut().unwrap_unchecked().begin_crossing(with) }
    }

    #[inline(always)]
    unsafe fn put_medium(
        &mut self,
        to: Lane,
        kind: u8,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> bool {
        // SAFETY: as in `put`.
        let is_taken =
            unsafe { self.sm.as_mut().unwrap_unchecked().put_medium(to, kind, len, fill) };
        self.meters.sm.sent += if is_taken { len as u64 } else { 0 };
        is_taken
    }

    #[inline(always)]
    unsafe fn has_room(&mut self, to: Lane, pieces: usize) -> bool {
        // SAFETY: as in `put`.
        unsafe { self.sm.as_mut().unwrap_unchecked().has_room(to, pieces) }
    }

    #[inline(always)]
    unsafe fn put_piece(&mut self, to: Lane, kind: u8, frame: [&[u8]; 2], is_continued: bool) {
        // SAFETY: as in `put`.
        unsafe { self.sm.as_mut().unwrap_unchecked().put_piece(to, kind, frame, is_continued) };
        self.meters.sm.sent += (frame[0].len() + frame[1].len()) as u64;
    }

    #[inline(always)]
    unsafe fn take<R>(
        &mut self,
        from: Lane,
        wait: impl btl::Patience,
        accept: impl FnOnce(u8, &[u8]) -> Option<R>,
    ) -> Option<R> {
        let received = &mut self.meters.sm.received;
        // SAFETY: as in `put`.
        unsafe {
            self.sm.as_mut().unwrap_unchecked().take(
                from,
                wait,
                #[inline(always)]
                |kind, bytes| accept(kind, bytes).inspect(|_| *received += bytes.len() as u64),
            )
        }
    }

    #[inline(always)]
    unsafe fn take_while(
        &mut self,
        from: Lane,
        accept: impl FnMut(u8, &[u8]) -> bool,
    ) -> (usize, bool) {
        // SAFETY: as in `put`.
        let taken = unsafe { self.sm.as_mut().unwrap_unchecked().take_while(from, accept) };
        self.meters.sm.received += taken.0 as u64;
        taken
    }
}

impl Probed {
    /// It fails if the user has named transports, and none of them can be used.
    pub(crate) fn new(settings: &Settings, one_host: bool) -> Result<Self> {
        let probed = Self::probe(settings, one_host, false)?;
        let named = probed.findings().into_iter().filter(|it| allow(it.name, settings).is_ok());
        let reasons = named.map(|it| it.verdict.err().map(|why| format!("{}: {why}", it.name)));
        match reasons.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()) {
            Some(reasons) if !settings.btl.exclude => {
                fail!(
                    Other,
                    "{} cannot be used ({})",
                    settings.source("KEEL_BTL"),
                    reasons.join("; ")
                )
            }
            _ => Ok(probed),
        }
    }

    /// Why transports give way to worse ones, where one of the user's settings is to blame.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let warning = |Finding { name, verdict, .. }| {
            verdict
                .err()
                .filter(|why| why.class() == Class::Arg)
                .map(|why| format!("{name} is not used: {why}"))
        };
        self.findings()
            .into_iter()
            .rev()
            .skip_while(|it| it.verdict.is_err())
            .filter_map(warning)
            .collect()
    }

    /// Those that can be used, each with what it has chosen.
    pub(crate) fn summary(&self) -> String {
        let describe = |Finding { name, verdict, .. }| {
            Some(verdict.ok()?.map_or(name.to_owned(), |choice| format!("{name} ({choice})")))
        };
        Vec::from_iter(self.findings().into_iter().filter_map(describe)).join(",")
    }
}

impl Transports {
    /// A late `tcp` has published no card, so it is never chosen within the job.
    pub(crate) fn open_doors(
        &mut self,
        job: Job,
        one_host: bool,
        directory: &Arc<Directory>,
    ) -> Result<Arc<Doors>> {
        let tcp = match &mut self.tcp {
            Some(tcp) => tcp,
            absent => {
                let component = Tcp::probe(job.settings, one_host)?;
                let started = component.start(job, &Store(&self.bootstrap, "tcp"))?;
                // SAFETY: it lives here, like the transports that the service thread began with.
                unsafe { service::add(started.service, started.endpoint.wake_fd().as_raw_fd()) };
                absent.insert(started.endpoint)
            }
        };
        sentry::patrol_seldom();
        crate::comm::Ties::allow();
        Ok(tcp.open_doors(directory))
    }

    /// Whether anything has been posted to `peer`.
    pub(crate) fn has_route(&self, peer: Process) -> bool {
        self.routes.get(peer.index()).is_some_and(|&route| route != Route::Unknown)
    }

    /// See [`TcpEndpoint::foreign_peers`].
    pub(crate) fn foreign_peers(&self) -> Option<Vec<Process>> {
        self.tcp.as_ref().map_or(Some(Vec::new()), TcpEndpoint::foreign_peers)
    }

    pub(crate) fn has_open_doors(&self) -> bool {
        self.tcp.as_ref().is_some_and(TcpEndpoint::has_open_doors)
    }

    /// The transport that has RDMA, if it is in use.
    pub fn rdma(&mut self) -> Option<&mut impl Rdma> {
        self.openib.as_mut()
    }

    /// The same, if it is the one for `peer`.
    pub fn rdma_to(&mut self, peer: Process) -> Option<&mut impl Rdma> {
        (self.openib.is_some() && self.route(peer) == Route::Openib).then(|| self.rdma())?
    }

    fn choose_foreign(&mut self, peer: Process) -> Result<Route> {
        if let Some(tcp) = &mut self.tcp
            && tcp.reach(peer, &Store(&self.bootstrap, "tcp"))?
        {
            return Ok(Route::Tcp);
        }
        fail!(
            Other,
            "{peer} is on another host, and listens only on loopback; set KEEL_TCP_IF for its job"
        )
    }

    /// Chooses on first use, which is when `pml` asks for the peer's limits.
    fn route(&mut self, peer: Process) -> Route {
        if self.routes.len() <= peer.index() {
            self.routes.resize(peer.index() + 1, Route::Unknown);
        }
        if self.routes[peer.index()] == Route::Unknown {
            self.routes[peer.index()] = self.choose(peer).unwrap_or_else(|cause| {
                self.unreachable.push((peer, cause));
                Route::Unreachable
            });
        }
        self.routes[peer.index()]
    }
}

/// Probes every transport, best first.
pub fn survey(settings: &Settings) -> Result<Vec<Finding>> {
    Ok(Probed::probe(settings, true, true)?.findings())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_in_order_of_priority() {
        assert!(survey(&Settings::default()).unwrap().is_sorted_by(|a, b| a.priority > b.priority));
    }
}
