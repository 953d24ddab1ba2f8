//! Every setting, declared once. The declarations feed the environment parser, `keel info`,
//! MPI_T and the manual.

mod process;
mod value;

use std::num::NonZeroU32;
use std::time::Duration;

pub use value::{Agent, Bytes, Selection, Typed, Value};

use crate::{Error, Result, error};

/// What is known about a setting without reading it.
#[derive(Debug)]
pub struct Declaration {
    pub name: &'static str,
    /// Another MPI's variable, read when `name` is unset.
    pub fallback: Option<&'static str>,
    pub default: &'static str,
    /// The values that it takes, in words.
    pub allowed: &'static str,
    help: &'static str,
    typed: fn(&str) -> Option<Typed>,
}

/// The text that a setting was read from.
#[derive(Clone, Debug)]
pub struct Source {
    pub declaration: &'static Declaration,
    /// The variable that was set, or `None` for the default.
    pub variable: Option<&'static str>,
    pub text: String,
}

macro_rules! settings {
    ($($(#[doc = $help:literal])+ $field:ident: $type:ty = $default:literal, $name:literal $(or $fallback:literal)?;)*) => {
        #[derive(Clone, Debug)]
        pub struct Settings {
            $($(#[doc = $help])+ pub $field: $type,)*
            sources: Vec<Source>,
        }

        pub static DECLARATIONS: &[Declaration] = &[$(Declaration {
            name: $name,
            fallback: [$(Some($fallback),)? None][0],
            default: $default,
            allowed: <$type as Value>::ALLOWED,
            help: concat!($($help),+),
            typed: |text| Some(<$type as Value>::parse(text)?.typed(text)),
        },)*];

        impl Settings {
            fn from_sources(sources: Vec<Source>) -> Result<Self> {
                let mut next = sources.iter();
                Ok(Self {
                    $($field: next.next().expect("a source for each setting").parse()?,)*
                    sources,
                })
            }
        }
    };
}

settings! {
    /// The transports that may be used. Each peer gets the best one that reaches it.
    btl: Selection = "", "KEEL_BTL" or "OMPI_MCA_btl";

    /// Whether a long message between ranks of a host is read from its sender by cross-memory attach,
    /// where the kernel allows that. By default it is whenever that has lately been faster.
    attach: Option<bool> = "auto", "KEEL_ATTACH";

    /// The networks that TCP may use between hosts, as interfaces or subnets such as
    /// `eth1,10.1.0.0/16`. `OMPI_MCA_btl_tcp_if_exclude` is the last resort. Naming some here also
    /// makes a job on one host listen on them, so that jobs on other hosts can call its ports.
    tcp_if: Selection = "", "KEEL_TCP_IF" or "OMPI_MCA_btl_tcp_if_include";

    /// The RDMA device for `openib`, such as `mlx5_0`, or with its port `mlx5_0:2`. By default it
    /// is the fastest active port, and InfiniBand comes before RoCE.
    ib_device: String = "", "KEEL_IB_DEVICE";

    /// The index of the port's GID to use. On RoCE the default is the first of version 2 with an
    /// IPv4 address, or else with an IPv6 one.
    ib_gid: Option<u8> = "auto", "KEEL_IB_GID";

    /// The key of the InfiniBand partition to use, such as `0x8012`. By default it is the first of
    /// which the port is a full member.
    ib_pkey: String = "", "KEEL_IB_PKEY";

    /// The service level of RDMA packets, up to 15. On RoCE it is their VLAN priority.
    ib_service_level: u8 = "0", "KEEL_IB_SERVICE_LEVEL";

    /// The traffic class of RDMA packets. On RoCE v2 it is four times their DSCP.
    ib_traffic_class: u8 = "0", "KEEL_IB_TRAFFIC_CLASS";

    /// The verbs library to load on a host that has RDMA devices.
    ib_library: String = "libibverbs.so.1", "KEEL_IB_LIBRARY";

    /// How `mpiexec` reaches other hosts. By default it uses the scheduler whose job it is in, or
    /// else `ssh`.
    agent: Agent = "auto", "KEEL_AGENT";

    /// The command that `mpiexec` runs as `ssh`. A host and a command line are added to its words.
    ssh: String = "ssh -x -o BatchMode=yes", "KEEL_SSH" or "OMPI_MCA_plm_rsh_agent";

    /// The most hosts that one host starts by `ssh`. Those then start the rest.
    fanout: NonZeroU32 = "32", "KEEL_FANOUT";

    /// The PMIx library to load under a launcher that offers PMIx. By default it is the one that
    /// Open MPI's `mpirun` names, or else the loader's `libpmix.so.2`.
    pmix_library: String = "", "KEEL_PMIX_LIBRARY";

    /// How long silence is borne from a launcher, from a host or in a handshake.
    timeout: Duration = "120", "KEEL_TIMEOUT";

    /// How long the slowest rank may take to reach `MPI_Init`.
    start_timeout: Duration = "900", "KEEL_START_TIMEOUT";

    /// How long ranks that handle errors may run on after another has failed. Under
    /// `mpiexec --keep-going` there is no limit.
    grace: Duration = "10", "KEEL_GRACE";

    /// Whether `mpiexec` looks for deadlock, and ends a job that can never go on.
    deadlock: bool = "1", "KEEL_DEADLOCK";

    /// Whether a process runs as a job of one rank, whatever launcher its environment speaks of.
    singleton: bool = "0", "KEEL_SINGLETON";

    /// How much a rank buffers of messages that it has not yet asked to receive. It is shared
    /// evenly among the senders, each of which gets between 128K and 4M and then waits.
    buffer: Bytes = "64M", "KEEL_BUFFER";

    /// How much more a rank buffers, in all, when it is blocked and senders are waiting for it.
    buffer_max: Bytes = "512M", "KEEL_BUFFER_MAX";

    /// Whether a floating-point reduction gives the same bits for a given number of ranks, whatever
    /// its length, the transports, the ranks' places and whether it blocks. Some are then slower.
    reproducible: bool = "0", "KEEL_REPRODUCIBLE";

    /// Whether buffers may be in the memory of a CUDA device, on a machine that has the driver.
    /// Turning it off spares each call a question to the driver.
    cuda: bool = "1", "KEEL_CUDA";

    /// Whether ranks of one host copy from device to device by CUDA IPC, and not through the host.
    cuda_ipc: bool = "1", "KEEL_CUDA_IPC";

    /// How many allocations of other ranks a CUDA context keeps mapped. Memory that its owner has
    /// freed stays in use while it is mapped. With 0, every transfer opens and closes its mapping.
    cuda_ipc_cache: u32 = "64", "KEEL_CUDA_IPC_CACHE";

    /// Whether each rank reports what it chose at start-up and what it counted by the end.
    verbose: bool = "0", "KEEL_VERBOSE";
}

/// Open MPI has a second variable where Keel has a `^`.
const TCP_IF_EXCLUDE: &str = "OMPI_MCA_btl_tcp_if_exclude";

impl Declaration {
    pub fn help(&self) -> &'static str {
        self.help.trim_start()
    }

    /// The variables that it is read from, best first.
    pub fn variables(&self) -> impl Iterator<Item = &'static str> + use<> {
        let exclusion = (self.name == "KEEL_TCP_IF").then_some(TCP_IF_EXCLUDE);
        [Some(self.name), self.fallback, exclusion].into_iter().flatten()
    }

    /// A variable that is set but blank counts as unset, as scripts expect.
    fn read(&'static self, lookup: &impl Fn(&str) -> Option<String>) -> Source {
        let found = self.variables().find_map(|name| {
            let text = lookup(name)?.trim().to_owned();
            let sign = if name == TCP_IF_EXCLUDE { "^" } else { "" };
            (!text.is_empty()).then(|| (Some(name), format!("{sign}{text}")))
        });
        let (variable, text) = found.unwrap_or_else(|| (None, self.default.to_owned()));
        Source { declaration: self, variable, text }
    }
}

impl Source {
    fn parse<T: Value>(&self) -> Result<T> {
        T::parse(&self.text).ok_or_else(|| self.refusal())
    }

    fn refusal(&self) -> Error {
        error!(Arg, "{self} is not allowed; give {}", self.declaration.allowed)
    }
}

/// `NAME=text`, as the user wrote it.
impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}={}", self.variable.unwrap_or(self.declaration.name), self.text)
    }
}

fn from_environment(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().into_owned())
}

impl Settings {
    /// Reads the settings from the variables that `lookup` knows.
    pub fn from_lookup(lookup: impl Fn(&str) -> Option<String>) -> Result<Self> {
        Self::from_sources(DECLARATIONS.iter().map(|each| each.read(&lookup)).collect())
    }

    pub fn from_env() -> Result<Self> {
        Self::from_lookup(from_environment)
    }

    /// Where each setting came from, in the order of [`DECLARATIONS`].
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// # Panics
    /// If no setting is declared as `name`.
    pub fn source(&self, name: &str) -> &Source {
        let found = self.sources.iter().find(|source| source.declaration.name == name);
        found.expect("a declared setting")
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self::from_lookup(|_| None).expect("every default parses")
    }
}

/// A warning for each `KEEL_*` variable of the environment that is no setting.
pub fn unknown_in_env() -> Vec<String> {
    std::env::vars_os().filter_map(|(name, _)| warn_if_unknown(name.to_str()?)).collect()
}

fn warn_if_unknown(name: &str) -> Option<String> {
    let names = || DECLARATIONS.iter().map(|declaration| declaration.name);
    if !name.starts_with("KEEL_") || names().any(|known| known == name) {
        return None;
    }
    let nearest = names().min_by_key(|known| strsim::damerau_levenshtein(known, name))?;
    Some(format!("warning: {name} is not a setting and is ignored; the nearest is {nearest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(variables: &[(&str, &str)]) -> Result<Settings> {
        Settings::from_lookup(|name| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, text)| text.to_string())
        })
    }

    #[test]
    fn a_bad_value_is_quoted_with_what_is_allowed() {
        let error = with(&[("KEEL_VERBOSE", "loud")]).unwrap_err();
        assert_eq!(
            error.message(),
            "KEEL_VERBOSE=loud is not allowed; give 0, 1, off, on, no, yes, false or true"
        );
    }

    #[test]
    fn the_fallback_is_read_only_when_the_name_is_unset_or_blank() {
        let source = |ours| {
            let settings = with(&[("KEEL_BTL", ours), ("OMPI_MCA_btl", "tcp")]).unwrap();
            settings.source("KEEL_BTL").to_string()
        };
        assert_eq!(source("sm"), "KEEL_BTL=sm");
        assert_eq!(source(" "), "OMPI_MCA_btl=tcp");
    }

    #[test]
    fn open_mpis_list_of_networks_to_leave_out_is_an_exclusion() {
        let selection = with(&[(TCP_IF_EXCLUDE, "lo,docker0")]).unwrap().tcp_if;
        assert_eq!(Some(selection), Selection::parse("^lo,docker0"));
    }

    #[test]
    fn a_misspelt_name_is_given_the_nearest() {
        assert!(warn_if_unknown("KEEL_TIMOUT").unwrap().ends_with("the nearest is KEEL_TIMEOUT"));
        assert_eq!(warn_if_unknown("KEEL_TIMEOUT"), None);
        assert_eq!(warn_if_unknown("PATH"), None);
    }

    #[test]
    fn defaults_parse() {
        assert_eq!(Settings::default().timeout, Duration::from_secs(120));
    }
}
