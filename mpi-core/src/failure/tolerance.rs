//! Whether the program handles errors, and so gets time to outlive another rank.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use oversight::Word;

use super::line;
use crate::errhandler::{Errhandler, Handled};
use crate::{Comm, Communicator, Kind};

/// The program has at some time given an object a handler that is not fatal.
static EVER: AtomicBool = AtomicBool::new(false);
/// The same, of a window or a file, which cannot be looked for from here.
static OUT_OF_SIGHT: AtomicBool = AtomicBool::new(false);
/// What `mpiexec` has last been told.
static DECLARED: AtomicBool = AtomicBool::new(false);

/// The program has given an object of kind `K` this handler.
pub fn note_handler<K: Kind>(handler: &Errhandler) {
    if !handler.is_fatal() {
        let is_in_sight = [Communicator::CLASS, base::Class::Session].contains(&K::CLASS);
        OUT_OF_SIGHT.fetch_or(!is_in_sight, SeqCst);
        EVER.store(true, SeqCst);
        if !DECLARED.swap(true, SeqCst) {
            line::tell(&Word::Tolerant(true));
        }
    }
}

/// It looks at every communicator.
pub(super) fn holds() -> bool {
    let is_handled = |comm: &Communicator| !comm.errhandler().get().is_fatal();
    OUT_OF_SIGHT.load(SeqCst) || EVER.load(SeqCst) && Comm::find(is_handled).is_some()
}

/// `mpiexec` is told at once, because a rank that is stopped or swamped could not answer when asked.
pub(super) fn declare() {
    if DECLARED.load(SeqCst) {
        line::tell(&Word::Tolerant(true));
    }
}

/// A library may have set a handler for a moment only.
pub(super) fn reconsider() {
    if DECLARED.load(SeqCst) && !holds() {
        line::tell(&Word::Tolerant(false));
        DECLARED.store(false, SeqCst);
        // The program may have set one meanwhile.
        if holds() && !DECLARED.swap(true, SeqCst) {
            line::tell(&Word::Tolerant(true));
        }
    }
}
