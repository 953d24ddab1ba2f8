//! Where an operation's bytes lie at its target, a command's share at a time.

use base::{Rank, Result};
use datatype::{Datatype, Run};

use super::Ticket;
use super::wire::{self, PIECE_BYTES, Stride};

/// Some of the packed bytes of `count` items in a member's part of a window.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub rank: Rank,
    /// Of the items, in bytes from the start of the part.
    pub offset: isize,
    pub count: usize,
    pub datatype: &'a Datatype,
    pub skip: usize,
    pub len: usize,
}

impl Place<'_> {
    pub(super) fn as_block(&self) -> Option<Stride> {
        let first = self.offset.wrapping_add(self.datatype.true_lb());
        let block = Stride::block(first.wrapping_add_unsigned(self.skip), self.len);
        self.datatype.is_contiguous(self.count).then_some(block)
    }

    /// Calls `send` with the area, the packed offset and the length of each command's share, and
    /// returns its last result.
    pub(super) fn in_pieces(
        &self,
        element_bytes: usize,
        mut send: impl FnMut(&[Stride], usize, usize) -> Result<Option<Ticket>>,
    ) -> Result<Option<Ticket>> {
        if let Some(block) = self.as_block().filter(|block| block.len <= PIECE_BYTES) {
            return send(&[block], 0, self.len);
        }
        let (mut at, mut area, mut ticket) = (0, Vec::new(), None);
        while at < self.len {
            let runs = self.datatype.runs(self.count, self.skip + at);
            let runs = runs.map(|run| Run { offset: run.offset.wrapping_add(self.offset), ..run });
            let most = (PIECE_BYTES - PIECE_BYTES % element_bytes).min(self.len - at);
            let len = wire::cut(runs, most, element_bytes, &mut area);
            ticket = send(&area, at, len)?;
            at += len;
        }
        Ok(ticket)
    }
}
