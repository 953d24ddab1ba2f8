//! What becomes of a call's error: a code, a message, and the error handler.

use std::ffi::c_int;

use mpi_core::errhandler::{Blame, Errhandler, Failure};
use mpi_core::tools::events::CALL_FAILED;
use mpi_core::{Communicator, fatal};

use crate::abi::{Abi, Target};
use crate::args::{Quote, Subject};
use crate::codes;

/// Returns the code for the call to return, if the handler lets it.
#[cold]
#[inline(never)]
pub fn report(
    failure: Failure,
    call: &str,
    quoted: &[(&str, Quote)],
    subject: Option<Subject>,
) -> c_int {
    let (error, blame) = *failure.0;
    let mut shown: Vec<String> =
        quoted.iter().map(|(name, value)| format!("{name}={value}")).collect();
    shown.extend(subject.as_ref().and_then(|subject| subject.name).map(String::from));
    let list = if shown.is_empty() { String::new() } else { format!("({})", shown.join(", ")) };
    let message = format!("{call}{list} failed: {error}");
    let code = codes::code_for(&error, message.clone());
    CALL_FAILED.raise([codes::class_of(code).unwrap_or(code), code]);
    hand_on(blame.or(subject.map(|subject| subject.blame)), code, &message, error.is_consequence())
}

/// Hands `code` to a handler, which may change it, as on the other MPIs.
pub fn raise(blame: Option<Blame>, code: c_int, message: &str) -> c_int {
    hand_on(blame, code, message, false)
}

fn hand_on(blame: Option<Blame>, code: c_int, message: &str, is_consequence: bool) -> c_int {
    let blame = match blame {
        Some(blame) if blame.is_default && Target::DEFAULT_HANDLER_IS_WORLDS => {
            Communicator::world_blame()
        }
        _ => blame.or_else(Communicator::default_blame),
    };
    match blame.as_ref().map(|blame| (&**blame.handler, blame.index)) {
        Some((Errhandler::Return, _)) => code,
        Some((Errhandler::Throw, _)) => crate::cxx::throw(code),
        Some((Errhandler::User { callback, .. }, index)) => callback(index, code),
        Some((Errhandler::Fatal | Errhandler::Abort, _)) | None => {
            // As on the other MPIs, the job's exit status is the error's class.
            let status = codes::class_of(code).ok().filter(|class| (1..128).contains(class));
            let status = status.unwrap_or(1);
            if is_consequence {
                mpi_core::failure::follow(status as u8, message);
            }
            fatal::end(status, format_args!("{message}"))
        }
    }
}
