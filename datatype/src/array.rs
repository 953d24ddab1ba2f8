//! The constructors for parts of multi-dimensional arrays.
//!
//! Both select from one axis at a time, fastest first, and give the result the extent of the
//! whole axis, so that it is the item of the next.

use base::{Result, fail};

use crate::datatype::{Datatype, TypeMap};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last axis varies fastest.
    C,
    /// The first axis varies fastest.
    Fortran,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubarrayAxis {
    pub size: usize,
    pub subsize: usize,
    pub start: usize,
}

/// How an axis is dealt to processes. A block length of `None` is `MPI_DISTRIBUTE_DFLT_DARG`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    Block(Option<usize>),
    Cyclic(Option<usize>),
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GridAxis {
    pub size: usize,
    pub distribution: Distribution,
    pub processes: usize,
}

impl Datatype {
    pub fn subarray(axes: &[SubarrayAxis], order: Order, old: &Datatype) -> Result<Datatype> {
        by_axis(axes.len(), order, old, |index, item| {
            let SubarrayAxis { size, subsize, start } = axes[index];
            if subsize > size || start > size - subsize {
                fail!(
                    Arg,
                    "{subsize} elements from {start} do not fit in dimension {index} of size {size}"
                );
            }
            item.block(subsize)?.shift(item.extents(start)?)?.resize(0, item.extents(size)?)
        })
    }

    /// The share of process `rank` among `size`, in a grid that is numbered in C order.
    pub fn darray(
        size: usize,
        rank: usize,
        axes: &[GridAxis],
        order: Order,
        old: &Datatype,
    ) -> Result<Datatype> {
        if rank >= size {
            fail!(Rank, "rank {rank} is not among {size} processes");
        }
        let grid: Vec<usize> = axes.iter().map(|axis| axis.processes).collect();
        if grid.iter().try_fold(1usize, |product, &n| product.checked_mul(n)) != Some(size) {
            fail!(Arg, "the process grid {grid:?} does not have {size} processes");
        }
        by_axis(axes.len(), order, old, |index, item| {
            let coordinate = rank / grid[index + 1..].iter().product::<usize>() % grid[index];
            axes[index]
                .share(coordinate, item)
                .map_err(|e| e.context(format_args!("dimension {index}")))
        })
    }
}

fn by_axis(
    axes: usize,
    order: Order,
    old: &Datatype,
    select: impl Fn(usize, &Datatype) -> Result<TypeMap>,
) -> Result<Datatype> {
    if axes == 0 {
        fail!(Dims, "an array needs at least 1 dimension, not 0");
    }
    (0..axes).try_fold(old.clone(), |item, step| {
        let index = if order == Order::C { axes - 1 - step } else { step };
        Ok(select(index, &item)?.finish())
    })
}

impl GridAxis {
    /// Every distribution is cyclic with some block length.
    fn block_length(self) -> Result<usize> {
        let GridAxis { size, processes, distribution } = self;
        Ok(match distribution {
            Distribution::Block(Some(0)) | Distribution::Cyclic(Some(0)) => {
                fail!(Arg, "the distribution's block length is 0, and must be positive")
            }
            Distribution::Block(Some(block)) if block.saturating_mul(processes) < size => {
                fail!(Arg, "{processes} blocks of {block} elements do not cover {size}")
            }
            Distribution::Block(Some(block)) | Distribution::Cyclic(Some(block)) => block,
            Distribution::Cyclic(None) => 1,
            // The standard wants one process on an undistributed axis. Given more, MPICH deals
            // it in blocks.
            Distribution::Block(None) | Distribution::None => size.div_ceil(processes).max(1),
        })
    }

    fn share(self, coordinate: usize, item: &Datatype) -> Result<TypeMap> {
        let block = self.block_length()?;
        let first = coordinate.saturating_mul(block).min(self.size);
        let period = self.processes.saturating_mul(block);
        let cycles = (self.size - first) / period;
        let last = first + cycles * period;
        let tail = item.block(block.min(self.size - last))?.shift(item.extents(last)?);
        let body = (cycles > 0).then(|| {
            item.block(block)?.repeat(cycles, item.extents(period)?)?.shift(item.extents(first)?)
        });
        TypeMap::concat(body.into_iter().chain([tail]))?.resize(0, item.extents(self.size)?)
    }
}
