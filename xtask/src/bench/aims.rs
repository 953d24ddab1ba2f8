//! What Keel aims at, and whether a run's figures hold to it.

use std::cell::Cell;

use super::cases::{GROUPS, JOB, MEMORY, Name};
use super::report::figure;

/// An aim is waived where Keel takes no longer than so many times what no MPI does.
const WAIVER: f64 = 1.15;
/// No case may take longer than so many times what the best other MPI does.
const MOST_BEHIND: f64 = 1.05;
/// That is judged on so many.
const LEAST_RUNS: usize = 9;

/// One case's medians, and more, at one distance between the cores.
#[derive(Clone, Copy)]
pub struct Figures {
    pub keel: f64,
    /// What nine in ten of Keel's samples stay within, and what all do.
    pub tail: (f64, f64),
    /// With no MPI.
    pub limit: Option<f64>,
    pub ratio: f64,
    /// How many rounds gave samples, for Keel or the best other MPI, whichever had fewer.
    pub runs: usize,
    /// Whether an MPI that might have been the best failed in every round.
    pub lacks_peer: bool,
}

type Source<'a> = &'a dyn Fn(Name) -> Option<Figures>;

enum Aim {
    /// The least ratio.
    Case(Name, f64),
    /// The least geometric mean of the ratios in the groups whose names are these.
    Mean(&'static [&'static str], f64),
    /// The most times that it may take what no MPI does.
    NearLimit(Name, f64),
    /// The first is no slower than the second.
    NoSlower(Name, Name),
    /// The most milliseconds that nine in ten samples may take. A shared host can hold up any one.
    Within(Name, f64),
    /// Outside the groups that show overlap, where one rank's time is traded for the other's.
    NeverBehind,
}

const AIMS: &[(&str, Aim)] = &[
    ("Shared memory, mean", Aim::Mean(&["sm"], 2.0)),
    ("8 B one way", Aim::Case(("sm", "pingpong:8"), 1.8)),
    ("Stream of 8 B", Aim::Case(("sm", "stream:8"), 4.0)),
    ("4,096 tags", Aim::Case(("sm", "tags:8"), 50.0)),
    ("Barrier", Aim::Case(("sm", "barrier:0"), 2.0)),
    ("Allreduce of 8 B", Aim::Case(("sm", "allreduce:8"), 2.0)),
    ("Iallreduce", Aim::Case(("sm", "iallreduce:8"), 4.0)),
    ("MPI_Comm_dup", Aim::Case(("sm", "dup:0"), 8.0)),
    ("32 KiB one way", Aim::Case(("sm", "pingpong:32768"), 1.1)),
    ("1 MiB one way", Aim::Case(("sm", "pingpong:1048576"), 1.1)),
    ("16 MiB one way", Aim::Case(("sm", "pingpong:16777216"), 1.1)),
    ("Stream of 256 KiB", Aim::Case(("sm", "stream:262144"), 1.1)),
    ("256 KiB at stride 4", Aim::Case(("sm", "strided:262144"), 1.1)),
    ("Allreduce of 4 MiB", Aim::Case(("sm", "allreduce:4194304"), 1.1)),
    ("Broadcast", Aim::Case(("sm", "bcast:1048576"), 1.1)),
    ("All-to-all", Aim::Case(("sm", "alltoall:65536"), 1.1)),
    ("TCP, mean", Aim::Mean(&["tcp"], 1.5)),
    ("TCP, 8 B over a bare socket's time", Aim::NearLimit(("tcp", "pingpong:8"), 1.1)),
    ("TCP, stream of 8 B", Aim::Case(("tcp", "stream:8"), 10.0)),
    ("Threads, mean", Aim::Mean(&["threads"], 2.0)),
    ("One busy thread over two", Aim::NoSlower(("busy", "streams:8"), ("busy", "stream:8"))),
    ("8 ranks on 2 cores, mean", Aim::Mean(&["crowd8"], 2.0)),
    ("Start-up and memory, mean", Aim::Mean(&["start2", "start32"], 5.0)),
    ("A job of 2 ranks", Aim::Case(("start2", JOB), 10.0)),
    ("A rank's memory", Aim::Case(("start2", MEMORY), 2.0)),
    ("9 in 10 gathered sends arrive (ms)", Aim::Within(("overlap-tcp", "bglast:8"), 1.0)),
    ("The worst case, overlap aside", Aim::NeverBehind),
];

fn names(is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = Name> {
    let groups = GROUPS.iter().filter(move |group| is_wanted(group.name));
    groups.flat_map(|group| group.cases.iter().map(|&(key, _)| (group.name, key)))
}

/// `against` is what Keel and no MPI take.
fn judge(measured: f64, holds: bool, against: Option<(f64, f64)>) -> String {
    match against.filter(|(keel, limit)| *keel <= limit * WAIVER) {
        _ if holds => format!("{measured:.2}"),
        Some((keel, limit)) => {
            format!("{measured:.2}, waived: {} against {}", figure(keel), figure(limit))
        }
        None => format!("{measured:.2}, MISSED"),
    }
}

impl Figures {
    fn judge(self, least: f64) -> String {
        judge(self.ratio, self.ratio >= least, self.limit.map(|limit| (self.keel, limit)))
    }
}

impl Aim {
    fn bound(&self) -> String {
        match self {
            Self::Case(_, least) | Self::Mean(_, least) => format!("{least}"),
            Self::NearLimit(_, most) | Self::Within(_, most) => format!("at most {most}"),
            Self::NoSlower(..) => "1".into(),
            Self::NeverBehind => format!("{:.3}", 1.0 / MOST_BEHIND),
        }
    }

    /// There is none if a figure is lacking.
    fn verdict(&self, source: Source) -> Option<String> {
        let lacks_peer = Cell::new(false);
        let noting = |name| source(name).inspect(|it| lacks_peer.update(|so| so | it.lacks_peer));
        let verdict = self.unqualified_verdict(&noting)?;
        Some(if lacks_peer.get() { verdict + ", but another MPI FAILED" } else { verdict })
    }

    fn unqualified_verdict(&self, source: Source) -> Option<String> {
        Some(match *self {
            Self::Case(name, least) => source(name)?.judge(least),
            Self::Mean(groups, least) => {
                let all = names(|group| groups.contains(&group));
                let logarithms: Vec<_> =
                    all.map(|name| Some(source(name)?.ratio.ln())).collect::<Option<_>>()?;
                let mean = (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp();
                judge(mean, mean >= least, None)
            }
            Self::NearLimit(name, most) => {
                let times = source(name).and_then(|it| Some(it.keel / it.limit?))?;
                judge(times, times <= most, None)
            }
            Self::NoSlower(first, second) => {
                let (first, second) = (source(first)?, source(second)?);
                let times = first.keel / second.keel;
                let limit = first.limit.zip(second.limit).map(|(first, second)| first / second);
                judge(1.0 / times, times <= 1.0, limit.map(|limit| (times, limit)))
            }
            Self::Within(name, most) => {
                let [usual, worst] = <[f64; 2]>::from(source(name)?.tail).map(|it| it / 1000.0);
                format!("{} (all: {worst:.2})", judge(usual, usual <= most, None))
            }
            Self::NeverBehind => {
                let all = Vec::from_iter(names(|group| !group.starts_with("overlap")));
                let known = all.iter().filter_map(|&name| Some((name, source(name)?)));
                let (count, total) = (known.clone().count(), all.len());
                let runs = known.clone().map(|(_, it)| it.runs).min()?;
                let ((group, key), worst) = known.min_by(|a, b| a.1.ratio.total_cmp(&b.1.ratio))?;
                let verdict = judge(worst.ratio, worst.ratio * MOST_BEHIND >= 1.0, None);
                let caveat = match runs {
                    ..LEAST_RUNS => format!(", some with only {runs} of {LEAST_RUNS} runs"),
                    _ => String::new(),
                };
                format!("{verdict} ({group}/{key}; {count} of {total} cases{caveat})")
            }
        })
    }
}

/// A table with a column for each title and its figures, of the aims that any has figures for.
pub fn render(columns: &[(String, impl Fn(Name) -> Option<Figures>)]) -> String {
    let titles = columns.iter().map(|(title, _)| title.clone());
    let mut rows = vec![["Aim".into(), "Bound".into()].into_iter().chain(titles).collect()];
    for (title, aim) in AIMS {
        let verdicts = Vec::from_iter(columns.iter().map(|(_, source)| aim.verdict(source)));
        if verdicts.iter().any(Option::is_some) {
            let cells = verdicts.into_iter().map(|it| it.unwrap_or_else(|| "-".into()));
            rows.push([(*title).into(), aim.bound()].into_iter().chain(cells).collect());
        }
    }
    if rows.len() > 1 { crate::table::render(&rows) } else { String::new() }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVEN: Figures = Figures {
        keel: 1000.0,
        tail: (1000.0, 1000.0),
        limit: Some(1000.0),
        ratio: 1.0,
        runs: LEAST_RUNS,
        lacks_peer: false,
    };

    fn verdict(aim: &Aim, ratio: f64, limit: Option<f64>) -> String {
        aim.verdict(&|_| Some(Figures { keel: 2.3, limit, ratio, ..EVEN })).unwrap()
    }

    #[test]
    fn a_case_that_is_behind_shows_although_others_have_no_figures() {
        let source = |name| (name == ("sm", "dup:0")).then_some(Figures { ratio: 0.5, ..EVEN });
        let verdict = Aim::NeverBehind.verdict(&source).unwrap();
        assert!(verdict.starts_with("0.50, MISSED (sm/dup:0; 1 of "), "{verdict}");
    }

    #[test]
    fn the_worst_case_says_if_any_case_has_too_few_runs() {
        let with_runs = |runs| {
            let source =
                |name| Some(if name == ("sm", "dup:0") { Figures { runs, ..EVEN } } else { EVEN });
            Aim::NeverBehind.verdict(&source).unwrap()
        };
        assert!(with_runs(8).ends_with(" cases, some with only 8 of 9 runs)"));
        assert!(with_runs(9).ends_with(" cases)"));
    }

    #[test]
    fn a_miss_is_waived_only_near_a_limit() {
        let aim = Aim::Case(("sm", "stream:8"), 4.0);
        assert_eq!(verdict(&aim, 4.0, None), "4.00");
        assert_eq!(verdict(&aim, 3.9, None), "3.90, MISSED");
        assert_eq!(verdict(&aim, 3.9, Some(2.01)), "3.90, waived: 2.30 against 2.01");
        assert_eq!(verdict(&aim, 3.9, Some(1.99)), "3.90, MISSED");
    }

    #[test]
    fn nothing_waives_being_behind() {
        assert!(verdict(&Aim::NeverBehind, 0.96, None).starts_with("0.96 ("));
        assert!(verdict(&Aim::NeverBehind, 0.95, Some(2.3)).starts_with("0.95, MISSED ("));
    }

    #[test]
    fn every_aim_names_cases_that_exist() {
        let source = |name| names(|_| true).any(|each| each == name).then_some(EVEN);
        for (title, aim) in AIMS {
            assert!(aim.verdict(&source).is_some_and(|it| it.starts_with("1.00")), "{title}");
        }
    }
}
