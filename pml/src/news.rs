//! What the library itself is to act on: losses, and notes from its own kind in other processes.
//!
//! A note is outside matching and flow control, so it reaches a peer whatever that has posted.

use base::{Error, Process};
use btl::Transport;

use crate::Pml;

/// It fits any transport's frame.
const PIECE_BYTES: usize = 1000;
/// Room for every rank of the largest job, twice.
const NOTE_MAX_BYTES: usize = 16 << 20;

#[derive(Debug, PartialEq, Eq)]
pub enum News {
    /// Once for each peer, after its last note.
    Lost(Process, Error),
    Note(Process, Vec<u8>),
}

impl Pml {
    #[inline(always)]
    pub fn has_news(&self) -> bool {
        !self.news.is_empty()
    }

    pub fn next_news(&mut self) -> Option<News> {
        self.news.pop_front()
    }

    /// Notes to one peer keep their order. An empty one, or one to a lost peer, is dropped.
    pub fn send_note(&mut self, net: &mut impl Transport, to: Process, note: &[u8]) {
        if self.loss(to).is_none() {
            let pieces = note.chunks(PIECE_BYTES).zip(1..);
            let pieces = pieces.map(|(piece, nth)| (nth * PIECE_BYTES >= note.len(), piece.into()));
            self.peers.backlog(to).notes.extend(pieces);
            self.push(net);
        }
    }

    /// Whether anything waits for room in a transport.
    pub fn has_backlog(&self) -> bool {
        self.peers.any_backlog()
    }

    pub fn has_unsent_notes(&self) -> bool {
        let mut backlogged = self.peers.listed.iter().filter_map(|&peer| self.peers.get(peer));
        backlogged.any(|peer| !peer.notes.is_empty())
    }

    /// `None` if the note grows too long.
    pub(crate) fn hear(&mut self, from: Process, piece: &[u8], last: bool) -> Option<()> {
        let note = &mut self.peers.entry(from).hearing;
        (note.len() + piece.len() <= NOTE_MAX_BYTES).then_some(())?;
        note.extend(piece);
        self.news.extend(last.then(|| News::Note(from, std::mem::take(note))));
        Some(())
    }
}
