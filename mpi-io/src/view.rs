//! What a rank sees of a file.

use base::{Result, fail};
use datatype::{Basic, Datatype};
use mpi_core::types::Type;
use mpi_core::{Object, Shared};

use crate::Representation;
use crate::tiling::{Tiling, check_order};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Displacement {
    Bytes(i64),
    /// `MPI_DISPLACEMENT_CURRENT`
    Current,
}

pub struct View {
    pub etype: Shared<Type>,
    pub filetype: Shared<Type>,
    pub representation: Representation,
    /// In the file. Offsets and pointers count in these.
    pub(crate) etype_bytes: usize,
    pub(crate) tiling: Tiling,
}

impl View {
    /// The view that a file is opened with.
    pub(crate) fn of_bytes() -> Result<Self> {
        let byte = Type::basic(Basic::Byte);
        Self::new(byte, byte, Representation::Native, true, |each| Ok(each.map.clone()))
    }

    /// A view with no displacement. `in_file` lays a type out in the representation.
    pub fn new(
        etype: &Object<Type>,
        filetype: &Object<Type>,
        representation: Representation,
        is_writable: bool,
        in_file: impl Fn(&Object<Type>) -> Result<Datatype>,
    ) -> Result<Self> {
        let committed = |each: &Object<Type>| each.bytes(1).and_then(|_| in_file(each));
        let (unit, tile) = (committed(etype)?, committed(filetype)?);
        check_order("etype", &unit, !is_writable)?;
        if unit.size() == 0 || !tile.size().is_multiple_of(unit.size()) {
            fail!(Type, "the filetype ({tile:?}) is not made of whole etypes ({unit:?})");
        }
        Ok(Self {
            etype: etype.share(),
            filetype: filetype.share(),
            representation,
            etype_bytes: unit.size(),
            tiling: Tiling::new(0, tile, !is_writable)?,
        })
    }

    pub fn displacement(&self) -> usize {
        self.tiling.displacement
    }

    /// Where in the file the etype at `offset` starts.
    pub fn byte_offset(&self, offset: i64) -> Result<usize> {
        let len = usize::from(!self.tiling.is_empty());
        let stream = self.tiling.stream(check_offset(offset)?, self.etype_bytes, len)?;
        Ok(self.tiling.locate(stream.start))
    }

    /// The offset of the first etype that starts at or after the end of the file.
    pub(crate) fn end_of(&self, file_bytes: usize) -> usize {
        self.tiling.length_in(file_bytes).div_ceil(self.etype_bytes)
    }
}

pub(crate) fn check_offset(offset: i64) -> Result<usize> {
    offset.try_into().or_else(|_| fail!(Arg, "the offset {offset} is negative"))
}
