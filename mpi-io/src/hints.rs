//! The info keys that change how a file is accessed. A value that makes no sense is ignored.

use mpi_core::Hints;

use crate::Direction;

/// Offsets within an aggregator's buffer travel as 32 bits.
const LARGEST_BUFFER: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Switch {
    Automatic,
    Enable,
    Disable,
}

impl Switch {
    const ALL: [Self; 3] = [Self::Automatic, Self::Enable, Self::Disable];

    fn name(self) -> &'static str {
        ["automatic", "enable", "disable"][self as usize]
    }
}

/// The keys of [`Tuning::switches`].
const SWITCHES: [&str; 4] = ["romio_cb_read", "romio_cb_write", "romio_ds_read", "romio_ds_write"];

/// It is the same on every member: rank 0's hints count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    pub buffer_bytes: usize,
    pub aggregators: usize,
    switches: [Switch; 4],
}

impl Tuning {
    pub fn new(hosts: usize) -> Self {
        Self { buffer_bytes: 16 << 20, aggregators: hosts, switches: [Switch::Automatic; 4] }
    }

    pub fn two_phase(&self, direction: Direction) -> Switch {
        self.switches[direction as usize]
    }

    pub fn sieving(&self, direction: Direction) -> Switch {
        self.switches[2 + direction as usize]
    }

    #[must_use]
    pub fn with(mut self, given: &Hints, ranks: usize) -> Self {
        let number = |key, most: usize| {
            let number = given.get(key)?.trim().parse::<usize>().ok();
            number.filter(|&number| number > 0).map(|number| number.min(most))
        };
        self.buffer_bytes = number("cb_buffer_size", LARGEST_BUFFER).unwrap_or(self.buffer_bytes);
        self.aggregators = number("cb_nodes", ranks).unwrap_or(self.aggregators);
        match given.get("collective_buffering") {
            Some("true") => self.switches[..2].fill(Switch::Automatic),
            Some("false") => self.switches[..2].fill(Switch::Disable),
            _ => {}
        }
        for (switch, key) in self.switches.iter_mut().zip(SWITCHES) {
            let value = given.get(key).unwrap_or_default();
            let named =
                Switch::ALL.into_iter().find(|each| each.name().eq_ignore_ascii_case(value));
            *switch = named.unwrap_or(*switch);
        }
        self
    }

    pub fn hints(&self) -> Hints {
        let mut hints: Hints = SWITCHES.into_iter().zip(self.switches.map(Switch::name)).collect();
        hints.set("cb_buffer_size", self.buffer_bytes);
        hints.set("cb_nodes", self.aggregators);
        hints.set("collective_buffering", self.switches[..2] != [Switch::Disable; 2]);
        hints
    }

    pub fn to_words(self) -> Vec<i64> {
        let numbers = [self.buffer_bytes as i64, self.aggregators as i64];
        numbers.into_iter().chain(self.switches.map(|switch| switch as i64)).collect()
    }

    pub fn from_words(words: &[i64]) -> Self {
        let switches = std::array::from_fn(|at| Switch::ALL[words[2 + at] as usize]);
        Self { buffer_bytes: words[0] as usize, aggregators: words[1] as usize, switches }
    }
}

/// The permissions of a new file, before the umask.
pub fn permissions(given: &Hints) -> u32 {
    let asked = given.get("file_perm").and_then(|text| u32::from_str_radix(text.trim(), 8).ok());
    asked.filter(|&bits| bits <= 0o777).unwrap_or(0o666)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nonsense_is_ignored_and_excess_is_cut() {
        let given = [("cb_nodes", "99"), ("cb_buffer_size", "0"), ("romio_cb_read", "yes")];
        let tuning = Tuning::new(1).with(&Hints::from_iter(given), 4);
        assert_eq!(tuning, Tuning { aggregators: 4, ..Tuning::new(1) });
    }

    #[test]
    fn a_tuning_comes_back_from_its_hints_and_from_its_words() {
        let given = [("collective_buffering", "false"), ("romio_cb_write", "ENABLE")];
        let tuning = Tuning::new(2).with(&Hints::from_iter(given), 4);
        assert_eq!(tuning.two_phase(Direction::Read), Switch::Disable);
        assert_eq!(tuning.two_phase(Direction::Write), Switch::Enable);
        assert_eq!(Tuning::new(1).with(&tuning.hints(), 4), tuning);
        assert_eq!(Tuning::from_words(&tuning.to_words()), tuning);
    }
}
