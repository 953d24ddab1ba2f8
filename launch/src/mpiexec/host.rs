//! One host's processes: it obeys orders, and reports what becomes of them.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::process::Stdio;
use std::time::Duration;

use base::{Deadline, OsContext, Result};
use nix::poll::PollFd;
use nix::sys::signal::Signal;

use super::args::App;
use super::call::Running;
use super::control::{Batch, Order, Report};
use super::line::Ending;
use super::output::{Source, Stream};
use super::rank::{self, Rank};
use super::starter::{Place, Starter};
use super::stdin::Feed;
use super::verdict::{Exit, Verdict, Who};

/// How long the ranks' children, such as a `tee`, may write on after the last rank has ended.
/// Time spent waiting for the job's reader is not counted.
const AFTER_LAST_RANK: Duration = Duration::from_millis(500);
/// With more output than this not yet shown, the ranks' pipes are left to fill.
const WINDOW_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
enum Linger {
    Running(Deadline),
    /// With what is left.
    Held(Duration),
}

pub struct Host {
    starter: Starter,
    /// Whether it is the one that `mpiexec` runs on.
    is_own: bool,
    ranks: BTreeMap<u32, Rank>,
    sources: Vec<Source>,
    /// One read into this empties a pipe of the largest size that a rank can ask for.
    buffer: Vec<u8>,
    unshown_bytes: usize,
    closed: Vec<Stream>,
    feed: Option<Feed>,
    calls: Vec<Running>,
    /// Once the job is ending: the ranks that were dying already.
    suspects: Option<Vec<u32>>,
    linger: Option<Linger>,
    reports: VecDeque<Report>,
}

impl Host {
    pub fn new(is_own: bool) -> Result<Self> {
        Ok(Self {
            starter: Starter::new()?,
            is_own,
            ranks: BTreeMap::new(),
            sources: Vec::new(),
            buffer: vec![0; 1 << 20],
            unshown_bytes: 0,
            closed: Vec::new(),
            feed: None,
            calls: Vec::new(),
            suspects: None,
            linger: None,
            reports: VecDeque::new(),
        })
    }

    /// The singleton that started `mpiexec` becomes the first rank.
    pub fn adopt_parent(&mut self) -> Result<()> {
        self.ranks.insert(0, Rank::parent()?);
        Ok(())
    }

    pub fn next_report(&mut self) -> Option<Report> {
        self.reports.pop_front()
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    pub fn obey(&mut self, order: Order) {
        match order {
            Order::Settle { .. } => {}
            Order::Call(call) => match Running::start(call) {
                Ok(running) => self.calls.push(running),
                Err(report) => self.reports.push_back(report),
            },
            Order::Start(batch) => self.start(&batch),
            Order::Reply(ids, line) => {
                self.ranks.range(ids).for_each(|(_, rank)| rank.reply(&line))
            }
            Order::Bid(ids, bidding) => {
                let lines = self.ranks.range_mut(ids).filter_map(|(_, rank)| rank.line.as_mut());
                lines.for_each(|line| line.bid(&bidding));
            }
            Order::Terminate(ids) => {
                self.ranks.range(ids).for_each(|(_, rank)| rank.signal(Signal::SIGTERM));
            }
            Order::Signal(number) => {
                Signal::try_from(number).into_iter().for_each(|it| self.signal_all(it))
            }
            Order::End { spared } => {
                let dying = self.ranks.iter().filter(|(_, rank)| rank.is_dying());
                self.suspects = Some(dying.map(|(&id, _)| id).collect());
                let others = self.ranks.iter().filter(|(id, _)| Some(**id) != spared);
                others.for_each(|(_, rank)| rank.signal(Signal::SIGTERM));
            }
            Order::Absolve => self.suspects = Some(Vec::new()),
            Order::Kill(ids) => {
                self.suspects.iter_mut().for_each(|all| all.retain(|id| !ids.contains(id)));
                self.ranks.range(ids).for_each(|(_, rank)| rank.signal(Signal::SIGKILL));
            }
            Order::Input(bytes) => self.feed = self.feed.take().and_then(|feed| feed.given(bytes)),
            Order::Shown(bytes) => {
                self.unshown_bytes = self.unshown_bytes.saturating_sub(bytes);
                self.finish_if_due();
            }
            Order::Close(stream) => self.closed.push(stream),
            Order::Finish => {
                self.linger = Some(Linger::Held(AFTER_LAST_RANK));
                self.finish_if_due();
            }
        }
    }

    /// Up to the first that fails. Only the first job is bound, since it takes all the cores.
    fn start(&mut self, batch: &Batch) {
        let cpus = if batch.job == 0 { batch.style.policy.plan(batch.ranks.len()) } else { None };
        let (mut failure, mut unstarted) = (None, Vec::new());
        for (local_rank, &(rank, appnum)) in batch.ranks.iter().enumerate() {
            let (id, app) = (batch.first_id + rank as u32, &batch.apps[appnum]);
            let who = Who { job: batch.job, rank, host: batch.host.clone() };
            let place =
                Place { batch, rank, local_rank, cpus: cpus.as_ref().map(|all| &*all[local_rank]) };
            if failure.is_none() {
                match self.stdin_for(id).and_then(|stdin| self.starter.start(&place, app, stdin)) {
                    Ok((rank, sources)) => {
                        self.ranks.insert(id, rank);
                        self.sources.extend(sources);
                    }
                    Err(cause) => failure = Some(not_started(&who, app, cause)),
                }
            }
            if failure.is_some() {
                unstarted.push(Report::Exited { id, exit: Exit::Code(0), is_suspect: false });
            } else if batch.style.reports_bindings {
                let binding =
                    place.cpus.map_or("not bound".to_owned(), |it| format!("bound to CPUs {it:?}"));
                self.show(Stream::Err, format!("keel: {who} is {binding}\n").into_bytes());
            }
        }
        self.reports.push_back(Report::Started { job: batch.job, failure });
        self.reports.extend(unstarted);
    }

    fn stdin_for(&mut self, id: u32) -> io::Result<Stdio> {
        if id != 0 {
            return Ok(Stdio::null());
        }
        if self.is_own {
            return Ok(super::stdin::own()?.into());
        }
        let (feed, stdin) = Feed::new()?;
        self.feed = Some(feed);
        self.reports.push_back(Report::WantsInput);
        Ok(stdin)
    }

    pub fn show(&mut self, stream: Stream, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            self.unshown_bytes += bytes.len();
            self.reports.push_back(Report::Output(stream, bytes));
        }
    }

    fn signal_all(&self, signal: Signal) {
        self.ranks.values().for_each(|rank| rank.signal(signal));
    }

    fn watched_sources(&self) -> &[Source] {
        if self.unshown_bytes < WINDOW_BYTES { &self.sources } else { &[] }
    }

    pub fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        (self.watched_sources().iter().map(Source::poll_fd))
            .chain(self.ranks.values().flat_map(Rank::poll_fds))
            .chain(self.calls.iter().filter_map(Running::poll_fd))
            .chain(self.feed.as_ref().and_then(Feed::poll_fd))
    }

    /// When [`serve`](Self::serve) has work even if nothing is ready.
    pub fn due(&self) -> impl Iterator<Item = Deadline> {
        let end = if let Some(Linger::Running(end)) = self.linger { Some(end) } else { None };
        self.watched_sources().iter().filter_map(Source::prompt_due).chain(end)
    }

    /// Takes a flag for each of [`poll_fds`](Self::poll_fds), with no order obeyed in between.
    pub fn serve(&mut self, ready: &mut impl Iterator<Item = bool>) {
        let mut is_ready = || ready.next().expect("a flag for each descriptor");
        let watched = self.watched_sources().len();
        for (at, mut source) in std::mem::take(&mut self.sources).into_iter().enumerate() {
            let (bytes, is_open) = if at < watched {
                source.serve(is_ready(), &mut self.buffer)
            } else {
                (Vec::new(), true)
            };
            self.show(source.stream, bytes);
            // When nobody reads the job's output, closing the pipe tells the rank as a pipeline would.
            if is_open && !self.closed.contains(&source.stream) {
                self.sources.push(source);
            }
        }
        for (&id, rank) in &mut self.ranks {
            if rank.poll_fds().fold(false, |any, _| is_ready() | any) {
                hear(id, rank, &mut self.reports);
            }
        }
        self.calls
            .iter_mut()
            .filter(|call| call.poll_fd().is_some() && is_ready())
            .for_each(Running::read);
        if self.feed.as_ref().and_then(Feed::poll_fd).is_some() && is_ready() {
            self.feed = self.feed.take().and_then(Feed::write);
            self.reports
                .extend(self.feed.as_ref().filter(|it| it.is_hungry()).map(|_| Report::WantsInput));
        }
        self.finish_if_due();
    }

    /// For `SIGCHLD`.
    pub fn reap(&mut self) {
        while let Some((pid, exit)) = rank::reap() {
            if let Some((&id, rank)) = self.ranks.iter_mut().find(|(_, rank)| rank.is(pid)) {
                rank.record(exit);
                // Its last request may be an abort, which explains the exit.
                // A read ends where a line comes, so there may be two.
                (0..2).for_each(|_| hear(id, rank, &mut self.reports));
                let is_suspect = self.suspects.as_ref().is_none_or(|all| all.contains(&id));
                self.reports.push_back(Report::Exited { id, exit, is_suspect });
            } else if let Some(at) = self.calls.iter().position(|call| call.is(pid)) {
                self.reports.push_back(self.calls.swap_remove(at).end(exit));
            }
        }
    }

    fn finish_if_due(&mut self) {
        let left = match self.linger.take() {
            Some(Linger::Running(end)) => end.remaining(),
            Some(Linger::Held(left)) => left,
            None => return,
        };
        if !left.is_zero() && !self.sources.is_empty() {
            // A job that has failed does not wait for its reader.
            let is_held = self.watched_sources().is_empty() && self.suspects.is_none();
            let running = Linger::Running(Deadline::after(left));
            self.linger = Some(if is_held { Linger::Held(left) } else { running });
        } else {
            self.signal_all(Signal::SIGKILL);
            for source in std::mem::take(&mut self.sources) {
                let (stream, rest) = (source.stream, source.finish(&mut self.buffer));
                self.show(stream, rest);
            }
            self.reports.push_back(Report::Finished);
        }
    }
}

fn hear(id: u32, rank: &mut Rank, reports: &mut VecDeque<Report>) {
    let had_hung_up = rank.has_hung_up();
    let (requests, new_line) = rank.requests();
    // What was said on the line before a request is heard before it.
    for mut line in [rank.line.take(), new_line].into_iter().flatten() {
        match line.serve(|word| reports.push_back(Report::Word(id, word))) {
            None => rank.line = Some(line),
            Some(Ending::HungUp) => reports.push_back(Report::HungUp(id, rank.fatal_signal())),
            Some(Ending::Bye) => {}
        }
    }
    reports.extend(requests.into_iter().map(|line| Report::Request(id, line)));
    reports.extend(
        (rank.has_hung_up() && !had_hung_up).then(|| Report::HungUp(id, rank.fatal_signal())),
    );
}

fn not_started(who: &Who, app: &App, cause: io::Error) -> Verdict {
    let status = crate::status_of_failed_start(&cause);
    let action = match app.directory.as_ref().filter(|folder| !folder.is_dir()) {
        Some(folder) => format!("enter {} for {who}", folder.display()),
        None => format!("start {} as {who}", app.program.display()),
    };
    Verdict::new(Err::<(), _>(cause).cannot(action).unwrap_err().to_string(), status)
}
