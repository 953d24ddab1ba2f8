//! The PMI-1 server's logic: a request goes in, and what to do about it comes out.

use std::collections::HashMap;

use base::Process;
use pmi::wire::{self, Line};

/// How far a rank has come. A script may take it through the last two several times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Outside,
    Joined,
    Finalized,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Action {
    Reply(String),
    ReplyToAll(&'static str),
    Wait,
    Abort { status: u8, message: Option<String> },
}

struct Member {
    appnum: usize,
    stage: Stage,
    in_barrier: bool,
}

pub struct Server {
    name: String,
    members: Vec<Member>,
    waiting: usize,
    store: HashMap<String, String>,
}

impl Server {
    /// `appnums` has an entry for each rank. All of them are on one host.
    pub fn new(name: String, appnums: impl Iterator<Item = usize>) -> Self {
        let member = |appnum| Member { appnum, stage: Stage::Outside, in_barrier: false };
        let members: Vec<_> = appnums.map(member).collect();
        let mapping = format!("(vector,(0,1,{}))", members.len());
        let store = HashMap::from([("PMI_process_mapping".to_owned(), mapping)]);
        Self { name, members, waiting: 0, store }
    }

    pub fn stage(&self, rank: Process) -> Stage {
        self.members[rank.index()].stage
    }

    /// Whether some rank is in a barrier, which every rank must reach.
    pub fn has_waiters(&self) -> bool {
        self.waiting > 0
    }

    /// `None` if `request` is not one that this server knows.
    pub fn handle(&mut self, from: Process, request: &[u8]) -> Option<Action> {
        let request = Line::parse(request)?;
        let size = self.members.len();
        let member = &mut self.members[from.index()];
        let reply = match request.command() {
            "init" => {
                let known = request.field("pmi_version")? == "1";
                if known {
                    member.stage = Stage::Joined;
                }
                let (rc, offer) = (if known { 0 } else { -1 }, wire::SHOWS_MESSAGES);
                format!("response_to_init pmi_version=1 pmi_subversion=1 rc={rc} {offer}=1")
            }
            "get_maxes" => "maxes kvsname_max=256 keylen_max=64 vallen_max=1024".to_owned(),
            "get_appnum" => format!("appnum appnum={}", member.appnum),
            "get_universe_size" => format!("universe_size size={size}"),
            "get_my_kvsname" => format!("my_kvsname kvsname={}", self.name),
            "put" => {
                self.store.insert(request.field("key")?.into(), request.field("value")?.into());
                "put_result rc=0 msg=success".to_owned()
            }
            "get" => match self.store.get(request.field("key")?) {
                Some(value) => format!("get_result rc=0 msg=success value={value}"),
                None => "get_result rc=-1 msg=key_not_found value=unknown".to_owned(),
            },
            "barrier_in" if !member.in_barrier => {
                member.in_barrier = true;
                self.waiting = (self.waiting + 1) % size;
                if self.has_waiters() {
                    return Some(Action::Wait);
                }
                self.members.iter_mut().for_each(|member| member.in_barrier = false);
                return Some(Action::ReplyToAll("cmd=barrier_out\n"));
            }
            "finalize" => {
                member.stage = Stage::Finalized;
                "finalize_ack".to_owned()
            }
            "abort" => {
                let message = request.field(wire::MESSAGE).and_then(|text| hex::decode(text).ok());
                return Some(Action::Abort {
                    status: request.number("exitcode").map_or(1, pmi::exit_status),
                    message: message.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()),
                });
            }
            _ => return None,
        };
        Some(Action::Reply(format!("cmd={reply}\n")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server() -> Server {
        Server::new("K".into(), [0, 1].into_iter())
    }

    #[test]
    fn each_barrier_opens_when_the_last_rank_arrives() {
        let mut server = server();
        for _ in 0..2 {
            let mut arrive = |rank| server.handle(Process(rank), b"cmd=barrier_in");
            assert_eq!(arrive(1), Some(Action::Wait));
            assert_eq!(arrive(1), None, "one rank cannot count twice");
            assert_eq!(arrive(0), Some(Action::ReplyToAll("cmd=barrier_out\n")));
        }
    }

    #[test]
    fn one_rank_gets_what_another_put() {
        let mut server = server();
        server.handle(Process(0), b"cmd=put kvsname=K key=a value=b=c");
        assert_eq!(
            server.handle(Process(1), b"cmd=get kvsname=K key=a"),
            Some(Action::Reply("cmd=get_result rc=0 msg=success value=b=c\n".into()))
        );
    }

    #[test]
    fn a_malformed_request_is_refused() {
        for request in ["", "GET /", "cmd=spawn", "cmd=put key=a", "cmd=get", "cmd=init"] {
            assert_eq!(server().handle(Process(0), request.as_bytes()), None, "{request}");
        }
    }
}
