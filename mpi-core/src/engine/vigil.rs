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
}

impl Engine {
    /// `None` if the call should make progress in full.
    #[inline(always)]
    pub(crate) fn vigil(&mut self, wait: Wait) -> Option<Vigil> {
        self.vigils = self.vigils.wrapping_add(1);
        let is_due = self.vigils.is_multiple_of(CALLS_PER_POLL);
        (!is_due && self.tasks.is_idle() && !self.link.net.has_unsent()).then_some(())?;
        let yields = wait == Wait::SpinOrYield && self.crowded;
        let looks_left = match wait {
            _ if yields => YIELDS,
            _ if self.crowded => 0,
            Wait::Never => 0,
            Wait::Glance => GLANCES,
            Wait::Spin | Wait::SpinOrYield => SPINS_PER_LOOK,
        };
        Some(Vigil { looks_left, yields })
    }
}

impl Vigil {
    /// Pauses, and says whether to look again.
    #[inline(always)]
    pub(crate) fn goes_on(&mut self) -> bool {
        if self.looks_left == 0 || gate::is_wanted() {
            return false;
        }
        self.looks_left -= 1;
        if self.yields {
            if yields::are_in_vain() {
                return false;
            }
            yields::yield_core().into_iter().for_each(yields::judge);
        } else {
            std::hint::spin_loop();
        }
        true
    }
}
