//! Keel's exported names against those of MPICH 5.0.2's two libraries.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::{Options, Report};
use crate::dist::Dist;
use crate::{capture, provision};

pub(super) fn run(options: &Options, dist: &Dist, report: &mut Report) {
    for library in ["libmpi_abi.so.1", "libmpi.so.12"] {
        let case = format!("exports/{library}");
        if options.wants(&case) {
            report.row(&case, || {
                let mpich = provision::conda_package("mpich", "5.0.2")?;
                let theirs = standard_names(&mpich.join("lib").join(library))?;
                let ours = standard_names(&dist.lib().join(library))?;
                let missing: Vec<_> = theirs.difference(&ours).map(String::as_str).collect();
                ensure!(missing.is_empty(), "{} missing: {}", missing.len(), missing.join(" "));
                let count = theirs.iter().filter(|name| name.starts_with("MPI_")).count();
                Ok(format!("all {count} MPI_ names, and their PMPI_ forms"))
            });
        }
    }
}

fn standard_names(library: &Path) -> Result<BTreeSet<String>> {
    let listing = capture(Command::new("nm").args(["-D", "--defined-only", "-j"]).arg(library))?;
    let names =
        listing.lines().filter(|name| name.starts_with("MPI_") || name.starts_with("PMPI_"));
    let names: BTreeSet<_> = names.map(String::from).collect();
    ensure!(names.contains("MPI_Init"), "{} is no MPI library", library.display());
    Ok(names)
}
