//! How long the process stays in the job, which the world and any number of sessions share.
//!
//! Joining takes every rank, and so must leaving, or a rank that came back would find its peers
//! gone. `MPI_Finalize` leaves if no rank has a session open, and a later session joins anew.
//! Finalizing a session concerns one rank, so after the last the process only *rests*: all that it
//! sent is on its way and the launcher lets it exit, but the engine stays until it does.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8};

use base::{Error, Result, Settings};
use parking_lot::{Mutex, RwLock};
use pmi::Bootstrap;

use crate::job::{self, Facts, Member, Parting};
use crate::lifecycle::{self, ThreadLevel};
use crate::{dynamic, engine};

/// Whether there is a user.
static IN_USE: AtomicBool = AtomicBool::new(false);
static LEVEL: AtomicU8 = AtomicU8::new(0);
/// Each joining leaks its own, so that a reference never dangles.
static FACTS: RwLock<Option<&'static Facts>> = RwLock::new(None);
static STATE: Mutex<State> =
    Mutex::new(State { launcher: None, member: None, users: 0, failure: None, awaits_exit: false });

struct State {
    launcher: Option<(Arc<Mutex<Bootstrap>>, Settings)>,
    member: Option<Member>,
    users: usize,
    /// The other ranks do not try again, so a failure to join is final.
    failure: Option<Error>,
    awaits_exit: bool,
}

#[inline(always)]
pub fn is_in_use() -> bool {
    IN_USE.load(Acquire)
}

/// The highest level at which any part of the program may call.
pub fn thread_level() -> ThreadLevel {
    ThreadLevel::ALL[usize::from(LEVEL.load(Relaxed))]
}

/// # Panics
/// Before the first user.
pub fn facts() -> &'static Facts {
    FACTS.read().expect("MPI is initialized")
}

/// Adds a user: the world or a session.
pub fn attach(level: ThreadLevel) -> Result<()> {
    let mut state = STATE.lock();
    if let Some(failure) = &state.failure {
        return Err(failure.clone());
    }
    if state.users == 0 {
        state.enter().inspect_err(|error| state.failure = Some(error.clone()))?;
    }
    // Each user keeps to its own level, but two may not know of each other.
    let level = if state.users > 0 { ThreadLevel::Multiple } else { level };
    if LEVEL.fetch_max(level as u8, Relaxed).max(level as u8) == ThreadLevel::Multiple as u8 {
        engine::share_between_threads();
    }
    state.users += 1;
    IN_USE.store(true, Release);
    Ok(())
}

pub fn detach_session() -> Result<()> {
    let mut state = STATE.lock();
    if state.users == 1 {
        engine::lock().link.rest(true);
        job::deliver(|_| true);
    }
    state.detach(false)
}

/// Every rank calls this, once its peers have received all that it sent them. `anywhere` tells it
/// whether its argument is true on any of them.
pub fn detach_world(anywhere: impl FnOnce(bool) -> bool) -> Result<()> {
    let mut state = STATE.lock();
    let stays = anywhere(state.users > 1);
    if state.users == 1 && (stays || engine::lock().link.net.has_open_doors()) {
        job::deliver(|peer| facts().directory.is_foreign(peer));
    }
    state.detach(!stays)
}

/// For a forked child, which may not touch the job.
pub fn disown() {
    IN_USE.store(false, Release);
}

impl State {
    fn enter(&mut self) -> Result<()> {
        let (launcher, settings) = match &mut self.launcher {
            Some(known) => known,
            unknown => {
                lifecycle::prepare_process();
                unknown.insert(job::find_launcher()?)
            }
        };
        launcher.lock().resume()?;
        if self.member.is_none() {
            let is_first = FACTS.read().is_none();
            let publish = |facts| *FACTS.write().insert(Box::leak(Box::new(facts)));
            self.member = Some(Member::join(launcher, settings, publish)?);
            if is_first {
                dynamic::meet_parents()?;
            }
        } else {
            engine::lock().link.rest(false);
        }
        Ok(())
    }

    fn detach(&mut self, leaves: bool) -> Result<()> {
        self.users -= 1;
        if self.users > 0 {
            return Ok(());
        }
        IN_USE.store(false, Release);
        <crate::Communicator as crate::Kind>::table().forget();
        let launcher = &facts().launcher;
        let outcome = match self.member.take_if(|_| leaves) {
            Some(member) => member.leave(Parting::Together),
            None => launcher.lock().pause(),
        };
        if (!leaves || launcher.lock().has_helper()) && !self.awaits_exit {
            // SAFETY: the library is never unloaded.
            self.awaits_exit = unsafe { libc::atexit(at_exit) } == 0;
        }
        outcome
    }
}

extern "C" fn at_exit() {
    let Some(mut state) = STATE.try_lock().filter(|_| !lifecycle::is_forked_child()) else {
        return;
    };
    // A later handler may yet finalize.
    state.awaits_exit = false;
    if state.users == 0 {
        if let Some(Err(error)) = state.member.take().map(|member| member.leave(Parting::Alone)) {
            lifecycle::say(format_args!("warning: {error}"));
        }
        facts().launcher.lock().dismiss_helper();
    }
}
