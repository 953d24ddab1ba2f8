//! Transfers of more than 4 GiB. The two ranks need 8 GiB of memory between them.

use std::sync::Mutex;

use tests::{Job, Transport, compile};

fn passes(program: &str) {
    static MEMORY: Mutex<()> = Mutex::new(());
    let _one_at_a_time = MEMORY.lock();
    for transport in Transport::ALL {
        let job = Job::new(compile(program)).ranks(2).transport(transport);
        assert_eq!(job.run().success().stdout, "passed\n");
    }
}

#[test]
fn a_message_past_4_gib_arrives_whole() {
    passes("large");
}

#[test]
fn a_collectives_total_passes_4_gib() {
    passes("large_collectives");
}

#[test]
fn one_sided_sizes_and_displacements_pass_32_bits() {
    passes("one_sided/large");
}
