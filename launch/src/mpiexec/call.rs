//! A running `ssh`, `srun` or the like, whose last words tell why a helper did not arrive.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::poll::{PollFd, PollFlags};
use nix::sys::signal::{SigSet, Signal, killpg};
use nix::unistd::Pid;

use super::control::{Call, Report};
use super::output::is_ready;
use super::verdict::Exit;

const TAIL_BYTES: usize = 600;

pub struct Running {
    hosts: Vec<usize>,
    /// What messages call it.
    name: String,
    /// `None` once it has been reaped.
    pid: Option<Pid>,
    output: Option<PipeReader>,
    tail: Vec<u8>,
}

impl Running {
    /// A failure is what there is to report.
    pub fn start(call: Call) -> Result<Self, Report> {
        let is_command = |word: &&std::ffi::OsString| *word == "srun";
        let name =
            call.words.iter().find(is_command).unwrap_or(&call.words[0]).display().to_string();
        match spawn(&call) {
            Ok((pid, output)) => Ok(Self {
                hosts: call.hosts,
                name,
                pid: Some(pid),
                output: Some(output),
                tail: vec![],
            }),
            Err(cause) => Err(Report::CallEnded(call.hosts, format!("cannot run {name}: {cause}"))),
        }
    }

    pub fn is(&self, pid: Pid) -> bool {
        self.pid == Some(pid)
    }

    pub fn poll_fd(&self) -> Option<PollFd<'_>> {
        Some(PollFd::new(self.output.as_ref()?.as_fd(), PollFlags::POLLIN))
    }

    pub fn read(&mut self) {
        let mut buffer = [0; 1 << 16];
        match self.output.as_mut().map(|pipe| base::fd::retry(|| pipe.read(&mut buffer))) {
            Some(Ok(count @ 1..)) => self.tail.extend(&buffer[..count]),
            _ => self.output = None,
        }
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }

    pub fn end(mut self, exit: Exit) -> Report {
        self.pid = None;
        if self.poll_fd().is_some_and(is_ready) {
            self.read();
        }
        let tail = String::from_utf8_lossy(&self.tail);
        let lines = tail.lines().map(|line| line.trim().trim_start_matches("keel: "));
        let said = Vec::from_iter(lines.filter(|line| !line.is_empty())).join("; ");
        let colon = if said.is_empty() { "" } else { ": " };
        Report::CallEnded(
            std::mem::take(&mut self.hosts),
            format!("{} {exit}{colon}{said}", self.name),
        )
    }
}

/// It has a process group of its own, or Ctrl-C would cut the job off from its hosts.
fn spawn(call: &Call) -> io::Result<(Pid, PipeReader)> {
    let (output, theirs) = io::pipe()?;
    let mut command = Command::new(&call.words[0]);
    command.args(&call.words[1..]).stdin(Stdio::piped()).stdout(theirs.try_clone()?).stderr(theirs);
    let prepare = || {
        nix::sys::prctl::set_pdeathsig(Signal::SIGTERM)?;
        Ok(SigSet::empty().thread_set_mask()?)
    };
    // SAFETY: `prepare` makes only system calls.
    let mut child = unsafe { command.process_group(0).pre_exec(prepare) }.spawn()?;
    // It fits the pipe. A command that has ended already says why by itself.
    let _ = child
        .stdin
        .take()
        .map(|mut stdin| stdin.write_all(format!("{}\n", call.ticket).as_bytes()));
    Ok((Pid::from_raw(child.id() as i32), output))
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(pid) = self.pid {
            let _ = killpg(pid, Signal::SIGKILL);
            let _ = nix::sys::wait::waitpid(pid, None);
        }
    }
}
