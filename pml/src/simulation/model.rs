//! Matching as the standard words it: two lists a process, searched from the front.
//!
//! The model takes from the network only *when* an envelope arrives. *Which* message that must
//! be, it knows from the order of the sends.

use std::collections::VecDeque;

/// A context, a source and a tag. In a receive, `None` is a wildcard.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub context: u64,
    pub source: Option<usize>,
    pub tag: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Open,
    Matched,
    Cancelled,
}

#[derive(Clone, Copy, Debug)]
pub struct Message {
    pub context: u64,
    pub source: usize,
    pub target: usize,
    pub tag: u32,
    pub len: usize,
    pub fate: Fate,
    /// Whether its data came with its envelope.
    pub eager: bool,
    /// Whether the receiver fetched its data to relieve the sender.
    pub fetched: bool,
}

impl Wanted {
    fn takes(&self, message: &Message) -> bool {
        self.context == message.context
            && self.source.is_none_or(|source| source == message.source)
            && self.tag.is_none_or(|tag| tag == message.tag)
    }
}

/// Messages and receives are named by their positions in `messages` and `matches`.
#[derive(Default)]
pub struct Model {
    pub messages: Vec<Message>,
    /// The message that each receive got.
    pub matches: Vec<Option<usize>>,
    pub in_flight: VecDeque<usize>,
    pub unexpected: Vec<usize>,
    /// The process, the receive and what it wants.
    pub posted: Vec<(usize, usize, Wanted)>,
}

impl Model {
    pub fn send(&mut self, message: Message) -> usize {
        self.messages.push(message);
        self.in_flight.push_back(self.messages.len() - 1);
        self.messages.len() - 1
    }

    pub fn arrive(&mut self, source: usize, target: usize, eager: bool) -> usize {
        let on_link =
            |&id: &usize| (self.messages[id].source, self.messages[id].target) == (source, target);
        let at = self.in_flight.iter().position(on_link).expect("an envelope that was sent");
        let id = self.in_flight.remove(at).unwrap();
        let message = &mut self.messages[id];
        message.eager = eager;
        match self.posted.iter().position(|(me, _, wanted)| *me == target && wanted.takes(message))
        {
            Some(at) => {
                message.fate = Fate::Matched;
                self.matches[self.posted.remove(at).1] = Some(id);
            }
            None => self.unexpected.push(id),
        }
        id
    }

    pub fn probe(&self, me: usize, wanted: Wanted) -> Option<usize> {
        self.unexpected
            .iter()
            .copied()
            .find(|&id| self.messages[id].target == me && wanted.takes(&self.messages[id]))
    }

    pub fn receive(&mut self, me: usize, wanted: Wanted) -> usize {
        let found = self.probe(me, wanted);
        match found {
            Some(id) => self.settle(id, Fate::Matched),
            None => self.posted.push((me, self.matches.len(), wanted)),
        }
        self.matches.push(found);
        self.matches.len() - 1
    }

    /// Ends a message's wait, if it is still waiting.
    pub fn settle(&mut self, id: usize, fate: Fate) {
        if self.messages[id].fate == Fate::Open {
            self.messages[id].fate = fate;
            self.in_flight.retain(|&each| each != id);
            self.unexpected.retain(|&each| each != id);
        }
    }

    pub fn withdraw(&mut self, receive: usize) {
        self.posted.retain(|(_, each, _)| *each != receive);
    }
}
