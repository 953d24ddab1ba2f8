//! The open file: system calls, locks, and the classes of their errors.
//!
//! A write that sieves (`sieve`) puts back what it read from the holes, which is safe only if every
//! other writer waits meanwhile. So where Keel may sieve, every write locks its range, through
//! whichever handle and in whichever job it is made.

use std::ffi::OsStr;
use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use base::fd::{Private, retry};
use base::{Class, Error, Result};
use datatype::Buffer;
use nix::fcntl::{FcntlArg, fcntl};
use parking_lot::{Mutex, MutexGuard};

use crate::hints::Switch;
use crate::sieve::{Group, Groups};
use crate::tiling::Piece;
use crate::{Direction, Mode};

#[derive(Clone, Copy, PartialEq, Eq)]
enum FileSystem {
    /// Locks cost next to nothing.
    Local,
    /// Taking and releasing a lock is what keeps the hosts' caches in step.
    Nfs,
    Other,
}

/// How one access treats the file.
#[derive(Clone, Copy)]
pub struct Manner {
    pub atomic: bool,
    pub sieving: Switch,
}

pub struct Storage {
    file: Private<std::fs::File>,
    /// It is absolute, since the program may change its directory.
    pub path: PathBuf,
    system: FileSystem,
    is_readable: bool,
    is_dirty: AtomicBool,
    /// A lock belongs to the descriptor, so the threads that share one take turns at it.
    turn: Mutex<()>,
}

/// A name without the prefix that ROMIO's users write to choose its driver.
fn path_of(name: &[u8]) -> &Path {
    const DRIVERS: [&str; 8] = ["ufs", "nfs", "xfs", "gpfs", "lustre", "panfs", "pvfs2", "ime"];
    let is_driver =
        |text: &[u8]| DRIVERS.iter().any(|each| text.eq_ignore_ascii_case(each.as_bytes()));
    let colon = name.iter().position(|&byte| byte == b':').filter(|&at| is_driver(&name[..at]));
    Path::new(OsStr::from_bytes(&name[colon.map_or(0, |at| at + 1)..]))
}

fn failure(action: &str, path: &Path, cause: io::Error) -> Error {
    let class = match cause.raw_os_error().unwrap_or(0) {
        libc::ENOENT => Class::NoSuchFile,
        libc::EEXIST => Class::FileExists,
        libc::EACCES | libc::EPERM => Class::Access,
        libc::ENAMETOOLONG | libc::ENOTDIR | libc::EISDIR | libc::ELOOP => Class::BadFile,
        libc::ENOSPC => Class::NoSpace,
        libc::EDQUOT => Class::Quota,
        libc::EROFS => Class::ReadOnly,
        libc::EBUSY | libc::ETXTBSY => Class::FileInUse,
        libc::ENOMEM => Class::NoMem,
        libc::ENOLCK | libc::ENOSYS | libc::EOPNOTSUPP => Class::UnsupportedOperation,
        _ => Class::Io,
    };
    Error::new(class, format_args!("cannot {action} \"{}\": {cause}", path.display()))
}

/// `MPI_File_delete`.
pub fn delete(name: &[u8]) -> Result<()> {
    retry(|| std::fs::remove_file(path_of(name))).map_err(|e| failure("delete", path_of(name), e))
}

impl Storage {
    pub fn open(name: &[u8], mode: Mode, permissions: u32) -> Result<Self> {
        let path = path_of(name);
        let open = |read| {
            let mut options = std::fs::File::options();
            options.read(read).write(mode.write).mode(permissions);
            options.create(mode.create).create_new(mode.create && mode.exclusive);
            let file = options.open(path).or_else(|cause| match cause.raw_os_error() {
                Some(libc::EMFILE) if base::fd::raise_open_file_limit() => options.open(path),
                _ => Err(cause),
            })?;
            let kind = file.metadata()?.file_type();
            if kind.is_dir() {
                return Err(io::Error::from_raw_os_error(libc::EISDIR));
            }
            Ok(Self {
                system: if kind.is_file() { FileSystem::of(&file) } else { FileSystem::Other },
                file: Private::new(file),
                path: std::path::absolute(path).unwrap_or_else(|_| path.to_owned()),
                is_readable: read,
                is_dirty: AtomicBool::new(false),
                turn: Mutex::new(()),
            })
        };
        // A write that sieves also reads.
        let opened = open(true).or_else(|cause| match cause.kind() {
            io::ErrorKind::PermissionDenied if !mode.read => open(false),
            _ => Err(cause),
        });
        opened.map_err(|cause| failure("open", path, cause))
    }

    fn attempt<T, E: Into<io::Error>>(
        &self,
        action: &str,
        call: impl FnMut() -> Result<T, E>,
    ) -> Result<T> {
        retry(call).map_err(|cause| failure(action, &self.path, cause))
    }

    pub fn size(&self) -> Result<usize> {
        self.attempt("find the size of", || {
            (&*self.file).seek(SeekFrom::End(0)).map(|end| end as _)
        })
    }

    pub fn resize(&self, size: usize) -> Result<()> {
        self.is_dirty.store(true, Relaxed);
        self.attempt("resize", || self.file.set_len(size as u64))
    }

    pub fn preallocate(&self, size: usize) -> Result<()> {
        self.is_dirty.store(true, Relaxed);
        let allocate = || nix::fcntl::posix_fallocate(&self.file, 0, size as i64);
        if size == 0 { Ok(()) } else { self.attempt("allocate space for", allocate) }
    }

    /// Some file systems report a full disk only here.
    pub fn sync(&self) -> Result<()> {
        // One thread must not return while another is still flushing for both.
        let _turn = self.turn.lock();
        let flush = || match self.file.sync_data() {
            // A device, such as /dev/null, that has nothing to flush.
            Err(cause) if cause.raw_os_error() == Some(libc::EINVAL) => Ok(()),
            flushed => flushed,
        };
        if self.is_dirty.swap(false, Relaxed) { self.attempt("flush", flush) } else { Ok(()) }
    }

    /// An error if the file system has no locks.
    pub fn check_locks(&self) -> Result<()> {
        let mut range = flock(libc::F_RDLCK, &(0..1));
        self.attempt("lock", || fcntl(&self.file, FcntlArg::F_OFD_GETLK(&mut range))).map(drop)
    }

    /// The kernel frees the locks of a process that dies, and none is held while a rank waits for
    /// another, so the wait ends.
    fn lock(
        &self,
        direction: Direction,
        span: &Range<usize>,
        manner: Manner,
    ) -> Result<Option<Lock<'_>>> {
        let (kind, guards_sieves) = match direction {
            Direction::Read => (libc::F_RDLCK, false),
            Direction::Write => (libc::F_WRLCK, self.system == FileSystem::Local),
        };
        let required = manner.atomic || kind == libc::F_WRLCK && manner.sieving == Switch::Enable;
        if span.is_empty() || !(required || guards_sieves || self.system == FileSystem::Nfs) {
            return Ok(None);
        }
        let (_turn, range) = (self.turn.lock(), flock(kind, span));
        match self.attempt("lock", || fcntl(&self.file, FcntlArg::F_OFD_SETLKW(&range))) {
            Ok(_) => Ok(Some(Lock { storage: self, _turn })),
            Err(error) if required => Err(error),
            Err(_) => Ok(None),
        }
    }

    /// Fills the pieces of `data` up to the first byte that the file lacks, and returns how many
    /// bytes that was. `span` holds all the pieces.
    pub fn read(
        &self,
        span: &Range<usize>,
        pieces: impl Iterator<Item = Piece>,
        data: &Buffer,
        manner: Manner,
    ) -> Result<usize> {
        let _lock = self.lock(Direction::Read, span, manner)?;
        let mut groups = Groups::new(pieces, data, manner.sieving != Switch::Disable);
        let mut total = 0;
        while let Some(Group { start, bytes, scattered }) = groups.next() {
            let found = self.read_at(start, bytes)?;
            total += if scattered.is_empty() { found } else { 0 };
            for piece in scattered {
                let place = found.min(piece.in_file - start)..found.min(piece.end() - start);
                total += place.len();
                data.unpack(piece.in_data, &bytes[place]);
            }
            if found < bytes.len() {
                break;
            }
        }
        Ok(total)
    }

    /// Writes every piece, or fails. `span` holds them all.
    pub fn write(
        &self,
        span: &Range<usize>,
        pieces: impl Iterator<Item = Piece>,
        data: &Buffer,
        manner: Manner,
    ) -> Result<()> {
        let lock = self.lock(Direction::Write, span, manner)?;
        let wants_sieve = match manner.sieving {
            Switch::Automatic => self.system == FileSystem::Local,
            switch => switch == Switch::Enable,
        };
        let mut groups =
            Groups::new(pieces, data, wants_sieve && lock.is_some() && self.is_readable);
        while let Some(Group { start, bytes, scattered }) = groups.next() {
            if scattered.len() > 1 {
                let found = self.read_at(start, bytes)?;
                bytes[found..].fill(0);
            }
            for piece in scattered {
                data.pack(piece.in_data, &mut bytes[piece.in_file - start..][..piece.len]);
            }
            let written = self.attempt("write to", || self.file.write_all_at(bytes, start as u64));
            self.is_dirty.store(true, Relaxed);
            written?;
        }
        Ok(())
    }

    /// It stops short only at the end of the file.
    fn read_at(&self, start: usize, bytes: &mut [u8]) -> Result<usize> {
        let mut done = 0;
        while done < bytes.len() {
            let read = || self.file.read_at(&mut bytes[done..], (start + done) as u64);
            match self.attempt("read", read)? {
                0 => break,
                len => done += len,
            }
        }
        Ok(done)
    }
}

impl FileSystem {
    fn of(file: &std::fs::File) -> Self {
        use nix::sys::statfs::*;
        const LOCAL: [FsType; 6] = [
            EXT4_SUPER_MAGIC,
            XFS_SUPER_MAGIC,
            BTRFS_SUPER_MAGIC,
            F2FS_SUPER_MAGIC,
            TMPFS_MAGIC,
            OVERLAYFS_SUPER_MAGIC,
        ];
        match retry(|| fstatfs(file)).map(|facts| facts.filesystem_type()) {
            Ok(kind) if LOCAL.contains(&kind) => Self::Local,
            Ok(NFS_SUPER_MAGIC) => Self::Nfs,
            _ => Self::Other,
        }
    }
}

/// An empty range is the whole file.
fn flock(kind: libc::c_int, range: &Range<usize>) -> libc::flock {
    let (l_start, l_len) = (range.start as i64, range.len() as i64);
    libc::flock { l_type: kind as _, l_whence: libc::SEEK_SET as _, l_start, l_len, l_pid: 0 }
}

struct Lock<'a> {
    storage: &'a Storage,
    _turn: MutexGuard<'a, ()>,
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        let all = flock(libc::F_UNLCK, &(0..0));
        // Should it fail, the lock goes when the file is closed.
        let _ = retry(|| fcntl(&self.storage.file, FcntlArg::F_OFD_SETLK(&all)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sieve::tests::{every_other, strided};

    #[test]
    fn only_the_prefix_of_a_driver_is_dropped() {
        for (name, path) in [("ufs:/a:b", "/a:b"), ("LUSTRE:x", "x"), ("12:30.dat", "12:30.dat")] {
            assert_eq!(path_of(name.as_bytes()), Path::new(path));
        }
    }

    #[test]
    fn a_write_keeps_the_holes_and_a_read_stops_at_the_end() {
        for sieving in [Switch::Enable, Switch::Disable] {
            let (file, manner) =
                (tempfile::NamedTempFile::new().unwrap(), Manner { atomic: false, sieving });
            std::fs::write(&file, "......").unwrap();
            let mode = Mode { write: true, ..Mode::default() };
            let storage = Storage::open(file.path().as_os_str().as_bytes(), mode, 0).unwrap();
            let mut memory = *b"a b c d e f ";
            storage.write(&(0..10), strided(3, 2, 4), &every_other(&mut memory), manner).unwrap();
            assert_eq!(std::fs::read(&file).unwrap(), b"ab..cd\0\0ef");
            memory.fill(b'-');
            let read = storage.read(&(0..20), strided(3, 2, 9), &every_other(&mut memory), manner);
            assert_eq!((read, &memory), (Ok(3), b"a-b-f-------"));
        }
    }
}
