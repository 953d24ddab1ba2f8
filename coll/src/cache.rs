//! A communicator's idle collectives.
//!
//! A collective is moved out while it runs and moved back afterwards, with its plan, its request
//! list and its small scratch memory. Nothing is shared, so a hit needs no reference count.

use std::cell::OnceCell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use base::{Placement, Result};

use crate::call::{Call, Operands};
use crate::dash::Track;
use crate::executor::Collective;
use crate::relay::{Lanes, Relay, Vectors};
use crate::seat::Board;
use crate::select::{Needs, gains_by_board, select};
use crate::shape::{Family, Key, Members, SLAB_BYTES, Shape, Site};

const CAPACITY: usize = 16;

/// Setting a board up takes about as long as it saves in so many barriers, or in three calls that
/// move data.
const WISHES_FOR_BOARD: u8 = 192;
const GREAT_WISH: u8 = WISHES_FOR_BOARD / 3;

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
    board: Option<Board>,
    /// Those of the blocking calls that would have used one.
    wishes: u8,
    /// A barrier's and an allreduce's.
    relays: [Option<Relay>; 2],
    /// How many messages a relay has done of the call that is about to begin.
    head_start: Option<u8>,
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
            wishes: 0,
            relays: [None, None],
            head_start: None,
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
            key.turn = self.board.map_or(0, |board| board.turn);
        }
        if key.is_short()
            && self.head_start.is_none()
            && let Some(track) = track
            && let Some(idle) = self.bring_forward(&key)
        {
            // Until there is a board or none is to be had, every rank counts the same calls.
            let is_counted = form == Form::Blocking && self.wishes < WISHES_FOR_BOARD;
            let idle = &mut self.idle[idle];
            if !(is_counted && *idle.wish() != 0) && idle.dash(&operands, &mut self.board, track) {
                return Ok(None);
            }
        }
        self.bind(key, ManuallyDrop::into_inner(operands), &site).map(Some)
    }

    /// Does an allreduce of at most [`RELAY_BYTES`](crate::RELAY_BYTES), or without `vectors` a
    /// barrier, and says whether it has come to the end. If not, that same call must
    /// [`begin`](Self::begin) next.
    #[inline(always)]
    pub fn relay(&mut self, vectors: Option<Vectors>, mut lanes: impl Lanes) -> bool {
        let Some(relay) = &self.relays[usize::from(vectors.is_some())] else { return false };
        let Some(done) = relay.run(vectors, &mut lanes) else { return true };
        std::hint::cold_path();
        self.head_start = Some(done);
        false
    }

    #[cfg(test)]
    pub(crate) fn has_both_relays(&self) -> bool {
        self.relays.iter().all(Option::is_some)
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
        let head_start = self.head_start.take();
        let mut collective = match self.bring_forward(&key) {
            Some(last) => self.idle.swap_remove(last),
            None => self.plan(key, site)?,
        };
        collective.bind(operands)?;
        head_start.inspect(|&messages| collective.skip(messages.into()));
        if let Some(board) = self.board.filter(|_| collective.has_seat()) {
            collective.bind_board(board);
        }
        Ok(collective)
    }

    /// For each blocking collective that has run. It says yes at most once, and to every rank after
    /// the same call.
    #[inline(always)]
    pub fn is_time_for_board(&mut self, collective: &mut Collective) -> bool {
        *collective.wish() != 0 && self.wishes < WISHES_FOR_BOARD && {
            self.wishes = self.wishes.saturating_add(*collective.wish());
            self.wishes >= WISHES_FOR_BOARD
        }
    }

    /// # Safety
    /// Between the same two collectives, every rank gives the same pages, which are
    /// [`board_bytes`](crate::board_bytes) of zeros. They serve nothing else, and outlive the cache.
    pub unsafe fn take_board(&mut self, start: NonNull<u8>) {
        let half_bytes = self.members.size as usize * SLAB_BYTES;
        // SAFETY: the caller's promise.
        self.board = Some(unsafe { Board::new(start, half_bytes, self.members) });
    }

    /// Takes back a collective that this cache prepared, and that is done or has not begun. To drop
    /// one instead costs only speed, unless it has used the board.
    #[inline]
    pub fn recycle(&mut self, mut collective: Collective) {
        if let Some(board) = self.board.as_mut().filter(|_| collective.has_seat()) {
            board.pass(collective.leave_board());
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
        let shape =
            Shape { members, key, list: &self.list, hosts, site, slab_bytes: site.slab_bytes() };
        let row = select(&shape)?;
        let mut collective = Collective::new(key, &self.list, row.plan(&shape));
        if let Some(relay) = Relay::of(&shape, collective.plan()) {
            self.relays[usize::from(key.family == Family::Allreduce)] = Some(relay);
        }
        if let Some(board) = self.board.filter(|_| row.needs == Needs::Board) {
            let plain = Shape { key: Key { has_board: false, ..key }, ..shape };
            collective.take_seat(board, select(&plain)?.plan(&plain));
        } else if site.is_one_host && !key.has_board {
            let ideal = Shape { key: Key { has_board: true, ..key }, ..shape };
            // Whatever their lengths, so that ranks which differ in them still count alike.
            let is_slight = matches!(key.family, Family::Barrier | Family::Allreduce);
            if is_slight && key.is_short() && shape.calls_roll() && gains_by_board(&shape) {
                *collective.wish() = 1;
            } else if select(&ideal)?.needs == Needs::Board {
                *collective.wish() = GREAT_WISH;
            }
        }
        Ok(collective)
    }
}
