//! String arguments.

use std::ffi::{CStr, c_char, c_int};

use base::Result;

use super::{Address, Decode, Out, null};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Text(*mut c_char);

impl From<Address> for Text {
    fn from(address: Address) -> Self {
        Self(address.pointer().cast())
    }
}

impl Text {
    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    /// The bytes up to the terminator.
    pub fn read<'a>(self, name: &str) -> Result<&'a CStr> {
        // SAFETY: the program's promise.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }).ok_or_else(|| null(name))
    }

    /// Writes as much of `text` as fits `capacity` bytes with its terminator, and returns the
    /// length written. The call's rules say that there is that much room.
    pub fn write(self, text: &str, capacity: usize) -> Result<usize> {
        let Some(room) = capacity.checked_sub(1) else { return Ok(0) };
        if self.0.is_null() {
            return Err(null("the string for the result"));
        }
        let len = text.floor_char_boundary(room);
        // SAFETY: the program's promise.
        unsafe {
            std::ptr::copy_nonoverlapping(text.as_ptr(), self.0.cast(), len);
            self.0.add(len).write(0);
        }
        Ok(len)
    }

    /// The usual result of a string and its length.
    pub fn give(self, text: &str, capacity: c_int, length: Out<c_int>) -> Result<()> {
        length.give_number(self.write(text, capacity as usize)?)
    }
}

impl Decode<Text> for &CStr {
    unsafe fn decode(raw: Text, name: &'static str) -> Result<Self> {
        raw.read(name)
    }
}

impl Decode<Text> for String {
    unsafe fn decode(raw: Text, name: &'static str) -> Result<Self> {
        Ok(raw.read(name)?.to_string_lossy().into_owned())
    }
}
