//! Partitioned point-to-point.
//!
//! The n-th send and the n-th receive that two ranks set up with one tag derive the same private
//! context, so they pair with no handshake. Each partition leaves as it becomes ready, as a message
//! tagged with its number. The receiver places it by that tag and its length, so the two sides may
//! cut the buffer differently. In place of a source, which the context implies, a message gives the
//! number of messages in the round, so a round ends even if the two sides' sizes differ.

use std::any::Any;

use base::{Class, Error, Process, Rank, Result, error, fail};
use datatype::Buffer;
use pml::{Context, Envelope, Mode, Pattern, RequestId, Tag};

use crate::comm::Plane;
use crate::engine::{self, Link};
use crate::errhandler::{Blame, Failure};
use crate::request::{Life, Request, Step, Task};
use crate::{Comm, Communicator, Peer, Shared, Status, p2p};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Send,
    Receive,
}

struct Channel {
    side: Side,
    comm: Shared<Communicator>,
    /// `None` for `MPI_PROC_NULL`.
    peer: Option<(Rank, Process, Context)>,
    tag: Tag,
    buffer: Buffer,
    partition_bytes: usize,
    /// For each partition, whether it is ready or how many of its bytes have arrived.
    progress: Vec<usize>,
    /// Partitions not yet ready, or messages not yet matched: one, until the first says how many.
    outstanding: usize,
    /// The bytes matched in this round, once any message is.
    matched: Option<usize>,
    /// Each with the offset and length of its data.
    in_flight: Vec<(RequestId, usize, usize)>,
    /// That of this round.
    error: Option<Error>,
}

/// `buffer` covers all the partitions.
pub fn init(
    comm: &Comm,
    side: Side,
    buffer: Buffer,
    partitions: usize,
    peer: Peer,
    tag: Option<i32>,
) -> Result<Request> {
    let tag = p2p::check_tag(tag)?;
    let rank = (peer != Peer::Null).then(|| comm.check_peer(peer, Class::Rank)).transpose()?;
    let peer = rank.map(|rank| {
        let ends = if side == Side::Send { [comm.rank(), rank] } else { [rank, comm.rank()] };
        let key = [u64::MAX - 1, ends[0].0.into(), ends[1].0.into(), tag.0.into()];
        // The two sides count apart, since one process may be both.
        let id = comm.next_in_lane(key, side as u64);
        (rank, comm.peers().process(rank), id.plane(Plane::PointToPoint))
    });
    let channel = Channel {
        side,
        comm: comm.share(),
        peer,
        tag,
        partition_bytes: buffer.len().checked_div(partitions).unwrap_or(0),
        buffer,
        progress: vec![0; partitions],
        outstanding: 0,
        matched: None,
        in_flight: Vec::new(),
        error: None,
    };
    engine::lock().submit(channel, Life::Persistent)
}

impl Channel {
    fn check_partition(&self, partition: i64) -> Result<usize> {
        let count = self.progress.len();
        let valid = usize::try_from(partition).ok().filter(|&partition| partition < count);
        valid.ok_or_else(|| error!(Arg, "partition {partition} is not among the request's {count}"))
    }

    fn mark_ready(&mut self, link: &mut Link, partition: i64) -> Result<()> {
        let partition = self.check_partition(partition)?;
        link.check_in_force(&self.comm)?;
        if std::mem::replace(&mut self.progress[partition], 1) != 0 {
            fail!(Arg, "partition {partition} is ready already");
        }
        self.outstanding -= 1;
        if self.partition_bytes != 0 || self.outstanding == 0 {
            self.send(link, partition);
        }
        Ok(())
    }

    fn send(&mut self, link: &mut Link, partition: usize) {
        let Some((_, to, context)) = self.peer else { return };
        let messages = if self.partition_bytes == 0 { 1 } else { self.progress.len() };
        let envelope =
            Envelope { context, source: Rank(messages as u32), tag: Tag(partition as u32) };
        let data = self.buffer.slice(partition * self.partition_bytes, self.partition_bytes);
        let pending = link.pml.send(&mut link.net, to, envelope, data, Mode::Standard);
        self.in_flight.extend(pending.map(|id| (id, 0, 0)));
    }

    /// Stops at the end of this round, since the sender may have begun the next.
    fn match_arrivals(&mut self, link: &mut Link) {
        let Some((_, from, context)) = self.peer else { return };
        while self.outstanding != 0 {
            let Some((message, status)) = link.pml.claim(Pattern::new(context, None, None)) else {
                if let Some(cause) = link.pml.loss(from) {
                    (self.outstanding, self.error) = (0, Some(cause.clone()));
                }
                return;
            };
            let offset = (status.envelope.tag.0 as usize * status.len).min(self.buffer.len());
            let len = status.len.min(self.buffer.len() - offset);
            let id =
                link.pml.receive_claimed(&mut link.net, message, self.buffer.slice(offset, len));
            self.in_flight.push((id, offset, len));
            if self.matched.is_none() {
                self.outstanding = status.envelope.source.0 as usize;
            }
            self.outstanding -= 1;
            *self.matched.get_or_insert(0) += len;
        }
    }

    fn note_arrival(&mut self, mut offset: usize, len: usize) {
        let end = offset + len;
        while offset < end {
            let partition = offset / self.partition_bytes;
            let next = end.min((partition + 1) * self.partition_bytes);
            self.progress[partition] += next - offset;
            offset = next;
        }
    }
}

impl Task for Channel {
    fn start(&mut self, link: &mut Link) -> Result<()> {
        self.progress.fill(0);
        (self.matched, self.error) = (None, None);
        self.outstanding = match self.side {
            Side::Send => self.progress.len(),
            Side::Receive => self.peer.map_or(0, |_| 1),
        };
        if self.side == Side::Send && self.progress.is_empty() {
            self.send(link, 0);
        }
        Ok(())
    }

    fn advance(&mut self, link: &mut Link) -> Step {
        if let Err(cause) = link.check_in_force(&self.comm) {
            self.in_flight
                .iter()
                .for_each(|each| link.pml.interrupt(&mut link.net, each.0, cause.clone()));
            (self.outstanding, self.error) = (0, Some(cause));
        } else if self.side == Side::Receive {
            self.match_arrivals(link);
        }
        for at in (0..self.in_flight.len()).rev() {
            if let Some(status) = link.pml.take(self.in_flight[at].0) {
                let (_, offset, len) = self.in_flight.swap_remove(at);
                self.note_arrival(
                    offset,
                    if status.error.as_ref().is_some_and(Error::is_consequence) { 0 } else { len },
                );
                self.error = self.error.take().or(status.error);
            }
        }
        if self.outstanding != 0 || !self.in_flight.is_empty() {
            return Step::Pending;
        }
        let status = self.peer.map_or(Status::NO_PEER, |(rank, ..)| Status {
            source: Peer::Rank(rank.0 as i32),
            tag: Some(self.tag.0 as i32),
            bytes: self.matched.unwrap_or(self.buffer.len()),
            cancelled: false,
        });
        Step::Done(status, self.error.clone())
    }

    fn blame(&self) -> Option<Blame> {
        Some(self.comm.blame())
    }
}

fn channel(task: Option<&mut dyn Task>, side: Side) -> Result<&mut Channel> {
    let channel = task.and_then(|task| (task as &mut dyn Any).downcast_mut::<Channel>());
    let noun = if side == Side::Send { "send" } else { "receive" };
    channel
        .filter(|channel| channel.side == side)
        .ok_or_else(|| error!(Request, "the request is not a partitioned {noun}"))
}

/// `MPI_Pready` and its forms.
pub fn mark_ready(
    request: Request,
    mut partitions: impl Iterator<Item = i64>,
) -> Result<(), Failure> {
    let mut engine = engine::lock();
    let running = engine.is_running(request)?;
    let engine::Engine { tasks, link, .. } = &mut *engine;
    let channel = channel(tasks.task(request), Side::Send)?;
    let marked = match running {
        true => partitions.try_for_each(|partition| channel.mark_ready(link, partition)),
        false => link.check_in_force(&channel.comm).and(Err(error!(
            Request,
            "the partitioned send is not started, or all of it is ready"
        ))),
    };
    marked.map_err(|error| Failure::new(error, channel.blame()))
}

/// `MPI_Parrived`.
pub fn has_arrived(request: Request, partition: i64) -> Result<bool, Failure> {
    let arrived = |engine: &mut engine::Engine| -> Result<bool, Failure> {
        let running = engine.is_running(request)?;
        let channel = channel(engine.tasks.task(request), Side::Receive)?;
        let partition = channel
            .check_partition(partition)
            .map_err(|error| Failure::new(error, channel.blame()))?;
        let is_whole =
            channel.partition_bytes != 0 && channel.progress[partition] == channel.partition_bytes;
        match channel.error.clone().filter(Error::is_consequence) {
            Some(cause) if !is_whole => Err(Failure::new(cause, channel.blame())),
            _ => Ok(!running || is_whole),
        }
    };
    let answer = engine::lock()
        .test_for(|engine| Some(arrived(engine)).filter(|answer| !matches!(answer, Ok(false))));
    answer.unwrap_or(Ok(false))
}
