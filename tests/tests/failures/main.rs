//! Jobs on one host whose ranks die or wait for ever. Those on several are in `cluster`.

mod chaos;
mod deadlocks;
mod grace;
mod other_jobs;
mod status;
mod survival;

use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;
use tests::{Job, Running, compile};

fn job(program: &str) -> Job {
    Job::new(compile(&format!("failures/{program}"))).deadline(Duration::from_secs(60))
}

/// The folder of a job, in which files mark events.
struct Stage(TempDir);

impl Stage {
    /// Starts the job, and waits until each of its ranks has announced itself.
    #[track_caller]
    fn start(job: Job, ranks: usize) -> (Self, Running) {
        let stage = Self(tempfile::tempdir().unwrap());
        let mut running = job.ranks(ranks).folder(stage.path()).spawn();
        running.await_stdout("is ready\n", ranks);
        (stage, running)
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn cue(&self, event: &str) -> Instant {
        std::fs::write(self.path().join(event), "").unwrap();
        Instant::now()
    }

    fn pid(&self, rank: usize) -> Pid {
        let text = std::fs::read_to_string(self.path().join(format!("pid.{rank}"))).unwrap();
        Pid::from_raw(text.trim().parse().unwrap())
    }

    fn signal(&self, rank: usize, signal: Signal) {
        kill(self.pid(rank), signal).unwrap();
    }

    /// The kernel's letter for the rank's state, or `None` once it has ended.
    fn state(&self, rank: usize) -> Option<char> {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.pid(rank))).ok()?;
        stat.rsplit_once(") ")?.1.chars().next().filter(|state| !"ZX".contains(*state))
    }

    #[track_caller]
    fn stop(&self, rank: usize) {
        self.signal(rank, Signal::SIGSTOP);
        eventually(|| self.state(rank).filter(|&state| state == 'T'));
    }

    #[track_caller]
    fn await_end_of(&self, rank: usize) {
        eventually(|| self.state(rank).is_none().then_some(()));
    }
}

#[track_caller]
fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(30), "it never came about");
        std::thread::sleep(Duration::from_millis(5));
    }
}

#[track_caller]
fn check_within(seconds: u64, since: Instant) {
    let took = since.elapsed();
    assert!(took < Duration::from_secs(seconds), "it took {took:?}, and {seconds} s are promised");
}

/// How a message names a rank of this host.
fn who(rank: usize) -> String {
    format!("rank {rank} on {}", base::hostname())
}
