//! A partial result that grows by contributions from either side, with no copy.

use crate::plan::{Plan, Region};

pub(super) struct Accumulator {
    /// Where the partial result is: the rank's own data at first, and then `home`.
    pub value: Region,
    home: Region,
    /// Where contributions land once `home` is occupied.
    spare: Option<Region>,
}

impl Accumulator {
    /// `own` and `home` are equally long, and the same or apart.
    pub fn new(own: Region, home: Region) -> Self {
        Accumulator { value: own, home, spare: None }
    }

    /// Receives what `peer` has gathered of the ranks just below those in the partial result, or
    /// just above them, and reduces it in. It waits for all that is outstanding.
    pub fn absorb(&mut self, plan: &mut Plan, peer: usize, below: bool) {
        let landing = self.landing(plan);
        plan.receive(peer, landing);
        plan.wait();
        let (left, right) = if below { (landing, self.value) } else { (self.value, landing) };
        plan.reduce(left, right, self.home);
        self.value = self.home;
    }

    /// Room for one contribution, free until the next `absorb`.
    pub fn landing(&mut self, plan: &mut Plan) -> Region {
        if self.value != self.home {
            return self.home;
        }
        self.spare.get_or_insert_with(|| plan.scratch(self.home.len)).slice(0, self.home.len)
    }

    /// Goes on with only a part of the vector.
    pub fn narrow(&mut self, start: usize, end: usize) {
        self.value = self.value.between(start, end);
        self.home = self.home.between(start, end);
    }

    /// Leaves the result in `home`, even if nothing was absorbed.
    pub fn settle(self, plan: &mut Plan) {
        plan.copy(self.value, self.home);
    }
}
