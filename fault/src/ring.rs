//! How a job finds and spreads failures with no help from its launcher.
//!
//! Each process watches the next that is not out, its *ward*, and tells it every notice. So every
//! end is noticed and every survivor hears of it, however many fail. Notices also go 1, 2, 4...
//! ranks both ways, which takes them round in few steps, and past ranks that are stopped or cut off.

use std::collections::{BTreeSet, VecDeque};

use base::Process;

use crate::{Act, Note, Notice};

/// The process that this one watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ward {
    pub process: Process,
    pub has_answered: bool,
}

pub struct Ring {
    me: Process,
    size: u32,
    ward: Option<Ward>,
    is_watched: bool,
    /// Those that may exit with no further word.
    resting: BTreeSet<Process>,
    /// A new ward may have missed any of them.
    notices: Vec<Notice>,
}

impl Ring {
    pub fn new(me: Process, size: u32) -> Self {
        Self {
            me,
            size,
            ward: None,
            is_watched: false,
            resting: BTreeSet::new(),
            notices: Vec::new(),
        }
    }

    pub fn ward(&self) -> Option<Ward> {
        self.ward
    }

    pub fn is_closed(&self) -> bool {
        self.ward.is_none_or(|ward| ward.has_answered && self.is_watched)
    }

    fn ahead(&self, steps: u64) -> Process {
        Process(((u64::from(self.me.0) + steps) % u64::from(self.size)) as u32)
    }

    pub fn heal(&mut self, out: &BTreeSet<Process>, acts: &mut VecDeque<Act>) {
        let mut others = (1..self.size.into()).map(|steps| self.ahead(steps));
        let ward = others.find(|other| !out.contains(other)).filter(|_| !out.contains(&self.me));
        if self.ward.map(|ward| ward.process) == ward {
            return;
        }
        self.ward = ward.map(|process| Ward { process, has_answered: false });
        if let Some(ward) = ward {
            acts.push_back(Act::Watch(ward));
            let notes =
                [Note::Hello].into_iter().chain(self.notices.iter().cloned().map(Note::Notice));
            acts.extend(notes.map(|note| Act::Send(ward, note)));
        }
    }

    pub fn spread(&mut self, notice: &Notice, out: &BTreeSet<Process>, acts: &mut VecDeque<Act>) {
        if out.contains(&self.me) {
            return;
        }
        self.notices.push(notice.clone());
        let steps =
            (0..u32::BITS).map(|power| 1 << power).filter(|&steps| steps < self.size.into());
        let both_ways = steps.flat_map(|steps| [steps, u64::from(self.size) - steps]);
        let mut hearers = BTreeSet::from_iter(
            both_ways.map(|steps| self.ahead(steps)).chain(self.ward.map(|ward| ward.process)),
        );
        hearers.retain(|hearer| !out.contains(hearer));
        acts.extend(hearers.into_iter().map(|to| Act::Send(to, Note::Notice(notice.clone()))));
    }

    pub fn greet(&mut self, watcher: Process, acts: &mut VecDeque<Act>) {
        self.is_watched = true;
        acts.push_back(Act::Send(watcher, Note::State { is_resting: self.is_resting(self.me) }));
    }

    pub fn is_resting(&self, process: Process) -> bool {
        self.resting.contains(&process)
    }

    pub fn note_state(&mut self, of: Process, is_resting: bool) {
        self.ward.iter_mut().for_each(|ward| ward.has_answered |= ward.process == of);
        if is_resting {
            self.resting.insert(of);
        } else {
            self.resting.remove(&of);
        }
    }
}
