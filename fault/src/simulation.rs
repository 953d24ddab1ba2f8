//! Whole jobs of witnesses under a seeded simulator that kills and stops processes, resets
//! connections and cuts links, while the survivors agree again and again and finally leave.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::panic::catch_unwind;

use base::{Directory, Name, Process};
use fastrand::Rng;

use crate::{Act, Note, Notice, Relay, Roll, Ticket, Vote, Witness};

const JOB: u64 = 7;

/// The job's ranks, turned so that places are not ranks.
struct Turned {
    size: u32,
    by: u32,
}

impl Roll for Turned {
    fn size(&self) -> u32 {
        self.size
    }

    fn process(&self, place: u32) -> Process {
        Process((place + self.by) % self.size)
    }

    fn place(&self, process: Process) -> Option<u32> {
        Some((process.0 + self.size - self.by) % self.size)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Life {
    Running,
    Stopped,
    Dead,
    Left,
}

struct Node {
    witness: Witness<Turned>,
    life: Life,
    ward: Option<usize>,
    from_launcher: VecDeque<Notice>,
    tickets: VecDeque<Ticket>,
    cast: usize,
    decisions: Vec<Vote>,
    heeded: BTreeSet<(u8, u64, u32)>,
}

/// A fault that a test plants, to see that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Bug {
    LoseNotes,
    /// One process shuns another that nobody else is told of.
    SuspectAlone,
}

struct World {
    rng: Rng,
    relay: Relay,
    bug: Option<Bug>,
    rounds: usize,
    turn: u32,
    nodes: Vec<Node>,
    links: BTreeMap<(usize, usize), VecDeque<Note>>,
    /// Each end of a broken link, which has yet to notice unless it is in `noticed`.
    broken: BTreeSet<(usize, usize)>,
    noticed: BTreeSet<(usize, usize)>,
    /// Those that the launcher has declared out.
    declared: BTreeSet<usize>,
}

fn name(rank: usize) -> Name {
    Name { job: JOB, rank: rank as u32 }
}

fn failed(rank: usize) -> Notice {
    Notice::Failed { who: name(rank), cause: String::new() }
}

impl World {
    fn run(seed: u64, bug: Option<Bug>) {
        let mut rng = Rng::with_seed(seed);
        let most = [4, 9, 20][rng.usize(..3)];
        let (size, relay) = (rng.u32(1..=most), [Relay::Launcher, Relay::Peers][rng.usize(..2)]);
        let node = |rank| Node {
            witness: Witness::new(Process(rank), size, Directory::new(JOB, size), relay),
            life: Life::Running,
            ward: None,
            from_launcher: VecDeque::new(),
            tickets: VecDeque::new(),
            cast: 0,
            decisions: Vec::new(),
            heeded: BTreeSet::new(),
        };
        let (links, broken, noticed, declared) = Default::default();
        let (nodes, rounds, turn) =
            ((0..size).map(node).collect(), rng.usize(1..4), rng.u32(..size));
        let mut world =
            Self { rng, relay, bug, rounds, turn, nodes, links, broken, noticed, declared };
        let (steps, faults) = (size as usize * rounds * 8, world.rng.usize(..=size as usize));
        for _ in 0..steps {
            if world.rng.usize(..steps) < faults {
                world.strike();
            }
            let me = world.rng.usize(..world.nodes.len());
            world.step(me, false);
        }
        world.settle();
        world.check();
    }

    fn strike(&mut self) {
        let [victim, other] = [(); 2].map(|()| self.rng.usize(..self.nodes.len()));
        // The root's death is the hard case.
        let root =
            (0..self.nodes.len()).map(|place| (place + self.turn as usize) % self.nodes.len());
        let root = root.into_iter().find(|&rank| self.nodes[rank].life == Life::Running);
        let victim = root.filter(|_| self.rng.bool()).unwrap_or(victim);
        if self.nodes[victim].life != Life::Running {
            return;
        }
        match self.rng.u8(0..8) {
            _ if self.bug == Some(Bug::SuspectAlone) && victim != other => {
                self.nodes[other].witness.shun(Process(victim as u32));
            }
            0 => self.nodes[victim].life = Life::Stopped,
            1 => self.nodes[victim].witness.announce(Notice::Revoked(other as u64)),
            // A reset is noticed at both ends. A cut is noticed by whoever sends into it.
            kind @ (2 | 3) if victim != other => {
                for link in [(victim, other), (other, victim)] {
                    self.broken.insert(link);
                    let notes = self.links.entry(link).or_default();
                    notes.extend((kind == 2).then_some(Note::Hello));
                }
            }
            _ => self.end(victim, Life::Dead),
        }
    }

    fn end(&mut self, rank: usize, life: Life) {
        self.nodes[rank].life = life;
        if life == Life::Dead {
            for (_, notes) in self.links.iter_mut().filter(|((from, _), _)| *from == rank) {
                notes.truncate(self.rng.usize(..=notes.len()));
            }
        }
        if self.relay == Relay::Launcher && self.declared.insert(rank) {
            self.broadcast(&self.obituary(rank));
        }
    }

    fn obituary(&self, rank: usize) -> Notice {
        if self.nodes[rank].life == Life::Left { Notice::Gone(name(rank)) } else { failed(rank) }
    }

    fn broadcast(&mut self, notice: &Notice) {
        self.nodes.iter_mut().for_each(|node| node.from_launcher.push_back(notice.clone()));
    }

    /// Does one of the things that `me` can, or else all of them. Says whether there was any.
    fn step(&mut self, me: usize, all: bool) -> bool {
        if self.nodes[me].life != Life::Running {
            return false;
        }
        let choice = self.rng.usize(..8);
        let deeds = [Self::cast, Self::hear_launcher, Self::patrol, Self::leave, Self::receive];
        let mut moved = self.act(me);
        for (at, deed) in deeds.iter().enumerate() {
            if (all || at == choice.min(4)) && self.nodes[me].life == Life::Running {
                moved |= deed(self, me) | self.act(me);
            }
        }
        moved
    }

    fn cast(&mut self, me: usize) -> bool {
        let roll = Turned { size: self.nodes.len() as u32, by: self.turn };
        let node = &mut self.nodes[me];
        if node.cast == self.rounds || node.tickets.len() == 2 {
            return false;
        }
        node.cast += 1;
        let vote = Vote { flags: !(1 << me), ..Vote::default() };
        node.tickets.push_back(node.witness.cast(1, || roll, vote));
        true
    }

    fn hear_launcher(&mut self, me: usize) -> bool {
        let Some(notice) = self.nodes[me].from_launcher.pop_front() else { return false };
        if let Notice::Gone(who) = notice {
            while self.receive_from(who.rank as usize, me) {}
        }
        self.nodes[me].witness.learn(notice);
        true
    }

    fn patrol(&mut self, me: usize) -> bool {
        let has_ended = |&ward: &usize| matches!(self.nodes[ward].life, Life::Dead | Life::Left);
        if let Some(ward) = self.nodes[me].ward.filter(has_ended) {
            self.nodes[me].ward = None;
            while self.receive_from(ward, me) {}
            let notice = self.obituary(ward);
            self.nodes[me].witness.announce(notice);
            return true;
        }
        let is_felt = |link: &&(usize, usize)| {
            let is_used = self.links.get(link).is_some_and(|notes| !notes.is_empty());
            (is_used || self.nodes[me].ward == Some(link.1)) && !self.noticed.contains(link)
        };
        let Some(&(_, peer)) = self.broken.range((me, 0)..(me + 1, 0)).find(is_felt) else {
            return false;
        };
        self.noticed.insert((me, peer));
        if self.relay == Relay::Peers {
            self.nodes[me].witness.announce(failed(peer));
        } else if !self.declared.contains(&me) && self.declared.insert(peer) {
            self.broadcast(&failed(peer));
        }
        true
    }

    /// An outcast is ended when its grace runs out. Others leave when they are done, as some do.
    fn leave(&mut self, me: usize) -> bool {
        let node = &self.nodes[me];
        if node.witness.is_outcast() {
            self.end(me, Life::Dead);
        } else if node.decisions.len() == self.rounds && me % 3 == 2 {
            self.end(me, Life::Left);
        }
        self.nodes[me].life != Life::Running
    }

    fn receive(&mut self, me: usize) -> bool {
        let (size, first) = (self.nodes.len(), self.rng.usize(..self.nodes.len()));
        (first..size).chain(0..first).any(|from| self.receive_from(from, me))
    }

    fn receive_from(&mut self, from: usize, me: usize) -> bool {
        let notes = self.links.get_mut(&(from, me)).filter(|_| !self.broken.contains(&(from, me)));
        let Some(note) = notes.and_then(VecDeque::pop_front) else { return false };
        let note = Note::decode(&note.encode()).unwrap();
        if self.bug != Some(Bug::LoseNotes) || self.rng.u8(0..10) > 0 {
            self.nodes[me].witness.hear(Process(from as u32), note);
        }
        true
    }

    fn act(&mut self, me: usize) -> bool {
        let mut moved = false;
        while let Some(act) = self.nodes[me].witness.next_act() {
            moved = true;
            match act {
                Act::Send(to, note) => {
                    self.links.entry((me, to.index())).or_default().push_back(note)
                }
                Act::Watch(ward) => self.nodes[me].ward = Some(ward.index()),
                Act::Report(notice) => self.broadcast(&notice),
                Act::Heed(notice) => {
                    self.nodes[me].heeded.insert(notice.gist());
                    // The engine tells the accused before it hangs up.
                    if let (Notice::Failed { who, .. }, Relay::Peers) = (&notice, self.relay) {
                        let link = self.links.entry((me, who.rank as usize)).or_default();
                        link.push_back(Note::Notice(notice));
                    }
                }
            }
        }
        let node = &mut self.nodes[me];
        while let Some(decision) = node.tickets.front().and_then(|&it| node.witness.take(it)) {
            node.tickets.pop_front();
            node.decisions.push(decision);
        }
        moved
    }

    fn settle(&mut self) {
        let stopped = self.nodes.iter_mut().filter(|node| node.life == Life::Stopped);
        stopped.for_each(|node| node.life = Life::Running);
        while (0..self.nodes.len()).fold(false, |moved, me| self.step(me, true) | moved) {}
    }

    fn check(&self) {
        let roll = Turned { size: self.nodes.len() as u32, by: self.turn };
        let survivors =
            self.nodes.iter().enumerate().filter(|(_, node)| node.life == Life::Running);
        let survivors = Vec::from_iter(survivors);
        for &(me, node) in &survivors {
            assert_eq!(node.decisions.len(), self.rounds, "rank {me} hangs");
            let shuns = |node: &Node, rank: usize| node.witness.is_out(Process(rank as u32));
            for (rank, other) in self.nodes.iter().enumerate() {
                assert!(other.life == Life::Running || shuns(node, rank), "an end went unnoticed");
            }
            for &(rank, other) in &survivors {
                // With no launcher to judge, ranks that are cut off from each other go their ways.
                if shuns(node, rank) || shuns(other, me) {
                    assert!(self.relay == Relay::Peers && !self.broken.is_empty());
                } else if self.relay == Relay::Launcher || self.broken.is_empty() {
                    assert_eq!(node.decisions, other.decisions);
                    assert_eq!(node.heeded, other.heeded);
                }
            }
            for Vote { flags, failed, .. } in &node.decisions {
                for (rank, other) in self.nodes.iter().enumerate() {
                    let is_named = failed.contains(&roll.place(Process(rank as u32)).unwrap());
                    assert!(flags >> rank & 1 == 0 || is_named, "a vote was passed over");
                    let is_whole = other.life == Life::Running && self.broken.is_empty();
                    assert!(!(is_named && is_whole), "a survivor is said to have failed");
                }
                assert_eq!(flags >> self.nodes.len(), u64::MAX >> self.nodes.len());
            }
        }
    }
}

#[test]
fn a_hundred_thousand_seeds_end_in_agreement() {
    for seed in 0..100_000 {
        assert!(catch_unwind(|| World::run(seed, None)).is_ok(), "seed {seed} failed");
    }
}

#[test]
fn the_simulator_catches_planted_bugs() {
    for bug in [Bug::LoseNotes, Bug::SuspectAlone] {
        let caught = (0..40).filter(|&seed| catch_unwind(|| World::run(seed, Some(bug))).is_err());
        assert!(caught.count() >= 10, "{bug:?} mostly went unnoticed");
    }
}
