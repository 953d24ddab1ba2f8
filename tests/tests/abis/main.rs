//! Keel's three ABIs. `cargo xtask conformance abis` runs all the job tests on each.

mod cxx;
mod drop_in;
mod fortran;
mod originals;

use std::process::Command;

use tests::{Job, Transport, compile_against, dist};
use xtask::capture;
use xtask::originals::Original;

fn latest() -> [Original; 3] {
    std::array::from_fn(|index| Original::ALL[index])
}

#[test]
fn programs_compiled_against_each_original_pass() {
    for original in latest() {
        for name in ["attributes", "bad_input", "completion"] {
            let job = Job::new(compile_against(original, name)).ranks(3).run().success();
            assert_eq!(job.stdout, "passed\n", "{name} for {}", original.name);
        }
    }
}

#[test]
fn ranks_of_different_abis_work_together() {
    for name in ["send_modes", "communicators", "reductions", "one_sided/transfers"] {
        let [first, second, third] = latest().map(|original| compile_against(original, name));
        let job =
            Job::new(first).args([":", "-n", "1"]).arg(second).args([":", "-n", "2"]).arg(third);
        for transport in Transport::ALL {
            assert_eq!(
                job.clone().transport(transport).run().success().stdout,
                "passed\n",
                "{name}"
            );
        }
    }
}

#[test]
fn mpicc_abi_compiles_for_the_standard_abi() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("groups");
    let mut mpicc = Command::new(dist().bin("mpicc_abi"));
    mpicc.args(xtask::dist::C_FLAGS).arg(xtask::root().join("tests/c/groups.c"));
    capture(mpicc.arg("-o").arg(&program)).unwrap();
    let dynamic = capture(Command::new("readelf").arg("--dynamic").arg(&program)).unwrap();
    assert!(dynamic.contains("[libmpi_abi.so.1]"), "{dynamic}");
    assert_eq!(Job::new(program).ranks(3).run().success().stdout, "passed\n");
}

#[test]
fn a_preloaded_tool_sees_each_call_once() {
    for original in latest() {
        let folder = tempfile::tempdir().unwrap();
        let tool = folder.path().join("tool.so");
        let mut cc = original.cc().unwrap();
        cc.args(["-shared", "-fPIC", "-DTOOL"]).arg(xtask::root().join("tests/c/profiled.c"));
        capture(cc.arg("-o").arg(&tool)).unwrap();
        let job = Job::new("env").arg(format!("LD_PRELOAD={}", tool.display()));
        let job = job.arg(compile_against(original, "profiled")).ranks(2).run().success();
        let seen = "Init Comm_rank Comm_dup Send Recv Allreduce Isend Irecv Waitall Barrier Comm_free Finalize\n";
        assert_eq!(job.stdout, seen.repeat(2), "for {}", original.name);
    }
}
