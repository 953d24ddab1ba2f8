//! What a program promises about a synchronization call.

use std::ops::BitOr;

use base::{Result, fail};

/// A set of the `MPI_MODE_` flags of one-sided calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Assertions(u8);

const NAMES: [&str; 5] = ["NOCHECK", "NOSTORE", "NOPUT", "NOPRECEDE", "NOSUCCEED"];

impl Assertions {
    pub const NO_CHECK: Self = Self(1);
    pub const NO_STORE: Self = Self(2);
    pub const NO_PUT: Self = Self(4);
    pub const NO_PRECEDE: Self = Self(8);
    pub const NO_SUCCEED: Self = Self(16);

    pub(crate) fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    pub(crate) fn check_within(self, allowed: Self) -> Result<()> {
        match self.0 & !allowed.0 {
            0 => Ok(()),
            others => fail!(
                Assert,
                "MPI_MODE_{} is not an assertion that this call takes",
                NAMES[others.trailing_zeros() as usize]
            ),
        }
    }
}

impl BitOr for Assertions {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
