//! Runs a command under a deadline, and finds any process that it leaves behind.
//!
//! The command leads a new session, and that is how its descendants are known. Its output goes to
//! files, so it never waits for a reader.

use std::fmt;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base::Deadline;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

/// How long a process that has been killed may take to go.
const TIME_TO_DIE: Duration = Duration::from_secs(10);

/// How a command ended.
pub struct Outcome {
    pub command: String,
    /// The exit code, or 128 and the signal.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Keel's lines of standard error.
    pub fn messages(&self) -> Vec<&str> {
        self.stderr.lines().filter(|line| line.starts_with("keel: ")).collect()
    }

    /// Whether Keel ended the job as deadlocked, or warned that it might be.
    pub fn reports_deadlock(&self) -> bool {
        self.messages().iter().any(|line| line.contains("deadlock"))
    }
}

/// Dropping it kills whatever is left of the command.
pub struct Supervised {
    command: String,
    child: Child,
    pidfd: OwnedFd,
    deadline: Deadline,
    outputs: [NamedTempFile; 2],
}

/// Looks again and again, since nothing announces a line in a file or the end of a grandchild.
fn eventually(deadline: Deadline, mut holds: impl FnMut() -> bool) -> bool {
    while !holds() {
        if deadline.has_passed() {
            return false;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    true
}

impl Supervised {
    pub fn spawn(mut command: Command, allowed: Duration) -> Result<Self> {
        let outputs = [NamedTempFile::new()?, NamedTempFile::new()?];
        command.stdout(outputs[0].reopen()?).stderr(outputs[1].reopen()?);
        let detach = || {
            nix::unistd::setsid()?;
            // Ctrl-C no longer reaches it, so it follows the thread that started it.
            nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT] {
                // SAFETY: it installs no handler; it undoes `nohup` or a shell's `&`.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(())
        };
        // SAFETY: `detach` makes only system calls.
        let child = unsafe { command.pre_exec(detach) }.spawn();
        let child = child.with_context(|| format!("cannot run {command:?}"))?;
        // SAFETY: the call takes two integers, and what it returns on success is a new descriptor.
        let pidfd = unsafe {
            let fd = nix::Error::result(libc::syscall(libc::SYS_pidfd_open, child.id(), 0))?;
            OwnedFd::from_raw_fd(fd as i32)
        };
        let command = format!("{command:?}");
        Ok(Self { command, child, pidfd, deadline: Deadline::after(allowed), outputs })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    /// Standard output so far.
    pub fn stdout(&self) -> String {
        self.read(0)
    }

    /// Waits until standard output satisfies `is_there`, and returns it.
    pub fn await_stdout(&mut self, is_there: impl Fn(&str) -> bool) -> Result<String> {
        self.await_output(0, is_there)
    }

    pub fn await_stderr(&mut self, is_there: impl Fn(&str) -> bool) -> Result<String> {
        self.await_output(1, is_there)
    }

    fn await_output(&mut self, index: usize, is_there: impl Fn(&str) -> bool) -> Result<String> {
        eventually(self.deadline, || self.has_ended() || is_there(&self.read(index)));
        let text = self.read(index);
        ensure!(is_there(&text), "the awaited output never came from {}", self.outcome());
        Ok(text)
    }

    /// Whether the command ended before its deadline. It sleeps meanwhile, so as not to disturb a
    /// benchmark.
    pub fn await_end(&mut self) -> bool {
        if !self.has_ended() {
            let _ = base::fd::wait_readable(&self.pidfd, self.deadline);
        }
        self.has_ended()
    }

    /// An error if the command overruns its deadline or leaves a process behind.
    pub fn finish(mut self) -> Result<Outcome> {
        if !self.await_end() {
            bail!("timed out after {:?}: {}", self.deadline.allowed(), self.outcome());
        }
        if !eventually(Deadline::after(TIME_TO_DIE), || self.members().is_empty()) {
            bail!("processes {:?} were left by {}", self.members(), self.outcome());
        }
        Ok(self.outcome())
    }

    fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// The living processes of the command's session.
    fn members(&self) -> Vec<Pid> {
        let member = |entry: std::fs::DirEntry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
            (nix::unistd::getsid(Some(pid)) == Ok(self.pid())).then_some(())?;
            let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
            (!stat.rsplit_once(") ")?.1.starts_with(['Z', 'X'])).then_some(pid)
        };
        std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(member).collect()
    }

    fn read(&self, index: usize) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.outputs[index]).unwrap_or_default()).into()
    }

    /// The code is -1 while the command runs.
    pub fn outcome(&mut self) -> Outcome {
        let status = self.child.try_wait().ok().flatten();
        let code = status.and_then(|status| status.code().or(status.signal().map(|n| 128 + n)));
        let (command, stdout, stderr) = (self.command.clone(), self.read(0), self.read(1));
        Outcome { command, code: code.unwrap_or(-1), stdout, stderr }
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        eventually(Deadline::after(TIME_TO_DIE), || {
            let members = self.members();
            members.iter().for_each(|&pid| _ = kill(pid, Signal::SIGKILL));
            members.is_empty()
        });
        let _ = self.child.try_wait();
    }
}

/// The command, its code, and the end of what it printed.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n--- exit code {}", self.command, self.code)?;
        for (name, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(4000))..];
            write!(f, "\n--- {name}\n{tail}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, allowed: Duration) -> Supervised {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        Supervised::spawn(command, allowed).unwrap()
    }

    #[test]
    fn a_command_that_overruns_is_an_error() {
        let error = shell("sleep 600", Duration::from_millis(50)).finish().err().unwrap();
        assert!(error.to_string().starts_with("timed out after 50ms"), "{error}");
    }

    #[test]
    fn an_orphan_is_found() {
        let mut job = shell("sleep 600 & echo $!", Duration::from_secs(60));
        assert!(job.await_end());
        assert_eq!(job.members(), [Pid::from_raw(job.stdout().trim().parse().unwrap())]);
    }
}
