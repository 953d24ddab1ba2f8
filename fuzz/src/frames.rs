#![no_main]

use btl_tcp::fuzz::FRAMING;
use fault::fuzz::NOTES;
use pml::fuzz::PROTOCOL;

const SUBJECTS: &[fuzzing::Subject] = &[FRAMING, PROTOCOL, NOTES];

libfuzzer_sys::fuzz_target!(init: fuzzing::sow(SUBJECTS), |input: &[u8]| {
    fuzzing::run(SUBJECTS, input);
});
