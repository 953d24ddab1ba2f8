//! The file object, and the calls on it that move no data.
//!
//! A collective call takes its arguments as a `Result`. Whatever is wrong on one member, the call
//! fails on all of them with that member's error.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, LazyLock};

use base::{Class, Error, Rank, Result, error, fail};
use mpi_core::collective::{allgather_outcomes, share_outcome};
use mpi_core::errhandler::{Errhandler, Handled, RETURN, Slot};
use mpi_core::request::Request;
use mpi_core::{Communicator, Group, Hints, Kind, Object, own_table};
use parking_lot::Mutex;

use crate::hints::{self, Tuning};
use crate::pointer::{KEEPER, SharedPointer};
use crate::storage::{self, Storage};
use crate::tiling::LIMIT;
use crate::{Direction, Displacement, Mode, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whence {
    Start,
    Current,
    End,
}

pub struct File {
    /// The file's own, so that its collectives and messages meet nobody else's.
    pub(crate) comm: Arc<Communicator>,
    pub(crate) storage: Arc<Storage>,
    pub(crate) mode: Mode,
    /// The ranks in the order in which they are made aggregators.
    pub(crate) aggregators: Arc<[Rank]>,
    pub(crate) shared: SharedPointer,
    pub(crate) state: Mutex<State>,
    name: String,
    errhandler: Slot,
}

/// Neither the engine nor the file system is waited for while it is locked.
pub(crate) struct State {
    pub view: Arc<View>,
    /// The individual pointer, in etypes.
    pub position: usize,
    pub atomic: bool,
    pub tuning: Tuning,
    pub collective_accesses: usize,
    /// The split collective that has begun.
    pub split: Option<(Direction, Request)>,
}

impl Kind for File {
    const NOUN: &str = "file";
    const CLASS: Class = Class::File;
    own_table!(File);
}

impl Handled for File {
    fn errhandler(&self) -> &Slot {
        &self.errhandler
    }

    fn null_errhandler() -> Option<&'static Slot> {
        Some(&DEFAULT_ERRHANDLER)
    }
}

static DEFAULT_ERRHANDLER: LazyLock<Slot> =
    LazyLock::new(|| Slot::with(Object::<Errhandler>::predefined(RETURN)));

fn digest(value: impl Hash) -> i64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value) as i64
}

/// Waits for every member, and gives each its own outcome if all have succeeded and are alike in
/// `key`, which is that of `what`.
fn agree<T>(comm: &Communicator, own: Result<T>, what: &str, key: impl Fn(&T) -> i64) -> Result<T> {
    let keys = allgather_outcomes(comm, own.as_ref().map(|own| [key(own)]).map_err(Error::clone))?;
    match keys.iter().position(|theirs| *theirs != keys[0]) {
        Some(rank) => fail!(NotSame, "ranks 0 and {rank} differ in {what}"),
        None => own,
    }
}

/// The same where nothing has to be alike.
fn meet<T>(comm: &Communicator, own: Result<T>) -> Result<T> {
    agree(comm, own, "nothing", |_| 0)
}

/// The first rank of each host, then the second of each, and so on; and the number of hosts.
fn spread(hosts: &[[i64; 1]]) -> (Arc<[Rank]>, usize) {
    let mut seen = HashMap::new();
    let mut place = |host| *seen.entry(host).and_modify(|count| *count += 1).or_insert(0);
    let mut ranks: Vec<_> =
        hosts.iter().zip(0..).map(|(host, rank)| (place(host), Rank(rank))).collect();
    ranks.sort_unstable();
    (ranks.into_iter().map(|(_, rank)| rank).collect(), seen.len())
}

impl File {
    pub fn open(comm: &Communicator, arguments: Result<(&[u8], Mode, Hints)>) -> Result<Self> {
        comm.check_intra()?;
        let comm = Arc::new(comm.twin());
        let checked = arguments.and_then(|arguments| arguments.1.check().map(|()| arguments));
        let (name, mode, hints) = agree(&comm, checked, "the access mode", |own| digest(own.1))?;

        // Rank 0 goes first, so that the file is created once.
        let mut first = None;
        let start = share_outcome(&comm, Rank(0), || {
            let storage = first.insert(Storage::open(name, mode, hints::permissions(&hints))?);
            Ok(vec![if mode.append { storage.size()? as i64 } else { 0 }])
        })?[0] as usize;
        let storage =
            first.map_or_else(|| Storage::open(name, Mode { create: false, ..mode }, 0), Ok);
        let host = storage.as_ref().map(|_| [digest(base::hostname())]).map_err(Error::clone);
        let (aggregators, hosts) = spread(&allgather_outcomes(&comm, host)?);

        let state = State {
            view: Arc::new(View::of_bytes()?),
            position: start,
            atomic: false,
            tuning: tune(&comm, Tuning::new(hosts), &hints)?,
            collective_accesses: 0,
            split: None,
        };
        Ok(Self {
            storage: Arc::new(storage?),
            mode,
            aggregators,
            state: Mutex::new(state),
            name: String::from_utf8_lossy(name).into_owned(),
            errhandler: DEFAULT_ERRHANDLER.inherit(),
            shared: SharedPointer::new(comm.clone(), start)?,
            comm,
        })
    }

    /// The file is closed even if this fails.
    pub fn close(&self) -> Result<()> {
        let unended = self.state.lock().split.map(|(direction, _)| direction);
        let ended = unended.map_or(Ok(()), |direction| {
            self.end(direction)?;
            fail!(Io, "a split collective access had begun and not ended")
        });
        let synced = if self.mode.delete_on_close { Ok(()) } else { self.storage.sync() };
        let met = meet(&self.comm, ended.and(synced)).and(self.shared.close());
        if !self.mode.delete_on_close {
            return met;
        }
        let delete =
            || storage::delete(self.storage.path.as_os_str().as_bytes()).map(|()| Vec::new());
        met.and(share_outcome(&self.comm, Rank(0), delete).map(drop))
    }

    pub fn sync(&self) -> Result<()> {
        meet(&self.comm, self.storage.sync())
    }

    pub fn group(&self) -> &Group {
        self.comm.group()
    }

    pub fn mode(&self) -> Mode {
        self.mode
    }

    pub fn size(&self) -> Result<usize> {
        self.storage.size()
    }

    pub fn resize(&self, size: i64) -> Result<()> {
        self.change_size(size, Storage::resize)
    }

    pub fn preallocate(&self, size: i64) -> Result<()> {
        self.change_size(size, Storage::preallocate)
    }

    fn change_size(&self, size: i64, change: fn(&Storage, usize) -> Result<()>) -> Result<()> {
        let allowed =
            self.mode.check_allows(Direction::Write).and(self.mode.check_not_sequential());
        let own = allowed.and_then(|()| {
            usize::try_from(size).or_else(|_| fail!(Arg, "the size {size} is negative"))
        });
        let bytes = agree(&self.comm, own, "the size", |_| size)?;
        share_outcome(&self.comm, Rank(0), || change(&self.storage, bytes).map(|()| Vec::new()))
            .map(drop)
    }

    pub fn hints(&self) -> Hints {
        /// What fits an info value in every ABI.
        const LONGEST_VALUE: usize = 255;
        let mut hints = self.state.lock().tuning.hints();
        if self.name.len() <= LONGEST_VALUE {
            hints.set("filename", &self.name);
        }
        hints.add_memory_kinds();
        hints
    }

    pub fn set_hints(&self, given: Result<Hints>) -> Result<()> {
        self.retune(&meet(&self.comm, given)?)
    }

    fn retune(&self, given: &Hints) -> Result<()> {
        let old = self.state.lock().tuning;
        self.state.lock().tuning = tune(&self.comm, old, given)?;
        Ok(())
    }

    pub fn view(&self) -> Arc<View> {
        self.state.lock().view.clone()
    }

    pub fn set_view(
        &self,
        displacement: Displacement,
        arguments: Result<(View, Hints)>,
    ) -> Result<()> {
        let bytes = match (displacement, self.mode.sequential) {
            (Displacement::Bytes(bytes @ 0..), false) => Ok(Some(bytes as usize)),
            (Displacement::Current, true) => Ok(None),
            (Displacement::Bytes(bytes), false) => {
                Err(error!(Arg, "the displacement {bytes} is negative"))
            }
            _ => Err(error!(
                Arg,
                "MPI_DISPLACEMENT_CURRENT and MPI_MODE_SEQUENTIAL must go together"
            )),
        };
        let own = bytes.and_then(|bytes| Ok((bytes, arguments?)));
        let (bytes, (mut view, hints)) =
            agree(&self.comm, own, "the data representation", |own| {
                digest(own.1.0.representation.name())
            })?;
        let current =
            share_outcome(&self.comm, KEEPER, || Ok(vec![self.shared.replace(0) as i64]))?[0];
        self.retune(&hints)?;
        view.tiling.displacement = bytes.map_or_else(|| self.view().byte_offset(current), Ok)?;
        let mut state = self.state.lock();
        (state.view, state.position) = (Arc::new(view), 0);
        Ok(())
    }

    pub fn is_atomic(&self) -> bool {
        self.state.lock().atomic
    }

    pub fn set_atomic(&self, atomic: bool) -> Result<()> {
        let possible = if atomic { self.storage.check_locks() } else { Ok(()) };
        agree(&self.comm, possible, "the flag", |()| atomic.into())?;
        self.state.lock().atomic = atomic;
        Ok(())
    }

    fn destination(&self, current: usize, offset: i64, whence: Whence) -> Result<usize> {
        match whence {
            Whence::Start => sought(0, offset),
            Whence::Current => sought(current, offset),
            Whence::End => sought(self.view().end_of(self.size()?), offset),
        }
    }

    pub fn position(&self) -> Result<usize> {
        self.mode.check_not_sequential().map(|()| self.state.lock().position)
    }

    pub fn seek(&self, offset: i64, whence: Whence) -> Result<()> {
        let position = self.destination(self.position()?, offset, whence)?;
        self.state.lock().position = position;
        Ok(())
    }

    pub fn shared_position(&self) -> Result<usize> {
        self.mode.check_not_sequential().and_then(|()| self.shared.advance(0))
    }

    pub fn seek_shared(&self, offset: i64, whence: Result<Whence>) -> Result<()> {
        let own = self.mode.check_not_sequential().and(whence);
        let whence =
            agree(&self.comm, own, "where to seek to", |&whence| digest((offset, whence as u8)))?;
        let seek = || {
            self.shared.replace(self.destination(self.shared.advance(0)?, offset, whence)?);
            Ok(Vec::new())
        };
        share_outcome(&self.comm, KEEPER, seek).map(drop)
    }
}

/// Where a seek by `offset` from `origin` leads.
fn sought(origin: usize, offset: i64) -> Result<usize> {
    (origin.checked_add_signed(offset as isize).filter(|&place| place <= LIMIT))
        .ok_or_else(|| error!(Arg, "a seek by {offset} from {origin} leads outside any file"))
}

fn tune(comm: &Communicator, old: Tuning, given: &Hints) -> Result<Tuning> {
    let new = || Ok(old.with(given, comm.size() as usize).to_words());
    share_outcome(comm, Rank(0), new).map(|words| Tuning::from_words(&words))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aggregators_are_dealt_to_the_hosts_in_turn() {
        let (order, hosts) = spread(&[[7], [7], [7], [3], [3], [9]]);
        assert_eq!((&*order, hosts), (&[0, 3, 5, 1, 4, 2].map(Rank)[..], 3));
    }
}
