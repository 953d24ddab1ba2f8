//! The PMIx client, for Open MPI's `mpirun` and `srun --mpi=pmix`.
//!
//! Every call into the `library` is bounded from outside. One that overruns may still be running,
//! so no other is made after it.

mod layouts;
mod library;
mod spawn;

use std::ffi::CString;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::ptr::{null, null_mut};
use std::sync::OnceLock;
use std::time::Duration;

use base::fd::Private;
use base::{Error, OsContext, Placement, Process, Result, Settings, error, fail};
use nix::sys::signal::{SigSet, SigmaskHow};

use self::layouts::{Datum, Info, KEY_BYTES, Proc, Published, Value, key};
pub use self::library::Library;
use self::library::{Opaque, Status};
use crate::abort::Aborter;
use crate::spawn::Spawn;
use crate::wire::escape;
use crate::{Env, Launcher, Place};

pub const NAME: &str = "pmix";

/// The first is hung up when the server is lost.
static ALARM: OnceLock<[Private<UnixStream>; 2]> = OnceLock::new();

#[derive(Debug)]
pub struct Offer {
    libraries: Vec<String>,
    launcher: String,
    remedy: &'static str,
    parent_port: Option<String>,
}

pub fn probe(env: Env, settings: &Settings) -> Result<Offer> {
    if settings.singleton {
        fail!(Other, "{} rules it out", settings.source("KEEL_SINGLETON"));
    }
    let job = env("PMIX_NAMESPACE").ok_or_else(|| error!(Other, "PMIX_NAMESPACE is not set"))?;
    let is_open_mpi = env("OMPI_COMM_WORLD_RANK").is_some();
    if env("PMI_FD").is_some() && !is_open_mpi {
        fail!(Other, "PMIX_NAMESPACE is that of the launcher that set PMI_FD");
    }
    let (launcher, remedy) = match job.starts_with("slurm.") {
        true => ("srun", "pass --mpi=pmi2 to srun"),
        false if is_open_mpi => ("Open MPI's mpirun", "use Keel's mpiexec"),
        false => ("the launcher", "use Keel's mpiexec"),
    };
    Ok(Offer {
        libraries: library::candidates(env, settings),
        launcher: format!("{launcher} (PMIX_NAMESPACE={job})"),
        remedy,
        parent_port: env(spawn::PARENT_PORT),
    })
}

#[derive(Debug)]
pub struct Pmix {
    library: &'static Library,
    me: Proc,
    offer: Offer,
    aborter: Aborter,
    finalized: bool,
    timeout: Duration,
    start_timeout: Duration,
    overrun: Option<Error>,
}

impl Pmix {
    pub fn connect(offer: Offer, settings: &Settings) -> Result<(Self, Place)> {
        let library = Library::load(&offer.libraries).map_err(|cause| {
            let Offer { launcher, remedy, .. } = &offer;
            error!(
                Other,
                "{launcher} offers only PMIx, whose library cannot be loaded ({cause}); \
                 set KEEL_PMIX_LIBRARY to its path, or {remedy}"
            )
        })?;
        let mut client = Self {
            library,
            me: Proc::NOBODY,
            offer,
            aborter: Aborter::through_pmix(library),
            finalized: false,
            timeout: settings.timeout,
            start_timeout: settings.start_timeout,
            overrun: None,
        };
        client.me = client.step("init", |library| {
            let mut me = Proc::NOBODY;
            // SAFETY: it fills in `me`.
            library.check(unsafe { (library.init)(&raw mut me, null(), 0) }).map(|()| me)
        })?;
        client.watch_server()?;
        let size = client.number(library::ANY_RANK, "pmix.job.size")?;
        let Some(size) = size.filter(|&size| client.me.rank < size) else {
            fail!(Other, "{} gave no job size that holds this rank", client.offer.launcher);
        };
        let place = Place {
            me: Process(client.me.rank),
            size,
            appnum: client.number(client.me.rank, "pmix.appnum")?,
            universe_size: client.number(library::ANY_RANK, "pmix.univ.size")?,
            spawned: client.offer.parent_port.is_some(),
        };
        Ok((client, place))
    }

    fn watch_server(&mut self) -> Result<()> {
        extern "C" fn registered(_: Status, _: usize, _: Opaque) {}
        extern "C" fn lost(
            _: usize,
            _: Status,
            _: Opaque,
            _: Opaque,
            _: usize,
            _: Opaque,
            _: usize,
            acknowledge: Option<library::Acknowledge>,
            event: Opaque,
        ) {
            ALARM.get().map(|[_, other]| other.shutdown(std::net::Shutdown::Both));
            if let Some(acknowledge) = acknowledge {
                // SAFETY: the library asks for this call, with the word that it gave.
                unsafe { acknowledge(library::EVENT_HANDLED, null(), 0, null(), null(), event) };
            }
        }
        static CODES: [Status; 2] = library::LOST;
        let pair: [_; 2] = UnixStream::pair().cannot("create a socket")?.into();
        ALARM.get_or_init(|| pair.map(Private::new));
        self.step("register_event_handler", |library| {
            // SAFETY: the codes last, and both functions have the types that are asked for. If it
            // fails, the launcher's own means of ending its ranks remain.
            unsafe {
                (library.watch)(CODES.as_ptr(), CODES.len(), null(), 0, lost, registered, null())
            };
            Ok(())
        })
    }

    /// `patience` says how far the server is to look.
    fn datum(&mut self, rank: u32, name: &str, patience: Info) -> Result<Option<Datum>> {
        let (owner, name) = (Proc { rank, ..self.me }, key(name));
        self.step("get", move |library| {
            let mut found = null_mut();
            // SAFETY: on success `found` is from `malloc`, and is the caller's.
            unsafe {
                match (library.get)(
                    &raw const owner,
                    name.as_ptr(),
                    &raw const patience,
                    1,
                    &raw mut found,
                ) {
                    library::NOT_FOUND => return Ok(None),
                    status => library.check(status)?,
                }
                let datum = found.as_ref().map(|value| value.take());
                libc::free(found.cast());
                Ok(datum)
            }
        })
    }

    fn number(&mut self, rank: u32, name: &str) -> Result<Option<u32>> {
        let datum = self.datum(rank, name, Info::flag("pmix.immediate"))?;
        Ok(if let Some(Datum::Number(number)) = datum { Some(number) } else { None })
    }

    fn step<T: Send + 'static>(
        &mut self,
        step: &str,
        call: impl FnOnce(&Library) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if let Some(error) = &self.overrun {
            return Err(error.clone());
        }
        let (allowed, setting) = match step {
            "fence" | "spawn" => (self.start_timeout, "KEEL_START_TIMEOUT; a rank may be late"),
            _ => (self.timeout, "KEEL_TIMEOUT"),
        };
        let context = || format!("PMIx step {step} failed with {}", self.offer.launcher);
        let library = self.library;
        match bounded(allowed, move || call(library))? {
            Some(outcome) => outcome.map_err(|cause| cause.context(context())),
            None => {
                let error =
                    error!(Other, "{}: it sent no reply in {allowed:?} ({setting})", context());
                Err(self.overrun.insert(error).clone())
            }
        }
    }
}

/// Runs `call` on a thread of its own, since the library's timeouts do not work, and abandons it
/// there after `allowed`. That thread and any that it starts have all signals blocked.
fn bounded<T: Send + 'static>(
    allowed: Duration,
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<Option<T>> {
    let (sender, receiver) = std::sync::mpsc::channel();
    let mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_SETMASK).cannot("block signals")?;
    let thread = std::thread::Builder::new().spawn(move || sender.send(call()).is_ok());
    mask.thread_set_mask().cannot("restore the signal mask")?;
    thread.cannot("start a thread")?;
    Ok(receiver.recv_timeout(allowed).ok())
}

/// Asks the launcher to end the job, and says whether it heard.
pub fn abort(library: &'static Library, status: u8, allowed: Duration) -> bool {
    // SAFETY: no list of processes means the caller's whole job.
    let call = move || unsafe { (library.abort)(status.into(), c"".as_ptr(), null(), 0) };
    bounded(allowed, call) == Ok(Some(library::SUCCESS))
}

fn service_key(service: &[u8]) -> Result<String> {
    let name = format!("keel.{}", escape(service));
    if name.len() >= KEY_BYTES {
        fail!(Service, "the service name is too long for PMIx, whose keys have 511 bytes");
    }
    Ok(name)
}

impl Launcher for Pmix {
    /// Launchers say in different ways, or not at all, where the other hosts' ranks are.
    fn placement(&mut self, size: u32) -> Result<Option<Placement>> {
        let here = self.number(library::ANY_RANK, "pmix.local.size")?;
        Ok((here == Some(size)).then(|| Placement::one_host(size)))
    }

    fn put(&mut self, _: Process, name: &str, value: &[u8]) -> Result<()> {
        let (name, bytes) = (key(&format!("keel.{name}")), value.to_vec());
        self.step("put", move |library| {
            let value = Value::of_bytes(&bytes);
            // SAFETY: it copies the key and the bytes.
            library.check(unsafe {
                (library.put)(library::SCOPE_GLOBAL, name.as_ptr(), &raw const value)
            })
        })
    }

    /// Open MPI 5 finds another host's key only if it may wait for it, even after a fence. So there
    /// a key that was never put is an error, after half of the timeout.
    fn get(&mut self, owner: Process, name: &str) -> Result<Option<Vec<u8>>> {
        let patience = Info::seconds("pmix.timeout", self.timeout / 2);
        let datum = self.datum(owner.0, &format!("keel.{name}"), patience)?;
        Ok(if let Some(Datum::Bytes(bytes)) = datum { Some(bytes) } else { None })
    }

    /// It collects, since without that one launcher waits for ever for a key that was never put.
    fn fence(&mut self) -> Result<()> {
        self.step("fence", |library| {
            let collect = Info::flag("pmix.collect");
            // SAFETY: no list of processes means the caller's whole job.
            unsafe {
                library.check((library.commit)())?;
                library.check((library.fence)(null(), 0, &raw const collect, 1))
            }
        })
    }

    fn finalize(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.finalized, true) {
            return Ok(());
        }
        self.aborter.set_detached(true);
        // SAFETY: it is initialized, and is given nothing.
        self.step("finalize", |library| library.check(unsafe { (library.finalize)(null(), 0) }))
    }

    fn resume(&mut self) -> Result<()> {
        if self.finalized { Err(crate::no_way_back(&self.offer.launcher)) } else { Ok(()) }
    }

    fn spawn(&mut self, request: &Spawn) -> Result<()> {
        let request = request.clone();
        self.step("spawn", move |library| spawn::start(library, &request))
    }

    fn parent_port(&mut self) -> Result<String> {
        Ok(self.offer.parent_port.clone().unwrap_or_default())
    }

    fn publish_name(&mut self, service: &[u8], port: &[u8]) -> Result<bool> {
        // Not every launcher refuses a second value.
        if self.lookup_name(service)?.is_some() {
            return Ok(false);
        }
        let name = service_key(service)?;
        let port =
            CString::new(port).map_err(|_| error!(Port, "the port name holds a zero byte"))?;
        self.step("publish", move |library| {
            let entry = Info::new(&name, Value::of_text(&port));
            // SAFETY: it copies the one entry.
            match unsafe { (library.publish)(&raw const entry, 1) } {
                status if library::TAKEN.contains(&status) => Ok(false),
                status => library.check(status).map(|()| true),
            }
        })
    }

    fn unpublish_name(&mut self, service: &[u8]) -> Result<bool> {
        let name = key(&service_key(service)?);
        self.step("unpublish", move |library| {
            // SAFETY: the list of keys ends in a null.
            match unsafe { (library.unpublish)([name.as_ptr(), null()].as_ptr(), null(), 0) } {
                library::NOT_FOUND => Ok(false),
                status => library.check(status).map(|()| true),
            }
        })
    }

    fn lookup_name(&mut self, service: &[u8]) -> Result<Option<Vec<u8>>> {
        let key = key(&service_key(service)?);
        self.step("lookup", move |library| {
            let mut entry = Published { owner: Proc::NOBODY, key, value: Value::default() };
            // SAFETY: on success it has filled in the one entry, whose value is the caller's.
            unsafe {
                match (library.lookup)(&raw mut entry, 1, null(), 0) {
                    library::NOT_FOUND => return Ok(None),
                    status => library.check(status)?,
                }
                Ok(if let Datum::Bytes(port) = entry.value.take() { Some(port) } else { None })
            }
        })
    }

    fn hangup_fd(&self) -> BorrowedFd<'_> {
        ALARM.get().expect("the client has connected")[0].as_fd()
    }

    fn aborter(&self) -> Aborter {
        self.aborter.clone()
    }
}
