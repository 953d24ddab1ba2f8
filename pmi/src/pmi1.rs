//! The PMI-1 client, for Keel's `mpiexec`, every Hydra and `srun --mpi=pmi2`.
//!
//! One request is outstanding at a time: Intel's and Slurm's servers lose a second.

use std::io::{self, IoSlice};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use base::{Deadline, Error, OsContext, Placement, Process, Result, Settings, error, fail};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{ControlMessage, MsgFlags, Shutdown, sendmsg, shutdown};

use crate::abort::Aborter;
use crate::link::Link;
use crate::spawn::{PARENT_PORT, Spawn};
use crate::wire::{self, Line, escape, excerpt, unescape};
use crate::{Env, Launcher, Place, mapping};

pub const NAME: &str = "pmi1";

/// What the launcher left in the environment.
#[derive(Debug)]
pub struct Offer {
    way: Way,
    spawned: bool,
}

#[derive(Debug)]
enum Way {
    Inherited {
        fd: RawFd,
        me: Process,
        size: u32,
    },
    /// The launcher then tells the rank and the size.
    Dialled {
        address: String,
        id: i32,
    },
}

pub fn probe(env: Env, settings: &Settings) -> Result<Offer> {
    if settings.singleton {
        fail!(Other, "{} rules it out", settings.source("KEEL_SINGLETON"));
    }
    let number = |name| {
        let text = env(name).ok_or_else(|| error!(Other, "{name} is not set"))?;
        let number = text.parse::<i32>().ok().filter(|&number| number >= 0);
        number.ok_or_else(|| error!(Other, "{name}={text} is not a whole number"))
    };
    let spawned = env("PMI_SPAWNED").as_deref() == Some("1");
    if let (None, Some(address)) = (env("PMI_FD"), env("PMI_PORT")) {
        return Ok(Offer { way: Way::Dialled { address, id: number("PMI_ID")? }, spawned });
    }
    let (fd, rank, size) = (number("PMI_FD")?, number("PMI_RANK")?, number("PMI_SIZE")?);
    if rank >= size {
        fail!(Other, "PMI_RANK={rank} is not below PMI_SIZE={size}");
    }
    if !is_inherited_socket(fd) {
        fail!(Other, "PMI_FD={fd} is closed or in other use, as in a program that a rank runs");
    }
    Ok(Offer { way: Way::Inherited { fd, me: Process(rank as u32), size: size as u32 }, spawned })
}

/// Calls the launcher, which answers with four lines that give this process's rank and the size.
fn dial(address: &str, id: i32, timeout: Duration) -> Result<(Link, Process, u32)> {
    let deadline = Deadline::after(timeout);
    let targets: Vec<_> = address.to_socket_addrs().cannot("resolve it")?.collect();
    let mut stream = Err(io::ErrorKind::NotFound.into());
    for target in &targets {
        stream =
            stream.or_else(|_| TcpStream::connect_timeout(target, timeout / targets.len() as u32));
    }
    let stream = stream.and_then(|stream| stream.set_nodelay(true).map(|()| stream));
    let link = Link::new(stream.cannot("connect to it")?.into());
    link.send(&format!("cmd=initack pmiid={id}"), deadline)?;
    let reply = link.receive(4, deadline, "KEEL_TIMEOUT")?;
    let (me, size) =
        read_place(&reply).ok_or_else(|| error!(Other, "it answered {}", excerpt(&reply)))?;
    Ok((link, me, size))
}

pub fn read_place(reply: &[u8]) -> Option<(Process, u32)> {
    let lines = || reply.split(|&byte| byte == b'\n').filter_map(Line::parse);
    let [rank, size] = ["rank", "size"].map(|name| lines().find_map(|line| line.number(name)));
    (rank? < size?).then_some((Process(rank?), size?))
}

/// In a child that inherited only the variables, the number may have gone to something else.
/// What came through `exec` has no `FD_CLOEXEC`, and what a client has taken over does.
fn is_inherited_socket(fd: RawFd) -> bool {
    // SAFETY: both calls only inspect `fd`, and fail if it is closed; zeros are a valid `stat`.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        libc::fcntl(fd, libc::F_GETFD) == 0
            && libc::fstat(fd, &mut status) == 0
            && status.st_mode & libc::S_IFMT == libc::S_IFSOCK
    }
}

#[derive(Debug)]
pub struct Pmi1 {
    link: Arc<Link>,
    launcher: String,
    aborter: Aborter,
    store: String,
    /// Whether the launcher is Keel's `mpiexec`.
    is_keel: bool,
    has_other_hosts: bool,
    finalized: bool,
    timeout: Duration,
    start_timeout: Duration,
    /// After a failed step, a late reply would be taken for the next one's.
    broken: Option<Error>,
}

impl Pmi1 {
    pub fn connect(offer: Offer, settings: &Settings) -> Result<(Self, Place)> {
        let (link, me, size) = match offer.way {
            Way::Inherited { fd, me, size } => {
                // SAFETY: the probe found it open and unclaimed, and it was left for this client.
                let socket = unsafe { OwnedFd::from_raw_fd(fd) };
                fcntl(&socket, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).cannot("take over PMI_FD")?;
                (Link::new(socket), me, size)
            }
            Way::Dialled { address, id } => {
                dial(&address, id, settings.timeout).map_err(|cause| {
                    cause.context(format!(
                        "PMI step initack failed with the launcher at PMI_PORT={address}"
                    ))
                })?
            }
        };
        let mut client = Self::greet(link, settings)?;
        client.store = client.ask("get_my_kvsname", "", "my_kvsname", |reply| {
            reply.field("kvsname").filter(|_| reply.succeeded()).map(String::from)
        })?;
        // A launcher that does not know these two answers -1.
        let appnum =
            client.ask("get_appnum", "", "appnum", |reply| Some(reply.number("appnum")))?;
        let universe_size = client
            .ask("get_universe_size", "", "universe_size", |reply| Some(reply.number("size")))?;
        Ok((client, Place { me, size, appnum, universe_size, spawned: offer.spawned }))
    }

    pub fn greet(link: Link, settings: &Settings) -> Result<Self> {
        let link = Arc::new(link);
        let mut client = Self {
            launcher: link.launcher(),
            link,
            aborter: Aborter::default(),
            store: String::new(),
            is_keel: false,
            has_other_hosts: false,
            finalized: false,
            timeout: settings.timeout,
            start_timeout: settings.start_timeout,
            broken: None,
        };
        [client.is_keel, client.has_other_hosts] = client.init()?;
        client.aborter = Aborter::through(client.link.clone(), client.is_keel);
        Ok(client)
    }

    /// Says whether the launcher is Keel's, and whether it has other hosts.
    fn init(&mut self) -> Result<[bool; 2]> {
        self.ask("init", "pmi_version=1 pmi_subversion=1", "response_to_init", |reply| {
            let has = |name| reply.field(name).is_some();
            reply.succeeded().then(|| [wire::IS_KEELS, wire::MANY_HOSTS].map(has))
        })
    }

    /// It gets no reply.
    pub fn hand_over_line(&self, line: BorrowedFd) -> Result<()> {
        let request = format!("{}\n", wire::LINE_REQUEST);
        let (text, fds) = ([IoSlice::new(request.as_bytes())], [line.as_raw_fd()]);
        let (socket, extras) = (self.link.as_fd().as_raw_fd(), [ControlMessage::ScmRights(&fds)]);
        base::fd::retry(|| sendmsg::<()>(socket, &text, &extras, MsgFlags::MSG_NOSIGNAL, None))
            .map(drop)
            .cannot(format_args!("hand a socket to {}", self.launcher))
    }

    pub fn hang_up(&self) {
        // It fails if the launcher has gone first.
        let _ = shutdown(self.link.as_fd().as_raw_fd(), Shutdown::Both);
    }
}

impl Launcher for Pmi1 {
    fn placement(&mut self, size: u32) -> Result<Option<Placement>> {
        Ok(self.lookup(mapping::KEY, |text| Some(mapping::parse(text, size)))?.flatten())
    }

    fn has_other_hosts(&self) -> bool {
        self.has_other_hosts
    }

    fn as_keel(&mut self) -> Option<&mut Pmi1> {
        self.is_keel.then_some(self)
    }

    /// The `x` keeps an empty value from being taken for a missing field.
    fn put(&mut self, me: Process, key: &str, value: &[u8]) -> Result<()> {
        let (store, value) = (&self.store, hex::encode(value));
        let fields = format!("kvsname={store} key={}-{key} value=x{value}", me.0);
        self.ask("put", &fields, "put_result", acknowledged)
    }

    fn get(&mut self, owner: Process, key: &str) -> Result<Option<Vec<u8>>> {
        self.lookup(&format!("{}-{key}", owner.0), |text| hex::decode(text.strip_prefix('x')?).ok())
    }

    fn fence(&mut self) -> Result<()> {
        self.ask("barrier_in", "", "barrier_out", acknowledged)
    }

    fn finalize(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.finalized, true) {
            return Ok(());
        }
        self.aborter.set_detached(true);
        self.ask("finalize", "", "finalize_ack", acknowledged)
    }

    fn can_resume(&self) -> bool {
        self.is_keel
    }

    fn resume(&mut self) -> Result<()> {
        if self.finalized {
            if !self.can_resume() {
                return Err(crate::no_way_back(&self.launcher));
            }
            self.init()?;
            self.finalized = false;
            self.aborter.set_detached(false);
        }
        Ok(())
    }

    fn parent_port(&mut self) -> Result<String> {
        let port = self.lookup(PARENT_PORT, |text| Some(text.to_owned()))?;
        port.ok_or_else(|| error!(Spawn, "PMI_SPAWNED is 1, but {} names no parent", self.launcher))
    }

    fn spawn(&mut self, spawn: &Spawn) -> Result<()> {
        let blocks = spawn.encode(self.is_keel)?;
        let refusal = self.exchange("spawn", &blocks, "spawn_result", |reply| {
            Some((!reply.succeeded()).then(|| reply.message()))
        })?;
        match refusal {
            None => Ok(()),
            Some(Some(cause)) => fail!(Spawn, "{cause}"),
            Some(None) => fail!(Spawn, "{} did not start the processes", self.launcher),
        }
    }

    fn publish_name(&mut self, service: &[u8], port: &[u8]) -> Result<bool> {
        let fields = format!("service={} port={}", escape(service), escape(port));
        self.ask("publish_name", &fields, "publish_result", |reply| Some(reply.succeeded()))
    }

    fn unpublish_name(&mut self, service: &[u8]) -> Result<bool> {
        let fields = format!("service={}", escape(service));
        self.ask("unpublish_name", &fields, "unpublish_result", |reply| Some(reply.succeeded()))
    }

    fn lookup_name(&mut self, service: &[u8]) -> Result<Option<Vec<u8>>> {
        let fields = format!("service={}", escape(service));
        self.ask("lookup_name", &fields, "lookup_result", |reply| match reply.field("port") {
            Some(port) if reply.succeeded() => unescape(port.as_bytes()).map(Some),
            _ => Some(None),
        })
    }

    fn hangup_fd(&self) -> BorrowedFd<'_> {
        self.link.as_fd()
    }

    fn aborter(&self) -> Aborter {
        self.aborter.clone()
    }
}

impl Pmi1 {
    fn lookup<T>(&mut self, key: &str, decode: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let fields = format!("kvsname={} key={key}", self.store);
        self.ask("get", &fields, "get_result", |reply| {
            if reply.succeeded() { decode(reply.field("value")?).map(Some) } else { Some(None) }
        })
    }

    fn ask<T>(
        &mut self,
        step: &str,
        fields: &str,
        expected: &str,
        read: impl FnOnce(Line) -> Option<T>,
    ) -> Result<T> {
        self.exchange(step, &[format!("cmd={step} {fields}")], expected, read)
    }

    /// One step. Its reply must be the command `expected`, and `read` must accept it.
    fn exchange<T>(
        &mut self,
        step: &str,
        request: &[String],
        expected: &str,
        read: impl FnOnce(Line) -> Option<T>,
    ) -> Result<T> {
        if let Some(error) = &self.broken {
            return Err(error.clone());
        }
        let (allowed, setting) = match step {
            "barrier_in" | "spawn" => {
                (self.start_timeout, "KEEL_START_TIMEOUT; a rank may be late")
            }
            _ => (self.timeout, "KEEL_TIMEOUT"),
        };
        let deadline = Deadline::after(allowed);
        let exchange = || {
            request.iter().try_for_each(|part| self.link.send(part.trim_end(), deadline))?;
            let reply = self.link.receive(1, deadline, setting)?;
            let value =
                Line::parse(&reply).filter(|line| line.command() == expected).and_then(read);
            value.ok_or_else(|| error!(Other, "it answered {}", excerpt(&reply)))
        };
        exchange().map_err(|cause| {
            let context = format!("PMI step {step} failed with {}", self.launcher);
            self.broken.insert(cause.context(context)).clone()
        })
    }
}

fn acknowledged(reply: Line) -> Option<()> {
    reply.succeeded().then_some(())
}
