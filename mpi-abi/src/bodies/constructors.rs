//! The datatype constructors. Each notes its arguments as it reads them, in the order in which
//! `MPI_Type_get_contents` gives them back.

use datatype::{Datatype as Map, Distribution, GridAxis, Order, SubarrayAxis};
use mpi_core::types::Origin;

use super::prelude::*;

type New = Out<Handle<Type>>;

struct Notes(Origin);

impl Notes {
    fn new(combiner: c_int) -> Self {
        let mut origin = Origin::default();
        origin.combiner = combiner;
        Self(origin)
    }

    fn signed<N: Int>(&mut self, value: N) -> isize {
        match N::FORM {
            IntForm::Int => self.0.integers.push(value.wide() as c_int),
            IntForm::Aint => self.0.addresses.push(value.wide() as isize),
            IntForm::Large => self.0.large_counts.push(value.wide()),
        }
        value.wide() as isize
    }

    fn all_signed(&mut self, values: &[impl Int]) -> Vec<isize> {
        values.iter().map(|&value| self.signed(value)).collect()
    }

    fn count(&mut self, count: Count<impl Int>) -> Result<usize> {
        self.signed(count.0);
        count.get()
    }

    fn size(&mut self, value: impl Int, name: &str) -> Result<usize> {
        self.signed(value);
        non_negative(value, name, Class::Arg)
    }

    fn sizes(&mut self, values: &[impl Int], name: &str) -> Result<Vec<usize>> {
        values.iter().map(|&value| self.size(value, name)).collect()
    }

    fn order(&mut self, order: c_int) -> Result<Order> {
        self.signed(order);
        match order {
            MPI_ORDER_C => Ok(Order::C),
            MPI_ORDER_FORTRAN => Ok(Order::Fortran),
            _ => fail!(Arg, "order is {order}; give MPI_ORDER_C or MPI_ORDER_FORTRAN"),
        }
    }

    fn of<'a>(&mut self, old: &'a Datatype) -> &'a Map {
        self.0.types.push(old.share());
        &old.map
    }
}

fn construct(
    combiner: c_int,
    new: New,
    build: impl FnOnce(&mut Notes) -> Result<Map>,
) -> Result<()> {
    let mut notes = Notes::new(combiner);
    let map = build(&mut notes)?;
    new.create(Type::new(map, Some(notes.0)))
}

const BLOCK: &str = "a block length";

pub fn type_contiguous(count: Count<impl Int>, old: &Datatype, new: New) -> Result<()> {
    construct(MPI_COMBINER_CONTIGUOUS, new, |n| Map::contiguous(n.count(count)?, n.of(old)))
}

pub fn type_vector<N: Int>(
    count: Count<N>,
    block: N,
    stride: N,
    old: &Datatype,
    new: New,
) -> Result<()> {
    construct(MPI_COMBINER_VECTOR, new, |n| {
        Map::vector(n.count(count)?, n.size(block, BLOCK)?, n.signed(stride), n.of(old))
    })
}

pub fn type_create_hvector<N: Int>(
    count: Count<N>,
    block: N,
    stride: impl Int,
    old: &Datatype,
    new: New,
) -> Result<()> {
    construct(MPI_COMBINER_HVECTOR, new, |n| {
        Map::hvector(n.count(count)?, n.size(block, BLOCK)?, n.signed(stride), n.of(old))
    })
}

pub fn type_indexed<N: Int>(
    count: Count<N>,
    blocks: &[N],
    places: &[N],
    old: &Datatype,
    new: New,
) -> Result<()> {
    construct(MPI_COMBINER_INDEXED, new, |n| {
        n.count(count)?;
        Map::indexed(n.sizes(blocks, BLOCK)?.into_iter().zip(n.all_signed(places)), n.of(old))
    })
}

pub fn type_create_hindexed<N: Int>(
    count: Count<N>,
    blocks: &[N],
    places: &[impl Int],
    old: &Datatype,
    new: New,
) -> Result<()> {
    construct(MPI_COMBINER_HINDEXED, new, |n| {
        n.count(count)?;
        Map::hindexed(n.sizes(blocks, BLOCK)?.into_iter().zip(n.all_signed(places)), n.of(old))
    })
}

pub fn type_create_indexed_block<N: Int>(
    count: Count<N>,
    block: N,
    places: &[N],
    old: &Datatype,
    new: New,
) -> Result<()> {
    construct(MPI_COMBINER_INDEXED_BLOCK, new, |n| {
        n.count(count)?;
        Map::indexed_block(n.size(block, BLOCK)?, n.all_signed(places), n.of(old))
    })
}

pub fn type_create_hindexed_block<N: Int>(
    count: Count<N>,
    block: N,
    places: &[impl Int],
    old: &Datatype,
    new: New,
) -> Result<()> {
    construct(MPI_COMBINER_HINDEXED_BLOCK, new, |n| {
        n.count(count)?;
        Map::hindexed_block(n.size(block, BLOCK)?, n.all_signed(places), n.of(old))
    })
}

pub fn type_create_struct<N: Int>(
    count: Count<N>,
    blocks: &[N],
    places: &[impl Int],
    types: &[Handle<Type>],
    new: New,
) -> Result<()> {
    construct(MPI_COMBINER_STRUCT, new, |n| {
        n.count(count)?;
        let (blocks, places) = (n.sizes(blocks, BLOCK)?, n.all_signed(places));
        let maps =
            types.iter().map(|handle| Ok(n.of(handle.get()?))).collect::<Result<Vec<_>>>()?;
        Map::structure((0..maps.len()).map(|field| (blocks[field], places[field], maps[field])))
    })
}

pub fn type_create_subarray<N: Int>(
    sizes: &[N],
    subsizes: &[N],
    starts: &[N],
    order: c_int,
    old: &Datatype,
    new: New,
) -> Result<()> {
    construct(MPI_COMBINER_SUBARRAY, new, |n| {
        n.signed(sizes.len() as c_int);
        let (sizes, subsizes, starts) = (
            n.sizes(sizes, "a size")?,
            n.sizes(subsizes, "a subsize")?,
            n.sizes(starts, "a start")?,
        );
        let axis =
            |at: usize| SubarrayAxis { size: sizes[at], subsize: subsizes[at], start: starts[at] };
        Map::subarray(&(0..sizes.len()).map(axis).collect::<Vec<_>>(), n.order(order)?, n.of(old))
    })
}

pub(super) fn distribution(kind: c_int, argument: c_int) -> Result<Distribution> {
    let block = || {
        (argument != MPI_DISTRIBUTE_DFLT_DARG)
            .then(|| non_negative(argument, "a darg", Class::Arg))
            .transpose()
    };
    match kind {
        MPI_DISTRIBUTE_BLOCK => Ok(Distribution::Block(block()?)),
        MPI_DISTRIBUTE_CYCLIC => Ok(Distribution::Cyclic(block()?)),
        MPI_DISTRIBUTE_NONE => Ok(Distribution::None),
        _ => fail!(Arg, "{kind} is no MPI_DISTRIBUTE_ constant"),
    }
}

pub fn type_create_darray(
    size: c_int,
    rank: c_int,
    sizes: &[impl Int],
    kinds: &[c_int],
    arguments: &[c_int],
    processes: &[c_int],
    order: c_int,
    old: &Datatype,
    new: New,
) -> Result<()> {
    construct(MPI_COMBINER_DARRAY, new, |n| {
        let (size, rank) = (n.size(size, "size")?, n.size(rank, "rank")?);
        n.signed(sizes.len() as c_int);
        let sizes = n.sizes(sizes, "a gsize")?;
        n.all_signed(kinds);
        n.all_signed(arguments);
        let processes = n.sizes(processes, "a psize")?;
        let axis = |at: usize| {
            Ok(GridAxis {
                size: sizes[at],
                distribution: distribution(kinds[at], arguments[at])?,
                processes: processes[at],
            })
        };
        let axes = (0..sizes.len()).map(axis).collect::<Result<Vec<_>>>()?;
        Map::darray(size, rank, &axes, n.order(order)?, n.of(old))
    })
}

pub fn type_create_resized<N: Int>(old: &Datatype, lb: N, extent: N, new: New) -> Result<()> {
    construct(MPI_COMBINER_RESIZED, new, |n| {
        Map::resized(n.of(old), n.signed(lb), n.signed(extent))
    })
}

pub fn type_dup(old: &Datatype, new: New) -> Result<()> {
    use mpi_core::attribute::Attributed;
    new.set(Handle::null());
    let mut notes = Notes::new(MPI_COMBINER_DUP);
    let duplicate = Object::new(Type::new(notes.of(old).dup(), Some(notes.0)))?;
    if old.is_committed() {
        duplicate.commit();
    }
    old.attributes().copy_to(old.index(), &duplicate)?;
    new.export(&duplicate)
}
