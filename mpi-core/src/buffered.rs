//! Buffered sends.
//!
//! An attached buffer is an allowance, and its memory is never touched: a message that cannot
//! leave at once is copied to the heap and counted against it. That needs no overhead for each
//! message and cannot fragment, so it fits whatever the standard's model would.

use std::collections::VecDeque;

use base::{Result, Slab, error, fail};
use hashbrown::HashMap;
use pml::{Mode, RequestId};

use crate::engine::{self, Link};
use crate::p2p::Outgoing;
use crate::request::{Life, Request, Step, Task};
use crate::session::SessionId;
use crate::{Communicator, Status};

/// What the program attached, and gets back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allowance {
    /// `MPI_BUFFER_AUTOMATIC`
    Unlimited,
    Buffer {
        address: usize,
        bytes: usize,
    },
}

/// Names a [`Pool`].
#[derive(Clone, Copy)]
pub struct Attached(u32);

/// Where a buffer can be attached.
#[derive(Clone, Copy)]
pub enum Place<'a> {
    Process,
    Session(SessionId),
    Comm(&'a Communicator),
}

struct Pool {
    allowance: Allowance,
    used_bytes: usize,
    /// Each with its serial number, oldest first.
    sends: VecDeque<(u64, RequestId, Vec<u8>)>,
}

/// A pool outlives a communicator that is freed with its buffer attached.
#[derive(Default)]
pub(crate) struct Copies {
    pools: Slab<Pool>,
    of_process: Option<Attached>,
    of_sessions: HashMap<SessionId, Option<Attached>>,
    sends_made: u64,
}

impl Pool {
    /// Nobody is left to hear of a send's failure; the next call that needs the peer does.
    fn reap(&mut self, pml: &mut pml::Pml, thoroughly: bool) {
        let mut gone = |(_, id, copy): &(u64, RequestId, Vec<u8>)| {
            let complete = pml.take(*id).is_some();
            self.used_bytes -= if complete { copy.len() } else { 0 };
            complete
        };
        if thoroughly {
            self.sends.retain(|send| !gone(send));
        }
        while self.sends.pop_front_if(|send| gone(send)).is_some() {}
    }

    fn room(&self) -> usize {
        match self.allowance {
            Allowance::Unlimited => usize::MAX,
            Allowance::Buffer { bytes, .. } => bytes - self.used_bytes,
        }
    }
}

impl Link {
    fn attachment<'a>(&'a mut self, place: Place<'a>) -> &'a mut Option<Attached> {
        match place {
            Place::Process => &mut self.copies.of_process,
            Place::Session(id) => self.copies.of_sessions.entry(id).or_default(),
            Place::Comm(comm) => comm.send_buffer.get(self),
        }
    }

    #[inline(never)]
    pub(crate) fn send_buffered(
        &mut self,
        comm: &Communicator,
        mut message: Outgoing,
    ) -> Result<()> {
        let len = message.data.len();
        let of_session = comm.group().session().and_then(|id| *self.attachment(Place::Session(id)));
        let attached =
            (*self.attachment(Place::Comm(comm))).or(of_session).or(self.copies.of_process);
        let Attached(key) = attached
            .ok_or_else(|| error!(Buffer, "no buffer is attached for a message of {len} bytes"))?;
        let Self { pml, net, copies, .. } = self;
        let pool = &mut copies.pools[key];
        pool.reap(pml, false);
        if pool.room() < len {
            // Messages that have been received may only need their last frames moved.
            while pml.progress(net) {}
            pool.reap(pml, true);
        }
        if pool.room() < len {
            fail!(
                Buffer,
                "the attached buffer has {} bytes free, and the message needs {len}",
                pool.room()
            );
        }
        let copy = message.detach_from_buffer()?;
        if let Some(id) = pml.send(net, message.to, message.envelope, message.data, Mode::Standard)
        {
            copies.sends_made += 1;
            pool.used_bytes += len;
            pool.sends.push_back((copies.sends_made, id, copy));
        }
        Ok(())
    }
}

pub fn attach(place: Place, allowance: Allowance) -> Result<()> {
    let link = &mut engine::lock().link;
    if link.attachment(place).is_some() {
        fail!(Buffer, "a buffer is attached already");
    }
    let key = link.copies.pools.insert(Pool { allowance, used_bytes: 0, sends: VecDeque::new() });
    *link.attachment(place) = Some(Attached(key));
    Ok(())
}

/// Waits for the buffer's messages to leave. `None` if no buffer is attached.
pub fn detach(place: Place) -> Option<Allowance> {
    let mut engine = engine::lock();
    let Attached(key) = engine.link.attachment(place).take()?;
    let flush = Flush { pool: Some(key), through: u64::MAX };
    engine.wait_for(|engine| flush.is_done(&mut engine.link).then_some(()));
    Some(engine.link.copies.pools.remove(key).allowance)
}

/// A request that completes when the messages now in the buffer have left.
pub fn start_flush(place: Place) -> Result<Request> {
    let mut engine = engine::lock();
    let pool = engine.link.attachment(place).map(|Attached(key)| key);
    let flush = Flush { pool, through: engine.link.copies.sends_made };
    engine.submit(flush, Life::Once)
}

struct Flush {
    pool: Option<u32>,
    through: u64,
}

impl Flush {
    fn is_done(&self, link: &mut Link) -> bool {
        // A pool that has since taken the key has only later serial numbers.
        self.pool.and_then(|key| link.copies.pools.get_mut(key)).is_none_or(|pool| {
            pool.reap(&mut link.pml, false);
            pool.sends.front().is_none_or(|send| send.0 > self.through)
        })
    }
}

impl Task for Flush {
    fn is_driven(&self) -> bool {
        false
    }

    fn advance(&mut self, link: &mut Link) -> Step {
        if self.is_done(link) { Step::Done(Status::EMPTY, None) } else { Step::Pending }
    }
}
