//! The structures that versions 2 to 5 of `libpmix` share.

use std::ffi::{CStr, c_char, c_int};
use std::time::Duration;

const BOOL: u16 = 1;
const STRING: u16 = 3;
const INT: u16 = 6;
const UINT16: u16 = 13;
const UINT32: u16 = 14;
const BYTES: u16 = 27;

pub const KEY_BYTES: usize = 512;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Proc {
    pub job: [u8; 256],
    pub rank: u32,
}

/// A type and a union. The union is held as words, so that a value can go to another thread.
#[repr(C)]
#[derive(Default)]
pub struct Value {
    kind: u16,
    data: [u64; 3],
}

#[repr(C)]
pub struct Info {
    key: [u8; KEY_BYTES],
    flags: u32,
    value: Value,
}

#[repr(C)]
pub struct Published {
    pub owner: Proc,
    pub key: [u8; KEY_BYTES],
    pub value: Value,
}

#[repr(C)]
pub struct App {
    pub command: *const c_char,
    pub arguments: *const *const c_char,
    pub environment: *const *const c_char,
    pub directory: *const c_char,
    pub ranks: c_int,
    pub info: *const Info,
    pub info_count: usize,
}

const _: () = assert!(size_of::<Proc>() == 260 && size_of::<Info>() == 552);

/// What Keel reads of a [`Value`].
pub enum Datum {
    Number(u32),
    Bytes(Vec<u8>),
    Other,
}

impl Proc {
    pub const NOBODY: Self = Self { job: [0; 256], rank: 0 };
}

impl Value {
    /// It points into `bytes`.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self {
            kind: BYTES,
            data: [bytes.as_ptr().expose_provenance() as u64, bytes.len() as u64, 0],
        }
    }

    /// It points into `text`.
    pub fn of_text(text: &CStr) -> Self {
        Self { kind: STRING, data: [text.as_ptr().expose_provenance() as u64, 0, 0] }
    }

    /// Reads it, and frees what it points to.
    ///
    /// # Safety
    /// The library filled it in, and gave it away.
    pub unsafe fn take(&self) -> Datum {
        let [a, b, c, d, ..] = self.data[0].to_ne_bytes();
        let pointer = std::ptr::with_exposed_provenance_mut::<u8>(self.data[0] as usize);
        match self.kind {
            UINT16 => Datum::Number(u16::from_ne_bytes([a, b]).into()),
            INT | UINT32 => Datum::Number(u32::from_ne_bytes([a, b, c, d])),
            // SAFETY: either kind points to memory from `malloc`, of the length that is read.
            BYTES | STRING if !pointer.is_null() => unsafe {
                let is_text = self.kind == STRING;
                let len =
                    if is_text { libc::strlen(pointer.cast()) } else { self.data[1] as usize };
                let bytes = std::slice::from_raw_parts(pointer, len).to_vec();
                libc::free(pointer.cast());
                Datum::Bytes(bytes)
            },
            BYTES => Datum::Bytes(Vec::new()),
            _ => Datum::Other,
        }
    }
}

/// # Panics
/// If `text` leaves no room for the terminator.
pub fn key(text: &str) -> [u8; KEY_BYTES] {
    let mut key = [0; KEY_BYTES];
    key[..KEY_BYTES - 1][..text.len()].copy_from_slice(text.as_bytes());
    key
}

impl Info {
    pub fn new(name: &str, value: Value) -> Self {
        Self { key: key(name), flags: 0, value }
    }

    pub fn flag(name: &str) -> Self {
        let yes = u64::from_ne_bytes([1, 0, 0, 0, 0, 0, 0, 0]);
        Self::new(name, Value { kind: BOOL, data: [yes, 0, 0] })
    }

    /// At least one, since zero means no limit.
    pub fn seconds(name: &str, span: Duration) -> Self {
        let [a, b, c, d] =
            c_int::try_from(span.as_secs().max(1)).unwrap_or(c_int::MAX).to_ne_bytes();
        let word = u64::from_ne_bytes([a, b, c, d, 0, 0, 0, 0]);
        Self::new(name, Value { kind: INT, data: [word, 0, 0] })
    }
}
