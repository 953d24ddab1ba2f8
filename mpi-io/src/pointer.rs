//! The shared file pointer.
//!
//! It is a word in rank 0's memory. The others add to it by message, which rank 0's engine answers,
//! on the service thread if the program is computing.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use base::{Rank, Result};
use mpi_core::engine::Patience;
use mpi_core::engine::{self, Link};
use mpi_core::request::{self, Consume, Life, Request, Step, Task};
use mpi_core::{Communicator, Status};

use crate::message::{Line, Message, Topic, decode, encode};
use crate::tiling::LIMIT;

pub const KEEPER: Rank = Rank(0);

/// Returns the old value.
fn add(word: &AtomicUsize, etypes: usize) -> usize {
    let (Ok(old) | Err(old)) =
        word.fetch_update(Relaxed, Relaxed, |old| Some(old.saturating_add(etypes).min(LIMIT)));
    old
}

pub struct SharedPointer {
    comm: Arc<Communicator>,
    /// It means something only on the keeper.
    word: Arc<AtomicUsize>,
    server: Option<Request>,
}

impl SharedPointer {
    pub fn new(comm: Arc<Communicator>, position: usize) -> Result<Self> {
        let word = Arc::new(AtomicUsize::new(position));
        let serve = || {
            let server = Server {
                comm: comm.clone(),
                word: word.clone(),
                question: None,
                answers: Vec::new(),
                closing: false,
            };
            engine::lock().submit(server, Life::Once)
        };
        let server = (comm.rank() == KEEPER && comm.size() > 1).then(serve).transpose()?;
        Ok(Self { comm, word, server })
    }

    /// Moves it on, and returns where it was.
    pub fn advance(&self, etypes: usize) -> Result<usize> {
        if self.comm.rank() == KEEPER {
            return Ok(add(&self.word, etypes));
        }
        // Both are posted in one holding of the engine, so each thread gets its own answer.
        let mut engine = engine::lock();
        let messages = [
            Line(&self.comm, 0, Topic::Question).send(&mut engine.link, KEEPER, encode(&[etypes])),
            Line(&self.comm, 0, Topic::Answer).receive(
                &mut engine.link,
                Some(KEEPER),
                size_of::<usize>(),
            ),
        ];
        let [sent, received] = messages.map(|mut message| {
            let Some(id) = message.id else { return Ok(Vec::new()) };
            let status = engine.wait_for(|engine| engine.link.pml.take(id));
            let bytes = message.completed(&status);
            status.error.map_or(Ok(bytes), Err)
        });
        sent.and(received).map(|answer| decode::<1>(&answer)[0])
    }

    /// For the keeper, while the others wait in a collective call. Returns where it was.
    pub fn replace(&self, position: usize) -> usize {
        self.word.swap(position, Relaxed)
    }

    /// Once no member will ask again.
    pub fn close(&self) -> Result<()> {
        let Some(server) = self.server else { return Ok(()) };
        server.cancel().map_err(|failure| failure.0.0)?;
        request::one(server, Patience::Wait, Consume::Yes).map(drop)
    }
}

/// Its posted receive keeps the service thread listening.
struct Server {
    comm: Arc<Communicator>,
    word: Arc<AtomicUsize>,
    question: Option<Message>,
    answers: Vec<Message>,
    closing: bool,
}

/// The status and the bytes of a message that has just been found complete.
fn take(message: &mut Message, link: &mut Link) -> Option<(pml::Status, Vec<u8>)> {
    let status = link.pml.take(message.id?)?;
    let bytes = message.completed(&status);
    Some((status, bytes))
}

impl Task for Server {
    fn advance(&mut self, link: &mut Link) -> Step {
        self.answers.retain_mut(|answer| answer.id.is_some() && take(answer, link).is_none());
        loop {
            if self.question.is_none() && !self.closing {
                let line = Line(&self.comm, 0, Topic::Question);
                self.question = Some(line.receive(link, None, size_of::<usize>()));
            }
            let Some((status, bytes)) = self.question.as_mut().and_then(|each| take(each, link))
            else {
                break;
            };
            self.question = None;
            if status.error.is_none() && !status.cancelled {
                let old = add(&self.word, decode::<1>(&bytes)[0]);
                let line = Line(&self.comm, 0, Topic::Answer);
                self.answers.push(line.send(link, status.envelope.source, encode(&[old])));
                btl::Transport::flush(&mut link.net);
            }
        }
        let is_idle = self.question.is_none() && self.answers.iter().all(|each| each.id.is_none());
        if is_idle { Step::Done(Status::EMPTY, None) } else { Step::Pending }
    }

    fn cancel(&mut self, link: &mut Link) -> Result<()> {
        self.closing = true;
        self.question
            .iter()
            .filter_map(|each| each.id)
            .for_each(|id| link.pml.cancel(&mut link.net, id));
        Ok(())
    }
}
