//! Whether a job ended as it may, given the faults that struck it.
//!
//! A fault can come too late to matter, so none obliges the job to fail. But whatever did go wrong
//! must be explained by a fault, and told.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};

use super::plan::{Harm, Moment, Plan};
use crate::supervise::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    Unharmed,
    Survived,
    Failed,
}

impl Ending {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unharmed => "unharmed",
            Self::Survived => "survived a failure",
            Self::Failed => "ended by one",
        }
    }
}

/// The lines of the file `events`: who, what, and perhaps more.
struct Events<'a>(&'a str);

impl<'a> Events<'a> {
    fn all(&self, what: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0.lines().filter_map(move |line| {
            let (who, rest) = line.split_once(' ')?;
            Some((who, rest.strip_prefix(what)?.trim()))
        })
    }

    fn ranks(&self, what: &'a str) -> Vec<usize> {
        self.all(what).filter_map(|(who, _)| who.parse().ok()).collect()
    }
}

struct Trial<'a> {
    plan: &'a Plan,
    events: Events<'a>,
    status: i32,
    messages: Vec<&'a str>,
    killed: Vec<usize>,
    /// A rank at one end of each connection that was reset.
    reset: Vec<usize>,
    lost_host: Option<char>,
}

pub fn judge(plan: &Plan, events: &str, outcome: &Outcome) -> Result<Ending> {
    let events = Events(events);
    let status = events.all("exited").next().context("the job was not run")?.1.parse()?;
    ensure!(status != 124, "the job hung");
    ensure!(!outcome.reports_deadlock(), "a deadlock was reported");
    let is_complaint = |line: &str| [".c:", ".h:", "panicked"].iter().any(|it| line.contains(it));
    ensure!(!outcome.stderr.lines().any(is_complaint), "a check failed");
    ensure!(outcome.code == 0, "something was left");
    let (killed, reset) = (events.ranks("killed"), events.ranks("reset"));
    let lost_host = events.ranks("cut").first().map(|&rank| plan.host_of(rank));
    Trial { plan, events, status, messages: outcome.messages(), killed, reset, lost_host }.judge()
}

impl Trial<'_> {
    fn judge(&self) -> Result<Ending> {
        let members = self.agreed_members()?;
        let is_whole = members == Some((1 << self.plan.ranks()) - 1)
            && self.events.ranks("concluded").len() == self.plan.ranks()
            && self.events.ranks("finalized").len() == self.plan.ranks();
        if is_whole && self.status == 0 && self.messages.is_empty() {
            return Ok(Ending::Unharmed);
        }
        let harms = self.killed.len() + self.reset.len() + usize::from(self.lost_host.is_some());
        ensure!(harms > 0, "harmless faults harmed the job");
        ensure!(!self.messages.is_empty(), "a failure was not told");
        for message in &self.messages {
            ensure!(self.explains(message), "no fault explains {message:?}");
        }
        let most = if self.plan.keeps_going { harms } else { 1 };
        ensure!(self.messages.len() <= most, "there are more than {most} messages");
        ensure!(self.plan.keeps_going || self.status != 0, "a failed job had status 0");
        if self.must_survive() {
            self.check_survivors(members)?;
        }
        Ok(if self.status == 0 { Ending::Survived } else { Ending::Failed })
    }

    /// Whether the rank was killed or lost. What such a rank concluded binds nobody.
    fn is_casualty(&self, rank: usize) -> bool {
        self.killed.contains(&rank) || self.lost_host == Some(self.plan.host_of(rank))
    }

    /// A bit for each member of the last communicator, unless no rank came so far.
    fn agreed_members(&self) -> Result<Option<u32>> {
        let counts = |who: &str| who.parse().is_ok_and(|rank| !self.is_casualty(rank));
        let all = || self.events.all("concluded");
        let views = HashSet::<_>::from_iter(all().filter(|it| counts(it.0)).map(|it| it.1));
        ensure!(views.len() <= 1, "the survivors disagree");
        let view = views.into_iter().next().or(all().next().map(|it| it.1));
        Ok(view.and_then(|view| view.split(' ').next()?.parse().ok()))
    }

    fn explains(&self, message: &str) -> bool {
        let names =
            |rank: usize| message.contains(&format!("rank {rank} on {}", self.plan.host_of(rank)));
        message.contains("SIGKILL") && self.killed.iter().any(|&rank| names(rank))
            || message.contains("connection") && self.reset.iter().any(|&rank| names(rank))
            || self.lost_host.is_some_and(|host| message.contains(&format!("on {host}")))
    }

    /// A loss before `mpiexec` has heard that the rank is through `MPI_Init` ends any job.
    fn must_survive(&self) -> bool {
        let began = self.events.ranks("began");
        let is_cut_early = self.plan.faults.iter().any(|fault| {
            fault.harm == Harm::Cut && matches!(fault.moment, Moment::Init | Moment::Round(0))
        });
        self.plan.keeps_going
            && self.plan.returns_errors
            && self.killed.iter().all(|rank| began.contains(rank))
            && !is_cut_early
    }

    /// Each reset may cost one rank, and nothing else costs any but its own.
    fn check_survivors(&self, members: Option<u32>) -> Result<()> {
        let (concluded, finalized) =
            (self.events.ranks("concluded"), self.events.ranks("finalized"));
        let has_survived = |rank: &usize| {
            let is_member = members.is_some_and(|members| members >> rank & 1 == 1);
            is_member && concluded.contains(rank) && finalized.contains(rank)
        };
        let spared = Vec::from_iter((0..self.plan.ranks()).filter(|&rank| !self.is_casualty(rank)));
        let missing = Vec::from_iter(spared.iter().filter(|rank| !has_survived(rank)));
        ensure!(missing.len() <= self.reset.len(), "the ranks {missing:?} did not survive");
        let has_survivors = spared.len() > self.reset.len();
        ensure!(self.status == 0 || !has_survivors, "the survivors' job failed");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEATH: &str = "keel: rank 1 on a was killed by SIGKILL\n";
    const RECOVERY: &str = "1 began\n1 killed\n\
        0 concluded 5 77\n2 concluded 5 77\n0 finalized\n2 finalized\njob exited 0\n";

    /// Of three ranks on one host that keep going.
    fn verdict(events: &str, stderr: &str) -> String {
        let fits = |plan: &Plan| {
            (plan.hosts, plan.ranks()) == (1, 3) && plan.keeps_going && plan.returns_errors
        };
        let plan = (0..).map(Plan::new).find(fits).unwrap();
        let outcome =
            Outcome { command: "".into(), code: 0, stdout: "".into(), stderr: stderr.into() };
        judge(&plan, events, &outcome).map_or_else(|why| why.to_string(), |it| it.name().into())
    }

    #[test]
    fn a_death_must_be_told_once_and_rightly() {
        assert_eq!(verdict(RECOVERY, DEATH), "survived a failure");
        assert_eq!(verdict(RECOVERY, ""), "a failure was not told");
        assert!(verdict(RECOVERY, &DEATH.repeat(2)).starts_with("there are more"));
        assert!(verdict(RECOVERY, &DEATH.replace('1', "2")).starts_with("no fault explains"));
    }

    #[test]
    fn a_wrong_end_is_named() {
        for (right, wrong, why) in [
            ("2 concluded 5 77", "2 concluded 5 78", "the survivors disagree"),
            ("2 finalized\n", "", "the ranks [2] did not survive"),
            ("killed", "stopped", "harmless faults harmed the job"),
            ("exited 0", "exited 137", "the survivors' job failed"),
            ("exited 0", "exited 124", "the job hung"),
        ] {
            assert_eq!(verdict(&RECOVERY.replace(right, wrong), DEATH), why);
        }
    }
}
