//! The hosts that a batch scheduler has given this job.

use std::path::Path;

use base::settings::Agent;
use base::{OsContext, Result, error, fail};

use super::hosts::{self, Entry};

pub struct Allocation {
    pub agent: Agent,
    pub hosts: Vec<Entry>,
}

/// `None` outside a scheduler's job.
pub fn allocation(env: impl Fn(&str) -> Option<String>) -> Result<Option<Allocation>> {
    let (agent, hosts) = if let Some(list) = env("SLURM_JOB_ID").and(env("SLURM_JOB_NODELIST")) {
        let counts = env("SLURM_TASKS_PER_NODE").or_else(|| env("SLURM_JOB_CPUS_PER_NODE"));
        (Agent::Slurm, slurm(&list, counts.as_deref())?)
    } else if let Some(file) = env("JOB_ID").and(env("PE_HOSTFILE")) {
        let text =
            std::fs::read_to_string(&file).cannot(format_args!("read PE_HOSTFILE={file}"))?;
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
fn slurm(list: &str, counts: Option<&str>) -> Result<Vec<Entry>> {
    let names =
        expand(list).ok_or_else(|| error!(Arg, "SLURM_JOB_NODELIST={list} is no list of hosts"))?;
    let mut slots = Vec::new();
    for item in counts.into_iter().flat_map(|counts| counts.split(',')) {
        let (count, times) = item.trim_end_matches(')').split_once("(x").unwrap_or((item, "1"));
        let [count, times] = [count, times].map(hosts::count);
        slots.extend(std::iter::repeat_n(count?, (times? as usize).min(names.len())));
    }
    if counts.is_some() && slots.len() != names.len() {
        fail!(Arg, "Slurm gives {} hosts, and numbers of tasks for {}", names.len(), slots.len());
    }
    Ok(names
        .into_iter()
        .enumerate()
        .map(|(at, name)| Entry { name, slots: slots.get(at).copied() })
        .collect())
}

fn expand(mut list: &str) -> Option<Vec<String>> {
    let (mut names, mut stems) = (Vec::new(), vec![String::new()]);
    loop {
        let (text, rest) = list.split_at(list.find([',', '[']).unwrap_or(list.len()));
        stems.iter_mut().for_each(|stem| *stem += text);
        if let Some(inside) = rest.strip_prefix('[') {
            let ranges;
            (ranges, list) = inside.split_once(']')?;
            let numbers = numbers(ranges)?;
            stems = stems
                .iter()
                .flat_map(|stem| numbers.iter().map(move |n| format!("{stem}{n}")))
                .collect();
            continue;
        }
        names.extend(std::mem::replace(&mut stems, vec![String::new()]));
        let Some(rest) = rest.strip_prefix(',') else { break };
        list = rest;
    }
    (!names.contains(&String::new())).then_some(names)
}

/// Each is as wide as the start of its range.
fn numbers(ranges: &str) -> Option<Vec<String>> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, range) = (first.len(), first.parse::<u32>().ok()?..=last.parse().ok()?);
        numbers.extend(range.map(|number| format!("{number:0width$}")));
    }
    Some(numbers)
}

/// A line has a host, its slots, a queue and a binding. A host has one for each of its queues.
fn grid_engine(text: &str) -> Result<Vec<Entry>> {
    let entry = |line: &str| {
        let mut words = line.split_whitespace();
        let name = words.next()?.to_owned();
        Some(hosts::count(words.next().unwrap_or_default()).map(|n| Entry { name, slots: Some(n) }))
    };
    text.lines().filter_map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurms_lists_are_spelled_out() {
        let expected = hosts::parse_list("n09:2,n10:2,n7:2,m:1,r1c1x:8,r2c1x:8").unwrap();
        assert_eq!(slurm("n[09-10,7],m,r[1-2]c[1]x", Some("2(x3),1,8(x2)")).unwrap(), expected);
        for (list, counts) in
            [("n[1", "1"), ("n[a]", "1"), ("a,,b", "1(x3)"), ("a,b", "1"), ("a", "x")]
        {
            assert!(slurm(list, Some(counts)).is_err(), "{list} {counts}");
        }
    }

    #[test]
    fn grid_engines_file_gives_slots_in_its_second_column() {
        let text = "a 2 all.q@a UNDEFINED\nb 1 all.q@b 0,0:0,1\n\n";
        assert_eq!(grid_engine(text).unwrap(), hosts::parse_list("a:2,b:1").unwrap());
        assert!(grid_engine("a\n").is_err());
    }
}
