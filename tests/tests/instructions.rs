//! Guards the fast path by callgrind's count of instructions, which no other load changes.

use tests::{Job, compile, skip};

/// Of a call, with the few that pass its arguments. They leave a tenth to spare.
const MOST_TO_SEND: u64 = 135;
const MOST_TO_RECEIVE: u64 = 292;
const CALLS: u64 = 1000;

#[test]
fn a_short_send_and_receive_keep_to_their_instructions() {
    if std::process::Command::new("valgrind").arg("--version").output().is_err() {
        return skip("it needs valgrind");
    } else if !cfg!(target_arch = "x86_64") || base::cores::allowed().len() < 2 {
        return skip("the counts are those of x86-64, with a core for each rank");
    }
    let folder = tempfile::tempdir().unwrap();
    let flags =
        ["--tool=callgrind", "--toggle-collect=counted_*", "--callgrind-out-file=%q{PMI_RANK}"];
    let job = Job::new("valgrind").args(flags).arg(compile("counted_calls"));
    job.ranks(2).folder(&folder).run().success();
    let [send, receive] = ["0", "1"].map(|rank| {
        let profile = std::fs::read_to_string(folder.path().join(rank)).unwrap();
        let total = profile.lines().find_map(|line| line.strip_prefix("totals: "));
        total.unwrap().parse::<u64>().unwrap() / CALLS
    });
    let is_near = |count, most| (most / 2..=most).contains(&count);
    assert!(
        is_near(send, MOST_TO_SEND) && is_near(receive, MOST_TO_RECEIVE),
        "a send takes {send} instructions, and a receive {receive}"
    );
}
