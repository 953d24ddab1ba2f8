//! The poll loop that runs a job, and with it those that it spawns.
//!
//! The first failure ends the job. Only a rank that was already dying by then can still turn out to
//! be the cause; whatever the others do afterwards is a consequence, and is not reported.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::process::Stdio;
use std::time::Duration;

use base::{Deadline, OsContext, Process, Result, fail};
use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::{Signal, raise};
use pmi::spawn::Spawn;

use super::args::{App, RANKS_MAX};
use super::output::{Sink, Source};
use super::rank::{self, Place, Rank, Spawner};
use super::server::{self, Action, Server, Stage};
use super::signals::{ENDING, Signals};
use super::verdict::{Exit, Verdict, Who};

/// From SIGTERM to SIGKILL after a failure, so that all are gone within two seconds.
const AFTER_FAILURE: Duration = Duration::from_secs(1);
/// From an ending signal that was passed on to SIGKILL.
const AFTER_SIGNAL: Duration = Duration::from_secs(3);
/// How long after its PMI socket closes a rank must have ended, unless it had finalized.
const AFTER_HANGUP: Duration = Duration::from_millis(500);
/// How long the ranks' children, such as a `tee`, may write on after the last rank has ended.
const AFTER_LAST_RANK: Duration = Duration::from_millis(500);

const LEFT: &str = "left the job without calling MPI_Finalize";

enum Phase {
    Running,
    /// `suspects` were dying before anything was sent to them.
    Ending {
        kill_at: Option<Deadline>,
        suspects: Vec<Process>,
    },
}

struct Job {
    signals: Signals,
    server: Server,
    spawner: Spawner,
    ranks: Vec<Rank>,
    sources: Vec<Source>,
    sink: Sink,
    phase: Phase,
    verdict: Option<Verdict>,
    /// Ranks that closed their socket without finalizing, oldest first.
    hung_up: Vec<(Process, Deadline)>,
    /// Set by an ending signal: when to stop waiting for a stalled reader of the output.
    give_up_at: Option<Deadline>,
    time_limit: Option<Deadline>,
}

/// Returns the job's exit status.
pub fn run(apps: &[App], time_limit: Option<Duration>) -> Result<u8> {
    let mut job = Job { time_limit: time_limit.map(Deadline::after), ..Job::new()? };
    let (ranks, failure) = job.start(apps, super::stdin::for_first_rank()?);
    job.add(apps, HashMap::new(), ranks);
    if let Some(verdict) = failure {
        job.fail(verdict);
    }
    job.finish()
}

/// Like [`run`], for a first job that is the singleton which started `mpiexec`.
pub fn adopt_parent() -> Result<u8> {
    let mut job = Job::new()?;
    job.server.add_job(&[App { ranks: 1, ..App::default() }], HashMap::new());
    job.ranks.push(Rank::parent()?);
    job.finish()
}

type Started = Vec<(Rank, [Source; 2])>;

impl Job {
    fn new() -> Result<Self> {
        let name = format!("keel_{}", std::process::id());
        Ok(Self {
            signals: Signals::catch()?,
            server: Server::new(name, super::spawn::universe_size()?),
            spawner: Spawner::new()?,
            ranks: Vec::new(),
            sources: Vec::new(),
            sink: Sink::new(),
            phase: Phase::Running,
            verdict: None,
            hung_up: Vec::new(),
            give_up_at: None,
            time_limit: None,
        })
    }

    /// Starts the next job's ranks, up to the first that fails. Only the first job is bound, since
    /// it takes all the cores.
    fn start(&self, apps: &[App], mut stdin: Stdio) -> (Started, Option<Verdict>) {
        let apps = apps.iter().flat_map(|app| std::iter::repeat_n(app, app.ranks as usize));
        let (job, size, mut started) = (self.server.jobs(), apps.clone().count(), Vec::new());
        let cpus = if job == 0 { super::binding::plan(size) } else { None };
        for (rank, app) in apps.enumerate() {
            let cpus = cpus.as_ref().map(|cpus| &*cpus[rank]);
            let place = Place { who: Who { job, rank }, size, cpus };
            match self.spawner.spawn(&place, app, std::mem::replace(&mut stdin, Stdio::null())) {
                Ok(rank) => started.push(rank),
                Err(cause) => return (started, Some(not_started(place.who, app, cause))),
            }
        }
        (started, None)
    }

    fn add(&mut self, apps: &[App], store: HashMap<String, String>, started: Started) {
        self.server.add_job(apps, store);
        for (rank, sources) in started {
            self.ranks.push(rank);
            self.sources.extend(sources);
        }
    }

    /// Starts all of a job or none of it. A failure is the caller's to handle.
    fn spawn(&mut self, spawn: Spawn) -> Result<()> {
        let size: u64 = spawn.programs.iter().map(|program| u64::from(program.ranks)).sum();
        if !(1..=RANKS_MAX.into()).contains(&size) {
            fail!(Spawn, "{size} processes are not allowed; give 1 to {RANKS_MAX}");
        }
        if !matches!(self.phase, Phase::Running) {
            fail!(Spawn, "the job is ending");
        }
        let apps = spawn.programs.iter().map(super::spawn::app).collect::<Result<Vec<_>>>()?;
        let (started, failure) = self.start(&apps, Stdio::null());
        if let Some(verdict) = failure {
            fail!(Spawn, "{}", verdict.message);
        }
        let store = spawn.store.into_iter().map(|(key, value)| (key, value.display().to_string()));
        self.add(&apps, store.collect(), started);
        Ok(())
    }

    fn finish(mut self) -> Result<u8> {
        while self.ranks.iter().any(Rank::is_running) {
            self.turn(self.time_limit)?;
            if let Some(limit) = self.time_limit.take_if(|limit| limit.has_passed()) {
                self.fail(Verdict::of_time_limit(limit.allowed()));
            }
        }
        let linger = Deadline::after(AFTER_LAST_RANK);
        while !self.sources.is_empty() && !linger.has_passed() {
            self.turn(Some(linger))?;
        }
        self.signal_all(Signal::SIGKILL);
        for source in std::mem::take(&mut self.sources) {
            source.finish(&mut self.sink);
        }
        // The last write can itself fail, and so change the verdict.
        self.flush()?;
        let Some(verdict) = self.verdict.take() else { return Ok(0) };
        self.sink.say(&verdict.message);
        self.flush()?;
        Ok(verdict.status)
    }

    fn flush(&mut self) -> Result<()> {
        self.write();
        while self.sink.poll_fd().is_some() && !self.give_up_at.is_some_and(|at| at.has_passed()) {
            self.turn(self.give_up_at)?;
        }
        Ok(())
    }

    /// Sleeps until something happens or is due, and deals with it.
    fn turn(&mut self, latest: Option<Deadline>) -> Result<()> {
        let sources = if self.sink.has_room() { &self.sources[..] } else { &[] };
        let (connected, mut fds): (Vec<_>, Vec<_>) = (0..)
            .zip(&self.ranks)
            .filter_map(|(id, rank)| Some((Process(id), rank.poll_fd()?)))
            .unzip();
        fds.extend(sources.iter().map(Source::poll_fd));
        fds.push(PollFd::new(self.signals.as_fd(), PollFlags::POLLIN));
        fds.extend(self.sink.poll_fd());
        let due = sources.iter().map(Source::prompt_due).chain([latest, self.alarm()]);
        base::fd::wait(&mut fds, due.flatten().min_by_key(Deadline::remaining))
            .cannot("wait for the ranks")?;

        let ready: Vec<_> = fds.iter().map(|fd| fd.any() != Some(false)).collect();
        let (requests, rest) = ready.split_at(connected.len());
        let (outputs, rest) = rest.split_at(sources.len());
        let mut outputs = outputs.iter();
        self.sources.retain_mut(|source| {
            outputs.next().is_none_or(|&readable| source.serve(readable, &mut self.sink))
        });
        for (&id, _) in connected.iter().zip(requests).filter(|(_, ready)| **ready) {
            self.serve(id);
        }
        while let Some(signal) = rest[0].then(|| self.signals.next()).flatten() {
            self.on_signal(signal);
        }
        self.write();
        self.check();
        Ok(())
    }

    fn serve(&mut self, id: Process) {
        let who = self.server.who(id);
        let was_connected = self.ranks[id.index()].poll_fd().is_some();
        for request in self.ranks[id.index()].requests() {
            match self.server.handle(id, &request) {
                Some(Action::Reply(line)) => self.ranks[id.index()].reply(&line),
                Some(Action::ReplyToAll(ids, line)) => {
                    self.ranks[ids].iter().for_each(|rank| rank.reply(line))
                }
                Some(Action::Wait) => {}
                Some(Action::Spawn(spawn)) => {
                    let reply = server::spawn_reply(self.spawn(spawn));
                    self.ranks[id.index()].reply(&reply);
                }
                Some(Action::Abort { status, message }) => {
                    self.on_abort(id, Verdict::of_abort(who, status, message));
                }
                None => {
                    let request = pmi::wire::excerpt(&request);
                    let what = format!("sent a PMI request that mpiexec does not know: {request}");
                    self.fail(Verdict::of_rank(who, &what));
                }
            }
        }
        let is_connected = self.ranks[id.index()].poll_fd().is_some();
        if was_connected && !is_connected && self.server.stage(id) == Stage::Joined {
            // No exit status will come from a parent, and it matters only to the ranks it leaves.
            if !self.ranks[id.index()].is_parent() {
                self.hung_up.push((id, Deadline::after(AFTER_HANGUP)));
            } else if self.ranks.iter().any(Rank::is_running) {
                self.fail(Verdict::of_rank(who, LEFT));
            }
        }
    }

    fn on_signal(&mut self, signal: Signal) {
        if signal == Signal::SIGCHLD {
            while let Some((pid, exit)) = rank::reap() {
                if let Some(index) = self.ranks.iter().position(|rank| rank.is(pid)) {
                    self.on_exit(Process(index as u32), exit);
                }
            }
            return;
        }
        if ENDING.contains(&signal) {
            self.give_up_at.get_or_insert(Deadline::after(AFTER_SIGNAL));
            if let Phase::Running = self.phase {
                self.verdict = Some(Verdict::of_signal(signal));
                self.phase = Phase::Ending { kill_at: self.give_up_at, suspects: Vec::new() };
            }
        }
        self.signal_all(signal);
        if signal == Signal::SIGTSTP {
            let _ = raise(Signal::SIGSTOP);
        }
    }

    fn on_abort(&mut self, id: Process, verdict: Verdict) {
        self.fail_sparing(verdict, Some(id));
        // It waits for this. SIGTERM would run its handlers, and an abort runs nothing.
        self.ranks[id.index()].signal(Signal::SIGKILL);
        if let Phase::Ending { suspects, .. } = &mut self.phase {
            suspects.retain(|&suspect| suspect != id);
        }
    }

    fn on_exit(&mut self, id: Process, exit: Exit) {
        self.ranks[id.index()].record(exit);
        // Its last request may be an abort, which explains the exit.
        self.serve(id);
        match (Verdict::of_exit(self.server.who(id), exit, self.server.stage(id)), &self.phase) {
            (Some(verdict), Phase::Running) if verdict.ends_the_job() => self.fail(verdict),
            (Some(verdict), Phase::Running) => verdict.contest(&mut self.verdict),
            (Some(verdict), Phase::Ending { suspects, .. }) if suspects.contains(&id) => {
                verdict.contest(&mut self.verdict);
            }
            _ => {}
        }
        self.server.note_exit(id);
    }

    fn write(&mut self) {
        if let Err(cause) = self.sink.write() {
            self.fail(Verdict::new(format!("cannot write the job's output: {cause}"), 1));
        }
    }

    /// When [`check`](Self::check) next has something to do.
    fn alarm(&self) -> Option<Deadline> {
        match self.phase {
            Phase::Running => self.hung_up.first().map(|&(_, due)| due),
            Phase::Ending { kill_at, .. } => kill_at,
        }
    }

    /// Looks for what no single event shows.
    fn check(&mut self) {
        let is_due = self.alarm().is_some_and(|due| due.has_passed());
        match (&mut self.phase, self.server.deserter()) {
            (Phase::Running, Some(id)) => {
                let what = "exited without calling MPI_Init, where other ranks wait for it";
                self.fail(Verdict::of_rank(self.server.who(id), what));
            }
            (Phase::Running, _) if is_due => {
                let id = self.hung_up[0].0;
                self.fail(Verdict::of_rank(self.server.who(id), LEFT));
            }
            (Phase::Ending { kill_at, .. }, _) if is_due => {
                *kill_at = None;
                self.signal_all(Signal::SIGKILL);
            }
            _ => {}
        }
    }

    fn fail(&mut self, verdict: Verdict) {
        self.fail_sparing(verdict, None);
    }

    /// Ends the job, unless it is ending already.
    fn fail_sparing(&mut self, verdict: Verdict, spared: Option<Process>) {
        if let Phase::Running = self.phase {
            let ranks = || (0..).map(Process).zip(&self.ranks);
            let suspects = ranks().filter(|(_, rank)| rank.is_dying()).map(|(id, _)| id).collect();
            for (_, rank) in ranks().filter(|&(id, _)| Some(id) != spared) {
                rank.signal(Signal::SIGTERM);
            }
            self.verdict = Some(verdict);
            self.phase = Phase::Ending { kill_at: Some(Deadline::after(AFTER_FAILURE)), suspects };
        }
    }

    fn signal_all(&self, signal: Signal) {
        self.ranks.iter().for_each(|rank| rank.signal(signal));
    }
}

/// The statuses are the shell's.
fn not_started(who: Who, app: &App, cause: io::Error) -> Verdict {
    let status = if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
    let action = format!("start {} as {who}", app.program.display());
    Verdict::new(Err::<(), _>(cause).cannot(action).unwrap_err().to_string(), status)
}
