//! Reading and writing, in every form.
//!
//! A rank whose arguments to a collective access are bad takes part with no data, so that the
//! others' accesses complete.

use std::ops::Range;

use base::{Error, Result, error, fail};
use datatype::Buffer;
use mpi_core::collective::{allgather, share_outcome};
use mpi_core::engine::Patience;
use mpi_core::request::{self, Consume, Request};
use mpi_core::{Object, Status};

use crate::exchange::Exchange;
use crate::hints::Switch;
use crate::operation::{Awaited, Operation};
use crate::pointer::KEEPER;
use crate::staged::Staged;
use crate::storage::Manner;
use crate::transfer::Transfer;
use crate::view::check_offset;
use crate::{Direction, File, Items, View, two_phase};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In etypes.
    Offset(i64),
    Individual,
    Shared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Company {
    Alone,
    /// At the shared pointer, that is in the order of the ranks.
    Together,
}

pub struct Access {
    pub direction: Direction,
    pub place: Place,
    pub company: Company,
    /// Or what is wrong with the call's arguments.
    pub items: Result<Items>,
}

impl File {
    pub fn access(&self, access: Access) -> Result<Status> {
        let (operation, accepted) = self.launch(access);
        accepted.and(operation.finish())
    }

    /// An access that needs no other rank is over when this returns, and the request has its
    /// outcome. A collective one goes on within the rank's later calls.
    pub fn start(file: &Object<Self>, access: Access) -> Result<Request> {
        let (operation, accepted) = file.launch(access);
        let request = operation.submit(file.share())?;
        if accepted.is_err() {
            request.free().map_err(|failure| failure.0.0)?;
        }
        accepted.map(|()| request)
    }

    /// Begins a split collective access.
    pub fn begin(file: &Object<Self>, mut access: Access) -> Result<()> {
        if file.state.lock().split.is_some() {
            access.items = Err(error!(Io, "another split collective access has not ended"));
        }
        let split = (access.direction, Self::start(file, access)?);
        file.state.lock().split = Some(split);
        Ok(())
    }

    /// For the split collective access that has just begun.
    pub fn escort_split(&self, escort: Box<dyn request::Escort>) -> Result<()> {
        let Some((direction, request)) = self.state.lock().split else { return Ok(()) };
        let request = request.escorted(escort)?;
        self.state.lock().split = Some((direction, request));
        Ok(())
    }

    pub fn end(&self, direction: Direction) -> Result<Status> {
        let Some((_, request)) = self.state.lock().split.take_if(|split| split.0 == direction)
        else {
            fail!(Io, "no split collective access of this kind has begun");
        };
        let completion = request::one(request, Patience::Wait, Consume::Yes)?.expect("it waited");
        completion.failure.map_or(Ok(completion.status), |failure| Err(failure.0.0))
    }

    /// If the access is not accepted, the operation moves none of this rank's data.
    fn launch(
        &self,
        Access { direction, place, company, items }: Access,
    ) -> (Operation, Result<()>) {
        let view = self.view();
        let staged = items.and_then(|items| self.stage(&view, direction, place, items));
        let len = staged.as_ref().map(|(_, data)| data.len()).map_err(Error::clone);
        let (staged, data, stream, accepted) =
            match (self.claim(&view, place, company, len), staged) {
                (Ok(stream), Ok((staged, data))) => (Some(staged), data, stream, Ok(())),
                (Err(error), _) | (_, Err(error)) => (None, Buffer::empty(), 0..0, Err(error)),
            };

        let (mut state, awaited) = (self.state.lock(), Awaited::on(self.comm.clone()));
        let (tuning, atomic) = (state.tuning, state.atomic);
        // An aggregator would write a rank's data in several steps, which is not atomic. Ordered
        // accesses never interleave.
        let may_aggregate = company == Company::Together
            && place != Place::Shared
            && self.comm.size() > 1
            && !atomic
            && tuning.two_phase(direction) != Switch::Disable;
        let team = may_aggregate.then(|| {
            state.collective_accesses += 1;
            let exchange =
                Exchange::new(self.comm.clone(), state.collective_accesses, awaited.clone());
            (exchange, self.aggregators.clone())
        });
        drop(state);

        let manner = Manner { atomic, sieving: tuning.sieving(direction) };
        let transfer =
            Transfer { direction, storage: self.storage.clone(), manner, view, stream, data };
        let work = async move {
            let moved = match team {
                Some((exchange, order)) => {
                    two_phase::run(exchange, transfer, &order, tuning).await?
                }
                None => transfer.alone()?,
            };
            staged.map_or(Ok(0), |staged| staged.finish(moved))
        };
        (Operation::start(awaited, work), accepted)
    }

    /// Checks an access, and returns its data as it is stored.
    fn stage(
        &self,
        view: &View,
        direction: Direction,
        place: Place,
        items: Items,
    ) -> Result<(Staged, Buffer)> {
        self.mode.check_allows(direction)?;
        if place != Place::Shared {
            self.mode.check_not_sequential()?;
        }
        let mut staged = Staged::new(items, &view.representation, direction)?;
        // SAFETY: `launch` finishes it only when the transfer is over.
        let data = unsafe { staged.buffer() };
        if !data.len().is_multiple_of(view.etype_bytes) {
            fail!(Type, "{} bytes are not whole etypes of {} bytes", data.len(), view.etype_bytes);
        }
        match direction {
            _ if data.is_empty() || !view.tiling.is_empty() => Ok((staged, data)),
            Direction::Read => Ok((staged, Buffer::empty())),
            Direction::Write => {
                fail!(Type, "the filetype is empty, so {} bytes have no place", data.len())
            }
        }
    }

    /// Finds the place of `len` bytes in the stream, and moves the pointer past them.
    fn claim(
        &self,
        view: &View,
        place: Place,
        company: Company,
        len: Result<usize>,
    ) -> Result<Range<usize>> {
        let etypes = len.clone().map(|len| len / view.etype_bytes);
        let stream = |offset| view.tiling.stream(offset, view.etype_bytes, len.clone()?);
        match (place, company) {
            (Place::Offset(offset), _) => stream(check_offset(offset)?),
            (Place::Individual, _) => {
                let position = &mut self.state.lock().position;
                let stream = stream(*position)?;
                *position += etypes?;
                Ok(stream)
            }
            (Place::Shared, Company::Alone) => stream(self.shared.advance(etypes?)?),
            (Place::Shared, Company::Together) => {
                let all = allgather(&self.comm, &[etypes.unwrap_or(0) as i64])?;
                let sum = |some: &[i64]| {
                    some.iter().fold(0, |sum: usize, &each| sum.saturating_add(each as usize))
                };
                let advance = || Ok(vec![self.shared.advance(sum(&all))? as i64]);
                let start = share_outcome(&self.comm, KEEPER, advance)?[0] as usize;
                stream(start.saturating_add(sum(&all[..self.comm.rank().index()])))
            }
        }
    }
}
