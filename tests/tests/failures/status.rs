//! `keel status` and `mpiexec --timeout`: the view of a job that is still running.

use std::io::Read;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::process::Command;

use nix::libc;
use nix::sched::{CloneFlags, unshare};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tests::{Finished, Job, Launcher, Running, dist, skip};

use crate::{Stage, eventually, job, who};

const NOBODY: u32 = 65534;

/// Gives the test's thread a network of its own, where `keel status` can find no other job.
fn is_alone() -> bool {
    if let Err(why) = unshare(CloneFlags::CLONE_NEWNET) {
        skip(format_args!("it needs root, for a namespace: {why}"));
        return false;
    }
    xtask::capture(Command::new("ip").args(["link", "set", "lo", "up"])).unwrap();
    true
}

/// A connection to the socket of the one job in this thread's network.
fn call_the_job() -> UnixStream {
    let table = std::fs::read_to_string("/proc/thread-self/net/unix").unwrap();
    let mut names = table.lines().filter_map(|line| Some(line.rsplit_once(" @")?.1));
    let name = names.find(|name| name.starts_with("keel-status")).unwrap();
    UnixStream::connect_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap()
}

/// Rank 0 computes until `go`, and the other three wait for it.
fn slow_job() -> (Stage, Running) {
    Stage::start(job("stuck").arg("slow"), 4)
}

fn waiters() -> String {
    format!("ranks 1-3 on {}: MPI_Recv waits for a message from rank 0, tag 5", base::hostname())
}

fn status(pid: i32, flags: &[&str]) -> Finished {
    let keel = Job::new(dist().bin("keel")).launcher(Launcher::Direct);
    keel.args(["status", &pid.to_string()]).args(flags).run()
}

/// A rank that has announced itself may not have reached its call yet.
#[track_caller]
fn await_view(running: &Running, part: &str) -> String {
    eventually(|| Some(status(running.pid(), &[]).success().stdout).filter(|it| it.contains(part)))
}

#[test]
fn like_ranks_are_grouped_and_the_job_is_not_disturbed() {
    if !is_alone() {
        return;
    }
    let (stage, running) = slow_job();
    let view = await_view(&running, &waiters());
    assert!(view.contains(&format!("{}: running", who(0))), "{view}");

    let text = status(running.pid(), &["--json"]).success().stdout;
    let all: Value = serde_json::from_str(&text).unwrap();
    let [job] = &all["jobs"].as_array().unwrap()[..] else { panic!("{text}") };
    assert!(job["pid"] == running.pid() && job["command"].to_string().contains("slow"), "{text}");
    let groups = job["groups"].as_array().unwrap().iter();
    let found = groups.map(|it| json!([it["job"], it["ranks"], it["hosts"], it["state"]]));
    let hosts = [base::hostname()];
    let expected = [json!([0, [0], hosts, "running"]), json!([0, [1, 2, 3], hosts, "blocked"])];
    assert_eq!(Vec::from_iter(found), expected);

    stage.cue("go");
    assert_eq!(running.finish().success().stderr, "");
}

#[test]
fn a_stopped_rank_holds_up_no_answer() {
    if !is_alone() {
        return;
    }
    let (stage, running) = slow_job();
    await_view(&running, &waiters());
    stage.stop(3);
    let view = status(running.pid(), &[]).success().stdout;
    assert!(view.contains(&format!("{}: not answering", who(3))), "{view}");
    stage.signal(3, Signal::SIGCONT);
    await_view(&running, &waiters());
    stage.cue("go");
    running.finish().success();
}

#[test]
fn another_user_is_told_nothing() {
    if !is_alone() {
        return;
    }
    // The installation may lie where that user cannot look.
    let folder = tempfile::tempdir().unwrap();
    std::fs::set_permissions(&folder, PermissionsExt::from_mode(0o755)).unwrap();
    let keel = folder.path().join("keel");
    xtask::capture(Command::new("install").arg(dist().bin("keel")).arg(&keel)).unwrap();

    let (stage, running) = slow_job();
    await_view(&running, &waiters());
    let nobody = Job::new("setpriv").arg(format!("--reuid={NOBODY}"));
    let asking = nobody.arg(keel).args(["status", &running.pid().to_string()]);
    let refused = asking.launcher(Launcher::Direct).run().fails_saying(&[]);
    assert!(refused.stdout.is_empty() && !refused.stderr.contains("MPI_Recv"), "{}", *refused);

    // `mpiexec` must refuse too, and not leave that to its visitor's manners.
    let visitor = std::thread::spawn(|| {
        // SAFETY: the call takes integers. Unlike libc's function, it changes only this thread.
        assert_eq!(unsafe { libc::syscall(libc::SYS_setresuid, -1, NOBODY, -1) }, 0);
        call_the_job()
    });
    assert_eq!(visitor.join().unwrap().read(&mut [0]).unwrap(), 0);
    stage.cue("go");
    assert_eq!(running.finish().success().stderr, "");
}

#[test]
fn visitors_that_never_read_hold_nothing_up() {
    if !is_alone() {
        return;
    }
    let (stage, running) = slow_job();
    let silent = Vec::from_iter((0..100).map(|_| call_the_job()));
    await_view(&running, &waiters());
    stage.cue("go");
    assert_eq!(running.finish().success().stderr, "");
    drop(silent);
}

#[test]
fn a_process_that_is_no_mpiexec_is_an_error() {
    if !is_alone() {
        return;
    }
    let own = std::process::id() as i32;
    status(own, &[]).fails_saying(&[&own.to_string()]);
}

#[test]
fn a_time_limit_prints_the_view() {
    let (_stage, running) = Stage::start(job("stuck").arg("slow").flags("--timeout 4"), 4);
    let outcome = running.finish().fails_saying(&["--timeout"]).exits_with(124);
    let parts = [waiters(), format!("{}: running", who(0))];
    assert!(parts.iter().all(|part| outcome.stderr.contains(part)), "{outcome}");
    assert!(!outcome.reports_deadlock(), "{outcome}");
}
