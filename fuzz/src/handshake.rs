#![no_main]

use btl_tcp::fuzz::{ADDRESSES, HANDSHAKE};
use mpi_core::dynamic::fuzz::OFFERS;

const SUBJECTS: &[fuzzing::Subject] = &[HANDSHAKE, ADDRESSES, OFFERS];

libfuzzer_sys::fuzz_target!(init: fuzzing::sow(SUBJECTS), |input: &[u8]| {
    fuzzing::run(SUBJECTS, input);
});
