//! An aggregator's side of a round.
//!
//! It holds one window, and about as many bytes again of messages, however the ranks overlap. An
//! error of the file goes to every rank that has bytes in the window, and to no other.

use std::ops::Range;
use std::sync::Arc;

use base::{Rank, Result};
use datatype::Buffer;

use super::coverage::Coverage;
use super::{pattern, verdict};
use crate::Direction;
use crate::exchange::Exchange;
use crate::message::{Message, Topic, decode};
use crate::storage::{Manner, Storage};
use crate::tiling::Piece;
use crate::transfer::Transfer;

pub struct Aggregator {
    direction: Direction,
    storage: Arc<Storage>,
    manner: Manner,
    /// The window's.
    bytes: Vec<u8>,
}

/// A rank that has bytes in the window, with the lengths of its messages.
struct Client {
    rank: Rank,
    pattern: usize,
    data: usize,
}

impl Aggregator {
    pub fn new(own: &Transfer) -> Self {
        Self {
            direction: own.direction,
            storage: own.storage.clone(),
            manner: own.manner,
            bytes: Vec::new(),
        }
    }

    /// `ranks` are those that send a heading.
    pub async fn serve(&mut self, exchange: &mut Exchange, window: Range<usize>, ranks: Vec<Rank>) {
        let headings: Vec<Message> = exchange.post(Topic::Question, |line, link| {
            ranks
                .iter()
                .map(|&rank| line.receive(link, Some(rank), size_of::<[usize; 2]>()))
                .collect()
        });
        let mut clients = Vec::new();
        for (rank, heading) in ranks.into_iter().zip(headings) {
            let [pattern, data] = decode(&exchange.finish(heading).await.1);
            clients.extend((data > 0).then_some(Client { rank, pattern, data }));
        }
        if clients.is_empty() {
            return;
        }
        self.bytes.resize(window.len(), 0);
        match self.direction {
            Direction::Read => self.read(exchange, window, &clients).await,
            Direction::Write => self.write(exchange, window, &clients).await,
        }
    }

    async fn read(&mut self, exchange: &mut Exchange, window: Range<usize>, clients: &[Client]) {
        let whole = Piece { in_file: window.start, in_data: 0, len: window.len() };
        let outcome = self.with_buffer(|storage, buffer, manner| {
            storage.read(&window, [whole].into_iter(), buffer, manner)
        });
        let found = &self.bytes[..*outcome.as_ref().unwrap_or(&0)];
        for batch in batches(clients, window.len()) {
            let patterns: Vec<Message> = exchange.post(Topic::Pattern, |line, link| {
                batch.iter().map(|each| line.receive(link, Some(each.rank), each.pattern)).collect()
            });
            let mut sends = Vec::new();
            for (client, pattern) in batch.iter().zip(patterns) {
                let (pattern, mut data) =
                    (exchange.finish(pattern).await.1, Vec::with_capacity(client.data));
                pattern::for_each(&pattern, |run| {
                    data.extend_from_slice(
                        &found[run.start.min(found.len())..run.end.min(found.len())],
                    );
                });
                let verdict = verdict(&exchange.breach().map_or(outcome.clone(), Err));
                sends.extend([(Topic::Answer, verdict), (Topic::Data, data)].map(
                    |(topic, bytes)| {
                        exchange.post(topic, |line, link| line.send(link, client.rank, bytes))
                    },
                ));
            }
            exchange.finish_all(sends).await;
        }
    }

    async fn write(&mut self, exchange: &mut Exchange, window: Range<usize>, clients: &[Client]) {
        let mut coverage = Coverage::new(window.len());
        for batch in batches(clients, window.len()) {
            let both = |each: &Client| {
                [(Topic::Pattern, each.pattern), (Topic::Data, each.data)].map(|(topic, len)| {
                    exchange.post(topic, |line, link| line.receive(link, Some(each.rank), len))
                })
            };
            for [pattern, data] in Vec::from_iter(batch.iter().map(both)) {
                let (pattern, data) =
                    (exchange.finish(pattern).await.1, exchange.finish(data).await.1);
                let mut rest = &*data;
                pattern::for_each(&pattern, |run| {
                    // There is none if its sender has died.
                    if let Some(bytes) = rest.split_off(..run.len()) {
                        self.bytes[run.clone()].copy_from_slice(bytes);
                        coverage.add(run);
                    }
                });
            }
        }
        let pieces = coverage.runs().map(|run| Piece {
            in_file: window.start + run.start,
            in_data: run.start,
            len: run.len(),
        });
        let outcome = self.with_buffer(|storage, buffer, manner| {
            storage.write(&window, pieces, buffer, manner).map(|()| 0)
        });
        // Some client's bytes may be missing.
        let outcome = exchange.breach().map_or(outcome, Err);
        let sends = exchange.post(Topic::Answer, |line, link| {
            clients.iter().map(|each| line.send(link, each.rank, verdict(&outcome))).collect()
        });
        exchange.finish_all(sends).await;
    }

    fn with_buffer(
        &mut self,
        access: impl FnOnce(&Storage, &Buffer, Manner) -> Result<usize>,
    ) -> Result<usize> {
        // SAFETY: the bytes are borrowed for as long as the buffer is.
        let buffer = unsafe { Buffer::contiguous(self.bytes.as_mut_ptr(), self.bytes.len()) };
        access(&self.storage, &buffer, self.manner)
    }
}

/// Cuts the list into parts that stop growing once their messages have `bytes`.
fn batches(mut clients: &[Client], bytes: usize) -> impl Iterator<Item = &[Client]> {
    std::iter::from_fn(move || {
        let mut held = 0;
        let has_room = |each: &&Client| {
            held += each.pattern + each.data;
            held - (each.pattern + each.data) < bytes
        };
        clients
            .split_off(..clients.iter().take_while(has_room).count())
            .filter(|batch| !batch.is_empty())
    })
}
