//! The service thread's part: it does what `mpiexec` bids, and patrols for what only time shows.
//!
//! A job on one host under Keel's `mpiexec` needs no patrol until something has gone wrong.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use fault::Notice;
use oversight::{Bidding, Sight, Word};

use super::line::{self, Line};
use crate::engine::{self, Engine, service};

const NEVER: u64 = u64::MAX;
/// Milliseconds between patrols.
static PERIOD: AtomicU64 = AtomicU64::new(NEVER);
/// How soon to try again for an engine that the program would not let go of.
const RETRY: Duration = Duration::from_millis(2);

/// For a process that watches others or is to answer them while its program computes.
pub(crate) fn patrol_often() {
    patrol_every(100);
}

/// For a process that has connections to other hosts or jobs.
pub(crate) fn patrol_seldom() {
    patrol_every(500);
}

fn patrol_every(milliseconds: u64) {
    if PERIOD.fetch_min(milliseconds, SeqCst) > milliseconds {
        service::wake();
    }
}

pub(crate) struct Sentry {
    line: Option<Arc<Line>>,
    notices: Vec<Notice>,
    looks: Vec<u64>,
    last_patrol: Instant,
    last_try: Instant,
}

impl Sentry {
    pub(crate) fn new(line: Option<Arc<Line>>) -> Self {
        let now = Instant::now();
        Self { line, notices: Vec::new(), looks: Vec::new(), last_patrol: now, last_try: now }
    }

    pub(crate) fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.line.as_ref().map(|line| line.as_fd())
    }

    /// When [`run`](Self::run) has work even if nothing comes.
    pub(crate) fn due(&self) -> Option<Instant> {
        let period = Some(PERIOD.load(SeqCst)).filter(|&period| period != NEVER);
        let patrol = period.map(|period| self.last_patrol + Duration::from_millis(period));
        let is_bidden = !self.notices.is_empty() || !self.looks.is_empty();
        is_bidden.then_some(self.last_try).or(patrol).map(|due| due.max(self.last_try + RETRY))
    }

    /// Says whether it has had the engine, which it may have disarmed or given work.
    pub(crate) fn run(&mut self, is_readable: bool) -> bool {
        if let Some(line) = self.line.as_ref().filter(|_| is_readable) {
            let Some(biddings) = line.receive() else { crate::fatal::end_without_launcher() };
            for bidding in biddings {
                match bidding {
                    Bidding::Notice(notice) => self.notices.push(notice),
                    Bidding::Look(number) => self.looks.push(number),
                }
            }
        }
        // A rank that is busy is not disturbed.
        for number in self.looks.extract_if(.., |_| !engine::is_any_lingering()) {
            line::tell(&Word::Seen(number, Sight::Running));
        }
        if self.due().is_none_or(|due| due > Instant::now()) {
            return false;
        }
        let outcome = engine::commandeer(|engine| self.work(engine));
        self.last_try = Instant::now();
        outcome.is_some()
    }

    fn work(&mut self, engine: &mut Engine) {
        if self.notices.iter().any(|notice| matches!(notice, Notice::Failed { .. })) {
            super::tolerance::reconsider();
        }
        // A peer's last notes come before the news of its end.
        let mut moved = engine.progress_unseen();
        self.notices.drain(..).for_each(|notice| engine.link.failures.witness.learn(notice));
        self.last_patrol = Instant::now();
        moved |= engine.patrol();
        if moved {
            engine.progress_unseen();
            engine.wake_sleepers();
        }
        for number in self.looks.drain(..) {
            line::tell(&Word::Seen(number, engine.sight(moved)));
        }
    }
}
