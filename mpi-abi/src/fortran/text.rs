//! Fortran's strings, which have a length in place of a terminator, and are padded with blanks.

use std::ffi::CStr;

use super::Reference;
use super::marks::Mark;
use crate::abi::constants::MPI_MAX_LIBRARY_VERSION_STRING;
use crate::args::{Address, Text};

/// C's functions write no more than this, or than the room that they are told of.
const LONGEST_RESULT: usize = if MPI_MAX_LIBRARY_VERSION_STRING > 2048 {
    MPI_MAX_LIBRARY_VERSION_STRING as usize
} else {
    2048
};

/// A string with its terminator.
pub struct Terminated(Vec<u8>);

impl Terminated {
    fn new(bytes: &[u8]) -> Self {
        Self([bytes, b"\0"].concat())
    }

    pub fn text(&mut self) -> Text {
        Address::from_fortran(self.0.as_mut_ptr()).into()
    }
}

/// Room for a result. Dropping it hands the result back, if the call gave one.
pub struct Answer {
    room: Terminated,
    place: *mut [u8],
}

impl Answer {
    pub fn text(&mut self) -> Text {
        self.room.text()
    }
}

impl Drop for Answer {
    fn drop(&mut self) {
        let Ok(answer) = CStr::from_bytes_until_nul(&self.room.0) else { return };
        let padded = answer.to_bytes().iter().chain(std::iter::repeat(&b' '));
        // SAFETY: the program's promise.
        unsafe { &mut *self.place }.iter_mut().zip(padded).for_each(|(to, from)| *to = *from);
    }
}

/// Strings, as an array of pointers that ends with a null one.
pub struct List {
    _strings: Vec<Terminated>,
    pointers: Vec<Text>,
}

impl List {
    fn new<'a>(strings: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut strings: Vec<_> = strings.map(Terminated::new).collect();
        let end = Address::from_fortran(std::ptr::null_mut()).into();
        let pointers = strings.iter_mut().map(Terminated::text).chain([end]).collect();
        Self { _strings: strings, pointers }
    }

    pub fn pointer(&self) -> *const Text {
        self.pointers.as_ptr()
    }
}

/// The arguments of each of some commands.
pub struct Lists {
    _lists: Vec<List>,
    pointers: Vec<*const Text>,
}

impl Lists {
    pub fn pointer(&self) -> *const *const Text {
        self.pointers.as_ptr()
    }
}

fn without_padding(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)]
}

fn stripped(bytes: &[u8]) -> &[u8] {
    without_padding(&bytes[bytes.iter().take_while(|&&byte| byte == b' ').count()..])
}

impl Reference {
    /// Element `at` of an array of strings of `len` bytes.
    fn element<'a>(self, at: usize, len: usize) -> &'a [u8] {
        if len == 0 {
            return &[];
        }
        // SAFETY: the program's promise.
        unsafe { std::slice::from_raw_parts(self.0.add(at * len), len) }
    }

    pub fn string(self, len: usize) -> Terminated {
        Terminated::new(stripped(self.element(0, len)))
    }

    pub fn label(self, len: usize) -> Terminated {
        Terminated::new(without_padding(self.element(0, len)))
    }

    pub fn text_out(self, len: usize) -> Answer {
        let start = if len == 0 { std::ptr::dangling_mut() } else { self.0 };
        Answer {
            room: Terminated(vec![b' '; LONGEST_RESULT.max(len) + 1]),
            place: std::ptr::slice_from_raw_parts_mut(start, len),
        }
    }

    pub fn commands(self, len: usize, count: usize) -> List {
        List::new((0..count).map(|at| stripped(self.element(at, len))))
    }

    /// Those at `places`, up to a blank one. The standard strips them at both ends, but programs
    /// built for MPICH's `mpi_f08` have always kept the leading blanks.
    fn arguments(self, len: usize, is_f08: bool, places: impl Iterator<Item = usize>) -> List {
        let trim = if is_f08 && cfg!(abi = "mpich") { without_padding } else { stripped };
        let places = places.take_while(|_| !self.is(Mark::Argv) && !self.is(Mark::Argvs));
        List::new(places.map(|at| trim(self.element(at, len))).take_while(|it| !it.is_empty()))
    }

    pub fn argv(self, len: usize, is_f08: bool, matters: bool) -> List {
        self.arguments(len, is_f08, (0..).take_while(|_| matters))
    }

    /// It has a row for each command.
    pub fn argvs(self, len: usize, is_f08: bool, count: usize) -> Lists {
        let list = |row| self.arguments(len, is_f08, (row..).step_by(count));
        let lists: Vec<_> = (0..count).map(list).collect();
        Lists { pointers: lists.iter().map(List::pointer).collect(), _lists: lists }
    }
}
