//! `PMI_process_mapping`, which says what host each rank is on.
//!
//! It is `(vector,ITEMS)`. An item is `(first host, hosts, ranks on each)`, a bare host number for
//! one rank, or `[ITEMS]xN`. The whole may describe more ranks than the job has, or fewer, and
//! then it repeats.

use std::iter::repeat_n;

use base::Process;

/// The ranks that share a host with `me`, or `None` if `text` is in no known dialect.
pub fn neighbours(text: &str, me: Process, size: u32) -> Option<Vec<Process>> {
    let mut parser = Parser { rest: text.strip_prefix("(vector,")?, size: size as usize };
    let hosts = parser.items(0)?;
    if parser.rest != ")" {
        return None;
    }
    let mine = hosts[me.index().checked_rem(hosts.len())?];
    let ranks = (0..size).zip(hosts.iter().cycle());
    Some(ranks.filter(|&(_, &host)| host == mine).map(|(rank, _)| Process(rank)).collect())
}

struct Parser<'a> {
    rest: &'a str,
    /// No list grows past this, whatever counts the text holds.
    size: usize,
}

impl Parser<'_> {
    fn items(&mut self, depth: u32) -> Option<Vec<usize>> {
        const DEEPEST: u32 = 16;
        let mut hosts = Vec::new();
        loop {
            let room = self.size - hosts.len();
            if self.eat("(") {
                let first = self.number_after("")?;
                let (count, each) = (self.number_after(",")?, self.number_after(",")?);
                self.eat(")").then_some(())?;
                let block = (first..first.checked_add(count.min(room))?)
                    .flat_map(|host| repeat_n(host, each));
                hosts.extend(block.take(room));
            } else if depth < DEEPEST && self.eat("[") {
                let inner = self.items(depth + 1)?;
                let total = inner.len().saturating_mul(self.number_after("]x")?);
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
            let expected = expected.iter().copied().map(Process).collect();
            assert_eq!(neighbours(text, Process(me), size), Some(expected), "{text}");
        }
    }

    #[test]
    fn an_unknown_or_empty_mapping_is_refused() {
        for text in ["", "(vector,)", "(vector,(0,1))", "(vector,(0,0,4))", "(vector,0)x"] {
            assert_eq!(neighbours(text, Process(0), 2), None, "{text}");
        }
    }

    proptest! {
        #[test]
        fn any_counts_give_a_sorted_answer_that_holds_the_asker(
            text in r"\(vector(,(\([0-9]{1,20},[0-9]{1,20},[0-9]{1,20}\)|\[[0-9]\]x[0-9]{1,20})){1,4}\)",
            me in 0..50u32,
        ) {
            if let Some(found) = neighbours(&text, Process(me), 50) {
                prop_assert!(found.is_sorted() && found.contains(&Process(me)));
            }
        }
    }
}
