//! Standard input, output and error.

use std::fs::File;
use std::io::Write;

use tests::Job;

use crate::{shell, sorted, user, who};

#[test]
fn long_lines_from_many_ranks_stay_whole_in_one_pipe() {
    let program = r#"BEGIN { line = ENVIRON["PMI_RANK"]; while (length(line) < 20000) line = line line
        for (i = 0; i < 40; i++) print line }"#;
    let script = r#"mpiexec -n 4 awk "$0" : -n 4 sh -c 'awk "$0" | cat >&2' "$0" 2>&1 | cat"#;
    let stdout = user(script).arg(program).run().success().stdout;
    let expected: Vec<_> =
        (0..8).flat_map(|rank| vec![rank.to_string().repeat(32768); 40]).collect();
    assert!(sorted(&stdout) == expected, "lines were mixed or lost");
}

#[test]
fn output_and_error_stay_apart_and_unchanged() {
    let job = shell(r"printf 'a\0b'; printf 'c\r\n\n' >&2").run().success();
    assert_eq!((&*job.stdout, &*job.stderr), ("a\0b", "c\r\n\n"));
}

#[test]
fn a_prompt_shows_before_it_is_answered_from_a_terminal() {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let name = nix::unistd::ttyname(&terminal.slave).unwrap();
    // Opened by a session's leader, it becomes the controlling terminal.
    let script = r#"exec mpiexec sh -c 'printf "name? "; read name; echo "hello $name"' <"$0""#;
    let mut job = user(script).arg(name).spawn();
    job.await_stdout("name? ", 1);
    let mut keyboard = File::from(terminal.master);
    keyboard.write_all(b"Ada\n").unwrap();
    assert_eq!(job.finish().success().stdout, "name? hello Ada\n");
}

#[test]
fn rank_zero_alone_gets_exactly_the_input() {
    let input = "0123456789abcdef\r\n\0".repeat(550_000);
    let (reader, mut writer) = std::io::pipe().unwrap();
    let job = shell("[ $PMI_RANK != 0 ] || sleep 0.3; cat").ranks(3).spawn_reading(reader);
    let stdout = std::thread::scope(|scope| {
        let input = input.as_bytes();
        scope.spawn(move || writer.write_all(input));
        job.finish().success().stdout
    });
    assert!(stdout == input, "{} bytes came of {}", stdout.len(), input.len());
}

#[test]
fn input_that_is_never_read_or_never_ends_holds_nothing_up() {
    user("yes | mpiexec -n 2 true").run().success();
    let (reader, _writer) = std::io::pipe().unwrap();
    Job::new("true").ranks(2).spawn_reading(reader).finish().success();
}

#[test]
fn last_words_come_before_the_message_even_without_a_newline() {
    let job = user("mpiexec sh -c 'seq 100000; printf goodbye; kill -KILL $$' 2>&1").run();
    let ending = format!("\n100000\ngoodbye\nkeel: {} was killed by SIGKILL\n", who(0));
    assert!(job.stdout.ends_with(&ending), "{}", *job);
}

#[test]
fn a_stalled_reader_does_not_delay_the_end_of_the_ranks() {
    let folder = tempfile::tempdir().unwrap();
    // The reader starts only once rank 0 has been told to end.
    let script = r#"cd "$0"
        mpiexec bash -c 'trap "touch ended; exit" TERM; head -c 500000 /dev/zero; echo
                         touch printed; sleep 600 & wait' \
              : sh -c 'until [ -e printed ]; do sleep 0.01; done; exit 3' |
            { until [ -e ended ]; do sleep 0.01; done; wc -c; }"#;
    assert_eq!(user(script).arg(folder.path()).run().success().stdout, "500001\n");
}

#[test]
fn a_reader_that_leaves_ends_the_job() {
    assert_eq!(user("mpiexec -n 2 yes | head -n 1").run().success().stdout, "y\n");
}

#[test]
fn output_that_cannot_be_written_fails_the_job() {
    user("mpiexec echo result >/dev/full").run().fails_saying(&["No space left"]);
}
