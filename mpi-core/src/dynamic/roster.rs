//! Groups as they travel between jobs.
//!
//! Each process speaks for itself: its record has its name, its window of credit and its TCP
//! contact. So groups that have met only through a third can reach each other, and no process
//! needs a launcher that is not its own.

use base::{Name, Result, error, fail};
use btl_tcp::CONTACT_BYTES;
use hashbrown::HashSet;

use crate::lifecycle::facts;
use crate::{Communicator, Group, collective, engine, job};

const NAME_WORDS: usize = 2;
/// The name, the window, the contact's length and the contact.
pub const RECORD_WORDS: usize = NAME_WORDS + 2 + CONTACT_BYTES.div_ceil(8);

fn name_of(words: &[i64]) -> Name {
    Name { job: words[0] as u64, rank: words[1] as u32 }
}

impl Group {
    /// The members, in words that mean the same in every job.
    pub(crate) fn names(&self) -> Result<Vec<i64>> {
        let directory = &facts().directory;
        let names = self.iter().map(|process| directory.name(process)).collect::<Option<Vec<_>>>();
        let names = names.ok_or_else(|| error!(Group, "the group is from before MPI_Finalize"))?;
        Ok(names.iter().flat_map(|name| [name.job as i64, name.rank.into()]).collect())
    }

    pub(crate) fn from_names(words: &[i64]) -> Self {
        let directory = &facts().directory;
        words.chunks_exact(NAME_WORDS).map(|name| directory.number(name_of(name))).collect()
    }

    pub(crate) fn has_foreigners(&self) -> bool {
        let directory = &facts().directory;
        self.iter().any(|process| directory.is_foreign(process))
    }
}

pub struct Record {
    pub name: Name,
    window_bytes: usize,
    pub contact: Vec<u8>,
}

impl Record {
    /// `None` unless `words` are the whole records of one or more different processes.
    pub fn read_all(words: &[i64]) -> Option<Vec<Self>> {
        let (records @ [_, ..], []) = words.as_chunks::<RECORD_WORDS>() else { return None };
        let mut names = HashSet::new();
        let read = |record: &[i64; RECORD_WORDS]| {
            let (name, [_, _, window_bytes, len, words @ ..]) = (name_of(record), record);
            let len = usize::try_from(*len).ok().filter(|&len| len <= CONTACT_BYTES)?;
            let contact = words.iter().flat_map(|word| word.to_le_bytes()).take(len).collect();
            let window_bytes = *window_bytes as usize;
            names.insert(name).then_some(Self { name, window_bytes, contact })
        };
        records.iter().map(read).collect()
    }
}

/// The records of a communicator's members.
pub struct Roster(Vec<i64>);

impl Roster {
    /// A member that cannot open its doors gives an empty contact, so that all on both sides come
    /// to the same error.
    pub fn gather(comm: &Communicator) -> Result<Self> {
        let mut contact = job::doors().map(|doors| doors.contact()).unwrap_or_default();
        let mut record = Group::consecutive(facts().me, 1).names()?;
        record.extend([engine::lock().link.pml.window_bytes() as i64, contact.len() as i64]);
        contact.resize(CONTACT_BYTES.next_multiple_of(8), 0);
        record.extend(contact.as_chunks().0.iter().copied().map(i64::from_le_bytes));
        collective::allgather(comm, &record).map(Self)
    }

    pub fn words(&self) -> &[i64] {
        &self.0
    }

    /// Makes the members of the other side's roster reachable, and returns them.
    pub fn introduce(&self, theirs: &[i64]) -> Result<Group> {
        let (doors, directory) = (job::doors()?, &facts().directory);
        let [Some(ours), Some(theirs)] = [self.words(), theirs].map(Record::read_all) else {
            fail!(Other, "the other side runs another version of Keel");
        };
        for Record { name, window_bytes, contact } in ours.iter().chain(&theirs) {
            let process = directory.number(*name);
            if contact.is_empty() {
                fail!(Other, "{process} cannot listen on a TCP port for other jobs");
            }
            // With the engine held, no other thread sends between the two steps.
            let mut engine = engine::lock();
            if directory.is_foreign(process) && doors.introduce(process, contact)? {
                engine.link.pml.adopt_window(process, *window_bytes);
            }
        }
        Ok(theirs.iter().map(|record| directory.number(record.name)).collect())
    }
}
