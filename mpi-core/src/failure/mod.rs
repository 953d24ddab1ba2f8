//! What this process knows of failures, and what that does to the engine.
//!
//! A broken connection begins as a `suspicion`, and ends as a notice that all ranks heed. Keel's
//! `mpiexec` is heard over a `line`; under another launcher the process sees to its own `fate`.
//! `sentry` is the service thread's part, and `recovery` has the calls of ULFM.

mod fate;
pub(crate) mod line;
mod recovery;
pub(crate) mod sentry;
mod suspicion;
mod tolerance;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use base::{Deadline, Directory, Error, Process, Result, error};
use btl::Transport;
pub use fate::follow;
use fault::{Act, Note, Notice, Relay, Witness};
use hashbrown::HashMap;
use oversight::Word;
use pml::News;
pub(crate) use recovery::{Electorate, Ledger};
use suspicion::{SEEK_EVERY, Tie};
pub use tolerance::note_handler;

use crate::comm::{ContextId, Plane};
use crate::engine::{Engine, Link};
use crate::{Communicator, Facts};

/// A rank often dies just after its part in a collective, which then gets this long to finish.
const RIPE_AFTER: Duration = Duration::from_millis(250);

/// The key under which each rank publishes its host's name, for its obituary.
pub(crate) const HOST_KEY: &str = "hostname";

static ANY: AtomicBool = AtomicBool::new(false);

/// Whether any process is known to have failed, or any communicator to be revoked.
#[inline(always)]
pub fn is_any_known() -> bool {
    ANY.load(Relaxed)
}

struct Casualty {
    process: Process,
    cause: Error,
    ripe: Deadline,
}

pub(crate) struct Failures {
    witness: Witness<Electorate>,
    relay: Relay,
    me: Process,
    size: u32,
    directory: Arc<Directory>,
    /// In the order in which they became known, and how many of them are ripe.
    failed: Vec<Casualty>,
    ripe: usize,
    suspects: Vec<(Process, Error, Deadline)>,
    fate: fate::Fate,
    /// How many notices have been heeded.
    notices: u64,
    has_seen_departure: bool,
    /// Every rank has reached `MPI_Finalize`, so no end is a failure any more.
    is_parting: bool,
    /// The transports take no more posts.
    is_closed: bool,
    /// A connection has broken since then.
    has_lost_last_words: bool,
    /// The peers that were watched because something had long been waiting for them.
    sought: HashMap<Process, Tie>,
    /// Those that something waited for at the last look, and when the next is due.
    awaited: (BTreeSet<Process>, Deadline),
    /// Peers that are lost, and may have yet to be judged.
    accused: Vec<Process>,
}

impl Failures {
    pub(crate) fn new(facts: &Facts, relay: Relay) -> Self {
        let Facts { me, size, ref directory, .. } = *facts;
        Self {
            witness: Witness::new(me, size, directory.clone(), relay),
            relay,
            me,
            size,
            directory: directory.clone(),
            failed: Vec::new(),
            ripe: 0,
            suspects: Vec::new(),
            fate: fate::Fate::new(facts.settings.grace),
            notices: 0,
            has_seen_departure: false,
            is_parting: false,
            is_closed: false,
            has_lost_last_words: false,
            sought: HashMap::new(),
            awaited: (BTreeSet::new(), Deadline::after(SEEK_EVERY)),
            accused: Vec::new(),
        }
    }

    pub(crate) fn has_any(&self) -> bool {
        !self.failed.is_empty()
    }

    pub(crate) fn has_lost_last_words(&self) -> bool {
        self.has_lost_last_words
    }

    pub(crate) fn count(&self) -> usize {
        self.failed.len()
    }

    pub(crate) fn is_in_ring(&self) -> bool {
        self.witness.is_in_ring()
    }

    /// `None` while time alone will change something.
    pub(crate) fn stamp(&self) -> Option<u64> {
        (self.ripe == self.failed.len() && self.suspects.is_empty()).then_some(self.notices)
    }

    pub(crate) fn close(&mut self) {
        (self.is_parting, self.is_closed) = (true, true);
    }

    /// The members of `comm` that have failed, in the order in which they became known.
    fn among<'a>(&'a self, comm: &'a Communicator) -> impl Iterator<Item = &'a Casualty> {
        self.failed.iter().filter(|casualty| comm.includes(casualty.process))
    }

    fn note_failure(&mut self, process: Process, cause: Error) {
        if self.failed.iter().all(|casualty| casualty.process != process) {
            self.failed.push(Casualty { process, cause, ripe: Deadline::after(RIPE_AFTER) });
            ANY.store(true, Relaxed);
        }
    }
}

impl Link {
    /// Acts on all that has become known. Says whether there was anything.
    #[cold]
    pub(crate) fn attend(&mut self) -> bool {
        let mut any = false;
        loop {
            if let Some(act) = self.failures.witness.next_act() {
                self.carry_out(act);
            } else if let Some(news) = self.pml.next_news() {
                match news {
                    News::Lost(peer, cause) => self.failures.suspect(peer, cause),
                    News::Note(from, bytes) => {
                        let note = Note::decode(&bytes);
                        note.into_iter().for_each(|note| self.failures.witness.hear(from, note));
                    }
                }
            } else {
                self.net.flush();
                return any;
            }
            any = true;
        }
    }

    fn carry_out(&mut self, act: Act) {
        match act {
            Act::Heed(notice) => self.heed(notice),
            _ if self.failures.is_closed => {}
            Act::Send(to, note) => self.pml.send_note(&mut self.net, to, &note.encode()),
            // It is lost already, and was only suspected.
            Act::Watch(ward) if self.pml.loss(ward).is_some() => {
                if self.failures.suspects.iter().all(|suspect| suspect.0 != ward) {
                    self.failures.announce_end(ward, None);
                }
            }
            Act::Watch(ward) => self.net.watch(ward),
            Act::Report(Notice::Failed { who, cause }) => {
                line::tell(&Word::Notice(Notice::Failed { who, cause: oversight::clip(&cause) }));
            }
            Act::Report(notice) => line::tell(&Word::Notice(notice)),
        }
    }

    fn heed(&mut self, notice: Notice) {
        let failures = &mut self.failures;
        failures.notices += 1;
        sentry::patrol_often();
        match &notice {
            Notice::Failed { who, cause } => {
                let (process, error) =
                    (failures.directory.number(*who), error!(ProcFailed, "{cause}"));
                if process.0 < failures.size {
                    failures.fate.note_failure(cause);
                }
                if process == failures.me {
                    return self.cast_out(&error);
                }
                failures.note_failure(process, error.clone());
                // If it lives it must hear so, or it would wait for those who shun it.
                if failures.relay == Relay::Peers && self.net.has_route(process) {
                    self.carry_out(Act::Send(process, Note::Notice(notice)));
                    self.net.flush();
                }
                self.net.abandon(process, error, &mut self.pml.sink());
            }
            Notice::Gone(who) => {
                let process = failures.directory.number(*who);
                failures.has_seen_departure = true;
                if process != failures.me {
                    let error = error!(ProcAborted, "{process} has finalized and left");
                    self.net.abandon(process, error, &mut self.pml.sink());
                }
            }
            Notice::Revoked(id) => {
                ANY.store(true, Relaxed);
                let contexts = Plane::ALL.map(|plane| ContextId::from_bits(*id).plane(plane));
                // A peer must hear of this before a send is withdrawn, or take the next for it.
                let sends = self.pml.all_pending().filter(|each| {
                    each.sent_bytes.is_some() && contexts.contains(&each.pattern.context())
                });
                for peer in BTreeSet::from_iter(sends.filter_map(|send| send.peer)) {
                    self.carry_out(Act::Send(peer, Note::Notice(notice.clone())));
                }
                self.pml.revoke(&mut self.net, &contexts);
            }
            Notice::Told => failures.fate.note_told(),
        }
    }

    /// Tells the peers whether this process may now exit with no further word.
    pub(crate) fn rest(&mut self, is_resting: bool) {
        self.failures.witness.rest(is_resting, self.pml.met().into_iter());
        self.attend();
    }

    /// To an outcast it is all the others that have failed.
    fn cast_out(&mut self, cause: &Error) {
        let me = self.failures.me;
        for other in self.failures.directory.all().filter(|&other| other != me) {
            self.exclude(other, cause.clone());
        }
    }

    fn exclude(&mut self, process: Process, cause: Error) {
        self.failures.note_failure(process, cause.clone());
        self.net.abandon(process, cause, &mut self.pml.sink());
    }

    /// What a collective operation on `comm` that has to wait should fail with instead.
    #[inline(always)]
    pub fn obstacle(&self, comm: &Communicator) -> Option<Error> {
        if self.failures.ripe == 0 { None } else { self.ripe_failure(comm) }
    }

    #[cold]
    fn ripe_failure(&self, comm: &Communicator) -> Option<Error> {
        let ripe = &self.failures.failed[..self.failures.ripe];
        ripe.iter().find(|each| comm.includes(each.process)).map(|each| each.cause.clone())
    }

    /// An error if `comm` is revoked.
    #[inline(always)]
    pub(crate) fn check_in_force(&self, comm: &Communicator) -> Result<()> {
        let context = comm.id().plane(Plane::PointToPoint);
        self.pml.is_troubled().then(|| self.pml.revocation(context)).flatten().map_or(Ok(()), Err)
    }
}

impl Engine {
    /// All that time alone brings about. Says whether anything has changed.
    fn patrol(&mut self) -> bool {
        self.link.seek_awaited();
        let Link { pml, net, failures, .. } = &mut self.link;
        pml.discard_revoked(net);
        net.patrol(&mut pml.sink());
        let due = Vec::from_iter(failures.suspects.extract_if(.., |each| each.2.has_passed()));
        due.into_iter().for_each(|(peer, cause, _)| failures.accuse(peer, &cause));
        let ripe = failures.failed.partition_point(|casualty| casualty.ripe.has_passed());
        let has_ripened = std::mem::replace(&mut failures.ripe, ripe) != ripe;
        if failures.relay == Relay::Peers {
            failures.meet_fate();
        }
        self.link.attend() | has_ripened
    }
}
