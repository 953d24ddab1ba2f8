//! The error handlers of freed communicators, for the requests that outlive those.

use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;

use super::{Comm, ContextId};
use crate::engine;
use crate::errhandler::{Blame, Handled};

/// Telling which are still wanted means looking at every request, so it is done for many at once.
const BATCH: usize = 256;

#[derive(Default)]
struct Retired {
    blames: HashMap<ContextId, Blame>,
    /// How many were left by the last pruning.
    kept: usize,
}

static RETIRED: Mutex<Option<Retired>> = Mutex::new(None);

pub(super) fn blame(id: ContextId) -> Option<Blame> {
    RETIRED.lock().as_ref()?.blames.get(&id).cloned()
}

impl Comm {
    /// The program has freed it. A handler that is called hereafter is given the null handle.
    pub fn retire(&self) {
        let is_due = {
            let mut retired = RETIRED.lock();
            let retired = retired.get_or_insert_default();
            retired.blames.insert(self.id, self.errhandler().blame(None));
            retired.blames.len() >= 2 * retired.kept + BATCH
        };
        if is_due {
            let engine = engine::lock();
            let contexts = engine.link.pml.contexts_in_use();
            let wanted: HashSet<_> = contexts.map(|each| ContextId::from_bits(each.0)).collect();
            if let Some(retired) = RETIRED.lock().as_mut() {
                retired.blames.retain(|id, _| wanted.contains(id));
                retired.kept = retired.blames.len();
            }
        }
    }
}
