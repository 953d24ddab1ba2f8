//! What a file was opened for.

use base::{Result, fail};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Mode {
    pub read: bool,
    pub write: bool,
    pub create: bool,
    pub exclusive: bool,
    pub delete_on_close: bool,
    pub unique_open: bool,
    pub sequential: bool,
    /// It sets where the pointers start, and nothing else.
    pub append: bool,
}

impl Mode {
    pub(crate) fn check(self) -> Result<()> {
        if !self.write && (self.create || self.exclusive) {
            fail!(Amode, "MPI_MODE_RDONLY cannot go with MPI_MODE_CREATE or MPI_MODE_EXCL");
        }
        if self.read && self.write && self.sequential {
            fail!(Amode, "MPI_MODE_RDWR cannot go with MPI_MODE_SEQUENTIAL");
        }
        Ok(())
    }

    pub(crate) fn check_allows(self, direction: Direction) -> Result<()> {
        match direction {
            Direction::Read if !self.read => {
                fail!(Access, "the file was opened with MPI_MODE_WRONLY")
            }
            Direction::Write if !self.write => {
                fail!(ReadOnly, "the file was opened with MPI_MODE_RDONLY")
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn check_not_sequential(self) -> Result<()> {
        if self.sequential {
            fail!(
                UnsupportedOperation,
                "the file was opened with MPI_MODE_SEQUENTIAL, which allows only reading and \
                 writing at the shared pointer"
            );
        }
        Ok(())
    }
}
