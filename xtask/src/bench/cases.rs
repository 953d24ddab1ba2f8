//! What is measured. A group is one job, and its cases run in it one after another.

pub struct Group {
    pub name: &'static str,
    pub ranks: usize,
    pub over_tcp: bool,
    pub thread_level: &'static str,
    pub cases: &'static [Case],
}

/// The key under which the benchmark reports it, and its title. Less is always better.
pub type Case = (&'static str, &'static str);

/// A case's group and key.
pub type Name = (&'static str, &'static str);

/// The time of the whole job. The benchmark runs nothing for it, nor for [`MEMORY`].
pub const JOB: &str = "job";
pub const MEMORY: &str = "memory";

/// A group with more ranks than this is kept to this many cores, whatever the machine has.
pub const CROWDED_CORES: usize = 2;

const LATENCY: Case = ("pingpong:8", "8 B one way");
const PINGPONG_32K: Case = ("pingpong:32768", "32 KiB one way");
const PINGPONG_1M: Case = ("pingpong:1048576", "1 MiB one way");
const RATE: Case = ("stream:8", "8 B a message, 64 at a time");
const BANDWIDTH: Case = ("stream:262144", "256 KiB a message, 64 at a time");
const BARRIER: Case = ("barrier:0", "barrier");
const ALLREDUCE_8: Case = ("allreduce:8", "allreduce of 8 B");
const ALLREDUCE_4M: Case = ("allreduce:4194304", "allreduce of 4 MiB");
const BCAST: Case = ("bcast:1048576", "bcast of 1 MiB, root rotating");
const ALLTOALL: Case = ("alltoall:65536", "alltoall of 64 KiB a peer");
const WHOLE_JOB: Case = (JOB, "init, barrier and finalize (ms)");

const fn group(name: &'static str, ranks: usize, cases: &'static [Case]) -> Group {
    Group { name, ranks, over_tcp: false, thread_level: "single", cases }
}

const SM: &[Case] = &[
    LATENCY,
    ("pingpong:1024", "1 KiB one way"),
    PINGPONG_32K,
    PINGPONG_1M,
    ("pingpong:16777216", "16 MiB one way"),
    RATE,
    BANDWIDTH,
    ("tags:8", "8 B a message, 4,096 tags in reverse"),
    ("strided:262144", "256 KiB at stride 4, one way"),
    BARRIER,
    ALLREDUCE_8,
    ALLREDUCE_4M,
    ("iallreduce:8", "iallreduce of 8 B and its wait"),
    BCAST,
    ALLTOALL,
    ("dup:0", "MPI_Comm_dup and free"),
    ("fetch:8", "MPI_Fetch_and_op and flush"),
];
const TCP: &[Case] =
    &[LATENCY, PINGPONG_32K, PINGPONG_1M, RATE, BANDWIDTH, ALLREDUCE_8, ALLREDUCE_4M];

const OVERLAP: &[Case] = &[
    ("bgsend:4194304", "4 MiB from a sender that computes"),
    ("bgsend:16777216", "16 MiB from a sender that computes"),
    ("bgcalls:16777216", "that sender's time in MPI"),
    ("bgreceive:4194304", "4 MiB to a receiver that computes"),
    ("bgreduce:4194304", "iallreduce of 4 MiB with a rank that computes"),
    ("bgburst:8", "64 times 8 B from a sender that then computes"),
    ("bglast:8", "the same after a long stream"),
];

pub const GROUPS: [Group; 10] = [
    group("sm", 2, SM),
    Group { over_tcp: true, ..group("tcp", 2, TCP) },
    Group { thread_level: "multiple", ..group("threads", 2, &[LATENCY, RATE, ALLREDUCE_8]) },
    group("crowd8", 8, &[BARRIER, ALLREDUCE_8, BCAST, ALLTOALL]),
    group("crowd32", 32, &[BARRIER]),
    Group {
        thread_level: "multiple",
        ..group("busy", 2, &[RATE, ("streams:8", "the same from two threads")])
    },
    group("overlap", 2, OVERLAP),
    Group { over_tcp: true, ..group("overlap-tcp", 2, OVERLAP) },
    group("start2", 2, &[WHOLE_JOB, (MEMORY, "peak memory of a rank (MiB)")]),
    group("start32", 32, &[WHOLE_JOB]),
];

impl Group {
    /// The cases that any of `filters` names: `GROUP`, `KIND`, `KIND:BYTES`, or `GROUP/` before
    /// one of the last two. No filter names all.
    pub fn select(&self, filters: &[String]) -> Vec<Case> {
        let names = |filter: &str, key: &str| {
            let in_group = filter.strip_prefix(self.name).and_then(|rest| rest.strip_prefix('/'));
            let case = in_group.unwrap_or(filter);
            filter == self.name || case == key || key.split(':').next() == Some(case)
        };
        let is_wanted = |key| filters.is_empty() || filters.iter().any(|filter| names(filter, key));
        self.cases.iter().copied().filter(|(key, _)| is_wanted(key)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_names_a_group_a_kind_or_one_case() {
        let counts =
            |filter: &str| [0, 1].map(|index| GROUPS[index].select(&[filter.into()]).len());
        assert_eq!(counts("tcp"), [0, TCP.len()]);
        assert_eq!(counts("stream"), [2, 2]);
        assert_eq!(counts("sm/pingpong:8"), [1, 0]);
        assert_eq!(counts("pingpong:1"), [0, 0]);
    }
}
