//! A communicator's idle collectives.
//!
//! A collective is moved out while it runs and moved back afterwards, with its plan, its request
//! list and its small scratch memory. Nothing is shared, so a hit needs no reference count.

use std::cell::OnceCell;

use base::{Placement, Result};

use crate::call::Call;
use crate::executor::Collective;
use crate::select::select;
use crate::shape::{Key, Members, Shape};

const CAPACITY: usize = 16;

pub struct Cache {
    members: Members,
    /// The most recently used is last.
    idle: Vec<Collective>,
    /// Room for the list of the call being prepared.
    list: Vec<usize>,
    hosts: OnceCell<Option<Placement>>,
}

impl Cache {
    /// It allocates nothing.
    pub const fn new(members: Members) -> Cache {
        Cache { members, idle: Vec::new(), list: Vec::new(), hosts: OnceCell::new() }
    }

    /// A collective that is ready to be advanced. Nothing has been sent or copied yet.
    #[inline(always)]
    pub fn prepare(&mut self, call: Call) -> Result<Collective> {
        self.prepare_across(call, || None)
    }

    /// The same, for ranks that may be on several hosts. `hosts` is asked once in the cache's life,
    /// and gives the same on every rank.
    #[inline(always)]
    pub fn prepare_across(
        &mut self,
        call: Call,
        hosts: impl Fn() -> Option<Placement>,
    ) -> Result<Collective> {
        let (key, operands) = call.split(self.members, &mut self.list);
        let mut collective = match self.idle.pop_if(|last| last.is_for(&key, &self.list)) {
            Some(collective) => collective,
            None => self.find_or_plan(key, &hosts)?,
        };
        collective.bind(operands)?;
        Ok(collective)
    }

    /// Takes back a collective that this cache prepared, and that is done or has not begun. To drop
    /// one instead costs only speed.
    #[inline]
    pub fn recycle(&mut self, mut collective: Collective) {
        collective.unbind();
        if self.idle.len() == CAPACITY {
            self.idle.remove(0);
        }
        self.idle.push(collective);
    }

    #[inline(never)]
    fn find_or_plan(
        &mut self,
        key: Key,
        hosts: &dyn Fn() -> Option<Placement>,
    ) -> Result<Collective> {
        if let Some(found) = self.idle.iter().rposition(|idle| idle.is_for(&key, &self.list)) {
            return Ok(self.idle.remove(found));
        }
        let hosts = self.hosts.get_or_init(hosts).as_ref();
        let shape = Shape { members: self.members, key, list: &self.list, hosts };
        Ok(Collective::new(key, &self.list, select(&shape)?.plan(&shape)))
    }
}
