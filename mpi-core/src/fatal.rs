//! Ending the job: one message, no exit handlers, no destructors.

use std::fmt::Arguments;
use std::sync::OnceLock;

use pmi::Aborter;

use crate::{lifecycle, stdio};

static ABORTER: OnceLock<Aborter> = OnceLock::new();

pub(crate) fn set_aborter(aborter: Aborter) {
    ABORTER.get_or_init(|| aborter);
    stdio::pass_lines_on();
}

/// Reports `message` as this rank's, has the launcher end the job, and ends this process.
pub fn end(code: i32, message: Arguments) -> ! {
    let message = format!("{}: {message}", lifecycle::who());
    match ABORTER.get().filter(|_| !lifecycle::is_forked_child()) {
        Some(aborter) => {
            stdio::flush();
            aborter.abort(code, &message);
        }
        None if lifecycle::is_forked_child() => base::say(message),
        None => {
            stdio::flush();
            base::say(message);
        }
    }
    exit(code)
}

/// Ends this process alone, for a cause that another reports.
pub(crate) fn end_quietly(code: i32) -> ! {
    stdio::flush();
    exit(code)
}

/// No call could return this to any purpose: the job no longer exists.
pub(crate) fn end_without_launcher() -> ! {
    end(1, format_args!("the launcher has gone"))
}

fn exit(code: i32) -> ! {
    // SAFETY: it ends the process without running any of its code.
    unsafe { libc::_exit(pmi::exit_status(code).into()) }
}

pub(crate) fn end_forked_child() -> ! {
    end(1, format_args!("a forked child called MPI to communicate, which only its parent can"))
}

/// Makes a panic end the job where it happens, so that it never unwinds into the program.
pub(crate) fn catch_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        let cause = panic.payload_as_str().unwrap_or("no message");
        end(1, format_args!("internal error at {place}: {cause}; this is a bug in Keel"))
    }));
}
