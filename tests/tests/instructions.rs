//! Guards the fast path by its instructions, which no other load changes.

use tests::{Job, compile, skip};

/// Of a call, with the few that pass its arguments. They leave a tenth to spare.
const MOST_TO_SEND: u64 = 135;
const MOST_TO_RECEIVE: u64 = 292;
/// A stream of sends is bound by these. Each register that a call saves is one.
const MOST_STORES_TO_SEND: u64 = 15;
/// For one of 256 receives in a wait for all. It takes about 360, and 1,400 if that is quadratic.
const MOST_TO_COLLECT: u64 = 600;
const ROUNDS: u64 = 100;

fn why_not_counted() -> Option<&'static str> {
    if std::process::Command::new("valgrind").arg("--version").output().is_err() {
        return Some("it needs valgrind");
    }
    (!cfg!(target_arch = "x86_64") || base::cores::allowed().len() < 2)
        .then_some("the counts are those of x86-64, with a core for each rank")
}

/// Each rank's instructions and stores in its `counted_` functions, for one of a round's messages.
fn profile<const RANKS: usize>(program: &str, sizes: &[u64], messages: u64) -> [(u64, u64); RANKS] {
    let folder = tempfile::tempdir().unwrap();
    let flags = [
        "--tool=callgrind",
        "--cache-sim=yes",
        "--toggle-collect=counted_*",
        "--callgrind-out-file=%q{PMI_RANK}",
    ];
    let arguments = sizes.iter().chain([&messages]).map(u64::to_string);
    let job = Job::new("valgrind").args(flags).arg(compile(program)).args(arguments);
    job.ranks(RANKS).folder(&folder).run().success();
    std::array::from_fn(|rank| {
        let profile = std::fs::read_to_string(folder.path().join(rank.to_string())).unwrap();
        let total = profile.lines().find_map(|line| line.strip_prefix("totals: ")).unwrap();
        // Instructions, loads and stores come first. Zeros at the end are left out.
        let count = |nth| total.split(' ').nth(nth).map_or(0, |it| it.parse::<u64>().unwrap());
        (count(0) / (ROUNDS * messages), count(2) / (ROUNDS * messages))
    })
}

/// Those of a send, and of a receive, in bursts of so many messages.
fn count(bytes: u64, messages: u64) -> [(u64, u64); 2] {
    profile("counted_calls", &[bytes], messages)
}

#[test]
fn a_short_send_and_receive_keep_to_their_instructions() {
    if let Some(why) = why_not_counted() {
        return skip(why);
    }
    let [(send, stores), (receive, _)] = count(8, 10);
    let is_near = |count, most| (most / 2..=most).contains(&count);
    assert!(
        is_near(send, MOST_TO_SEND) && is_near(receive, MOST_TO_RECEIVE),
        "a send takes {send} instructions, and a receive {receive}"
    );
    assert!(is_near(stores, MOST_STORES_TO_SEND), "a send makes {stores} stores");
}

/// The queues would double the time of each of its messages.
#[test]
fn a_stream_keeps_to_the_express_path_past_4_kib() {
    if let Some(why) = why_not_counted() {
        return skip(why);
    }
    let [shorter, longer] = [4000, 4400].map(|bytes| count(bytes, 3)[0].0);
    assert!(
        (shorter..shorter * 5 / 4).contains(&longer),
        "a send of 4,000 B takes {shorter} instructions, and one of 4,400 B {longer}"
    );
}

/// Each change of peer ends a run of receives, and must not cost a look at all the rest.
#[test]
fn a_wait_for_receives_from_two_peers_in_turn_is_linear() {
    if let Some(why) = why_not_counted() {
        return skip(why);
    }
    let [.., (each, _)] = profile::<3>("counted_waitall", &[], 256);
    assert!(each <= MOST_TO_COLLECT, "each of 256 receives takes {each} instructions");
}

/// They make a reduction several times slower, and a compiler may choose them for any loop.
#[test]
fn no_reduction_gathers_its_elements() {
    if !cfg!(target_arch = "x86_64") {
        return skip("the instructions are those of x86-64");
    }
    let library = tests::dist().lib().join("libmpi.so.12");
    let listing = std::process::Command::new("objdump").arg("-dC").arg(library).output().unwrap();
    let listing = String::from_utf8_lossy(&listing.stdout);
    let is_a_loop =
        |function: &&str| function.lines().next().is_some_and(|it| it.contains("reduce::loops"));
    let loops = Vec::from_iter(listing.split("\n\n").filter(is_a_loop));
    assert!(loops.iter().any(|code| code.contains("zmm")), "the widest loops were not found");
    for code in loops {
        let gathers = |line: &&str| ["\tvgather", "\tvpgather"].iter().any(|it| line.contains(it));
        assert_eq!(code.lines().find(gathers), None);
    }
}
