//! A short wait for one peer, in which the engine is held and nothing else is polled.

use btl::{Patience, Transport};
use coll::Roll;

use super::wait::SPINS_PER_LOOK;
use super::{Engine, gate, service, yields};

/// One call in so many does without, so that what other peers send is never left for long.
const CALLS_PER_POLL: u32 = 256;
/// On a crowded host, one in so many goes back to its own core.
const CALLS_PER_MOVE: u32 = 64;
/// They take about as long as making a request and completing it.
const GLANCES: u32 = 32;
/// Turns that a rank gives up on a crowded host. Its peers have then had theirs.
const YIELDS: u32 = 16;
/// They take about as long as a few ranks' turns.
const SPINS_FOR_OTHER_CORES: u32 = 256;

/// What a call may do while its message has yet to come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    Never,
    /// For a call that is not to block.
    Glance,
    Spin,
    SpinOrYield,
}

pub(crate) struct Vigil {
    looks_left: u32,
    yields: bool,
    /// Whether several ranks are awaited. After a yield, those on this core have had their turn and
    /// the others are having theirs, so it spins a little rather than lose another round.
    pub is_gathering: bool,
    /// Whether the peer probably takes a mutex on its way to the reply. A look that came as soon as
    /// usual would take the line from it before it has written.
    pub has_slow_peer: bool,
    /// See [`Patience::is_crossing`].
    pub is_crossing: bool,
    /// Whether the message may be too long for one cache line.
    has_room_for_long: bool,
    spins_left: u32,
    spins_for_other_cores: u32,
}

impl Engine {
    /// For a collective in its general form.
    #[inline(always)]
    pub(crate) fn vigil_in_crowd(&self) -> Option<Vigil> {
        let vigil = Vigil::new(YIELDS, true);
        (self.crowded && self.tasks.is_idle()).then_some(vigil)
    }

    /// `None` if the call should make progress in full.
    #[inline(always)]
    pub(crate) fn vigil(&mut self, wait: Wait) -> Option<Vigil> {
        self.vigils = self.vigils.wrapping_add(1);
        let is_due = self.vigils.is_multiple_of(CALLS_PER_POLL);
        let yields = wait == Wait::SpinOrYield && self.crowded;
        if yields && self.vigils.is_multiple_of(CALLS_PER_MOVE) {
            yields::spread_out();
        }
        if is_due {
            std::hint::cold_path();
            service::note_liveliness();
            return None;
        }
        (self.tasks.is_idle() && !self.link.net.has_unsent()).then_some(())?;
        let looks_left = match wait {
            _ if yields => YIELDS,
            _ if self.crowded => 0,
            Wait::Never => 0,
            Wait::Glance => GLANCES,
            Wait::Spin | Wait::SpinOrYield => SPINS_PER_LOOK,
        };
        Some(Vigil::new(looks_left, yields))
    }
}

impl Vigil {
    #[inline(always)]
    fn new(looks_left: u32, yields: bool) -> Self {
        let spins_for_other_cores = SPINS_FOR_OTHER_CORES;
        Self {
            looks_left,
            yields,
            is_gathering: false,
            has_slow_peer: false,
            is_crossing: false,
            has_room_for_long: false,
            spins_left: 0,
            spins_for_other_cores,
        }
    }

    /// The next message will go to a buffer of this length.
    #[inline(always)]
    pub(crate) fn note_room(&mut self, len: usize) {
        self.has_room_for_long = len > pml::EXPRESS_SEND_BYTES;
    }

    /// As [`goes_on`](Self::goes_on), in a roll call. If all of the host's ranks are in it and
    /// those of this core have answered, a yield would only start another round of them.
    #[inline(always)]
    pub(crate) fn goes_on_in(&mut self, roll: &Roll) -> bool {
        let is_spinning = self.spins_for_other_cores != 0
            && !roll.misses_any_of_this_core()
            && !gate::is_wanted()
            && roll.ranks() == crate::lifecycle::facts().neighbours.len();
        if is_spinning {
            self.spins_for_other_cores -= 1;
            std::hint::spin_loop();
        }
        is_spinning || self.goes_on()
    }

    /// Pauses, and says whether to look again.
    #[inline(always)]
    pub(crate) fn goes_on(&mut self) -> bool {
        if self.looks_left == 0 || gate::is_wanted() {
            return false;
        }
        if !self.yields {
            self.looks_left -= 1;
        } else if self.spins_left != 0 {
            self.spins_left -= 1;
        } else if yields::are_in_vain() {
            return false;
        } else {
            yields::yield_core().into_iter().for_each(yields::judge);
            self.looks_left -= 1;
            self.spins_left = if self.is_gathering { SPINS_PER_LOOK } else { 0 };
            return true;
        }
        std::hint::spin_loop();
        true
    }
}

impl Patience for Vigil {
    #[inline(always)]
    fn goes_on(&mut self) -> bool {
        if self.has_slow_peer {
            std::hint::spin_loop();
        }
        Vigil::goes_on(self)
    }

    /// Only a vigil that has yet to begin, and would spin anyway.
    #[inline(always)]
    fn may_spin(&self) -> bool {
        self.looks_left == SPINS_PER_LOOK
    }

    #[inline(always)]
    fn may_spin_for_long(&self) -> bool {
        self.has_room_for_long && self.may_spin()
    }
}

/// One of a collective's waits, which share a vigil. What it waits for is seldom a reply.
pub(crate) struct Share<'a>(pub &'a mut Vigil);

impl Patience for Share<'_> {
    #[inline(always)]
    fn goes_on(&mut self) -> bool {
        self.0.goes_on()
    }

    #[inline(always)]
    fn may_spin_for_long(&self) -> bool {
        self.0.may_spin_for_long()
    }

    #[inline(always)]
    fn is_crossing(&self) -> bool {
        self.0.is_crossing
    }
}
