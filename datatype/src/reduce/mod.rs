//! The predefined reduction operations.
//!
//! A kernel works on packed elements, so a pair has no padding here. Every instruction set gives
//! the same bits: the loops only widen, and never reorder or fuse the arithmetic.

mod loops;
mod number;
mod table;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x87;

use std::mem::MaybeUninit;

use base::device::STAGE_BYTES;

use crate::basic::Basic;
use crate::buffer::{BOUNCE_BYTES, Buffer, Plain};
use loops::{Isa, Loop};

macro_rules! ops {
    ($($variant:ident $name:literal,)*) => {
        /// A predefined operation. `op as usize` is its position in [`Op::ALL`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {
            $(#[doc = concat!("`", $name, "`")] $variant,)*
        }

        impl Op {
            pub const ALL: &[Op] = &[$(Op::$variant,)*];

            /// The name of the C constant.
            pub const fn name(self) -> &'static str {
                match self { $(Op::$variant => $name,)* }
            }
        }
    };
}

ops! {
    Max "MPI_MAX",
    Min "MPI_MIN",
    Sum "MPI_SUM",
    Prod "MPI_PROD",
    Land "MPI_LAND",
    Band "MPI_BAND",
    Lor "MPI_LOR",
    Bor "MPI_BOR",
    Lxor "MPI_LXOR",
    Bxor "MPI_BXOR",
    Minloc "MPI_MINLOC",
    Maxloc "MPI_MAXLOC",
    Replace "MPI_REPLACE",
    NoOp "MPI_NO_OP",
}

/// One operation on one predefined type, compiled for this CPU.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    run: Loop,
    element_bytes: usize,
}

impl Kernel {
    /// `None` if the operation is not defined on the type. It costs a table look-up.
    ///
    /// Beyond the standard, and as in MPICH, `MPI_CHAR` and `MPI_CHARACTER` are integers, and the
    /// logical operations take every integer.
    #[inline]
    pub fn select(op: Op, basic: Basic) -> Option<Kernel> {
        table::KERNELS[Isa::best() as usize][op as usize][basic as usize]
    }

    /// The packed size of an element.
    #[inline]
    pub fn element_bytes(self) -> usize {
        self.element_bytes
    }

    /// `inout = input op inout`. It panics as [`combine`](Self::combine) does.
    #[inline]
    pub fn apply(self, input: &Buffer, inout: &Buffer) {
        self.combine(input, inout, inout);
    }

    /// `out = left op right` over all of `left`, in any three layouts and at any alignment.
    /// `out` may be one of the operands.
    ///
    /// # Panics
    /// If `left` is longer than another, or is not whole elements.
    #[inline]
    pub fn combine(self, left: &Buffer, right: &Buffer, out: &Buffer) {
        assert!(left.len() <= right.len().min(out.len()), "the left operand is the longest");
        match (left.as_contiguous(), right.as_contiguous(), out.as_contiguous()) {
            // SAFETY: the buffers' makers vouched for them, and `select` asked the CPU.
            (Some(a), Some(b), Some(out)) => unsafe { (self.run)(a, b, out, left.len()) },
            _ => self.combine_scattered(left, right, out),
        }
    }

    /// The same, with no layout to ask about.
    #[inline(always)]
    pub fn combine_plain(self, left: Plain, right: Plain, out: Plain) {
        assert!(left.size() <= right.size().min(out.size()), "the left operand is the longest");
        // SAFETY: as in `combine`.
        unsafe { (self.run)(left.start(), right.start(), out.start(), left.size()) }
    }

    #[inline(never)]
    fn combine_scattered(self, left: &Buffer, right: &Buffer, out: &Buffer) {
        if [left, right, out].iter().any(|each| each.residence().is_some()) {
            // The same loops then give the same bits. Each trip to a device costs microseconds.
            let len = 2 * left.len().clamp(self.element_bytes, 4 * STAGE_BYTES);
            self.combine_through(&mut Box::new_uninit_slice(len), left, right, out);
        } else {
            self.combine_through(&mut [MaybeUninit::uninit(); 2 * BOUNCE_BYTES], left, right, out);
        }
    }

    #[inline(always)]
    fn combine_through(
        self,
        bounce: &mut [MaybeUninit<u8>],
        left: &Buffer,
        right: &Buffer,
        out: &Buffer,
    ) {
        let (first, half) = (bounce.as_mut_ptr().cast::<u8>(), bounce.len() / 2);
        let second = first.wrapping_add(half);
        let step = half / self.element_bytes * self.element_bytes;
        for offset in (0..left.len()).step_by(step) {
            let len = step.min(left.len() - offset);
            // SAFETY: `len` bytes fit in each half of `bounce`, and are written before they are
            // read. The rest is as in `combine`.
            unsafe {
                let packed = |operand: &Buffer, spare: *mut u8| match operand.as_contiguous() {
                    Some(start) => start.add(offset),
                    None => {
                        operand.transfer::<true>(offset, spare, len);
                        spare
                    }
                };
                let (a, b) = (packed(left, first), packed(right, second));
                if let Some(out) = out.as_contiguous() {
                    (self.run)(a, b, out.add(offset), len);
                } else {
                    (self.run)(a, b, second, len);
                    out.transfer::<false>(offset, second, len);
                }
            }
        }
    }
}
