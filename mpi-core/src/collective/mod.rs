//! Runs `coll`'s plans on a communicator: at once, in the background, or again and again.
//!
//! Members start collectives in one order. One with a request takes the next tag of its
//! communicator, so the tags agree and any number may be in flight. Blocking ones follow each
//! other, so each kind has one tag: a call that only some members refused then leaves the other
//! kinds in step, and may be made again, as on the other MPIs.

use std::mem::ManuallyDrop;

use base::{Class, Error, Placement, Rank, Result};
use coll::{Cache, Call, Collective, Form, Members, Progress, Root, Site, UserReduction};
use datatype::Buffer;
use pml::{Envelope, Mode, Pattern, RequestId, Tag};

use crate::comm::Plane;
use crate::engine::{self, Focus, Link, Vigil, Wait};
use crate::errhandler::Blame;
use crate::op::{Operator, Reduction};
use crate::request::{Life, Request, Step, Task};
use crate::types::Type;
use crate::{Comm, Communicator, Peer, Shared, Status};

mod float_mode;
mod haste;
mod own;
mod relay;
mod sharing;
mod track;

use haste::Haste;
pub(crate) use own::words;
pub use own::{
    allgather, allgather_outcomes, alltoall, any, barrier, barrier_after, share_outcome,
};
pub use sharing::{is_on_one_host, share_memory};
use track::Track;

pub(crate) struct State {
    cache: Cache,
    board: Option<sharing::Board>,
    /// That of the last call with a request.
    tag: Tag,
    haste: Haste,
    /// Why one was abandoned. What it left over would match the next one's receives.
    broken: Option<Error>,
}

/// Tags with this bit are those of persistent collectives, which keep theirs for good.
const PERSISTENT: u32 = 1 << 30;
/// Those of blocking ones are below this.
const BLOCKING: u32 = u8::MAX as u32 + 1;

impl State {
    pub(crate) fn new(members: Members) -> Self {
        let (cache, haste) = (Cache::new(members), Haste::default());
        Self { cache, board: None, tag: Tag(BLOCKING), haste, broken: None }
    }

    #[inline(always)]
    fn next_tag(&self) -> Tag {
        Tag(if self.tag.0 + 1 == PERSISTENT { BLOCKING } else { self.tag.0 + 1 })
    }
}

fn site_of(comm: &Communicator) -> (Site, Option<Placement>) {
    let facts = crate::lifecycle::facts();
    let is_one_host = !comm.is_inter() && is_on_one_host(comm.group());
    let (is_crowded, is_reproducible) =
        (is_one_host && facts.is_crowded, facts.settings.reproducible);
    (Site { is_one_host, is_crowded, is_reproducible }, hosts_of(comm))
}

/// `None` if they are on one, or are of several jobs, each of which knows only its own hosts.
fn hosts_of(comm: &Communicator) -> Option<Placement> {
    let (job, group) = (&crate::lifecycle::facts().placement, comm.group());
    if job.hosts() == 1 || comm.is_inter() || group.iter().any(|process| process.0 >= job.size()) {
        return None;
    }
    Some(Placement::of(group.iter().map(|process| job.host_of(process.0))))
}

struct Port<'a> {
    link: &'a mut Link,
    comm: &'a Communicator,
    tag: Tag,
    vigil: Option<Vigil>,
}

impl<'a> Port<'a> {
    #[inline(always)]
    fn new(link: &'a mut Link, comm: &'a Communicator, tag: Tag) -> Self {
        Self { link, comm, tag, vigil: None }
    }

    /// An error if no collective may begin.
    #[inline(always)]
    fn check(&mut self) -> Result<()> {
        if self.link.pml.is_troubled() {
            self.link.check_in_force(self.comm)?;
            self.comm.collectives.get(self.link).broken.clone().map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn advance(&mut self, collective: &mut Collective) -> Progress {
        loop {
            let progress = collective.advance(self);
            if !self.link.pml.is_troubled() || !self.gives_up(collective, &progress) {
                return progress;
            }
        }
    }

    /// Says whether it has just abandoned the collective.
    #[cold]
    fn gives_up(&mut self, collective: &mut Collective, progress: &Progress) -> bool {
        let cause = match progress {
            Progress::Pending => self.link.obstacle(self.comm),
            Progress::Done(Err(cause)) if cause.is_consequence() => Some(cause.clone()),
            // What a rank that has left once wrote on the board would look new again.
            Progress::Done(Err(cause)) if cause.class() == Class::ProcAborted => {
                collective.has_seat().then(|| cause.clone())
            }
            _ => None,
        };
        let Some(cause) = cause else { return false };
        self.comm.collectives.get(self.link).broken.get_or_insert(cause.clone());
        matches!(progress, Progress::Pending) && collective.abandon(self, cause)
    }
}

impl coll::Port for Port<'_> {
    #[inline(always)]
    fn send(&mut self, to: coll::Peer, data: Buffer) -> Result<Option<u32>> {
        let (context, _, to) = self.comm.locate(to);
        let envelope = Envelope { context, source: self.comm.rank(), tag: self.tag };
        Ok(self
            .link
            .pml
            .send(&mut self.link.net, to, envelope, data, Mode::Standard)
            .map(|id| id.0))
    }

    #[inline(always)]
    fn receive(&mut self, from: coll::Peer, into: Buffer) -> Result<u32> {
        let (context, rank, from) = self.comm.locate(from);
        let pattern = Pattern::new(context, Some(rank), Some(self.tag));
        Ok(self.link.pml.receive(&mut self.link.net, Some(from), pattern, into).0)
    }

    #[inline(always)]
    fn test(&mut self, request: u32) -> Option<Result<usize>> {
        self.link
            .pml
            .take(RequestId(request))
            .map(|status| status.error.map_or(Ok(status.len), Err))
    }

    fn interrupt(&mut self, request: u32, cause: &Error) {
        self.link.pml.interrupt(&mut self.link.net, RequestId(request), cause.clone());
    }

    fn dally(&mut self, roll: &coll::Roll) -> bool {
        let Link { pml, net, .. } = self.link;
        let is_idle = !pml.has_work() && !pml.is_troubled() && !btl::Transport::has_unsent(net);
        is_idle && self.vigil.as_mut().is_some_and(|vigil| vigil.goes_on_in(roll))
    }
}

impl Communicator {
    #[inline(always)]
    fn locate(&self, peer: coll::Peer) -> (pml::Context, Rank, base::Process) {
        let (plane, rank, group) = match peer {
            coll::Peer::Local(rank) => (Plane::Local, rank, self.group()),
            coll::Peer::Remote(rank) => (Plane::Remote, rank, self.peers()),
        };
        (self.id().plane(plane), rank, group.process(rank))
    }

    #[inline(always)]
    pub fn check_root(&self, root: Peer) -> Result<Root> {
        match root {
            Peer::Root if self.is_inter() => Ok(Root::Here),
            Peer::Null if self.is_inter() => Ok(Root::Elsewhere),
            _ => self.check_peer(root, Class::Root).map(Root::Rank),
        }
    }

    #[inline(always)]
    pub fn is_root(&self, root: Root) -> bool {
        root == if self.is_inter() { Root::Here } else { Root::Rank(self.rank()) }
    }
}

// A call that had to be dropped on unwinding would have to be in memory, and nothing that is known
// of it would then fold away. Only a panic could unwind here, and that ends the process.

/// A blocking collective. `reduction` is that of the call, if it has one.
#[inline(always)]
pub fn run(comm: &Communicator, call: Call, reduction: Option<Reduction>) -> Result<()> {
    let (call, mut engine) = (ManuallyDrop::new(call), engine::lock());
    let vigil = engine.vigil(Wait::SpinOrYield);
    let (state, pml, net) = comm.collectives.get_with(&mut engine.link);
    let track = Track::new(comm, None, vigil, pml, net);
    match state.cache.begin(
        ManuallyDrop::into_inner(call),
        Form::Blocking,
        || site_of(comm),
        track,
    )? {
        Some(collective) => finish(engine, comm, collective, reduction),
        None => Ok(()),
    }
}

#[inline(never)]
fn finish(
    mut engine: engine::Guard,
    comm: &Communicator,
    mut collective: Collective,
    reduction: Option<Reduction>,
) -> Result<()> {
    let tag = Tag(collective.kind().into());
    Port::new(&mut engine.link, comm, tag).check()?;
    // A roll call may pass with no wait, and other peers must still be heard.
    if collective.has_seat() {
        engine.turn();
    }
    let focus = Focus::Collective(comm.id().plane(Plane::PointToPoint));
    let outcome = loop {
        let progress = engine.wait_on(focus, |engine| {
            let vigil = engine.vigil_in_crowd();
            match (Port { link: &mut engine.link, comm, tag, vigil }).advance(&mut collective) {
                Progress::Pending => None,
                Progress::Reduce(operands) => Some(Err(operands)),
                Progress::Done(outcome) => Some(Ok(outcome)),
            }
        });
        match progress {
            Ok(outcome) => break outcome,
            Err(operands) => engine.outside(|| reduction.expect("a reduction").call(operands)),
        }
    };
    // A rank that only sends has not polled, and its peers are waiting.
    engine.flush();
    let cache = &mut comm.collectives.get(&mut engine.link).cache;
    let is_time_for_board = cache.is_time_for_board(&mut collective);
    cache.recycle(collective);
    if is_time_for_board {
        drop(engine);
        sharing::set_up_board(comm);
    }
    outcome
}

/// A non-blocking or a persistent collective.
#[inline(always)]
pub fn submit(
    comm: &Comm,
    call: Call,
    reduction: Option<Reduction>,
    life: Life,
) -> Result<Request> {
    let (call, mut engine) = (ManuallyDrop::new(call), engine::lock());
    let wait = comm.collectives.get(&mut engine.link).haste.wait();
    let vigil = engine.vigil(wait).filter(|_| life == Life::Once);
    let wait = if vigil.is_some() { wait } else { Wait::Never };
    let (state, pml, net) = comm.collectives.get_with(&mut engine.link);
    let tag = state.next_tag();
    let track = Track::new(comm, Some(tag), vigil, pml, net);
    let rest = state.cache.begin(
        ManuallyDrop::into_inner(call),
        Form::Background,
        || site_of(comm),
        track,
    )?;
    state.tag = tag;
    state.haste.note(wait, rest.is_none());
    let Some(collective) = rest else { return Ok(Request::DONE) };
    leave_to_task(engine, comm, (collective, tag), reduction, life)
}

#[inline(never)]
fn leave_to_task(
    mut engine: engine::Guard,
    comm: &Comm,
    (collective, tag): (Collective, Tag),
    reduction: Option<Reduction>,
    life: Life,
) -> Result<Request> {
    let user = reduction.filter(|reduction| matches!(**reduction.op, Operator::User { .. }));
    let task = Background {
        collective: Some(collective),
        comm: comm.share(),
        tag: if life == Life::Persistent { Tag(tag.0 | PERSISTENT) } else { tag },
        user: user.map(|reduction| (reduction.op.share(), reduction.datatype.share())),
        float_mode: reduction.map(|_| float_mode::current()),
        refusal: None,
    };
    engine.submit(task, life)
}

struct Background {
    /// `None` once a non-blocking one is done.
    collective: Option<Collective>,
    comm: Shared<Communicator>,
    tag: Tag,
    user: Option<(Shared<Operator>, Shared<Type>)>,
    /// That of the thread that started it, whichever thread does the arithmetic.
    float_mode: Option<float_mode::Mode>,
    /// A failure is reported when the request completes, not when it starts.
    refusal: Option<Error>,
}

struct Operands(UserReduction);

// SAFETY: they point into buffers that the collective has to itself, whatever the thread.
unsafe impl Send for Operands {}

impl Task for Background {
    fn start(&mut self, link: &mut Link) -> Result<()> {
        self.refusal = Port::new(link, &self.comm, self.tag).check().err();
        if self.tag.0 & PERSISTENT != 0 {
            self.collective.iter_mut().for_each(Collective::restart);
            self.float_mode = self.float_mode.map(|_| float_mode::current());
        }
        Ok(())
    }

    fn advance(&mut self, link: &mut Link) -> Step {
        if self.refusal.is_some() {
            return Step::Done(Status::EMPTY, self.refusal.take());
        }
        let collective = self.collective.as_mut().expect("a finished task is not advanced");
        let port = &mut Port::new(link, &self.comm, self.tag);
        match float_mode::with(self.float_mode, || port.advance(collective)) {
            Progress::Pending => Step::Pending,
            Progress::Reduce(operands) => {
                let (op, datatype) = self.user.clone().expect("a user's reduction");
                let operands = Operands(operands);
                Step::Call(Box::new(move || {
                    Reduction { op: &op, datatype: &datatype }.call({ operands }.0)
                }))
            }
            Progress::Done(outcome) => {
                btl::Transport::flush(&mut link.net);
                if let Some(collective) = self.collective.take_if(|_| self.tag.0 & PERSISTENT == 0)
                {
                    self.comm.collectives.get(link).cache.recycle(collective);
                }
                Step::Done(Status::EMPTY, outcome.err())
            }
        }
    }

    fn blame(&self) -> Option<Blame> {
        Some(self.comm.blame())
    }
}
