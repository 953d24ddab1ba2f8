//! Receives that wait for a message.

use std::collections::VecDeque;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry as Slot;

use super::SCAN;
use crate::{Envelope, Pattern, RequestId};

/// A receive's place in the order of posting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Clone, Copy)]
struct Entry {
    ticket: Ticket,
    request: RequestId,
}

/// The receives with one pattern. Most patterns have one, which then needs no allocation.
struct Bucket {
    oldest: Entry,
    rest: VecDeque<Entry>,
}

#[derive(Default)]
pub struct PostedQueue {
    recent: VecDeque<(Pattern, Entry)>,
    index: HashMap<Pattern, Bucket>,
    /// How many patterns of each form the index has, so that absent forms cost no look-up.
    patterns_of_form: [usize; Pattern::FORMS],
    last: Ticket,
}

impl PostedQueue {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.index.is_empty()
    }

    /// Whether a push would not allocate.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.recent.len() != self.recent.capacity()
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, request: RequestId) -> Ticket {
        self.last.0 += 1;
        self.recent.push_back((pattern, Entry { ticket: self.last, request }));
        self.last
    }

    /// Removes the oldest receive that matches.
    #[inline(always)]
    pub fn take(&mut self, envelope: &Envelope) -> Option<RequestId> {
        if self.index.is_empty() && self.recent.front()?.0.matches(envelope) {
            return self.recent.pop_front().map(|(_, entry)| entry.request);
        }
        self.search(*envelope)
    }

    #[inline(never)]
    fn search(&mut self, envelope: Envelope) -> Option<RequestId> {
        if let Some(found) = self.take_indexed(&envelope) {
            return Some(found);
        }
        if let Some(at) =
            self.recent.iter().take(SCAN).position(|(each, _)| each.matches(&envelope))
        {
            return self.recent.remove(at).map(|(_, entry)| entry.request);
        }
        if self.recent.len() <= SCAN {
            return None;
        }
        for (pattern, entry) in self.recent.drain(..) {
            match self.index.entry(pattern) {
                Slot::Occupied(bucket) => bucket.into_mut().rest.push_back(entry),
                Slot::Vacant(slot) => {
                    slot.insert(Bucket { oldest: entry, rest: VecDeque::new() });
                    self.patterns_of_form[pattern.form()] += 1;
                }
            }
        }
        self.take_indexed(&envelope)
    }

    fn take_indexed(&mut self, envelope: &Envelope) -> Option<RequestId> {
        let (pattern, oldest) = (0..Pattern::FORMS)
            .filter(|&form| self.patterns_of_form[form] != 0)
            .map(|form| Pattern::of_form(form, envelope))
            .filter_map(|pattern| Some((pattern, self.index.get(&pattern)?.oldest)))
            .min_by_key(|(_, oldest)| oldest.ticket)?;
        self.remove_indexed(&pattern, oldest.ticket);
        Some(oldest.request)
    }

    pub fn count(&self) -> usize {
        self.recent.len() + self.index.values().map(|bucket| 1 + bucket.rest.len()).sum::<usize>()
    }

    /// Removes a receive that is known to be here.
    pub fn withdraw(&mut self, pattern: &Pattern, ticket: Ticket) {
        match self.recent.binary_search_by_key(&ticket, |(_, entry)| entry.ticket) {
            Ok(at) => drop(self.recent.remove(at)),
            Err(_) => self.remove_indexed(pattern, ticket),
        }
    }

    fn remove_indexed(&mut self, pattern: &Pattern, ticket: Ticket) {
        let Slot::Occupied(mut slot) = self.index.entry(*pattern) else {
            unreachable!("a posted receive is in neither the queue nor the index");
        };
        let bucket = slot.get_mut();
        if bucket.oldest.ticket != ticket {
            bucket.rest.remove(bucket.rest.partition_point(|entry| entry.ticket < ticket));
        } else if let Some(next) = bucket.rest.pop_front() {
            bucket.oldest = next;
        } else {
            slot.remove();
            self.patterns_of_form[pattern.form()] -= 1;
        }
    }
}
