//! How a process learns its place in the job, and trades addresses with the others.
//!
//! A constant table lists the clients, best first. Each has a probe that looks at the environment
//! without side effects, and the first that accepts is connected. No step waits without a
//! deadline, and each error names the step and the launcher.

mod abort;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod helper;
mod link;
pub mod mapping;
mod pmi1;
mod pmix;
mod singleton;
pub mod spawn;
pub mod wire;

use std::os::fd::BorrowedFd;

use base::{Error, Placement, Process, Result, Settings, error, fail};

pub use abort::{Aborter, exit_status};
pub use helper::ADOPT_FLAG;
use helper::Helper;
use pmi1::Pmi1;
use pmix::Pmix;
use singleton::Singleton;

/// The longest key. With its owner's number it fits the 63 bytes that every launcher keeps.
pub const KEY_MAX_BYTES: usize = 48;
/// The longest value. In hexadecimal it fits the 1024-byte request that Slurm takes.
pub const VALUE_MAX_BYTES: usize = 450;
/// The largest job. Linux has no more process ids than this.
pub const RANKS_MAX: u32 = 1 << 22;

/// Reads an environment variable.
type Env<'a> = &'a dyn Fn(&str) -> Option<String>;

/// What a probe found: all that its client needs to connect.
#[derive(Debug)]
enum Offer {
    Pmi1(pmi1::Offer),
    Pmix(pmix::Offer),
    Singleton,
}

type Probe = fn(Env, &Settings) -> Result<Offer>;

const PROBES: [(&str, Probe); 3] = [
    (pmi1::NAME, |env, settings| pmi1::probe(env, settings).map(Offer::Pmi1)),
    (pmix::NAME, |env, settings| pmix::probe(env, settings).map(Offer::Pmix)),
    (singleton::NAME, |env, settings| singleton::probe(env, settings).map(|()| Offer::Singleton)),
];

/// A client of some launcher. [`Bootstrap`] says what each method does.
trait Launcher: std::fmt::Debug + Send {
    /// `None` if the launcher does not tell, on every rank alike.
    fn placement(&mut self, size: u32) -> Result<Option<Placement>>;
    fn put(&mut self, me: Process, key: &str, value: &[u8]) -> Result<()>;
    fn get(&mut self, owner: Process, key: &str) -> Result<Option<Vec<u8>>>;
    fn fence(&mut self) -> Result<()>;
    fn finalize(&mut self) -> Result<()>;
    fn resume(&mut self) -> Result<()>;
    fn spawn(&mut self, spawn: &spawn::Spawn) -> Result<()>;
    fn parent_port(&mut self) -> Result<String>;
    fn publish_name(&mut self, service: &[u8], port: &[u8]) -> Result<bool>;
    fn unpublish_name(&mut self, service: &[u8]) -> Result<bool>;
    fn lookup_name(&mut self, service: &[u8]) -> Result<Option<Vec<u8>>>;
    fn hangup_fd(&self) -> BorrowedFd<'_>;
    fn aborter(&self) -> Aborter;

    fn can_resume(&self) -> bool {
        false
    }

    fn has_other_hosts(&self) -> bool {
        false
    }

    /// The client, if the launcher is Keel's.
    fn as_keel(&mut self) -> Option<&mut Pmi1> {
        None
    }
}

fn no_way_back(launcher: &str) -> Error {
    error!(
        Other,
        "{launcher} takes no process back after MPI_Finalize; start a session before that call, \
         or use Keel's mpiexec"
    )
}

#[derive(Debug)]
enum Client {
    Launched(&'static str, Box<dyn Launcher>),
    Singleton(Singleton),
}

/// This process's line to whatever started it.
#[derive(Debug)]
pub struct Bootstrap {
    place: Place,
    client: Client,
}

#[derive(Clone, Copy, Debug)]
struct Place {
    me: Process,
    size: u32,
    appnum: Option<u32>,
    universe_size: Option<u32>,
    spawned: bool,
}

fn variable(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().into_owned())
}

/// Each client in order of preference: `Ok` for the one that [`Bootstrap::connect`] would use,
/// and for the others the reason why not.
pub fn survey() -> Vec<(&'static str, Result<()>)> {
    let settings = Settings::from_env().unwrap_or_default();
    let mut chosen = None;
    let mut judge = |name, probe: Probe| match chosen {
        Some(better) => Err(error!(Other, "{better} is preferred")),
        None => probe(&variable, &settings).map(|_| chosen = Some(name)),
    };
    PROBES.iter().map(|&(name, probe)| (name, judge(name, probe))).collect()
}

fn choose(env: Env, settings: &Settings) -> Result<Offer> {
    let mut refusals = Vec::new();
    for (name, probe) in PROBES {
        match probe(env, settings) {
            Ok(offer) => return Ok(offer),
            Err(refusal) => refusals.push(format!("{name}: {refusal}")),
        }
    }
    fail!(Other, "cannot join a job; {}", refusals.join("; "))
}

impl Bootstrap {
    /// Takes over the launcher's connection, so it succeeds once in a process.
    pub fn connect(settings: &Settings) -> Result<Self> {
        Self::accept(choose(&variable, settings)?, settings)
    }

    fn accept(offer: Offer, settings: &Settings) -> Result<Self> {
        let this = match offer {
            Offer::Pmi1(offer) => {
                let (client, place) = Pmi1::connect(offer, settings)?;
                Self { place, client: Client::Launched(pmi1::NAME, Box::new(client)) }
            }
            Offer::Pmix(offer) => {
                let (client, place) = Pmix::connect(offer, settings)?;
                Self { place, client: Client::Launched(pmix::NAME, Box::new(client)) }
            }
            Offer::Singleton => {
                Self { place: singleton::PLACE, client: Client::Singleton(Singleton::default()) }
            }
        };
        // Every table of ranks is made on the word of this number.
        if this.size() > RANKS_MAX {
            fail!(Other, "the launcher gives {} ranks, and {RANKS_MAX} is the most", this.size());
        }
        Ok(this)
    }

    pub fn name(&self) -> &'static str {
        match self.client {
            Client::Launched(name, _) => name,
            Client::Singleton(_) => singleton::NAME,
        }
    }

    pub fn me(&self) -> Process {
        self.place.me
    }

    pub fn size(&self) -> u32 {
        self.place.size
    }

    /// Which of the programs in `mpiexec a : b` this is.
    pub fn appnum(&self) -> Option<u32> {
        self.place.appnum
    }

    pub fn universe_size(&self) -> Option<u32> {
        self.place.universe_size
    }

    /// Whether another job started this one.
    pub fn is_spawned(&self) -> bool {
        self.place.spawned
    }

    /// Whether the launcher may start a spawned job on a host that this job does not use.
    pub fn has_other_hosts(&self) -> bool {
        matches!(&self.client, Client::Launched(_, client) if client.has_other_hosts())
    }

    /// Whether Keel's `mpiexec` started this process, and so takes a line beside PMI.
    pub fn takes_lines(&mut self) -> bool {
        self.keel().is_some()
    }

    pub fn hand_over_line(&mut self, line: BorrowedFd) -> Result<()> {
        self.keel().map_or(Ok(()), |client| client.hand_over_line(line))
    }

    fn keel(&mut self) -> Option<&mut Pmi1> {
        match &mut self.client {
            Client::Launched(_, client) => client.as_keel(),
            Client::Singleton(_) => None,
        }
    }

    /// Which processes share a host. Collective.
    pub fn placement(&mut self) -> Result<Placement> {
        let told = match &mut self.client {
            Client::Launched(_, client) => client.placement(self.place.size)?,
            Client::Singleton(_) => Some(Placement::one_host(1)),
        };
        told.map_or_else(|| self.survey_hosts(), Ok)
    }

    /// One rank reads every host and publishes the mapping, in pieces of which the last is short.
    /// If each read them all, that would take the square of their number.
    fn survey_hosts(&mut self) -> Result<Placement> {
        let (root, size, key) = (Process(0), self.size(), |piece| format!("map{piece}"));
        self.put("host", &base::host_identity())?;
        self.fence()?;
        if self.me() == root {
            let hosts = (0..size).map(|rank| self.get(Process(rank), "host"));
            let text = mapping::encode(&Placement::of(hosts.collect::<Result<Vec<_>>>()?));
            let end = text.len().is_multiple_of(VALUE_MAX_BYTES).then_some(&b" "[..]);
            for (piece, bytes) in text.as_bytes().chunks(VALUE_MAX_BYTES).chain(end).enumerate() {
                self.put(&key(piece), bytes)?;
            }
        }
        self.fence()?;
        let mut text = Vec::new();
        for piece in 0..=mapping::most_bytes(size) / VALUE_MAX_BYTES {
            text.extend(self.get(root, &key(piece))?.unwrap_or_default());
            if text.len() < (piece + 1) * VALUE_MAX_BYTES {
                break;
            }
        }
        let placement = mapping::parse(String::from_utf8_lossy(&text).trim_end(), size);
        placement.ok_or_else(|| {
            error!(
                Other,
                "{root} did not say where the ranks are; does it run on another MPI library?"
            )
        })
    }

    /// Publishes `value` under this process's `key`. Others see it after the next fence.
    pub fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        check_key(key)?;
        if value.len() > VALUE_MAX_BYTES {
            fail!(Intern, "{key} has {} bytes, and {VALUE_MAX_BYTES} is the most", value.len());
        }
        match &mut self.client {
            Client::Launched(_, client) => client.put(self.place.me, key, value),
            Client::Singleton(client) => {
                client.put(key, value);
                Ok(())
            }
        }
    }

    /// Waits for every process of the job, for at most `KEEL_START_TIMEOUT`.
    pub fn fence(&mut self) -> Result<()> {
        match &mut self.client {
            Client::Launched(_, client) => client.fence(),
            Client::Singleton(_) => Ok(()),
        }
    }

    /// What `owner` put under `key` before the last fence.
    pub fn get(&mut self, owner: Process, key: &str) -> Result<Option<Vec<u8>>> {
        check_key(key)?;
        match &mut self.client {
            Client::Launched(_, client) => client.get(owner, key),
            Client::Singleton(client) => Ok(client.get(owner, key)),
        }
    }

    /// The line to the launcher, or to the one that a singleton has started.
    fn launcher(&mut self) -> Option<&mut (dyn Launcher + 'static)> {
        match &mut self.client {
            Client::Launched(_, client) => Some(&mut **client),
            Client::Singleton(client) => Some(&mut client.helper.as_mut()?.client),
        }
    }

    /// The same, but a singleton starts one if it has none.
    fn needed_launcher(&mut self, settings: &Settings) -> Result<&mut dyn Launcher> {
        if let Client::Singleton(Singleton { helper: helper @ None, .. }) = &mut self.client {
            *helper = Some(Helper::start(settings)?);
        }
        Ok(self.launcher().expect("it was just started"))
    }

    /// Returns once the new job's processes have been started.
    pub fn spawn(&mut self, spawn: &spawn::Spawn, settings: &Settings) -> Result<()> {
        self.needed_launcher(settings)?.spawn(spawn)
    }

    /// Where the parents of a spawned job wait for it.
    pub fn parent_port(&mut self) -> Result<Option<String>> {
        let spawned = self.is_spawned();
        self.launcher().filter(|_| spawned).map(Launcher::parent_port).transpose()
    }

    /// False if the name is taken.
    pub fn publish_name(
        &mut self,
        service: &[u8],
        port: &[u8],
        settings: &Settings,
    ) -> Result<bool> {
        self.needed_launcher(settings)?.publish_name(service, port)
    }

    /// False if the name is not published.
    pub fn unpublish_name(&mut self, service: &[u8]) -> Result<bool> {
        self.launcher().map_or(Ok(false), |launcher| launcher.unpublish_name(service))
    }

    pub fn lookup_name(&mut self, service: &[u8]) -> Result<Option<Vec<u8>>> {
        self.launcher().map_or(Ok(None), |launcher| launcher.lookup_name(service))
    }

    /// Tells the launcher, once, that this process may now exit. The launcher may then hang up.
    pub fn finalize(&mut self) -> Result<()> {
        self.launcher().map_or(Ok(()), Launcher::finalize)
    }

    /// Finalizes only if that can be undone.
    pub fn pause(&mut self) -> Result<()> {
        self.launcher().filter(|launcher| launcher.can_resume()).map_or(Ok(()), Launcher::finalize)
    }

    /// Undoes [`pause`](Self::pause), and [`finalize`](Self::finalize) if the launcher allows.
    pub fn resume(&mut self) -> Result<()> {
        self.launcher().map_or(Ok(()), Launcher::resume)
    }

    /// Whether this is a singleton that has started a launcher.
    pub fn has_helper(&self) -> bool {
        matches!(self.client, Client::Singleton(Singleton { helper: Some(_), .. }))
    }

    /// For the end of the process: waits for that launcher, and so for what it has spawned.
    pub fn dismiss_helper(&mut self) {
        if let Client::Singleton(client) = &mut self.client
            && let Some(helper) = client.helper.take()
        {
            helper.dismiss();
        }
    }

    /// Hangs up when the launcher dies. Replies make it readable too, so watch it for `POLLRDHUP`
    /// alone, never read it, and stop watching before [`finalize`](Self::finalize).
    pub fn hangup_fd(&self) -> Option<BorrowedFd<'_>> {
        match &self.client {
            Client::Launched(_, client) => Some(client.hangup_fd()),
            Client::Singleton(_) => None,
        }
    }

    pub fn aborter(&self) -> Aborter {
        match &self.client {
            Client::Launched(_, client) => client.aborter(),
            Client::Singleton(_) => Aborter::default(),
        }
    }
}

fn check_key(key: &str) -> Result<()> {
    let plain = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'=' | b';');
    if key.len() > KEY_MAX_BYTES || !key.bytes().all(plain) {
        fail!(Intern, "{key:?} is no key: give up to {KEY_MAX_BYTES} letters, digits and marks");
    }
    Ok(())
}

#[cfg(test)]
mod tests;
