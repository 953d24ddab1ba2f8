//! The commands that start a helper on another host.
//!
//! A helper needs a *ticket*, which says where `mpiexec` listens and holds the key. That goes by
//! standard input, and never on a command line. PBS passes on neither input nor variables, so there
//! it goes by a file that only the user can read, in the home directory.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use base::settings::Agent;
use base::{OsContext, Result, Settings, error};
use tempfile::NamedTempFile;

use super::args::SERVE_FLAG;
use super::control::Call;

/// In place of a name, since one `srun` starts them all.
pub const ASK_SLURM: &str = "-";

pub struct Caller {
    agent: Agent,
    ssh: String,
    fanout: usize,
    program: PathBuf,
    ticket: String,
    file: Option<NamedTempFile>,
}

impl Caller {
    /// `scheduler` is that of the allocation, if there is one.
    pub fn new(settings: &Settings, scheduler: Option<Agent>, ticket: String) -> Result<Self> {
        let chosen = Some(settings.agent).filter(|&agent| agent != Agent::Auto);
        Ok(Self {
            agent: chosen.or(scheduler).unwrap_or(Agent::Ssh),
            ssh: first_present(&settings.ssh).to_owned(),
            fanout: settings.fanout.get() as usize,
            program: crate::prefix()?.join("bin/mpiexec"),
            ticket,
            file: None,
        })
    }

    /// Each call comes with the host that is to make it, if that is not this one.
    pub fn plan(&mut self, hosts: &[(usize, &str)]) -> Result<Vec<(Option<usize>, Call)>> {
        if self.agent == Agent::Slurm {
            let names = Vec::from_iter(hosts.iter().map(|host| host.1)).join(",");
            let count = hosts.len();
            // The step is for the helpers, whatever the job's own tasks were to be like.
            let line = format!(
                "env -u SLURM_CPUS_PER_TASK -u SRUN_CPUS_PER_TASK -u SLURM_TRES_PER_TASK \
                 -u SLURM_DISTRIBUTION SLURM_OVERLAP=1 srun --nodes={count} --ntasks={count} \
                 --ntasks-per-node=1 --nodelist={names} --mpi=none --cpu-bind=none --input=all \
                 --export=ALL --wait=0 --kill-on-bad-exit=1"
            );
            let words = words(&line).chain(self.helper(ASK_SLURM)).collect();
            return Ok(vec![(None, self.call(hosts.iter().map(|host| host.0).collect(), words))]);
        }
        let mut calls = Vec::new();
        for (at, &(host, name)) in hosts.iter().enumerate() {
            let parent = (at / self.fanout).checked_sub(1).filter(|_| self.agent == Agent::Ssh);
            let words = self.words_for(name)?;
            calls.push((parent.map(|parent| hosts[parent].0), self.call(vec![host], words)));
        }
        Ok(calls)
    }

    fn call(&self, hosts: Vec<usize>, words: Vec<OsString>) -> Call {
        Call { hosts, words, ticket: self.ticket.clone() }
    }

    fn helper(&self, name: &str) -> [OsString; 3] {
        [self.program.clone().into(), SERVE_FLAG.into(), name.into()]
    }

    fn words_for(&mut self, name: &str) -> Result<Vec<OsString>> {
        let helper = self.helper(name);
        // A shell on the other host splits these again.
        let quoted = helper.iter().map(|word| quote(word));
        Ok(match self.agent {
            Agent::GridEngine => {
                words("qrsh -inherit -V").chain([name.into()]).chain(quoted).collect()
            }
            Agent::Pbs => {
                let command =
                    if crate::is_on_path("pbs_tmrsh".as_ref()) { "pbs_tmrsh" } else { "pbsdsh -h" };
                let file = self.ticket_file()?;
                words(command).chain([name.into()]).chain(helper).chain([file.into()]).collect()
            }
            _ => words(&self.ssh).chain([name.into()]).chain(quoted).collect(),
        })
    }

    fn ticket_file(&mut self) -> Result<PathBuf> {
        if self.file.is_none() {
            let home = std::env::home_dir().ok_or_else(|| error!(Other, "HOME is not set"))?;
            let file = tempfile::Builder::new().prefix(".keel-ticket-").tempfile_in(&home);
            let written = file.and_then(|mut file| {
                writeln!(file, "{}", self.ticket)?;
                file.as_file().sync_all().map(|()| file)
            });
            self.file = Some(written.cannot(format_args!("write a file in {}", home.display()))?);
        }
        Ok(self.file.as_ref().expect("it was just made").path().to_owned())
    }

    /// No helper is on its way.
    pub fn rest(&mut self) {
        self.file = None;
    }
}

/// Open MPI's setting may list alternatives, as `ssh : rsh`.
fn first_present(commands: &str) -> &str {
    let is_present = |line: &&str| words(line).next().is_some_and(|it| crate::is_on_path(&it));
    let all = || commands.split(" : ");
    all().find(is_present).or(all().next()).unwrap_or(commands)
}

fn words(line: &str) -> impl Iterator<Item = OsString> + use<> {
    Vec::from_iter(line.split_whitespace().map(OsString::from)).into_iter()
}

fn quote(word: &OsStr) -> OsString {
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_./:@".contains(byte);
    if word.as_bytes().iter().all(is_plain) {
        return word.into();
    }
    let pieces = Vec::from_iter(word.as_bytes().split(|&byte| byte == b'\''));
    OsString::from_vec([&b"'"[..], &pieces.join(&br"'\''"[..]), b"'"].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_several_commands_the_first_that_exists_is_taken() {
        assert_eq!(first_present("no-such-ssh -x : sh -e : cat"), "sh -e");
        assert_eq!(first_present("no-such-ssh : nor-this"), "no-such-ssh");
    }

    #[test]
    fn ssh_starts_hosts_in_a_tree_and_never_shows_the_ticket() {
        let mut caller = Caller::new(&Settings::default(), None, "secret".into()).unwrap();
        (caller.fanout, caller.program) = (2, "/it's here/mpiexec".into());
        let calls = caller.plan(&Vec::from_iter((1..=7).map(|host| (host, "n")))).unwrap();
        let parents = Vec::from_iter(calls.iter().map(|call| call.0.unwrap_or(0)));
        assert_eq!(parents, [0, 0, 1, 1, 2, 2, 3]);
        let line = calls[0].1.words.join(" ".as_ref());
        assert_eq!(line, r"ssh -x -o BatchMode=yes n '/it'\''s here/mpiexec' --serve-host n");
    }
}
