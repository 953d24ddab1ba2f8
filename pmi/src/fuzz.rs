//! Checks of what this crate reads from outside, for `cargo xtask fuzz` and the quick tests.

use std::os::fd::{AsRawFd, IntoRawFd};
use std::time::Duration;

use base::{Placement, Process, Result, Settings};
use fuzzing::{Input, Subject, pieces};
use nix::sys::socket::{
    AddressFamily, MsgFlags, Shutdown, SockFlag, SockType, send, shutdown, socketpair,
};

use crate::spawn::{PARENT_PORT, Program, Reader, Spawn};
use crate::wire::{LINE_MAX_BYTES, Line, escape, excerpt, unescape};
use crate::{Bootstrap, mapping, pmi1};

/// The whole client, against a server whose replies are the input.
pub const REPLIES: Subject =
    Subject { name: "replies", seeds: reply_seeds, body: replies, fixed_bytes: 128 << 10 };

pub const MAPPING: Subject =
    Subject { name: "mapping", seeds: mapping_seeds, body: placement, fixed_bytes: 128 << 10 };

pub const SPAWN: Subject =
    Subject { name: "spawn", seeds: spawn_seeds, body: spawn, fixed_bytes: 16 << 10 };

fn reply_seeds() -> Vec<Vec<u8>> {
    let found = |value: &str| format!("cmd=get_result rc=0 value=x{}\n", hex::encode(value));
    let (missing, stored, fence) =
        ("cmd=get_result rc=-1\n", "cmd=put_result rc=0\n", "cmd=barrier_out\n");
    let (host, map) = (found("host"), found("(vector,(0,2,1))"));
    let told: &[&str] = &["cmd=get_result rc=0 ", "value=(vector,(0,1,2),1)\n"];
    let surveyed: &[&str] = &[missing, stored, fence, fence, &map];
    let surveying: &[&str] = &[missing, stored, fence, &host, &map, &host, stored, fence, &map];
    let seed = |(rank, placement): (u8, &[&str])| {
        let opening = [
            "cmd=response_to_init rc=0 keel_messages=1 keel_many_hosts=1\n",
            "cmd=my_kvsname kvsname=K\n",
            "cmd=appnum appnum=2\n",
            "cmd=universe_size size=-1\n",
        ];
        let rest = [
            &host,
            "cmd=get_result rc=0 value=keel-port\n",
            "cmd=spawn_result rc=1 keel_message=6f68\n",
            "cmd=publish_result rc=0\n",
            "cmd=lookup_result port=a%20b rc=0\n",
            "cmd=unpublish_result rc=1\n",
            "cmd=finalize_ack\n",
            opening[0],
        ];
        [vec![2, rank], pieces([&opening, placement, &rest].concat())].concat()
    };
    let dialled = b"..cmd=initack\ncmd=set size=2\ncmd=set rank=1\ncmd=set debug=0".to_vec();
    [(1, told), (1, surveyed), (0, surveying)].map(seed).into_iter().chain([dialled]).collect()
}

fn replies(mut input: Input) {
    let size = u32::from(input.byte()) + 1;
    let rank = u32::from(input.byte()) % size;
    if let Some((me, size)) = pmi1::read_place(input.0) {
        assert!(me.0 < size);
    }

    // Packets keep apart the replies, which are all written before the first request.
    let (ours, theirs) =
        socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::empty()).unwrap();
    for reply in input.pieces().take(64) {
        assert!(excerpt(reply).bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        assert!(Line::parse(reply).is_none_or(|it| reply[4..].starts_with(it.command().as_ref())));
        assert_eq!(unescape(escape(reply).as_bytes()).as_deref(), Some(reply));
        let _ = send(theirs.as_raw_fd(), reply, MsgFlags::MSG_DONTWAIT);
    }
    shutdown(theirs.as_raw_fd(), Shutdown::Write).unwrap();

    let mut settings = Settings::default();
    (settings.timeout, settings.start_timeout) = (Duration::ZERO, Duration::ZERO);
    let fd = ours.into_raw_fd() as u32;
    let variables = [("PMI_FD", fd), ("PMI_RANK", rank), ("PMI_SIZE", size), ("PMI_SPAWNED", 1)];
    let env = |name: &str| variables.iter().find(|it| it.0 == name).map(|it| it.1.to_string());
    let offer = crate::Offer::Pmi1(pmi1::probe(&env, &settings).unwrap());
    let outcome = Bootstrap::accept(offer, &settings).and_then(|it| converse(it, &settings));
    if let Err(error) = outcome {
        assert!(error.message().len() < 1000 && !error.message().contains(char::is_control));
    }
}

/// Takes every step that has a reply.
fn converse(mut client: Bootstrap, settings: &Settings) -> Result<()> {
    assert_eq!(client.placement()?.size(), client.size());
    assert!(client.get(Process(0), "card")?.is_none_or(|value| value.len() < LINE_MAX_BYTES));
    client.parent_port()?;
    // A refusal is in the launcher's own words, and the client goes on.
    let _ = client.spawn(&two_programs(), settings);
    client.publish_name(b"service", b"port", settings)?;
    client.lookup_name(b"service")?;
    client.unpublish_name(b"service")?;
    client.pause()?;
    client.resume()
}

fn mapping_seeds() -> Vec<Vec<u8>> {
    let texts = ["0", "(0,2,2)", "(0,1,2),1", "0,(1,1,2),(0,2,1)", "[[0]x2,(1,3,4)]x2,2"];
    texts.map(|items| format!("\x40\0(vector,{items})").into_bytes()).into()
}

fn placement(mut input: Input) {
    let size = input.short() as u32 % 512 + 1;
    let Some(placement) = mapping::parse(&String::from_utf8_lossy(input.0), size) else { return };
    assert!(placement.runs().flat_map(|run| run.0).eq(0..size));
    assert_eq!(Placement::of((0..size).map(|rank| placement.host_of(rank))), placement);
    let text = mapping::encode(&placement);
    assert!(text.len() <= mapping::most_bytes(size));
    assert_eq!(mapping::parse(&text, size), Some(placement));
}

fn two_programs() -> Spawn {
    let (arguments, info) = (vec!["a b".into(), "%".into()], vec![("wdir".into(), "/a".into())]);
    let first = Program { ranks: 2, command: "x".into(), arguments, info };
    let second = Program { ranks: 1, command: "y".into(), ..Program::default() };
    Spawn { programs: vec![first, second], store: vec![(PARENT_PORT.into(), "p".into())] }
}

fn spawn_seeds() -> Vec<Vec<u8>> {
    [false, true].map(|escaped| two_programs().encode(escaped).unwrap().join("\n").into()).into()
}

/// The first request, unless something before its end is malformed.
fn read_spawn(text: &[u8]) -> Option<Spawn> {
    let mut reader = Reader::default();
    let read = |line| if reader.wants(line) { reader.read(line) } else { Some(None) };
    text.split(|&byte| byte == b'\n').map_while(read).flatten().next()
}

fn spawn(Input(text): Input) {
    let Some(spawn) = read_spawn(text) else { return };
    assert!(!spawn.programs.is_empty());
    let text = spawn.encode(true).unwrap().join("\n");
    assert!(text.lines().all(|line| line.len() < LINE_MAX_BYTES));
    assert_eq!(read_spawn(text.as_bytes()), Some(spawn));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_replies_are_taken_or_give_an_error_that_is_safe_to_show() {
        REPLIES.check_mutations(4000);
    }

    #[test]
    fn any_mapping_is_refused_or_places_every_rank() {
        MAPPING.check_mutations(20_000);
    }

    #[test]
    fn any_spawn_request_is_refused_or_reads_back() {
        SPAWN.check_mutations(10_000);
    }
}
