#![no_main]

use launch::mpiexec::fuzz::REQUESTS;
use pmi::fuzz::{MAPPING, REPLIES, SPAWN};

const SUBJECTS: &[fuzzing::Subject] = &[REPLIES, MAPPING, SPAWN, REQUESTS];

libfuzzer_sys::fuzz_target!(init: fuzzing::sow(SUBJECTS), |input: &[u8]| {
    fuzzing::run(SUBJECTS, input);
});
