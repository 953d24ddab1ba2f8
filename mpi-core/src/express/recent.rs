//! What the handles of the last express call stood for. The next call usually gives the same, and
//! two comparisons then replace their decoding.

use std::hint::cold_path;
use std::ptr::null;

use base::{Process, Rank};
use coll::Operation;
use datatype::{Kernel, Plain};
use pml::Context;

use crate::comm::Plane;
use crate::op::{Operator, Reduction};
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
    /// A predefined operation's handle, and what that does to the type.
    reduction: Option<(usize, Kernel)>,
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
        Self { item_bytes: 0, reduction: None, comm: null(), context, rank, first, consecutive: 0 }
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
        self.recall_type(message.datatype)?;
        self.recall_comm(message.comm)?;
        // SAFETY: the caller's promise.
        let data = unsafe { self.items(message.base, message.count, most) }?;
        Some((data, self.process(Rank(message.peer as u32))?))
    }

    #[inline(always)]
    pub fn recall_type(&mut self, name: impl Name<Type>) -> Option<()> {
        if !Type::table().is_recent(name.bits()) {
            cold_path();
            self.learn_type(name)?;
        }
        Some(())
    }

    #[inline(always)]
    pub fn recall_comm(&mut self, name: impl Name<Communicator>) -> Option<()> {
        if !Communicator::table().is_recent(name.bits()) {
            cold_path();
            self.learn_comm(name)?;
        }
        Some(())
    }

    /// # Safety
    /// One has just been recalled, and the result is used only in that call.
    #[inline(always)]
    pub unsafe fn comm<'a>(&self) -> &'a Communicator {
        // SAFETY: the table forgets it before it goes.
        unsafe { &*self.comm }
    }

    /// For a `datatype` that has just been recalled.
    #[inline(always)]
    pub fn recall_kernel(
        &mut self,
        op: impl Name<Operator>,
        datatype: impl Name<Type>,
    ) -> Option<Kernel> {
        if self.reduction.is_none_or(|(bits, _)| bits != op.bits()) {
            cold_path();
            let reduction = Reduction { op: op.peek()?, datatype: datatype.peek()? };
            self.reduction = Some((op.bits(), kernel_of(reduction)?));
        }
        self.reduction.map(|(_, kernel)| kernel)
    }

    /// Items of the type that has just been recalled, if they are usual and have at most `most` bytes.
    ///
    /// # Safety
    /// They are valid for as long as the result is used, and a communicator has just been recalled.
    #[inline(always)]
    pub unsafe fn items(&self, base: *mut u8, count: isize, most: usize) -> Option<Plain> {
        let len = count.checked_mul(self.item_bytes as isize)? as usize;
        if len > most {
            cold_path();
            return None;
        }
        if !types::is_ordinary(base) {
            cold_path();
            return None;
        }
        // SAFETY: the caller's promise, and there is no device.
        Some(unsafe { Plain::new(base, len) })
    }

    /// For a peer on the communicator that has just been recalled.
    #[inline(always)]
    pub fn process(&self, peer: Rank) -> Option<Process> {
        if peer.0 < self.consecutive {
            return Some(Process(self.first.0 + peer.0));
        }
        cold_path();
        // SAFETY: the table forgets it before it goes.
        unsafe { self.comm.as_ref() }?.peers().process_if_member(peer)
    }

    #[inline(always)]
    fn learn_type(&mut self, name: impl Name<Type>) -> Option<()> {
        (self.item_bytes, self.reduction) = (name.peek()?.plain_bytes()?, None);
        Type::table().remember(name.bits());
        Some(())
    }

    /// The two conditions can change only once MPI has stopped, which makes the table forget.
    #[inline(always)]
    fn learn_comm(&mut self, name: impl Name<Communicator>) -> Option<()> {
        (lifecycle::is_running() && !accel::is_on()).then_some(())?;
        let comm: &Communicator = name.peek()?;
        self.comm = comm;
        self.context = comm.id().plane(Plane::PointToPoint);
        self.rank = comm.rank();
        (self.first, self.consecutive) = comm.peers().as_range().unwrap_or((Process(0), 0));
        Communicator::table().remember(name.bits());
        Some(())
    }
}

#[inline(never)]
fn kernel_of(reduction: Reduction) -> Option<Kernel> {
    match reduction.operation() {
        Ok(Operation::Predefined(kernel)) => Some(kernel),
        _ => None,
    }
}
