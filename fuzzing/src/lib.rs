//! Checks for parsers of outside bytes, which run alike under libFuzzer and in `cargo test`.
//!
//! A crate describes each of its parsers as a [`Subject`]. A target in `fuzz/` is a list of
//! subjects, among which the first byte of an input chooses.
//!
//! Linking this crate replaces the allocator, so nothing that is installed may depend on it.

mod input;
mod meter;
mod mutate;

use std::path::Path;

pub use input::{Input, pieces};

/// What a subject may hold for each byte of its input. A word of two bytes can become a table's
/// entry with strings in it, and a growing table is there twice.
const BYTES_PER_BYTE: usize = 256;

#[derive(Clone, Copy)]
pub struct Subject {
    pub name: &'static str,
    /// Valid inputs, which between them reach every state.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Feeds the parser, and panics if it misbehaves.
    pub body: fn(Input),
    /// The memory that it may hold on the word of an input, however short.
    pub fixed_bytes: usize,
}

impl Subject {
    pub fn check(&self, input: &[u8]) {
        let allowed = self.fixed_bytes + BYTES_PER_BYTE * input.len();
        let held = meter::peak_bytes(|| (self.body)(Input(input)));
        assert!(held <= allowed, "{} held {held} bytes, and {allowed} is the most", self.name);
    }

    /// Checks the seeds, and then `rounds` mutations of them that are the same in every run.
    pub fn check_mutations(&self, rounds: usize) {
        let (seeds, mut rng) = ((self.seeds)(), fastrand::Rng::with_seed(1));
        let mutations = (0..rounds).map(|_| mutate::one_of(&seeds, &mut rng));
        for input in seeds.iter().cloned().chain(mutations) {
            let outcome = std::panic::catch_unwind(|| self.check(&input));
            assert!(outcome.is_ok(), "{} fails on b\"{}\"", self.name, input.escape_ascii());
        }
    }
}

/// One execution of a fuzz target.
pub fn run(subjects: &[Subject], input: &[u8]) {
    let mut input = Input(input);
    input.pick(subjects).check(input.0);
}

/// Writes a target's seeds into the folder that `FUZZ_SEEDS` names, if it is set.
pub fn sow(subjects: &[Subject]) {
    let Some(folder) = std::env::var_os("FUZZ_SEEDS") else { return };
    for (subject, choice) in subjects.iter().zip(0..) {
        for (number, seed) in (subject.seeds)().iter().enumerate() {
            let file = Path::new(&folder).join(format!("seed-{}-{number}", subject.name));
            std::fs::write(file, [&[choice], &seed[..]].concat()).expect("a folder for the seeds");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[should_panic = "trusting fails on"]
    fn a_parser_that_allocates_on_an_inputs_word_is_caught() {
        let body = |mut input: Input| drop(std::hint::black_box(vec![0u8; input.short() << 4]));
        let seeds = || vec![vec![1, 0]];
        Subject { name: "trusting", seeds, body, fixed_bytes: 1 << 16 }.check_mutations(100);
    }
}
