//! The jobs on device memory, as the job tests and `cargo xtask gpu` share them. The job tests use
//! only the stand-in for the CUDA driver, `tests/c/gpu/stand_in`.

mod runner;

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
pub use runner::{Options, run};

use crate::dist::{C_FLAGS, Dist};
use crate::{capture, refresh_locking, root, target};

/// The programs of `tests/c/gpu` that move data, with their numbers of ranks.
pub const PROGRAMS: [(&str, usize); 5] =
    [("messages", 2), ("collectives", 3), ("windows", 2), ("files", 3), ("contexts", 2)];

/// The arguments of `endings.c`.
pub const ENDINGS: [&str; 14] = [
    "alive",
    "reset",
    "release",
    "destroy",
    "reset-and-reuse",
    "reset-and-start-again",
    "destroy-and-reuse",
    "reset-on-one-rank",
    "reset-under-receives",
    "reset-under-requests",
    "session",
    "session-and-reset",
    "exit-before-driver",
    "exit-after-driver",
];

/// Settings that make long messages go from device to device, and through the host in each
/// transport's frames.
pub const ROUTES: [(&str, &[(&str, &str)]); 3] = [
    ("IPC", &[("KEEL_BTL", "sm")]),
    ("staged over sm", &[("KEEL_BTL", "sm"), ("KEEL_CUDA_IPC", "0")]),
    ("staged over tcp", &[("KEEL_BTL", "tcp"), ("KEEL_CUDA_IPC", "0")]),
];

const LIBRARY: &str = "libcuda.so.1";

/// The folder in which the loader finds the stand-in.
pub fn stand_in() -> Result<PathBuf> {
    let (sources, folder) = (root().join("tests/c/gpu"), target().join("gpu/stand-in"));
    let mut inputs = vec![sources.join("cuda_api.h")];
    inputs.extend(sources.join("stand_in").read_dir()?.flatten().map(|entry| entry.path()));
    refresh_locking("stand-in", &folder.join(LIBRARY), &inputs, |draft| {
        let mut cc = Command::new("cc");
        cc.args(C_FLAGS).args(["-shared", "-fPIC"]).arg(format!("-Wl,-soname,{LIBRARY}"));
        cc.args(inputs.iter().filter(|file| file.extension().is_some_and(|end| end == "c")));
        capture(cc.arg("-o").arg(draft)).map(drop)
    })?;
    Ok(folder)
}

/// The program made from `tests/c/gpu/{name}.c`. It needs a `libcuda.so.1`, and names no folder
/// for it.
pub fn compile(dist: &Dist, name: &str) -> Result<PathBuf> {
    let source = root().join("tests/c/gpu").join(name).with_extension("c");
    let program = dist.folder_for("gpu").join(name);
    let driver = stand_in()?.join(LIBRARY);
    let flags = ["-Wl,--no-as-needed", &driver.to_string_lossy()];
    dist.compile_with_flags(&flags, &source, &program).map(|()| program)
}
