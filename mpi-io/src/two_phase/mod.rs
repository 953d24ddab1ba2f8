//! Collective access in two phases, for ranks whose pieces interleave.
//!
//! The ranks learn each other's spans, and all make the same `plan`: the file is cut into windows,
//! which the aggregators take in turn, one each in a round. In a round a rank sends a heading to
//! each aggregator whose window meets its span. If it has bytes there, their `pattern` follows, and
//! the bytes themselves if it writes. The `aggregator` answers with a verdict, and then with the
//! bytes if it reads. A view ascends, so a rank's bytes in a window are one range of its data.

mod aggregator;
mod coverage;
mod pattern;
mod plan;

use std::ops::Range;

use base::{Class, Error, Rank, Result};

use self::aggregator::Aggregator;
use self::plan::{Plan, Summary};
use crate::Direction;
use crate::exchange::Exchange;
use crate::hints::Tuning;
use crate::message::{Message, Topic, encode};
use crate::transfer::Transfer;

/// A verdict is empty for success, or else a class and as much of the message as fits.
const VERDICT_BYTES: usize = 512;

fn verdict(outcome: &Result<usize>) -> Vec<u8> {
    let Err(error) = outcome else { return Vec::new() };
    [error.class() as u8].into_iter().chain(error.message().bytes()).take(VERDICT_BYTES).collect()
}

fn error_in(verdict: &[u8]) -> Option<Error> {
    let (&class, message) = verdict.split_first()?;
    Some(Error::new(Class::ALL[usize::from(class)], String::from_utf8_lossy(message)))
}

/// Returns how many of this rank's bytes were moved. `order` is that of the aggregators.
pub async fn run(
    mut exchange: Exchange,
    transfer: Transfer,
    order: &[Rank],
    tuning: Tuning,
) -> Result<usize> {
    let (tiling, stream) = (&transfer.view.tiling, &transfer.stream);
    let own =
        Summary { span: tiling.span(stream), bytes: stream.len(), ascends: tiling.ascends(stream) };
    let all = exchange.allgather(own.to_words()).await?;
    let all: Vec<Summary> = all.into_iter().map(Summary::from_words).collect();
    let Some(plan) = Plan::new(&all, &tuning, transfer.direction) else { return transfer.alone() };

    let (order, me) = (&order[..tuning.aggregators], exchange.comm.rank());
    let seat = order.iter().position(|&rank| rank == me);
    let (mut aggregator, mut moved) = (Aggregator::new(&transfer), 0);
    for round in 0..plan.rounds() {
        exchange.breach().map_or(Ok(()), Err)?;
        let windows =
            order.iter().enumerate().map(|(seat, &rank)| (rank, plan.window(round, seat)));
        let questions: Vec<Question> = windows
            .filter(|(_, window)| own.meets(window))
            .map(|(rank, window)| Question::ask(&exchange, &transfer, rank, &window))
            .collect();
        if let Some(window) = seat.map(|seat| plan.window(round, seat)) {
            let clients = all.iter().zip(0..).filter(|(theirs, _)| theirs.meets(&window));
            let clients = clients.map(|(_, rank)| Rank(rank)).collect();
            aggregator.serve(&mut exchange, window, clients).await;
        }
        for question in questions {
            moved += question.finish(&mut exchange).await;
        }
    }
    exchange.error.map_or(Ok(moved), Err)
}

/// What a rank has in flight with one aggregator.
struct Question {
    sends: Vec<Message>,
    verdict: Option<Message>,
    incoming: Option<Message>,
    len: usize,
}

impl Question {
    fn ask(exchange: &Exchange, transfer: &Transfer, to: Rank, window: &Range<usize>) -> Self {
        let (tiling, stream) = (&transfer.view.tiling, &transfer.stream);
        let part = tiling.first_from(window.start, stream)..tiling.first_from(window.end, stream);
        let pattern = pattern::encode(
            tiling.pieces(&part).map(|piece| (piece.in_file - window.start, piece.len)),
        );
        let (len, writes) = (part.len(), transfer.direction == Direction::Write);
        let data = transfer.data.slice(part.start - stream.start, len);

        let heading = encode(&[pattern.len(), len]);
        let mut sends =
            vec![exchange.post(Topic::Question, |line, link| line.send(link, to, heading))];
        if len == 0 {
            return Self { sends, verdict: None, incoming: None, len };
        }
        let verdict = Some(
            exchange.post(Topic::Answer, |line, link| line.receive(link, Some(to), VERDICT_BYTES)),
        );
        sends.push(exchange.post(Topic::Pattern, |line, link| line.send(link, to, pattern)));
        let incoming = exchange.post(Topic::Data, |line, link| {
            sends.extend(writes.then(|| line.send_from(link, to, data.clone())));
            (!writes).then(|| line.receive_into(link, Some(to), data))
        });
        Self { sends, verdict, incoming, len }
    }

    /// Returns how many bytes were moved, unless it leaves an error in the exchange.
    async fn finish(self, exchange: &mut Exchange) -> usize {
        exchange.finish_all(self.sends).await;
        if let Some(verdict) = self.verdict {
            let error = error_in(&exchange.finish(verdict).await.1);
            exchange.note(error);
        }
        match self.incoming {
            Some(incoming) => exchange.finish(incoming).await.0,
            None => self.len,
        }
    }
}
