//! The hosts that a job may use, and which of them each rank gets.

use std::collections::HashMap;

use base::{Result, fail};

use super::aliases::{self, Index};
use super::args::{App, RANKS_MAX};
use super::hosts::Entry;

/// The number of the host that `mpiexec` runs on, whether or not that has slots.
pub const HERE: usize = 0;

/// A host's number, and how many ranks it takes before any host is given more than its share.
type Share = (usize, u32);

pub struct Pool {
    names: Vec<String>,
    index: Index,
    numbers: HashMap<String, usize>,
    /// The scheduler's, for a host that is named without any.
    granted: HashMap<usize, u32>,
    /// For a program that names no hosts.
    shares: Vec<Share>,
    per_host: Option<u32>,
    /// Whether ranks are dealt to the hosts in turn, where otherwise each is filled.
    in_turn: bool,
    running: Vec<u32>,
}

impl Pool {
    /// `apps` may name more hosts.
    pub fn new(
        given: &[Entry],
        allocation: &[Entry],
        apps: &[App],
        per_host: Option<u32>,
        in_turn: bool,
    ) -> Self {
        let mut pool = Self {
            names: vec![base::hostname()],
            index: Index::default(),
            numbers: HashMap::new(),
            granted: HashMap::new(),
            shares: Vec::new(),
            per_host,
            in_turn,
            running: Vec::new(),
        };
        pool.index.insert(&pool.names[HERE], HERE);
        // A scheduler's spelling comes first, since its agent knows no other.
        let all = || allocation.iter().chain(given).chain(apps.iter().flat_map(|app| &app.hosts));
        if all().next().is_some() && !all().any(|entry| aliases::is_own(&entry.name)) {
            let alias = aliases::find_alias(all().map(|entry| entry.name.clone()).collect());
            pool.numbers
                .extend(alias.and_then(|at| all().nth(at)).map(|it| (it.name.clone(), HERE)));
        }
        all().for_each(|entry| pool.enrol(&entry.name));
        pool.running = vec![0; pool.names.len()];
        let shares = |pool: &Self, list| pool.shares_of(list).expect("all were enrolled");
        pool.granted = shares(&pool, allocation).into_iter().collect();
        pool.shares = match (given, allocation) {
            ([], []) => vec![(HERE, per_host.unwrap_or(1))],
            ([], list) | (list, _) => shares(&pool, list),
        };
        pool
    }

    fn enrol(&mut self, name: &str) {
        let number = self.find(name).unwrap_or_else(|| {
            self.index.insert(name, self.names.len());
            self.names.push(name.to_owned());
            self.names.len() - 1
        });
        self.numbers.insert(name.to_owned(), number);
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.numbers
            .get(name)
            .copied()
            .or_else(|| aliases::is_own(name).then_some(HERE))
            .or_else(|| self.index.find(name))
    }

    /// A host that stands there several times has the sum, at its first place.
    fn shares_of(&self, list: &[Entry]) -> Result<Vec<Share>> {
        let (mut shares, mut places) = (Vec::<Share>::new(), HashMap::new());
        for Entry { name, slots } in list {
            let Some(host) = self.find(name) else {
                fail!(Spawn, "host={name} is not among the hosts that mpiexec was given");
            };
            let mentions = places.entry(host).or_insert((shares.len(), 0));
            mentions.1 = slots.unwrap_or(1).saturating_add(mentions.1);
            let is_bare = slots.is_none() && mentions.1 == 1;
            let granted = self.granted.get(&host).copied().filter(|_| is_bare);
            shares.resize(shares.len().max(mentions.0 + 1), (host, 0));
            shares[mentions.0].1 = self.per_host.or(granted).unwrap_or(mentions.1);
        }
        Ok(shares)
    }

    /// By number.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn slots(&self) -> usize {
        self.shares.iter().map(|share| share.1 as usize).sum()
    }

    /// The host and the program of each rank. They count as running.
    pub fn place(&mut self, apps: &[App]) -> Result<Vec<(usize, usize)>> {
        let (mut running, mut places) = (self.running.clone(), Vec::new());
        for (appnum, app) in apps.iter().enumerate() {
            let shares = if app.hosts.is_empty() {
                self.shares.clone()
            } else {
                self.shares_of(&app.hosts)?
            };
            let free =
                shares.iter().map(|&(host, slots)| slots.saturating_sub(running[host]) as usize);
            let end =
                places.len() + app.ranks.map_or_else(|| free.sum::<usize>().max(1), |n| n as usize);
            if end > RANKS_MAX as usize {
                fail!(Spawn, "{end} processes are not allowed; give 1 to {RANKS_MAX}");
            }
            while places.len() < end {
                let round = shares.iter().map(|&(host, slots)| running[host] / slots).min();
                for &(host, slots) in &shares {
                    let room = ((round.unwrap_or(0) + 1) * slots).saturating_sub(running[host]);
                    let most = if self.in_turn { 1 } else { end };
                    let taken = (room as usize).min(most).min(end - places.len());
                    places.extend(std::iter::repeat_n((host, appnum), taken));
                    running[host] += taken as u32;
                }
            }
        }
        self.running = running;
        Ok(places)
    }

    pub fn release(&mut self, host: usize) {
        self.running[host] = self.running[host].saturating_sub(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mpiexec::hosts;

    fn list(text: &str) -> Vec<Entry> {
        if text.is_empty() { Vec::new() } else { hosts::parse_list(text).unwrap() }
    }

    /// The first letter of each rank's host.
    fn placed(pool: &mut Pool, ranks: Option<u32>, hosts: &str) -> String {
        let places = pool.place(&[App { ranks, hosts: list(hosts), ..App::default() }]).unwrap();
        places
            .iter()
            .map(|&(host, _)| if host == HERE { "." } else { &pool.names[host][..1] })
            .collect()
    }

    #[test]
    fn slots_are_filled_or_dealt_and_then_used_again() {
        for (hosts, per_host, in_turn, ranks, expected) in [
            ("a:2,localhost,b:3", None, false, None, "aa.bbb"),
            ("a:2,localhost", None, false, Some(7), "aa.aa.a"),
            ("a:3,localhost,b:2", None, true, None, "a.baba"),
            ("a,localhost,A.example,127.0.0.1", None, false, None, "aa.."),
            ("a:9,localhost", Some(2), false, Some(5), "aa..a"),
            ("", None, false, None, "."),
            ("", Some(3), false, None, "..."),
        ] {
            let mut pool = Pool::new(&list(hosts), &[], &[], per_host, in_turn);
            assert_eq!(placed(&mut pool, ranks, ""), expected, "{hosts}");
        }
    }

    #[test]
    fn a_list_chooses_within_an_allocation_and_a_later_job_gets_what_is_free() {
        let allocation = list("localhost:2,a:2,b:3");
        assert_eq!(
            placed(&mut Pool::new(&list("b,a:1"), &allocation, &[], None, false), None, ""),
            "bbba"
        );

        let mut pool = Pool::new(&[], &allocation, &[], None, false);
        assert_eq!(placed(&mut pool, Some(3), ""), "..a");
        pool.release(HERE);
        assert_eq!(placed(&mut pool, Some(3), ""), ".ab");
        assert_eq!(placed(&mut pool, Some(2), "a"), "aa");
        let elsewhere = App { hosts: list("c"), ..App::default() };
        assert!(pool.place(&[elsewhere]).unwrap_err().message().contains("host=c"));
    }

    #[test]
    fn a_long_list_takes_no_time_for_each_pair_of_hosts() {
        let hosts = (0..50_000).map(|n| format!(",host-{n}.invalid")).collect::<String>();
        let pool = Pool::new(&list(&format!("localhost{hosts}")), &[], &[], None, false);
        assert_eq!(pool.names().len(), 50_001);
    }
}
