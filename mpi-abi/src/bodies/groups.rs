//! Groups.

use mpi_core::{Group, Likeness, lifecycle};

use super::prelude::*;

type New = Out<Handle<Group>>;

/// Every empty group is `MPI_GROUP_EMPTY`.
pub fn give_group(new: New, group: Group) -> Result<()> {
    if group.size() == 0 { new.export(Object::predefined(0)) } else { new.create(group) }
}

pub fn likeness_number(likeness: Likeness) -> c_int {
    [MPI_IDENT, MPI_CONGRUENT, MPI_SIMILAR, MPI_UNEQUAL][likeness as usize]
}

pub fn group_size(group: &Object<Group>, size: Out<c_int>) -> Result<()> {
    size.give_number(group.size())
}

pub fn group_rank(group: &Object<Group>, rank: Out<c_int>) -> Result<()> {
    rank.give_or_undefined(group.rank_of(lifecycle::facts().me).map(base::Rank::index))
}

pub fn group_translate_ranks(
    from: &Object<Group>,
    ranks: &[c_int],
    to: &Object<Group>,
    results: &[Cell<c_int>],
) -> Result<()> {
    let translate = |&rank: &c_int| match rank {
        MPI_PROC_NULL => Ok(MPI_PROC_NULL),
        _ => Ok(to
            .rank_of(from.process(from.check_rank(rank.into())?))
            .map_or(MPI_UNDEFINED, |rank| rank.0 as c_int)),
    };
    // All are read before any is written, since the two arrays may be one.
    let translated = ranks.iter().map(translate).collect::<Result<Vec<_>>>()?;
    results.iter().zip(translated).for_each(|(result, rank)| result.set(rank));
    Ok(())
}

pub fn group_compare(
    first: &Object<Group>,
    second: &Object<Group>,
    result: Out<c_int>,
) -> Result<()> {
    result.give(likeness_number(first.compare(second)))
}

pub fn group_union(first: &Object<Group>, second: &Object<Group>, new: New) -> Result<()> {
    give_group(new, first.union(second))
}

pub fn group_intersection(first: &Object<Group>, second: &Object<Group>, new: New) -> Result<()> {
    give_group(new, first.intersection(second))
}

pub fn group_difference(first: &Object<Group>, second: &Object<Group>, new: New) -> Result<()> {
    give_group(new, first.difference(second))
}

pub fn group_incl(group: &Object<Group>, ranks: &[c_int], new: New) -> Result<()> {
    give_group(new, group.include(ranks.iter().map(|&rank| rank.into()))?)
}

pub fn group_excl(group: &Object<Group>, ranks: &[c_int], new: New) -> Result<()> {
    give_group(new, group.difference(&group.include(ranks.iter().map(|&rank| rank.into()))?))
}

pub fn group_range_incl(group: &Object<Group>, ranges: &[[c_int; 3]], new: New) -> Result<()> {
    give_group(new, group.include_ranges(ranges)?)
}

pub fn group_range_excl(group: &Object<Group>, ranges: &[[c_int; 3]], new: New) -> Result<()> {
    give_group(new, group.difference(&group.include_ranges(ranges)?))
}

/// `MPI_GROUP_EMPTY` may be freed, since constructors return it.
pub fn group_free(group: New) -> Result<()> {
    group.release()
}
