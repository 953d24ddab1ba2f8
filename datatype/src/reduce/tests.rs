//! Every kernel, on every instruction set that this CPU has, against arithmetic done another way:
//! integers in 128 bits, and floating point in software.

use std::cmp::Ordering;

use fastrand::Rng;
use rustc_apfloat::ieee::{Double, Half, Quad, Single, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use super::table::KERNELS;
use super::{Isa, Kernel, Op};
use crate::basic::{Basic, Form, Scalar};
use crate::{Buffer, Datatype};

/// Runs `$floating` with `$F` the software twin of a scalar, or `$integer` if it has none.
macro_rules! by_scalar {
    ($scalar:expr, $F:ident => $floating:expr, $integer:expr) => {
        match $scalar {
            Scalar::F16 => {
                type $F = Half;
                $floating
            }
            Scalar::Bf16 => {
                type $F = rustc_apfloat::ieee::BFloat;
                $floating
            }
            Scalar::F32 => {
                type $F = Single;
                $floating
            }
            Scalar::F64 => {
                type $F = Double;
                $floating
            }
            Scalar::F128 => {
                type $F = Quad;
                $floating
            }
            Scalar::X87 => {
                type $F = X87DoubleExtended;
                $floating
            }
            _ => $integer,
        }
    };
}

/// The numbers in one element, each as its bits.
type Element = Vec<u128>;

fn scalars(basic: Basic) -> Vec<Scalar> {
    match basic.form() {
        Form::Pair(value, index) => vec![value.scalar(), index.scalar()],
        Form::Planar(part) => vec![part; 2],
        _ => vec![basic.scalar()],
    }
}

fn encode(basic: Basic, elements: &[Element]) -> Vec<u8> {
    let numbers = elements.iter().flat_map(|element| element.iter().zip(scalars(basic)));
    numbers.flat_map(|(bits, scalar)| bits.to_le_bytes().into_iter().take(scalar.size())).collect()
}

/// Often a small whole number, for zeros and ties; otherwise one that uses all the precision.
fn random(scalar: Scalar, rng: &mut Rng) -> u128 {
    let small = rng.bool().then(|| rng.i128(-1..3));
    let full = (Quad::from_i128(rng.i128(..)).value / Quad::from_u128(1 << 123).value).value;
    let number = small.map_or(full, |small| Quad::from_i128(small).value);
    by_scalar!(scalar, F => FloatConvert::<F>::convert(number, &mut false).value.to_bits(), {
        small.map_or(rng.u128(..), |small| small as u128) & u128::MAX >> (128 - 8 * scalar.size())
    })
}

fn compare(scalar: Scalar, a: u128, b: u128) -> Ordering {
    let unsigned = matches!(scalar, Scalar::U8 | Scalar::U16 | Scalar::U32 | Scalar::U64);
    let sign = if unsigned { 0 } else { 1 << (8 * scalar.size() - 1) };
    by_scalar!(scalar, F => F::from_bits(a).partial_cmp(&F::from_bits(b)).unwrap(), (a ^ sign).cmp(&(b ^ sign)))
}

fn expected(op: Op, basic: Basic, a: &Element, b: &Element) -> Element {
    let scalar = basic.scalar();
    let plus = |a, b| by_scalar!(scalar, F => (F::from_bits(a) + F::from_bits(b)).value.to_bits(), u128::wrapping_add(a, b));
    let times = |a, b| by_scalar!(scalar, F => (F::from_bits(a) * F::from_bits(b)).value.to_bits(), u128::wrapping_mul(a, b));
    let negated = |a| by_scalar!(scalar, F => (-F::from_bits(a)).to_bits(), unreachable!());
    let order = compare(scalar, a[0], b[0]);
    let first_if = |condition| if condition { a.clone() } else { b.clone() };
    match op {
        Op::Max => first_if(order.is_gt()),
        Op::Min => first_if(order.is_lt()),
        Op::Maxloc => {
            first_if(order.reverse().then(compare(scalars(basic)[1], a[1], b[1])).is_lt())
        }
        Op::Minloc => first_if(order.then(compare(scalars(basic)[1], a[1], b[1])).is_lt()),
        Op::Replace | Op::NoOp => first_if(op == Op::Replace),
        Op::Sum => a.iter().zip(b).map(|(&a, &b)| plus(a, b)).collect(),
        Op::Prod if a.len() == 2 => vec![
            plus(times(a[0], b[0]), negated(times(a[1], b[1]))),
            plus(times(a[0], b[1]), times(a[1], b[0])),
        ],
        Op::Prod => vec![times(a[0], b[0])],
        Op::Land => vec![(a[0] != 0 && b[0] != 0).into()],
        Op::Lor => vec![(a[0] != 0 || b[0] != 0).into()],
        Op::Lxor => vec![((a[0] != 0) != (b[0] != 0)).into()],
        Op::Band => vec![a[0] & b[0]],
        Op::Bor => vec![a[0] | b[0]],
        Op::Bxor => vec![a[0] ^ b[0]],
    }
}

fn buffer_of<T>(data: &mut [T]) -> Buffer {
    // SAFETY: each test keeps its data for as long as the buffer.
    unsafe { Buffer::contiguous(data.as_mut_ptr().cast(), size_of_val(data)) }
}

#[test]
fn every_kernel_agrees_with_scalar_arithmetic_unaligned_and_in_place() {
    for missing in Isa::ALL.iter().filter(|&&isa| isa > Isa::best()) {
        base::say(format_args!("NOT TESTED: the {missing:?} kernels, which this CPU cannot run"));
    }
    let mut rng = Rng::with_seed(1);
    for (&op, &basic) in
        Op::ALL.iter().flat_map(|op| Basic::ALL.iter().map(move |basic| (op, basic)))
    {
        if Kernel::select(op, basic).is_none() {
            continue;
        }
        for count in [0, 1, 7, 333] {
            let mut element =
                || scalars(basic).into_iter().map(|scalar| random(scalar, &mut rng)).collect();
            let (a, b): (Vec<Element>, Vec<Element>) =
                (0..count).map(|_| (element(), element())).unzip();
            let wanted: Vec<_> = a.iter().zip(&b).map(|(a, b)| expected(op, basic, a, b)).collect();
            let len = count * basic.size();
            let start = |operand: usize| 1 + operand * (len + 2);
            let mut before = vec![0xaa; start(3)];
            before[start(0)..][..len].copy_from_slice(&encode(basic, &a));
            before[start(1)..][..len].copy_from_slice(&encode(basic, &b));
            for out in 0..3 {
                let mut after = before.clone();
                after[start(out)..][..len].copy_from_slice(&encode(basic, &wanted));
                for &isa in Isa::ALL.iter().filter(|&&isa| isa <= Isa::best()) {
                    let mut memory = before.clone();
                    let all = buffer_of(&mut memory);
                    let [left, right, out] =
                        [0, 1, out].map(|operand| all.slice(start(operand), len));
                    KERNELS[isa as usize][op as usize][basic as usize]
                        .unwrap()
                        .combine(&left, &right, &out);
                    assert!(memory == after, "{op:?} of {count} {basic:?} on {isa:?}");
                }
            }
        }
    }
}

#[test]
fn operations_are_defined_where_the_standard_says() {
    use Op::*;
    let on = |basic| -> Vec<Op> {
        let arithmetic = Op::ALL.iter().copied().filter(|op| !matches!(op, Replace | NoOp));
        arithmetic.filter(|&op| Kernel::select(op, basic).is_some()).collect()
    };
    for integer in [Basic::Int, Basic::Char, Basic::Uint64, Basic::Aint, Basic::Integer16] {
        assert_eq!(on(integer), [Max, Min, Sum, Prod, Land, Band, Lor, Bor, Lxor, Bxor]);
    }
    for real in [Basic::Float, Basic::LongDouble, Basic::Real2, Basic::Real16] {
        assert_eq!(on(real), [Max, Min, Sum, Prod]);
    }
    assert_eq!(on(Basic::Complex32), [Sum, Prod]);
    assert_eq!(on(Basic::Logical), [Land, Lor, Lxor]);
    assert_eq!(on(Basic::Byte), [Band, Bor, Bxor]);
    assert_eq!(on(Basic::TwoReal), [Minloc, Maxloc]);
    assert_eq!(on(Basic::Packed), []);
    assert!(
        Basic::ALL
            .iter()
            .all(|&basic| Kernel::select(Replace, basic).is_some() == (basic.size() > 0))
    );
}

#[test]
fn padded_pairs_are_reduced_in_their_own_layout() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(C)]
    struct Pair(f64, i32, u32);
    let (pairs, datatype) = (0..2000, Datatype::basic(Basic::DoubleInt));
    let mut input: Vec<_> = pairs.clone().map(|i| Pair(f64::from(i % 3), 5, 111)).collect();
    let mut inout: Vec<_> = pairs.clone().map(|_| Pair(1.0, 8, 222)).collect();
    // SAFETY: both vectors have that many pairs.
    let [left, right] = [&mut input, &mut inout]
        .map(|v| unsafe { Buffer::new(v.as_mut_ptr().cast(), v.len(), &datatype) });
    Kernel::select(Op::Maxloc, Basic::DoubleInt).unwrap().apply(&left, &right);
    let winners = [Pair(1.0, 8, 222), Pair(1.0, 5, 222), Pair(2.0, 5, 222)];
    assert!(inout.into_iter().eq(pairs.map(|i| winners[i as usize % 3])));
}
