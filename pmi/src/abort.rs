//! Ending the job from any thread, so that the user learns why.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use base::Deadline;
use nix::poll::PollFlags;

use crate::link::Link;
use crate::pmix;
use crate::wire::message_field;

/// How long each part of an abort waits for the launcher. The job must be gone in two seconds.
const PATIENCE: Duration = Duration::from_millis(600);

/// The status that a process exits with for `MPI_Abort(code)`. Only 0 gives 0, although only the
/// low byte reaches the shell.
pub fn exit_status(code: i32) -> u8 {
    (code as u8).max(u8::from(code != 0))
}

/// It takes no lock. The default one knows no launcher, and only prints.
#[derive(Clone, Debug, Default)]
pub struct Aborter(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    link: Option<Arc<Link>>,
    pmix: Option<&'static pmix::Library>,
    launcher_shows_messages: bool,
    detached: AtomicBool,
    begun: AtomicBool,
}

impl Aborter {
    pub(crate) fn through(link: Arc<Link>, launcher_shows_messages: bool) -> Self {
        Self(Arc::new(Shared { link: Some(link), launcher_shows_messages, ..Shared::default() }))
    }

    pub(crate) fn through_pmix(library: &'static pmix::Library) -> Self {
        Self(Arc::new(Shared { pmix: Some(library), ..Shared::default() }))
    }

    /// After `finalize` a launcher no longer listens.
    pub(crate) fn set_detached(&self, detached: bool) {
        self.0.detached.store(detached, Relaxed);
    }

    /// Gets `keel: {message}` shown and asks the launcher to end the job. If this returns, the
    /// caller is to `_exit` with [`exit_status`]. Only a process's first call is heard.
    pub fn abort(&self, code: i32, message: &str) {
        if self.0.begun.swap(true, Relaxed) {
            // Returning at once would end the process under the first caller.
            return std::thread::sleep(3 * PATIENCE);
        }
        let is_attached = !self.0.detached.load(Relaxed);
        let Some(link) = self.0.link.as_ref().filter(|_| is_attached) else {
            base::say(message);
            if let Some(library) = self.0.pmix.filter(|_| is_attached) {
                await_output();
                if pmix::abort(library, exit_status(code), PATIENCE) {
                    std::thread::sleep(PATIENCE);
                }
            }
            return;
        };
        let request = format!("cmd=abort exitcode={}", exit_status(code));
        let send = |line: &str| link.send(line, Deadline::after(PATIENCE)).is_ok();
        let heard = if self.0.launcher_shows_messages {
            let heard = send(&format!("{request} {}", message_field(message)));
            if !heard {
                base::say(message);
            }
            heard
        } else {
            base::say(message);
            await_output();
            send(&request)
        };
        if heard {
            // Leaving now would break connections, and a peer's complaint could overtake the cause.
            let _ = link.wait(PollFlags::empty(), Deadline::after(PATIENCE));
        }
    }
}

/// Other launchers drop what is still in a rank's pipes when they hear of an abort. Nothing
/// signals that a pipe has become empty, so this has to look again and again.
fn await_output() {
    let unread = |fd| {
        let mut bytes: libc::c_int = 0;
        // SAFETY: the first call only inspects `fd`; FIONREAD writes one `int`.
        let is_pipe = unsafe {
            libc::fcntl(fd, libc::F_GETPIPE_SZ) > 0
                && libc::ioctl(fd, libc::FIONREAD, &mut bytes) == 0
        };
        is_pipe && bytes > 0
    };
    let deadline = Deadline::after(PATIENCE);
    while (unread(libc::STDOUT_FILENO) || unread(libc::STDERR_FILENO)) && !deadline.has_passed() {
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_code_of_zero_exits_with_zero() {
        assert_eq!([0, 7, 256, -1, 263].map(exit_status), [0, 7, 1, 255, 7]);
    }
}
