//! Events. Callbacks run in the thread where the event happens, with nothing held.

use std::cell::Cell;
use std::sync::Arc;

use base::{Result, error};
use parking_lot::Mutex;

use super::{dead, new_handle, tools};
use crate::lifecycle::{self, ThreadLevel};

pub struct EventType {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    pub(super) category: &'static str,
    /// The names of the C `int`s that an instance carries.
    pub elements: [&'static str; ELEMENTS],
}

const ELEMENTS: usize = 2;

pub(super) static EVENTS: &[EventType] = &[EventType {
    name: "call_failed",
    help: "An MPI call has failed, and its error handler is about to run.",
    category: "errors",
    elements: ["error_class", "error_code"],
}];

pub static CALL_FAILED: &EventType = &EVENTS[0];

/// What a callback must be fit for, the least demanding first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Safety {
    None,
    MpiRestricted,
    ThreadSafe,
    AsyncSignalSafe,
}

impl Safety {
    pub const ALL: [Self; 4] =
        [Self::None, Self::MpiRestricted, Self::ThreadSafe, Self::AsyncSignalSafe];

    /// What a callback needs to be here and now.
    fn required() -> Self {
        match lifecycle::thread_level() {
            ThreadLevel::Multiple => Self::ThreadSafe,
            _ => Self::None,
        }
    }
}

/// It is given a number, what it must be fit for, and the tool's data. The number is the
/// instance's handle for an event's callback, and how many were lost for the dropped handler.
pub type Callback = Arc<dyn Fn(usize, Safety, usize) + Send + Sync>;
pub type Farewell = Box<dyn FnOnce(Safety) + Send>;

#[derive(Default)]
struct Listeners {
    /// Each with the tool's data.
    by_safety: [Option<(Callback, usize)>; Safety::ALL.len()],
    on_dropped: Option<Callback>,
    /// Events that no callback was fit for, of which the handler has not yet been told.
    dropped: usize,
    farewell: Option<Farewell>,
}

pub struct Registration {
    event: &'static EventType,
    listeners: Mutex<Listeners>,
}

/// The farewell waits for callbacks that other threads are in.
impl Drop for Registration {
    fn drop(&mut self) {
        self.listeners.get_mut().farewell.take().into_iter().for_each(|it| it(Safety::required()));
    }
}

impl Registration {
    pub fn create(event: &'static EventType) -> Result<usize> {
        Ok(tools()?.registrations.insert(Arc::new(Self { event, listeners: Mutex::default() })))
    }

    pub fn find(handle: usize) -> Result<Arc<Self>> {
        tools()?.registrations.get(handle).cloned()
    }

    pub fn free(handle: usize, farewell: Option<Farewell>) -> Result<()> {
        let registration = tools()?.registrations.remove(handle)?;
        let first = registration.listeners.lock().by_safety.iter().flatten().next().cloned();
        registration.report_dropped(first.map_or(0, |(_, data)| data));
        registration.listeners.lock().farewell = farewell;
        Ok(())
    }

    pub fn set_callback(&self, safety: Safety, callback: Option<(Callback, usize)>) {
        self.listeners.lock().by_safety[safety as usize] = callback;
    }

    pub fn set_dropped_handler(&self, handler: Option<Callback>) {
        self.listeners.lock().on_dropped = handler;
    }

    fn report_dropped(&self, data: usize) {
        let mut listeners = self.listeners.lock();
        let (count, handler) =
            (std::mem::take(&mut listeners.dropped), listeners.on_dropped.clone());
        drop(listeners);
        handler.filter(|_| count > 0).inspect(|it| it(count, Safety::required(), data));
    }

    fn deliver(&self, instance: usize) {
        let (safety, mut listeners) = (Safety::required(), self.listeners.lock());
        let fit = listeners.by_safety[safety as usize..].iter().flatten().next().cloned();
        let Some((callback, data)) = fit else {
            listeners.dropped += usize::from(listeners.by_safety.iter().any(Option::is_some));
            return;
        };
        drop(listeners);
        self.report_dropped(data);
        callback(instance, safety, data);
    }
}

/// One happening, which can be read while its callbacks run.
#[derive(Clone, Copy)]
pub struct Instance {
    handle: usize,
    pub elements: [i32; ELEMENTS],
    pub timestamp: i64,
}

thread_local!(static CURRENT: Cell<Option<Instance>> = const { Cell::new(None) });

impl Instance {
    pub fn find(handle: usize) -> Result<Self> {
        CURRENT.get().filter(|current| current.handle == handle).ok_or_else(|| dead(handle))
    }
}

impl EventType {
    /// The caller holds neither the engine nor any other lock.
    pub fn raise(&'static self, elements: [i32; ELEMENTS]) {
        let Ok(tools) = tools() else { return };
        let wanting = tools.registrations.0.values().filter(|it| std::ptr::eq(it.event, self));
        let wanting: Vec<_> = wanting.cloned().collect();
        drop(tools);
        let instance = Instance { handle: new_handle(), elements, timestamp: timestamp() };
        // A callback's own call may fail.
        let outer = CURRENT.replace(Some(instance));
        wanting.into_iter().for_each(|it| it.deliver(instance.handle));
        CURRENT.set(outer);
    }
}

/// The one source of events is the process, and its clock is that of `MPI_Wtime`.
pub const TICKS_PER_SECOND: i64 = 1_000_000_000;

pub fn check_source(index: i32) -> Result<()> {
    (index == 0).then_some(()).ok_or_else(|| error!(ToolIndex, "{index} is no source; 0 is"))
}

pub fn timestamp() -> i64 {
    let now = nix::time::ClockId::CLOCK_MONOTONIC.now().expect("Linux has this clock");
    now.tv_sec() * TICKS_PER_SECOND + now.tv_nsec()
}
