//! Rank 0's standard input.
//!
//! It is `mpiexec`'s own, so the rank reads at its own pace and what it leaves stays unread. A
//! terminal is the exception: ranks are outside its foreground process group and may not read it.

use std::io::{self, IsTerminal, PipeWriter};
use std::process::Stdio;
use std::time::Duration;

use base::{OsContext, Result};
use nix::sys::signal::{SigSet, Signal};

pub fn for_first_rank() -> Result<Stdio> {
    if !io::stdin().is_terminal() {
        return Ok(Stdio::inherit());
    }
    let (reader, writer) = io::pipe().cannot("create a pipe for standard input")?;
    std::thread::Builder::new().spawn(|| relay(writer)).cannot("start a thread")?;
    Ok(reader.into())
}

/// It has a thread because reads of a terminal that others share can block, even after a poll.
fn relay(mut pipe: PipeWriter) {
    // A read in the background now fails with EIO, where it would have stopped the whole job.
    let _ = SigSet::from(Signal::SIGTTIN).thread_block();
    let mut buffer = [0; 4096];
    loop {
        match base::fd::retry(|| nix::unistd::read(io::stdin(), &mut buffer)) {
            Ok(count @ 1..) if io::Write::write_all(&mut pipe, &buffer[..count]).is_ok() => {}
            // Nothing announces a move to the foreground.
            Err(error) if error.raw_os_error() == Some(libc::EIO) => {
                std::thread::sleep(Duration::from_millis(250));
            }
            _ => return,
        }
    }
}
