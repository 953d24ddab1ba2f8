//! Which operation is defined on which type, evaluated at compile time.

use half::{bf16, f16};

use super::loops::{Isa, Loop, plain};
use super::number::*;
#[cfg(target_arch = "x86_64")]
use super::x87::Extended as LongDouble;
use super::{Kernel, Op};
use crate::basic::{Basic, Form, Scalar};

#[cfg(not(target_arch = "x86_64"))]
type LongDouble = Binary128;

type Table = [[[Option<Kernel>; Basic::ALL.len()]; Op::ALL.len()]; Isa::ALL.len()];

pub(super) static KERNELS: Table = {
    let (ops, basics) = (Op::ALL.len(), Basic::ALL.len());
    let mut table: Table = [[[None; _]; _]; _];
    let mut cell = 0;
    while cell < Isa::ALL.len() * ops * basics {
        let (isa, op, basic) = (cell / basics / ops, cell / basics % ops, cell % basics);
        if let Some(run) = find(Isa::ALL[isa], Op::ALL[op], Basic::ALL[basic]) {
            table[isa][op][basic] = Some(Kernel { run, element_bytes: Basic::ALL[basic].size() });
        }
        cell += 1;
    }
    table
};

const fn find(isa: Isa, op: Op, basic: Basic) -> Option<Loop> {
    /// The loop for `op` on `$type`, if it is one of those named.
    macro_rules! among {
        (vector $type:ty: $($op:ident)*) => {
            match op { $(Op::$op => Some(isa.vectorised::<$type, $op>()),)* _ => None }
        };
        (plain $type:ty: $($op:ident)*) => {
            match op { $(Op::$op => Some(plain::<$type, $op> as Loop),)* _ => None }
        };
    }
    /// Only comparison depends on the sign, so the rest share the loops of the signed type.
    macro_rules! integer {
        ($how:ident $type:ty, $signed:ty) => {
            match op {
                Op::Max | Op::Min => among!($how $type: Max Min),
                _ => among!($how $signed: Sum Prod Land Lor Lxor Band Bor Bxor),
            }
        };
    }
    macro_rules! floating {
        ($how:ident $type:ty) => {
            match basic.form() {
                Form::Planar(_) => among!($how Complex<$type>: Sum Prod),
                _ => among!($how $type: Max Min Sum Prod),
            }
        };
    }
    type Maxloc = Extreme<true>;
    type Minloc = Extreme<false>;

    if matches!(op, Op::Replace | Op::NoOp) {
        return match basic.size() {
            0 => None,
            1 => among!(plain [u8; 1]: Replace NoOp),
            2 => among!(plain [u8; 2]: Replace NoOp),
            4 => among!(plain [u8; 4]: Replace NoOp),
            6 => among!(plain [u8; 6]: Replace NoOp),
            8 => among!(plain [u8; 8]: Replace NoOp),
            12 => among!(plain [u8; 12]: Replace NoOp),
            16 => among!(plain [u8; 16]: Replace NoOp),
            20 => among!(plain [u8; 20]: Replace NoOp),
            32 => among!(plain [u8; 32]: Replace NoOp),
            _ => panic!("a predefined type has a size with no loop"),
        };
    }
    match basic.form() {
        Form::Opaque(_) | Form::Marker => None,
        Form::Bits => among!(vector i8: Band Bor Bxor),
        Form::Truth(_) if !matches!(op, Op::Land | Op::Lor | Op::Lxor) => None,
        Form::Pair(value, index) => match (value.scalar(), index.scalar()) {
            (Scalar::I16, Scalar::I32) => among!(plain Located<i16, i32>: Maxloc Minloc),
            (Scalar::I32, Scalar::I32) => among!(plain Located<i32, i32>: Maxloc Minloc),
            (Scalar::I64, Scalar::I32) => among!(plain Located<i64, i32>: Maxloc Minloc),
            (Scalar::F32, Scalar::I32) => among!(plain Located<f32, i32>: Maxloc Minloc),
            (Scalar::F64, Scalar::I32) => among!(plain Located<f64, i32>: Maxloc Minloc),
            (Scalar::F32, Scalar::F32) => among!(plain Located<f32, f32>: Maxloc Minloc),
            (Scalar::F64, Scalar::F64) => among!(plain Located<f64, f64>: Maxloc Minloc),
            (Scalar::X87 | Scalar::F128, Scalar::I32) => {
                among!(plain Located<LongDouble, i32>: Maxloc Minloc)
            }
            _ => panic!("a predefined pair has no loop"),
        },
        _ => match basic.scalar() {
            Scalar::I8 => integer!(vector i8, i8),
            Scalar::U8 => integer!(vector u8, i8),
            Scalar::I16 => integer!(vector i16, i16),
            Scalar::U16 => integer!(vector u16, i16),
            Scalar::I32 => integer!(vector i32, i32),
            Scalar::U32 => integer!(vector u32, i32),
            Scalar::I64 => integer!(vector i64, i64),
            Scalar::U64 => integer!(vector u64, i64),
            Scalar::I128 => integer!(plain i128, i128),
            Scalar::F16 => floating!(plain f16),
            Scalar::Bf16 => floating!(plain bf16),
            Scalar::F32 => floating!(vector f32),
            Scalar::F64 => floating!(vector f64),
            Scalar::F128 => floating!(plain Binary128),
            Scalar::X87 => floating!(plain LongDouble),
        },
    }
}
