//! What random small types do not reach: extremes, bad arguments and fixed encodings.

use base::{Class, Result};
use datatype::{Basic, Buffer, Datatype, Distribution, GridAxis, Order, Run, SubarrayAxis};

fn int() -> Datatype {
    Datatype::basic(Basic::Int)
}

fn buffer_of<T>(data: &mut [T]) -> Buffer {
    // SAFETY: each test keeps its data for as long as the buffer.
    unsafe { Buffer::contiguous(data.as_mut_ptr().cast(), size_of_val(data)) }
}

#[test]
fn a_predefined_type_is_at_its_own_index_and_is_made_of_itself() {
    for (index, &basic) in Basic::ALL.iter().enumerate() {
        let datatype = Datatype::basic(basic);
        assert_eq!(
            (basic as usize, datatype.size(), datatype.uniform()),
            (index, basic.size(), Some(basic))
        );
    }
}

#[test]
fn pairs_have_the_layout_of_their_c_structures() {
    let measure = |basic| (Datatype::basic(basic).size(), Datatype::basic(basic).extent());
    let pairs = [Basic::ShortInt, Basic::FloatInt, Basic::LongInt, Basic::LongDoubleInt];
    assert_eq!(pairs.map(measure), [(6, 8), (8, 8), (12, 16), (20, 32)]);
}

#[test]
fn a_derived_type_is_uniform_unless_its_data_is_mixed() -> Result<()> {
    let (double, ub) = (Datatype::basic(Basic::Double), Datatype::basic(Basic::Ub));
    let with = |len| {
        Datatype::structure([(1, 64, &ub), (2, 0, &int()), (len, 8, &double), (1, 32, &int())])
    };
    assert_eq!((with(0)?.uniform(), with(1)?.uniform()), (Some(Basic::Int), None));
    assert_eq!(Datatype::contiguous(0, &double)?.uniform(), Some(Basic::Double));
    Ok(())
}

#[test]
fn a_trillion_blocks_cost_nothing_to_describe_or_to_seek_in() -> Result<()> {
    let huge = Datatype::vector(1 << 40, 1, 3, &int())?;
    assert_eq!((huge.size(), huge.elements_in(1 << 41)), (1 << 42, Some(1 << 39)));
    assert_eq!(huge.runs(1, (1 << 41) + 1).next(), Some(Run { offset: (12 << 39) + 1, len: 3 }));
    assert_eq!(int().runs(1 << 40, 2).collect::<Vec<_>>(), [Run { offset: 2, len: (4 << 40) - 2 }]);
    Ok(())
}

#[test]
fn nesting_of_any_depth_is_built_packed_and_dropped() -> Result<()> {
    const DEPTH: usize = 100_000;
    let leaves = [Basic::Char, Basic::Byte].map(Datatype::basic);
    let mut nested = leaves[0].clone();
    for level in 1..=DEPTH {
        nested =
            Datatype::structure([(1, 0, &nested), (1, 2 * level as isize, &leaves[level % 2])])?;
    }
    let mut memory: Vec<u8> = (0..=2 * DEPTH).map(|i| (i % 251) as u8).collect();
    let (mut packed, mut external) = (vec![0; DEPTH], vec![0; DEPTH + 1]);
    // SAFETY: `memory` covers the item.
    let buffer = unsafe { Buffer::new(memory.as_mut_ptr(), 1, &nested) };
    buffer.pack(1, &mut packed);
    nested.pack_external32(&buffer, &mut external)?;
    assert!(packed.iter().eq(memory.iter().step_by(2).skip(1)) && external[1..] == packed);
    assert_eq!(nested.elements_in(3), Some(3));
    Ok(())
}

#[test]
fn blocks_of_every_length_are_copied_exactly() -> Result<()> {
    let mut memory: Vec<u8> = (0..1000).map(|i| (i % 251) as u8).collect();
    for len in 1..=140 {
        let vector = Datatype::vector(5, len, 150, &Datatype::basic(Basic::Byte))?;
        let wanted: Vec<u8> =
            memory.chunks(150).take(5).flat_map(|row| &row[..len]).copied().collect();
        let mut packed = vec![0; 5 * len];
        // SAFETY: `memory` covers the item.
        unsafe { Buffer::new(memory.as_mut_ptr(), 1, &vector) }.pack(0, &mut packed);
        assert_eq!(packed, wanted);
    }
    Ok(())
}

#[test]
fn a_null_base_takes_absolute_displacements() -> Result<()> {
    let (first, second, mut out) = (7i32, Box::new(9i32), [0i32; 2]);
    let addresses =
        [&raw const first, &raw const *second].map(|ptr| ptr.expose_provenance() as isize);
    // SAFETY: both integers are alive, and are only read.
    let both = unsafe {
        Buffer::new(std::ptr::null_mut(), 1, &Datatype::hindexed_block(1, addresses, &int())?)
    };
    buffer_of(&mut out).copy_from(&both);
    assert_eq!(out, [7, 9]);
    Ok(())
}

#[test]
#[should_panic(expected = "4 bytes at offset 5 are outside a buffer of 8")]
fn a_range_past_the_end_is_refused() {
    buffer_of(&mut [0u8; 8]).unpack(5, &[0; 4]);
}

#[track_caller]
fn assert_refused(result: Result<Datatype>, class: Class, words: &str) {
    let error = result.unwrap_err();
    assert!(error.class() == class && error.message().contains(words), "{error:?}");
}

#[test]
fn overflow_is_an_error_with_the_value() -> Result<()> {
    let half = Datatype::hvector(1 << 60, 1, 0, &int())?;
    assert_refused(
        Datatype::contiguous(1 << 61, &int()),
        Class::Count,
        "2305843009213693952 items",
    );
    assert_refused(Datatype::structure([(1, 0, &half), (1, 0, &half)]), Class::Count, "block 1");
    assert_refused(Datatype::vector(2, 1, isize::MAX, &int()), Class::Arg, "9223372036854775807");
    assert_refused(Datatype::hvector(3, 1, 1 << 62, &int()), Class::Arg, "3 strides");
    assert_refused(Datatype::hindexed_block(1, [-1 << 62, 1 << 62], &int()), Class::Arg, "block 1");
    assert_refused(Datatype::resized(&int(), isize::MAX, 1), Class::Arg, "extent 1");
    Ok(())
}

#[test]
fn an_impossible_array_is_an_error_with_the_value() {
    let cut = [SubarrayAxis { size: 5, subsize: 3, start: 3 }];
    assert_refused(Datatype::subarray(&cut, Order::C, &int()), Class::Arg, "3 elements from 3");
    assert_refused(Datatype::subarray(&[], Order::C, &int()), Class::Dims, "not 0");
    let darray = |size, rank, distribution| {
        Datatype::darray(
            size,
            rank,
            &[GridAxis { size: 9, distribution, processes: 2 }],
            Order::C,
            &int(),
        )
    };
    assert_refused(darray(2, 2, Distribution::Block(None)), Class::Rank, "rank 2");
    assert_refused(darray(3, 0, Distribution::Block(None)), Class::Arg, "[2]");
    assert_refused(darray(2, 0, Distribution::Block(Some(4))), Class::Arg, "do not cover 9");
    assert_refused(darray(2, 0, Distribution::Cyclic(Some(0))), Class::Arg, "length is 0");
}

#[track_caller]
fn assert_external(basic: Basic, native: &[u8], external: &[u8]) {
    let (datatype, mut data, mut out) =
        (Datatype::basic(basic), native.to_vec(), vec![0; external.len()]);
    assert_eq!(datatype.pack_external32(&buffer_of(&mut data), &mut out), Ok(external.len()));
    assert_eq!(out, external);
    data.fill(0x55);
    assert_eq!(datatype.unpack_external32(external, &buffer_of(&mut data)), Ok(external.len()));
    assert_eq!(data, native);
    let short = datatype.pack_external32(&buffer_of(&mut data), &mut out[1..]);
    assert_eq!(short.unwrap_err().class(), Class::Truncate);
}

#[test]
fn external32_has_the_standards_bytes() {
    assert_external(Basic::Int, &0x0102_0304i32.to_ne_bytes(), &[1, 2, 3, 4]);
    assert_external(Basic::Long, &(-2i64).to_ne_bytes(), &[255, 255, 255, 254]);
    assert_external(Basic::UnsignedLong, &0xffff_fffeu64.to_ne_bytes(), &[255, 255, 255, 254]);
    assert_external(Basic::Wchar, &0x20acu32.to_ne_bytes(), &[0x20, 0xac]);
    let complex = [1f32, -2.0].map(f32::to_ne_bytes).concat();
    assert_external(Basic::Complex, &complex, &[0x3f, 0x80, 0, 0, 0xc0, 0, 0, 0]);
    assert_external(
        Basic::ShortInt,
        &[&1i16.to_ne_bytes()[..], &2i32.to_ne_bytes()].concat(),
        &[0, 1, 0, 0, 0, 2],
    );

    // -1.5
    let quad = 0xbfff_8000u128 << 96;
    let native = if cfg!(target_arch = "x86_64") { 0xbfff_c000u128 << 48 } else { quad };
    assert_external(Basic::LongDouble, &native.to_ne_bytes(), &quad.to_be_bytes());
}
