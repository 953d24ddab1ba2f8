//! Receives that wait for a message.

use std::collections::VecDeque;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry as Slot;

use super::SCAN;
use super::ring::Ring;
use super::tally::Tally;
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

/// So many receives are looked over for a run, of which perhaps few have their messages.
const LONGEST_RUN: usize = 64;

#[derive(Default)]
pub struct PostedQueue {
    recent: Ring<(Pattern, Entry)>,
    index: HashMap<Pattern, Bucket>,
    /// How many patterns of each form the index has, so that absent forms cost no look-up.
    patterns_of_form: [usize; Pattern::FORMS],
    /// Of the patterns in the index.
    contexts: Tally,
    searches: u8,
}

impl PostedQueue {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.recent.is_empty() && self.index.is_empty()
    }

    /// Whether a push would not allocate.
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.recent.has_room()
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, request: RequestId) -> Ticket {
        if !self.has_room() {
            self.recent.grow((pattern, Entry { ticket: Ticket(0), request }));
        }
        self.push_into_room(pattern, request)
    }

    #[inline(always)]
    pub fn next_ticket(&self) -> Ticket {
        Ticket(self.recent.added() as u64)
    }

    #[inline(always)]
    pub fn push_into_room(&mut self, pattern: Pattern, request: RequestId) -> Ticket {
        let ticket = self.next_ticket();
        self.recent.push((pattern, Entry { ticket, request }));
        ticket
    }

    /// Removes the oldest receive that matches.
    #[inline(always)]
    pub fn take(&mut self, envelope: &Envelope) -> Option<RequestId> {
        self.take_oldest_if(envelope, |_| true).or_else(|| self.search(*envelope))
    }

    /// The same, if that is the first in the queue and `agrees`.
    #[inline(always)]
    pub fn take_oldest_if(
        &mut self,
        envelope: &Envelope,
        agrees: impl FnOnce(RequestId) -> bool,
    ) -> Option<RequestId> {
        let &(pattern, Entry { request, .. }) = self.recent.front()?;
        let is_oldest = self.index.is_empty() || {
            std::hint::cold_path();
            self.contexts.lacks(envelope.context)
        };
        (is_oldest && pattern.matches(envelope) && agrees(request)).then_some(())?;
        self.recent.remove(0);
        Some(request)
    }

    /// The first few receives, by their places in the queue. None has an older rival in the index.
    #[inline(always)]
    pub fn oldest<'a>(&'a self, most: usize) -> impl Fn(usize) -> Option<(&'a Pattern, RequestId)> {
        let run = self.recent.front_run();
        let mut run = &run[..run.len().min(most)];
        if !self.index.is_empty() {
            std::hint::cold_path();
            let is_free = |(pattern, _): &&(Pattern, _)| self.contexts.lacks(pattern.context());
            run = &run[..run.iter().take(LONGEST_RUN).take_while(is_free).count()];
        }
        |place| run.get(place).map(|(pattern, entry)| (pattern, entry.request))
    }

    /// Removes so many of the [`oldest`](Self::oldest).
    #[inline(always)]
    pub fn remove_oldest(&mut self, count: usize) {
        self.recent.remove_front(count);
    }

    #[inline(never)]
    fn search(&mut self, envelope: Envelope) -> Option<RequestId> {
        if let Some(found) = self.take_indexed(&envelope) {
            return Some(found);
        }
        // Receives that stand for long on other communicators are to leave the front.
        self.searches = self.searches.wrapping_add(1);
        if self.recent.len() > SCAN || self.searches == 0 {
            self.index_while(|pattern| pattern.context() != envelope.context);
        }
        self.take_recent(|pattern, _| pattern.matches(&envelope)).or_else(|| {
            (self.recent.len() > SCAN).then(|| self.index_while(|_| true))?;
            self.take_indexed(&envelope)
        })
    }

    /// It looks only at the first few.
    fn take_recent(&mut self, is_it: impl Fn(&Pattern, Ticket) -> bool) -> Option<RequestId> {
        let (at, &(_, Entry { request, .. })) = (self.recent.iter().take(SCAN).enumerate())
            .find(|(_, (pattern, entry))| is_it(pattern, entry.ticket))?;
        self.recent.remove(at);
        Some(request)
    }

    fn index_while(&mut self, is_to_move: impl Fn(&Pattern) -> bool) {
        while let Some(&(pattern, entry)) = self.recent.front().filter(|first| is_to_move(&first.0))
        {
            self.recent.remove(0);
            match self.index.entry(pattern) {
                Slot::Occupied(bucket) => bucket.into_mut().rest.push_back(entry),
                Slot::Vacant(slot) => {
                    slot.insert(Bucket { oldest: entry, rest: VecDeque::new() });
                    self.patterns_of_form[pattern.form()] += 1;
                    self.contexts.add(pattern.context());
                }
            }
        }
    }

    fn take_indexed(&mut self, envelope: &Envelope) -> Option<RequestId> {
        (!self.contexts.lacks(envelope.context)).then_some(())?;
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
        if self.take_recent(|_, each| each == ticket).is_none() {
            self.index_while(|_| true);
            self.remove_indexed(pattern, ticket);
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
            self.contexts.remove(pattern.context());
        }
    }
}

#[cfg(test)]
mod tests {
    use base::Rank;

    use super::*;
    use crate::{Context, Tag};

    #[test]
    fn a_standing_receive_soon_stops_slowing_other_communicators() {
        let envelope =
            |context| Envelope { context: Context(context), source: Rank(0), tag: Tag(0) };
        let (mut queue, standing, busy) = (PostedQueue::default(), envelope(4), envelope(8));
        queue.push(Pattern(standing), RequestId(0));
        for id in (1..300).map(RequestId) {
            queue.push(Pattern(busy), id);
            assert_eq!(queue.take(&busy), Some(id));
        }
        queue.push(Pattern(busy), RequestId(1));
        queue.push(Pattern(standing), RequestId(2));
        assert_eq!(queue.take_oldest_if(&busy, |_| true), Some(RequestId(1)));
        assert_eq!([(); 2].map(|()| queue.take(&standing)), [0, 2].map(|id| Some(RequestId(id))));
    }
}
