//! The PMI server, with ranks that say anything.

use std::collections::{HashMap, HashSet};

use base::Process;
use fuzzing::{Input, Subject, pieces};
use pmi::wire::{LINE_MAX_BYTES, Line};

use crate::mpiexec::server::{Action, Server};

pub const REQUESTS: Subject = Subject { name: "requests", seeds, body, fixed_bytes: 16 << 10 };

/// A piece is a rank's id, and then its lines.
fn seeds() -> Vec<Vec<u8>> {
    let start = [
        "\0cmd=init pmi_version=1 pmi_subversion=1\ncmd=get_maxes\ncmd=get_appnum",
        "\x01cmd=get_universe_size\ncmd=get_my_kvsname\ncmd=get key=PMI_process_mapping",
        "\0cmd=put kvsname=K key=0-card value=x00ff\ncmd=barrier_in",
        "\x01cmd=barrier_in\ncmd=get kvsname=K key=0-card\ncmd=finalize",
    ];
    let names = [
        "\0cmd=publish_name service=s port=p",
        "\x02cmd=lookup_name service=s\ncmd=unpublish_name service=s\ncmd=barrier_in",
        "\x01cmd=abort exitcode=3 keel_message=6f68",
    ];
    let spawn = "\x01mcmd=spawn\nnprocs=2\nexecname=x\ntotspawns=1\nspawnssofar=1\narg1=a%20b\n\
        argcnt=1\npreput_num=1\npreput_key_0=k\npreput_val_0=v\ninfo_num=0\nkeel_escaped=1\nendcmd";
    vec![pieces(start), pieces(names), pieces([spawn, start[2]])]
}

fn body(input: Input) {
    let mut server = Server::new("K".into(), 4, true);
    let jobs = [&[(0, 0), (1, 1)][..], &[(0, 0)]].map(|it| server.add_job(it, HashMap::new()));
    let (mut stored, mut waiting) = (HashMap::new(), HashSet::new());
    for mut piece in input.pieces().map(Input) {
        let (id, job) = piece.pick(&[(0, 0), (1, 0), (2, 1)]);
        for request in piece.0.split(|&byte| byte == b'\n') {
            let action = server.handle(Process(id), request);
            assert!(action.is_none() || request.len() < LINE_MAX_BYTES);
            let field = |name| Line::parse(request).and_then(|line| line.field(name));
            match action {
                Some(Action::Reply(reply)) => {
                    let line = reply.strip_suffix('\n').filter(|line| !line.contains('\n'));
                    let line = Line::parse(line.unwrap().as_bytes()).unwrap();
                    assert!(reply.len() <= LINE_MAX_BYTES, "no client reads so long a reply");
                    let key = (job, field("key"));
                    if line.command() == "put_result" && line.succeeded() {
                        stored.insert(key, field("value"));
                    } else if let ("get_result", Some(&value)) = (line.command(), stored.get(&key))
                    {
                        assert!(line.succeeded() && line.field("value") == value);
                    }
                }
                Some(Action::Wait) if field("cmd") == Some("barrier_in") => {
                    waiting.insert(id);
                }
                Some(Action::ReplyToAll(ids, _)) => {
                    waiting.insert(id);
                    assert!(ids == jobs[job] && ids.into_iter().all(|id| waiting.remove(&id)));
                }
                Some(Action::Spawn(spawn)) => assert!(!spawn.programs.is_empty()),
                _ => {}
            }
        }
    }
}

#[test]
fn any_request_is_refused_or_answered_with_one_line_that_a_client_can_read() {
    REQUESTS.check_mutations(20_000);
}
