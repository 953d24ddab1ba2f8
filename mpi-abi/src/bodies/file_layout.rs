//! How a datatype is laid out in a file's data representation.

use std::collections::HashMap;

use datatype::{Basic, Datatype as Map, GridAxis, Order, SubarrayAxis};
use mpi_core::types::Origin;
use mpi_io::Representation;

use super::constructors::distribution;
use super::prelude::*;

/// The type as the same constructors would make it on a machine whose predefined types have the
/// representation's sizes and need no alignment. What was given in bytes stays as it is.
pub(super) fn in_file(datatype: &Datatype, representation: &Representation) -> Result<Map> {
    if representation.is_native() {
        return Ok(datatype.map.clone());
    }
    // A loop, because the user chooses the depth.
    let (mut made, mut stack) = (HashMap::<u32, Map>::new(), vec![(datatype, false)]);
    while let Some((next, has_parts)) = stack.pop() {
        let map = match (
            next.origin.as_ref().filter(|origin| !origin.types.is_empty()),
            next.map.uniform(),
        ) {
            _ if made.contains_key(&next.index()) => continue,
            (Some(origin), _) if !has_parts => {
                stack.push((next, true));
                stack.extend(origin.types.iter().map(|part| (&**part, false)));
                continue;
            }
            (Some(origin), _) => {
                let parts: Vec<_> = origin.types.iter().map(|part| &made[&part.index()]).collect();
                Arguments::of(origin).construct(origin.combiner, &parts)?
            }
            (None, Some(basic)) if next.map.size() > 0 => {
                Map::contiguous(representation.size_of(basic)?, &Map::basic(Basic::Byte))?
            }
            (None, _) => next.map.clone(),
        };
        made.insert(next.index(), map);
    }
    Ok(made[&datatype.index()].clone())
}

/// What is left of a constructor's arguments, which are read in the order of its parameters.
struct Arguments<'a> {
    integers: &'a [c_int],
    addresses: &'a [isize],
    /// In a large-count form these hold every size, whether in items or in bytes.
    large_counts: Option<&'a [i64]>,
}

fn take(from: &mut &[impl Int], count: usize) -> Vec<isize> {
    let taken = from.split_off(..count).expect("the constructor noted them");
    taken.iter().map(|each| each.wide() as isize).collect()
}

impl<'a> Arguments<'a> {
    fn of(origin: &'a Origin) -> Self {
        let large_counts = Some(&*origin.large_counts).filter(|counts| !counts.is_empty());
        Self { integers: &origin.integers, addresses: &origin.addresses, large_counts }
    }

    fn ints(&mut self, count: usize) -> Vec<isize> {
        take(&mut self.integers, count)
    }

    fn offsets(&mut self, count: usize, in_bytes: bool) -> Vec<isize> {
        match &mut self.large_counts {
            Some(counts) => take(counts, count),
            None if in_bytes => take(&mut self.addresses, count),
            None => self.ints(count),
        }
    }

    fn sizes(&mut self, count: usize) -> Vec<usize> {
        self.offsets(count, false).into_iter().map(isize::cast_unsigned).collect()
    }

    fn size(&mut self) -> usize {
        self.sizes(1)[0]
    }

    fn blocks(&mut self, in_bytes: bool) -> Vec<(usize, isize)> {
        let count = self.size();
        self.sizes(count).into_iter().zip(self.offsets(count, in_bytes)).collect()
    }

    fn order(&mut self) -> Order {
        if self.ints(1)[0] == MPI_ORDER_C as isize { Order::C } else { Order::Fortran }
    }

    fn construct(mut self, combiner: c_int, parts: &[&Map]) -> Result<Map> {
        let old = parts[0];
        match combiner {
            MPI_COMBINER_DUP => Ok(old.dup()),
            MPI_COMBINER_CONTIGUOUS => Map::contiguous(self.size(), old),
            MPI_COMBINER_VECTOR => {
                Map::vector(self.size(), self.size(), self.offsets(1, false)[0], old)
            }
            MPI_COMBINER_HVECTOR => {
                Map::hvector(self.size(), self.size(), self.offsets(1, true)[0], old)
            }
            MPI_COMBINER_INDEXED => Map::indexed(self.blocks(false), old),
            MPI_COMBINER_HINDEXED => Map::hindexed(self.blocks(true), old),
            MPI_COMBINER_INDEXED_BLOCK => {
                let count = self.size();
                Map::indexed_block(self.size(), self.offsets(count, false), old)
            }
            MPI_COMBINER_HINDEXED_BLOCK => {
                let count = self.size();
                Map::hindexed_block(self.size(), self.offsets(count, true), old)
            }
            MPI_COMBINER_STRUCT => {
                let fields = self.blocks(true).into_iter().zip(parts);
                Map::structure(fields.map(|((len, at), &part)| (len, at, part)))
            }
            MPI_COMBINER_RESIZED => {
                Map::resized(old, self.offsets(1, true)[0], self.offsets(1, true)[0])
            }
            MPI_COMBINER_SUBARRAY => {
                let count = self.ints(1)[0] as usize;
                let [sizes, subsizes, starts] = [(); 3].map(|()| self.sizes(count));
                let axis = |at: usize| SubarrayAxis {
                    size: sizes[at],
                    subsize: subsizes[at],
                    start: starts[at],
                };
                Map::subarray(&Vec::from_iter((0..count).map(axis)), self.order(), old)
            }
            MPI_COMBINER_DARRAY => {
                let [size, rank, count] = [(); 3].map(|()| self.ints(1)[0] as usize);
                let sizes = self.sizes(count);
                let [kinds, arguments, processes] = [(); 3].map(|()| self.ints(count));
                let axis = |at: usize| {
                    let distribution = distribution(kinds[at] as c_int, arguments[at] as c_int)?;
                    Ok(GridAxis {
                        size: sizes[at],
                        distribution,
                        processes: processes[at] as usize,
                    })
                };
                Map::darray(
                    size,
                    rank,
                    &(0..count).map(axis).collect::<Result<Vec<_>>>()?,
                    self.order(),
                    old,
                )
            }
            _ => fail!(Type, "a datatype with combiner {combiner} has no layout in a file"),
        }
    }
}
