//! Somebody who has installed Keel, and uses it from a shell outside the checkout.

use std::ffi::OsStr;
use std::process::Stdio;
use std::time::Duration;

use xtask::supervise::{Outcome, Supervised};
use xtask::{provision, sandbox};

use crate::{or_panic, skip};

/// Scripts may call these. `$TESTS` is the folder of this crate.
const FUNCTIONS: &str = r#"set -euo pipefail
# on_four_ranks MPIEXEC PROGRAM...
on_four_ranks() {
    "$1" -n 4 "${@:2}" | sort | diff - <(printf 'rank %d of 4\n' 0 1 2 3)
}
# loads PROGRAM PREFIX
loads() {
    ldd "$1" | grep -F "libmpi.so.12 => $2/lib/" >/dev/null || { ldd "$1" >&2; return 1; }
}
# compiles_and_runs MPICC MPIEXEC PREFIX
compiles_and_runs() {
    "$1" "$TESTS/c/launch/hello.c" -o ours
    loads ours "$3"
    on_four_ranks "$2" ./ours
    # On its own library, each of its processes would be a job of one rank.
    mpicc.openmpi "$TESTS/c/launch/hello.c" -o theirs
    on_four_ranks "$2" ./theirs
}
# pip_installs REQUIREMENT: into ./venv, which is then active.
pip_installs() {
    python3 -m venv --without-pip venv
    pip3 --python venv/bin/python install --quiet --no-cache-dir --no-index "$1"
    . venv/bin/activate
}
# serves_python MPI4PY: with no variable that names Keel.
serves_python() {
    compiles_and_runs mpicc mpiexec "$PWD/venv"
    export PYTHONPATH=$1
    on_four_ranks mpiexec python "$TESTS/python/hello.py"
    [ "$(python "$TESTS/python/hello.py")" = "rank 0 of 1" ]
}
"#;

/// Runs `script` with bash in a sandbox and an empty folder. Every command of it must succeed.
/// `None` if this machine has no sandbox.
#[track_caller]
pub fn run(script: &str, arguments: &[&dyn AsRef<OsStr>]) -> Option<Outcome> {
    run_within(Duration::from_secs(300), script, arguments)
}

#[track_caller]
pub fn run_within(
    allowed: Duration,
    script: &str,
    arguments: &[&dyn AsRef<OsStr>],
) -> Option<Outcome> {
    or_panic(provision::debian_packages());
    if let Err(why) = xtask::capture(sandbox::command().arg("true")) {
        skip(format_args!("it needs a sandbox: {why:#}"));
        return None;
    }
    let folder = or_panic(tempfile::tempdir());
    let mut shell = sandbox::command();
    xtask::clear_mpi_environment(&mut shell);
    shell.args(["bash", "-c", &format!("{FUNCTIONS}set -x\n{script}"), "bash"]);
    shell.args(arguments.iter().map(|each| each.as_ref())).stdin(Stdio::null());
    shell.current_dir(&folder).env_remove("PWD").env("TESTS", env!("CARGO_MANIFEST_DIR"));
    let outcome = or_panic(Supervised::spawn(shell, allowed).and_then(Supervised::finish));
    assert!(outcome.code == 0, "{outcome}");
    Some(outcome)
}
