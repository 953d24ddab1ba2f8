//! Choosing the sizes of a grid for a number of processes.

use base::{Result, fail};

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
}
