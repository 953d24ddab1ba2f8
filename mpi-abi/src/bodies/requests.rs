//! Completing, starting and cancelling requests.

use mpi_core::Status;
use mpi_core::engine::Patience::{self, Test, Wait};
use mpi_core::request::{self, Batch, Completion, Consume, Epilogue};

use super::prelude::*;
use crate::codes;

type Outcome<T = ()> = Result<T, Failure>;
type Cells<'a> = &'a [Cell<Handle<Request>>];

/// The program's handles, which a call may use up or only look at.
trait Handles: Copy {
    const CONSUME: Consume;

    fn count(self) -> usize;

    fn at(self, index: usize) -> Handle<Request>;

    fn clear(self, _index: usize) {}
}

impl Handles for Cells<'_> {
    const CONSUME: Consume = Consume::Yes;

    #[inline(always)]
    fn count(self) -> usize {
        self.len()
    }

    #[inline(always)]
    fn at(self, index: usize) -> Handle<Request> {
        self[index].get()
    }

    #[inline(always)]
    fn clear(self, index: usize) {
        self[index].set(Handle::null());
    }
}

impl Handles for &[Handle<Request>] {
    const CONSUME: Consume = Consume::No;

    fn count(self) -> usize {
        self.len()
    }

    fn at(self, index: usize) -> Handle<Request> {
        self[index]
    }
}

/// An array of requests, and where what becomes of them is written.
struct Arrays<'a, H> {
    handles: H,
    /// Empty if the call reports none.
    indices: &'a [Cell<c_int>],
    statuses: StatusOut,
    /// Whether the statuses are an array. The standard promises their error fields only on failure,
    /// but MPICH and Open MPI always set them, and programs read them.
    has_array: bool,
    /// Each with its position among the statuses.
    failures: Vec<(usize, Failure)>,
}

impl<H: Handles> Batch for Arrays<'_, H> {
    #[inline(always)]
    fn size(&self) -> usize {
        self.handles.count()
    }

    #[inline(always)]
    fn get(&self, index: usize) -> Result<Option<Request>> {
        self.handles.at(index).request()
    }

    #[inline(always)]
    fn get_if_valid(&self, index: usize) -> Option<Request> {
        self.handles.at(index).if_valid()
    }

    #[inline(always)]
    fn is(&self, index: usize, request: Request) -> bool {
        self.handles.at(index).is(request)
    }

    #[inline(always)]
    fn complete_all_empty(&mut self) {
        let (handles, statuses) = (self.handles, self.statuses);
        (0..handles.count()).for_each(|index| handles.clear(index));
        statuses.fill_empty(handles.count());
    }

    #[inline(always)]
    fn complete_plain(&mut self, index: usize, status: Status) {
        self.handles.clear(index);
        self.statuses.set_at(index, status);
        self.statuses.set_error_at(index, MPI_SUCCESS);
    }

    #[inline(always)]
    fn complete(&mut self, index: usize, nth: usize, completion: Completion) {
        if completion.freed {
            self.handles.clear(index);
        }
        if self.has_array || !completion.freed && completion.status == Status::EMPTY {
            self.statuses.set_error_at(nth, MPI_SUCCESS);
        }
        self.indices.get(nth).inspect(|place| place.set(index as c_int));
        self.statuses.set_at(nth, completion.status);
        if let Some(failure) = completion.failure {
            self.failures.push((nth, failure));
        }
    }
}

impl<'a, H: Handles> Arrays<'a, H> {
    #[inline(always)]
    fn new(handles: H, indices: &'a [Cell<c_int>], statuses: StatusOut) -> Self {
        Self { handles, indices, statuses, has_array: true, failures: Vec::new() }
    }

    /// Whether a request that was reported on has yet to complete.
    #[inline(always)]
    fn is_held_up(&self) -> bool {
        self.failures.iter().any(|(_, failure)| failure.is_pending())
    }

    #[inline(always)]
    fn finish(self) -> Outcome {
        if self.failures.is_empty() { Ok(()) } else { Err(in_status(self.statuses, self.failures)) }
    }
}

#[cold]
fn in_status(statuses: StatusOut, mut failures: Vec<(usize, Failure)>) -> Failure {
    for (nth, Failure(failure)) in &failures {
        statuses.set_error_at(*nth, codes::code_for(&failure.0, failure.0.to_string()));
    }
    let cause = failures.iter().position(|(_, Failure(each))| each.0.class() != Class::Pending);
    let (nth, Failure(first)) = failures.swap_remove(cause.unwrap_or(0));
    Failure::new(first.0.context(format_args!("status {nth}")).reclassed(Class::InStatus), first.1)
}

/// A test if there is a `flag`, and otherwise a wait. It calls `clear` if the request is gone.
#[inline(always)]
fn one(
    handle: Handle<Request>,
    flag: Option<Out<c_int>>,
    status: StatusOut,
    consume: Consume,
    clear: impl FnOnce(),
) -> Outcome {
    let patience = if flag.is_some() { Test } else { Wait };
    let completion = match handle.request()? {
        Some(request) => request::one(request, patience, consume)?,
        None => Some(Completion::EMPTY),
    };
    flag.inspect(|flag| flag.set(completion.as_ref().is_some_and(Completion::is_final).into()));
    let Some(completion) = completion else { return Ok(()) };
    if completion.freed {
        clear();
    } else if completion.status == Status::EMPTY {
        status.set_error_at(0, MPI_SUCCESS);
    }
    status.set(completion.status);
    completion.failure.map_or(Ok(()), Err)
}

#[inline(always)]
pub fn wait(request: NewRequest, status: StatusOut) -> Outcome {
    one(request.get(), None, status, Consume::Yes, || request.set(Handle::null()))
}

#[inline(always)]
pub fn test(request: NewRequest, flag: Out<c_int>, status: StatusOut) -> Outcome {
    one(request.get(), Some(flag), status, Consume::Yes, || request.set(Handle::null()))
}

pub fn request_get_status(
    request: Handle<Request>,
    flag: Out<c_int>,
    status: StatusOut,
) -> Outcome {
    one(request, Some(flag), status, Consume::No, || {})
}

#[inline(always)]
fn all<H: Handles>(handles: H, flag: Option<Out<c_int>>, statuses: *mut CStatus) -> Outcome {
    let mut arrays = Arrays::new(handles, &[], StatusOut::array(statuses, handles.count())?);
    let done = request::all(&mut arrays, if flag.is_some() { Test } else { Wait }, H::CONSUME)?;
    flag.inspect(|flag| flag.set((done && !arrays.is_held_up()).into()));
    arrays.finish()
}

#[inline(always)]
pub fn waitall(requests: Cells, statuses: *mut CStatus) -> Outcome {
    all(requests, None, statuses)
}

pub fn testall(requests: Cells, flag: Out<c_int>, statuses: *mut CStatus) -> Outcome {
    all(requests, Some(flag), statuses)
}

pub fn request_get_status_all(
    requests: &[Handle<Request>],
    flag: Out<c_int>,
    statuses: *mut CStatus,
) -> Outcome {
    all(requests, Some(flag), statuses)
}

fn any<H: Handles>(
    handles: H,
    index: Out<c_int>,
    flag: Option<Out<c_int>>,
    status: StatusOut,
) -> Outcome {
    let found = [Cell::new(MPI_UNDEFINED)];
    let mut arrays = Arrays { has_array: false, ..Arrays::new(handles, &found, status) };
    let done = request::any(&mut arrays, if flag.is_some() { Test } else { Wait }, H::CONSUME)?;
    index.set(found[0].get());
    flag.inspect(|flag| flag.set((done != Some(0) && !arrays.is_held_up()).into()));
    if done.is_none() {
        status.set(Status::EMPTY);
        status.set_error_at(0, MPI_SUCCESS);
    }
    arrays.failures.pop().map_or(Ok(()), |(_, failure)| Err(failure))
}

pub fn waitany(requests: Cells, index: Out<c_int>, status: StatusOut) -> Outcome {
    any(requests, index, None, status)
}

pub fn testany(requests: Cells, index: Out<c_int>, flag: Out<c_int>, status: StatusOut) -> Outcome {
    any(requests, index, Some(flag), status)
}

pub fn request_get_status_any(
    requests: &[Handle<Request>],
    index: Out<c_int>,
    flag: Out<c_int>,
    status: StatusOut,
) -> Outcome {
    any(requests, index, Some(flag), status)
}

fn some<H: Handles>(
    handles: H,
    count: Out<c_int>,
    indices: &[Cell<c_int>],
    statuses: *mut CStatus,
    patience: Patience,
) -> Outcome {
    let mut arrays = Arrays::new(handles, indices, StatusOut::array(statuses, handles.count())?);
    let done = request::some(&mut arrays, patience, H::CONSUME)?;
    count.give_or_undefined(done)?;
    arrays.finish()
}

pub fn waitsome(
    requests: Cells,
    count: Out<c_int>,
    indices: &[Cell<c_int>],
    statuses: *mut CStatus,
) -> Outcome {
    some(requests, count, indices, statuses, Wait)
}

pub fn testsome(
    requests: Cells,
    count: Out<c_int>,
    indices: &[Cell<c_int>],
    statuses: *mut CStatus,
) -> Outcome {
    some(requests, count, indices, statuses, Test)
}

pub fn request_get_status_some(
    requests: &[Handle<Request>],
    count: Out<c_int>,
    indices: &[Cell<c_int>],
    statuses: *mut CStatus,
) -> Outcome {
    some(requests, count, indices, statuses, Test)
}

pub fn start(request: NewRequest) -> Outcome {
    request.get().live()?.start()
}

pub fn startall(requests: Cells) -> Outcome {
    requests.iter().try_for_each(|request| request.get().live()?.start())
}

pub fn cancel(request: NewRequest) -> Outcome {
    request.get().live()?.cancel()
}

pub fn request_free(request: NewRequest) -> Outcome {
    request.get().live()?.free()?;
    Ok(request.give(Handle::null())?)
}

struct Generalized {
    query: QueryFunction,
    free: FreeFunction,
    cancel: CancelFunction,
    state: usize,
}

impl Epilogue for Generalized {
    fn query(&self) -> (Status, Result<()>) {
        let mut status = CStatus::default();
        write_status(&mut status, Status::EMPTY);
        let code = self.query.map_or(MPI_SUCCESS, |query| query(self.state, &mut status));
        (read_status(&status), outcome("the query function", code))
    }

    fn free(&self) -> Result<()> {
        self.free.map_or(Ok(()), |free| outcome("the free function", free(self.state)))
    }

    fn cancel(&self, complete: bool) -> Result<()> {
        self.cancel.map_or(Ok(()), |cancel| {
            outcome("the cancel function", cancel(self.state, complete.into()))
        })
    }
}

pub fn grequest_start(
    query: QueryFunction,
    free: FreeFunction,
    cancel: CancelFunction,
    state: usize,
    request: NewRequest,
) -> Result<()> {
    request.give(request::start_generalized(Generalized { query, free, cancel, state }))
}

pub fn grequest_complete(request: Request) -> Result<()> {
    request.complete_generalized()
}
