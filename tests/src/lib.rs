//! The harness for tests that run whole jobs.
//!
//! ```no_run
//! use tests::{Job, Transport, compile};
//!
//! // tests/c/ring.c, compiled with Keel's mpicc.
//! let job = Job::new(compile("ring")).ranks(3).transport(Transport::Tcp).arg("100");
//! assert_eq!(job.run().success().stdout, "done\n");
//! ```
//!
//! Every job has a deadline, and a job that overruns it or leaves a process behind fails its test.
//! The tests use `target/dist`, which they bring up to date, or the installation in `TEST_DIST`.

pub mod customer;
mod job;
pub mod stage;
pub mod suites;
pub mod survival;
pub mod visit;

use std::io::Write;
use std::path::PathBuf;
use std::sync::OnceLock;

pub use job::{Finished, Job, Launcher, Running, Transport};
pub use xtask::dist::Dist;
use xtask::originals::Original;

/// The installation under test.
pub fn dist() -> &'static Dist {
    static DIST: OnceLock<Result<Dist, String>> = OnceLock::new();
    let dist =
        DIST.get_or_init(|| xtask::dist::build_or_find().map_err(|error| format!("{error:#}")));
    dist.as_ref().unwrap_or_else(|error| panic!("cannot build Keel: {error}"))
}

/// The program made from `tests/c/{name}.c`, which is compiled only when it has changed. The
/// header is Keel's, or that of the original that `TEST_ORIGINAL` names.
#[track_caller]
pub fn compile(name: &str) -> PathBuf {
    if let Ok(original) = std::env::var("TEST_ORIGINAL") {
        return compile_against(or_panic(Original::named(&original)), name);
    }
    let (source, program) = paths("keel", name);
    or_panic(dist().compile(&source, &program));
    program
}

#[track_caller]
pub fn compile_with_openmp(name: &str) -> PathBuf {
    let (source, program) = paths("openmp", name);
    or_panic(dist().compile_with_flags(&["-fopenmp"], &source, &program));
    program
}

/// The shared object made from `tests/c/{name}.c`. It needs `library`, whether it calls it or not.
#[track_caller]
pub fn compile_shim(name: &str, library: &str) -> PathBuf {
    let (source, object) = paths("shims", name);
    let flags = ["-shared", "-fPIC", "-Wl,--no-as-needed", &format!("-l{library}")];
    or_panic(dist().compile_with_flags(&flags, &source, &object));
    object
}

/// The program made from `examples/{name}.c`.
#[track_caller]
pub fn compile_example(name: &str) -> PathBuf {
    let source = xtask::root().join("examples").join(name).with_added_extension("c");
    let (_, program) = paths("examples", name);
    or_panic(dist().compile(&source, &program));
    program
}

#[track_caller]
pub fn compile_against(original: Original, name: &str) -> PathBuf {
    let (source, program) = paths(original.name, name);
    or_panic(original.compile(dist(), &source, &program));
    program
}

fn paths(header: &str, name: &str) -> (PathBuf, PathBuf) {
    (
        xtask::root().join("tests/c").join(name).with_added_extension("c"),
        dist().folder_for("test-programs").join(header).join(name),
    )
}

/// For a test that this machine cannot run, just before it returns. In CI that is a failure.
#[track_caller]
pub fn skip(reason: impl std::fmt::Display) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "this test cannot run: {reason}");
    let thread = std::thread::current();
    // The test runner would hide `eprintln!`.
    let _ = writeln!(std::io::stderr(), "SKIPPED {}: {reason}", thread.name().unwrap_or("a test"));
}

#[track_caller]
fn or_panic<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error:#}"),
    }
}
