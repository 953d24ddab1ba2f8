//! Starting the ranks of the first job, and of those that are spawned.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use base::{Process, Result, fail};
use pmi::spawn::Spawn;

use super::{Job, Phase};
use crate::mpiexec::args::App;
use crate::mpiexec::control::{Batch, Order};
use crate::mpiexec::server;
use crate::mpiexec::verdict::Verdict;

/// A spawned job whose caller waits for all its hosts to have started their ranks.
pub(super) struct Birth {
    caller: Process,
    ids: Range<u32>,
    pub hosts: BTreeSet<usize>,
}

impl Job {
    /// Returns the ranks' ids and their hosts.
    pub(super) fn start(
        &mut self,
        apps: &[App],
        store: HashMap<String, String>,
    ) -> Result<(Range<u32>, BTreeSet<usize>)> {
        let places = self.pool.place(apps)?;
        let mut ranks = BTreeMap::<usize, Vec<_>>::new();
        for (rank, &(host, appnum)) in places.iter().enumerate() {
            ranks.entry(host).or_default().push((rank, appnum));
        }
        let hosts = BTreeSet::from_iter(ranks.keys().copied());
        if let Some(&host) = hosts.iter().find(|&&host| self.fleet.is_gone(host)) {
            places.iter().for_each(|place| self.pool.release(place.0));
            fail!(Spawn, "{} could not be reached before", self.pool.names()[host]);
        }
        self.fleet.engage(hosts.iter().copied())?;
        let (job, ids) = (self.server.jobs(), self.server.add_job(&places, store));
        self.running.extend(ids.clone().zip(places.iter().map(|place| place.0)));
        for (host, ranks) in ranks {
            let batch = Batch {
                job,
                first_id: ids.start,
                size: places.len(),
                universe_size: self.server.universe_size(),
                ranks,
                apps: apps.to_vec(),
                style: self.style.clone(),
                host: self.pool.names()[host].clone(),
            };
            self.fleet.send(host, Order::Start(batch));
        }
        Ok((ids, hosts))
    }

    /// Starts all of a job or none of it. A failure is the caller's to handle.
    pub(super) fn spawn(&mut self, caller: Process, spawn: Spawn) -> Result<()> {
        if spawn.programs.iter().all(|program| program.ranks == 0) {
            fail!(Spawn, "0 processes are not allowed; give 1 or more");
        }
        if !matches!(self.phase, Phase::Running) {
            fail!(Spawn, "the job is ending");
        }
        let apps =
            spawn.programs.iter().map(crate::mpiexec::spawn::app).collect::<Result<Vec<_>>>()?;
        let store = spawn.store.into_iter().map(|(key, value)| (key, value.display().to_string()));
        let job = self.server.jobs();
        let (ids, hosts) = self.start(&apps, store.collect())?;
        self.births.insert(job, Birth { caller, ids, hosts });
        Ok(())
    }

    pub(super) fn on_started(&mut self, host: usize, job: usize, failure: Option<Verdict>) {
        let Some(birth) = self.births.get_mut(&job) else {
            return failure.into_iter().filter(|_| job == 0).for_each(|verdict| self.fail(verdict));
        };
        birth.hosts.remove(&host);
        if birth.hosts.is_empty() || failure.is_some() {
            self.end_birth(job, failure.map(|verdict| verdict.message));
        }
    }

    pub(super) fn end_birth(&mut self, job: usize, failure: Option<String>) {
        let Some(Birth { caller, ids, .. }) = self.births.remove(&job) else { return };
        if failure.is_some() {
            self.server.cancel(job);
            self.fleet.send_to_all(&Order::Kill(ids));
        }
        self.reply(caller, server::spawn_reply(failure.as_deref()));
    }
}

/// How many ranks are worth starting. The variable is MPICH's, and as there, zero or less leaves the
/// choice to the launcher.
pub(super) fn universe_size(slots: usize) -> Result<usize> {
    let text = std::env::var("MPIEXEC_UNIVERSE_SIZE").unwrap_or_default();
    match text.trim().parse::<i32>() {
        Ok(size @ 1..) => Ok(size as usize),
        Err(_) if !text.trim().is_empty() => {
            fail!(Arg, "MPIEXEC_UNIVERSE_SIZE={text} is not allowed; give a whole number")
        }
        _ => Ok(slots),
    }
}
