//! One message of more than 4 GiB. The two ranks need 8 GiB of memory between them.

use std::sync::Mutex;

use tests::{Job, Transport, compile};

fn arrives_whole(transport: Transport) {
    static MEMORY: Mutex<()> = Mutex::new(());
    let _one_at_a_time = MEMORY.lock();
    let job = Job::new(compile("large")).ranks(2).transport(transport);
    assert_eq!(job.run().success().stdout, "passed\n");
}

#[test]
fn a_message_past_4_gib_arrives_whole_on_sm() {
    arrives_whole(Transport::Sm);
}

#[test]
fn a_message_past_4_gib_arrives_whole_on_tcp() {
    arrives_whole(Transport::Tcp);
}
