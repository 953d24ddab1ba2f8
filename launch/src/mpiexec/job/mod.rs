//! The loop that runs a job, and with it those that it spawns.
//!
//! `survival` says how long the job outlives a failure, and `inquest` finds it stuck. Once it is
//! ending, only a rank that was already dying can still turn out to be the cause; whatever the others
//! do is a consequence, and is not reported.

mod birth;
mod inquest;
mod survival;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::time::Duration;

use base::{Deadline, OsContext, Process, Result, Settings};
use nix::sys::signal::{Signal, raise};

use self::birth::Birth;
use self::inquest::{Inquest, Purpose};
use self::survival::{Fate, Survival};
use super::args::{App, Options, Style};
use super::control::{Order, Report};
use super::fleet::Fleet;
use super::helper::AFTER_FINISH;
use super::output::Sink;
use super::pool::{HERE, Pool};
use super::server::{self, Action, Server, Stage};
use super::signals::{ENDING, Signals};
use super::stdin::Tap;
use super::verdict::{Exit, Verdict, Who};
use crate::office::Office;

/// From SIGTERM to SIGKILL after a failure, so that all are gone within two seconds.
const AFTER_FAILURE: Duration = Duration::from_secs(1);
/// From an ending signal that was passed on to SIGKILL.
const AFTER_SIGNAL: Duration = Duration::from_secs(3);
/// From SIGKILL to giving up the hosts that have not answered.
const AFTER_KILL: Duration = Duration::from_secs(5);
/// How long after its PMI socket closes a rank must have ended, unless it had finalized.
const AFTER_HANGUP: Duration = Duration::from_millis(500);

const LEFT: &str = "left the job without calling MPI_Finalize";

enum Phase {
    Running,
    /// Until the ranks are killed.
    Ending(Deadline),
    /// Until hosts that still have ranks are given up.
    Killed(Option<Deadline>),
}

pub struct Job {
    signals: Signals,
    server: Server,
    pool: Pool,
    fleet: Fleet,
    style: Style,
    /// The host of each rank that has not ended.
    running: BTreeMap<u32, usize>,
    /// Whether the first rank is the singleton that started `mpiexec`, whose exit cannot be seen.
    has_parent: bool,
    births: HashMap<usize, Birth>,
    sink: Sink,
    /// The bytes of each host's output that it has not been told were taken.
    unacknowledged: HashMap<usize, usize>,
    /// For a rank 0 on another host.
    tap: Option<(usize, Tap)>,
    /// The hosts whose last output is still to come.
    finishing: BTreeSet<usize>,
    phase: Phase,
    verdict: Option<Verdict>,
    survival: Survival,
    inquest: Inquest,
    office: Option<Office>,
    /// Ranks that closed their socket without finalizing, oldest first, and any fatal signal.
    hung_up: Vec<(Process, Deadline, Option<i32>)>,
    /// Set by an ending signal: when to stop waiting for a stalled reader of the output.
    give_up_at: Option<Deadline>,
    /// Whether a command that was to start a helper may never end.
    has_lost_hosts: bool,
}

impl Job {
    pub fn new(
        signals: Signals,
        pool: Pool,
        fleet: Fleet,
        options: &Options,
        settings: &Settings,
    ) -> Result<Self> {
        let (name, has_other_hosts) =
            (format!("keel_{}", std::process::id()), pool.names().len() > 1);
        let slots = if has_other_hosts {
            pool.slots()
        } else {
            base::cores::allowed().len().max(pool.slots())
        };
        Ok(Self {
            signals,
            server: Server::new(name, birth::universe_size(slots)?, has_other_hosts),
            pool,
            fleet,
            style: options.style.clone(),
            running: BTreeMap::new(),
            has_parent: false,
            births: HashMap::new(),
            sink: Sink::default(),
            unacknowledged: HashMap::new(),
            tap: None,
            finishing: BTreeSet::new(),
            phase: Phase::Running,
            verdict: None,
            survival: Survival::new(options.keeps_going, settings.grace),
            inquest: Inquest::new(settings.deadlock),
            office: Office::open(),
            hung_up: Vec::new(),
            give_up_at: None,
            has_lost_hosts: false,
        })
    }

    /// Returns the job's exit status. `time_limit` comes with what set it.
    pub fn run(mut self, apps: &[App], time_limit: Option<(Duration, &str)>) -> Result<u8> {
        self.start(apps, HashMap::new())?;
        if self.running[&0] != HERE {
            self.tap = Some((self.running[&0], Tap::new().cannot("take standard input")?));
        }
        self.finish(time_limit.map(|(allowed, source)| (Deadline::after(allowed), source)))
    }

    /// Like [`run`](Self::run), for a first job that is the singleton which started `mpiexec`.
    pub fn adopt_parent(mut self) -> Result<u8> {
        self.fleet.own.adopt_parent()?;
        self.server.add_job(&[(HERE, 0)], HashMap::new());
        self.running.insert(0, HERE);
        self.has_parent = true;
        self.finish(None)
    }

    fn finish(mut self, mut time_limit: Option<(Deadline, &str)>) -> Result<u8> {
        self.hear_all();
        while !self.running.is_empty() {
            self.turn(time_limit.map(|limit| limit.0))?;
            if let Some((limit, source)) = time_limit.take_if(|limit| limit.0.has_passed()) {
                self.survey(Purpose::TimeLimit(Verdict::of_time_limit(limit.allowed(), source)));
                self.check();
            }
        }
        self.close_trials();
        (self.office, self.inquest) = Default::default();
        self.finishing = self.fleet.linked().chain([HERE]).collect();
        self.fleet.send_to_all(&Order::Finish);
        self.hear_all();
        // The last write can itself fail, and so change the verdict.
        self.flush()?;
        let verdict = self.survival.take_verdict().or(self.verdict.take());
        verdict.iter().for_each(|verdict| self.sink.say(&verdict.message));
        self.flush()?;
        let deadline = Deadline::after(AFTER_FINISH);
        while self.fleet.own.has_calls() && !self.has_lost_hosts && !deadline.has_passed() {
            self.turn(Some(deadline))?;
        }
        Ok(verdict.map_or(self.survival.status(), |verdict| verdict.status))
    }

    fn flush(&mut self) -> Result<()> {
        self.write();
        while (self.sink.poll_fd().is_some() || !self.finishing.is_empty())
            && !self.give_up_at.is_some_and(|at| at.has_passed())
        {
            self.turn(self.give_up_at)?;
        }
        Ok(())
    }

    /// Sleeps until something happens or is due, and deals with it.
    fn turn(&mut self, latest: Option<Deadline>) -> Result<()> {
        self.fleet.flush();
        let tap = self.tap.as_ref().and_then(|(_, tap)| tap.poll_fd());
        let is_tapping = tap.is_some();
        let office = self.office.as_ref().filter(|_| !self.inquest.is_busy());
        let fds = self
            .fleet
            .poll_fds()
            .chain(office.map(Office::poll_fd))
            .chain(tap)
            .chain(self.sink.poll_fd());
        let is_running = matches!(self.phase, Phase::Running);
        let due = self.survival.due().filter(|_| is_running).chain(self.inquest.due());
        let due = due.chain(self.fleet.due()).chain(latest).chain(self.alarm());
        let mut ready = self.signals.wait(fds, due)?;

        self.fleet.serve(&mut ready);
        match office.filter(|_| ready.next() == Some(true)).map(Office::visitors) {
            Some(Ok(all)) => all.into_iter().for_each(|each| self.survey(Purpose::Status(each))),
            Some(Err(_)) => self.office = None,
            None => {}
        }
        if let Some((host, tap)) =
            self.tap.as_mut().filter(|_| is_tapping && ready.next() == Some(true))
        {
            self.fleet.send(*host, Order::Input(tap.read()));
        }
        self.hear_all();
        while let Some(signal) = self.signals.next() {
            self.on_signal(signal);
        }
        self.check();
        self.hear_all();
        self.write();
        Ok(())
    }

    fn hear_all(&mut self) {
        while let Some((host, report)) = self.fleet.next_report() {
            match report {
                Report::Started { job, failure } => self.on_started(host, job, failure),
                Report::Request(id, line) => self.on_request(Process(id), &line),
                Report::Word(id, word) => self.on_word(Process(id), word),
                Report::HungUp(id, signal) => self.on_hangup(Process(id), signal),
                Report::Exited { id, exit, is_suspect } => {
                    self.on_exit(Process(id), exit, is_suspect)
                }
                Report::Output(stream, bytes) => {
                    *self.unacknowledged.entry(host).or_default() += bytes.len();
                    self.sink.push(stream, bytes);
                }
                Report::WantsInput => self.tap.iter_mut().for_each(|(_, tap)| tap.open()),
                Report::Trouble(message) => self.on_trouble(host, message),
                Report::Finished => {
                    self.finishing.remove(&host);
                    self.fleet.hang_up(host);
                }
                Report::Arrived { .. } | Report::CallEnded(..) => {}
            }
        }
    }

    fn who(&self, id: Process) -> Who {
        let (job, rank, host) = self.server.locate(id);
        Who { job, rank, host: self.pool.names()[host].clone() }
    }

    fn reply(&mut self, id: Process, line: String) {
        self.order(id, |ids| Order::Reply(ids, line));
    }

    /// For one rank.
    fn order(&mut self, id: Process, order: impl FnOnce(Range<u32>) -> Order) {
        self.fleet.send(self.server.locate(id).2, order(id.0..id.0 + 1));
    }

    /// The rank waits to be killed. SIGTERM would run its handlers, and an abort runs nothing.
    fn abort(&mut self, id: Process, verdict: Verdict) {
        self.fail_sparing(self.open_accusation(id).unwrap_or(verdict), Some(id.0));
        self.order(id, Order::Kill);
    }

    fn on_request(&mut self, id: Process, request: &[u8]) {
        if self.server.is_cancelled(id) {
            return;
        }
        match self.server.handle(id, request) {
            Some(Action::Reply(line)) => self.reply(id, line),
            Some(Action::ReplyToAll(ids, line)) => {
                self.fleet.send_to_all(&Order::Reply(ids, line.into()))
            }
            Some(Action::Wait) => {}
            Some(Action::Spawn(spawn)) => {
                if let Err(cause) = self.spawn(id, spawn) {
                    self.reply(id, server::spawn_reply(Some(cause.message())));
                }
            }
            Some(Action::Abort { status, message }) => {
                self.abort(id, Verdict::of_abort(&self.who(id), status, message));
            }
            None => {
                let request = pmi::wire::excerpt(request);
                let what = format!("sent a PMI request that mpiexec does not know: {request}");
                self.fail(Verdict::of_rank(&self.who(id), &what));
            }
        }
    }

    fn on_hangup(&mut self, id: Process, signal: Option<i32>) {
        let is_early = self.server.stage(id) == Stage::Joined && !self.server.is_cancelled(id);
        if !is_early {
            self.note_departure(id);
        }
        if self.has_parent && id.0 == 0 {
            // No exit status will come from a parent, and it matters only to the ranks it leaves.
            self.running.remove(&0);
            if is_early && !self.running.is_empty() {
                self.fail(Verdict::of_rank(&self.who(id), LEFT));
            }
        } else if is_early && self.running.contains_key(&id.0) {
            self.hung_up.push((id, Deadline::after(AFTER_HANGUP), signal));
        }
    }

    fn on_exit(&mut self, id: Process, exit: Exit, is_suspect: bool) {
        let Some(host) = self.running.remove(&id.0) else { return };
        let verdict = Verdict::of_exit(&self.who(id), exit, self.server.stage(id));
        match verdict.filter(|_| is_suspect && !self.server.is_cancelled(id)) {
            Some(verdict) if verdict.ends_the_job() && matches!(exit, Exit::Code(_)) => {
                self.follow(id, verdict);
            }
            Some(verdict) if verdict.ends_the_job() => self.lose(&[id], verdict),
            Some(verdict) if self.survival.fate(id) != Some(Fate::Failed) => {
                verdict.contest(&mut self.verdict);
            }
            _ => self.note_departure(id),
        }
        self.hung_up.retain(|each| each.0 != id);
        self.pool.release(host);
        self.server.note_exit(id);
    }

    /// A host that only spawned ranks were waiting for fails their spawn, and not the job.
    fn on_trouble(&mut self, host: usize, message: String) {
        let births = self.births.iter().filter(|(_, birth)| birth.hosts.contains(&host));
        for job in Vec::from_iter(births.map(|(&job, _)| job)) {
            self.end_birth(job, Some(message.clone()));
        }
        let mut ids = self.ranks_on(host);
        ids.retain(|&id| !self.server.is_cancelled(id));
        if !ids.is_empty() {
            match self.phase {
                // A helper that is told to end speaks for a scheduler that ends the job.
                Phase::Running if !self.fleet.is_gone(host) => self.fail(Verdict::of_host(message)),
                _ => self.lose(&ids, Verdict::of_host(message)),
            }
        }
        if self.fleet.is_gone(host) {
            self.forget(host);
        }
    }

    fn ranks_on(&self, host: usize) -> Vec<Process> {
        self.running.iter().filter(|(_, at)| **at == host).map(|(&id, _)| Process(id)).collect()
    }

    /// Nothing more will be heard of it.
    fn forget(&mut self, host: usize) {
        self.has_lost_hosts = true;
        self.finishing.remove(&host);
        for id in self.ranks_on(host) {
            self.on_exit(id, Exit::Code(0), false);
        }
    }

    fn on_signal(&mut self, signal: Signal) {
        if signal == Signal::SIGCHLD {
            return self.fleet.own.reap();
        }
        if ENDING.contains(&signal) {
            let at = *self.give_up_at.get_or_insert(Deadline::after(AFTER_SIGNAL));
            if let Phase::Running = self.phase {
                self.end(Verdict::of_signal(signal), &Order::Absolve, at);
            }
        }
        self.fleet.send_to_all(&Order::Signal(signal as i32));
        if signal == Signal::SIGTSTP {
            self.fleet.flush();
            let _ = raise(Signal::SIGSTOP);
        }
    }

    fn write(&mut self) {
        let outcome = self.sink.write();
        while let Some(stream) = self.sink.newly_closed() {
            self.fleet.send_to_all(&Order::Close(stream));
        }
        if let Err(cause) = outcome {
            self.fail(Verdict::new(format!("cannot write the job's output: {cause}"), 1));
        }
        if self.sink.has_room() {
            self.unacknowledged
                .drain()
                .for_each(|(host, bytes)| self.fleet.send(host, Order::Shown(bytes)));
        }
    }

    /// When [`check`](Self::check) next has something to do.
    fn alarm(&self) -> Option<Deadline> {
        match self.phase {
            Phase::Running => self.hung_up.first().map(|&(_, due, _)| due),
            Phase::Ending(due) => Some(due),
            Phase::Killed(due) => due,
        }
    }

    /// Looks for what no single event shows.
    fn check(&mut self) {
        if let Phase::Running = self.phase {
            self.check_survival();
        }
        self.check_inquest();
        let is_due = self.alarm().is_some_and(|due| due.has_passed());
        match (&self.phase, self.server.deserter()) {
            (Phase::Running, Some(id)) => {
                let what = "exited without calling MPI_Init, where other ranks wait for it";
                self.fail(Verdict::of_rank(&self.who(id), what));
            }
            (Phase::Running, _) if is_due => {
                let (id, _, signal) = self.hung_up.remove(0);
                let who = self.who(id);
                let killed =
                    signal.and_then(|it| Verdict::of_exit(&who, Exit::Signal(it), Stage::Joined));
                self.lose(&[id], killed.unwrap_or_else(|| Verdict::of_rank(&who, LEFT)));
            }
            (Phase::Ending(_), _) if is_due => {
                self.phase = Phase::Killed(Some(Deadline::after(AFTER_KILL)));
                self.fleet.send_to_all(&Order::Signal(Signal::SIGKILL as i32));
            }
            (Phase::Killed(_), _) if is_due => {
                self.phase = Phase::Killed(None);
                let silent =
                    self.running.values().chain(&self.finishing).filter(|&&host| host != HERE);
                for host in BTreeSet::from_iter(silent.copied()) {
                    self.fleet.hang_up(host);
                    self.forget(host);
                }
            }
            _ => {}
        }
    }

    fn fail(&mut self, verdict: Verdict) {
        self.fail_sparing(verdict, None);
    }

    /// Ends the job, unless it is ending already.
    fn fail_sparing(&mut self, verdict: Verdict, spared: Option<u32>) {
        if let Phase::Running = self.phase {
            self.end(verdict, &Order::End { spared }, Deadline::after(AFTER_FAILURE));
        }
    }

    fn end(&mut self, verdict: Verdict, order: &Order, kill_at: Deadline) {
        let verdict = self.survival.take_verdict().unwrap_or(verdict);
        (self.verdict, self.phase) = (Some(verdict), Phase::Ending(kill_at));
        self.fleet.abandon_awaited().into_iter().for_each(|host| self.forget(host));
        self.fleet.send_to_all(order);
    }
}
