//! `MPI_Init` and `MPI_Finalize`: when MPI may be called, and by which threads.
//!
//! The world is one user of the process's `membership` in the job, and each session is another.

use std::fmt::Display;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::thread::ThreadId;

use base::{Error, Process, Result, error, fail};
use parking_lot::Mutex;

pub use crate::membership::{facts, thread_level};
use crate::{Communicator, Info, Object, Shared, engine, fatal, job, membership};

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
/// This process, and whether its job was spawned.
static ME: OnceLock<(Process, bool)> = OnceLock::new();
static MAIN: OnceLock<(ThreadId, ThreadLevel)> = OnceLock::new();
/// `MPI_COMM_WORLD` and `MPI_COMM_SELF`.
static WORLD: Mutex<Option<[Shared<Communicator>; 2]>> = Mutex::new(None);

/// An error unless the program is between `MPI_Init` and `MPI_Finalize`, or has a session.
#[inline(always)]
pub fn check_running() -> Result<()> {
    if is_running() { Ok(()) } else { Err(not_running()) }
}

#[inline(always)]
pub fn is_running() -> bool {
    membership::is_in_use()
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

/// What `MPI_Init_thread` provided, or else the sessions' level.
pub fn world_thread_level() -> ThreadLevel {
    MAIN.get().map_or_else(thread_level, |main| main.1)
}

pub fn is_main_thread() -> bool {
    MAIN.get().is_some_and(|main| main.0 == std::thread::current().id())
}

pub(crate) fn is_forked_child() -> bool {
    FORKED.load(Relaxed)
}

pub(crate) fn learn_identity(me: Process, is_spawned: bool) {
    ME.get_or_init(|| (me, is_spawned));
}

/// How messages name this process.
pub(crate) fn who() -> String {
    let host = base::hostname();
    match ME.get() {
        Some((me, false)) => format!("{me} on {host}"),
        Some((me, true)) => format!("{me} of a spawned job on {host}"),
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
    membership::attach(level)?;
    *WORLD.lock() = Some(Communicator::predefine_both(facts()));
    MAIN.get_or_init(|| (std::thread::current().id(), level));
    STAGE.store(RUNNING, Release);
    Object::<Info>::predefined(0).hints().add_job();
    Ok(())
}

/// Once, before the process first joins a job.
pub(crate) fn prepare_process() {
    fatal::catch_panics();
    // SAFETY: the handler makes only async-signal-safe calls, and the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(after_fork_in_child)) };
}

extern "C" fn after_fork_in_child() {
    FORKED.store(true, Relaxed);
    engine::forbid_in_child();
    // SAFETY: the engine, which owns the descriptors, can be neither used nor dropped any more.
    unsafe { base::fd::close_all_private() };
}

pub fn finalize() -> Result<()> {
    if STAGE.load(Acquire) != RUNNING {
        return Err(not_running());
    }
    if is_forked_child() {
        // The parent's exit handlers may bring a child here. The job is not the child's to leave.
        membership::disown();
        STAGE.store(AFTER, Release);
        return Ok(());
    }
    let Some([world, own]) = WORLD.lock().clone() else {
        fail!(Other, "MPI_Finalize is already under way");
    };
    // The standard lets libraries clean up here, with all of MPI still working.
    own.attributes.clear(own.index())?;
    world.attributes.clear(world.index())?;
    let Some(communicators) = WORLD.lock().take() else {
        fail!(Other, "MPI_Finalize is already under way");
    };
    // Until everyone is here, a peer may need this rank for a send that it buffered or let go of.
    let is_sending = engine::lock().link.pml.is_sending(|_| true);
    let is_sending = world.meet_survivors(is_sending);
    let left = membership::detach_world(|here| {
        let stays = world.meet_survivors(here);
        if !stays {
            job::finish_transfers(is_sending.then_some(&world));
        }
        stays
    });
    // They stay, for their error handlers.
    std::mem::forget(communicators);
    STAGE.store(AFTER, Release);
    left
}
