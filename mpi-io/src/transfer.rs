//! One rank's part of an access, with everything about it decided.

use std::ops::Range;
use std::sync::Arc;

use base::Result;
use datatype::Buffer;

use crate::storage::{Manner, Storage};
use crate::{Direction, View};

pub struct Transfer {
    pub direction: Direction,
    pub storage: Arc<Storage>,
    pub manner: Manner,
    /// As it was when the access began.
    pub view: Arc<View>,
    pub stream: Range<usize>,
    /// As it is stored.
    pub data: Buffer,
}

impl Transfer {
    /// Moves the data with no other rank's help, and returns how many bytes that was.
    pub fn alone(&self) -> Result<usize> {
        let Self { storage, stream, data, .. } = self;
        let (span, pieces) = (self.view.tiling.span(stream), self.view.tiling.pieces(stream));
        match self.direction {
            Direction::Read => storage.read(&span, pieces, data, self.manner),
            Direction::Write => {
                storage.write(&span, pieces, data, self.manner).map(|()| stream.len())
            }
        }
    }
}
