//! The hosts that a batch scheduler has given this job.

use std::ops::RangeInclusive;
use std::path::Path;

use base::settings::Agent;
use base::{Result, error, fail};

use super::hosts::{self, Entry, NAME_MAX_BYTES};

/// The most that a list in Slurm's short form may spell out.
const HOSTS_MAX: usize = 1 << 20;

pub struct Allocation {
    pub agent: Agent,
    pub hosts: Vec<Entry>,
}

/// `None` outside a scheduler's job.
pub fn allocation(env: impl Fn(&str) -> Option<String>) -> Result<Option<Allocation>> {
    let (agent, hosts) = if let Some(list) = env("SLURM_JOB_ID").and(env("SLURM_JOB_NODELIST")) {
        let counts = env("SLURM_TASKS_PER_NODE").or_else(|| env("SLURM_JOB_CPUS_PER_NODE"));
        (Agent::Slurm, slurm(&list, counts.as_deref(), HOSTS_MAX)?)
    } else if let Some(file) = env("JOB_ID").and(env("PE_HOSTFILE")) {
        let bytes = hosts::contents(file.as_ref()).map_err(|why| why.context("PE_HOSTFILE"))?;
        let text = String::from_utf8_lossy(&bytes);
        (Agent::GridEngine, grid_engine(&text).map_err(|why| why.context(file))?)
    } else if let Some(file) = env("PBS_JOBID").and(env("PBS_NODEFILE")) {
        // It has a line for each slot.
        (Agent::Pbs, hosts::read(Path::new(&file))?)
    } else {
        return Ok(None);
    };
    Ok(Some(Allocation { agent, hosts }))
}

/// `list` is like `n[01-03,07],m1`, and `counts` like `2(x4),1`.
pub fn slurm(list: &str, counts: Option<&str>, most_hosts: usize) -> Result<Vec<Entry>> {
    let names = expand(list, most_hosts)
        .map_err(|why| why.context(format_args!("SLURM_JOB_NODELIST={list}")))?;
    let mut runs = Vec::new();
    for item in counts.into_iter().flat_map(|counts| counts.split(',')) {
        let (count, times) = item.trim_end_matches(')').split_once("(x").unwrap_or((item, "1"));
        runs.push((hosts::count(count)?, hosts::count(times)? as usize));
    }
    let counted: usize = runs.iter().map(|run| run.1).sum();
    if counts.is_some() && counted != names.len() {
        fail!(Arg, "Slurm gives {} hosts, and numbers of tasks for {counted}", names.len());
    }
    let mut slots = runs.into_iter().flat_map(|(count, times)| std::iter::repeat_n(count, times));
    Ok(names.into_iter().map(|name| Entry { name, slots: slots.next() }).collect())
}

/// The names are counted and measured before any is made.
fn expand(list: &str, most_hosts: usize) -> Result<Vec<String>> {
    let patterns = patterns(list).ok_or_else(|| error!(Arg, "it is no list of hosts"))?;
    let count = |parts: &Vec<Part>| parts.iter().map(Part::count).fold(1, usize::saturating_mul);
    if patterns.iter().map(count).fold(0, usize::saturating_add) > most_hosts {
        fail!(Arg, "it has more than {most_hosts} hosts");
    }
    if patterns.iter().any(|it| it.iter().map(Part::most_bytes).sum::<usize>() > NAME_MAX_BYTES) {
        fail!(Arg, "it has a name of more than {NAME_MAX_BYTES} bytes");
    }
    let spell = |parts: &Vec<Part>| {
        parts.iter().fold(vec![String::new()], |stems, part| {
            stems.iter().flat_map(|stem| part.after(stem)).collect()
        })
    };
    patterns.iter().flat_map(spell).map(|name| hosts::check_name(&name).map(|()| name)).collect()
}

enum Part<'a> {
    Text(&'a str),
    /// Each range has the least width of its numbers, which is that of its start.
    Numbers(Vec<(RangeInclusive<u32>, usize)>),
}

impl Part<'_> {
    fn count(&self) -> usize {
        match self {
            Self::Text(_) => 1,
            Self::Numbers(ranges) => {
                ranges.iter().map(|(range, _)| (range.end() - range.start()) as usize + 1).sum()
            }
        }
    }

    fn most_bytes(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Numbers(ranges) => (ranges.iter())
                .map(|(range, width)| range.end().to_string().len().max(*width))
                .fold(0, usize::max),
        }
    }

    fn after(&self, stem: &str) -> Vec<String> {
        match self {
            Self::Text(text) => vec![format!("{stem}{text}")],
            Self::Numbers(ranges) => (ranges.iter().cloned())
                .flat_map(|(range, width)| range.map(move |n| format!("{stem}{n:0width$}")))
                .collect(),
        }
    }
}

/// What stands between the commas that are outside brackets.
fn patterns(mut list: &str) -> Option<Vec<Vec<Part<'_>>>> {
    let (mut patterns, mut parts) = (Vec::new(), Vec::new());
    loop {
        let (text, rest) = list.split_at(list.find([',', '[']).unwrap_or(list.len()));
        parts.push(Part::Text(text));
        if let Some(inside) = rest.strip_prefix('[') {
            let ranges;
            (ranges, list) = inside.split_once(']')?;
            parts.push(Part::Numbers(ranges.split(',').map(range).collect::<Option<_>>()?));
            continue;
        }
        patterns.push(std::mem::take(&mut parts));
        let Some(rest) = rest.strip_prefix(',') else { return Some(patterns) };
        list = rest;
    }
}

fn range(text: &str) -> Option<(RangeInclusive<u32>, usize)> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.parse().ok()?..=last.parse().ok()?;
    (!range.is_empty()).then_some((range, first.len()))
}

/// A line has a host, its slots, a queue and a binding. A host has one for each of its queues.
pub fn grid_engine(text: &str) -> Result<Vec<Entry>> {
    let entry = |line: &str| {
        let mut words = line.split_whitespace();
        let (name, slots) = (words.next()?, words.next().unwrap_or_default());
        let slots = hosts::check_name(name).and_then(|()| hosts::count(slots));
        Some(slots.map(|slots| Entry { name: name.to_owned(), slots: Some(slots) }))
    };
    text.lines().filter_map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurms_lists_are_spelled_out() {
        let expected = hosts::parse_list("n09:2,n10:2,n7:2,m:1,r1c1x:8,r2c1x:8").unwrap();
        assert_eq!(slurm("n[09-10,7],m,r[1-2]c[1]x", Some("2(x3),1,8(x2)"), 6).unwrap(), expected);
        for (list, counts) in
            [("n[1", "1"), ("n[a]", "1"), ("a,,b", "1(x3)"), ("a,b", "1"), ("a", "x")]
        {
            assert!(slurm(list, Some(counts), 6).is_err(), "{list} {counts}");
        }
    }

    #[test]
    fn a_list_past_a_limit_is_refused_before_it_is_spelled_out() {
        for (list, cause) in [
            ("n[0-4294967295]", "more than 1048576 hosts"),
            ("n[1-1048576],m", "more than 1048576 hosts"),
            (&"[0-99999]".repeat(9), "more than 1048576 hosts"),
            (&format!("n[{}-9]", "0".repeat(70_000)), "more than 255 bytes"),
            ("n[5-3]", "no list of hosts"),
        ] {
            assert!(slurm(list, None, HOSTS_MAX).unwrap_err().message().ends_with(cause), "{list}");
        }
    }

    #[test]
    fn grid_engines_file_gives_slots_in_its_second_column() {
        let text = "a 2 all.q@a UNDEFINED\nb 1 all.q@b 0,0:0,1\n\n";
        assert_eq!(grid_engine(text).unwrap(), hosts::parse_list("a:2,b:1").unwrap());
        assert!(grid_engine("a\n").is_err() && grid_engine("-V 1\n").is_err());
    }
}
