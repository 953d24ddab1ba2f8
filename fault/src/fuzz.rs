//! One witness, whose peers send any notes. For `cargo xtask fuzz` and the quick tests.

use std::collections::HashSet;

use base::{Directory, Name, Process};
use fuzzing::{Input, Subject, pieces};

use crate::{Act, Note, Notice, Relay, Roll, Vote, Witness};

pub const NOTES: Subject = Subject { name: "notes", seeds, body, fixed_bytes: 32 << 10 };

const JOB: u64 = 1;
const SIZE: u32 = 6;
/// It has a parent and a child, and is the root once two have failed.
const ME: Process = Process(2);
const RELAYS: [Relay; 2] = [Relay::Peers, Relay::Launcher];

// A piece is a step, a process or a table, and for `HEAR` a note.
const HEAR: u8 = 0;
const CAST: u8 = 1;
const SHUN: u8 = 2;

struct Everyone;

impl Roll for Everyone {
    fn size(&self) -> u32 {
        SIZE
    }

    fn process(&self, place: u32) -> Process {
        assert!(place < SIZE);
        Process(place)
    }

    fn place(&self, process: Process) -> Option<u32> {
        (process.0 < SIZE).then_some(process.0)
    }
}

fn witness(me: Process, relay: Relay) -> Witness<Everyone> {
    Witness::new(me, SIZE, Directory::new(JOB, SIZE), relay)
}

/// What `ME` does and hears while a whole job agrees, before and after each of `notices`.
fn story(notices: &[Notice]) -> Vec<Vec<u8>> {
    let mut all = Vec::from_iter((0..SIZE).map(|rank| witness(Process(rank), Relay::Peers)));
    let mut steps = Vec::new();
    for notice in [None].into_iter().chain(notices.iter().map(Some)) {
        notice.into_iter().for_each(|notice| all[5].announce(notice.clone()));
        for each in &mut all {
            each.cast(0, || Everyone, Vote::default());
        }
        steps.push(vec![CAST, 0]);
        while let Some((from, act)) = all.iter_mut().find_map(|it| Some((it.me, it.next_act()?))) {
            let Act::Send(to, note) = act else { continue };
            steps.extend((to == ME).then(|| [vec![HEAR, from.0 as u8], note.encode()].concat()));
            all[to.index()].hear(from, note);
        }
    }
    steps
}

fn seeds() -> Vec<Vec<u8>> {
    let name = |rank| Name { job: JOB, rank };
    let failed = |rank| Notice::Failed { who: name(rank), cause: "it was killed".into() };
    let stories = [
        story(&[Notice::Revoked(4), Notice::Told]),
        story(&[failed(0), Notice::Gone(name(1)), failed(3), failed(ME.0)]),
        [vec![vec![SHUN, 3]], story(&[failed(4)])].concat(),
    ];
    let forms = |story: &Vec<Vec<u8>>| [0, 1].map(|relay| [vec![relay], pieces(story)].concat());
    stories.iter().flat_map(forms).collect()
}

fn body(mut input: Input) {
    let mut witness = witness(ME, input.pick(&RELAYS));
    let (mut heeded, mut tickets) = (HashSet::new(), Vec::new());
    while witness.next_act().is_some() {}
    for mut piece in input.pieces().map(Input) {
        let (step, number) = (piece.pick(&[HEAR, CAST, SHUN]), u32::from(piece.byte()));
        // The last is of another job.
        let other = Some(Process(number % (SIZE + 1))).filter(|&other| other != ME);
        match (step, other, Note::decode(piece.0)) {
            (HEAR, Some(from), Some(note)) => {
                assert_eq!(Note::decode(&note.encode()).as_ref(), Some(&note));
                witness.hear(from, note);
            }
            (CAST, ..) if tickets.len() < 8 => {
                tickets.push(witness.cast((number % 2).into(), || Everyone, Vote::default()));
            }
            (SHUN, Some(other), _) => witness.shun(other),
            _ => {}
        }
        while let Some(act) = witness.next_act() {
            match act {
                Act::Send(to, _) | Act::Watch(to) => {
                    assert!(to != ME && !witness.is_out(to) && !witness.is_outcast())
                }
                Act::Heed(notice) => assert!(heeded.insert(notice.gist()), "it is no news"),
                Act::Report(_) => assert!(witness.ring.is_none()),
            }
        }
        tickets.retain(|&ticket| {
            let decision = witness.take(ticket);
            assert!(decision.iter().flat_map(|vote| &vote.failed).all(|&place| place < SIZE));
            decision.is_none()
        });
    }
}

#[test]
fn no_note_makes_a_witness_repeat_news_address_the_dead_or_blame_a_stranger() {
    NOTES.check_mutations(20_000);
}
