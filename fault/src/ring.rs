//! How a job finds and spreads failures with no help from its launcher.
//!
//! Each process watches the next that is not out, its *ward*, and tells it every notice. So every
//! end is noticed and every survivor hears of it, however many fail. Notices also go 2, 4, 8...
//! ranks ahead, which makes that take a logarithmic number of steps.

use std::collections::{BTreeSet, VecDeque};

use base::Process;

use crate::{Act, Note, Notice};

pub struct Ring {
    me: Process,
    size: u32,
    ward: Option<Process>,
    is_welcome: bool,
    is_watched: bool,
    /// A new ward may have missed any of them.
    notices: Vec<Notice>,
}

impl Ring {
    pub fn new(me: Process, size: u32) -> Self {
        Self { me, size, ward: None, is_welcome: false, is_watched: false, notices: Vec::new() }
    }

    pub fn ward(&self) -> Option<(Process, bool)> {
        self.ward.map(|ward| (ward, self.is_welcome))
    }

    pub fn is_closed(&self) -> bool {
        self.ward.is_none() || self.is_welcome && self.is_watched
    }

    fn ahead(&self, steps: u64) -> Process {
        Process(((u64::from(self.me.0) + steps) % u64::from(self.size)) as u32)
    }

    pub fn heal(&mut self, out: &BTreeSet<Process>, acts: &mut VecDeque<Act>) {
        let mut others = (1..self.size.into()).map(|steps| self.ahead(steps));
        let ward = others.find(|other| !out.contains(other)).filter(|_| !out.contains(&self.me));
        if std::mem::replace(&mut self.ward, ward) != ward
            && let Some(ward) = ward
        {
            self.is_welcome = false;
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
        let mut hearers =
            BTreeSet::from_iter(steps.map(|steps| self.ahead(steps)).chain(self.ward));
        hearers.retain(|hearer| !out.contains(hearer));
        acts.extend(hearers.into_iter().map(|to| Act::Send(to, Note::Notice(notice.clone()))));
    }

    pub fn greet(&mut self, watcher: Process, acts: &mut VecDeque<Act>) {
        self.is_watched = true;
        acts.push_back(Act::Send(watcher, Note::Welcome));
    }

    pub fn note_welcome(&mut self, from: Process) {
        self.is_welcome |= self.ward == Some(from);
    }
}
