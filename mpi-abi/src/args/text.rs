//! String arguments.

use std::ffi::{CStr, c_char, c_int};

use base::Result;

use super::{Address, Array, Decode, Out, null};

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

/// Strings up to a null pointer. `MPI_ARGV_NULL`, which is null itself, has none.
#[derive(Clone, Copy)]
pub struct TextList(*const Text);

impl TextList {
    pub fn iter<'a>(self) -> impl Iterator<Item = &'a CStr> {
        // SAFETY: the program's promise, and nothing is read past the null pointer.
        let text = move |at| (!self.0.is_null()).then(|| unsafe { self.0.add(at).read() });
        (0..).map_while(move |at| text(at)?.read("an argument").ok())
    }
}

impl Decode<*const Text> for TextList {
    unsafe fn decode(raw: *const Text, _: &'static str) -> Result<Self> {
        Ok(Self(raw))
    }
}

impl Array<*const Text> {
    /// `MPI_ARGVS_NULL` stands for empty lists.
    pub fn lists(&self, len: usize) -> Result<Vec<TextList>> {
        if self.pointer().is_null() {
            return Ok(vec![TextList(std::ptr::null()); len]);
        }
        Ok(self.first(len)?.iter().copied().map(TextList).collect())
    }
}
