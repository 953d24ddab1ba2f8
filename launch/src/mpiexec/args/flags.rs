//! The flags, under the names that Hydra's and Open MPI's launchers have for them.

use base::{Result, fail};

pub const USAGE: &str = "\
Usage: mpiexec [FLAG...] PROGRAM [ARGUMENT...] [: [FLAG...] PROGRAM [ARGUMENT...]]...

Runs an MPI job. Programs separated by a colon share MPI_COMM_WORLD. A flag may have one dash or two.

For one program:
  -n, -np N                 how many ranks run it (default: one for each slot)
  -host, -H LIST            its hosts, as a:4,b:4; before the first program alone, everyone's
  -wdir FOLDER              its working directory
  -env NAME VALUE           a variable of its own

For all:
  -hosts LIST               the hosts (default: the scheduler's allocation, or this host)
  -f, -hostfile, -machinefile FILE
                            a host on each line, as `a`, `a:4` or `a slots=4`
  -ppn, -N, -npernode N     the slots of each host
  -map-by WHAT[:PE=N]       slot, node, core, hwthread, l3cache, numa, socket, or ppr:N:WHAT
  -bind-to WHAT             none, hwthread, core, l3cache, numa or socket
  -report-bindings          show each rank's processors
  -x NAME[=VALUE]           a variable; the whole environment follows the job anyway
  -genv NAME VALUE          the same
  -mca KEY VALUE            btl, btl_tcp_if_include, btl_tcp_if_exclude or plm_rsh_agent
  -iface NETWORK            as KEEL_TCP_IF
  -launcher NAME            as KEEL_AGENT
  -l, -tag-output           label each line of output with its rank
  -timeout SECONDS          after so long, show who waits for whom and end the job
  -keep-going               let the other ranks run on when one fails
  -h, -help, -V, -version

By default each host's cores are split evenly among its ranks; with more ranks than cores, none is
bound. Standard input goes to rank 0. The first rank to fail ends the job and gives the exit code.
`keel status` shows what a job is waiting for, and `keel info` lists the settings.
";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Ranks,
    OwnHosts,
    Directory,
    OwnVariable,
    Hosts,
    HostFile,
    PerHost,
    PerSocket,
    MapBy,
    BindTo,
    ReportBindings,
    Export,
    Variable,
    Mca,
    /// It gives the setting of this name.
    Setting(&'static str),
    Label,
    Tag,
    Timeout,
    KeepGoing,
    /// The same, unless its value is `no`.
    WithFaultTolerance,
    Help,
    Version,
    /// It stands for these words.
    Short(&'static str, &'static str),
    /// Keel does so anyway. It takes this many words.
    Needless(usize),
}

const FLAGS: &[(&[&str], Flag)] = &[
    (&["n", "np", "c"], Flag::Ranks),
    (&["host", "H"], Flag::OwnHosts),
    (&["wdir", "wd"], Flag::Directory),
    (&["env"], Flag::OwnVariable),
    (&["hosts"], Flag::Hosts),
    (&["f", "hostfile", "machinefile"], Flag::HostFile),
    (&["ppn", "N", "npernode", "perhost"], Flag::PerHost),
    (&["npersocket"], Flag::PerSocket),
    (&["pernode"], Flag::Short("-ppn", "1")),
    (&["map-by"], Flag::MapBy),
    (&["bynode", "rr"], Flag::Short("-map-by", "node")),
    (&["bind-to"], Flag::BindTo),
    (&["report-bindings", "display-map"], Flag::ReportBindings),
    (&["x"], Flag::Export),
    (&["genv"], Flag::Variable),
    (&["mca", "gmca", "prtemca", "pmixmca"], Flag::Mca),
    (&["iface"], Flag::Setting("KEEL_TCP_IF")),
    (&["launcher", "bootstrap"], Flag::Setting("KEEL_AGENT")),
    (&["launcher-exec", "bootstrap-exec"], Flag::Setting("KEEL_SSH")),
    (&["l", "prepend-rank"], Flag::Label),
    (&["tag-output"], Flag::Tag),
    (&["timeout"], Flag::Timeout),
    (&["keep-going", "disable-auto-cleanup", "enable-recovery"], Flag::KeepGoing),
    (&["with-ft"], Flag::WithFaultTolerance),
    (&["h", "help"], Flag::Help),
    (&["V", "version"], Flag::Version),
    (&["oversubscribe", "allow-run-as-root", "use-hwthread-cpus"], Flag::Needless(0)),
    (&["envall", "genvall", "q", "quiet"], Flag::Needless(0)),
    (&["envlist", "genvlist", "prefix"], Flag::Needless(1)),
];

/// One dash or two, since scripts have both.
pub fn find(text: &str) -> Result<Flag> {
    let name = text.strip_prefix("--").unwrap_or(&text[1..]);
    let distance = |known| strsim::damerau_levenshtein(known, name);
    let all = FLAGS.iter().flat_map(|&(names, flag)| names.iter().map(move |&name| (name, flag)));
    match all.min_by_key(|&(known, _)| distance(known)) {
        Some((known, flag)) if known == name => Ok(flag),
        Some((known, _)) if distance(known) <= 2 => {
            fail!(Arg, "mpiexec has no flag {text}; the nearest is -{known}")
        }
        _ => fail!(Arg, "mpiexec has no flag {text}; see mpiexec --help"),
    }
}
