//! The whole client, against servers that follow a script.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::net::UnixStream;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};

use super::*;

const OPENING: [&str; 4] = [
    "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0\n",
    "cmd=my_kvsname kvsname=K\n",
    "cmd=appnum appnum=2\n",
    "cmd=universe_size size=-1\n",
];
const HANG_UP: &str = "hang up";

fn start(variables: &[(&str, &str)], settings: &Settings) -> Result<Bootstrap> {
    let env = |name: &str| variables.iter().find(|each| each.0 == name).map(|each| each.1.into());
    Bootstrap::accept(choose(&env, settings)?, settings)
}

/// Rank 1 of 3. Its server gives `replies` in turn, then falls silent, and returns the requests.
fn scripted(replies: &[&str], settings: &Settings) -> (Result<Bootstrap>, JoinHandle<Vec<String>>) {
    scripted_in(3, replies, settings)
}

fn scripted_in(
    size: u32,
    replies: &[&str],
    settings: &Settings,
) -> (Result<Bootstrap>, JoinHandle<Vec<String>>) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    let mut replies = replies.iter().map(|reply| reply.to_string()).collect::<Vec<_>>().into_iter();
    let server = thread::spawn(move || {
        let mut requests = Vec::new();
        for request in BufReader::new(&theirs).lines().map_while(Result::ok) {
            requests.push(request);
            match replies.next().unwrap_or_default().as_str() {
                HANG_UP => break,
                reply => (&theirs).write_all(reply.as_bytes()).unwrap(),
            }
        }
        requests
    });
    fcntl(&ours, FcntlArg::F_SETFD(FdFlag::empty())).unwrap();
    let fd = ours.into_raw_fd().to_string();
    (
        start(&[("PMI_FD", &fd), ("PMI_RANK", "1"), ("PMI_SIZE", &size.to_string())], settings),
        server,
    )
}

fn opened(replies: &[&str]) -> (Bootstrap, JoinHandle<Vec<String>>) {
    let (client, server) = scripted(&[&OPENING, replies].concat(), &Settings::default());
    (client.unwrap(), server)
}

#[test]
fn binary_values_travel_under_their_owners_keys() {
    let (mut client, server) = opened(&[
        "cmd=put_result rc=0 msg=success\n",
        "cmd=barrier_out tag=0\n",
        "cmd=get_result rc=0 found=TRUE value=x0a20\n",
        "cmd=get_result rc=-1 msg=key_not_found value=unknown\n",
        "cmd=finalize_ack\n",
    ]);
    assert_eq!((client.me(), client.size()), (Process(1), 3));
    assert_eq!((client.appnum(), client.universe_size()), (Some(2), None));
    client.put("card", &[0, 255]).unwrap();
    client.fence().unwrap();
    assert_eq!(client.get(Process(2), "card"), Ok(Some(b"\n ".to_vec())));
    assert_eq!(client.get(Process(0), "card"), Ok(None));
    client.finalize().unwrap();
    drop(client);
    let requests = server.join().unwrap();
    assert_eq!(requests[4], "cmd=put kvsname=K key=1-card value=x00ff");
    assert_eq!(requests[6], "cmd=get kvsname=K key=2-card");
}

#[test]
fn without_a_mapping_the_first_ranks_is_read_in_pieces() {
    let text = format!("(vector,{}0,1,1)", "(9,0,0),".repeat(60));
    let (first, last) = text.split_at(VALUE_MAX_BYTES);
    let pieces = [first, last].map(|text| format!("cmd=get_result value=x{}\n", hex::encode(text)));
    let (missing, fence) = ("cmd=get_result rc=1\n", "cmd=barrier_out\n");
    let replies = [missing, "cmd=put_result\n", fence, fence, &pieces[0], &pieces[1]];
    let (client, _) = scripted_in(60, &[&OPENING[..], &replies].concat(), &Settings::default());
    assert_eq!(client.unwrap().placement(), Ok(Placement::of("abb".repeat(20).chars())));
}

#[test]
fn a_mapping_that_never_ends_is_read_no_further_than_the_job_can_need() {
    let piece = format!("cmd=get_result value=x{}\n", "30".repeat(VALUE_MAX_BYTES));
    let (missing, fence) = ("cmd=get_result rc=1\n", "cmd=barrier_out\n");
    let (mut client, _) = opened(&[missing, "cmd=put_result\n", fence, fence, &piece, HANG_UP]);
    assert!(client.placement().unwrap_err().message().contains("did not say where"));
}

#[test]
fn a_job_past_the_largest_is_refused() {
    let (client, _) = scripted_in(RANKS_MAX + 1, &OPENING, &Settings::default());
    assert!(client.unwrap_err().message().ends_with("4194305 ranks, and 4194304 is the most"));
}

#[test]
fn a_launcher_at_a_port_that_says_too_little_is_named() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let server = thread::spawn(move || {
        let (stream, mut request) = (listener.accept().unwrap().0, String::new());
        BufReader::new(&stream).read_line(&mut request).unwrap();
        (&stream).write_all(b"cmd=initack\ncmd=set size=2\n").unwrap();
        request
    });
    let error =
        start(&[("PMI_PORT", &address), ("PMI_ID", "7")], &Settings::default()).unwrap_err();
    let opening = format!("PMI step initack failed with the launcher at PMI_PORT={address}");
    assert!(error.message().starts_with(&opening) && error.message().contains("part of a reply"));
    assert_eq!(server.join().unwrap(), "cmd=initack pmiid=7\n");
}

#[test]
fn pmix_variables_that_leak_through_hydra_are_not_taken_up() {
    let variables = [("PMI_FD", "999999"), ("PMI_SIZE", "2"), ("PMIX_NAMESPACE", "slurm.pmix.1.0")];
    let error = start(&variables, &Settings::default()).unwrap_err();
    assert!(error.message().contains("that of the launcher that set PMI_FD"), "{error}");
}

#[test]
fn a_bad_reply_at_any_step_names_the_step_and_the_launcher() {
    let long = "x".repeat(wire::LINE_MAX_BYTES);
    let faults = [
        (HANG_UP, "no reply and closed the connection"),
        ("HTTP/1.1 400\x1b\n", r#"it answered "HTTP/1.1 400\x1b""#),
        ("cmd=other rc=0\n", "it answered \"cmd=other rc=0\""),
        ("cmd=a\ncmd=b\n", "more lines than it was asked for"),
        (&long, "longer than 8192 bytes"),
    ];
    let steps = ["init", "get_my_kvsname", "get_appnum", "get_universe_size"];
    for (good, step) in steps.iter().enumerate() {
        for (reply, cause) in faults {
            let (client, _) =
                scripted(&[&OPENING[..good], &[reply]].concat(), &Settings::default());
            let message = client.unwrap_err().to_string();
            let opening = format!("PMI step {step} failed with the launcher ");
            assert!(message.starts_with(&opening) && message.contains(cause), "{message}");
        }
    }
}

#[test]
fn silence_ends_at_the_deadline() {
    let mut settings = Settings::default();
    settings.timeout = Duration::from_millis(50);
    let message = scripted(&[], &settings).0.unwrap_err().to_string();
    assert!(message.ends_with("it sent no reply in 50ms (KEEL_TIMEOUT)"), "{message}");
}

#[test]
fn a_fence_has_its_own_deadline_and_its_failure_lasts() {
    let mut settings = Settings::default();
    settings.start_timeout = Duration::from_millis(50);
    let mut client = scripted(&OPENING, &settings).0.unwrap();
    let error = client.fence().unwrap_err();
    assert!(error.message().contains("in 50ms (KEEL_START_TIMEOUT"), "{error}");
    assert_eq!(client.finalize(), Err(error));
}

#[test]
fn an_abort_carries_its_message_only_to_a_launcher_that_shows_it() {
    let keel = format!("cmd=response_to_init rc=0 {}=1\n", wire::IS_KEELS);
    for (first, expected) in
        [(OPENING[0], "cmd=abort exitcode=1"), (&keel, "cmd=abort exitcode=1 keel_message=6f68")]
    {
        let replies = [&[first], &OPENING[1..], &[HANG_UP]].concat();
        let (client, server) = scripted(&replies, &Settings::default());
        let aborter = client.unwrap().aborter();
        thread::spawn(move || aborter.abort(256, "oh")).join().unwrap();
        assert_eq!(server.join().unwrap().last().unwrap(), expected);
    }
}

#[test]
fn one_of_several_without_a_server_is_told_what_to_pass() {
    let closed = [("PMI_FD", "999999"), ("PMI_RANK", "0"), ("PMI_SIZE", "2")];
    let alone = Settings::from_lookup(|name| (name == "KEEL_SINGLETON").then(|| "1".into()));
    for (variables, advice) in [
        (&[("SLURM_STEP_NUM_TASKS", "4")][..], "--mpi=pmi2"),
        (&[("OMPI_COMM_WORLD_SIZE", "2"), ("SLURM_STEP_NUM_TASKS", "1")], "PMIX_ variables"),
        (&closed, "PMI_FD=999999 is closed"),
    ] {
        let error = start(variables, &Settings::default()).unwrap_err();
        assert!(error.message().contains(advice), "{error}");
        assert_eq!(start(variables, alone.as_ref().unwrap()).unwrap().name(), "singleton");
    }
}

#[test]
fn a_lone_process_is_a_singleton_that_reads_what_it_put() {
    let batch_script = [("SLURM_PROCID", "0"), ("SLURM_NTASKS", "3")];
    let child_of_one = [("PMI_FD", "999999"), ("PMI_RANK", "0"), ("PMI_SIZE", "1")];
    for variables in [&[][..], &batch_script, &child_of_one] {
        let mut client = start(variables, &Settings::default()).unwrap();
        assert_eq!(client.placement(), Ok(Placement::one_host(1)));
        client.put("card", b"x").unwrap();
        assert_eq!(client.get(Process(0), "card"), Ok(Some(b"x".to_vec())));
        assert!(client.put("two words", b"").is_err());
        assert!(client.put("card", &[0; VALUE_MAX_BYTES + 1]).is_err());
    }
}
