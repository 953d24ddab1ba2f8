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

/// `MPI_Dims_create`: fills the zeros of `sizes` so that the product is `total`, in descending
/// order and as near each other as can be.
pub fn balance_dimensions(total: i32, sizes: &mut [i32]) -> Result<()> {
    if total < 1 {
        fail!(Arg, "the number of processes is {total}");
    }
    if let Some(size) = sizes.iter().find(|&&size| size < 0) {
        fail!(Dims, "a dimension has size {size}");
    }
    let divide = |left: i32, &size: &i32| (left % size == 0).then(|| left / size);
    let free = sizes.iter().filter(|&&size| size == 0).count();
    let left = sizes.iter().filter(|&&size| size != 0).try_fold(total, divide);
    let Some(left) = left.filter(|&left| left == 1 || free > 0) else {
        fail!(Dims, "dimensions {sizes:?} cannot make {total} processes");
    };
    let small = (1..=left.isqrt()).filter(|divisor| left % divisor == 0);
    let mut divisors: Vec<i32> = small.flat_map(|divisor| [divisor, left / divisor]).collect();
    divisors.sort_unstable();
    divisors.dedup();
    let mut best = Vec::new();
    search(left, free, &divisors, &mut Vec::new(), &mut best);
    let mut factors = best.into_iter();
    sizes
        .iter_mut()
        .filter(|size| **size == 0)
        .for_each(|size| *size = factors.next().unwrap_or(1));
    Ok(())
}

/// Extends `chosen` by `slots` descending factors of `left`, of which those that are 1 are left
/// out. The best list has the least spread, and then, as on MPICH, the largest factors
/// from the last one up.
fn search(left: i32, slots: usize, divisors: &[i32], chosen: &mut Vec<i32>, best: &mut Vec<i32>) {
    let dimensions = chosen.len() + slots;
    let spread = |factors: &[i32]| factors[0] - factors.get(dimensions - 1).unwrap_or(&1);
    if left == 1 {
        let badness = |factors: &[i32]| {
            let rising = (0..dimensions.min(i32::BITS as usize)).rev();
            let rising = rising.map(|at| -factors.get(at).unwrap_or(&1));
            (spread(factors), rising.collect::<Vec<_>>())
        };
        if !chosen.is_empty() && (best.is_empty() || badness(chosen) < badness(best)) {
            best.clone_from(chosen);
        }
        return;
    }
    if let (Some(first), false) = (chosen.first(), best.is_empty()) {
        // To do as well, no factor may be below this.
        let least = (first - spread(best)).max(1);
        if least.checked_pow(slots as u32).is_none_or(|power| power > left) {
            return;
        }
    }
    let most = chosen.last().copied().unwrap_or(left);
    let reaches = |factor: i32| factor.checked_pow(slots as u32).is_none_or(|power| power >= left);
    for &factor in
        divisors.iter().filter(|&&factor| factor <= most && left % factor == 0 && reaches(factor))
    {
        chosen.push(factor);
        search(left / factor, slots - 1, divisors, chosen, best);
        chosen.pop();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn balanced<const N: usize>(total: i32, mut sizes: [i32; N]) -> Option<[i32; N]> {
        balance_dimensions(total, &mut sizes).ok().map(|()| sizes)
    }

    #[test]
    fn dimensions_are_as_even_as_can_be() {
        assert_eq!(balanced(6, [0, 3, 0]), Some([2, 3, 1]));
        assert_eq!(balanced(72, [0, 0]), Some([9, 8]));
        assert_eq!(balanced(360, [0, 0, 0]), Some([10, 6, 6]));
        assert_eq!(balanced(5040, [0, 0, 0]), Some([21, 16, 15]));
        assert_eq!(balanced(98784, [0; 5]), Some([14, 14, 9, 8, 7]));
        assert_eq!(balanced(7, [0, 0]), Some([7, 1]));
        assert_eq!(balanced(1, []), Some([]));
        assert_eq!(balanced(7, [0, 3, 0]), None);
        assert_eq!(balanced(4, [2]), None);
    }

    #[test]
    fn the_number_with_the_most_divisors_is_split_many_ways() {
        let sizes = balanced(2_095_133_040, [0; 12]).unwrap();
        assert_eq!((sizes[0], sizes.iter().product()), (19, 2_095_133_040));
    }

    #[test]
    fn a_shift_wraps_only_on_a_periodic_axis() {
        let grid = Grid::new(&[2, 3], &[0, 1]).unwrap();
        assert_eq!(grid.neighbours(Rank(2)), [None, Some(Rank(5)), Some(Rank(1)), Some(Rank(0))]);
        assert_eq!(grid.rank(&[1, -1]), Ok(Rank(5)));
        assert!(grid.rank(&[2, 0]).is_err());
    }
}
