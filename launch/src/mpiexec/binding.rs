//! Which processors each rank of a host may use.

use std::collections::BTreeMap;

use base::{Result, error, fail};
use serde::{Deserialize, Serialize};

use super::args::RANKS_MAX;
use super::hosts::count;

/// A part of a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum Part {
    Thread,
    Core,
    Cache,
    Numa,
    Socket,
}

const PARTS: &str = "hwthread, core, l3cache, numa, socket";

impl Part {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "hwthread" => Self::Thread,
            "core" | "l1cache" | "l2cache" => Self::Core,
            "l3cache" => Self::Cache,
            "numa" => Self::Numa,
            "socket" | "package" => Self::Socket,
            _ => return None,
        })
    }
}

/// What `-map-by` and `-bind-to` have said.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Policy {
    /// Whether ranks are dealt to the hosts in turn.
    pub by_host: bool,
    /// They are dealt to these in turn, or to hosts if `ranks_each` stands alone.
    mapped: Option<Part>,
    ranks_each: Option<u32>,
    cores_each: Option<u32>,
    bound: Option<Part>,
    unbound: bool,
}

impl Policy {
    pub fn map_by(&mut self, text: &str) -> Result<()> {
        let text = text.to_lowercase();
        let mut words = text.split([':', ',']).peekable();
        if words.next_if_eq(&"ppr").is_some() {
            self.ranks_each = Some(count(words.next().unwrap_or_default())?);
        }
        match words.next().unwrap_or_default() {
            "" | "slot" => {}
            "node" => self.by_host = self.ranks_each.is_none(),
            name => {
                let refusal =
                    || error!(Arg, "choose from slot, node, {PARTS}, or ppr:N: before one");
                self.mapped = Some(Part::named(name).ok_or_else(refusal)?);
            }
        }
        for word in words {
            match word.strip_prefix("pe=") {
                Some(cores) => self.cores_each = Some(count(cores)?),
                None if matches!(
                    word,
                    "oversubscribe" | "nooversubscribe" | "span" | "hwtcpus" | "corecpus"
                ) => {}
                None => fail!(Arg, "{word} is not understood; give PE=N or OVERSUBSCRIBE"),
            }
        }
        Ok(())
    }

    pub fn bind_to(&mut self, text: &str) -> Result<()> {
        let text = text.to_lowercase();
        let (name, rest) = text.split_once(':').unwrap_or((&text, ""));
        (self.bound, self.unbound) = (Part::named(name), name == "none");
        if self.bound.is_none() && !self.unbound {
            fail!(Arg, "choose from none, {PARTS}");
        }
        if !matches!(rest, "" | "overload-allowed" | "if-supported") {
            self.cores_each = Some(count(rest)?);
        }
        Ok(())
    }

    /// Whether flags could have given it.
    pub fn is_sound(&self) -> bool {
        self.ranks_each.iter().chain(&self.cores_each).all(|count| (1..=RANKS_MAX).contains(count))
    }

    /// What `ppr` comes to, if the other hosts are like this one.
    pub fn ranks_per_host(&self) -> Option<u32> {
        let parts = self.mapped.map_or(1, |part| Machine::this().group(part).len());
        Some(self.ranks_each?.saturating_mul(parts as u32))
    }

    /// The logical CPUs of each of `ranks` ranks, or `None` if they are better left unbound.
    pub fn plan(&self, ranks: usize) -> Option<Vec<Vec<usize>>> {
        let is_default = self.bound.or(self.mapped).is_none() && self.cores_each.is_none();
        let is_pointless = is_default && !(2..=base::cores::allowed().len()).contains(&ranks);
        (!self.unbound && !is_pointless).then(|| self.plan_on(&Machine::this(), ranks))?
    }

    fn plan_on(&self, machine: &Machine, ranks: usize) -> Option<Vec<Vec<usize>>> {
        let asked = self.bound.or(self.cores_each.map(|_| Part::Core));
        if asked.is_none() && ranks > machine.cpus.len() {
            return None;
        }
        let Some(bound) = asked.or(self.mapped) else {
            return Some(split(machine.group(Part::Core), ranks));
        };
        let grain = if bound == Part::Thread { bound } else { Part::Core };
        let (grains, width) = (machine.group(grain), self.cores_each.unwrap_or(1) as usize);
        // Without a mapping, ranks that are bound to larger parts are spread over those.
        let dealt_to = self.mapped.unwrap_or(bound);
        let homes = match dealt_to {
            Part::Thread | Part::Core if self.ranks_each.is_none() => vec![machine.cpus.clone()],
            part => machine.group(part),
        };
        let (wholes, run) =
            (machine.group(bound), self.mapped.and(self.ranks_each).unwrap_or(1) as usize);
        let cpus_of = |rank: usize| {
            let home = &homes[rank / run % homes.len()];
            let earlier = rank / run / homes.len() * run + rank % run;
            let inside =
                Vec::from_iter(grains.iter().filter(|it| it.iter().any(|cpu| home.contains(cpu))));
            let own = Vec::from_iter(
                (0..width.min(inside.len()))
                    .map(|at| inside[(earlier * width + at) % inside.len()][0]),
            );
            wholes
                .iter()
                .filter(|whole| own.iter().any(|cpu| whole.contains(cpu)))
                .flatten()
                .copied()
                .collect()
        };
        Some((0..ranks).map(cpus_of).collect())
    }
}

struct Machine {
    /// Those that are allowed.
    cpus: Vec<usize>,
    /// A number for the part that a CPU is in, if the kernel tells.
    locate: fn(usize, Part) -> Option<usize>,
}

impl Machine {
    fn this() -> Self {
        Self { cpus: base::cores::allowed(), locate }
    }

    /// The CPUs of each part, with those of a socket next to each other.
    fn group(&self, part: Part) -> Vec<Vec<usize>> {
        let mut parts = BTreeMap::<_, Vec<_>>::new();
        for &cpu in &self.cpus {
            let core = || (self.locate)(cpu, Part::Core).unwrap_or(cpu);
            let place = match part {
                Part::Thread => (core(), cpu),
                Part::Core => (core(), 0),
                _ => ((self.locate)(cpu, part).unwrap_or(0), 0),
            };
            parts.entry(((self.locate)(cpu, Part::Socket), place)).or_default().push(cpu);
        }
        parts.into_values().collect()
    }
}

fn locate(cpu: usize, part: Part) -> Option<usize> {
    let folder = format!("/sys/devices/system/cpu/cpu{cpu}");
    let file = match part {
        Part::Thread => return Some(cpu),
        Part::Core => "topology/thread_siblings_list",
        Part::Cache => "cache/index3/shared_cpu_list",
        Part::Socket => "topology/physical_package_id",
        Part::Numa => {
            let mut names = std::fs::read_dir(folder).ok()?.flatten().map(|each| each.file_name());
            return names.find_map(|name| name.to_str()?.strip_prefix("node")?.parse().ok());
        }
    };
    std::fs::read_to_string(format!("{folder}/{file}"))
        .ok()?
        .split([',', '-', '\n'])
        .next()?
        .parse()
        .ok()
}

/// A core's hardware threads are parted only when there are more ranks than cores.
fn split(mut units: Vec<Vec<usize>>, ranks: usize) -> Vec<Vec<usize>> {
    if ranks > units.len() {
        units = units.concat().into_iter().map(|cpu| vec![cpu]).collect();
    }
    let start = |rank| rank * units.len() / ranks;
    (0..ranks).map(|rank| units[start(rank)..start(rank + 1)].concat()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two sockets of two cores, whose second threads are 4 to 7.
    fn planned(map: &str, bind: Option<&str>, ranks: usize) -> String {
        let locate = |cpu, part| Some(if part == Part::Core { cpu % 4 } else { cpu % 4 / 2 });
        let mut policy = Policy::default();
        policy.map_by(map).unwrap();
        bind.inspect(|bind| policy.bind_to(bind).unwrap());
        let plan =
            policy.plan_on(&Machine { cpus: (0..8).collect(), locate }, ranks).unwrap_or_default();
        Vec::from_iter(plan.iter().map(|cpus| String::from_iter(cpus.iter().map(usize::to_string))))
            .join(" ")
    }

    #[test]
    fn siblings_stay_together_while_there_are_cores_enough() {
        assert_eq!(planned("slot", None, 3), "04 15 2637");
        assert_eq!(planned("node", None, 8), "0 4 1 5 2 6 3 7");
    }

    #[test]
    fn nothing_is_bound_unasked_when_ranks_outnumber_processors() {
        assert_eq!(Policy::default().plan(base::cores::allowed().len() + 1), None);
        assert_eq!(planned("socket", None, 9), "");
    }

    #[test]
    fn ranks_are_dealt_to_one_kind_of_part_and_bound_to_another() {
        for (map, bind, ranks, expected) in [
            ("slot", Some("core"), 5, "04 15 26 37 04"),
            ("slot", Some("hwthread"), 3, "0 4 1"),
            ("slot", Some("socket"), 2, "0145 2367"),
            ("core", Some("socket"), 3, "0145 0145 2367"),
            ("slot:PE=2", None, 2, "0415 2637"),
            ("socket", Some("core"), 3, "04 26 15"),
            ("socket", None, 2, "0145 2367"),
            ("ppr:2:socket", Some("core"), 4, "04 15 26 37"),
            ("ppr:2:node", Some("core"), 2, "04 15"),
        ] {
            assert_eq!(planned(map, bind, ranks), expected, "{map} {bind:?}");
        }
    }
}
