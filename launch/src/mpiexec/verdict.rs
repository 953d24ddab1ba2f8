//! Why a job ended, in one sentence and one exit status.

use std::fmt;

use nix::sys::signal::Signal;
use oversight::View;
use serde::{Deserialize, Serialize};

use super::server::Stage;

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(u8),
    Signal(i32),
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exited with status {code}"),
            Self::Signal(number) => write!(f, "was killed by {}", signal_name(number)),
        }
    }
}

/// When failures come together, the weightier is the likelier cause: a rank that loses a peer
/// aborts or exits, but is not killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Weight {
    /// A bad status after `MPI_Finalize`. The others are left to finish.
    Afterthought,
    Complaint,
    Departure,
    Signal,
    /// `mpiexec` itself was told to end, which a scheduler tells every process at once.
    Order,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub message: String,
    pub status: u8,
    weight: Weight,
}

fn signal_name(number: i32) -> String {
    Signal::try_from(number).map_or_else(|_| format!("signal {number}"), |known| known.to_string())
}

/// A rank, as the user knows it. Spawned jobs count from one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Who {
    pub job: usize,
    pub rank: usize,
    pub host: String,
}

impl fmt::Display for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {}", self.rank)?;
        if self.job > 0 {
            write!(f, " of spawned job {}", self.job)?;
        }
        write!(f, " on {}", self.host)
    }
}

impl Verdict {
    /// `None` if there is nothing wrong with ending so.
    pub fn of_exit(who: &Who, exit: Exit, stage: Stage) -> Option<Self> {
        let (when, status, weight) = match (exit, stage) {
            (Exit::Signal(number), _) => ("", 128 + number as u8, Weight::Signal),
            (Exit::Code(code), Stage::Joined) => {
                (" without calling MPI_Finalize", code.max(1), Weight::Departure)
            }
            (Exit::Code(0), _) => return None,
            (Exit::Code(code), Stage::Outside) => ("", code, Weight::Departure),
            (Exit::Code(code), Stage::Finalized) => {
                (" after MPI_Finalize", code, Weight::Afterthought)
            }
        };
        Some(Self { message: format!("{who} {exit}{when}"), status, weight })
    }

    /// Keel's library words the message itself; another MPI's has printed its own.
    pub fn of_abort(who: &Who, status: u8, message: Option<String>) -> Self {
        let plain = || format!("{who} aborted the job with status {status}");
        Self::new(message.unwrap_or_else(plain), status)
    }

    /// `what` completes "rank 3 on node7 ...".
    pub fn of_rank(who: &Who, what: &str) -> Self {
        Self::new(format!("{who} {what}"), 1)
    }

    pub fn of_signal(signal: Signal) -> Self {
        let message = format!("mpiexec got {signal} and ended the job");
        Self { message, status: 128 + signal as u8, weight: Weight::Order }
    }

    /// A host that is lost takes its ranks with it, as a signal would.
    pub fn of_host(message: String) -> Self {
        Self { message, status: 1, weight: Weight::Signal }
    }

    pub fn of_connection(one: &Who, other: &Who, cause: &str) -> Self {
        Self::new(format!("the connection between {one} and {other} is broken ({cause})"), 1)
    }

    pub fn of_deadlock() -> Self {
        Self::new("deadlock: every rank waits, and no message is on its way".to_owned(), 1)
    }

    /// Adds lines to the message.
    pub fn with(self, view: &View) -> Self {
        Self { message: format!("{}{view}", self.message), ..self }
    }

    /// Nothing that is heard later takes its place.
    pub fn made_final(self) -> Self {
        Self { weight: Weight::Order, ..self }
    }

    /// The status is that of the `timeout` command.
    pub fn of_time_limit(allowed: std::time::Duration, source: &str) -> Self {
        Self::new(format!("the job was ended after {allowed:?} ({source})"), 124)
    }

    pub fn new(message: String, status: u8) -> Self {
        Self { message, status, weight: Weight::Complaint }
    }

    pub fn ends_the_job(&self) -> bool {
        self.weight > Weight::Afterthought
    }

    /// Takes the place of `standing` if it is weightier.
    pub fn contest(self, standing: &mut Option<Self>) {
        if standing.as_ref().is_none_or(|standing| self.weight > standing.weight) {
            *standing = Some(self);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn who(rank: usize) -> Who {
        Who { job: 0, rank, host: "a".into() }
    }

    #[test]
    fn a_clean_exit_is_a_failure_only_between_init_and_finalize() {
        let status = |stage| Verdict::of_exit(&who(0), Exit::Code(0), stage).map(|v| v.status);
        let stages = [Stage::Outside, Stage::Joined, Stage::Finalized];
        assert_eq!(stages.map(status), [None, Some(1), None]);
    }

    #[test]
    fn a_death_displaces_a_complaint_but_not_an_earlier_death() {
        let killed = |rank| Verdict::of_exit(&who(rank), Exit::Signal(9), Stage::Joined);
        let mut standing = Some(Verdict::of_abort(&who(0), 1, Some("lost rank 1".into())));
        killed(1).unwrap().contest(&mut standing);
        killed(2).unwrap().contest(&mut standing);
        assert_eq!(standing, killed(1));
    }
}
