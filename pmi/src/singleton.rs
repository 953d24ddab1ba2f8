//! A job of one process, which needs no launcher.
//!
//! It refuses a process that was started as one of several: they would all run as rank 0, and
//! give wrong results in silence.

use std::collections::HashMap;

use base::{Process, Result, Settings, fail};

use crate::helper::Helper;
use crate::{Env, Place};

pub const NAME: &str = "singleton";
pub const PLACE: Place =
    Place { me: Process(0), size: 1, appnum: None, universe_size: None, spawned: false };

/// A variable that betrays a launcher, whether it holds the number of processes, and the remedy.
/// Launchers that can run inside another come first, since the outer one's variables leak through.
const LAUNCHERS: [(&str, bool, &str); 5] = [
    ("PMI_SIZE", true, "have any wrapper leave the descriptor in PMI_FD open"),
    ("PMI_PORT", false, "have any wrapper leave PMI_ID set"),
    ("OMPI_COMM_WORLD_SIZE", true, "have any wrapper leave the PMIX_ variables set"),
    ("SLURM_STEP_NUM_TASKS", true, "pass --mpi=pmi2 or --mpi=pmix to srun"),
    ("PMIX_RANK", false, "have any wrapper leave the PMIX_ variables set"),
];

pub fn probe(env: Env, settings: &Settings) -> Result<()> {
    let innermost = LAUNCHERS.iter().find_map(|launcher| Some((launcher, env(launcher.0)?)));
    match innermost {
        Some((&(name, counts, remedy), text)) if !(settings.singleton || counts && text == "1") => {
            fail!(
                Other,
                "{name}={text} says that this process is one of several; {remedy}, \
                 or set KEEL_SINGLETON=1 if it is meant to run alone"
            )
        }
        _ => Ok(()),
    }
}

#[derive(Debug, Default)]
pub struct Singleton {
    store: HashMap<String, Vec<u8>>,
    pub helper: Option<Helper>,
}

impl Singleton {
    pub fn put(&mut self, key: &str, value: &[u8]) {
        self.store.insert(key.to_owned(), value.to_owned());
    }

    pub fn get(&self, owner: Process, key: &str) -> Option<Vec<u8>> {
        self.store.get(key).filter(|_| owner == PLACE.me).cloned()
    }
}
