//! What each rank starts with.

use tests::{Job, compile};

use crate::{shell, sorted, user};

fn masks(ranks: usize) -> Vec<Vec<usize>> {
    let job = Job::new("grep").args(["Cpus_allowed_list", "/proc/self/status"]).ranks(ranks);
    let cpus = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        first.parse().unwrap()..=last.parse::<usize>().unwrap()
    };
    let mask = |line: &str| line.split(['\t', ',']).skip(1).flat_map(cpus).collect();
    job.run().success().stdout.lines().map(mask).collect()
}

#[test]
fn ranks_split_the_allowed_cores_unless_they_outnumber_them() {
    let allowed = base::cores::allowed();
    for ranks in [1, allowed.len().min(2), allowed.len()] {
        let masks = masks(ranks);
        let mut all = masks.concat();
        all.sort_unstable();
        assert_eq!((masks.len(), &all), (ranks, &allowed));
    }
    assert_eq!(masks(allowed.len() + 1), vec![allowed.clone(); allowed.len() + 1]);
}

#[test]
fn programs_between_colons_share_one_world() {
    let hello = compile("launch/hello");
    let job = Job::new(&hello).args(["a", ":", "-n", "2"]).arg(&hello).arg("b $c").run().success();
    assert_eq!(sorted(&job.stdout), ["rank 0 of 3 a", "rank 1 of 3 b $c", "rank 2 of 3 b $c"]);
}

#[test]
fn a_script_may_run_one_mpi_program_after_another() {
    let job = shell(r#""$0" && "$0""#).arg(compile("launch/hello")).ranks(2).run().success();
    assert_eq!(sorted(&job.stdout), ["rank 0 of 2", "rank 0 of 2", "rank 1 of 2", "rank 1 of 2"]);
}

#[test]
fn keel_comes_first_on_the_library_path() {
    let job = Job::new("printenv").arg("LD_LIBRARY_PATH").env("LD_LIBRARY_PATH", "/other");
    let lib = tests::dist().lib().canonicalize().unwrap();
    assert_eq!(job.run().success().stdout, format!("{}:/other\n", lib.display()));
}

#[test]
fn a_low_soft_limit_on_files_is_raised_for_mpiexec_alone() {
    let job = user("ulimit -Sn 32; mpiexec -n 40 sh -c 'ulimit -Sn'").run().success();
    assert_eq!(job.stdout, "32\n".repeat(40));
}

#[test]
fn a_low_hard_limit_on_files_is_named() {
    user("ulimit -n 32; mpiexec -n 40 sleep 600").run().fails_saying(&["RLIMIT_NOFILE"]);
}
