//! Spawning: the launcher starts a new job, which then calls a port that its parents have opened.

use std::ffi::OsString;
use std::sync::{Arc, OnceLock, Weak};

use base::{Class, Error, Process, Rank, Result, error, fail};
use btl_tcp::Port;
use pmi::spawn::{PARENT_DIRECTORY, PARENT_PORT, Program, Spawn};

use super::port;
use crate::comm::ContextId;
use crate::errhandler::Slot;
use crate::lifecycle::facts;
use crate::{Comm, Communicator, Group, Hints, Object, Peer, Shared, collective, job};

static PARENTS: OnceLock<Weak<Comm>> = OnceLock::new();

pub struct Command {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub most_ranks: u32,
    pub hints: Hints,
}

/// Of one command: how many processes were asked for, and how many of them run.
#[derive(Clone, Copy, Debug)]
pub struct Attendance {
    pub asked: usize,
    pub started: usize,
}

impl Command {
    fn for_launcher(&self) -> Result<Program> {
        let ranks = self
            .hints
            .get("soft")
            .map_or(Ok(self.most_ranks), |soft| most_allowed(soft, self.most_ranks))?;
        let given = ["host", "path", "env"].into_iter();
        let given = given.filter_map(|key| Some((key.to_owned(), self.hints.get(key)?.into())));
        // Other launchers know no parent's directory, so `wdir` is complete without it.
        let here = std::env::current_dir().unwrap_or_else(|_| ".".into());
        let wdir = self.hints.get("wdir").map_or(here.clone(), |wdir| here.join(wdir));
        let folders = [("wdir", wdir), (PARENT_DIRECTORY, here)];
        let info =
            given.chain(folders.map(|(key, folder)| (key.to_owned(), folder.into()))).collect();
        Ok(Program {
            ranks,
            command: self.program.clone(),
            arguments: self.arguments.clone(),
            info,
        })
    }
}

/// The largest number up to `most` in `soft`, a list of `a`, `a:b` and `a:b:stride`. Ranks may
/// outnumber cores, so nothing calls for fewer.
fn most_allowed(soft: &str, most: u32) -> Result<u32> {
    let best = |range: &str| {
        let numbers = range.split(':').map(|text| text.trim().parse::<i32>().ok().map(i64::from));
        let (first, last, stride) = match numbers.collect::<Option<Vec<_>>>()?[..] {
            [only] => (only, only, 1),
            [first, last] => (first, last, 1),
            [first, last, stride] if stride != 0 => (first, last, stride),
            _ => return None,
        };
        let (low, high) = if stride > 0 { (first, last) } else { (last, first) };
        let top = high.min(most.into());
        let best = top - (top - first).rem_euclid(stride);
        Some(u32::try_from(best).ok().filter(|_| best >= low))
    };
    let Some(candidates) = soft.split(',').map(best).collect::<Option<Vec<_>>>() else {
        fail!(InfoValue, "soft={soft} is not a list of numbers and of ranges such as 2:8:2");
    };
    let best = candidates.into_iter().flatten().max();
    best.ok_or_else(|| error!(Spawn, "soft={soft} allows no number of processes up to {most}"))
}

impl Communicator {
    /// `MPI_Comm_spawn_multiple`. Only the root calls `commands`. Unless that fails, every rank
    /// calls `report`, whatever the outcome.
    pub fn spawn(
        &self,
        root: Peer,
        commands: impl FnOnce() -> Result<Vec<Command>>,
        report: impl FnOnce(&[Attendance]),
    ) -> Result<Self> {
        let (root, mut programs) = (self.check_meeting(root)?, Ok(Vec::new()));
        let counts = collective::share_outcome(self, root, || {
            let commands = commands()?;
            programs = commands.iter().map(Command::for_launcher).collect::<Result<Vec<_>>>();
            let ranks = |at: usize| programs.as_ref().map_or(0, |programs| programs[at].ranks);
            let counts = commands.iter().enumerate().map(|(at, each)| [each.most_ranks, ranks(at)]);
            Ok(counts.flatten().map(i64::from).collect())
        })?;
        let children = self.meet(root, |offer| start(programs?, offer));
        let attendance = |&[asked, started]: &[i64; 2]| Attendance {
            asked: asked as usize,
            started: if children.is_ok() { started as usize } else { 0 },
        };
        report(&counts.as_chunks().0.iter().map(attendance).collect::<Vec<_>>());
        children
    }
}

fn start(programs: Vec<Program>, offer: &[i64]) -> Result<Vec<i64>> {
    let (doors, settings) = (job::doors()?, &facts().settings);
    let port = doors.open_port();
    let spawn = Spawn { programs, store: vec![(PARENT_PORT.to_owned(), port.name().into())] };
    let started = facts().launcher.lock().spawn(&spawn, settings);
    let allowed = settings.start_timeout;
    let answer = started.and_then(|()| port::answer(&port, offer, allowed));
    doors.close_port(&port)?;
    answer.map_err(|error| Error::new(Class::Spawn, error))?.ok_or_else(|| {
        error!(Spawn, "the new processes did not call MPI_Init in {allowed:?} (KEEL_START_TIMEOUT)")
    })
}

/// In a spawned job, every rank's side of the parents' call.
pub fn meet_parents() -> Result<()> {
    let facts = facts();
    if !facts.launcher.lock().is_spawned() {
        return Ok(());
    }
    let id = ContextId::from_bits(facts.id).derive(u64::MAX - 1);
    let all = Group::consecutive(Process(0), facts.size);
    let parents =
        Communicator::new(id, all, Rank(facts.me.0), Slot::default()).meet(Rank(0), |offer| {
            let name = facts.launcher.lock().parent_port()?.unwrap_or_default();
            port::call(&Port::parse(&name)?, offer, facts.settings.timeout)
        });
    let parents =
        Object::new(parents.map_err(|error| error.context("cannot meet the parent job"))?)?;
    *parents.name.lock() = "MPI_COMM_PARENT".to_owned();
    parents.export();
    PARENTS.get_or_init(|| Arc::downgrade(&parents));
    Ok(())
}

/// The intercommunicator to the parents, until the program frees its one handle.
pub fn parents() -> Option<Shared<Communicator>> {
    PARENTS.get()?.upgrade().filter(|parents| parents.is_last_handle())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn soft_gives_the_largest_listed_number_that_was_asked_for() {
        let cases = [
            ("0:100", 7),
            ("2:10:2", 6),
            ("1,4, 9", 4),
            ("20:1:-5,2", 5),
            ("-3:0", 0),
            ("5:4,1", 1),
        ];
        for (soft, expected) in cases {
            assert_eq!(most_allowed(soft, 7), Ok(expected), "{soft}");
        }
        let class = |soft| most_allowed(soft, 7).unwrap_err().class();
        assert_eq!(["8:9", "-2"].map(class), [Class::Spawn; 2]);
        assert_eq!(["", "a", "1:5:0", "1:2:3:4"].map(class), [Class::InfoValue; 4]);
    }
}
