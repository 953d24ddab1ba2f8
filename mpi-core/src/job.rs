//! Joining the job and leaving it: the launcher, the transports and the service thread.

use std::os::fd::AsRawFd;
use std::sync::Arc;

use base::barrier::Barrier;
use base::{Deadline, Process, Result, Secret, Settings, cores, error, fail, random_bytes};
use btl::Job;
use parking_lot::Mutex;
use pmi::Bootstrap;
use pml::{Bounds, Pml};

use crate::engine::{self, Engine, Sharing, service};
use crate::registry::Probed;
use crate::{fatal, lifecycle};

/// What never changes about this process's place in the job.
#[derive(Debug)]
pub struct Facts {
    pub me: Process,
    pub size: u32,
    /// The processes on this host, ascending.
    pub neighbours: Vec<Process>,
    pub appnum: Option<u32>,
    pub universe_size: Option<u32>,
    /// Random, and the same in all the job's processes.
    pub id: u64,
    pub settings: Settings,
}

/// This process while it has an engine.
pub(crate) struct Member {
    bootstrap: Arc<Mutex<Bootstrap>>,
    service: service::Thread,
}

impl Member {
    pub(crate) fn join() -> Result<(Self, Facts)> {
        // The launcher is told of bad settings too, so that one message stands for all ranks.
        let settings = Settings::settle();
        let mut bootstrap = Bootstrap::connect(settings.as_ref().unwrap_or(&Settings::default()))?;
        let (me, size) = (bootstrap.me(), bootstrap.size());
        lifecycle::learn_identity(me);
        fatal::set_aborter(bootstrap.aborter());
        let settings = settings?;
        if me == Process(0) {
            base::settings::unknown_in_env().into_iter().for_each(base::say);
        }

        let biased = Barrier::Threads.register() == Barrier::Threads;
        let neighbours = bootstrap.neighbours()?;
        let probed = Probed::new(&settings, neighbours.len() == size as usize)?;
        probed.publish(&mut bootstrap)?;
        let (secret, id, crowded) = exchange(&mut bootstrap, &neighbours)?;

        let (appnum, universe_size) = (bootstrap.appnum(), bootstrap.universe_size());
        let (launcher, name) = (bootstrap.hangup_fd().map(|fd| fd.as_raw_fd()), bootstrap.name());
        let bootstrap = Arc::new(Mutex::new(bootstrap));
        let job = Job { me, size, neighbours: &neighbours, secret: &secret, settings: &settings };
        let (net, services) = probed.start(job, &bootstrap)?;
        if settings.verbose {
            lifecycle::say(format_args!(
                "Keel {}, one of {size} by {name}, {} on this host; transports {}; waits {}",
                base::VERSION,
                neighbours.len(),
                net.names().join(","),
                if crowded { "yield, since ranks outnumber cores" } else { "spin" },
            ));
        }

        let window_bytes = (settings.buffer.0 / size as usize).clamp(128 << 10, 4 << 20);
        let bounds = Bounds { window_bytes, growth_bytes: settings.buffer_max.0 };
        let engine = Engine::new(Pml::new(bounds), net, crowded);
        let wake_fds = service::wake_fds(&engine);
        engine::install(engine, if biased { Sharing::Biased } else { Sharing::Mutex });
        // SAFETY: `leave` stops the thread before it lets go of the launcher and the engine.
        let service = unsafe { service::Thread::spawn(services, launcher, wake_fds) }?;
        Ok((
            Self { bootstrap, service },
            Facts { me, size, neighbours, appnum, universe_size, id, settings },
        ))
    }

    /// Delivers what the transports hold, says goodbye to peers and launcher, and frees it all.
    pub(crate) fn leave(self) -> Result<()> {
        let settings = &lifecycle::facts().settings;
        let mut engine = engine::lock();
        engine.link.net.close();
        let deadline = Deadline::after(settings.timeout);
        let closed =
            engine.wait_until(Some(deadline), |engine| engine.link.net.is_closed().then_some(()));
        engine.outside(|| self.service.stop());
        if settings.verbose {
            engine.link.net.report().into_iter().for_each(lifecycle::say);
        }
        drop(engine::uninstall(engine));
        self.bootstrap.lock().finalize()?;
        closed.ok_or_else(|| {
            error!(
                Other,
                "a peer did not take its last messages in {:?} (KEEL_TIMEOUT)",
                deadline.allowed()
            )
        })
    }
}

/// Publishes and fences. Returns the job's secret and id, and whether this host is crowded.
fn exchange(bootstrap: &mut Bootstrap, neighbours: &[Process]) -> Result<(Secret, u64, bool)> {
    let (root, leader) = (Process(0), neighbours[0]);
    if bootstrap.me() == root {
        bootstrap.put("job", &[&Secret::generate()?.0[..], &random_bytes::<8>()?].concat())?;
    }
    bootstrap.put("cores", &mask_of(&cores::allowed()))?;
    bootstrap.fence()?;
    // One rank reads the masks for its host. If each did, it would take the square of their number.
    if bootstrap.me() == leader {
        let masks = neighbours.iter().map(|&peer| published(bootstrap, peer, "cores"));
        let cores = count_union(&masks.collect::<Result<Vec<_>>>()?)
            .min(cores::quota().unwrap_or(usize::MAX));
        bootstrap.put("crowded", &[u8::from(neighbours.len() > cores)])?;
    }
    bootstrap.fence()?;
    let crowded = published(bootstrap, leader, "crowded")? == [1];
    let job = published(bootstrap, root, "job")?;
    let Some((&secret, Ok(id))) =
        job.split_first_chunk().map(|(secret, id)| (secret, id.try_into()))
    else {
        fail!(Other, "{root} runs another version of Keel");
    };
    Ok((Secret(secret), u64::from_le_bytes(id), crowded))
}

fn published(bootstrap: &mut Bootstrap, owner: Process, key: &str) -> Result<Vec<u8>> {
    let value = bootstrap.get(owner, key)?;
    value.ok_or_else(|| {
        error!(Other, "{owner} did not publish \"{key}\"; does it run on another MPI library?")
    })
}

fn mask_of(cpus: &[usize]) -> Vec<u8> {
    let mut mask = vec![0; cpus.iter().max().map_or(1, |last| last / 8 + 1)];
    cpus.iter().for_each(|cpu| mask[cpu / 8] |= 1 << (cpu % 8));
    mask.truncate(pmi::VALUE_MAX_BYTES);
    mask
}

fn count_union(masks: &[Vec<u8>]) -> usize {
    let byte = |at| masks.iter().filter_map(|mask| mask.get(at)).fold(0u8, |all, one| all | one);
    (0..masks.iter().map(Vec::len).max().unwrap_or(0))
        .map(|at| byte(at).count_ones() as usize)
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cores_are_counted_once_however_masks_overlap() {
        assert_eq!(count_union(&[mask_of(&[0]), mask_of(&[0])]), 1);
        assert_eq!(count_union(&[mask_of(&[0, 1]), mask_of(&[1, 70]), mask_of(&[9])]), 4);
    }
}
