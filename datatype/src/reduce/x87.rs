//! C's `long double` on x86-64, which Rust has no type for.

use std::arch::asm;
use std::cmp::Ordering;

use super::number::Number;

/// Ten bytes of number and six of padding, which arithmetic leaves as the left operand has them.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Extended([u8; 16]);

/// Runs instructions with `left` in `st(0)` and `right` in `st(1)`. They must pop both.
macro_rules! with_both {
    ($left:expr, $right:expr, [$($line:literal),*] $($operands:tt)*) => {
        // SAFETY: both pointers are to 16 bytes. Declaring the whole x87 stack clobbered makes it
        // empty on entry, and the instructions leave it so.
        unsafe {
            asm!(
                "fld tbyte ptr [{right}]",
                "fld tbyte ptr [{left}]",
                $($line,)*
                left = in(reg) $left,
                right = in(reg) $right
                $($operands)*,
                out("st(0)") _, out("st(1)") _, out("st(2)") _, out("st(3)") _,
                out("st(4)") _, out("st(5)") _, out("st(6)") _, out("st(7)") _,
                options(nostack),
            )
        }
    };
}

macro_rules! arithmetic {
    ($($name:ident $instruction:literal,)*) => {$(
        #[inline(always)]
        fn $name(mut self, other: Self) -> Self {
            with_both!(&raw mut self, &raw const other, [$instruction, "fstp tbyte ptr [{left}]", "fstp st(0)"]);
            self
        }
    )*};
}

impl Number for Extended {
    arithmetic! {
        plus "fadd st, st(1)",
        minus "fsub st, st(1)",
        times "fmul st, st(1)",
    }
}

impl PartialOrd for Extended {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let (above, below, unordered): (u8, u8, u8);
        with_both!(
            self,
            other,
            ["fucomip st, st(1)", "fstp st(0)", "seta {above}", "setb {below}", "setp {unordered}"],
            above = out(reg_byte) above,
            below = out(reg_byte) below,
            unordered = out(reg_byte) unordered
        );
        (unordered == 0).then(|| above.cmp(&below))
    }
}

impl PartialEq for Extended {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}
