//! The flags, under the names that Hydra's and Open MPI's launchers have for them.

use base::{Result, fail};
use clap::{Arg, Command, ValueHint};

use crate::manual;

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

/// A flag's names, the words that follow it, its meaning and its help.
type Row = (&'static str, &'static str, Flag, &'static str);

#[rustfmt::skip]
const FOR_ONE_PROGRAM: &[Row] = &[
    ("n np c", "N", Flag::Ranks, "How many ranks run it (default: one for each slot)"),
    ("host H", "LIST", Flag::OwnHosts, "Its hosts, as a:4,b:4; before the first program alone, everyone's"),
    ("wdir wd", "FOLDER", Flag::Directory, "Its working directory"),
    ("env", "NAME VALUE", Flag::OwnVariable, "A variable of its own"),
];

#[rustfmt::skip]
const FOR_ALL: &[Row] = &[
    ("hosts", "LIST", Flag::Hosts, "The hosts (default: the scheduler's allocation, or this host)"),
    ("f hostfile machinefile", "FILE", Flag::HostFile, "A host on each line, as a, a:4 or a slots=4"),
    ("ppn N npernode perhost", "N", Flag::PerHost, "The slots of each host"),
    ("npersocket", "N", Flag::PerSocket, "The slots of each socket"),
    ("pernode", "", Flag::Short("-ppn", "1"), "One slot on each host"),
    ("map-by", "WHAT[:PE=N]", Flag::MapBy, "slot, node, core, hwthread, l3cache, numa, socket, or ppr:N:WHAT"),
    ("bynode rr", "", Flag::Short("-map-by", "node"), "Deal the ranks to the hosts one at a time"),
    ("bind-to", "WHAT", Flag::BindTo, "none, hwthread, core, l3cache, numa or socket"),
    ("report-bindings display-map", "", Flag::ReportBindings, "Show each rank's processors"),
    ("x", "NAME[=VALUE]", Flag::Export, "A variable; the whole environment follows the job anyway"),
    ("genv", "NAME VALUE", Flag::Variable, "A variable for every program"),
    ("mca gmca prtemca pmixmca", "KEY VALUE", Flag::Mca, "btl, btl_tcp_if_include, btl_tcp_if_exclude or plm_rsh_agent"),
    ("iface", "NETWORK", Flag::Setting("KEEL_TCP_IF"), "As KEEL_TCP_IF"),
    ("launcher bootstrap", "NAME", Flag::Setting("KEEL_AGENT"), "As KEEL_AGENT"),
    ("launcher-exec bootstrap-exec", "COMMAND", Flag::Setting("KEEL_SSH"), "As KEEL_SSH"),
    ("l prepend-rank", "", Flag::Label, "Label each line of output with its rank"),
    ("tag-output", "", Flag::Tag, "Label each line of output in Open MPI's form"),
    ("timeout", "SECONDS", Flag::Timeout, "After so long, show who waits for whom and end the job"),
    ("keep-going disable-auto-cleanup enable-recovery", "", Flag::KeepGoing, "Let the other ranks run on when one fails"),
    ("with-ft", "WHAT", Flag::WithFaultTolerance, "As --keep-going, unless it is no"),
    ("h help", "", Flag::Help, "Print this help"),
    ("V version", "", Flag::Version, "Print the version"),
];

#[rustfmt::skip]
const NEEDLESS: &[Row] = &[
    ("oversubscribe allow-run-as-root use-hwthread-cpus", "", Flag::Needless(0), "Nothing is refused without them"),
    ("envall genvall", "", Flag::Needless(0), "The whole environment follows the job"),
    ("envlist genvlist", "NAMES", Flag::Needless(1), "So do these variables, with all the others"),
    ("prefix", "FOLDER", Flag::Needless(1), "Every host has Keel where this one has"),
    ("q quiet", "", Flag::Needless(0), "Only warnings and failures are printed"),
];

const GROUPS: [(&str, &[Row]); 3] = [
    ("For one program", FOR_ONE_PROGRAM),
    ("For all", FOR_ALL),
    ("Accepted and ignored", NEEDLESS),
];

/// For `--help`, the manual page and the completions. It parses nothing.
pub fn description() -> Command {
    let flags = GROUPS.iter().flat_map(|&(heading, rows)| {
        rows.iter().map(move |&(names, values, _, help)| {
            manual::flag(names, values, help).help_heading(heading)
        })
    });
    let program = Arg::new("PROGRAM").num_args(1..).trailing_var_arg(true).hide(true);
    manual::program("mpiexec")
        .about("Runs an MPI job")
        .override_usage(
            "mpiexec [FLAG...] PROGRAM [ARGUMENT...] [: [FLAG...] PROGRAM [ARGUMENT...]]...",
        )
        .args(flags)
        .arg(program.value_hint(ValueHint::CommandWithArguments))
        .after_help(
            "A flag may have one dash or two. Programs separated by a colon share MPI_COMM_WORLD.\n\
             By default each host's cores are split evenly among its ranks; with more ranks than cores, none is\n\
             bound. Standard input goes to rank 0. The first rank to fail ends the job and gives the exit code.\n\
             `keel status` shows what a job is waiting for, and `keel info` lists the settings.",
        )
}

/// One dash or two, since scripts have both.
pub fn find(text: &str) -> Result<Flag> {
    let name = text.strip_prefix("--").unwrap_or(&text[1..]);
    let distance = |known| strsim::damerau_levenshtein(known, name);
    let rows = GROUPS.iter().flat_map(|&(_, rows)| rows);
    let all = rows.flat_map(|&(names, _, flag, _)| names.split(' ').map(move |name| (name, flag)));
    match all.min_by_key(|&(known, _)| distance(known)) {
        Some((known, flag)) if known == name => Ok(flag),
        Some((known, _)) if distance(known) <= 2 => {
            fail!(Arg, "mpiexec has no flag {text}; the nearest is -{known}")
        }
        _ => fail!(Arg, "mpiexec has no flag {text}; see mpiexec --help"),
    }
}
