//! What the MPI standard promises, checked by the C programs in `tests/c`.
//!
//! A test such as `matching::tcp` runs one program on one transport at each number of ranks.

mod attach;
mod mistakes;
mod strays;

use tests::{Job, Transport, compile};

const RANKS: [usize; 5] = [1, 2, 3, 5, 8];

#[track_caller]
fn passes(job: Job) {
    let outcome = job.run().success();
    assert!(outcome.stdout == "passed\n", "{outcome}");
}

/// Makes the tests `name::sm` and `name::tcp`, each of which gives `check` the job of `program` at
/// every number of ranks.
macro_rules! programs {
    ($($name:ident: $program:literal, $check:expr;)*) => {$(
        mod $name {
            use super::*;

            fn check_on(transport: Transport) {
                let job = Job::new(compile($program)).transport(transport);
                RANKS.into_iter().map(|ranks| job.clone().ranks(ranks)).for_each($check);
            }

            #[test]
            fn sm() {
                check_on(Transport::Sm);
            }

            #[test]
            fn tcp() {
                check_on(Transport::Tcp);
            }
        }
    )*};
}

include!("programs.rs");

#[test]
fn millions_of_sends_to_a_busy_receiver_take_bounded_memory() {
    for transport in Transport::ALL {
        let job = Job::new(compile("bounded_memory")).ranks(3).transport(transport);
        passes(job.env("KEEL_BUFFER", "2M").env("KEEL_BUFFER_MAX", "6M"));
    }
}

#[test]
fn a_rank_that_only_sends_finds_the_credit_that_has_come_back() {
    for transport in Transport::ALL {
        let folder = tempfile::tempdir().unwrap();
        let job = Job::new(compile("returned_credit")).ranks(2).transport(transport);
        passes(job.env("KEEL_BUFFER", "256K").arg(folder.path()));
    }
}

#[test]
fn long_collectives_share_memory_among_the_ranks_of_a_host() {
    for (transport, ranks) in
        [(Transport::Sm, 2), (Transport::Sm, 3), (Transport::Sm, 8), (Transport::Tcp, 3)]
    {
        passes(Job::new(compile("board")).ranks(ranks).transport(transport));
    }
}

#[test]
fn short_reductions_are_right_whether_or_not_each_rank_has_a_core() {
    let job = Job::new(compile("short_reductions"));
    passes(job.clone().ranks(5));
    for ranks in [2, 3, 4, 6] {
        let outcome =
            job.clone().ranks(ranks).arg("pretend").env("KEEL_VERBOSE", "1").run().success();
        let is_rationed = base::cores::quota().is_some_and(|cores| cores < ranks);
        assert_eq!(outcome.stderr.contains("outnumber cores"), is_rationed, "{outcome}");
        assert_eq!(outcome.stdout, "passed\n");
    }
}

/// At 30 ranks, some of the lengths take more scratch memory than a communicator keeps.
#[test]
fn short_collectives_share_memory_on_a_crowded_host() {
    for ranks in [3, 8, 30, 33] {
        passes(Job::new(compile("board")).arg("short").ranks(ranks).transport(Transport::Sm));
    }
}

#[test]
fn reproducible_reductions_give_one_result_where_others_give_several() {
    for ranks in [5, 7] {
        let job = Job::new(compile("reproducible")).ranks(ranks);
        let is_one = |stdout: &str| ["sum 1 ", "scan 1 "].map(|start| stdout.contains(start));
        assert_eq!(is_one(&job.run().success().stdout), [false; 2]);
        let job = job.env("KEEL_REPRODUCIBLE", "1");
        let [sm, tcp] = Transport::ALL.map(|it| job.clone().transport(it).run().success().stdout);
        assert!(is_one(&sm) == [true; 2] && sm == tcp, "{sm}{tcp}");
    }
}

#[test]
fn a_tool_sets_and_measures() {
    for transport in Transport::ALL {
        let folder = tempfile::tempdir().unwrap();
        let job = Job::new(compile("tools")).ranks(2).env("KEEL_BUFFER", "3M");
        passes(job.arg(transport.name()).arg(folder.path().join("flag")));
    }
}
