//! The standard's portable representation: big-endian, IEEE, with fixed sizes and no padding.

use base::{Result, fail};
use rustc_apfloat::ieee::{Quad, X87DoubleExtended};
use rustc_apfloat::{Float, FloatConvert};

use crate::basic::{Basic, Form, Scalar};
use crate::buffer::Buffer;
use crate::datatype::Datatype;
use crate::signature::Measure;

/// The external bytes of a type that is not a pair.
pub(crate) fn size(basic: Basic) -> usize {
    match basic {
        Basic::Long | Basic::UnsignedLong => 4,
        Basic::Wchar => 2,
        _ => basic.size(),
    }
}

impl Datatype {
    /// The external bytes of one item. It is never more than [`size`](Self::size).
    pub fn external32_size(&self) -> usize {
        self.0.signature.total(Measure::External32)
    }

    /// Writes `data`, whole items of this type, at the start of `out`, and returns the bytes
    /// written. An integer too wide for its external size loses its high bytes.
    pub fn pack_external32(&self, data: &Buffer, out: &mut [u8]) -> Result<usize> {
        let (items, len) = self.external_items(data, out.len())?;
        let mut native = vec![0; data.len()];
        data.pack(0, &mut native);
        self.for_each_number(items, |scalar, inside, outside| {
            let mut bits = read_native(&native[inside]);
            if scalar == Scalar::X87 {
                let number: Quad =
                    X87DoubleExtended::from_bits(bits & X87_BITS).convert(&mut false).value;
                bits = number.to_bits();
            }
            let bytes = &bits.to_be_bytes()[16 - outside.len()..];
            out[outside].copy_from_slice(bytes);
        });
        Ok(len)
    }

    /// Fills `data`, whole items of this type, from the start of `bytes`, and returns the bytes
    /// read.
    pub fn unpack_external32(&self, bytes: &[u8], data: &Buffer) -> Result<usize> {
        let (items, len) = self.external_items(data, bytes.len())?;
        let mut native = vec![0; data.len()];
        self.for_each_number(items, |scalar, inside, outside| {
            let external = &bytes[outside];
            let negative = scalar == Scalar::I64 && external[0] >= 0x80;
            let sign = if negative { u128::MAX } else { 0 };
            let mut bits = external.iter().fold(sign, |bits, &byte| bits << 8 | u128::from(byte));
            if scalar == Scalar::X87 {
                let number: X87DoubleExtended = Quad::from_bits(bits).convert(&mut false).value;
                bits = number.to_bits();
            }
            write_native(bits, &mut native[inside]);
        });
        data.unpack(0, &native);
        Ok(len)
    }

    /// The items in `data` and their external bytes, which must fit in `room`.
    fn external_items(&self, data: &Buffer, room: usize) -> Result<(usize, usize)> {
        let items = data.len().checked_div(self.size()).unwrap_or(0);
        assert_eq!(items * self.size(), data.len(), "not whole items of {self:?}");
        let len = items * self.external32_size();
        if len > room {
            fail!(Truncate, "the data takes {len} bytes in external32, but the buffer has {room}");
        }
        Ok((items, len))
    }

    /// Visits every number with its place in the packed form and in the external one.
    fn for_each_number(&self, items: usize, mut visit: impl FnMut(Scalar, Place, Place)) {
        let (mut inside, mut outside) = (0, 0);
        let mut numbers_of = |basic: Basic| {
            let parts = if matches!(basic.form(), Form::Planar(_)) { 2 } else { 1 };
            let (native, external) = (basic.size() / parts, size(basic) / parts);
            for _ in 0..parts {
                visit(basic.scalar(), inside..inside + native, outside..outside + external);
                (inside, outside) = (inside + native, outside + external);
            }
        };
        self.0.signature.for_each(items, |basic, count| {
            (0..count).for_each(|_| match basic.form() {
                Form::Pair(value, index) => [value, index].into_iter().for_each(&mut numbers_of),
                _ => numbers_of(basic),
            });
        });
    }
}

type Place = std::ops::Range<usize>;

const X87_BITS: u128 = (1 << 80) - 1;

/// Where the low `len` bytes of a `u128` are in memory.
fn low_bytes(len: usize) -> Place {
    if cfg!(target_endian = "little") { 0..len } else { 16 - len..16 }
}

fn read_native(bytes: &[u8]) -> u128 {
    let mut wide = [0; 16];
    wide[low_bytes(bytes.len())].copy_from_slice(bytes);
    u128::from_ne_bytes(wide)
}

fn write_native(bits: u128, bytes: &mut [u8]) {
    bytes.copy_from_slice(&bits.to_ne_bytes()[low_bytes(bytes.len())]);
}
