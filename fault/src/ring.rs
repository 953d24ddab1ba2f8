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
    /// Whether it may exit with no further word. `None` until it has answered.
    pub is_resting: Option<bool>,
}

pub struct Ring {
    me: Process,
    size: u32,
    ward: Option<Ward>,
    watcher: Option<Process>,
    is_resting: bool,
    /// A new ward may have missed any of them.
    notices: Vec<Notice>,
}

impl Ring {
    pub fn new(me: Process, size: u32) -> Self {
        Self { me, size, ward: None, watcher: None, is_resting: false, notices: Vec::new() }
    }

    pub fn ward(&self) -> Option<Ward> {
        self.ward
    }

    pub fn is_closed(&self) -> bool {
        self.ward.is_none_or(|ward| ward.is_resting.is_some() && self.watcher.is_some())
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
        self.ward = ward.map(|process| Ward { process, is_resting: None });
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
        self.watcher = Some(watcher);
        self.rest(self.is_resting, acts);
    }

    pub fn rest(&mut self, is_resting: bool, acts: &mut VecDeque<Act>) {
        self.is_resting = is_resting;
        acts.extend(self.watcher.map(|watcher| Act::Send(watcher, Note::Welcome { is_resting })));
    }

    pub fn note_welcome(&mut self, from: Process, is_resting: bool) {
        if let Some(ward) = self.ward.as_mut().filter(|ward| ward.process == from) {
            ward.is_resting = Some(is_resting);
        }
    }
}
