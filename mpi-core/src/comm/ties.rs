//! Which processes of other jobs share a communicator, a window or a file with this one, and so
//! could still send to it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use base::Process;
use hashbrown::HashSet;
use parking_lot::Mutex;

use crate::Group;

static ARE_POSSIBLE: AtomicBool = AtomicBool::new(false);
static ALL: Mutex<Vec<Weak<Group>>> = Mutex::new(Vec::new());

/// A communicator's ties last as long as this.
pub(crate) struct Ties {
    _peers: Option<Arc<Group>>,
}

impl Ties {
    /// Until another job is let in, a communicator need not be looked through.
    pub(crate) fn allow() {
        ARE_POSSIBLE.store(true, Relaxed);
    }

    pub(super) fn to(peers: &Group, local: Option<&Group>) -> Self {
        let is_tied = ARE_POSSIBLE.load(Relaxed)
            && (peers.has_foreigners() || local.is_some_and(Group::has_foreigners));
        let members = is_tied
            .then(|| Arc::new(local.map_or_else(|| peers.clone(), |local| peers.union(local))));
        if let Some(members) = &members {
            let mut all = ALL.lock();
            if all.len() == all.capacity() {
                all.retain(|each| each.strong_count() > 0);
            }
            all.push(Arc::downgrade(members));
        }
        Self { _peers: members }
    }

    /// They include processes of this job.
    pub(crate) fn all() -> HashSet<Process> {
        let groups = Vec::from_iter(ALL.lock().iter().filter_map(Weak::upgrade));
        groups.iter().flat_map(|group| group.iter()).collect()
    }
}
