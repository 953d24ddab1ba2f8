//! Agreement among those who survive it, after Herault and others, "Practical scalable consensus
//! for pseudo-synchronous distributed systems" (2015).
//!
//! Votes are merged up a `tree`, the root decides, and the decision goes down. A member whose parent
//! fails says the same again to its new one: its vote, or its decision, which that one adopts. A
//! root decides only when it has heard from every child, and nobody listens to a member that it
//! knows to be out. So if any survivor has a decision, no other is ever made.
//!
//! A member returns as soon as it has the decision, and answers latecomers in the background. The
//! rounds of a table follow one another, so it has only the last to remember.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use base::Process;
use serde::{Deserialize, Serialize};

use crate::tree::Tree;
use crate::{Act, Note};

/// The members of an agreement, in the order in which all of them have them.
pub trait Roll {
    fn size(&self) -> u32;

    fn process(&self, place: u32) -> Process;

    fn place(&self, process: Process) -> Option<u32>;
}

/// One member's, several merged, or the decision. To merge one twice changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote {
    /// The bits that every voter has set.
    pub flags: u64,
    /// The places that any voter knows to be out. They include all who did not vote.
    pub failed: BTreeSet<u32>,
    /// The places whose failure every voter has acknowledged.
    pub acknowledged: BTreeSet<u32>,
}

impl Vote {
    fn merge(&mut self, other: &Self) {
        self.flags &= other.flags;
        self.failed.extend(&other.failed);
        self.acknowledged.retain(|place| other.acknowledged.contains(place));
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ballot {
    pub(crate) table: u64,
    round: u64,
    is_decided: bool,
    vote: Vote,
}

/// One member's part in all the agreements of one group.
pub struct Table<R> {
    id: u64,
    roll: R,
    me: u32,
    /// How many rounds are decided, and the decision of the last.
    decided: u64,
    last: Option<Vote>,
    /// The parent that is known to have that decision.
    informed: Option<u32>,
    /// This member's votes for the rounds after it.
    votes: VecDeque<Vote>,
    /// Who has voted in the next round, and the parent that has been given their votes.
    voters: BTreeSet<u32>,
    voted_to: Option<u32>,
    inbox: Vec<(u32, Ballot)>,
    untaken: BTreeMap<u64, Vote>,
}

impl<R: Roll> Table<R> {
    pub fn new(id: u64, roll: R, me: Process) -> Self {
        let me = roll.place(me).expect("only members agree");
        let (last, informed, votes, voters, voted_to, inbox, untaken) = Default::default();
        Self { id, roll, me, decided: 0, last, informed, votes, voters, voted_to, inbox, untaken }
    }

    /// Returns the round.
    pub fn cast(&mut self, vote: Vote) -> u64 {
        self.votes.push_back(vote);
        self.decided + self.votes.len() as u64
    }

    pub fn take(&mut self, round: u64) -> Option<Vote> {
        let decision = self.untaken.remove(&round)?;
        // A table is kept for good, since nobody knows when the last latecomer has been answered.
        if self.untaken.is_empty() && self.votes.is_empty() && self.inbox.is_empty() {
            (self.untaken, self.votes, self.inbox) = Default::default();
        }
        Some(decision)
    }

    pub fn receive(&mut self, from: Process, ballot: Ballot) {
        let is_sound = ballot.vote.failed.last().is_none_or(|&place| place < self.roll.size());
        self.inbox.extend(self.roll.place(from).filter(|_| is_sound).map(|from| (from, ballot)));
    }

    pub fn advance(&mut self, out: &BTreeSet<Process>, acts: &mut VecDeque<Act>) {
        let out = BTreeSet::from_iter(out.iter().filter_map(|&process| self.roll.place(process)));
        if out.contains(&self.me) {
            return;
        }
        self.inbox.retain(|(from, _)| !out.contains(from));
        let tree = Tree { size: self.roll.size(), out: &out };
        let parent = tree.parent(self.me);
        loop {
            self.repeat_decision(parent, acts);
            let Some((source, decision)) = self.count_votes(&tree, acts) else { return };
            self.decided += 1;
            self.votes.pop_front();
            for voter in std::mem::take(&mut self.voters).difference(&out) {
                acts.push_back(self.ballot(*voter, self.decided, &decision));
            }
            self.untaken.insert(self.decided, decision.clone());
            (self.last, self.informed, self.voted_to) = (Some(decision), source, None);
        }
    }

    fn ballot(&self, to: u32, round: u64, vote: &Vote) -> Act {
        let is_decided = round == self.decided;
        let ballot = Ballot { table: self.id, round, is_decided, vote: vote.clone() };
        Act::Send(self.roll.process(to), Note::Ballot(ballot))
    }

    /// To a new parent, and to children whose votes come late.
    fn repeat_decision(&mut self, parent: Option<u32>, acts: &mut VecDeque<Act>) {
        let past = self.inbox.extract_if(.., |(_, ballot)| ballot.round <= self.decided);
        let late = past.filter(|(_, ballot)| ballot.round == self.decided && !ballot.is_decided);
        let mut hearers = Vec::from_iter(late.map(|(from, _)| from));
        hearers.extend(parent.filter(|_| std::mem::replace(&mut self.informed, parent) != parent));
        if let Some(last) = &self.last {
            acts.extend(hearers.into_iter().map(|to| self.ballot(to, self.decided, last)));
        }
    }

    /// The decision of the next round, if there is one, and the member that it came from.
    fn count_votes(
        &mut self,
        tree: &Tree,
        acts: &mut VecDeque<Act>,
    ) -> Option<(Option<u32>, Vote)> {
        let (round, merged) = (self.decided + 1, self.votes.front_mut()?);
        let mut adopted = None;
        for (from, ballot) in self.inbox.extract_if(.., |(_, ballot)| ballot.round == round) {
            if ballot.is_decided {
                adopted = Some((Some(from), ballot.vote));
            } else {
                merged.merge(&ballot.vote);
                self.voters.insert(from);
            }
        }
        if adopted.is_some() || !tree.children(self.me).iter().all(|it| self.voters.contains(it)) {
            return adopted;
        }
        merged.failed.extend(tree.out);
        let Some(parent) = tree.parent(self.me) else { return Some((None, merged.clone())) };
        if self.voted_to.replace(parent) != Some(parent) {
            acts.push_back(self.ballot(parent, round, &self.votes[0]));
        }
        None
    }
}
