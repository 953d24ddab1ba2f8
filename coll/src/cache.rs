//! A communicator's idle collectives.
//!
//! A collective is moved out while it runs and moved back afterwards, with its plan, its request
//! list and its small scratch memory. Nothing is shared, so a hit needs no reference count.

use std::cell::OnceCell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use base::{Placement, Result};
use datatype::Buffer;

use crate::call::{Call, Operands};
use crate::dash::Track;
use crate::executor::Collective;
use crate::select::{Needs, select};
use crate::shape::{Key, Members, SLAB_BYTES, Shape, Site, TURNS, board_bytes};

const CAPACITY: usize = 16;

/// Setting a board up takes about as long as it saves in so many calls.
const CALLS_BEFORE_BOARD: u8 = 3;
/// Between two ranks, a message is a board.
const LEAST_FOR_BOARD: u32 = 3;

/// Whether a collective is over before any other on its communicator begins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Blocking,
    Background,
}

pub struct Cache {
    members: Members,
    /// The most recently used is last.
    idle: Vec<Collective>,
    /// Room for the list of the call being prepared.
    list: Vec<usize>,
    site: OnceCell<(Site, Option<Placement>)>,
    board: Option<Box<[Buffer; 2]>>,
    /// The phases that it has had, modulo [`TURNS`]. An odd one writes its second half.
    turn: u8,
    /// The blocking calls that would have used one.
    wishes: u8,
}

impl Cache {
    /// It allocates nothing.
    pub const fn new(members: Members) -> Cache {
        Cache {
            members,
            idle: Vec::new(),
            list: Vec::new(),
            site: OnceCell::new(),
            board: None,
            turn: 0,
            wishes: 0,
        }
    }

    /// A collective that is ready to be advanced, for ranks of whose site nothing is known. Nothing has
    /// been sent or copied yet.
    pub fn prepare(&mut self, call: Call) -> Result<Collective> {
        let (key, operands) = call.split(self.members, &mut self.list);
        self.bind(key, operands, &Default::default)
    }

    /// The same, but one that has run before first goes as far as it can on the `track`. `None`
    /// means that it is done.
    ///
    /// `site` is asked once in the cache's life, and gives the same on every rank. It gives their
    /// placement if they are on several hosts.
    #[inline(always)]
    pub fn begin(
        &mut self,
        call: Call,
        form: Form,
        site: impl Fn() -> (Site, Option<Placement>),
        track: Option<impl Track>,
    ) -> Result<Option<Collective>> {
        let (mut key, operands) = call.split(self.members, &mut self.list);
        // This keeps them in registers. A panic leaks them.
        let operands = ManuallyDrop::new(operands);
        key.has_board = form == Form::Blocking && self.board.is_some();
        if key.swaps_slots() {
            key.turn = self.turn;
        }
        if key.is_short()
            && let Some(mut track) = track
            && let Some(idle) = self.bring_forward(&key)
        {
            // Until there is a board or none is to be had, every rank counts the same calls.
            let is_counted = form == Form::Blocking && self.wishes < CALLS_BEFORE_BOARD;
            let idle = &mut self.idle[idle];
            if !(is_counted && *idle.wants_board()) && idle.dash(&operands, &mut track) {
                return Ok(None);
            }
        }
        self.bind(key, ManuallyDrop::into_inner(operands), &site).map(Some)
    }

    /// Makes the idle collective for a call the last, if there is one, and gives its place.
    #[inline(always)]
    fn bring_forward(&mut self, key: &Key) -> Option<usize> {
        let last = self.idle.len().checked_sub(1)?;
        (self.idle[last].is_for(key, &self.list) || self.search(*key)).then_some(last)
    }

    #[inline(never)]
    fn search(&mut self, key: Key) -> bool {
        let found = self.idle.iter().rposition(|idle| idle.is_for(&key, &self.list));
        found.map(|found| self.idle[found..].rotate_left(1)).is_some()
    }

    #[inline(never)]
    fn bind(
        &mut self,
        key: Key,
        operands: Operands,
        site: &dyn Fn() -> (Site, Option<Placement>),
    ) -> Result<Collective> {
        let mut collective = match self.bring_forward(&key) {
            Some(last) => self.idle.swap_remove(last),
            None => self.plan(key, site)?,
        };
        collective.bind(operands)?;
        if collective.has_seat() {
            self.lend_board(&mut collective);
        }
        Ok(collective)
    }

    #[inline(never)]
    fn lend_board(&mut self, collective: &mut Collective) {
        let mut halves = self.board.as_deref().expect("the plan was made for one").clone();
        halves.rotate_left((self.turn % 2).into());
        collective.bind_board(halves, self.turn);
    }

    /// For each blocking collective that has run. It says yes at most once, and to every rank after
    /// the same call.
    #[inline(always)]
    pub fn is_time_for_board(&mut self, collective: &mut Collective) -> bool {
        *collective.wants_board() && {
            self.wishes = self.wishes.saturating_add(1);
            self.wishes == CALLS_BEFORE_BOARD
        }
    }

    /// # Safety
    /// Between the same two collectives, every rank gives the same [`board_bytes`] of memory. They
    /// serve nothing else, and outlive the cache.
    pub unsafe fn take_board(&mut self, start: NonNull<u8>) {
        let len = board_bytes(self.members.size) / 2;
        // SAFETY: the caller's promise. The plan checker shows that no two uses of it conflict.
        let half = |offset| unsafe { Buffer::contiguous(start.as_ptr().add(offset), len) };
        self.board = Some(Box::new([half(0), half(len)]));
    }

    /// Takes back a collective that this cache prepared, and that is done or has not begun. To drop
    /// one instead costs only speed, unless it has used the board.
    #[inline]
    pub fn recycle(&mut self, mut collective: Collective) {
        if collective.has_seat() {
            self.turn = (self.turn + (collective.leave_board() % usize::from(TURNS)) as u8) % TURNS;
        }
        collective.unbind();
        if self.idle.len() == CAPACITY {
            self.idle.remove(0);
        }
        self.idle.push(collective);
    }

    #[inline(never)]
    fn plan(
        &mut self,
        key: Key,
        site: &dyn Fn() -> (Site, Option<Placement>),
    ) -> Result<Collective> {
        let ((site, hosts), members) = (self.site.get_or_init(site), self.members);
        let (site, hosts) = (*site, hosts.as_ref());
        let shape = Shape { members, key, list: &self.list, hosts, site, slab_bytes: SLAB_BYTES };
        let row = select(&shape)?;
        let mut collective = Collective::new(key, &self.list, row.plan(&shape));
        if row.needs == Needs::Board {
            let plain = Shape { key: Key { has_board: false, ..key }, ..shape };
            collective.take_seat(select(&plain)?.plan(&plain));
        } else if site.is_one_host && members.size >= LEAST_FOR_BOARD && !key.has_board {
            let ideal = Shape { key: Key { has_board: true, ..key }, ..shape };
            *collective.wants_board() = select(&ideal)?.needs == Needs::Board;
        }
        Ok(collective)
    }
}
