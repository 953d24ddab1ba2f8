//! Compiling the project's own C programs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::Dist;
use crate::{capture, refresh_locking, root, target};

impl Dist {
    /// A folder in `target/{kind}`. A program remembers where its library is, so each installation
    /// has its own.
    pub fn folder_for(&self, kind: &str) -> PathBuf {
        target().join(kind).join(self.prefix.to_string_lossy().replace('/', "_"))
    }

    /// Compiles one C file with this installation's `mpicc`, unless `output` is up to date.
    pub fn compile(&self, source: &Path, output: &Path) -> Result<()> {
        self.compile_with_flags(&[], source, output)
    }

    pub fn compile_with_flags(&self, flags: &[&str], source: &Path, output: &Path) -> Result<()> {
        let mut mpicc = Command::new(self.bin("mpicc"));
        compile_with(mpicc.args(flags), &self.prefix.join("include/mpi.h"), source, output)
    }
}

/// `header`, and the headers beside the source, count as part of it.
pub(crate) fn compile_with(
    cc: &mut Command,
    header: &Path,
    source: &Path,
    output: &Path,
) -> Result<()> {
    let mut inputs = vec![source.to_owned(), header.to_owned()];
    for folder in source.ancestors().skip(1).take_while(|folder| *folder != root()) {
        let files = folder.read_dir()?.flatten().map(|entry| entry.path());
        inputs.extend(files.filter(|file| file.extension().is_some_and(|end| end == "h")));
    }
    refresh_locking("compile", output, &inputs, |draft| {
        capture(cc.args(C_FLAGS).arg(source).arg("-lm").arg("-o").arg(draft)).map(drop)
    })
}

/// How all of the project's C is compiled.
pub const C_FLAGS: [&str; 7] = ["-std=c11", "-O2", "-g", "-Wall", "-Wextra", "-Werror", "-pthread"];
