//! Hosts that are namespaces of this machine, with real launchers and schedulers. `hosts.sh` makes
//! them, and has the functions that a script may call. It needs root, and installs no daemon.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::dist::Dist;
use crate::{clear_mpi_environment, provision, root};

/// They are only unpacked, since installing them would start their daemons on the machine.
const PACKAGES: &str = "openssh-server openssh-client slurmctld slurmd slurm-client munge \
    gridengine-master gridengine-exec gridengine-client";

/// A command that runs `script` in `folder`, with Keel's programs first on its path.
pub fn command(dist: &Dist, hosts: usize, folder: &Path, script: &str) -> Result<Command> {
    ensure!(nix::unistd::geteuid().is_root(), "only root can make hosts");
    provision::debian_packages()?;
    let packages = provision::by_script(
        "cluster",
        &format!(
            r#"mkdir -p debs/partial lists/partial usr etc var usr/bin usr/sbin usr/lib
            ln -s usr/bin usr/sbin usr/lib .
            set -- -o Dir::Cache::archives="$PWD/debs" -o Dir::State::Lists="$PWD/lists" -o Debug::NoLocking=1
            apt-get "$@" update
            apt-get "$@" install --yes --download-only --no-install-recommends {PACKAGES}
            for deb in $(find debs -name '*.deb'); do
                dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink
            done
            rm -r debs lists"#
        ),
    )?;
    let mut command = Command::new("unshare");
    clear_mpi_environment(&mut command);
    command.args(["--net", "--mount", "--uts", "--ipc", "--pid", "--mount-proc", "--kill-child"]);
    command.arg(root().join("xtask/hosts.sh")).arg(packages.canonicalize()?);
    command.args([&hosts.to_string(), script]).current_dir(folder).env("PWD", folder);
    command
        .env("PATH", format!("{}:{}", dist.prefix.join("bin").display(), provision::search_path()));
    Ok(command)
}
