//! Which contexts have entries, so that what waits on one communicator does not slow the others.

use crate::Context;

const BITS: u32 = 6;

/// Contexts that share a counter are not told apart.
pub struct Tally([u32; 1 << BITS]);

impl Default for Tally {
    fn default() -> Self {
        Self([0; _])
    }
}

#[inline(always)]
fn counter(context: Context) -> usize {
    (context.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BITS)) as usize
}

impl Tally {
    #[inline(always)]
    pub fn add(&mut self, context: Context) {
        self.0[counter(context)] += 1;
    }

    #[inline(always)]
    pub fn remove(&mut self, context: Context) {
        self.0[counter(context)] -= 1;
    }

    #[inline(always)]
    pub fn lacks(&self, context: Context) -> bool {
        self.0[counter(context)] == 0
    }
}
