#![no_main]

use launch::mpiexec::fuzz::{ORDERS, REPORTS, SEALS, TICKETS};
use oversight::fuzz::WORDS;

const SUBJECTS: &[fuzzing::Subject] = &[SEALS, ORDERS, REPORTS, TICKETS, WORDS];

libfuzzer_sys::fuzz_target!(init: fuzzing::sow(SUBJECTS), |input: &[u8]| {
    fuzzing::run(SUBJECTS, input);
});
