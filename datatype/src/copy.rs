//! The loops that move bytes between a layout and its packed form.
//!
//! `PACK` chooses the direction, so each loop is written once. The choice of loop is made for a
//! whole row of blocks, and inside it every move has a size that the compiler knows.

use std::ptr;

use crate::layout::Layout;
use crate::walk::{Children, Piece, Row, Walk};

/// Layouts shallower than this are copied by recursion, which is faster than walking them.
const RECURSION_LIMIT: usize = 16;

/// `memmove`, without the call for up to 64 bytes. Null is allowed when `len` is zero.
///
/// # Safety
/// `from` is readable and `to` is writable for `len` bytes.
#[inline(always)]
pub(crate) unsafe fn bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each arm has N <= len <= 2N.
    unsafe {
        if len > 16 {
            match len {
                65.. => base::cache::copy(from, to, len),
                33.. => both_ends::<32>(from, to, len),
                _ => both_ends::<16>(from, to, len),
            }
        } else if len >= 8 {
            both_ends::<8>(from, to, len);
        } else if len >= 4 {
            both_ends::<4>(from, to, len);
        } else if len >= 2 {
            both_ends::<2>(from, to, len);
        } else if len == 1 {
            ptr::copy(from, to, 1);
        }
    }
}

/// Copies from `N` to `2 * N` bytes with two moves that may overlap.
#[inline(always)]
unsafe fn both_ends<const N: usize>(from: *const u8, to: *mut u8, len: usize) {
    // User data may have padding that was never written.
    type Chunk<const N: usize> = std::mem::MaybeUninit<[u8; N]>;
    // SAFETY: both chunks lie within `len`, and byte arrays need no alignment.
    unsafe {
        let head = from.cast::<Chunk<N>>().read();
        let tail = from.add(len - N).cast::<Chunk<N>>().read();
        to.cast::<Chunk<N>>().write(head);
        to.add(len - N).cast::<Chunk<N>>().write(tail);
    }
}

/// Copies packed bytes `skip..skip + len` of `row` at `base` to `packed`, or from it.
///
/// # Safety
/// The row has those bytes, and they and `len` bytes at `packed` are valid for the direction.
#[inline(always)]
pub(crate) unsafe fn range<const PACK: bool>(
    row: Row,
    base: *mut u8,
    skip: usize,
    packed: *mut u8,
    len: usize,
) {
    // SAFETY: the caller's contract, and such a row has exactly those bytes.
    unsafe {
        match row.by_strides(skip, len, RECURSION_LIMIT) {
            Some(row) => all::<PACK>(row.children, base.wrapping_offset(row.origin), packed),
            None => walk::<PACK>(row, base, skip, packed, len),
        };
    }
}

// The functions below have the contract of `range`, and return the end of what they packed.

#[inline(never)]
unsafe fn walk<const PACK: bool>(
    row: Row,
    base: *mut u8,
    skip: usize,
    mut packed: *mut u8,
    len: usize,
) -> *mut u8 {
    for piece in Walk::new(row, skip, len, RECURSION_LIMIT) {
        // SAFETY: the pieces are within the row, and add up to `len`.
        packed = unsafe {
            match piece {
                Piece::Run(run) => block::<PACK>(base.wrapping_offset(run.offset), packed, run.len),
                Piece::Row(row) => {
                    all::<PACK>(row.children, base.wrapping_offset(row.origin), packed)
                }
            }
        };
    }
    packed
}

#[inline(always)]
unsafe fn block<const PACK: bool>(user: *mut u8, packed: *mut u8, len: usize) -> *mut u8 {
    let (from, to) = if PACK { (user, packed) } else { (packed, user) };
    // SAFETY: the caller's contract.
    unsafe {
        bytes(from, to, len);
        packed.add(len)
    }
}

#[inline(always)]
unsafe fn one<const PACK: bool>(layout: &Layout, origin: *mut u8, packed: *mut u8) -> *mut u8 {
    let origin = origin.wrapping_offset(layout.offset);
    // SAFETY: the caller's contract.
    unsafe {
        match &layout.node {
            None => block::<PACK>(origin, packed, layout.size),
            Some(node) => all::<PACK>(Children::of(&node.shape), origin, packed),
        }
    }
}

unsafe fn all<const PACK: bool>(children: Children, origin: *mut u8, packed: *mut u8) -> *mut u8 {
    // SAFETY: the caller's contract covers every child.
    unsafe {
        match children {
            Children::Strided { count, stride, item } => {
                let places =
                    (0..count as isize).map(|i| origin.wrapping_offset(i.wrapping_mul(stride)));
                each::<PACK>(item, places, packed)
            }
            Children::Indexed { offsets, item } => {
                each::<PACK>(item, offsets.iter().map(|&at| origin.wrapping_offset(at)), packed)
            }
            Children::Mixed(parts) => {
                parts.iter().fold(packed, |packed, part| one::<PACK>(&part.layout, origin, packed))
            }
        }
    }
}

#[inline(always)]
unsafe fn each<const PACK: bool>(
    item: &Layout,
    places: impl Iterator<Item = *mut u8>,
    packed: *mut u8,
) -> *mut u8 {
    let (offset, len) = (item.offset, item.size);
    macro_rules! blocks {
        (|$from:ident, $to:ident| $copy:expr) => {
            places.fold(packed, |packed, place| {
                let user = place.wrapping_offset(offset);
                let ($from, $to) = if PACK { (user, packed) } else { (packed, user) };
                $copy;
                packed.add(len)
            })
        };
    }
    // SAFETY: the caller's contract covers an item at every place, and each arm copies `len`.
    unsafe {
        if let Some(node) = &item.node {
            return match Children::of(&node.shape) {
                // An array of structures: too little in each to pay for a call.
                Children::Mixed(parts) => places.fold(packed, |packed, place| {
                    let place = place.wrapping_offset(offset);
                    parts
                        .iter()
                        .fold(packed, |packed, part| one::<PACK>(&part.layout, place, packed))
                }),
                _ => places.fold(packed, |packed, place| one::<PACK>(item, place, packed)),
            };
        }
        match len {
            1 => blocks!(|from, to| ptr::copy(from, to, 1)),
            2 => blocks!(|from, to| ptr::copy(from, to, 2)),
            3 => blocks!(|from, to| both_ends::<2>(from, to, 3)),
            4 => blocks!(|from, to| ptr::copy(from, to, 4)),
            5..8 => blocks!(|from, to| both_ends::<4>(from, to, len)),
            8 => blocks!(|from, to| ptr::copy(from, to, 8)),
            9..16 => blocks!(|from, to| both_ends::<8>(from, to, len)),
            16 => blocks!(|from, to| ptr::copy(from, to, 16)),
            24 => blocks!(|from, to| ptr::copy(from, to, 24)),
            32 => blocks!(|from, to| ptr::copy(from, to, 32)),
            64 => blocks!(|from, to| ptr::copy(from, to, 64)),
            17..32 => blocks!(|from, to| both_ends::<16>(from, to, len)),
            33..64 => blocks!(|from, to| both_ends::<32>(from, to, len)),
            65..=128 => blocks!(|from, to| both_ends::<64>(from, to, len)),
            _ => blocks!(|from, to| ptr::copy(from, to, len)),
        }
    }
}
