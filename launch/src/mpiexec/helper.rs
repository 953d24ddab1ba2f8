//! `mpiexec` on another host: it calls the one that started it, and runs a `Host` for it.
//!
//! When the link ends, so do the ranks.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use base::{Deadline, OsContext, Result, Settings};
use btl_tcp::Reception;
use nix::sys::signal::Signal;

use super::agent::ASK_SLURM;
use super::args::Variables;
use super::control::{Order, Report};
use super::host::Host;
use super::link::{Link, Side};
use super::output::Stream;
use super::signals::{ENDING, Signals};

/// How long the commands that started other helpers get to end by themselves. A scheduler takes it
/// badly if they are killed.
pub const AFTER_FINISH: Duration = Duration::from_secs(5);
/// What a pipe holds, and room for the name of a port with a thousand addresses.
pub const TICKET_MAX_BYTES: usize = 64 << 10;

/// How long a helper bears silence, and the name of the launcher's port.
pub fn ticket(timeout: Duration, port: &str) -> String {
    format!("{} {port}", timeout.as_millis().min(u64::MAX.into()))
}

fn read_ticket(file: Option<&Path>) -> Result<(Duration, String)> {
    let Some(file) = file else {
        return parse_ticket(io::stdin().lock()).cannot("read standard input");
    };
    let ticket = File::open(file).map(BufReader::new).and_then(parse_ticket);
    ticket.cannot(format_args!("read {}; is the home directory shared?", file.display()))
}

/// It takes one line.
pub fn parse_ticket(source: impl BufRead) -> io::Result<(Duration, String)> {
    let mut line = String::new();
    if source.take(TICKET_MAX_BYTES as u64 + 1).read_line(&mut line)? > TICKET_MAX_BYTES {
        return Err(io::Error::other(format!(
            "the ticket is longer than {TICKET_MAX_BYTES} bytes"
        )));
    }
    let (millis, port) = line.split_once(' ').unwrap_or_default();
    let timeout = millis.parse().map_or(Settings::default().timeout, Duration::from_millis);
    Ok((timeout, port.to_owned()))
}

pub fn serve(name: &str, file: Option<&Path>) -> Result<u8> {
    let (timeout, port) = read_ticket(file)?;
    // It gives up before `mpiexec` does, so that its reasons are heard.
    let session = Reception::call(&port, Deadline::after(timeout / 2));
    let session = session.map_err(|cause| cause.context("the helper cannot call mpiexec"))?;
    let mut link = Link::new(session, Side::Helper, timeout);
    let name = if name == ASK_SLURM {
        std::env::var("SLURMD_NODENAME").unwrap_or_default()
    } else {
        name.to_owned()
    };
    link.post(&Report::Arrived { host: name.clone(), version: base::VERSION.into() });

    let (signals, mut host) = (Signals::catch()?, Host::new(false)?);
    // `mpiexec` hangs up when it has heard the last of this host.
    loop {
        std::iter::from_fn(|| host.next_report()).for_each(|report| link.post(&report));
        link.flush();
        let mut ready = signals.wait(
            [link.poll_fd()].into_iter().chain(host.poll_fds()),
            host.due().chain(link.due()),
        )?;
        let has_orders = ready.next() == Some(true);
        host.serve(&mut ready);
        while let Some(signal) = signals.next() {
            match signal {
                Signal::SIGCHLD => host.reap(),
                _ if ENDING.contains(&signal) => {
                    link.post(&Report::Trouble(format!("it got {signal}")))
                }
                // The ranks get the others through `mpiexec`.
                _ => {}
            }
        }
        let Ok(orders) = link.receive(has_orders) else { break };
        for order in orders {
            match order {
                _ if !order.is_sound() => {
                    link.post(&Report::Trouble("it got an order that makes no sense".into()))
                }
                Order::Settle { environment, directory } => {
                    let warning = settle(environment, &directory, &name);
                    host.show(Stream::Err, warning.unwrap_or_default().into_bytes());
                }
                other => host.obey(other),
            }
        }
    }
    host.obey(Order::Signal(Signal::SIGKILL as i32));
    let deadline = Deadline::after(AFTER_FINISH);
    while host.has_calls() && !deadline.has_passed() {
        signals.wait([], [deadline])?.for_each(drop);
        std::iter::from_fn(|| signals.next()).for_each(|_| host.reap());
    }
    Ok(0)
}

/// `srun` changes these to describe the step that holds the helpers.
const OF_THE_ALLOCATION: [&str; 8] = [
    "SLURM_NTASKS",
    "SLURM_NPROCS",
    "SLURM_NNODES",
    "SLURM_NODELIST",
    "SLURM_TASKS_PER_NODE",
    "SLURM_NTASKS_PER_NODE",
    "SLURM_CPUS_PER_TASK",
    "SLURM_DISTRIBUTION",
];

/// Takes on the environment and the working directory of `mpiexec`. Returns a warning, if any.
fn settle(environment: Variables, directory: &Path, host: &str) -> Option<String> {
    for name in OF_THE_ALLOCATION {
        // SAFETY: a helper has one thread.
        unsafe { std::env::remove_var(name) };
    }
    for (name, value) in environment.into_iter().filter(|(name, _)| follows(name)) {
        // SAFETY: a helper has one thread.
        unsafe { std::env::set_var(name, value) };
    }
    let cause = std::env::set_current_dir(directory).err()?;
    let here = std::env::current_dir().unwrap_or_default();
    Some(format!(
        "keel: warning: {host} cannot enter {} ({cause}), and stays in {}\n",
        directory.display(),
        here.display()
    ))
}

/// Some variables describe the host or the login that they were set on. What a scheduler has set
/// for this host stays too.
fn follows(name: &OsStr) -> bool {
    let text = name.to_string_lossy();
    let starts = |starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    let is_of_login = matches!(&*text, "HOST" | "HOSTNAME" | "KRB5CCNAME" | "XDG_RUNTIME_DIR")
        || starts(&["SSH_", "XDG_SESSION_"]);
    let is_scheduled =
        starts(&["SLURM", "PBS_", "SGE_", "TMPDIR"]) || text.ends_with("_VISIBLE_DEVICES");
    !(text.is_empty()
        || text.contains('=')
        || is_of_login
        || is_scheduled && std::env::var_os(name).is_some())
}
