//! Messages that wait for a receive.

use std::collections::VecDeque;

use base::Slab;
use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

use super::SCAN;
use super::tally::Tally;
use crate::{Context, Envelope, Pattern};

/// Neighbours in a circular list, where the oldest follows the newest.
#[derive(Clone, Copy)]
struct Link {
    older: u32,
    newer: u32,
}

/// An indexed message is in one list for each of the patterns that match it.
struct Node<T> {
    envelope: Envelope,
    message: T,
    links: [Link; Pattern::FORMS],
}

enum Place {
    Recent(usize),
    Indexed(u32),
}

pub struct UnexpectedQueue<T> {
    recent: VecDeque<(Envelope, T)>,
    nodes: Slab<Node<T>>,
    oldest: HashMap<Pattern, u32>,
    contexts: Tally,
    count: usize,
}

impl<T> Default for UnexpectedQueue<T> {
    fn default() -> Self {
        Self {
            recent: VecDeque::new(),
            nodes: Slab::new(),
            oldest: HashMap::new(),
            contexts: Tally::default(),
            count: 0,
        }
    }
}

impl<T> UnexpectedQueue<T> {
    /// False does not promise one.
    #[inline(always)]
    pub fn has_none_in(&self, context: Context) -> bool {
        self.count == 0 || {
            std::hint::cold_path();
            self.contexts.lacks(context)
        }
    }

    #[inline]
    pub fn push(&mut self, envelope: Envelope, message: T) {
        self.contexts.add(envelope.context);
        self.count += 1;
        self.recent.push_back((envelope, message));
    }

    /// The oldest message that matches.
    pub fn peek(&mut self, pattern: &Pattern) -> Option<(&Envelope, &T)> {
        Some(match self.find(pattern)? {
            Place::Recent(at) => (&self.recent[at].0, &self.recent[at].1),
            Place::Indexed(key) => (&self.nodes[key].envelope, &self.nodes[key].message),
        })
    }

    /// Removes the oldest message that matches.
    #[inline]
    pub fn take(&mut self, pattern: &Pattern) -> Option<(Envelope, T)> {
        let place = self.find(pattern)?;
        self.note_removal(pattern.context());
        match place {
            Place::Recent(0) => self.recent.pop_front(),
            Place::Recent(at) => self.recent.remove(at),
            Place::Indexed(key) => Some(self.unlink(key)),
        }
    }

    /// Removes the newest message with this envelope that `is_it` picks.
    pub fn withdraw(&mut self, envelope: &Envelope, is_it: impl Fn(&T) -> bool) -> Option<T> {
        self.index_recent();
        let oldest = *self.oldest.get(&Pattern(*envelope))?;
        let older = |key: u32| self.nodes[key].links[0].older;
        let mut keys =
            std::iter::successors(Some(older(oldest)), |&key| (key != oldest).then(|| older(key)));
        let key = keys.find(|&key| is_it(&self.nodes[key].message))?;
        self.note_removal(envelope.context);
        Some(self.unlink(key).1)
    }

    #[inline(always)]
    fn note_removal(&mut self, context: Context) {
        self.contexts.remove(context);
        self.count -= 1;
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// Every message, in no particular order.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Envelope, &mut T)> {
        let indexed = self.nodes.values_mut().map(|node| (&node.envelope, &mut node.message));
        indexed.chain(self.recent.iter_mut().map(|(envelope, message)| (&*envelope, message)))
    }

    #[inline]
    fn find(&mut self, pattern: &Pattern) -> Option<Place> {
        if let Some(&key) = self.oldest.get(pattern) {
            return Some(Place::Indexed(key));
        }
        if let Some(at) = self.recent.iter().take(SCAN).position(|(each, _)| pattern.matches(each))
        {
            return Some(Place::Recent(at));
        }
        if self.recent.len() <= SCAN {
            return None;
        }
        self.index_recent();
        self.oldest.get(pattern).copied().map(Place::Indexed)
    }

    #[inline(never)]
    fn index_recent(&mut self) {
        for (envelope, message) in self.recent.drain(..) {
            let links = [Link { older: 0, newer: 0 }; Pattern::FORMS];
            let key = self.nodes.insert(Node { envelope, message, links });
            for form in 0..Pattern::FORMS {
                let oldest = *self.oldest.entry(Pattern::of_form(form, &envelope)).or_insert(key);
                let newest = if oldest == key { key } else { self.nodes[oldest].links[form].older };
                self.nodes[key].links[form] = Link { older: newest, newer: oldest };
                self.nodes[newest].links[form].newer = key;
                self.nodes[oldest].links[form].older = key;
            }
        }
    }

    #[inline(never)]
    fn unlink(&mut self, key: u32) -> (Envelope, T) {
        let node = self.nodes.remove(key);
        for (form, Link { older, newer }) in node.links.into_iter().enumerate() {
            let Entry::Occupied(mut oldest) =
                self.oldest.entry(Pattern::of_form(form, &node.envelope))
            else {
                unreachable!("an indexed message is in no list");
            };
            if newer == key {
                oldest.remove();
                continue;
            }
            if *oldest.get() == key {
                oldest.insert(newer);
            }
            self.nodes[older].links[form].newer = newer;
            self.nodes[newer].links[form].older = older;
        }
        (node.envelope, node.message)
    }
}
