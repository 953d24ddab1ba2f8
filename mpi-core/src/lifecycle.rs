//! `MPI_Init` and `MPI_Finalize`: when MPI may be called, and by which threads.

use std::fmt::Display;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::thread::ThreadId;

use base::{Error, Process, Result, error, fail};
use parking_lot::Mutex;

use crate::job::{Facts, Member};
use crate::{Comm, Communicator, Info, Object, Shared, collective, engine, fatal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadLevel {
    Single,
    Funneled,
    Serialized,
    Multiple,
}

impl ThreadLevel {
    pub const ALL: [Self; 4] = [Self::Single, Self::Funneled, Self::Serialized, Self::Multiple];

    pub fn name(self) -> &'static str {
        ["MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED", "MPI_THREAD_SERIALIZED", "MPI_THREAD_MULTIPLE"]
            [self as usize]
    }
}

const BEFORE: u8 = 0;
const STARTING: u8 = 1;
const RUNNING: u8 = 2;
const AFTER: u8 = 3;

static STAGE: AtomicU8 = AtomicU8::new(BEFORE);
static FORKED: AtomicBool = AtomicBool::new(false);
static ME: OnceLock<Process> = OnceLock::new();
static MAIN: OnceLock<(ThreadId, ThreadLevel)> = OnceLock::new();
static FACTS: OnceLock<Facts> = OnceLock::new();
static WORLD: Mutex<Option<World>> = Mutex::new(None);

struct World {
    member: Member,
    /// `MPI_COMM_WORLD` and `MPI_COMM_SELF`.
    communicators: [Shared<Communicator>; 2],
}

/// An error unless the program is between `MPI_Init` and `MPI_Finalize`.
#[inline(always)]
pub fn check_running() -> Result<()> {
    if STAGE.load(Acquire) == RUNNING { Ok(()) } else { Err(not_running()) }
}

#[cold]
fn not_running() -> Error {
    let when = if is_finalized() { "after MPI_Finalize" } else { "before MPI_Init" };
    error!(Other, "it was called {when}")
}

pub fn is_initialized() -> bool {
    STAGE.load(Acquire) >= RUNNING
}

pub fn is_finalized() -> bool {
    STAGE.load(Acquire) == AFTER
}

pub fn thread_level() -> ThreadLevel {
    MAIN.get().map_or(ThreadLevel::Single, |main| main.1)
}

pub fn is_main_thread() -> bool {
    MAIN.get().is_some_and(|main| main.0 == std::thread::current().id())
}

/// # Panics
/// Before `MPI_Init`.
pub fn facts() -> &'static Facts {
    FACTS.get().expect("MPI is initialized")
}

pub(crate) fn is_forked_child() -> bool {
    FORKED.load(Relaxed)
}

pub(crate) fn learn_identity(me: Process) {
    ME.get_or_init(|| me);
}

/// How messages name this process.
pub(crate) fn who() -> String {
    let host = base::hostname();
    match ME.get() {
        Some(me) => format!("{me} on {host}"),
        None => format!("process {} on {host}", std::process::id()),
    }
}

/// Prints a line in this rank's name.
pub(crate) fn say(message: impl Display) {
    base::say(format_args!("{}: {message}", who()));
}

/// Every level is provided as it is asked for.
pub fn init(level: ThreadLevel) -> Result<()> {
    match STAGE.compare_exchange(BEFORE, STARTING, Acquire, Acquire) {
        Ok(_) => {}
        Err(AFTER) => return Err(not_running()),
        Err(_) => fail!(Other, "MPI is already initialized"),
    }
    fatal::catch_panics();
    // SAFETY: the handler makes only async-signal-safe calls, and the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(after_fork_in_child)) };
    let (member, facts) = Member::join()?;
    if level == ThreadLevel::Multiple {
        engine::share_between_threads();
    }
    let communicators = Communicator::predefine_both(FACTS.get_or_init(|| facts));
    *WORLD.lock() = Some(World { member, communicators });
    MAIN.get_or_init(|| (std::thread::current().id(), level));
    STAGE.store(RUNNING, Release);
    Object::<Info>::predefined(0).hints().add_job();
    Ok(())
}

extern "C" fn after_fork_in_child() {
    FORKED.store(true, Relaxed);
    engine::forbid_in_child();
    // SAFETY: the engine, which owns the descriptors, can be neither used nor dropped any more.
    unsafe { base::fd::close_all_private() };
}

pub fn finalize() -> Result<()> {
    if is_forked_child() {
        // The parent's exit handlers may bring a child here. The job is not the child's to leave.
        STAGE.store(AFTER, Release);
        return Ok(());
    }
    let Some([world, own]) = WORLD.lock().as_ref().map(|world| world.communicators.clone()) else {
        fail!(Other, "MPI_Finalize is already under way");
    };
    // The standard lets libraries clean up here, with all of MPI still working.
    own.attributes.clear(own.index())?;
    world.attributes.clear(world.index())?;
    let Some(World { member, communicators }) = WORLD.lock().take() else {
        fail!(Other, "MPI_Finalize is already under way");
    };
    let met = meet(&world);
    let left = member.leave();
    // They stay, for their error handlers.
    std::mem::forget(communicators);
    STAGE.store(AFTER, Release);
    met.and(left)
}

/// Until everyone is here, a peer may need this rank for a send that it buffered or let go of.
/// A barrier with a lost peer in it fails instead of waiting.
fn meet(world: &Comm) -> Result<()> {
    collective::barrier(world)
}
