//! An installation in the forms that people hand to each other.

mod debian;
mod wheel;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use base::VERSION;
pub use debian::deb;
pub use wheel::{source, wheel};

use crate::dist::{self, Dist};
use crate::{capture, replace, target, tree};

const NAME: &str = "keel-mpi";
pub(crate) const SUMMARY: &str = "MPI library with the ABIs of MPICH, Open MPI and the standard";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// To unpack anywhere
    Tarball,
    /// For pip
    Wheel,
    /// For apt, beside the system's MPI
    Deb,
    /// The committed source, for pip to build
    Source,
}

#[derive(clap::Args)]
pub struct Options {
    #[arg(default_values = ["tarball", "wheel", "deb"])]
    formats: Vec<Format>,
    /// The folder to put them in [default: target/packages]
    #[arg(long)]
    out: Option<PathBuf>,
}

/// Prints each package's path.
pub fn run(options: &Options) -> Result<()> {
    let folder = options.out.clone().unwrap_or_else(|| target().join("packages"));
    let folder = std::path::absolute(folder)?;
    for format in &options.formats {
        let made = match format {
            Format::Tarball => tarball(&dist::build_or_find()?, &folder),
            Format::Wheel => wheel(&dist::build_or_find()?, &folder),
            Format::Deb => deb(&dist::build_or_find()?, &folder),
            Format::Source => source(&folder),
        };
        println!("{}", made?.display());
    }
    Ok(())
}

pub fn tarball(dist: &Dist, folder: &Path) -> Result<PathBuf> {
    let top = format!("{NAME}-{VERSION}");
    let stage = tempfile::tempdir()?;
    tree::copy_whole(dist, &stage.path().join(&top))?;
    write(folder, &format!("{top}-linux-{}.tar.gz", machine()?), |draft| {
        let mut tar = Command::new("tar");
        tar.args(["--owner=0", "--group=0", "--numeric-owner", "--mode=go=rX", "--sort=name"]);
        capture(tar.arg("-czf").arg(draft).arg("-C").arg(stage.path()).arg(&top)).map(drop)
    })
}

fn write(folder: &Path, name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let path = folder.join(name);
    replace(&path, make).with_context(|| format!("cannot make {}", path.display()))?;
    Ok(path)
}

fn machine() -> Result<String> {
    Ok(capture(Command::new("uname").arg("-m"))?.trim_end().to_owned())
}

/// The oldest glibc 2 that has every symbol which the programs and libraries ask for.
fn glibc_minor(dist: &Dist) -> Result<u32> {
    let programs = dist::PROGRAMS.map(|name| dist.bin(name));
    let libraries = mpi_table::Abi::ALL.map(|abi| dist.lib().join(abi.soname()));
    let needs = capture(Command::new("readelf").arg("-V").args(programs).args(libraries))?;
    let minors = needs.split("Name: GLIBC_2.").skip(1);
    let minor = minors.filter_map(|rest| rest.split(['.', ' ']).next()?.parse().ok()).max();
    minor.context("Keel was not built for glibc")
}
