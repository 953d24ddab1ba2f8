//! Sessions and dynamic processes, checked by the C programs in `tests/c/processes`.

use std::ffi::OsStr;
use std::net::TcpStream;

use tests::visit::{listening_ports, pester};
use tests::{Job, Launcher, Running, Transport, compile};

fn job(program: &str) -> Job {
    Job::new(compile(&format!("processes/{program}")))
}

#[track_caller]
fn passes(job: Job) {
    let outcome = job.run().success();
    assert!(outcome.stdout == "passed\n" && outcome.stderr.is_empty(), "{outcome}");
}

#[test]
fn sessions_come_before_after_without_and_across_the_world() {
    let scripts = [
        "(ud)(u(u)u)",
        "(u)IwF(u)",
        "(IuwFu)(u)",
        "I(u)F(u)(b)",
        "I(s)F(s)",
        "Iw[F](u)",
        "(b)X",
        "I(t)F",
        "(t)",
    ];
    for script in scripts {
        passes(job("sessions").launcher(Launcher::Direct).arg(script));
        for transport in Transport::ALL {
            passes(job("sessions").ranks(3).transport(transport).arg(script));
        }
    }
}

#[test]
fn leaving_with_a_session_open_is_a_failure() {
    let job = job("sessions").ranks(2).arg("(IF");
    job.run().fails_saying(&["without calling MPI_Finalize"]);
}

#[test]
fn sessions_work_under_hydra_unless_it_has_been_told_goodbye() {
    let run = |script| job("sessions").ranks(2).launcher(Launcher::Hydra).arg(script);
    passes(run("(u)(IFu)(u)"));
    let late = run("IF(").run();
    assert!(late.code != 0 && late.stderr.contains("start a session before"), "{}", *late);
}

fn spawner(folder: impl AsRef<OsStr>) -> Job {
    job("spawn").arg(folder)
}

#[test]
fn jobs_spawn_jobs_on_every_transport() {
    let folder = tempfile::tempdir().unwrap();
    passes(spawner(folder.path()).ranks(3));
    for transport in Transport::ALL {
        passes(spawner(folder.path()).ranks(2).transport(transport));
        passes(spawner(folder.path()).transport(transport).env("THREADS", "1"));
    }
}

#[test]
fn a_singleton_spawns() {
    let folder = tempfile::tempdir().unwrap();
    passes(spawner(folder.path()).launcher(Launcher::Direct).env("THREADS", "1"));
}

#[test]
fn hydra_spawns() {
    let folder = tempfile::tempdir().unwrap();
    let job = spawner(folder.path()).ranks(2).launcher(Launcher::Hydra);
    passes(job.env("CASE", "jobs_meet_through_a_third"));
}

#[test]
fn a_child_ends_the_job_as_any_rank_would() {
    let fate = |fate| job("child_fate").arg(fate).run();
    assert_eq!(fate("fine").success().stdout, "last words\n");
    fate("killed").fails_saying(&["rank 1 of spawned job 1", "SIGKILL"]).exits_with(137);
    fate("abort").fails_saying(&["rank 1 of a spawned job", "MPI_Abort"]).exits_with(7);
    fate("status").fails_saying(&["rank 1 of spawned job 1", "status 9"]).exits_with(9);
    fate("absent").fails_saying(&["of spawned job 1", "without calling MPI_Init"]).exits_with(1);
}

#[test]
fn a_singleton_waits_for_its_children() {
    let job = job("child_fate").launcher(Launcher::Direct).arg("fine");
    assert_eq!(job.run().success().stdout, "last words\n");
}

/// The pipe keeps the shell until the singleton's `mpiexec` has gone too.
#[test]
fn a_singleton_and_its_children_die_together() {
    for (fate, cause) in [("killed", "SIGKILL"), ("orphaned", "without calling MPI_Finalize")] {
        let job = Job::new("sh").args(["-c", r#""$0" "$1" 2>&1 | cat"#]);
        let job = job.arg(compile("processes/child_fate")).arg(fate).launcher(Launcher::Direct);
        let outcome = job.run().success();
        assert!(outcome.stdout.contains(cause), "{outcome}");
    }
}

#[test]
fn the_universe_has_the_size_that_is_asked_for() {
    let folder = tempfile::tempdir().unwrap();
    let job = spawner(folder.path()).env("CASE", "each_command_gets_its_arguments_and_info");
    passes(job.clone().env("MPIEXEC_UNIVERSE_SIZE", "12345"));
    job.env("MPIEXEC_UNIVERSE_SIZE", "vast").run().fails_saying(&["MPIEXEC_UNIVERSE_SIZE=vast"]);
}

#[test]
fn ports_names_and_sockets_join_ranks_of_one_job() {
    for transport in Transport::ALL {
        passes(job("ports").ranks(3).transport(transport));
    }
}

/// A server on `sm` for `clients` ranks, its first rank's process id, and its port.
fn serve(job: Job, clients: usize) -> (Running, String, String) {
    let mut server = job.transport(Transport::Sm).arg(clients.to_string()).spawn();
    let line = server.await_stdout("\n", 1);
    let (pid, port) = line.trim().split_once(' ').unwrap();
    (server, pid.to_owned(), port.to_owned())
}

#[test]
fn separate_jobs_meet_at_a_port_that_strangers_call_too() {
    let (server, pid, port) = serve(job("server").ranks(2).env("KEEL_VERBOSE", "1"), 3);
    let [tcp_port] = listening_ports(&pid)[..] else { panic!("the server has one TCP port") };
    let silent: Vec<TcpStream> = pester(tcp_port);
    passes(job("server").ranks(3).transport(Transport::Tcp).args(["2", &port]));

    let outcome = server.finish().success();
    assert_eq!(outcome.stdout, format!("{pid} {port}\npassed\n"));
    let counts = outcome.stderr.lines().filter_map(|line| line.split_once("strays dropped "));
    let strays: usize = counts.map(|(_, count)| count.parse::<usize>().unwrap()).sum();
    assert!(strays >= 6 && !outcome.stderr.contains("GET"), "{outcome}");
    drop(silent);
}

#[test]
fn the_death_of_a_connected_job_is_reported() {
    let (server, _, port) = serve(job("server"), 1);
    job("server").args(["1", &port, "die"]).run().exits_with(137);
    server.finish().fails_saying(&["rank 0 of job "]);
}

/// The namespace is new, so nothing else can have taken the dead server's TCP port.
#[test]
fn a_dead_port_is_an_error() {
    let script = r#"mkfifo "$1/line"; "$0" 1 >"$1/line" & read pid port <"$1/line"
        kill -9 $pid; wait; "$0" 1 "$port""#;
    let folder = tempfile::tempdir().unwrap();
    let job =
        Job::new("sh").args(["-c", script]).arg(compile("processes/server")).arg(folder.path());
    let outcome = job.launcher(Launcher::Hydra).env("KEEL_SINGLETON", "1").run();
    let expected = ["MPI_Comm_connect", "cannot reach port 1", "Connection refused"];
    assert!(expected.iter().all(|part| outcome.stderr.contains(part)), "{}", *outcome);
}
