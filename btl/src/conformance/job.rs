//! Starts the ranks of a test as the library would: probe, exchange cards, start.

use std::os::fd::AsFd;
use std::sync::{Condvar, Mutex, OnceLock};
use std::thread::{self, Scope};
use std::time::Duration;

use base::fd::Waker;
use base::{Deadline, Process, Result, Secret, Settings};
use nix::poll::{PollFd, PollFlags};

use super::Rank;
use crate::{CARD_BYTES, Cards, Component, Job, Service};

/// How long any one wait may last. Only a failing test comes near it.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// What the ranks of a test share, outside the transport.
pub(super) struct Board {
    cards: Vec<OnceLock<Vec<u8>>>,
    /// How many times, in all, a rank has called `meet`.
    arrivals: Mutex<usize>,
    arrived: Condvar,
}

impl Board {
    pub fn size(&self) -> usize {
        self.cards.len()
    }

    /// A barrier that fails, rather than hangs, if a rank has panicked.
    pub fn meet(&self) {
        let mut arrivals = self.arrivals.lock().unwrap();
        *arrivals += 1;
        let all = arrivals.next_multiple_of(self.size());
        self.arrived.notify_all();
        let wait = self.arrived.wait_timeout_while(arrivals, PATIENCE, |count| *count < all);
        let timed_out = wait.unwrap().1.timed_out();
        assert!(!timed_out, "a rank did not come to the meeting");
    }
}

impl Cards for Board {
    fn card(&self, peer: Process) -> Result<Option<Vec<u8>>> {
        Ok(self.cards[peer.index()].get().cloned())
    }
}

/// Runs `body` on each of `size` ranks of one host. A rank's transport is gone as soon as its body
/// returns, so a body that does not end with [`Rank::finish`] plays a rank that dies.
pub fn run<C: Component>(size: u32, body: impl Fn(Rank<C::Endpoint>) + Sync) {
    run_with::<C>(size, &Settings::default(), true, body);
}

/// [`run`], with the arguments of [`Component::probe`].
pub fn run_with<C: Component>(
    size: u32,
    settings: &Settings,
    one_host: bool,
    body: impl Fn(Rank<C::Endpoint>) + Sync,
) {
    let neighbours: Vec<_> = (0..size).map(Process).collect();
    let secret = Secret::generate().unwrap();
    let cards = neighbours.iter().map(|_| OnceLock::new()).collect();
    let board = Board { cards, arrivals: Mutex::new(0), arrived: Condvar::new() };
    let live = |me: Process| {
        let component = C::probe(settings, one_host).unwrap();
        let card = board.cards[me.index()].get_or_init(|| component.card());
        assert!(card.len() <= CARD_BYTES);
        board.meet();
        let job = Job { me, size, neighbours: &neighbours, secret: &secret, settings };
        let started = component.start(job, &board).unwrap();
        let stop = Waker::new().unwrap();
        thread::scope(|scope| {
            let _stop = StopOnDrop(&stop);
            if let Some(service) = started.service {
                spawn(scope, format!("service of {me}"), || serve(service, &stop));
            }
            body(Rank::new(me, started.endpoint, &board));
        });
    };
    thread::scope(|scope| {
        for me in &neighbours {
            spawn(scope, me.to_string(), || live(*me));
        }
    });
}

fn spawn<'a>(scope: &'a Scope<'a, '_>, name: String, work: impl FnOnce() + Send + 'a) {
    thread::Builder::new().name(name).spawn_scoped(scope, work).unwrap();
}

struct StopOnDrop<'a>(&'a Waker);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.wake();
    }
}

fn serve(mut service: Box<dyn Service>, stop: &Waker) {
    loop {
        let deadline = service.run().map(Deadline::after);
        let mut fds = [stop.as_fd(), service.fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        base::fd::wait(&mut fds, deadline).unwrap();
        if fds[0].any() == Some(true) {
            return;
        }
    }
}
