//! The chaos run: `chaos/0` to `chaos/9` have a hundred seeds each, and `chaos/seed/N` has one.

use anyhow::{Context, Result};

use super::{Options, Report};
use crate::chaos::Chaos;
use crate::dist::Dist;

pub(super) fn run(options: &Options, dist: &Dist, report: &mut Report) -> Result<()> {
    let hundreds = (0..10).map(|at| (format!("chaos/{at}"), at * 100..at * 100 + 100));
    let mut cases = Vec::from_iter(hundreds.filter(|(name, _)| options.wants(name)));
    for filter in &options.filters {
        if let Some(seed) = filter.strip_prefix("chaos/seed/") {
            let seed: u32 = seed.parse().with_context(|| format!("{filter} names no seed"))?;
            cases.push((filter.clone(), seed..seed.saturating_add(1)));
        }
    }
    for (name, seeds) in cases {
        report.row(&name, || Chaos::prepare(dist)?.run(seeds));
    }
    Ok(())
}
