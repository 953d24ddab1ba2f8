//! Ranks that die on one of several hosts, or under a launcher that tells nobody.

use tests::compile;
use tests::survival::{cases, check_kept_going, the_dead};
use xtask::supervise::Outcome;

use crate::{STOPWATCH, fails, prints, run_on, side_by_side};

/// Runs the commands one after another on host a, each in a folder of its own.
fn run_each(setup: &str, commands: &[String]) -> Vec<Outcome> {
    let run = |(at, command): (usize, &String)| {
        format!(
            r#"mkdir {at}; code=0; (cd {at}; on a timeout 30 {command}) >out 2>err || code=$?
            printf '%s\0' $code "$(<out)"$'\n' "$(<err)"; [ $code != 124 ] || exit 0
            "#
        )
    };
    let script = format!("{setup}\n{}", String::from_iter(commands.iter().enumerate().map(run)));
    let Some(whole) = run_on(2, &script) else { return Vec::new() };
    assert!(whole.code == 0, "{whole}");
    let fields = Vec::from_iter(whole.stdout.split('\0'));
    let outcome = |(fields, command): (&[&str], &String)| Outcome {
        command: command.clone(),
        code: fields[0].parse().unwrap(),
        stdout: fields[1].into(),
        stderr: fields[2].into(),
    };
    let outcomes = Vec::from_iter(fields.chunks_exact(3).zip(commands).map(outcome));
    assert!(outcomes.iter().all(|it| it.code != 124), "timed out: {}", outcomes.last().unwrap());
    outcomes
}

/// Each is for six ranks.
fn ulfm_cases() -> impl Iterator<Item = String> {
    cases(&compile("failures/ulfm")).into_iter().map(|case| format!(r#""$ULFM" {case} 2"#))
}

fn dead_peer_case(case: &str, victim: usize) -> String {
    format!(r#""$DEAD_PEER" {case} {victim}"#)
}

#[test]
fn a_rank_that_has_missed_one_peer_hears_of_every_departure() {
    let command = r#"mpiexec -hosts a:1,b:2 "$PARTING" turns"#.to_owned();
    for outcome in run_each("imitate_ssh", &[command]) {
        assert!(outcome.code == 0 && outcome.stdout.contains("survives"), "{outcome}");
    }
}

#[test]
fn survivors_on_both_hosts_keep_going() {
    let all = cases(&compile("failures/dead_peer"));
    // The first rank of a host leads it in collectives of two levels.
    let programs = all.iter().map(|case| dead_peer_case(case, 3)).chain(ulfm_cases());
    let commands = programs.map(|program| format!("mpiexec --keep-going -hosts a:3,b:3 {program}"));
    for outcome in run_each("imitate_ssh", &Vec::from_iter(commands)) {
        check_kept_going(&outcome, 6);
    }
}

/// Ranks that die together may be named in one message or in several, but none twice.
fn survive_under_srun(flags: &str, hosts: &str, programs: impl Iterator<Item = String>) {
    let srun = |program| format!("srun --quiet --overcommit -n 6 {flags} {program}");
    for outcome in run_each("start_slurm", &Vec::from_iter(programs.map(srun))) {
        let (dead, said) = (the_dead(&outcome, 6), outcome.messages());
        let names = |line: &str, rank: usize| {
            line.contains(&format!("rank {rank} on {}", &hosts[rank..=rank]))
        };
        let is_right = said.is_empty() == dead.is_empty()
            && said.len() <= dead.len()
            && said.iter().all(|line| dead.iter().any(|&rank| names(line, rank)));
        assert!(is_right, "expected the death of {dead:?} to be told once by {outcome}");
    }
}

fn some_cases() -> impl Iterator<Item = String> {
    let cases = [("recv", 0), ("recv", 4), ("allreduce", 3), ("fence_allocated", 5)];
    let agreement = r#""$ULFM" ranks_die_during_agreement 4"#.to_owned();
    cases.into_iter().map(|(case, victim)| dead_peer_case(case, victim)).chain([agreement])
}

#[test]
fn ranks_under_srun_and_pmi2_learn_of_a_death_and_recover() {
    survive_under_srun(
        "--mpi=pmi2 -N 2 --ntasks-per-node=3",
        "aaabbb",
        some_cases().chain(ulfm_cases()),
    );
}

#[test]
fn ranks_under_srun_and_pmix_do_too() {
    survive_under_srun("--mpi=pmix -N 2 --ntasks-per-node=3", "aaabbb", some_cases());
}

#[test]
fn ranks_under_srun_on_one_host_do_too_on_either_transport() {
    for transport in ["sm", "tcp"] {
        let flags = format!("--mpi=pmi2 -N 1 -w b env KEEL_BTL={transport}");
        survive_under_srun(&flags, "bbbbbb", some_cases());
    }
}

/// No rank has had a word with the one that dies.
#[test]
fn under_srun_fatal_ranks_end_in_two_seconds_and_the_others_after_the_grace() {
    side_by_side([("pmi2", 'K'), ("pmix", 'E'), ("pmi2", 'O')], |(mpi, fate)| {
        let script = format!(
            r#"{STOPWATCH} start_slurm; export KEEL_GRACE=3
            on a srun --quiet --overcommit --mpi={mpi} -N 2 --ntasks-per-node=3 -n 6 "$ROLES" hcwc{fate}n >out &
            ready 6; strike touch go; gone_within 2 1 2 3 4
            ! is_gone 0 && ! is_gone 5 || (($(elapsed) > 2500))
            gone_within 5 0 5; touch tidy
            has_failed $!; grep 'exit handler' out || exit 1"#
        );
        fails(&script, 1, &["rank 4 on b"]);
    });
}

#[test]
fn nothing_is_left_when_mpiexec_or_its_helper_is_killed() {
    for rank in [0, 2] {
        let script = format!(
            r#"{STOPWATCH} start_sshd; mkdir files tmp; export TMPDIR=$PWD/tmp
            on a mpiexec -hosts a:2,b:2 "$ROLES" ffff >/dev/null &
            ready 4; strike kill -KILL $(awk '/^PPid/ {{ print $2 }}' /proc/$(<pid.{rank})/status)
            gone_within 20 0 1 2 3; has_failed $!; nothing_left; ls -A files"#
        );
        prints(&script, "data\n");
    }
}

#[test]
fn under_srun_a_lost_host_is_one_failure_however_many_ranks_it_has() {
    let script = format!(
        r#"{STOPWATCH} start_slurm; export KEEL_TIMEOUT=2
        on a srun --quiet --overcommit --mpi=pmi2 -N 2 --ntasks-per-node=4 -n 8 "$ROLES" wwwwwwww >out 2>err &
        ready 8; strike lose b; gone_within 8 0 1 2 3
        await grep -q '^keel: ' err; grep '^keel: ' err >&2; exit 1"#
    );
    fails(&script, 1, &[" on b has failed", "stopped answering"]);
}

#[test]
fn under_srun_a_stopped_rank_hides_no_death() {
    let script = format!(
        r#"{STOPWATCH} start_slurm
        on a srun --quiet --overcommit --mpi=pmi2 -N 1 -n 4 "$PARTING" stopped >out 2>err &
        ready 1; await grep -q '^State:.T' /proc/$(<pid.0)/status; touch go
        await test -e knows.2 -a -e knows.3; kill -CONT $(<pid.0)
        has_failed $!; grep -c survives out"#
    );
    prints(&script, "3\n");
}

#[test]
fn under_srun_an_abrupt_exit_after_the_last_session_is_no_failure() {
    let script = r#"start_slurm
        on a srun --quiet --overcommit --mpi=pmi2 -N 2 --ntasks-per-node=2 -n 4 "$PARTING" sessions 2>&1"#;
    prints(script, "rank 0 survives\n");
}
