//! Judging the programs of `tests/c/failures` in which every rank says that it dies or survives.

use std::path::Path;
use std::process::Command;

use xtask::supervise::Outcome;

use crate::or_panic;

/// The cases that such a program lists when it is given no arguments.
pub fn cases(program: &Path) -> Vec<String> {
    or_panic(xtask::capture(&mut Command::new(program))).lines().map(String::from).collect()
}

/// Checks that each rank either died on purpose or came to the end, and returns those that died.
#[track_caller]
pub fn the_dead(outcome: &Outcome, ranks: usize) -> Vec<usize> {
    let says = |rank, word| outcome.stdout.contains(&format!("rank {rank} {word}\n"));
    let is_accounted_for = |rank| says(rank, "dies") != says(rank, "survives");
    assert!((0..ranks).all(is_accounted_for), "a rank came to no planned end in {outcome}");
    (0..ranks).filter(|&rank| says(rank, "dies")).collect()
}

/// Under `mpiexec --keep-going` each death is one message, and the job succeeds.
#[track_caller]
pub fn check_kept_going(outcome: &Outcome, ranks: usize) {
    let (dead, said) = (the_dead(outcome, ranks), outcome.messages());
    let is_told = |rank| {
        let who = format!("rank {rank} on ");
        said.iter().any(|line| line.contains(&who) && line.contains("SIGKILL"))
    };
    let is_right = outcome.code == 0 && said.len() == dead.len() && dead.iter().all(is_told);
    assert!(is_right, "expected success and one message for each of {dead:?} from {outcome}");
}
