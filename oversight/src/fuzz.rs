//! A job whose ranks say anything. For `cargo xtask fuzz` and the quick tests.

use std::fmt::Debug;

use base::Name;
use fault::Notice;
use fuzzing::{Input, pieces};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{
    Bidding, Blocked, Call, MESSAGE_MAX_BYTES, Message, Place, Sight, State, Subject, View, Word,
    decode, encode, stamps,
};

/// Each piece is what one rank has said.
pub const WORDS: fuzzing::Subject =
    fuzzing::Subject { name: "words", seeds, body, fixed_bytes: 128 << 10 };

/// More than are shown one by one.
const MOST_RANKS: usize = 48;

fn name(at: usize) -> Name {
    Name { job: 9, rank: at as u32 }
}

fn seeds() -> Vec<Vec<u8>> {
    let waiting = |call: &str, peer: usize| {
        let place = Some(Place { id: 1, name: "W".into() });
        let (peer, collective) = (Some(name(peer)), place.clone());
        let message = Message { peer, bytes: Some(4), tag: Some(5), place, is_collective: false };
        let awaited = vec![Message { bytes: None, ..message.clone() }];
        let calls = vec![Call { name: call.into(), collective, awaited, awaited_count: 2 }];
        let (unmatched, stamp, acquaintances) = (vec![message], Some(1), vec![9]);
        let blocked = Blocked { calls, unmatched, stamp, acquaintances, ..Blocked::default() };
        encode(&Word::Seen(1, Sight::Blocked(blocked)))
    };
    let failed = Notice::Failed { who: name(1), cause: "it was killed".into() };
    let others = [
        Word::Hello(9),
        Word::Lost { peer: name(0), cause: "it hung up".into() },
        Word::Notice(failed.clone()),
        Word::Follows { status: 1, message: "no".into() },
        Word::Seen(2, Sight::Running),
        Word::Bye,
    ];
    vec![
        pieces([waiting("MPI_Bcast", 1), waiting("MPI_Barrier", 2), waiting("MPI_Finalize", 7)]),
        pieces((0..20).map(|at| waiting("MPI_Recv", (at + 1) % 20))),
        pieces(others.iter().map(encode)),
        pieces([Bidding::Notice(failed), Bidding::Look(3)].iter().map(encode)),
    ]
}

fn read<T: Serialize + DeserializeOwned + PartialEq + Debug>(bytes: &[u8]) -> Option<T> {
    let message = decode(bytes)?;
    assert!(bytes.len() <= MESSAGE_MAX_BYTES);
    assert_eq!(decode(&encode(&message)).as_ref(), Some(&message));
    Some(message)
}

fn body(input: Input) {
    let subject = |(at, bytes)| {
        read::<Bidding>(bytes);
        let sight = match read(bytes) {
            Some(Word::Seen(_, sight)) => Ok(sight),
            Some(Word::Bye) => Err(State::Finalized),
            Some(Word::Follows { .. }) => Err(State::Ended),
            Some(_) => Err(State::Silent),
            None => Err(State::Outside),
        };
        let name = (sight != Err(State::Outside)).then(|| name(at));
        Subject { job: at / 24, rank: at % 24, host: format!("n{}", at % 3), name, sight }
    };
    let subjects = Vec::from_iter(input.pieces().take(MOST_RANKS).enumerate().map(subject));
    let view = View::of(&subjects);

    let grouped = view.groups.iter().flat_map(|it| it.ranks.iter().map(|&rank| (it.job, rank)));
    let mut grouped = Vec::from_iter(grouped);
    grouped.sort_unstable();
    assert!(grouped.into_iter().eq(subjects.iter().map(|each| (each.job, each.rank))));
    let count = |is: fn(&Subject) -> bool| subjects.iter().filter(|each| is(each)).count();
    let blocked = count(|each| matches!(each.sight, Ok(Sight::Blocked(_))));
    let over = count(|each| matches!(each.sight, Err(State::Finalized | State::Ended)));
    assert!(view.cycle.len() <= blocked);
    assert!(
        stamps(&subjects)
            .is_none_or(|all| all.len() == blocked && blocked + over == subjects.len())
    );
    let text = view.to_string();
    assert!(text.is_empty() || text.starts_with("\n  "));
}

#[test]
fn whatever_ranks_say_each_is_in_one_group_and_only_the_blocked_are_deadlocked() {
    WORDS.check_mutations(10_000);
}
