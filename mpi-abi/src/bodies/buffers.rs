//! The buffers of buffered sends.

use mpi_core::buffered::{self, Allowance, Place};
use mpi_core::engine::Patience;
use mpi_core::request::{self, Consume};

use super::prelude::*;

const AUTOMATIC: usize = named("MPI_BUFFER_AUTOMATIC") as usize;

pub fn attach(place: Place, buffer: Address, size: impl Int) -> Result<()> {
    let address = buffer.pointer().addr();
    if address == AUTOMATIC {
        return buffered::attach(place, Allowance::Unlimited);
    }
    let bytes = non_negative(size, "size", Class::Arg)?;
    if address == 0 && bytes != 0 {
        fail!(Buffer, "the buffer of {bytes} bytes is NULL");
    }
    buffered::attach(place, Allowance::Buffer { address, bytes })
}

pub fn detach(place: Place, buffer: Out<usize>, size: Out<impl Int>) -> Result<()> {
    let (address, bytes) = match buffered::detach(place) {
        Some(Allowance::Buffer { address, bytes }) => (address, bytes),
        Some(Allowance::Unlimited) => (AUTOMATIC, 0),
        None => (0, 0),
    };
    buffer.set(address);
    size.give_or_undefined(Some(bytes))
}

pub fn flush(place: Place) -> Result<()> {
    request::one(buffered::start_flush(place)?, Patience::Wait, Consume::Yes).map(drop)
}

pub fn buffer_attach(buffer: Address, size: impl Int) -> Result<()> {
    attach(Place::Process, buffer, size)
}

pub fn buffer_detach(buffer: Out<usize>, size: Out<impl Int>) -> Result<()> {
    detach(Place::Process, buffer, size)
}

pub fn buffer_flush() -> Result<()> {
    flush(Place::Process)
}

pub fn buffer_iflush(request: NewRequest) -> Result<()> {
    request.give(buffered::start_flush(Place::Process)?)
}

pub fn comm_attach_buffer(comm: &Comm, buffer: Address, size: impl Int) -> Result<()> {
    attach(Place::Comm(comm), buffer, size)
}

pub fn comm_detach_buffer(comm: &Comm, buffer: Out<usize>, size: Out<impl Int>) -> Result<()> {
    detach(Place::Comm(comm), buffer, size)
}

pub fn comm_flush_buffer(comm: &Comm) -> Result<()> {
    flush(Place::Comm(comm))
}

pub fn comm_iflush_buffer(comm: &Comm, request: NewRequest) -> Result<()> {
    request.give(buffered::start_flush(Place::Comm(comm))?)
}
