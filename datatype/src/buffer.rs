//! User memory seen through a datatype.

use std::mem::MaybeUninit;

use base::cache;

use crate::copy;
use crate::datatype::Datatype;

/// Data between two scattered layouts passes through this much stack, which stays in L1.
pub(crate) const BOUNCE_BYTES: usize = 8192;

/// Some memory, addressed by the offsets of its packed form.
///
/// It is a pointer, not an owner: whoever makes one vouches for the memory for as long as the
/// buffer or a clone of it is used.
#[derive(Clone, Debug)]
pub struct Buffer {
    pub(crate) base: *mut u8,
    pub(crate) len: usize,
    /// `None` when the `len` bytes at `base` are the packed form, and are the host's.
    pub(crate) scattered: Option<Datatype>,
    /// Packed bytes of the scattered items that come before this buffer.
    pub(crate) skip: usize,
}

// SAFETY: the constructors' contract is not tied to a thread, and a `Datatype` is `Send`.
unsafe impl Send for Buffer {}

/// A contiguous [`Buffer`], with the same promise behind it. It fits in registers and needs no drop.
#[derive(Clone, Copy, Debug)]
pub struct Plain {
    base: *mut u8,
    len: usize,
}

impl Plain {
    pub const EMPTY: Self = Self { base: std::ptr::dangling_mut(), len: 0 };

    #[inline(always)]
    pub fn size(self) -> usize {
        self.len
    }

    /// # Safety
    /// As for [`Buffer::contiguous`].
    #[inline(always)]
    pub unsafe fn new(base: *mut u8, len: usize) -> Self {
        Self { base, len }
    }

    #[inline(always)]
    pub(crate) fn start(self) -> *mut u8 {
        self.base
    }

    /// As [`Buffer::slice`].
    #[inline(always)]
    pub fn slice(self, offset: usize, len: usize) -> Self {
        Buffer::from(self).check_range(offset, len);
        Self { base: self.base.wrapping_add(offset), len }
    }

    /// For a buffer that is being packed.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the buffer's maker vouched for the bytes. Only an empty one may be null.
        if self.len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.base, self.len) } }
    }

    /// Fills `out`, which is as long as the buffer.
    #[inline(always)]
    pub fn pack(self, out: &mut [u8]) {
        assert_eq!(out.len(), self.len);
        // SAFETY: both sides have `len` bytes.
        unsafe { copy::bytes(self.base, out.as_mut_ptr(), self.len) }
    }

    /// Stores `bytes` from the start if they fit, and says whether they did.
    #[inline(always)]
    pub fn unpack_if_room(self, bytes: &[u8]) -> bool {
        let fits = bytes.len() <= self.len;
        if fits {
            // SAFETY: both sides have that many bytes.
            unsafe { copy::bytes(bytes.as_ptr(), self.base, bytes.len()) }
        }
        fits
    }
}

impl From<Plain> for Buffer {
    #[inline(always)]
    fn from(Plain { base, len }: Plain) -> Self {
        Buffer { base, len, scattered: None, skip: 0 }
    }
}

impl Buffer {
    /// # Safety
    /// Whenever the buffer is packed, the bytes are readable and nothing else writes them.
    /// Whenever it is unpacked into, they are writable and nothing else uses them.
    #[inline]
    pub unsafe fn contiguous(ptr: *mut u8, len: usize) -> Buffer {
        Buffer { base: ptr, len, scattered: None, skip: 0 }
    }

    #[inline]
    pub fn empty() -> Buffer {
        Buffer { base: std::ptr::dangling_mut(), len: 0, scattered: None, skip: 0 }
    }

    /// `count` items at `base`, which is null when the displacements are absolute.
    ///
    /// # Safety
    /// As for [`contiguous`](Self::contiguous), for every data byte of the items; and
    /// `count * datatype.size()` does not overflow.
    #[inline]
    pub unsafe fn new(base: *mut u8, count: usize, datatype: &Datatype) -> Buffer {
        let len = count * datatype.size();
        if datatype.is_contiguous(count) {
            Buffer { base: base.wrapping_offset(datatype.true_lb()), len, scattered: None, skip: 0 }
        } else {
            Buffer { base, len, scattered: Some(datatype.clone()), skip: 0 }
        }
    }

    /// Packed bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The first byte, if the memory is the host's and is its own packed form. It may be null for
    /// an empty buffer.
    #[inline]
    pub fn as_contiguous(&self) -> Option<*mut u8> {
        self.scattered.is_none().then_some(self.base)
    }

    /// The buffer in two words, if the memory is the host's and is its own packed form.
    #[inline(always)]
    pub fn as_plain(&self) -> Option<Plain> {
        self.scattered.is_none().then_some(Plain { base: self.base, len: self.len })
    }

    /// The `len` packed bytes from `offset` on. They may begin and end inside an element.
    ///
    /// # Panics
    /// If they go past the end.
    #[inline(always)]
    pub fn slice(&self, offset: usize, len: usize) -> Buffer {
        self.check_range(offset, len);
        match &self.scattered {
            None => Buffer { base: self.base.wrapping_add(offset), len, scattered: None, skip: 0 },
            Some(_) => Buffer { len, skip: self.skip + offset, ..self.clone() },
        }
    }

    /// Fills `out` with the packed bytes from `offset` on.
    ///
    /// # Panics
    /// If they go past the end.
    #[inline]
    pub fn pack(&self, offset: usize, out: &mut [u8]) {
        // SAFETY: `out` is writable for its length.
        unsafe { self.transfer::<true>(offset, out.as_mut_ptr(), out.len()) }
    }

    /// Stores `bytes` as the packed bytes from `offset` on.
    ///
    /// # Panics
    /// If they go past the end.
    #[inline]
    pub fn unpack(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: unpacking only reads `bytes`.
        unsafe { self.transfer::<false>(offset, bytes.as_ptr().cast_mut(), bytes.len()) }
    }

    /// The same, for a piece of a message of `whole` bytes. One that no cache would keep goes past
    /// them, which saves fetching what it overwrites.
    #[inline]
    pub fn unpack_piece(&self, offset: usize, bytes: &[u8], whole: usize) {
        match self.as_plain().filter(|_| cache::would_be_flooded(whole) && !bytes.is_empty()) {
            Some(plain) => {
                let Plain { base, len } = plain.slice(offset, bytes.len());
                // SAFETY: the buffer's maker vouched for the bytes.
                cache::copy_past(unsafe { std::slice::from_raw_parts_mut(base, len) }, bytes);
            }
            None => self.unpack(offset, bytes),
        }
    }

    /// Stores all of `source` at the start of this buffer.
    ///
    /// # Panics
    /// If `source` is longer.
    #[inline]
    pub fn copy_from(&self, source: &Buffer) {
        self.check_range(0, source.len);
        // SAFETY: a contiguous buffer is valid for its length, and this one is long enough.
        unsafe {
            match (source.as_contiguous(), self.as_contiguous()) {
                (Some(from), _) => self.transfer::<false>(0, from, source.len),
                (None, Some(to)) => source.transfer::<true>(0, to, source.len),
                (None, None) => self.bounce_from(source),
            }
        }
    }

    #[inline(never)]
    fn bounce_from(&self, source: &Buffer) {
        if self.residence().or(source.residence()).is_some() {
            return self.copy_device(source);
        }
        let mut bounce = MaybeUninit::<[u8; BOUNCE_BYTES]>::uninit();
        for offset in (0..source.len).step_by(BOUNCE_BYTES) {
            let len = BOUNCE_BYTES.min(source.len - offset);
            // SAFETY: `len` bytes fit in `bounce`, and are written before they are read.
            unsafe {
                source.transfer::<true>(offset, bounce.as_mut_ptr().cast(), len);
                self.transfer::<false>(offset, bounce.as_mut_ptr().cast(), len);
            }
        }
    }

    /// # Safety
    /// `len` bytes at `packed` are writable if `PACK`, and readable if not.
    #[inline(always)]
    pub(crate) unsafe fn transfer<const PACK: bool>(
        &self,
        offset: usize,
        packed: *mut u8,
        len: usize,
    ) {
        self.check_range(offset, len);
        // SAFETY: the range is within the buffer, for which its maker vouched.
        unsafe {
            match &self.scattered {
                None if PACK => copy::bytes(self.base.wrapping_add(offset), packed, len),
                None => copy::bytes(packed, self.base.wrapping_add(offset), len),
                Some(datatype) => self.scatter::<PACK>(datatype, offset, packed, len),
            }
        }
    }

    #[inline(never)]
    unsafe fn scatter<const PACK: bool>(
        &self,
        datatype: &Datatype,
        offset: usize,
        packed: *mut u8,
        len: usize,
    ) {
        if datatype.0.residence.is_some() {
            // SAFETY: as below.
            return unsafe { self.slice(offset, len).transfer_device::<PACK>(packed) };
        }
        let row = datatype.row((self.skip + self.len).div_ceil(datatype.size()));
        // SAFETY: `transfer` checked the range, and passes its contract on.
        unsafe { copy::range::<PACK>(row, self.base, self.skip + offset, packed, len) }
    }

    #[inline(always)]
    fn check_range(&self, offset: usize, len: usize) {
        if offset > self.len || len > self.len - offset {
            out_of_range(offset, len, self.len);
        }
    }
}

#[cold]
#[inline(never)]
fn out_of_range(offset: usize, len: usize, total: usize) -> ! {
    panic!("{len} bytes at offset {offset} are outside a buffer of {total}")
}
