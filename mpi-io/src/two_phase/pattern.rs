//! A rank's runs in a window, as they travel: evenly spaced runs of one length take one entry.

use std::ops::Range;

/// An entry is the start, the length, the step and the count, in 32 bits each.
const ENTRY_BYTES: usize = 16;

/// `runs` are ascending starts, with their lengths.
pub fn encode(runs: impl Iterator<Item = (usize, usize)>) -> Vec<u8> {
    let mut entries: Vec<[usize; 4]> = Vec::new();
    for (at, run_len) in runs {
        match entries.last_mut() {
            Some([start, len, step, count @ 1]) if *len == run_len => {
                (*step, *count) = (at - *start, 2)
            }
            Some([start, len, step, count]) if *len == run_len && at == *start + *step * *count => {
                *count += 1
            }
            _ => entries.push([at, run_len, 0, 1]),
        }
    }
    entries.as_flattened().iter().flat_map(|&word| (word as u32).to_le_bytes()).collect()
}

pub fn for_each(pattern: &[u8], mut visit: impl FnMut(Range<usize>)) {
    for entry in pattern.chunks_exact(ENTRY_BYTES) {
        let [start, len, step, count] =
            std::array::from_fn(|at| u32::from_le_bytes(entry.as_chunks().0[at]) as usize);
        (0..count).for_each(|nth| visit(start + nth * step..start + nth * step + len));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_come_back_and_regular_ones_take_one_entry() {
        let regular = (0..1000).map(|nth| (20 + 12 * nth, 4));
        let runs: Vec<_> =
            [(1, 3)].into_iter().chain(regular).chain([(20000, 4), (20005, 1)]).collect();
        let (pattern, mut decoded) = (encode(runs.iter().copied()), Vec::new());
        for_each(&pattern, |run| decoded.push((run.start, run.len())));
        assert_eq!((decoded, pattern.len()), (runs, 4 * ENTRY_BYTES));
    }
}
