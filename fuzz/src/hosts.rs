#![no_main]

use launch::mpiexec::fuzz::{HOST_FILES, HOST_LISTS, SCHEDULERS};

const SUBJECTS: &[fuzzing::Subject] = &[HOST_FILES, HOST_LISTS, SCHEDULERS];

libfuzzer_sys::fuzz_target!(init: fuzzing::sow(SUBJECTS), |input: &[u8]| {
    fuzzing::run(SUBJECTS, input);
});
