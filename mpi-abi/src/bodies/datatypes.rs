//! Questions about datatypes, and the types that are found rather than constructed.

use datatype::Basic::{
    self, CLongDoubleComplex, Complex4, Complex8, Complex16, Complex32, Integer1, Integer2,
    Integer4, Integer8, Integer16, LongDouble, Real2, Real4, Real8, Real16,
};
use mpi_core::Shared;
use mpi_core::types::Origin;
use parking_lot::Mutex;

use super::prelude::*;

type New = Out<Handle<Type>>;

pub fn type_commit(datatype: New) -> Result<()> {
    datatype.get().get()?.commit();
    Ok(())
}

pub fn type_free(handle: New) -> Result<()> {
    let datatype = handle.get().get()?;
    if is_found(datatype) {
        fail!(Type, "a datatype that was found by its precision cannot be freed");
    }
    datatype.free()?;
    handle.give(Handle::null())
}

pub fn type_size(datatype: &Datatype, size: Out<impl Int>) -> Result<()> {
    size.give_or_undefined(Some(datatype.map.size()))
}

pub fn type_get_extent<N: Int>(datatype: &Datatype, lb: Out<N>, extent: Out<N>) -> Result<()> {
    lb.give_number(datatype.map.lb())?;
    extent.give_number(datatype.map.extent())
}

pub fn type_get_true_extent<N: Int>(datatype: &Datatype, lb: Out<N>, extent: Out<N>) -> Result<()> {
    lb.give_number(datatype.map.true_lb())?;
    extent.give_number(datatype.map.true_extent())
}

pub fn type_extent(datatype: &Datatype, extent: Out<isize>) -> Result<()> {
    extent.give(datatype.map.extent())
}

pub fn type_lb(datatype: &Datatype, lb: Out<isize>) -> Result<()> {
    lb.give(datatype.map.lb())
}

pub fn type_ub(datatype: &Datatype, ub: Out<isize>) -> Result<()> {
    ub.give(datatype.map.lb() + datatype.map.extent())
}

/// How many integers, addresses, large counts and types it was made from.
fn sizes(datatype: &Type) -> [usize; 4] {
    (datatype.origin.as_ref()).map_or([0; 4], |origin| {
        [
            origin.integers.len(),
            origin.addresses.len(),
            origin.large_counts.len(),
            origin.types.len(),
        ]
    })
}

fn combiner(datatype: &Type) -> c_int {
    datatype.origin.as_ref().map_or(MPI_COMBINER_NAMED, |origin| origin.combiner)
}

fn check_small(datatype: &Type) -> Result<()> {
    if sizes(datatype)[2] != 0 {
        fail!(Type, "the datatype was made with large counts; use this function's _c form");
    }
    Ok(())
}

pub fn type_get_envelope(
    datatype: &Datatype,
    integers: Out<c_int>,
    addresses: Out<c_int>,
    types: Out<c_int>,
    kind: Out<c_int>,
) -> Result<()> {
    check_small(datatype)?;
    let [i, a, _, t] = sizes(datatype);
    [(integers, i), (addresses, a), (types, t)]
        .iter()
        .try_for_each(|(out, size)| out.give_number(*size))?;
    kind.give(combiner(datatype))
}

pub fn type_get_envelope_c(
    datatype: &Datatype,
    integers: Out<i64>,
    addresses: Out<i64>,
    large_counts: Out<i64>,
    types: Out<i64>,
    kind: Out<c_int>,
) -> Result<()> {
    [integers, addresses, large_counts, types]
        .iter()
        .zip(sizes(datatype))
        .try_for_each(|(out, size)| out.give_number(size))?;
    kind.give(combiner(datatype))
}

fn give_contents(
    datatype: &Type,
    room: [i64; 4],
    integers: Array<c_int>,
    addresses: Array<isize>,
    types: Array<Handle<Type>>,
) -> Result<&Origin> {
    let origin =
        datatype.origin.as_ref().ok_or_else(|| error!(Type, "a named datatype has no contents"))?;
    if room.iter().zip(sizes(datatype)).any(|(&room, size)| room < size as i64) {
        fail!(Arg, "the arrays hold {room:?}, and the contents are {:?}", sizes(datatype));
    }
    integers.fill(origin.integers.iter().copied())?;
    addresses.fill(origin.addresses.iter().copied())?;
    let handle = |each: &Shared<Type>| {
        Handle::of_index(if is_found(each) { each.index() } else { each.export() })
    };
    types.fill(origin.types.iter().map(handle))?;
    Ok(origin)
}

pub fn type_get_contents(
    datatype: &Datatype,
    max_integers: c_int,
    max_addresses: c_int,
    max_types: c_int,
    integers: Array<c_int>,
    addresses: Array<isize>,
    types: Array<Handle<Type>>,
) -> Result<()> {
    check_small(datatype)?;
    give_contents(
        datatype,
        [max_integers, max_addresses, 0, max_types].map(i64::from),
        integers,
        addresses,
        types,
    )
    .map(drop)
}

pub fn type_get_contents_c(
    datatype: &Datatype,
    max_integers: i64,
    max_addresses: i64,
    max_large_counts: i64,
    max_types: i64,
    integers: Array<c_int>,
    addresses: Array<isize>,
    large_counts: Array<i64>,
    types: Array<Handle<Type>>,
) -> Result<()> {
    let room = [max_integers, max_addresses, max_large_counts, max_types];
    large_counts.fill(
        give_contents(datatype, room, integers, addresses, types)?.large_counts.iter().copied(),
    )
}

pub fn type_set_name(datatype: &Datatype, name: String) -> Result<()> {
    *datatype.name.lock() = name;
    Ok(())
}

pub fn type_get_name(datatype: Handle<Type>, name: Text, length: Out<c_int>) -> Result<()> {
    name.give(&datatype.name(|datatype| &datatype.name)?, MPI_MAX_OBJECT_NAME, length)
}

const INTEGERS: [Basic; 5] = [Integer1, Integer2, Integer4, Integer8, Integer16];

pub fn type_match_size(class: c_int, size: c_int, new: New) -> Result<()> {
    let choices: &[Basic] = match class {
        MPI_TYPECLASS_INTEGER => &INTEGERS,
        MPI_TYPECLASS_REAL => &[Real2, Real4, Real8, Real16],
        MPI_TYPECLASS_COMPLEX => &[Complex4, Complex8, Complex16, Complex32],
        _ => fail!(Arg, "{class} is no MPI_TYPECLASS_ constant"),
    };
    let found = choices.iter().find(|basic| basic.size() as c_int == size);
    new.export(Type::basic(
        *found.ok_or_else(|| error!(Arg, "no type of that class has {size} bytes"))?,
    ))
}

/// The standard lets the answer be null for a pair that `MPI_MINLOC` does not take.
pub fn type_get_value_index(value: &Datatype, index: &Datatype, pair: New) -> Result<()> {
    use Basic::*;
    const PAIRS: [[Basic; 3]; 9] = [
        [Float, Int, FloatInt],
        [Double, Int, DoubleInt],
        [Long, Int, LongInt],
        [Int, Int, TwoInt],
        [Short, Int, ShortInt],
        [LongDouble, Int, LongDoubleInt],
        [Real, Real, TwoReal],
        [DoublePrecision, DoublePrecision, TwoDoublePrecision],
        [Integer, Integer, TwoInteger],
    ];
    let found = PAIRS
        .iter()
        .find(|pair| [pair[0] as u32, pair[1] as u32] == [value.index(), index.index()]);
    pair.give(found.map_or(Handle::null(), |pair| Handle::of_index(pair[2] as u32)))
}

/// Types asked for by precision and range. Asking again gives the same handle.
static FOUND: Mutex<Vec<Shared<Type>>> = Mutex::new(Vec::new());

pub(super) fn is_found(datatype: &Type) -> bool {
    matches!(
        combiner(datatype),
        MPI_COMBINER_F90_INTEGER | MPI_COMBINER_F90_REAL | MPI_COMBINER_F90_COMPLEX
    )
}

/// `kinds` pairs each type with the most that it gives of each of `asked`.
fn find<const N: usize>(
    kind: c_int,
    asked: [c_int; N],
    kinds: impl IntoIterator<Item = (Basic, [c_int; N])>,
    new: New,
) -> Result<()> {
    let suffices = |most: &[c_int; N]| asked.iter().zip(most).all(|(asked, most)| asked <= most);
    let basic =
        kinds.into_iter().find(|(_, most)| suffices(most)).filter(|_| asked != [MPI_UNDEFINED; N]);
    let (basic, _) = basic
        .ok_or_else(|| error!(Arg, "no Fortran type has the precision and range {asked:?}"))?;
    let mut found = FOUND.lock();
    let is_it = |each: &Shared<Type>| {
        each.origin
            .as_ref()
            .is_some_and(|origin| origin.combiner == kind && origin.integers == asked)
    };
    if !found.iter().any(is_it) {
        let mut origin = Origin::default();
        (origin.combiner, origin.integers) = (kind, asked.to_vec());
        let datatype = Object::new(Type::new(Type::basic(basic).map.clone(), Some(origin)))?;
        datatype.commit();
        found.push(datatype);
    }
    new.give(Handle::of_index(
        found.iter().find(|each| is_it(each)).expect("it is there now").index(),
    ))
}

pub fn type_create_f90_integer(range: c_int, new: New) -> Result<()> {
    find(
        MPI_COMBINER_F90_INTEGER,
        [range],
        INTEGERS.into_iter().zip([[2], [4], [9], [18], [38]]),
        new,
    )
}

/// Of gfortran's kinds of real. The third is C's `long double`.
const PRECISIONS: [[c_int; 2]; 4] = [[6, 37], [15, 307], [18, 4931], [33, 4931]];

pub fn type_create_f90_real(precision: c_int, range: c_int, new: New) -> Result<()> {
    let kinds = [Real4, Real8, LongDouble, Real16].into_iter().zip(PRECISIONS);
    find(MPI_COMBINER_F90_REAL, [precision, range], kinds, new)
}

pub fn type_create_f90_complex(precision: c_int, range: c_int, new: New) -> Result<()> {
    let kinds = [Complex8, Complex16, CLongDoubleComplex, Complex32].into_iter().zip(PRECISIONS);
    find(MPI_COMBINER_F90_COMPLEX, [precision, range], kinds, new)
}

pub fn get_address(location: Address, address: Out<isize>) -> Result<()> {
    address.give(location.pointer().expose_provenance() as isize)
}

pub fn aint_add(base: isize, displacement: isize) -> isize {
    base.wrapping_add(displacement)
}

pub fn aint_diff(first: isize, second: isize) -> isize {
    first.wrapping_sub(second)
}
