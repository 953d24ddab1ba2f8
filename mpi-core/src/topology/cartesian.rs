//! Cartesian grids, numbered with the last dimension fastest.

use base::{Rank, Result, error, fail};

use super::Shape;
use crate::Communicator;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axis {
    pub size: u32,
    pub periodic: bool,
}

#[derive(Clone, Debug)]
pub struct Grid(Vec<Axis>);

impl Axis {
    fn wrap(self, coordinate: i64) -> Option<u32> {
        let wrapped = coordinate.rem_euclid(self.size.into());
        (self.periodic || wrapped == coordinate).then_some(wrapped as u32)
    }
}

impl Grid {
    pub fn new(sizes: &[i32], periodic: &[i32]) -> Result<Self> {
        let axis = |(index, (&size, &periodic))| match size {
            1.. => Ok(Axis { size: size as u32, periodic: periodic != 0 }),
            _ => fail!(Dims, "dimension {index} has size {size}"),
        };
        sizes.iter().zip(periodic).enumerate().map(axis).collect::<Result<_>>().map(Self)
    }

    pub fn axes(&self) -> &[Axis] {
        &self.0
    }

    pub fn size(&self) -> u64 {
        self.0.iter().fold(1, |size, axis| size.saturating_mul(axis.size.into()))
    }

    /// How far apart in rank neighbours along `dimension` are.
    fn stride(&self, dimension: usize) -> u32 {
        self.0[dimension + 1..].iter().map(|axis| axis.size).product()
    }

    pub fn coordinates(&self, rank: Rank) -> impl Iterator<Item = u32> {
        (0..self.0.len())
            .map(move |dimension| rank.0 / self.stride(dimension) % self.0[dimension].size)
    }

    pub fn rank(&self, coordinates: &[i32]) -> Result<Rank> {
        self.0.iter().zip(coordinates).enumerate().try_fold(
            Rank(0),
            |rank, (index, (axis, &coordinate))| {
                let wrapped = axis.wrap(coordinate.into()).ok_or_else(|| {
                    error!(
                        Arg,
                        "coordinate {coordinate} is outside dimension {index} of size {}",
                        axis.size
                    )
                })?;
                Ok(Rank(rank.0 * axis.size + wrapped))
            },
        )
    }

    /// The rank `steps` along `dimension` from `from`, unless that is off the edge.
    pub fn shift(&self, from: Rank, dimension: usize, steps: i64) -> Option<Rank> {
        let (axis, stride) = (self.0[dimension], self.stride(dimension));
        let here = from.0 / stride % axis.size;
        Some(Rank(from.0 - here * stride + axis.wrap(i64::from(here) + steps)? * stride))
    }

    pub(super) fn neighbours(&self, of: Rank) -> Vec<Option<Rank>> {
        (0..self.0.len())
            .flat_map(|dimension| [-1, 1].map(|steps| self.shift(of, dimension, steps)))
            .collect()
    }
}

impl Communicator {
    pub fn grid(&self) -> Result<&Grid> {
        match self.shape() {
            Some(Shape::Grid(grid)) => Ok(grid),
            _ => fail!(Topology, "the communicator has no Cartesian topology"),
        }
    }

    pub fn create_grid(&self, grid: Grid) -> Result<Option<Self>> {
        self.with_shape(grid.size(), Shape::Grid(grid))
    }

    /// `MPI_Cart_sub`: the slice through this process along the dimensions that are kept.
    pub fn slice_grid(&self, keep: &[i32]) -> Result<Option<Self>> {
        let grid = self.grid()?;
        let (mut axes, mut ranks) = (Vec::new(), vec![0]);
        for (dimension, here) in grid.coordinates(self.rank()).enumerate() {
            let (axis, stride) = (grid.0[dimension], grid.stride(dimension));
            let range = if keep[dimension] != 0 { 0..axis.size } else { here..here + 1 };
            axes.extend((keep[dimension] != 0).then_some(axis));
            ranks = ranks
                .iter()
                .flat_map(|rank| range.clone().map(move |at| rank + at * stride))
                .collect();
        }
        let group = ranks.iter().map(|&rank| self.process(rank)).collect();
        Ok(self.shaped_child(group, ranks[0].into(), Shape::Grid(Grid(axes))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shift_wraps_only_on_a_periodic_axis() {
        let grid = Grid::new(&[2, 3], &[0, 1]).unwrap();
        assert_eq!(grid.neighbours(Rank(2)), [None, Some(Rank(5)), Some(Rank(1)), Some(Rank(0))]);
        assert_eq!(grid.rank(&[1, -1]), Ok(Rank(5)));
        assert!(grid.rank(&[2, 0]).is_err());
    }
}
