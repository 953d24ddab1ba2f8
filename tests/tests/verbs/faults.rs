//! Faults of rank 1 or of its adapter. `tests/c/verbs/struck.c` says what each role does.

use nix::sys::signal::Signal;
use tests::stage::{Stage, eventually};
use tests::survival::{cases, check_kept_going};
use tests::{Finished, Job, Launcher, compile, suites};

use crate::machine::{self, RXE0, TwoHosts};
use crate::{job, shim};

const VICTIM: usize = 1;
const WAITING: &str = "www";
const COMPUTING: &str = "ccw";
const TRANSFERRING: &str = "ttt";
/// The shim leaves the victim's completion queue this many entries.
const ENTRIES: u64 = 7;

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Kill,
    LinkDown,
    Overrun,
    DeviceFatal,
}

impl Fault {
    /// What must be said of it.
    fn cause(self) -> &'static [&'static str] {
        match self {
            Self::Kill => &["rank 1", "SIGKILL"],
            Self::LinkDown => &["port", "went down"],
            Self::Overrun => &["completion queue overran"],
            Self::DeviceFatal => &["the device has failed"],
        }
    }

    fn strike(self, handler: &str, roles: &str) -> Finished {
        let shimmed = |job: Job| job.env("KEEL_IB_LIBRARY", shim()).env("SHIM_RANK", "1");
        let job = |fault| struck(fault, handler, roles);
        let job = match self {
            Self::Kill => job("kill"),
            Self::LinkDown => job("link"),
            Self::Overrun => shimmed(job("flood")).env("SHIM_CQ_ENTRIES", ENTRIES.to_string()),
            Self::DeviceFatal => shimmed(job("event")).env("SHIM_FATAL", "go"),
        };
        let (stage, running) = RXE0.carries(|| Stage::start(job, 3));
        if self == Self::Overrun {
            flood(&stage);
        } else {
            stage.cue("go");
        }
        let _change = match self {
            Self::LinkDown => Some(machine::take_link_down()),
            Self::DeviceFatal => Some(machine::cause_harmless_event()),
            Self::Kill | Self::Overrun => None,
        };
        running.finish()
    }
}

/// Ranks that all wait are in a true deadlock until the fault comes.
fn struck(fault: &str, handler: &str, roles: &str) -> Job {
    let job = job("verbs/struck").args([fault, handler, roles]);
    job.env("KEEL_DEADLOCK", "off").env("KEEL_GRACE", "100")
}

/// The victim is held, so that it cannot empty its queue before the kernel has overrun it.
fn flood(stage: &Stage) {
    stage.stop(VICTIM);
    let before = RXE0.count("rdma_recvs");
    stage.cue("go");
    eventually(|| (RXE0.count("rdma_recvs") > before + ENTRIES).then_some(()));
    stage.signal(VICTIM, Signal::SIGCONT);
}

/// Each of `survivors` gets an error that names the cause, finalizes, and only then tidies up.
#[track_caller]
fn check_returned(outcome: &Finished, survivors: &[usize], cause: &[&str]) {
    println!("{}{}", outcome.stdout, outcome.stderr);
    for rank in survivors {
        let who = format!("rank {rank} ");
        let said = outcome.stdout.lines().filter_map(|line| line.strip_prefix(&who));
        let is_right = matches!(
            Vec::from_iter(said)[..],
            ["is ready", error, "survives", "tidies up", "tidies up"]
                if cause.iter().all(|part| error.contains(part))
        );
        assert!(is_right, "rank {rank} should get {cause:?} and end well in {}", **outcome);
    }
}

fn is_returned(fault: Fault, roles: &str) {
    let outcome = fault.strike("returns", roles);
    match fault {
        // A peer may see the death before the launcher has told it of the signal.
        Fault::Kill => check_returned(&outcome, &[0, 2], &["rank 1"]),
        _ => check_returned(&outcome, &[0, 1, 2], fault.cause()),
    }
    outcome.fails_saying(fault.cause());
}

fn ends_the_job(fault: Fault, roles: &str) {
    let outcome = fault.strike("fatal", roles).fails_saying(fault.cause());
    println!("{}", outcome.stderr);
    assert!(outcome.stdout.lines().all(|line| line.ends_with("is ready")), "{}", *outcome);
    assert!(outcome.stderr.lines().count() == 1, "{}", *outcome);
}

macro_rules! faults {
    ($($name:ident: $fault:ident, $roles:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn is_returned_on_every_rank() {
                is_returned(Fault::$fault, $roles);
            }

            #[test]
            fn ends_the_job_with_one_message_and_no_exit_handler() {
                ends_the_job(Fault::$fault, $roles);
            }
        }
    )*};
}

faults! {
    a_kill_during_waits: Kill, WAITING;
    a_kill_during_transfers: Kill, TRANSFERRING;
    a_link_down_during_waits: LinkDown, WAITING;
    a_link_down_during_computation: LinkDown, COMPUTING;
    a_link_down_during_transfers: LinkDown, TRANSFERRING;
    an_overrun_during_waits: Overrun, WAITING;
    an_overrun_during_computation: Overrun, COMPUTING;
    a_failed_device_during_waits: DeviceFatal, WAITING;
    a_failed_device_during_computation: DeviceFatal, COMPUTING;
    a_failed_device_during_transfers: DeviceFatal, TRANSFERRING;
}

#[test]
fn a_link_that_goes_down_slowly_is_blamed_and_not_the_connections() {
    let _routes = machine::burden_link();
    is_returned(Fault::LinkDown, TRANSFERRING);
}

fn under_hydra(job: Job) -> Finished {
    assert!(suites::can_use(Launcher::Hydra));
    let (stage, running) = RXE0.carries(|| Stage::start(job.launcher(Launcher::Hydra), 3));
    stage.cue("go");
    running.finish()
}

#[test]
fn a_kill_under_hydra_ends_the_job_with_no_exit_handler() {
    let outcome = under_hydra(struck("kill", "fatal", TRANSFERRING));
    assert!(outcome.code != 0 && outcome.messages().len() <= 1, "{}", *outcome);
    assert!(!outcome.stdout.contains("exit handler"), "{}", *outcome);
}

/// Hydra spares the other ranks only if no signal killed the dead one.
#[test]
fn a_death_under_a_hydra_that_cleans_nothing_up_is_returned() {
    let job = struck("exit", "returns", TRANSFERRING).flags("-disable-auto-cleanup");
    check_returned(&under_hydra(job), &[0, 2], &["rank 1"]);
}

#[track_caller]
fn keeps_going(job: Job, ranks: usize) {
    let folder = tempfile::tempdir().unwrap();
    check_kept_going(&job.flags("--keep-going").ranks(ranks).folder(&folder).run(), ranks);
}

#[test]
#[ignore = "long"]
fn every_operation_that_needs_a_dead_peer_fails() {
    let hosts = TwoHosts::new();
    for case in cases(&compile("failures/dead_peer")) {
        keeps_going(hosts.spread(job("failures/dead_peer")).args([&case, "2"]), 4);
    }
}

#[test]
#[ignore = "long"]
fn survivors_revoke_agree_and_shrink() {
    for case in cases(&compile("failures/ulfm")) {
        keeps_going(job("failures/ulfm").args([&case, "0"]), 6);
    }
}
