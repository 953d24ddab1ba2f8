//! What becomes of a job when one of its ranks fails.
//!
//! Every rank is told. Those whose error handlers are fatal are then ended, and the others get
//! `KEEL_GRACE`; under `--keep-going` all run on. A rank that fails before it is through `MPI_Init`
//! ends the job in any case.
//!
//! A rank that loses its connection to another *accuses* it. Usually the other's exit follows and is
//! the cause. If both live, one is declared to have failed, so that all ranks know the same.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::Duration;

use base::{Deadline, Name, Process};
use fault::Notice;
use oversight::{Bidding, Word};

use super::{AFTER_FAILURE, Job, Phase};
use crate::mpiexec::control::Order;
use crate::mpiexec::verdict::Verdict;

/// How long an accusation waits for the exit of the accused.
const TRIAL: Duration = Duration::from_secs(1);
const ADJOURNMENT: Duration = Duration::from_millis(100);
/// Ranks set their handlers just after `MPI_Init`. If one has left that call within `YOUTH`, all get
/// `LENIENCE` to do so.
const YOUTH: Duration = Duration::from_secs(1);
const LENIENCE: Duration = Duration::from_millis(600);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Alive,
    Left,
    /// Its process may live on for a while.
    Failed,
}

/// A rank that has been through `MPI_Init`.
pub(super) struct Member {
    pub name: Name,
    pub fate: Fate,
    is_tolerant: bool,
}

struct Accusation {
    by: Process,
    whom: Process,
    cause: String,
    due: Deadline,
}

#[derive(Default)]
pub(super) struct Survival {
    keeps_going: bool,
    grace: Duration,
    pub members: HashMap<Process, Member>,
    /// The ids of each job's ranks, by the number that they know it by.
    jobs: HashMap<u64, Range<u32>>,
    youth: Option<Deadline>,
    /// For ranks that join later.
    notices: Vec<Notice>,
    are_departures_news: bool,
    gists: HashSet<(u8, u64, u32)>,
    warnings: HashSet<String>,
    accusations: Vec<Accusation>,
    /// Ranks that have given up before their accusations were settled.
    quitters: Vec<(Process, Verdict)>,
    first: Option<Verdict>,
    cull_at: Option<Deadline>,
    end_at: Option<Deadline>,
    kills: Vec<(Process, Deadline)>,
    /// Whether a rank has given up over another's failure.
    has_spread: bool,
}

impl Survival {
    pub fn new(keeps_going: bool, grace: Duration) -> Self {
        Self { keeps_going, grace, ..Self::default() }
    }

    pub fn fate(&self, id: Process) -> Option<Fate> {
        self.members.get(&id).map(|member| member.fate)
    }

    pub fn due(&self) -> impl Iterator<Item = Deadline> {
        let trials = self.accusations.iter().map(|accusation| accusation.due);
        let kills = self.kills.iter().map(|kill| kill.1);
        [self.cull_at, self.end_at].into_iter().flatten().chain(trials).chain(kills)
    }

    /// The first failure, if that is what the job ends for.
    pub fn take_verdict(&mut self) -> Option<Verdict> {
        self.first.take_if(|_| !self.keeps_going).map(Verdict::made_final)
    }

    /// Of a job that has kept going to its end. Its failures have been told of.
    pub fn status(&self) -> u8 {
        let has_finisher = self.members.values().any(|member| member.fate == Fate::Left);
        self.first.as_ref().filter(|_| self.has_spread || !has_finisher).map_or(0, |it| it.status)
    }
}

impl Job {
    pub(super) fn on_word(&mut self, id: Process, word: Word) {
        match word {
            Word::Seen(number, sight) => self.on_sight(id, number, sight),
            Word::Warning(warning) => {
                if self.survival.warnings.insert(warning.clone()) {
                    self.sink.say(&format!("{}: warning: {warning}", self.who(id)));
                }
            }
            _ if !matches!(self.phase, Phase::Running) => {}
            Word::Hello(job) => self.on_hello(id, job),
            Word::Tolerant(is_tolerant) => {
                self.survival.members.entry(id).and_modify(|it| it.is_tolerant = is_tolerant);
                if self.survival.end_at.is_some() {
                    self.survival.cull_at.get_or_insert(Deadline::after(Duration::ZERO));
                }
            }
            Word::Follows { status, message } => self.follow(id, Verdict::new(message, status)),
            Word::Bye => self.note_departure(id),
            _ if self.survival.fate(id) != Some(Fate::Alive) => {}
            Word::Lost { peer, cause } => self.accuse(id, peer, cause),
            Word::Notice(Notice::Failed { who, cause })
                if self.survival.members[&id].name == who =>
            {
                self.lose(&[id], Verdict::new(cause, 1));
            }
            Word::Notice(notice) => self.publish(notice),
        }
    }

    fn on_hello(&mut self, id: Process, job: u64) {
        let name = Name { job, rank: self.server.locate(id).1 as u32 };
        let survival = &mut self.survival;
        survival.members.insert(id, Member { name, fate: Fate::Alive, is_tolerant: false });
        survival.jobs.insert(job, self.server.fellows(id));
        survival.youth = Some(Deadline::after(YOUTH));
        for notice in survival.notices.clone() {
            self.order(id, |ids| Order::Bid(ids, Bidding::Notice(notice)));
        }
    }

    fn publish(&mut self, notice: Notice) {
        if !self.survival.gists.insert(notice.gist()) {
            return;
        }
        let is_a_loss = matches!(notice, Notice::Failed { .. } | Notice::Gone(_));
        self.fleet.send_to_all(&Order::Bid(0..u32::MAX, Bidding::Notice(notice.clone())));
        self.survival.notices.push(notice);
        // A rank that has lost a peer may turn to any other, and has to learn if that one has left.
        if is_a_loss && !std::mem::replace(&mut self.survival.are_departures_news, true) {
            let departed = self.survival.members.values().filter(|it| it.fate == Fate::Left);
            Vec::from_iter(departed.map(|it| Notice::Gone(it.name)))
                .into_iter()
                .for_each(|it| self.publish(it));
        }
    }

    /// Until a rank or a connection has failed nobody needs to hear of it, and all would hear of all.
    pub(super) fn note_departure(&mut self, id: Process) {
        let member = self.survival.members.get_mut(&id).filter(|it| it.fate == Fate::Alive);
        let Some(Member { name, fate, .. }) = member else { return };
        let (name, is_accused) = (*name, self.survival.accusations.iter().any(|it| it.whom == id));
        *fate = Fate::Left;
        if is_accused || self.survival.are_departures_news {
            self.publish(Notice::Gone(name));
        }
    }

    fn accuse(&mut self, by: Process, who: Name, cause: String) {
        let ids = self.survival.jobs.get(&who.job);
        let Some(whom) = ids.and_then(|ids| ids.clone().nth(who.rank as usize)).map(Process) else {
            // Another launcher's, so nothing more will be heard of it.
            return self.publish(Notice::Failed { who, cause });
        };
        let is_mutual = |other: &Accusation| (other.by, other.whom) == (whom, by);
        match self.survival.members.get(&whom) {
            Some(member) if member.name != who || member.fate == Fate::Left => {
                self.publish(Notice::Gone(who));
            }
            _ if let Some(at) = self.survival.accusations.iter().position(is_mutual) => {
                let first = self.survival.accusations.remove(at);
                self.convict(Accusation { by: by.min(whom), whom: by.max(whom), ..first });
            }
            _ => {
                let due = Deadline::after(TRIAL);
                self.survival.accusations.push(Accusation { by, whom, cause, due });
            }
        }
    }

    fn convict(&mut self, Accusation { by, whom, cause, .. }: Accusation) {
        if self.survival.fate(by) != Some(Fate::Failed)
            && self.survival.fate(whom) != Some(Fate::Left)
        {
            self.lose(&[whom], Verdict::of_connection(&self.who(by), &self.who(whom), &cause));
        }
    }

    /// For an abort, which may only follow from a connection that has broken.
    pub(super) fn open_accusation(&self, by: Process) -> Option<Verdict> {
        let Accusation { whom, cause, .. } =
            self.survival.accusations.iter().find(|it| it.by == by)?;
        Some(Verdict::of_connection(&self.who(by), &self.who(*whom), cause))
    }

    /// The rank has exited or met a fatal error, perhaps only because another has failed.
    pub(super) fn follow(&mut self, id: Process, verdict: Verdict) {
        if self.is_accusing(id) && matches!(self.phase, Phase::Running) {
            self.survival.quitters.push((id, verdict));
        } else if !self.running.contains_key(&id.0) {
            self.lose(&[id], verdict);
        } else if self.survival.first.is_some() {
            self.survival.has_spread |= self.survival.fate(id) == Some(Fate::Alive);
            self.dismiss(id);
            self.order(id, Order::Kill);
        } else {
            self.abort(id, verdict);
        }
    }

    /// The ranks have failed, for one cause.
    pub(super) fn lose(&mut self, ids: &[Process], verdict: Verdict) {
        let fates = Vec::from_iter(ids.iter().map(|&id| self.survival.fate(id)));
        if !matches!(self.phase, Phase::Running) {
            return verdict.contest(&mut self.verdict);
        } else if fates.iter().all(|&fate| fate == Some(Fate::Failed)) {
            return;
        }
        let is_lenient = self.survival.keeps_going || self.survival.first.is_some();
        if fates.contains(&None) || !fates.contains(&Some(Fate::Alive)) && !is_lenient {
            return self.fail(verdict);
        }
        ids.iter().for_each(|&id| self.declare(id, &verdict.message));
        if self.survival.keeps_going {
            self.sink.say(&format!("{}; the others go on", verdict.message));
        }
        if self.survival.first.is_none() {
            self.begin_grace(verdict);
        }
    }

    fn begin_grace(&mut self, verdict: Verdict) {
        let survival = &mut self.survival;
        survival.first = Some(verdict);
        if !survival.keeps_going {
            let is_young = survival.youth.is_some_and(|youth| !youth.has_passed());
            survival.cull_at =
                Some(Deadline::after(if is_young { LENIENCE } else { Duration::ZERO }));
            survival.end_at = Some(Deadline::after(survival.grace));
        }
    }

    /// Tells every rank, itself too if it lives, that it has failed.
    fn declare(&mut self, id: Process, cause: &str) {
        let member = self.survival.members.get_mut(&id).filter(|it| it.fate != Fate::Failed);
        let Some(Member { name: who, fate, .. }) = member else { return };
        let notice = match std::mem::replace(fate, Fate::Failed) {
            Fate::Left => Notice::Gone(*who),
            _ => Notice::Failed { who: *who, cause: oversight::clip(cause) },
        };
        self.publish(notice);
        if self.running.contains_key(&id.0) {
            self.survival.kills.push((id, Deadline::after(self.survival.grace)));
        }
    }

    /// The same, for a rank that is ended because of the first failure.
    fn dismiss(&mut self, id: Process) {
        let first = self.survival.first.as_ref().map_or("", |first| &first.message);
        self.declare(id, &format!("{} was ended, since {first}", self.who(id)));
    }

    fn cull(&mut self) {
        let is_tolerant = |id: &Process| self.survival.members.get(id).map(|it| it.is_tolerant);
        let running = || self.running.keys().map(|&id| Process(id));
        if running().all(|id| is_tolerant(&id) != Some(true))
            || running().any(|id| is_tolerant(&id).is_none())
        {
            return self.end_grace();
        }
        for id in Vec::from_iter(running().filter(|id| is_tolerant(id) == Some(false))) {
            self.dismiss(id);
            self.order(id, Order::Terminate);
            self.survival.kills.push((id, Deadline::after(AFTER_FAILURE)));
        }
    }

    fn end_grace(&mut self) {
        self.survival.take_verdict().into_iter().for_each(|verdict| self.fail(verdict));
    }

    /// Settles one accusation that is ready for it, and says whether there was one.
    fn hold_trial(&mut self) -> bool {
        let is_moot =
            |each: &Accusation| self.survival.fate(each.whom).is_some_and(|it| it != Fate::Alive);
        let accusations = &self.survival.accusations;
        let is_due = |each: &Accusation| each.due.has_passed();
        let Some(at) =
            accusations.iter().position(is_moot).or_else(|| accusations.iter().position(is_due))
        else {
            return false;
        };
        let Accusation { whom, .. } = accusations[at];
        // The loss of its whole host may turn out to be the cause.
        if !is_moot(&accusations[at])
            && self.running.contains_key(&whom.0)
            && self.fleet.is_in_doubt(self.server.locate(whom).2)
        {
            self.survival.accusations[at].due = Deadline::after(ADJOURNMENT);
            return true;
        }
        let accusation = self.survival.accusations.remove(at);
        self.convict(accusation);
        self.recall_quitters();
        true
    }

    fn recall_quitters(&mut self) {
        let quitters = std::mem::take(&mut self.survival.quitters);
        quitters.into_iter().for_each(|(id, verdict)| self.follow(id, verdict));
    }

    /// Does what has become due.
    pub(super) fn check_survival(&mut self) {
        while self.hold_trial() {}
        self.recall_quitters();
        for (id, _) in
            Vec::from_iter(self.survival.kills.extract_if(.., |kill| kill.1.has_passed()))
        {
            self.order(id, Order::Kill);
        }
        if self.survival.end_at.take_if(|end| end.has_passed()).is_some() {
            self.end_grace();
        } else if self.survival.cull_at.take_if(|cull| cull.has_passed()).is_some() {
            self.cull();
        }
    }

    /// Once no rank is left, nothing more will be heard for or against anyone.
    pub(super) fn close_trials(&mut self) {
        self.survival
            .accusations
            .iter_mut()
            .for_each(|it| it.due = Deadline::after(Duration::ZERO));
        self.check_survival();
    }

    fn is_accusing(&self, id: Process) -> bool {
        self.survival.accusations.iter().any(|accusation| accusation.by == id)
    }
}
