//! How data is stored: as it is in memory, in external32, or as the program's functions say.

use std::sync::Arc;

use base::{Result, error, fail};
use datatype::{Basic, Buffer, Datatype};
use mpi_core::Shared;
use mpi_core::types::Type;
use parking_lot::Mutex;

/// The data of an access, as the program gave it.
pub struct Items {
    pub address: usize,
    pub count: usize,
    pub datatype: Shared<Type>,
    pub buffer: Buffer,
}

/// `count` of the items' elements from the one at `position`, and their bytes in the file.
pub struct Batch<'a> {
    pub items: &'a Items,
    pub position: usize,
    pub count: usize,
    pub stored: &'a mut [u8],
}

pub type Conversion = Box<dyn Fn(Batch) -> Result<()> + Send + Sync>;

pub struct Registered {
    pub name: String,
    /// `None` moves the bytes as they are.
    pub read: Option<Conversion>,
    pub write: Option<Conversion>,
    pub extent: Box<dyn Fn(Basic) -> Result<usize> + Send + Sync>,
}

#[derive(Clone)]
pub enum Representation {
    Native,
    /// The same as native, as in ROMIO.
    Internal,
    External32,
    Registered(Arc<Registered>),
}

static KNOWN: Mutex<Vec<Representation>> = Mutex::new(Vec::new());

impl Representation {
    fn among(registered: &[Self], name: &str) -> Option<Self> {
        let standard = [Self::Native, Self::Internal, Self::External32];
        let standard = standard.into_iter().find(|each| each.name().eq_ignore_ascii_case(name));
        standard.or_else(|| registered.iter().find(|each| each.name() == name).cloned())
    }

    pub fn named(name: &str) -> Result<Self> {
        Self::among(&KNOWN.lock(), name).ok_or_else(|| {
            error!(
                UnsupportedDatarep,
                "the data representation \"{name}\" is not \"native\", \"internal\", \
                 \"external32\" or a registered one"
            )
        })
    }

    pub fn register(new: Registered) -> Result<()> {
        let mut known = KNOWN.lock();
        if Self::among(&known, &new.name).is_some() {
            fail!(DupDatarep, "there is a data representation \"{}\" already", new.name);
        }
        known.push(Self::Registered(Arc::new(new)));
        Ok(())
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Native => "native",
            Self::Internal => "internal",
            Self::External32 => "external32",
            Self::Registered(registered) => &registered.name,
        }
    }

    pub fn is_native(&self) -> bool {
        matches!(self, Self::Native | Self::Internal)
    }

    /// The bytes of a predefined type in the file.
    pub fn size_of(&self, basic: Basic) -> Result<usize> {
        match self {
            Self::Native | Self::Internal => Ok(basic.size()),
            Self::External32 => Ok(Datatype::basic(basic).external32_size()),
            Self::Registered(registered) => (registered.extent)(basic),
        }
    }
}
