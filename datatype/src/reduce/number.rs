//! The elements of reductions and the arithmetic on them. Any bits are a valid element.

use std::cmp::Ordering;
use std::ops::{BitAnd, BitOr, BitXor};

use half::{bf16, f16};
use rustc_apfloat::Float;
use rustc_apfloat::ieee::Quad;

use super::loops::Combine;

pub(super) trait Number: Copy {
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! numbers {
    ($($type:ty),*: |$a:ident, $b:ident| $plus:expr, $minus:expr, $times:expr) => {$(
        impl Number for $type {
            #[inline(always)]
            fn plus(self, $b: Self) -> Self { let $a = self; $plus }
            #[inline(always)]
            fn minus(self, $b: Self) -> Self { let $a = self; $minus }
            #[inline(always)]
            fn times(self, $b: Self) -> Self { let $a = self; $times }
        }
    )*};
}

numbers!(i8, i16, i32, i64, i128, u8, u16, u32, u64:
    |a, b| a.wrapping_add(b), a.wrapping_sub(b), a.wrapping_mul(b));
numbers!(bf16, f16, f32, f64: |a, b| a + b, a - b, a * b);
numbers!(Binary128: |a, b|
    Binary128((a.soft() + b.soft()).value.to_bits()),
    Binary128((a.soft() - b.soft()).value.to_bits()),
    Binary128((a.soft() * b.soft()).value.to_bits()));

/// IEEE quadruple precision, in software. It always rounds to nearest.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Binary128(u128);

impl Binary128 {
    fn soft(self) -> Quad {
        Quad::from_bits(self.0)
    }
}

impl PartialEq for Binary128 {
    fn eq(&self, other: &Self) -> bool {
        self.soft() == other.soft()
    }
}

impl PartialOrd for Binary128 {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.soft().partial_cmp(&other.soft())
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Complex<T>(T, T);

impl<T: Number> Number for Complex<T> {
    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Complex(self.0.plus(other.0), self.1.plus(other.1))
    }

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        Complex(self.0.minus(other.0), self.1.minus(other.1))
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        let (Complex(a, b), Complex(c, d)) = (self, other);
        Complex(a.times(c).minus(b.times(d)), a.times(d).plus(b.times(c)))
    }
}

/// A value and its index.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(super) struct Located<V, I>(V, I);

macro_rules! operations {
    ($($name:ident [$($bound:tt)*] |$a:ident, $b:ident| $result:expr;)*) => {$(
        pub(super) struct $name;

        impl<T: $($bound)*> Combine<T> for $name {
            #[inline(always)]
            fn combine($a: T, $b: T) -> T { $result }
        }
    )*};
}

operations! {
    Max [PartialOrd] |a, b| if a > b { a } else { b };
    Min [PartialOrd] |a, b| if a < b { a } else { b };
    Sum [Number] |a, b| a.plus(b);
    Prod [Number] |a, b| a.times(b);
    Band [BitAnd<Output = T>] |a, b| a & b;
    Bor [BitOr<Output = T>] |a, b| a | b;
    Bxor [BitXor<Output = T>] |a, b| a ^ b;
    Land [From<bool> + PartialEq] |a, b| T::from(truth(a) & truth(b));
    Lor [From<bool> + PartialEq] |a, b| T::from(truth(a) | truth(b));
    Lxor [From<bool> + PartialEq] |a, b| T::from(truth(a) ^ truth(b));
    Replace [Copy] |a, _b| a;
    NoOp [Copy] |_a, b| b;
}

#[inline(always)]
fn truth<T: From<bool> + PartialEq>(value: T) -> bool {
    value != T::from(false)
}

/// `MPI_MAXLOC` or `MPI_MINLOC`. A tie goes to the lower index in both.
pub(super) struct Extreme<const MAX: bool>;

impl<V, I, const MAX: bool> Combine<Located<V, I>> for Extreme<MAX>
where
    V: Copy + PartialOrd,
    I: Copy + PartialOrd,
{
    #[inline(always)]
    fn combine(left: Located<V, I>, right: Located<V, I>) -> Located<V, I> {
        let (Located(a, i), Located(b, j)) = (left, right);
        let better = if MAX { a > b } else { a < b };
        if better || (a == b && i < j) { left } else { right }
    }
}
