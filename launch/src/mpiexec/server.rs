//! The PMI-1 server's logic: a request goes in, and what to do about it comes out.
//!
//! It serves the first job and all that are spawned. Here a [`Process`] counts through all their
//! ranks, in the order in which they were started.

use std::collections::HashMap;
use std::ops::Range;

use base::{Placement, Process};
use pmi::spawn::{self, Spawn};
use pmi::wire::{self, Line};

/// What `get_maxes` states.
const KEY_MAX_BYTES: usize = 64;
const VALUE_MAX_BYTES: usize = 1024;
/// Room for MPI's longest port name when escaped, and short enough for a reply.
const PORT_MAX_BYTES: usize = wire::LINE_MAX_BYTES / 2;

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
    ReplyToAll(Range<u32>, &'static str),
    Wait,
    /// It is owed a [`spawn_reply`].
    Spawn(Spawn),
    Abort {
        status: u8,
        message: Option<String>,
    },
}

struct Member {
    job: usize,
    host: usize,
    appnum: usize,
    stage: Stage,
    in_barrier: bool,
    spawning: spawn::Reader,
}

struct Job {
    members: Range<usize>,
    /// How many are in the barrier, which all must reach.
    waiting: usize,
    /// Whether parents wait for it to pass its first barrier.
    awaited: bool,
    /// The first rank to end in good order. No barrier can complete after that.
    departed: Option<Process>,
    /// It could not be started whole, so what becomes of its ranks is nothing to the others.
    cancelled: bool,
    store: HashMap<String, String>,
}

pub struct Server {
    name: String,
    /// It grows to hold the most ranks that have run at once.
    universe_size: usize,
    has_other_hosts: bool,
    running: usize,
    members: Vec<Member>,
    jobs: Vec<Job>,
    /// The ports that are published, by service.
    services: HashMap<String, String>,
}

pub fn spawn_reply(failure: Option<&str>) -> String {
    match failure {
        None => "cmd=spawn_result rc=0\n".to_owned(),
        Some(cause) => format!("cmd=spawn_result rc=1 {}\n", wire::message_field(cause)),
    }
}

fn verdict(command: &str, succeeded: bool) -> String {
    format!("{command} {}", if succeeded { "rc=0 info=ok" } else { "rc=1 info=failed" })
}

impl Server {
    pub fn new(name: String, universe_size: usize, has_other_hosts: bool) -> Self {
        Self {
            name,
            universe_size,
            has_other_hosts,
            running: 0,
            members: Vec::new(),
            jobs: Vec::new(),
            services: HashMap::new(),
        }
    }

    pub fn jobs(&self) -> usize {
        self.jobs.len()
    }

    pub fn universe_size(&self) -> usize {
        self.universe_size
    }

    /// Takes the host and the program of each rank, and gives their ids.
    pub fn add_job(
        &mut self,
        places: &[(usize, usize)],
        mut store: HashMap<String, String>,
    ) -> Range<u32> {
        let (job, first) = (self.jobs.len(), self.members.len());
        self.members.extend(places.iter().map(|&(host, appnum)| Member {
            job,
            host,
            appnum,
            stage: Stage::Outside,
            in_barrier: false,
            spawning: spawn::Reader::default(),
        }));
        let members = first..self.members.len();
        self.running += members.len();
        self.universe_size = self.universe_size.max(self.running);
        let mapping = pmi::mapping::encode(&Placement::of(places.iter().map(|place| place.0)));
        // Without one, the ranks find out among themselves.
        if mapping.len() < wire::LINE_MAX_BYTES / 2 {
            store.insert(pmi::mapping::KEY.to_owned(), mapping);
        }
        self.jobs.push(Job {
            members,
            waiting: 0,
            awaited: job > 0,
            departed: None,
            cancelled: false,
            store,
        });
        first as u32..self.members.len() as u32
    }

    pub fn cancel(&mut self, job: usize) {
        self.jobs[job].cancelled = true;
    }

    pub fn is_cancelled(&self, id: Process) -> bool {
        self.jobs[self.members[id.index()].job].cancelled
    }

    pub fn stage(&self, id: Process) -> Stage {
        self.members[id.index()].stage
    }

    /// Its job, its rank there, and its host.
    pub fn locate(&self, id: Process) -> (usize, usize, usize) {
        let Member { job, host, .. } = self.members[id.index()];
        (job, id.index() - self.jobs[job].members.start, host)
    }

    pub fn ids(&self) -> impl Iterator<Item = Process> + use<> {
        (0..self.members.len() as u32).map(Process)
    }

    /// The ids of all the ranks of its job.
    pub fn fellows(&self, id: Process) -> Range<u32> {
        let Range { start, end } = self.jobs[self.members[id.index()].job].members;
        start as u32..end as u32
    }

    pub fn note_exit(&mut self, id: Process) {
        self.running -= 1;
        self.jobs[self.members[id.index()].job].departed.get_or_insert(id);
    }

    /// A rank that has gone while others wait for it.
    pub fn deserter(&self) -> Option<Process> {
        self.jobs
            .iter()
            .filter(|job| (job.waiting > 0 || job.awaited) && !job.cancelled)
            .find_map(|job| job.departed)
    }

    /// `None` if `request` is not one that this server knows.
    pub fn handle(&mut self, from: Process, request: &[u8]) -> Option<Action> {
        (request.len() < wire::LINE_MAX_BYTES).then_some(())?;
        let member = &mut self.members[from.index()];
        if member.spawning.wants(request) {
            return Some(member.spawning.read(request)?.map_or(Action::Wait, Action::Spawn));
        }
        let (request, job) = (Line::parse(request)?, &mut self.jobs[member.job]);
        let reply = match request.command() {
            "init" => {
                let known = request.field("pmi_version")? == "1";
                if known {
                    member.stage = Stage::Joined;
                }
                let (rc, offer) = (if known { 0 } else { -1 }, wire::IS_KEELS);
                let hosts = if self.has_other_hosts {
                    format!(" {}=1", wire::MANY_HOSTS)
                } else {
                    String::new()
                };
                format!("response_to_init pmi_version=1 pmi_subversion=1 rc={rc} {offer}=1{hosts}")
            }
            "get_maxes" => format!(
                "maxes kvsname_max=256 keylen_max={KEY_MAX_BYTES} vallen_max={VALUE_MAX_BYTES}"
            ),
            "get_appnum" => format!("appnum appnum={}", member.appnum),
            "get_universe_size" => {
                format!("universe_size size={}", self.universe_size)
            }
            "get_my_kvsname" => format!("my_kvsname kvsname={}_{}", self.name, member.job),
            "put" => {
                let (key, value) = (request.field("key")?, request.field("value")?);
                if key.len() > KEY_MAX_BYTES || value.len() > VALUE_MAX_BYTES {
                    "put_result rc=-1 msg=longer_than_get_maxes_allows".to_owned()
                } else {
                    job.store.insert(key.into(), value.into());
                    "put_result rc=0 msg=success".to_owned()
                }
            }
            "get" => match job.store.get(request.field("key")?) {
                Some(value) => format!("get_result rc=0 msg=success value={value}"),
                None => "get_result rc=-1 msg=key_not_found value=unknown".to_owned(),
            },
            "barrier_in" if !member.in_barrier => {
                member.in_barrier = true;
                job.waiting = (job.waiting + 1) % job.members.len();
                if job.waiting > 0 {
                    return Some(Action::Wait);
                }
                job.awaited = false;
                self.members[job.members.clone()]
                    .iter_mut()
                    .for_each(|member| member.in_barrier = false);
                let ids = job.members.start as u32..job.members.end as u32;
                return Some(Action::ReplyToAll(ids, "cmd=barrier_out\n"));
            }
            "publish_name" => {
                let (service, port) = (request.field("service")?, request.field("port")?);
                (port.len() <= PORT_MAX_BYTES).then_some(())?;
                let is_new = !self.services.contains_key(service);
                self.services.entry(service.into()).or_insert_with(|| port.into());
                verdict("publish_result", is_new)
            }
            "unpublish_name" => verdict(
                "unpublish_result",
                self.services.remove(request.field("service")?).is_some(),
            ),
            "lookup_name" => match self.services.get(request.field("service")?) {
                Some(port) => verdict(&format!("lookup_result port={port}"), true),
                None => verdict("lookup_result", false),
            },
            "finalize" => {
                member.stage = Stage::Finalized;
                "finalize_ack".to_owned()
            }
            "abort" => {
                return Some(Action::Abort {
                    status: request.number("exitcode").map_or(1, pmi::exit_status),
                    message: request.message(),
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
        let mut server = Server::new("K".into(), 1, false);
        for ranks in [2, 1] {
            server.add_job(&vec![(0, 0); ranks], HashMap::new());
        }
        server
    }

    #[test]
    fn each_barrier_opens_when_the_last_rank_arrives() {
        let mut server = server();
        for _ in 0..2 {
            let mut arrive = |rank| server.handle(Process(rank), b"cmd=barrier_in");
            assert_eq!(arrive(1), Some(Action::Wait));
            assert_eq!(arrive(1), None, "one rank cannot count twice");
            assert_eq!(arrive(0), Some(Action::ReplyToAll(0..2, "cmd=barrier_out\n")));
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
    fn jobs_share_names_but_not_stores() {
        let mut server = server();
        let mut succeeds = |id, request: &str| match server.handle(Process(id), request.as_bytes())
        {
            Some(Action::Reply(line)) => line.contains(" rc=0 "),
            other => panic!("{other:?}"),
        };
        assert!(succeeds(0, "cmd=put key=a value=b") && !succeeds(2, "cmd=get key=a"));
        let publish = "cmd=publish_name service=s port=p";
        assert!(succeeds(0, publish) && !succeeds(2, publish));
        assert!(
            succeeds(2, "cmd=lookup_name service=s") && succeeds(1, "cmd=unpublish_name service=s")
        );
        assert!(!succeeds(2, "cmd=lookup_name service=s"));
    }

    #[test]
    fn a_spawned_rank_is_missed_only_until_its_job_has_passed_a_barrier() {
        for (barriers, missed) in [(0, Some(Process(2))), (1, None)] {
            let mut server = server();
            (0..barriers).for_each(|_| drop(server.handle(Process(2), b"cmd=barrier_in")));
            server.note_exit(Process(2));
            assert_eq!(server.deserter(), missed);
        }
    }

    #[test]
    fn a_malformed_request_is_refused() {
        for request in ["", "GET /", "cmd=spawn", "cmd=put key=a", "cmd=get", "cmd=init"] {
            assert_eq!(server().handle(Process(0), request.as_bytes()), None, "{request}");
        }
    }

    #[test]
    fn what_is_past_a_stated_length_is_not_kept() {
        let is_kept = |start: &str, len| {
            let action =
                server().handle(Process(0), (start.to_owned() + &"x".repeat(len)).as_ref());
            matches!(action, Some(Action::Reply(line)) if line.contains(" rc=0 "))
        };
        let padded = "cmd=put key=a value=b ";
        for (start, most) in [
            ("cmd=put value=a key=", KEY_MAX_BYTES),
            ("cmd=put key=a value=", VALUE_MAX_BYTES),
            ("cmd=publish_name service=s port=", PORT_MAX_BYTES),
            (padded, wire::LINE_MAX_BYTES - 1 - padded.len()),
        ] {
            assert!(is_kept(start, most) && !is_kept(start, most + 1), "{start}");
        }
    }
}
