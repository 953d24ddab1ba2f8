//! What the handles of the last express call stood for. The next call usually gives the same, and
//! two comparisons then replace their decoding.

use std::hint::cold_path;
use std::ptr::null;

use base::{Process, Rank};
use datatype::Plain;
use pml::Context;

use crate::comm::Plane;
use crate::types::{self, Type};
use crate::{Communicator, Kind, Object, lifecycle};

/// A handle as the program gave it.
pub trait Name<K: Kind>: Copy {
    fn bits(self) -> usize;

    /// The object, for the length of the call, unless the handle is invalid or that has yet to be made.
    fn peek<'a>(self) -> Option<&'a Object<K>>;
}

/// What a send and a receive are both given.
pub struct Message<T, C> {
    pub base: *mut u8,
    pub count: isize,
    pub datatype: T,
    pub peer: i32,
    pub comm: C,
}

/// Each part holds for as long as its kind's table [remembers](crate::Table::is_recent) the handle.
pub(crate) struct Recent {
    item_bytes: u32,
    comm: *const Communicator,
    pub context: Context,
    pub rank: Rank,
    /// The peers, if their processes follow one another. Otherwise the count is zero.
    first: Process,
    consecutive: u32,
}

// SAFETY: a communicator is `Sync`.
unsafe impl Send for Recent {}

impl Recent {
    /// It makes the tables forget what an earlier engine has told them.
    pub fn blank() -> Self {
        Type::table().forget();
        Communicator::table().forget();
        let (context, rank, first) = (Context(0), Rank(0), Process(0));
        Self { item_bytes: 0, comm: null(), context, rank, first, consecutive: 0 }
    }

    /// A message's buffer and peer, if it is usual and has at most `most` bytes.
    ///
    /// # Safety
    /// The message's items are valid for as long as the result is used.
    #[inline(always)]
    pub unsafe fn resolve(
        &mut self,
        message: &Message<impl Name<Type>, impl Name<Communicator>>,
        most: usize,
    ) -> Option<(Plain, Process)> {
        if !Type::table().is_recent(message.datatype.bits()) {
            cold_path();
            self.learn_type(message.datatype)?;
        }
        if !Communicator::table().is_recent(message.comm.bits()) {
            cold_path();
            self.learn_comm(message.comm)?;
        }
        let len = message.count.checked_mul(self.item_bytes as isize)? as usize;
        if len > most {
            cold_path();
            return None;
        }
        if !types::is_ordinary(message.base) {
            cold_path();
            return None;
        }
        let process = if (message.peer as u32) < self.consecutive {
            Process(self.first.0 + message.peer as u32)
        } else {
            cold_path();
            // SAFETY: the table forgets it before it goes.
            unsafe { &*self.comm }.peers().process_if_member(Rank(message.peer as u32))?
        };
        // SAFETY: the caller's promise, and there is no device.
        Some((unsafe { Plain::new(message.base, len) }, process))
    }

    #[inline(always)]
    fn learn_type(&mut self, name: impl Name<Type>) -> Option<()> {
        self.item_bytes = name.peek()?.plain_bytes()?;
        Type::table().remember(name.bits());
        Some(())
    }

    /// The two conditions can change only once MPI has stopped, which makes the table forget.
    #[inline(always)]
    fn learn_comm(&mut self, name: impl Name<Communicator>) -> Option<()> {
        (lifecycle::is_running() && !accel::is_on()).then_some(())?;
        let comm: &Communicator = name.peek()?;
        (self.comm, self.context, self.rank) =
            (comm, comm.id().plane(Plane::PointToPoint), comm.rank());
        (self.first, self.consecutive) = comm.peers().as_range().unwrap_or((Process(0), 0));
        Communicator::table().remember(name.bits());
        Some(())
    }
}
