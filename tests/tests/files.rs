//! Parallel files, checked by the C programs in `tests/c/files`.

use tests::{Job, Launcher, Transport, compile, dist};

fn passes(program: &str, ranks: &[usize], more: &[&str]) {
    let folder = tempfile::tempdir().unwrap();
    let job = Job::new(compile(&format!("files/{program}"))).arg(folder.path()).args(more);
    for transport in Transport::ALL {
        for &ranks in ranks {
            let outcome = job.clone().transport(transport).ranks(ranks).run().success();
            assert!(outcome.stdout == "passed\n", "{outcome}");
            assert_eq!(folder.path().read_dir().unwrap().count(), 0, "files left by {outcome}");
        }
    }
}

#[test]
fn every_form_of_access_follows_the_view() {
    passes("access", &[1, 2, 3, 5], &[]);
}

#[test]
fn ranks_share_a_pointer_and_lose_none_of_each_others_data() {
    passes("sharing", &[1, 2, 4], &[]);
}

#[test]
fn threads_do_so_too() {
    passes("sharing", &[1, 3], &["threads"]);
}

#[test]
fn representations_decide_the_bytes_and_their_places() {
    passes("representations", &[1, 3], &[]);
}

#[test]
fn files_describe_themselves_and_report_mistakes() {
    passes("handles", &[1, 2, 3], &[]);
}

#[test]
fn a_write_that_does_not_fit_fails() {
    let mut sandbox = xtask::sandbox::command();
    let words: Vec<_> = sandbox.get_args().map(ToOwned::to_owned).collect();
    if let Err(why) = xtask::capture(sandbox.arg("true")) {
        return tests::skip(format_args!("it needs namespaces: {why:#}"));
    }
    let folder = tempfile::tempdir().unwrap();
    let script = r#"mount -t tmpfs -o size=256k tmpfs "$3" && exec "$1" -n 3 "$2" "$3""#;
    let job = Job::new(sandbox.get_program()).launcher(Launcher::Direct).args(words);
    let job = job.env("PATH", xtask::provision::search_path()).args(["sh", "-c", script, "sh"]);
    let job = job.arg(dist().bin("mpiexec")).arg(compile("files/full")).arg(folder.path());
    for transport in Transport::ALL {
        let outcome = job.clone().transport(transport).run().success();
        assert!(outcome.stdout == "passed\n", "{outcome}");
    }
}
