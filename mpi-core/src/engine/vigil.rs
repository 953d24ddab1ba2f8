//! A short wait for one peer, in which the engine is held and nothing else is polled.

use btl::Transport;

use super::wait::SPINS_PER_LOOK;
use super::{Engine, gate, yields};

/// One call in so many does without, so that what other peers send is never left for long.
const CALLS_PER_POLL: u32 = 64;
/// They take about as long as making a request and completing it.
const GLANCES: u32 = 32;
/// Turns that a rank gives up on a crowded host. Its peers have then had theirs.
const YIELDS: u32 = 16;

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
    spins_left: u32,
}

impl Engine {
    /// For a receiver that has caught up with a burst. To look again at once would take from the
    /// sender each line that it is about to write.
    pub(crate) fn let_senders_get_ahead(&self) {
        const PAUSES: u32 = 16;
        if !self.crowded && self.link.pml.has_work() {
            (0..PAUSES).for_each(|_| std::hint::spin_loop());
        }
    }

    /// For a collective in its general form.
    #[inline(always)]
    pub(crate) fn vigil_in_crowd(&self) -> Option<Vigil> {
        let vigil = Vigil { looks_left: YIELDS, yields: true, is_gathering: false, spins_left: 0 };
        (self.crowded && self.tasks.is_idle()).then_some(vigil)
    }

    /// `None` if the call should make progress in full.
    #[inline(always)]
    pub(crate) fn vigil(&mut self, wait: Wait) -> Option<Vigil> {
        self.vigils = self.vigils.wrapping_add(1);
        let is_due = self.vigils.is_multiple_of(CALLS_PER_POLL);
        let yields = wait == Wait::SpinOrYield && self.crowded;
        if is_due && yields {
            yields::spread_out();
        }
        (!is_due && self.tasks.is_idle() && !self.link.net.has_unsent()).then_some(())?;
        let looks_left = match wait {
            _ if yields => YIELDS,
            _ if self.crowded => 0,
            Wait::Never => 0,
            Wait::Glance => GLANCES,
            Wait::Spin | Wait::SpinOrYield => SPINS_PER_LOOK,
        };
        Some(Vigil { looks_left, yields, is_gathering: false, spins_left: 0 })
    }
}

impl Vigil {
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
