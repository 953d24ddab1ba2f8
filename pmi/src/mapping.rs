//! `PMI_process_mapping`, which says what host each rank is on.
//!
//! It is `(vector,ITEMS)`. An item is `(first host, hosts, ranks on each)`, a bare host number for
//! one rank, or `[ITEMS]xN`. The whole may describe more ranks than the job has, or fewer, and
//! then it repeats.

use std::iter::repeat_n;

use base::Placement;

pub const KEY: &str = "PMI_process_mapping";

/// `None` if `text` is in no known dialect.
pub fn parse(text: &str, size: u32) -> Option<Placement> {
    let mut parser = Parser { rest: text.strip_prefix("(vector,")? };
    let hosts = parser.items(0, size as usize)?;
    let is_whole = parser.rest == ")" && !hosts.is_empty();
    is_whole.then(|| Placement::of(hosts.iter().cycle().take(size as usize)))
}

/// In the oldest dialect, which every client reads.
pub fn encode(placement: &Placement) -> String {
    let mut items: Vec<(u32, u32, usize)> = Vec::new();
    for (run, host) in placement.pattern() {
        match items.last_mut() {
            Some((first, count, each)) if *first + *count == host && *each == run.len() => {
                *count += 1
            }
            _ => items.push((host, 1, run.len())),
        }
    }
    let items = items.iter().map(|(first, count, each)| format!(",({first},{count},{each})"));
    format!("(vector{})", items.collect::<String>())
}

/// The longest text that [`encode`] gives for a job of `size`.
pub(crate) fn most_bytes(size: u32) -> usize {
    "(vector)".len() + size as usize * ",(4194304,1,1)".len()
}

struct Parser<'a> {
    rest: &'a str,
}

impl Parser<'_> {
    /// No more than `most`, and no work for those left out, whatever counts the text holds.
    fn items(&mut self, depth: u32, most: usize) -> Option<Vec<usize>> {
        const DEEPEST: u32 = 16;
        let mut hosts = Vec::new();
        loop {
            let room = most - hosts.len();
            if self.eat("(") {
                let first = self.number_after("")?;
                let (count, each) = (self.number_after(",")?, self.number_after(",")?);
                self.eat(")").then_some(())?;
                let count = if each == 0 { 0 } else { count.min(room) };
                let block =
                    (first..first.checked_add(count)?).flat_map(|host| repeat_n(host, each));
                hosts.extend(block.take(room));
            } else if depth < DEEPEST && self.eat("[") {
                let inner = self.items(depth + 1, room)?;
                let times = self.number_after("]x").filter(|&times| times > 0)?;
                let total = inner.len().saturating_mul(times);
                hosts.extend(inner.iter().cycle().take(total.min(room)));
            } else {
                hosts.extend(repeat_n(self.number_after("")?, room.min(1)));
            }
            if !self.eat(",") {
                return Some(hosts);
            }
        }
    }

    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn number_after(&mut self, token: &str) -> Option<usize> {
        let text = self.rest.strip_prefix(token)?;
        self.rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
        text[..text.len() - self.rest.len()].parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn neighbours(text: &str, me: u32, size: u32) -> Option<Vec<u32>> {
        parse(text, size).map(|placement| placement.members(placement.host_of(me)).collect())
    }

    #[test]
    fn every_launchers_dialect_is_read() {
        let cases: [(&str, u32, u32, &[u32]); 9] = [
            ("(vector,0)", 1, 0, &[0]),
            ("(vector,(0,1,1))", 3, 1, &[0, 1, 2]),
            ("(vector,(0,2,2))", 3, 2, &[2]),
            ("(vector,(0,1,2),1)", 3, 1, &[0, 1]),
            ("(vector,(0,2,1))", 4, 3, &[1, 3]),
            ("(vector,[(0,2,1)]x2)", 4, 0, &[0, 2]),
            ("(vector,(0,1,1),(1,1,2))", 5, 4, &[1, 2, 4]),
            ("(vector,0,(1,1,2),(0,2,1))", 5, 0, &[0, 3]),
            ("(vector,[[0]x2,1]x2,2)", 7, 2, &[2, 5]),
        ];
        for (text, size, me, expected) in cases {
            assert_eq!(neighbours(text, me, size).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn an_unknown_or_empty_mapping_is_refused() {
        for text in ["", "(vector,)", "(vector,(0,1))", "(vector,(0,0,4))", "(vector,0)x"] {
            assert_eq!(parse(text, 2), None, "{text}");
        }
    }

    #[test]
    fn items_that_place_no_rank_take_no_time() {
        let parsed = |start: &str, item: &str| {
            parse(&format!("(vector,{start}{})", item.repeat(100_000)), 1 << 18).is_some()
        };
        assert!(parsed("0", ",(0,999999,0)") && parsed("(0,1,999999)", ",[(0,1,999999)]x1"));
        assert!(!parsed("0", ",[(0,1,999999)]x0"));
    }

    #[test]
    fn a_regular_placement_is_short_at_any_size() {
        let text = |host: fn(u32) -> u32| encode(&Placement::of((0..100_000).map(host)));
        assert_eq!(text(|rank| rank / 128), "(vector,(0,781,128),(781,1,32))");
        assert_eq!(text(|rank| rank % 782), "(vector,(0,782,1))");
    }

    proptest! {
        #[test]
        fn any_placement_reads_back(hosts in prop::collection::vec(0..4, 1..40)) {
            let placement = Placement::of(hosts);
            prop_assert_eq!(parse(&encode(&placement), placement.size()), Some(placement));
        }

        #[test]
        fn any_counts_give_a_sorted_answer_that_holds_the_asker(
            text in r"\(vector(,(\([0-9]{1,20},[0-9]{1,20},[0-9]{1,20}\)|\[[0-9]\]x[0-9]{1,20})){1,4}\)",
            me in 0..50u32,
        ) {
            if let Some(found) = neighbours(&text, me, 50) {
                prop_assert!(found.is_sorted() && found.contains(&me));
            }
        }
    }
}
