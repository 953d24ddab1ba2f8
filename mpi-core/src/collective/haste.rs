//! Whether a non-blocking collective glances for its peers' messages before it makes a request.

use crate::engine::Wait;

/// Ranks that do not call in step waste a glance only once in so many calls and one.
const LONGEST_REST: u8 = 31;

#[derive(Default)]
pub(super) struct Haste {
    /// Calls that are yet to do without.
    calls: u8,
    /// So many follow the next glance that is in vain. A single one may be an interrupt's fault.
    rest: u8,
}

impl Haste {
    #[inline(always)]
    pub fn wait(&self) -> Wait {
        if self.calls == 0 { Wait::Glance } else { Wait::Never }
    }

    /// For each call, with how it has waited.
    #[inline(always)]
    pub fn note(&mut self, wait: Wait, is_done: bool) {
        (self.calls, self.rest) = match (wait, is_done) {
            (Wait::Glance, true) => (0, 0),
            (Wait::Glance, false) => (self.rest, LONGEST_REST.min(2 * self.rest + 1)),
            _ => (self.calls.saturating_sub(1), self.rest),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn glances_grow_rare_while_they_are_in_vain_and_return_when_one_is_not() {
        let mut haste = Haste::default();
        let mut glances = |calls: usize, is_in_step: bool| {
            let has_glanced = |_: &usize| {
                let wait = haste.wait();
                haste.note(wait, is_in_step && wait == Wait::Glance);
                wait == Wait::Glance
            };
            Vec::from_iter((0..calls).filter(has_glanced))
        };
        assert_eq!(glances(100, false), [0, 1, 3, 7, 15, 31, 63, 95]);
        assert_eq!(glances(30, true), [27, 28, 29]);
        assert_eq!(glances(3, false), [0, 1]);
    }
}
