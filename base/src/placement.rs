//! Which ranks share a host.
//!
//! Launchers deal ranks out in blocks or in turn, so a placement is kept as one period of runs, and
//! its memory grows with the hosts and not with the ranks.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

/// Hosts are numbered from zero, in the order of their lowest ranks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    size: u32,
    hosts: u32,
    /// Where each run of the first period ends, and its host.
    ends: Vec<(u32, u32)>,
}

impl Placement {
    pub fn one_host(size: u32) -> Self {
        Self { size, hosts: 1, ends: vec![(size, 0)] }
    }

    /// From anything that tells hosts apart, for each rank in order.
    pub fn of<H: Hash + Eq>(hosts: impl IntoIterator<Item = H>) -> Self {
        let mut numbers = HashMap::new();
        let number = |host| {
            let next = numbers.len() as u32;
            *numbers.entry(host).or_insert(next)
        };
        let hosts: Vec<u32> = hosts.into_iter().map(number).collect();
        if numbers.len() < 2 {
            return Self::one_host(hosts.len() as u32);
        }
        let mut end = 0;
        let ends = hosts[..shortest_period(&hosts)].chunk_by(|a, b| a == b).map(|run| {
            end += run.len() as u32;
            (end, run[0])
        });
        Self { size: hosts.len() as u32, hosts: numbers.len() as u32, ends: ends.collect() }
    }

    pub fn size(&self) -> u32 {
        self.size
    }

    pub fn hosts(&self) -> u32 {
        self.hosts
    }

    fn period(&self) -> u32 {
        self.ends[self.ends.len() - 1].0.max(1)
    }

    pub fn host_of(&self, rank: u32) -> u32 {
        let rank = rank % self.period();
        self.ends[self.ends.partition_point(|&(end, _)| end <= rank)].1
    }

    /// The runs of consecutive ranks on one host that repeat to give the whole.
    pub fn pattern(&self) -> impl Iterator<Item = (Range<u32>, u32)> + Clone {
        let starts = [0].into_iter().chain(self.ends.iter().map(|&(end, _)| end));
        starts.zip(&self.ends).map(|(start, &(end, host))| (start..end, host))
    }

    /// All the ranks, in runs that are each on one host.
    pub fn runs(&self) -> impl Iterator<Item = (Range<u32>, u32)> {
        let period = move |base: u32| {
            let shift = move |(run, host): (Range<u32>, u32)| {
                (base + run.start..self.size.min(base + run.end), host)
            };
            self.pattern().map(shift).filter(|(run, _)| !run.is_empty())
        };
        (0..self.size).step_by(self.period() as usize).flat_map(period)
    }

    /// The ranks on `host`, ascending.
    pub fn members(&self, host: u32) -> impl Iterator<Item = u32> {
        self.runs().filter(move |run| run.1 == host).flat_map(|run| run.0)
    }

    /// The lowest rank of each host.
    pub fn leaders(&self) -> Vec<u32> {
        let mut leaders = Vec::with_capacity(self.hosts as usize);
        for (run, host) in self.pattern() {
            leaders.extend((host as usize == leaders.len()).then_some(run.start));
        }
        leaders
    }

    /// Whether each host's ranks follow one another.
    pub fn is_consecutive(&self) -> bool {
        self.ends.len() == self.hosts as usize && self.period() >= self.size
    }
}

/// By Knuth, Morris and Pratt's table of borders.
fn shortest_period(items: &[u32]) -> usize {
    let mut borders = vec![0u32; items.len()];
    for at in 1..items.len() {
        let mut border = borders[at - 1] as usize;
        while border > 0 && items[at] != items[border] {
            border = borders[border - 1] as usize;
        }
        borders[at] = border as u32 + u32::from(items[at] == items[border]);
    }
    items.len() - borders[items.len() - 1] as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_placement_of_up_to_seven_ranks_on_three_hosts_reads_back() {
        for (size, code) in (1..=7).flat_map(|size| (0..3u32.pow(size)).map(move |n| (size, n))) {
            let label = |rank: u32| code / 3u32.pow(rank) % 3;
            let placement = Placement::of((0..size).map(label));
            assert!(placement.runs().flat_map(|run| run.0).eq(0..size));
            let mut is_consecutive = true;
            for rank in 0..size {
                let host = placement.host_of(rank);
                let same: Vec<_> = (0..size).filter(|&other| label(other) == label(rank)).collect();
                assert_eq!(placement.members(host).collect::<Vec<_>>(), same);
                assert_eq!(placement.leaders()[host as usize], same[0]);
                is_consecutive &= same.windows(2).all(|pair| pair[0] + 1 == pair[1]);
            }
            assert_eq!(placement.is_consecutive(), is_consecutive);
        }
    }

    #[test]
    fn blocks_and_turns_take_one_run_for_each_host() {
        for host in [|rank: u32| rank / 128, |rank| rank % 782, |rank| rank / 4 % 782] {
            assert_eq!(Placement::of((0..100_000).map(host)).pattern().count(), 782);
        }
    }
}
