//! Numbers for the processes of other jobs.
//!
//! A [`Process`] indexes tables, so it must be small. The job's own keep their ranks, and each
//! *foreign* one gets the next number when this process first hears of it. Such a number means
//! nothing to anyone else: what travels is a [`Name`].

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, RwLock};

use serde::{Deserialize, Serialize};

use crate::Process;

/// A process, as those of every job know it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Name {
    pub job: u64,
    pub rank: u32,
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} of job {:08x}", self.rank, self.job as u32)
    }
}

#[derive(Debug)]
pub struct Directory {
    job: u64,
    size: u32,
    foreign: Mutex<Foreign>,
}

#[derive(Debug, Default)]
struct Foreign {
    names: Vec<Name>,
    numbers: HashMap<Name, Process>,
}

/// The directory by which messages name a process. No lock here is held across a panic.
static SHOWN: RwLock<Option<Arc<Directory>>> = RwLock::new(None);

impl Directory {
    pub fn new(job: u64, size: u32) -> Arc<Self> {
        Arc::new(Self { job, size, foreign: Mutex::default() })
    }

    /// Makes messages name foreign processes by this directory.
    pub fn show(self: &Arc<Self>) {
        *SHOWN.write().unwrap() = Some(self.clone());
    }

    pub fn is_foreign(&self, process: Process) -> bool {
        process.0 >= self.size
    }

    /// `None` for a number that this directory has not given.
    pub fn name(&self, process: Process) -> Option<Name> {
        match process.0.checked_sub(self.size) {
            None => Some(Name { job: self.job, rank: process.0 }),
            Some(at) => self.foreign.lock().unwrap().names.get(at as usize).copied(),
        }
    }

    /// Every number that has been given, the job's own first.
    pub fn all(&self) -> impl Iterator<Item = Process> + use<> {
        (0..self.size + self.foreign.lock().unwrap().names.len() as u32).map(Process)
    }

    /// The same for one name every time.
    pub fn number(&self, name: Name) -> Process {
        if name.job == self.job && name.rank < self.size {
            return Process(name.rank);
        }
        let Foreign { names, numbers } = &mut *self.foreign.lock().unwrap();
        *numbers.entry(name).or_insert_with(|| {
            names.push(name);
            Process(self.size + names.len() as u32 - 1)
        })
    }
}

/// The name for messages to use, if `process` is foreign.
pub(crate) fn shown_name(process: Process) -> Option<Name> {
    SHOWN.read().unwrap().as_ref().filter(|directory| directory.is_foreign(process))?.name(process)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn foreign_processes_are_numbered_after_the_job_in_the_order_met() {
        let directory = Directory::new(7, 3);
        let names = [(9, 5), (7, 2), (8, 0), (9, 5)].map(|(job, rank)| Name { job, rank });
        let numbers = names.map(|name| directory.number(name));
        assert_eq!(numbers, [3, 2, 4, 3].map(Process));
        assert_eq!(numbers.map(|number| directory.name(number)), names.map(Some));
        assert_eq!(directory.name(Process(5)), None);
    }
}
