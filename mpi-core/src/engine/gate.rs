//! The lock around the engine, biased so far towards the program that it costs it two plain
//! stores and a load.
//!
//! The program's thread raises `inside` and then looks at `detour`. The service thread raises a
//! bit of `detour`, forces a fence on the program (`base::barrier`) and then looks at `inside`.
//! One of them sees the other. A thread that finds `detour` set takes an ordinary mutex instead,
//! and that is all there is to `MPI_THREAD_MULTIPLE` or to a kernel without `membarrier`.
//!
//! A call that has the engine only [`briefly`] never takes the mutex: it gives up instead.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, compiler_fence};
use std::time::Duration;

use base::Deadline;
use base::barrier::Barrier;
use parking_lot::RawMutex;
use parking_lot::lock_api::{RawMutex as _, RawMutexFair as _, RawMutexTimed as _};

use super::Engine;

/// The service thread has the engine, or is about to.
const BORROWED: u8 = 1;
/// Everyone takes the mutex.
const UNBIASED: u8 = 2;
const ABSENT: u8 = 4;
/// This is a forked child, in which the engine is a dead copy.
const FORKED: u8 = 8;

/// Where the program's thread is, if it does without the mutex.
const OUTSIDE: u8 = 0;
const GUARDED: u8 = 1;
const BRIEFLY: u8 = 2;

struct Gate {
    inside: AtomicU8,
    detour: AtomicU8,
    mutex: RawMutex,
    /// How many of the program's threads wait for the mutex.
    waiting: AtomicU32,
    engine: UnsafeCell<MaybeUninit<Engine>>,
}

// SAFETY: the protocol above admits one thread at a time, and the engine is `Send`.
unsafe impl Sync for Gate where Engine: Send {}

static GATE: Gate = Gate {
    inside: AtomicU8::new(OUTSIDE),
    detour: AtomicU8::new(ABSENT),
    mutex: RawMutex::INIT,
    waiting: AtomicU32::new(0),
    engine: UnsafeCell::new(MaybeUninit::uninit()),
};

/// The engine, held by one of the program's threads. A thread must not ask for it twice.
pub struct Guard {
    has_mutex: bool,
    not_send: PhantomData<*mut ()>,
}

#[inline(always)]
pub fn lock() -> Guard {
    Guard { has_mutex: enter(), not_send: PhantomData }
}

/// Runs `action` if the engine is to be had without the mutex. It leaves no note for the service
/// thread, so it must say itself if it has added work.
#[inline(always)]
pub(crate) fn briefly<R>(action: impl FnOnce(&mut Engine) -> Option<R>) -> Option<R> {
    // SAFETY: as for a guard.
    let engine = || unsafe { (*GATE.engine.get()).assume_init_mut() };
    let result = if step_in(BRIEFLY) == 0 { action(engine()) } else { None };
    GATE.inside.store(OUTSIDE, Release);
    result
}

/// Whether another thread is kept waiting for the engine.
#[inline(always)]
pub(super) fn is_wanted() -> bool {
    GATE.waiting.load(Relaxed) != 0
}

/// Whether the program is in a call that has the engine, as far as the service thread can tell.
pub(super) fn is_taken() -> bool {
    GATE.inside.load(Relaxed) != OUTSIDE || GATE.mutex.is_locked()
}

/// Gives the reasons for a detour.
#[inline(always)]
fn step_in(manner: u8) -> u8 {
    GATE.inside.store(manner, Relaxed);
    compiler_fence(SeqCst);
    GATE.detour.load(Acquire)
}

/// Says whether it took the mutex.
#[inline(always)]
fn enter() -> bool {
    let detour = step_in(GUARDED) != 0;
    if detour {
        enter_by_mutex();
    }
    detour
}

/// A holder that looks at [`is_wanted`] learns of the wait.
#[inline(always)]
fn lock_mutex() {
    if !GATE.mutex.try_lock() {
        GATE.waiting.fetch_add(1, Relaxed);
        GATE.mutex.lock();
        GATE.waiting.fetch_sub(1, Relaxed);
    }
}

#[inline(never)]
fn enter_by_mutex() {
    GATE.inside.store(OUTSIDE, Relaxed);
    if GATE.detour.load(Relaxed) & FORKED != 0 {
        crate::fatal::end_forked_child();
    }
    lock_mutex();
    assert!(
        GATE.detour.load(Relaxed) & ABSENT == 0,
        "MPI was finalized during another thread's call"
    );
}

impl Guard {
    /// Lets go without telling anyone.
    #[inline(always)]
    fn open(&mut self) {
        if self.has_mutex {
            // SAFETY: this guard locked it.
            unsafe { GATE.mutex.unlock() };
        } else {
            GATE.inside.store(OUTSIDE, Release);
        }
    }

    /// Lets go, and hands on whatever this thread has changed or left undone.
    #[inline(always)]
    fn leave(&mut self) {
        self.note_need();
        if self.has_mutex && !self.sleepers.is_empty() {
            self.wake_sleepers();
        }
        self.open();
    }

    /// The same as dropping it, which the compiler makes a call.
    #[inline(always)]
    pub fn release(self) {
        std::mem::ManuallyDrop::new(self).leave();
    }

    /// Runs `action`, which may be the program's own code and call MPI, without the engine.
    pub fn outside<R>(&mut self, action: impl FnOnce() -> R) -> R {
        self.leave();
        let _back = Return(self);
        action()
    }

    /// Runs `action` without the engine, in the middle of a wait that has changed nothing.
    pub(super) fn aside<R>(&mut self, action: impl FnOnce() -> R) -> R {
        self.open();
        let _back = Return(self);
        action()
    }

    /// Whether other threads may want the engine while this one waits.
    #[inline(always)]
    pub(super) fn is_shared(&self) -> bool {
        self.has_mutex
    }

    /// Lets any thread that is parked on the mutex have its turn.
    pub(super) fn give_way(&mut self) {
        // SAFETY: this guard holds the mutex, and does again afterwards.
        unsafe { GATE.mutex.bump() };
        self.aside(std::hint::spin_loop);
    }
}

/// Takes the engine again, also when a C++ exception unwinds.
struct Return<'a>(&'a mut Guard);

impl Drop for Return<'_> {
    fn drop(&mut self) {
        self.0.has_mutex = enter();
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        self.leave();
    }
}

impl Deref for Guard {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        // SAFETY: a guard exists only while the engine does, and only one at a time.
        unsafe { (*GATE.engine.get()).assume_init_ref() }
    }
}

impl DerefMut for Guard {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine {
        // SAFETY: as for `deref`.
        unsafe { (*GATE.engine.get()).assume_init_mut() }
    }
}

/// Why the service thread has not had the engine.
pub(super) enum Refusal {
    /// The program leaves a note just before it lets go.
    Guarded,
    /// No note need come, and the next try may succeed.
    Brief,
}

/// Runs `action` on the engine, unless the program has it. For the service thread.
pub(super) fn try_borrow<R>(action: impl FnOnce(&mut Engine) -> R) -> Result<R, Refusal> {
    match GATE.inside.load(Relaxed) {
        BRIEFLY => Err(Refusal::Brief),
        // SAFETY: it was just locked.
        OUTSIDE if GATE.mutex.try_lock() => unsafe { borrow(Duration::ZERO, action) },
        _ => Err(Refusal::Guarded),
    }
}

/// The same, but it waits a little for the program's call to end or to rest, and holds up the next.
pub(crate) fn commandeer<R>(action: impl FnOnce(&mut Engine) -> R) -> Option<R> {
    const PATIENCE: Duration = Duration::from_millis(2);
    // SAFETY: it was just locked.
    GATE.mutex.try_lock_for(PATIENCE).then(|| unsafe { borrow(PATIENCE, action) }.ok())?
}

/// # Safety
/// The caller has locked the mutex, which this unlocks.
unsafe fn borrow<R>(
    patience: Duration,
    action: impl FnOnce(&mut Engine) -> R,
) -> Result<R, Refusal> {
    let detour = GATE.detour.fetch_or(BORROWED, SeqCst);
    let fenced = detour & UNBIASED != 0 || force_fence();
    let deadline = Deadline::after(patience);
    while GATE.inside.load(Relaxed) != OUTSIDE && !deadline.has_passed() {
        std::thread::sleep(patience / 40);
    }
    let inside = GATE.inside.load(Acquire);
    let free = fenced && detour & ABSENT == 0 && inside == OUTSIDE;
    // SAFETY: the program is outside, and will see `BORROWED` and wait for the mutex.
    let result = free.then(|| action(unsafe { (*GATE.engine.get()).assume_init_mut() }));
    GATE.detour.fetch_and(!BORROWED, Release);
    // SAFETY: the caller's promise.
    unsafe { GATE.mutex.unlock() };
    result.ok_or(if inside == BRIEFLY || !fenced { Refusal::Brief } else { Refusal::Guarded })
}

/// Shows the engine, if there is one, to a thread of the program that does not hold it.
pub(crate) fn inspect<R>(look: impl FnOnce(Option<&Engine>) -> R) -> R {
    if GATE.detour.load(Relaxed) & FORKED != 0 {
        return look(None);
    }
    lock_mutex();
    let present = GATE.detour.load(Acquire) & ABSENT == 0;
    // SAFETY: the mutex keeps out all but a biased thread, and only the caller can be that.
    let engine = present.then(|| unsafe { (*GATE.engine.get()).assume_init_ref() });
    let result = look(engine);
    // The service thread may have been refused meanwhile.
    engine.inspect(|engine| engine.note_need());
    // SAFETY: it was locked above.
    unsafe { GATE.mutex.unlock() };
    result
}

/// If the kernel has begun to refuse, the bias ends.
fn force_fence() -> bool {
    let fenced = Barrier::Threads.heavy();
    if !fenced {
        GATE.detour.fetch_or(UNBIASED, SeqCst);
    }
    fenced
}

/// For the service thread, between a store and a load. True means that a thread which stores and
/// loads while it has the engine either sees this one's store, or has its own seen.
pub(super) fn fence_holder() -> bool {
    if GATE.detour.load(Relaxed) & UNBIASED == 0 {
        return force_fence();
    }
    // SAFETY: it was just locked.
    GATE.mutex.try_lock().then(|| unsafe { GATE.mutex.unlock() }).is_some()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    /// One of the program's threads calls MPI at a time, and `Barrier::Threads` is registered.
    Biased,
    Mutex,
}

pub(crate) fn install(engine: Engine, sharing: Sharing) {
    assert!(GATE.detour.load(Relaxed) & ABSENT != 0);
    // SAFETY: nobody enters while `ABSENT` is set.
    unsafe { (*GATE.engine.get()).write(engine) };
    if sharing == Sharing::Mutex {
        share_between_threads();
    }
    GATE.detour.fetch_and(!ABSENT, Release);
}

/// Ends the bias. One other thread may be in MPI, and has to step out before this returns: it does
/// when its call ends or waits.
pub(crate) fn share_between_threads() {
    if GATE.detour.fetch_or(UNBIASED, SeqCst) & (UNBIASED | ABSENT) == 0 {
        force_fence();
        while GATE.inside.load(Acquire) != OUTSIDE {
            std::thread::yield_now();
        }
    }
}

pub(crate) fn uninstall(mut guard: Guard) -> Engine {
    crate::tools::measures::retire(&guard);
    GATE.detour.fetch_or(ABSENT, SeqCst);
    // SAFETY: the guard shows that it exists, and `ABSENT` keeps everyone from it hereafter.
    let engine = unsafe { (*GATE.engine.get()).assume_init_read() };
    guard.open();
    std::mem::forget(guard);
    engine
}

/// For the child's side of a fork. It is async-signal-safe.
pub(crate) fn forbid_in_child() {
    GATE.detour.fetch_or(FORKED, Relaxed);
}
