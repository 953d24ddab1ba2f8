//! Asking the ranks what they are doing: to find deadlock, for `keel status`, and at a time limit.
//!
//! While the job moves, only one rank is asked each second: the last that was found not to be stuck.
//! If it is, all are. Two such surveys in a row with equal `oversight::stamps` prove a deadlock.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use base::{Deadline, Process};
use oversight::{Bidding, Sight, State, Subject, View};

use super::survival::Fate;
use super::{Job, Phase};
use crate::mpiexec::control::Order;
use crate::mpiexec::server::Stage;
use crate::mpiexec::verdict::{Verdict, Who};

const BETWEEN_SURVEYS: Duration = Duration::from_secs(1);
/// Other threads often keep a job waiting for a few seconds, and mean to.
const WARN_AFTER: Duration = Duration::from_secs(6);
/// How long a view waits for ranks that do not answer.
const PATIENCE: Duration = Duration::from_secs(1);
const MOST_SURVEYS: usize = 16;

pub(super) enum Purpose {
    Witness,
    Deadlock,
    Status(UnixStream),
    /// With the verdict that the view goes with.
    TimeLimit(Verdict),
}

struct Survey {
    number: u64,
    purpose: Purpose,
    awaited: BTreeSet<Process>,
    sights: HashMap<Process, Sight>,
    /// A search for deadlock waits for a stopped rank, which is the same as sparing the job.
    until: Option<Deadline>,
}

#[derive(Default)]
pub(super) struct Inquest {
    surveys: Vec<Survey>,
    last_number: u64,
    /// `None` while a search is under way, or if there are to be none.
    next_search: Option<Deadline>,
    witness: Option<Process>,
    /// The stamps of the last search, and since when they have been the same.
    stuck: Option<(Vec<u64>, Instant)>,
    has_warned: bool,
}

impl Inquest {
    pub fn new(looks_for_deadlock: bool) -> Self {
        let next_search = looks_for_deadlock.then(|| Deadline::after(BETWEEN_SURVEYS));
        Self { next_search, ..Self::default() }
    }

    /// More visitors then wait their turn.
    pub fn is_busy(&self) -> bool {
        self.surveys.len() >= MOST_SURVEYS
    }

    pub fn due(&self) -> impl Iterator<Item = Deadline> {
        self.surveys.iter().filter_map(|survey| survey.until).chain(self.next_search)
    }
}

impl Job {
    fn can_answer(&self, id: Process) -> bool {
        self.running.contains_key(&id.0) && self.survival.fate(id) == Some(Fate::Alive)
    }

    pub(super) fn survey(&mut self, purpose: Purpose) {
        let (ids, until) = match (&purpose, self.inquest.witness) {
            (Purpose::Witness, Some(witness)) => (witness.0..witness.0 + 1, None),
            (Purpose::Witness | Purpose::Deadlock, _) => (0..u32::MAX, None),
            _ => (0..u32::MAX, Some(Deadline::after(PATIENCE))),
        };
        let awaited = self.running.range(ids.clone()).map(|(&id, _)| Process(id));
        let awaited = awaited.filter(|&id| self.can_answer(id)).collect();
        self.inquest.last_number += 1;
        let (number, sights) = (self.inquest.last_number, HashMap::new());
        match self.inquest.witness.filter(|_| ids.len() == 1) {
            Some(witness) => self.order(witness, |ids| Order::Bid(ids, Bidding::Look(number))),
            None => self.fleet.send_to_all(&Order::Bid(ids, Bidding::Look(number))),
        }
        self.inquest.surveys.push(Survey { number, purpose, awaited, sights, until });
    }

    pub(super) fn on_sight(&mut self, id: Process, number: u64, sight: Sight) {
        if let Some(survey) = self.inquest.surveys.iter_mut().find(|it| it.number == number) {
            survey.awaited.remove(&id);
            survey.sights.insert(id, sight);
        }
    }

    /// Does what has become due.
    pub(super) fn check_inquest(&mut self) {
        if self.inquest.next_search.take_if(|next| next.has_passed()).is_some() {
            self.survey(self.inquest.witness.map_or(Purpose::Deadlock, |_| Purpose::Witness));
        }
        let is_over = |job: &Self, survey: &Survey| {
            survey.until.is_some_and(|until| until.has_passed())
                || !survey.awaited.iter().any(|&id| job.can_answer(id))
        };
        while let Some(at) = self.inquest.surveys.iter().position(|survey| is_over(self, survey)) {
            let Survey { purpose, sights, .. } = self.inquest.surveys.remove(at);
            match purpose {
                Purpose::Witness => self.hear_witness(&sights),
                Purpose::Deadlock => self.judge(&sights),
                Purpose::Status(visitor) => {
                    crate::office::answer(visitor, View::of(&self.subjects(&sights)))
                }
                Purpose::TimeLimit(verdict) => {
                    self.fail(verdict.with(&View::of(&self.subjects(&sights))))
                }
            }
        }
    }

    fn hear_witness(&mut self, sights: &HashMap<Process, Sight>) {
        if self.inquest.witness.is_some_and(|witness| self.could_move(witness, sights)) {
            self.inquest.next_search = Some(Deadline::after(BETWEEN_SURVEYS));
        } else {
            self.survey(Purpose::Deadlock);
        }
    }

    fn could_move(&self, id: Process, sights: &HashMap<Process, Sight>) -> bool {
        match self.sight_of(id, sights) {
            Ok(Sight::Blocked(blocked)) => blocked.stamp.is_none(),
            other => !matches!(other, Err(State::Finalized | State::Ended)),
        }
    }

    fn judge(&mut self, sights: &HashMap<Process, Sight>) {
        let subjects = self.subjects(sights);
        let is_calm = matches!(self.phase, Phase::Running)
            && self.hung_up.is_empty()
            && self.survival.due().next().is_none();
        let stamps = oversight::stamps(&subjects).filter(|_| is_calm);
        let mut running = self.running.keys().map(|&id| Process(id));
        self.inquest.witness = running.find(|&id| self.could_move(id, sights));
        self.inquest.next_search = Some(Deadline::after(BETWEEN_SURVEYS));
        let last = self.inquest.stuck.take().filter(|last| Some(&last.0) == stamps.as_ref());
        let since = last.map(|last| last.1);
        self.inquest.stuck = stamps.zip(Some(since.unwrap_or_else(Instant::now)));
        let Some(since) = since else { return };
        if !View::could_threads_help(&subjects) {
            self.fail(Verdict::of_deadlock().with(&View::of(&subjects)));
        } else if since.elapsed() >= WARN_AFTER
            && !std::mem::replace(&mut self.inquest.has_warned, true)
        {
            self.sink.say(&format!(
                "warning: deadlock, unless a thread that is now outside MPI ends it{}",
                View::of(&subjects)
            ));
        }
    }

    fn sight_of(&self, id: Process, sights: &HashMap<Process, Sight>) -> Result<Sight, State> {
        match (self.survival.fate(id), self.server.stage(id)) {
            _ if !self.running.contains_key(&id.0) => Err(State::Ended),
            (Some(Fate::Alive | Fate::Failed), _) => sights.get(&id).cloned().ok_or(State::Silent),
            (Some(Fate::Left), Stage::Finalized) => Err(State::Finalized),
            // A singleton has no line.
            (None, _) if self.has_parent && id.0 == 0 => Ok(Sight::Running),
            _ => Err(State::Outside),
        }
    }

    fn subjects(&self, sights: &HashMap<Process, Sight>) -> Vec<Subject> {
        let subject = |id| {
            let Who { job, rank, host } = self.who(id);
            let name = self.survival.members.get(&id).map(|member| member.name);
            Subject { job, rank, host, name, sight: self.sight_of(id, sights) }
        };
        self.server.ids().filter(|&id| !self.server.is_cancelled(id)).map(subject).collect()
    }
}
