//! All of a job's hosts, as `mpiexec` sees them: orders go out, and reports come in.
//!
//! Another host gets its helper when it is first given ranks, and orders wait until that arrives.
//! Helpers may start each other, but each has a link of its own to `mpiexec`.

use std::collections::VecDeque;
use std::os::fd::AsFd;

use base::settings::Agent;
use base::{Deadline, OsContext, Result, Settings};
use btl_tcp::Reception;
use nix::poll::{PollFd, PollFlags};

use super::agent::Caller;
use super::control::{Order, Report};
use super::host::Host;
use super::link::{Link, Side};
use super::pool::HERE;

enum State {
    Unused,
    /// With its orders so far. It is due once its call has been made.
    Awaited(Vec<Order>, Option<Deadline>),
    Linked(Box<Link>),
    Gone,
}

/// What is open only in a job that uses other hosts.
struct Lobby {
    reception: Reception,
    due: Option<Deadline>,
    caller: Caller,
    /// They have proved themselves, but not yet said which host they are on.
    newcomers: Vec<Link>,
}

pub struct Fleet {
    pub own: Host,
    names: Vec<String>,
    /// By the hosts' numbers. That of this one stays unused.
    states: Vec<State>,
    lobby: Option<Lobby>,
    settings: Settings,
    scheduler: Option<Agent>,
    /// How many ids have been given to ranks.
    ids: u32,
    reports: VecDeque<(usize, Report)>,
}

impl Fleet {
    pub fn new(names: &[String], settings: Settings, scheduler: Option<Agent>) -> Result<Self> {
        Ok(Self {
            own: Host::new(true)?,
            names: names.to_vec(),
            states: names.iter().map(|_| State::Unused).collect(),
            lobby: None,
            settings,
            scheduler,
            ids: 0,
            reports: VecDeque::new(),
        })
    }

    /// Starts helpers on those of `hosts` that have none.
    pub fn engage(&mut self, hosts: impl Iterator<Item = usize>) -> Result<()> {
        let is_new = |&host: &usize| host != HERE && matches!(self.states[host], State::Unused);
        let new = Vec::from_iter(hosts.filter(is_new).map(|host| (host, &*self.names[host])));
        if new.is_empty() {
            return Ok(());
        }
        let lobby = match &mut self.lobby {
            Some(lobby) => lobby,
            absent => {
                let reception = Reception::open(self.settings.timeout)?;
                let ticket = super::helper::ticket(self.settings.timeout, &reception.name());
                let caller = Caller::new(&self.settings, self.scheduler, ticket)?;
                absent.insert(Lobby { reception, due: None, caller, newcomers: Vec::new() })
            }
        };
        let calls = lobby.caller.plan(&new)?;
        let directory = std::env::current_dir().cannot("find the working directory")?;
        let settle = Order::Settle { environment: std::env::vars_os().collect(), directory };
        new.iter()
            .for_each(|&(host, _)| self.states[host] = State::Awaited(vec![settle.clone()], None));
        calls.into_iter().for_each(|(by, call)| self.send(by.unwrap_or(HERE), Order::Call(call)));
        Ok(())
    }

    pub fn send(&mut self, host: usize, order: Order) {
        if let Order::Start(batch) = &order {
            self.ids = self.ids.max(batch.first_id + batch.size as u32);
        }
        let is_sent = host == HERE || matches!(self.states[host], State::Linked(_));
        if let (Order::Call(call), true) = (&order, is_sent) {
            for &called in &call.hosts {
                if let State::Awaited(_, due) = &mut self.states[called] {
                    *due = Some(Deadline::after(self.settings.timeout));
                }
            }
        }
        match &mut self.states[host] {
            _ if host == HERE => self.own.obey(order),
            State::Awaited(orders, _) => orders.push(order),
            State::Linked(link) => link.post(&order),
            State::Unused | State::Gone => {}
        }
    }

    pub fn send_to_all(&mut self, order: &Order) {
        (0..self.states.len()).for_each(|host| self.send(host, order.clone()));
    }

    /// Gives up the hosts whose helpers have not arrived, and returns them.
    pub fn abandon_awaited(&mut self) -> Vec<usize> {
        let awaited = Vec::from_iter((0..self.states.len()).filter(|&host| self.is_awaited(host)));
        awaited.iter().for_each(|&host| self.states[host] = State::Gone);
        awaited
    }

    fn is_awaited(&self, host: usize) -> bool {
        matches!(self.states[host], State::Awaited(..))
    }

    pub fn linked(&self) -> impl Iterator<Item = usize> {
        (0..self.states.len()).filter(|&host| matches!(self.states[host], State::Linked(_)))
    }

    /// Whether it is about to be given up, unless it answers soon.
    pub fn is_in_doubt(&self, host: usize) -> bool {
        matches!(&self.states[host], State::Linked(link) if link.is_in_doubt())
    }

    pub fn is_gone(&self, host: usize) -> bool {
        matches!(self.states[host], State::Gone)
    }

    /// Its helper then kills what is left there, and ends.
    pub fn hang_up(&mut self, host: usize) {
        if host != HERE {
            self.states[host] = State::Gone;
        }
    }

    /// With the number of its host. A host that is lost says so by [`Report::Trouble`].
    pub fn next_report(&mut self) -> Option<(usize, Report)> {
        loop {
            let own = self.own.next_report().map(|report| (HERE, report));
            match own.or_else(|| self.reports.pop_front())? {
                (_, Report::CallEnded(hosts, cause)) => {
                    for host in
                        Vec::from_iter(hosts.into_iter().filter(|&host| self.is_awaited(host)))
                    {
                        self.lose(
                            host,
                            format!("cannot start ranks on {}: {cause}", self.names[host]),
                        );
                    }
                }
                other => return Some(other),
            }
        }
    }

    fn lose(&mut self, host: usize, message: String) {
        self.reports.push_back((host, Report::Trouble(message)));
        let State::Awaited(orders, _) = std::mem::replace(&mut self.states[host], State::Gone)
        else {
            return;
        };
        // The hosts that it was to start cannot arrive either.
        for order in orders {
            let Order::Call(call) = order else { continue };
            for called in call.hosts {
                let (name, by) = (&self.names[called], &self.names[host]);
                self.lose(
                    called,
                    format!("cannot start ranks on {name}, since {by} was to call it"),
                );
            }
        }
    }

    pub fn flush(&mut self) {
        for state in &mut self.states {
            if let State::Linked(link) = state {
                link.flush();
            }
        }
    }

    pub fn poll_fds(&self) -> impl Iterator<Item = PollFd<'_>> {
        let links = self.states.iter().filter_map(|state| match state {
            State::Linked(link) => Some(link.poll_fd()),
            _ => None,
        });
        let lobby = self.lobby.iter().flat_map(|lobby| {
            let reception = PollFd::new(lobby.reception.as_fd(), PollFlags::POLLIN);
            lobby.newcomers.iter().map(Link::poll_fd).chain([reception])
        });
        self.own.poll_fds().chain(links).chain(lobby)
    }

    pub fn due(&self) -> impl Iterator<Item = Deadline> {
        let others = self.states.iter().filter_map(|state| match state {
            State::Awaited(_, due) => *due,
            State::Linked(link) => link.due(),
            _ => None,
        });
        self.own.due().chain(others).chain(self.lobby.as_ref().and_then(|lobby| lobby.due))
    }

    /// Takes a flag for each of [`poll_fds`](Self::poll_fds), with nothing sent in between.
    pub fn serve(&mut self, ready: &mut impl Iterator<Item = bool>) {
        self.own.serve(ready);
        for host in 0..self.states.len() {
            let name = &self.names[host];
            let cause = match &mut self.states[host] {
                State::Linked(link) => match link.receive(ready.next() == Some(true)) {
                    Ok(reports) => {
                        self.hear(host, reports);
                        continue;
                    }
                    Err(cause) => format!("lost mpiexec's helper on {name}: {cause}"),
                },
                State::Awaited(_, Some(due)) if due.has_passed() => format!(
                    "cannot start ranks on {name}: nothing was heard from it in {:?} (KEEL_TIMEOUT)",
                    due.allowed()
                ),
                _ => continue,
            };
            self.lose(host, cause);
        }
        if let Some(mut lobby) = self.lobby.take() {
            self.serve_lobby(&mut lobby, ready);
            self.lobby = Some(lobby);
        }
    }

    fn hear(&mut self, host: usize, reports: impl IntoIterator<Item = Report>) {
        for report in reports {
            if !report.is_sound(self.names.len(), self.ids) {
                let name = &self.names[host];
                return self
                    .lose(host, format!("mpiexec's helper on {name} made a senseless report"));
            }
            let report = match report {
                Report::Trouble(cause) => Report::Trouble(format!(
                    "mpiexec's helper on {} ends the job: {cause}",
                    self.names[host]
                )),
                other => other,
            };
            self.reports.push_back((host, report));
        }
    }

    fn serve_lobby(&mut self, lobby: &mut Lobby, ready: &mut impl Iterator<Item = bool>) {
        for mut link in std::mem::take(&mut lobby.newcomers) {
            let reports = link.receive(ready.next() == Some(true));
            match reports.as_deref() {
                Ok([]) => lobby.newcomers.push(link),
                Ok([Report::Arrived { host, version }, ..]) => self.admit(link, host, version),
                // Its call ends too, and tells why.
                _ => {}
            }
        }
        if ready.next() == Some(true) || lobby.due.is_some_and(|due| due.has_passed()) {
            let sessions;
            (sessions, lobby.due) = lobby.reception.run();
            let link = |session| Link::new(session, Side::Launcher, self.settings.timeout);
            lobby.newcomers.extend(sessions.into_iter().map(link));
        }
        if !(0..self.states.len()).any(|host| self.is_awaited(host)) {
            lobby.caller.rest();
        }
    }

    fn admit(&mut self, link: Link, name: &str, version: &str) {
        let is_it =
            |&host: &usize| self.is_awaited(host) && self.names[host].eq_ignore_ascii_case(name);
        let Some(host) = (0..self.states.len()).find(is_it) else { return };
        if version != base::VERSION {
            let ours = base::VERSION;
            return self.lose(host, format!("{name} has Keel {version}, and this host has {ours}"));
        }
        let linked = State::Linked(Box::new(link));
        if let State::Awaited(orders, _) = std::mem::replace(&mut self.states[host], linked) {
            orders.into_iter().for_each(|order| self.send(host, order));
        }
    }
}
