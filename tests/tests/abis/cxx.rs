//! C++ programs, built by Debian's two wrappers.

use std::path::{Path, PathBuf};
use std::process::Command;

use tests::{Job, Launcher, dist};
use xtask::capture;

fn build(wrapper: &str, name: &str, folder: &Path) -> PathBuf {
    xtask::provision::debian_packages().unwrap();
    let (mut mpicxx, program) = (Command::new(wrapper), folder.join(name));
    mpicxx.arg(xtask::root().join("tests/cxx").join(name).with_extension("cc"));
    capture(mpicxx.arg("-o").arg(&program)).unwrap();
    program
}

#[test]
fn the_old_api_runs_through_its_vendors_library() {
    for wrapper in ["mpicxx.mpich", "mpicxx.openmpi"] {
        let folder = tempfile::tempdir().unwrap();
        let job = Job::new(build(wrapper, "old_api", folder.path())).ranks(3);
        assert_eq!(job.run().success().stdout, "passed\n", "{wrapper}");
    }
}

#[test]
fn an_error_handler_may_throw() {
    for wrapper in ["mpicxx.mpich", "mpicxx.openmpi"] {
        let folder = tempfile::tempdir().unwrap();
        let job = Job::new(build(wrapper, "throwing", folder.path())).ranks(2);
        assert_eq!(job.run().success().stdout, "passed\n", "{wrapper}");
    }
}

#[test]
fn the_c_api_needs_no_library_of_open_mpis() {
    let folder = tempfile::tempdir().unwrap();
    let program = build("mpicxx.openmpi", "throwing", folder.path());
    // Without its cache the loader comes to the system's folders, as it would if there were none.
    let by_auditor =
        Job::new(dist().bin("keel")).args(["run", "ld.so", "--inhibit-cache"]).arg(&program);
    let by_search_path = Job::new(&program).env("LD_LIBRARY_PATH", dist().lib());
    for job in [by_auditor, by_search_path] {
        let job = job.env("LD_BIND_NOW", "1").env("LD_DEBUG", "files").launcher(Launcher::Direct);
        let job = job.run().success();
        assert!(job.stdout == "passed\n" && !job.stderr.contains("libopen-pal"), "{job}");
    }
}
