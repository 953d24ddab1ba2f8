//! A whole job at one moment: who waits for whom, with like ranks grouped.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::{self, Display, Write};

use base::Name;
use serde::{Deserialize, Serialize};

use crate::{Blocked, Call, Message, Place, Sight};

/// With more groups than this, ranks that wait for peers at one distance count as alike.
const FEW_GROUPS: usize = 16;
/// Text is cut short past so many groups, and so many items of a list. JSON is not.
const SHOWN_GROUPS: usize = 40;
const SHOWN_ITEMS: usize = 12;

const FINALIZE: &str = "MPI_Finalize";

/// One rank, as `mpiexec` knows it.
#[derive(Clone, Debug)]
pub struct Subject {
    /// Spawned jobs count from one.
    pub job: usize,
    pub rank: usize,
    pub host: String,
    /// Once it has joined.
    pub name: Option<Name>,
    /// Or else its state.
    pub sight: Result<Sight, State>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Outside,
    Running,
    Blocked,
    Silent,
    Finalized,
    Ended,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    pub groups: Vec<Group>,
    /// Each waits for the next, and the last for the first. It is empty if none was found.
    pub cycle: Vec<String>,
    pub different_collectives: Vec<String>,
}

/// Ranks of one job that are doing the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    pub job: usize,
    pub ranks: Vec<usize>,
    pub hosts: Vec<String>,
    #[serde(flatten)]
    pub doing: Doing,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Doing {
    pub state: State,
    pub calls: Vec<Wait>,
    pub unmatched: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Wait {
    pub call: String,
    pub waits_for: Vec<String>,
}

impl Subject {
    fn blocked(&self) -> Option<&Blocked> {
        if let Ok(Sight::Blocked(blocked)) = &self.sight { Some(blocked) } else { None }
    }

    fn calls(&self) -> &[Call] {
        self.blocked().map_or(&[], |blocked| &blocked.calls)
    }

    fn is_finalizing(&self) -> bool {
        self.calls().iter().any(|call| call.name == FINALIZE)
    }
}

/// `Some` if no rank can move unless another does. Two equal results, of which the second was asked
/// for after the first was complete, prove that none ever will.
pub fn stamps(subjects: &[Subject]) -> Option<Vec<u64>> {
    let jobs: HashSet<u64> = subjects.iter().filter_map(|each| Some(each.name?.job)).collect();
    let live =
        subjects.iter().filter(|it| !matches!(it.sight, Err(State::Finalized | State::Ended)));
    let stamp = |subject: &Subject| {
        let blocked = subject.blocked()?;
        blocked.stamp.filter(|_| blocked.acquaintances.iter().all(|job| jobs.contains(job)))
    };
    live.map(stamp).collect::<Option<Vec<_>>>().filter(|stamps| !stamps.is_empty())
}

struct Namer<'a> {
    subjects: &'a [Subject],
    places: HashMap<Name, usize>,
}

impl View {
    pub fn of(subjects: &[Subject]) -> Self {
        let places = subjects.iter().zip(0..).filter_map(|(each, at)| Some((each.name?, at)));
        let namer = Namer { subjects, places: places.collect() };
        let mut groups = namer.groups(false);
        if groups.len() > FEW_GROUPS {
            groups = std::cmp::min_by_key(groups, namer.groups(true), Vec::len);
        }
        Self { groups, cycle: namer.cycle(), different_collectives: namer.different_collectives() }
    }

    /// Whether a rank has threads that are not blocked and may call MPI.
    pub fn could_threads_help(subjects: &[Subject]) -> bool {
        subjects.iter().filter_map(Subject::blocked).any(|blocked| blocked.has_other_threads)
    }
}

impl Namer<'_> {
    fn groups(&self, is_relative: bool) -> Vec<Group> {
        let (mut groups, mut places) = (Vec::new(), HashMap::new());
        for subject in self.subjects {
            let (job, doing) = (subject.job, self.doing(subject, is_relative));
            let at = *places.entry((job, doing.clone())).or_insert_with(|| {
                groups.push(Group { job, ranks: Vec::new(), hosts: Vec::new(), doing });
                groups.len() - 1
            });
            groups[at].ranks.push(subject.rank);
            groups[at].hosts.push(subject.host.clone());
        }
        for Group { hosts, .. } in &mut groups {
            let mut seen = HashSet::new();
            hosts.retain(|host| seen.insert(host.clone()));
        }
        groups
    }

    fn doing(&self, subject: &Subject, is_relative: bool) -> Doing {
        let blocked = match &subject.sight {
            Ok(Sight::Blocked(blocked)) => blocked,
            other => {
                let state = other.as_ref().map_or_else(|&state| state, |_| State::Running);
                return Doing { state, calls: Vec::new(), unmatched: Vec::new() };
            }
        };
        let peer = |message: &Message| self.peer(subject, message.peer, is_relative);
        let awaited = |message: &Message| match message.bytes {
            None => format!("a message from {}{}", peer(message), envelope(message)),
            Some(bytes) => {
                format!("{} to receive {bytes} bytes{}", peer(message), envelope(message))
            }
        };
        let calls = blocked.calls.iter().map(|call| Wait {
            call: call.name.clone(),
            waits_for: and_more(call.awaited.iter().map(awaited), call.awaited_count),
        });
        let unmatched = blocked.unmatched.iter().map(|message| {
            let (bytes, peer) = (message.bytes.unwrap_or(0), peer(message));
            let of = if message.is_collective { " in a collective" } else { "" };
            format!("{bytes} bytes from {peer}{of}{}", envelope(message))
        });
        let unmatched = and_more(unmatched, blocked.unmatched_count);
        Doing { state: State::Blocked, calls: calls.collect(), unmatched }
    }

    fn peer(&self, of: &Subject, peer: Option<Name>, is_relative: bool) -> String {
        let Some(name) = peer else { return "any rank".to_owned() };
        match self.places.get(&name).map(|&at| &self.subjects[at]) {
            None => name.to_string(),
            Some(peer) if peer.job == of.job && is_relative => {
                format!("its rank {:+}", peer.rank as i64 - of.rank as i64)
            }
            Some(peer) if peer.job == of.job => format!("rank {}", peer.rank),
            Some(peer) if peer.job == 0 => format!("rank {} of the first job", peer.rank),
            Some(peer) => ranks_of(peer.job, &[peer.rank]),
        }
    }

    fn cycle(&self) -> Vec<String> {
        let is_blocked = |at: &usize| self.subjects[*at].blocked().is_some();
        let mut laggards = HashMap::new();
        for at in (0..self.subjects.len()).filter(is_blocked) {
            if !self.subjects[at].is_finalizing() {
                laggards.entry(self.subjects[at].job).or_insert(at);
            }
        }
        let next = |subject: &Subject| {
            let awaited = subject.calls().iter().flat_map(|call| &call.awaited);
            let mut peers = awaited.filter_map(|message| self.places.get(&message.peer?).copied());
            let laggard = laggards.get(&subject.job).filter(|_| subject.is_finalizing());
            peers.find(is_blocked).or(laggard.copied())
        };
        let mut is_seen = vec![false; self.subjects.len()];
        for start in 0..self.subjects.len() {
            let (mut path, mut at) = (Vec::new(), Some(start));
            while let Some(here) = at.filter(|&here| !std::mem::replace(&mut is_seen[here], true)) {
                path.push(here);
                at = next(&self.subjects[here]);
            }
            if let Some(first) = path.iter().position(|&each| Some(each) == at) {
                let members = path[first..].iter().map(|&at| &self.subjects[at]);
                return members.map(|each| ranks_of(each.job, &[each.rank])).collect();
            }
        }
        Vec::new()
    }

    fn different_collectives(&self) -> Vec<String> {
        type Callers<'a> = BTreeMap<(usize, &'a str), Vec<usize>>;
        let mut places = BTreeMap::<u64, (&Place, Callers)>::new();
        for subject in self.subjects {
            for call in subject.calls() {
                let Some(place) = &call.collective else { continue };
                let callers = &mut places.entry(place.id).or_insert((place, Callers::new())).1;
                callers.entry((subject.job, &call.name)).or_default().push(subject.rank);
            }
        }
        let describe = |(place, callers): (&Place, Callers)| {
            let names: HashSet<&str> = callers.keys().map(|key| key.1).collect();
            let mut callers = Vec::from_iter(callers);
            callers.sort_by_key(|((job, _), ranks)| (*job, ranks[0]));
            let parts = callers
                .iter()
                .map(|((job, name), ranks)| format!("{} in {name}", ranks_of(*job, ranks)));
            (names.len() > 1)
                .then(|| format!("{}: {}", place.name, Vec::from_iter(parts).join("; ")))
        };
        places.into_values().filter_map(describe).collect()
    }
}

fn envelope(Message { tag, place, is_collective, .. }: &Message) -> String {
    let Some(Place { name, .. }) = place else { return String::new() };
    match tag {
        _ if *is_collective => format!(", on {name}"),
        Some(tag) => format!(", tag {tag}, on {name}"),
        None => format!(", any tag, on {name}"),
    }
}

fn and_more(items: impl Iterator<Item = String>, count: usize) -> Vec<String> {
    let mut items = Vec::from_iter(items);
    let more = count.saturating_sub(items.len());
    items.extend((more > 0).then(|| format!("{more} more")));
    items
}

fn shortened(items: &[String], separator: &str) -> String {
    and_more(items.iter().take(SHOWN_ITEMS).cloned(), items.len()).join(separator)
}

/// As in "ranks 0-3, 7".
fn ranks_of(job: usize, ranks: &[usize]) -> String {
    let runs = ranks.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
    let mut text = format!("{noun} {}", shortened(&Vec::from_iter(runs), ", "));
    if job > 0 {
        let _ = write!(text, " of spawned job {job}");
    }
    text
}

/// Indented lines, each of which a newline opens, to follow a heading.
impl Display for View {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Group { job, ranks, hosts, doing } in self.groups.iter().take(SHOWN_GROUPS) {
            let who = format!("{} on {}", ranks_of(*job, ranks), shortened(hosts, ", "));
            match doing.state {
                State::Outside => write!(f, "\n  {who}: not through MPI_Init")?,
                State::Running => write!(f, "\n  {who}: running")?,
                State::Silent => write!(f, "\n  {who}: not answering; stopped, or cut off")?,
                State::Finalized => write!(f, "\n  {who}: finalized")?,
                State::Ended => write!(f, "\n  {who}: ended")?,
                State::Blocked => {}
            }
            for Wait { call, waits_for } in &doing.calls {
                let verb = if waits_for.is_empty() { "" } else { " waits for " };
                write!(f, "\n  {who}: {call}{verb}{}", waits_for.join("; and "))?;
            }
            doing.unmatched.iter().try_for_each(|each| write!(f, "\n    unmatched: {each}"))?;
        }
        if let Some(more @ 1..) = self.groups.len().checked_sub(SHOWN_GROUPS) {
            write!(f, "\n  and {more} more groups of ranks")?;
        }
        if let Some(first) = self.cycle.first() {
            write!(f, "\n  cycle: {} -> {first}", shortened(&self.cycle, " -> "))?;
        }
        let mut places = self.different_collectives.iter().take(SHOWN_ITEMS);
        places.try_for_each(|each| write!(f, "\n  different collectives on {each}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(rank: usize) -> Name {
        Name { job: 9, rank: rank as u32 }
    }

    fn world() -> Option<Place> {
        Some(Place { id: 1, name: "MPI_COMM_WORLD".into() })
    }

    fn message(peer: usize, bytes: Option<usize>, tag: u32) -> Message {
        let (peer, tag) = (Some(name(peer)), Some(tag));
        Message { peer, bytes, tag, place: world(), is_collective: false }
    }

    fn blocked(call: &str, awaited: &[Message]) -> Blocked {
        let (awaited_count, awaited) = (awaited.len(), awaited.to_vec());
        let calls = vec![Call { name: call.into(), collective: None, awaited, awaited_count }];
        Blocked { calls, stamp: Some(1), ..Blocked::default() }
    }

    fn job(ranks: impl IntoIterator<Item = Blocked>) -> Vec<Subject> {
        let subject = |(rank, blocked)| {
            let sight = Ok(Sight::Blocked(blocked));
            Subject { job: 0, rank, host: "a".into(), name: Some(name(rank)), sight }
        };
        ranks.into_iter().enumerate().map(subject).collect()
    }

    #[test]
    fn a_wrong_tag_shows_beside_the_receive_and_finalize_closes_the_cycle() {
        let mut receiver = blocked("MPI_Recv", &[message(2, None, 5)]);
        (receiver.unmatched, receiver.unmatched_count) = (vec![message(2, Some(4), 6)], 3);
        let subjects = job([receiver, blocked(FINALIZE, &[]), blocked(FINALIZE, &[])]);
        let expected = "
  rank 0 on a: MPI_Recv waits for a message from rank 2, tag 5, on MPI_COMM_WORLD
    unmatched: 4 bytes from rank 2, tag 6, on MPI_COMM_WORLD
    unmatched: 2 more
  ranks 1-2 on a: MPI_Finalize
  cycle: rank 0 -> rank 2 -> rank 0";
        assert_eq!(View::of(&subjects).to_string(), expected);
    }

    #[test]
    fn a_long_ring_takes_two_groups() {
        let ring =
            (0..1000).map(|rank| blocked("MPI_Send", &[message((rank + 1) % 1000, Some(9), 0)]));
        let view = View::of(&job(ring));
        assert_eq!((view.groups.len(), view.cycle.len()), (2, 1000));
        let text = view.to_string();
        assert!(
            text.contains("ranks 0-998 on a: MPI_Send waits for its rank +1 to receive 9 bytes")
        );
        assert!(text.ends_with("rank 11 -> 988 more -> rank 0"), "{text}");
    }

    #[test]
    fn different_collectives_are_named_only_if_they_differ() {
        let view = |names: [&str; 3]| {
            let mut ranks = names.map(|name| blocked(name, &[]));
            ranks.iter_mut().for_each(|rank| rank.calls[0].collective = world());
            View::of(&job(ranks)).different_collectives
        };
        assert_eq!(view(["MPI_Bcast"; 3]), [""; 0]);
        assert_eq!(
            view(["MPI_Bcast", "MPI_Barrier", "MPI_Bcast"]),
            ["MPI_COMM_WORLD: ranks 0, 2 in MPI_Bcast; rank 1 in MPI_Barrier"]
        );
    }

    #[test]
    fn one_rank_that_could_move_spares_the_job() {
        let stuck = || blocked("MPI_Recv", &[]);
        let with = |sight| {
            let mut subjects = job([stuck(), stuck()]);
            subjects[1].sight = sight;
            stamps(&subjects)
        };
        assert_eq!(with(Ok(Sight::Blocked(stuck()))), Some(vec![1, 1]));
        assert_eq!(with(Err(State::Ended)), Some(vec![1]));
        let connected = Blocked { acquaintances: vec![8], ..stuck() };
        let restless = Blocked { stamp: None, ..stuck() };
        for sight in [Sight::Running, Sight::Blocked(connected), Sight::Blocked(restless)] {
            assert_eq!(with(Ok(sight)), None);
        }
        assert_eq!([with(Err(State::Silent)), with(Err(State::Outside))], [None, None]);
    }
}
