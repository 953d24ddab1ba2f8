//! The task that takes in commands for all of this process's windows.
//!
//! It lives from the first window that is reached by messages to the last. Its one posted receive
//! keeps the service thread listening while the program computes. With nothing arriving, it costs
//! a turn of progress two tests, however many windows there are.

use std::sync::{Arc, Weak};

use base::Result;
use btl::Transport;
use hashbrown::{HashMap, HashSet};
use mpi_core::Status;
use mpi_core::engine::{self, Link};
use mpi_core::request::{Life, Step, Task};
use parking_lot::Mutex;
use pml::{Pattern, RequestId};

use super::exposed::{Desk, Exposed};
use super::wire::{self, Command};
use crate::channel::{COMMANDS, lend};

/// It is locked only with the engine held.
#[derive(Default)]
struct Windows {
    by_id: HashMap<u64, Exposed>,
    /// The task's receive, for whoever withdraws the last window to cancel.
    receive: Option<RequestId>,
}

/// Those of the task, while there is one.
static WINDOWS: Mutex<Weak<Mutex<Windows>>> = Mutex::new(Weak::new());

pub fn expose(id: u64, window: Exposed) -> Result<()> {
    let mut engine = engine::lock();
    let running = WINDOWS.lock().upgrade();
    let windows = running.clone().unwrap_or_default();
    windows.lock().by_id.insert(id, window);
    if running.is_some() {
        return Ok(());
    }
    *WINDOWS.lock() = Arc::downgrade(&windows);
    let server = Server {
        windows,
        inbox: vec![0; wire::LONGEST].into(),
        receive: None,
        desk: Desk::default(),
        backlogged: HashSet::new(),
        at_rest: false,
    };
    let request = engine.submit(server, Life::Once)?;
    drop(engine);
    request.free().map_err(|failure| failure.0.0)
}

/// `None` if there is no such window.
pub fn with<R>(id: u64, action: impl FnOnce(&mut Exposed) -> R) -> Option<R> {
    let _engine = engine::lock();
    let windows = WINDOWS.lock().upgrade()?;
    windows.lock().by_id.get_mut(&id).map(action)
}

pub fn withdraw(id: u64) {
    let mut engine = engine::lock();
    let Some(windows) = WINDOWS.lock().upgrade() else { return };
    let mut windows = windows.lock();
    windows.by_id.remove(&id);
    if let Some(receive) = windows.receive.filter(|_| windows.by_id.is_empty()) {
        let Link { pml, net, .. } = &mut engine.link;
        pml.cancel(net, receive);
    }
}

struct Server {
    windows: Arc<Mutex<Windows>>,
    inbox: Box<[u8]>,
    receive: Option<RequestId>,
    desk: Desk,
    /// The ids of windows that have a backlog.
    backlogged: HashSet<u64>,
    /// Whether only a new command can give it work.
    at_rest: bool,
}

impl Task for Server {
    fn advance(&mut self, link: &mut Link) -> Step {
        if self.at_rest && self.receive.is_some_and(|receive| !link.pml.is_complete(receive)) {
            return Step::Pending;
        }
        self.work(link)
    }
}

impl Server {
    /// It ends, since nothing new arrives before the transports are polled again.
    #[inline(never)]
    fn work(&mut self, link: &mut Link) -> Step {
        let windows = &mut *self.windows.lock();
        loop {
            if self.receive.is_none() && !windows.by_id.is_empty() {
                // SAFETY: the inbox is read only between receives, and outlives the last.
                let (inbox, any) =
                    (unsafe { lend(&raw mut *self.inbox) }, Pattern::new(COMMANDS, None, None));
                self.receive = Some(link.pml.receive(&mut link.net, None, any, inbox));
            }
            let Some(status) = self.receive.and_then(|receive| link.pml.take(receive)) else {
                break;
            };
            self.receive = None;
            // A receive fails when its sender is lost, and then nobody waits for the outcome.
            let bytes = &self.inbox[..if status.error.is_none() { status.len } else { 0 }];
            if let Some(command) = Command::read(bytes)
                && let Some(window) = windows.by_id.get_mut(&command.window)
            {
                window.accept(link, &mut self.desk, status.envelope.source, &command, bytes);
                if window.has_backlog() {
                    self.backlogged.insert(command.window);
                }
            }
        }
        windows.receive = self.receive;
        self.backlogged.retain(|id| {
            windows.by_id.get_mut(id).is_some_and(|window| {
                window.resume(link, &mut self.desk);
                link.reminder = window.reminder().or(link.reminder);
                window.has_backlog()
            })
        });
        link.net.flush();
        self.at_rest = self.desk.tidy(link) && self.backlogged.is_empty();
        if self.at_rest && self.receive.is_none() {
            *WINDOWS.lock() = Weak::new();
            return Step::Done(Status::EMPTY, None);
        }
        Step::Pending
    }
}
