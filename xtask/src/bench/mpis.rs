//! How each MPI is installed, compiled against and started, with the flags that suit it best.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::cases::{CROWDED_CORES, Group};
use crate::dist::{self, C_FLAGS};
use crate::originals::Original;
use crate::supervise::Supervised;
use crate::{capture, provision, root, sandbox, target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub enum Mpi {
    Keel,
    Openmpi,
    Mpich,
    Mvapich,
    Intel,
    /// No MPI: what the machine allows, by `bench/limits.c` and `bench/crowd.c`
    Limit,
    /// Keel with Open MPI's ABI
    KeelOpenmpi,
    /// Keel with the standard ABI
    KeelStandard,
}

/// An MPI, with the benchmark compiled for it.
pub struct Contender {
    pub mpi: Mpi,
    prefix: PathBuf,
    program: PathBuf,
}

impl Mpi {
    /// The one of Keel's other ABIs that it is.
    pub fn other_abi(self) -> Option<Original> {
        let name = match self {
            Self::KeelOpenmpi => "openmpi5",
            Self::KeelStandard => "standard",
            _ => return None,
        };
        Original::named(name).ok()
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Keel => "Keel",
            Self::Openmpi => "Open MPI",
            Self::Mpich => "MPICH",
            Self::Mvapich => "MVAPICH",
            Self::Intel => "Intel MPI",
            Self::Limit => "No MPI",
            Self::KeelOpenmpi => "Keel, Open MPI's ABI",
            Self::KeelStandard => "Keel, standard ABI",
        }
    }

    fn install(self) -> Result<PathBuf> {
        match self {
            Self::Keel | Self::KeelOpenmpi | Self::KeelStandard => {
                Ok(dist::build_or_find()?.prefix)
            }
            Self::Openmpi => provision::conda_package("openmpi", "5.0.11"),
            Self::Mpich => provision::conda_package("mpich", "5.0.2"),
            Self::Mvapich => provision::conda_package("mvapich", "4.1"),
            Self::Intel => provision::intel_mpi(),
            Self::Limit => Ok(PathBuf::new()),
        }
    }

    /// One compiler and one set of flags serve all, so only the library differs.
    pub fn prepare(self) -> Result<Contender> {
        let prefix = self.install()?;
        // Intel's run time comes without a header, and has MPICH's ABI.
        let (headers, library) = match self.other_abi() {
            Some(original) => (original.files()?.0, original.abi.soname()),
            None if self == Self::Intel => (Self::Mpich.install()?.join("include"), "libmpi.so"),
            None => (prefix.join("include"), "libmpi.so"),
        };
        std::fs::create_dir_all(target().join("bench"))?;
        let program = target().join("bench").join(format!("{self:?}").to_lowercase());
        if self == Self::Limit {
            capture(&mut compiler("limits.c", &program))?;
            capture(&mut compiler("crowd.c", &program.with_file_name(CROWD)))?;
        } else {
            let mut cc = compiler("bench.c", &program);
            cc.arg("-isystem").arg(headers).arg(prefix.join("lib").join(library));
            capture(cc.args(["-Xlinker", "-rpath", "-Xlinker"]).arg(prefix.join("lib")))?;
        }
        Ok(Contender { mpi: self, prefix, program })
    }
}

/// The program that has no MPI and makes collectives.
const CROWD: &str = "crowd";

fn compiler(source: &str, program: &Path) -> Command {
    let mut cc = Command::new("cc");
    cc.args(C_FLAGS).arg("-o").arg(program).arg(root().join("bench").join(source));
    cc
}

impl Contender {
    /// Completes a sandbox's `command` so that it starts `group`'s job.
    pub fn start(&self, group: &Group, command: &mut Command) {
        if self.mpi == Mpi::Limit && group.ranks > CROWDED_CORES {
            command.arg(self.program.with_file_name(CROWD)).arg(group.ranks.to_string());
        } else if self.mpi == Mpi::Limit && group.over_tcp {
            command.arg(&self.program).arg("tcp");
        } else if self.mpi == Mpi::Limit {
            command.args(["bash", "-c", r#""$0" sm "${@:2}" && "$1" 2 "${@:2}""#]);
            command.arg(&self.program).arg(self.program.with_file_name(CROWD));
        } else {
            self.launch(group, command);
            command.arg(&self.program).arg(group.thread_level);
        }
    }

    /// For [`Mpi::Limit`]: how many nanoseconds a cache line now takes between the cores.
    pub fn distance(&self) -> Result<f64> {
        let mut command = Command::new(&self.program);
        command.arg("distance");
        let outcome = Supervised::spawn(command, Duration::from_secs(30))?.finish()?;
        outcome
            .stdout
            .trim()
            .parse()
            .with_context(|| format!("the distance's probe gave {outcome}"))
    }

    pub fn lib(&self) -> PathBuf {
        self.prefix.join("lib")
    }

    /// The same, but the program is yet to be added.
    pub fn launch(&self, group: &Group, command: &mut Command) {
        let is_crowded = group.ranks > CROWDED_CORES;
        if is_crowded {
            let cpus = base::cores::allowed().into_iter().take(CROWDED_CORES);
            let cpus: Vec<_> = cpus.map(|cpu| cpu.to_string()).collect();
            command.args(["taskset", "--cpu-list", &cpus.join(",")]);
        }
        let bin = self.prefix.join("bin");
        command.env("PATH", format!("{}:{}", bin.display(), provision::search_path()));
        command.arg(bin.join("mpiexec"));
        let binding = if is_crowded { "none" } else { "core" };
        match self.mpi {
            Mpi::Keel | Mpi::KeelOpenmpi | Mpi::KeelStandard => {
                // The caller's settings pass, so that one can be tried out.
                command.envs(std::env::vars().filter(|(name, _)| name.starts_with("KEEL_")));
                if group.over_tcp {
                    command.env("KEEL_BTL", "tcp");
                }
            }
            Mpi::Openmpi => {
                // Knowing how few cores it has, it yields while it waits.
                command.args(["--host", &format!("localhost:{CROWDED_CORES}"), "--oversubscribe"]);
                command.args(["--allow-run-as-root", "--bind-to", binding]);
                if group.over_tcp {
                    command.env("OMPI_MCA_pml", "ob1").env("OMPI_MCA_btl", "self,tcp");
                    command.env("OMPI_MCA_btl_tcp_if_include", sandbox::INTERFACE);
                }
            }
            Mpi::Mpich | Mpi::Mvapich => {
                command.args(["-bind-to", binding]);
                if group.over_tcp {
                    command.env("MPIR_CVAR_NOLOCAL", "1").env("MPIR_CVAR_CH4_NETMOD", "ofi");
                    command.env("FI_PROVIDER", "tcp");
                }
            }
            Mpi::Limit => unreachable!("it has no launcher"),
            Mpi::Intel => {
                command.env("I_MPI_ROOT", &self.prefix).env("I_MPI_FABRICS", "shm");
                command.env("LD_LIBRARY_PATH", self.lib());
                command.env("FI_PROVIDER_PATH", self.prefix.join("lib/libfabric"));
                if group.over_tcp {
                    command.env("I_MPI_FABRICS", "ofi").env("FI_PROVIDER", "tcp");
                    // Otherwise its collectives still use shared memory.
                    command.env("I_MPI_COLL_INTRANODE", "pt2pt");
                }
            }
        }
        command.args(["-n", &group.ranks.to_string()]);
    }
}
