//! `mpiexec`: starts a job, and those that it spawns, and sees them to their end.
//!
//! `job` decides for the whole job: `pool` places ranks, `server` answers PMI, and `verdict` says
//! what ended it. It gives orders (`control`) to its `fleet` of hosts. Each `host` runs its own
//! processes; on any but the first that is done in a `helper`, which an `agent` has started and
//! which is heard over a `link`. A host has a PMI socket and a `line` to each of its ranks.

mod agent;
mod aliases;
mod args;
mod binding;
mod call;
mod control;
mod fleet;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod helper;
mod host;
mod hosts;
mod job;
mod line;
mod link;
mod output;
mod pool;
mod rank;
mod scheduler;
mod server;
mod signals;
mod spawn;
mod starter;
mod stdin;
mod verdict;
mod vet;

pub(crate) use args::description;
use args::{Options, Request};
use base::{Result, Settings, error};
use fleet::Fleet;
use job::Job;
use pool::Pool;
use scheduler::Allocation;
use signals::Signals;

pub fn main() -> Result<u8> {
    match args::parse(std::env::args_os().skip(1))? {
        Request::Help => crate::print(&description().render_help().to_string()),
        Request::Version => crate::print(&format!("mpiexec (Keel MPI) {}\n", base::VERSION)),
        Request::Adopt => prepare(&Options::default(), Settings::default(), None)?.adopt_parent(),
        Request::Serve(name, file) => helper::serve(&name, file.as_deref()),
        Request::Run(options) => run(*options),
    }
}

/// Where no flag names hosts, the first of these that is set names their file.
const HOST_FILES: [&str; 3] =
    ["HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE", "OMPI_MCA_orte_default_hostfile"];

fn run(mut options: Options) -> Result<u8> {
    let variable = |name: &str| {
        let given = options.style.environment.iter().rfind(|each| each.0 == name);
        let value = given.map(|each| each.1.clone()).or_else(|| std::env::var_os(name))?;
        Some(value.to_string_lossy().into_owned())
    };
    // Here a bad setting is reported once, and not by every rank.
    let settings = Settings::from_lookup(variable)?;
    mpi_core::registry::check(&settings)?;
    if !options.unknown_keys.is_empty() {
        base::say(format_args!(
            "warning: --mca {} means nothing to Keel",
            options.unknown_keys.join(", ")
        ));
    }
    let text = variable("MPIEXEC_TIMEOUT").unwrap_or_default();
    let from_variable = args::time_limit(text.trim())
        .map_err(|why| error!(Arg, "MPIEXEC_TIMEOUT={text} is not allowed; {why}"))?;
    let time_limit =
        options.time_limit.zip(Some("--timeout")).or(from_variable.zip(Some("MPIEXEC_TIMEOUT")));
    let file = HOST_FILES
        .iter()
        .find_map(|name| Some((name, variable(name).filter(|it| !it.is_empty())?)));
    if let Some((name, file)) = file.filter(|_| options.hosts.is_empty()) {
        options.hosts = hosts::read(file.as_ref()).map_err(|cause| cause.context(name))?;
    }
    prepare(&options, settings, scheduler::allocation(variable)?)?.run(&options.apps, time_limit)
}

fn prepare(options: &Options, settings: Settings, allocation: Option<Allocation>) -> Result<Job> {
    // Before any thread starts, so that none takes a signal.
    let signals = Signals::catch()?;
    let Options { hosts, apps, per_host, style, .. } = options;
    let (scheduler, granted) = allocation.map(|each| (each.agent, each.hosts)).unzip();
    let per_host = per_host.or_else(|| style.policy.ranks_per_host());
    let pool = Pool::new(hosts, &granted.unwrap_or_default(), apps, per_host, style.policy.by_host);
    let fleet = Fleet::new(pool.names(), settings.clone(), scheduler)?;
    Job::new(signals, pool, fleet, options, &settings)
}
