//! The standard's definitions taken literally: a datatype is the list of its entries.

use datatype::{Basic, Datatype, Distribution, GridAxis, Order, SubarrayAxis};
use proptest::collection::vec;
use proptest::prelude::*;

#[derive(Clone, Debug)]
pub enum Recipe {
    Basic(Basic),
    Contiguous(usize, Box<Recipe>),
    /// The flag says that displacements are in bytes.
    Vector(usize, usize, isize, bool, Box<Recipe>),
    Indexed(Vec<(usize, isize)>, bool, Box<Recipe>),
    IndexedBlock(usize, Vec<isize>, bool, Box<Recipe>),
    Structure(Vec<(usize, isize, Recipe)>),
    Resized(isize, isize, Box<Recipe>),
    Subarray(Vec<SubarrayAxis>, Order, Box<Recipe>),
    /// With a number that chooses the rank.
    Darray(Vec<GridAxis>, usize, Order, Box<Recipe>),
}

pub fn recipes() -> impl Strategy<Value = Recipe> {
    use Basic::*;
    let basics =
        vec![Char, Short, Int, Int, Double, LongDouble, CFloatComplex, ShortInt, DoubleInt, Lb, Ub];
    prop::sample::select(basics).prop_map(Recipe::Basic).prop_recursive(4, 16, 3, |inner| {
        let old = || inner.clone().prop_map(Box::new);
        let (len, at) = (
            || prop_oneof![1 => 0..1usize, 9 => 1..4usize],
            || prop_oneof![-3..5isize, -40..90isize],
        );
        let order = || prop_oneof![Just(Order::C), Just(Order::Fortran)];
        let cut = (0..2usize, len(), 0..2usize).prop_map(|(start, subsize, rest)| SubarrayAxis {
            size: start + subsize + rest,
            subsize,
            start,
        });
        let deal =
            (1..8usize, 1..4usize, 0..5, 1..4usize).prop_map(|(size, processes, kind, block)| {
                let (distribution, processes) = match kind {
                    0 => (Distribution::None, 1),
                    1 => (Distribution::Block(None), processes),
                    2 => (Distribution::Block(Some(size / processes + block)), processes),
                    3 => (Distribution::Cyclic(None), processes),
                    _ => (Distribution::Cyclic(Some(block)), processes),
                };
                GridAxis { size, distribution, processes }
            });
        prop_oneof![
            (len(), old()).prop_map(|(count, old)| Recipe::Contiguous(count, old)),
            (len(), len(), at(), any::<bool>(), old())
                .prop_map(|(n, len, at, h, old)| Recipe::Vector(n, len, at, h, old)),
            (vec((len(), at()), 0..5), any::<bool>(), old())
                .prop_map(|(blocks, h, old)| Recipe::Indexed(blocks, h, old)),
            (len(), vec(at(), 0..6), any::<bool>(), old())
                .prop_map(|(len, at, h, old)| Recipe::IndexedBlock(len, at, h, old)),
            vec((len(), at(), inner.clone()), 0..5).prop_map(Recipe::Structure),
            (at(), at(), old()).prop_map(|(lb, extent, old)| Recipe::Resized(lb, extent, old)),
            (vec(cut, 1..4), order(), old())
                .prop_map(|(axes, order, old)| Recipe::Subarray(axes, order, old)),
            (vec(deal, 1..3), 0..36usize, order(), old())
                .prop_map(|(axes, n, order, old)| Recipe::Darray(axes, n, order, old)),
        ]
    })
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Data(Basic),
    Lb,
    Ub,
    /// The end of a structure's alignment padding.
    Padding,
}

#[derive(Clone, Debug, Default)]
pub struct Model(Vec<(isize, Kind)>);

impl Model {
    pub fn data(&self) -> impl Iterator<Item = (isize, Basic)> + Clone {
        self.0.iter().filter_map(|&(at, kind)| {
            if let Kind::Data(basic) = kind { Some((at, basic)) } else { None }
        })
    }

    fn marks(&self, wanted: Kind) -> impl Iterator<Item = isize> {
        self.0.iter().filter(move |(_, kind)| *kind == wanted).map(|&(at, _)| at)
    }

    pub fn lb(&self) -> isize {
        let entries = self.0.iter().filter(|(_, kind)| *kind != Kind::Padding);
        self.marks(Kind::Lb).min().or(entries.map(|&(at, _)| at).min()).unwrap_or(0)
    }

    pub fn extent(&self) -> isize {
        let ends = self.data().map(|(at, basic)| at + basic.size() as isize);
        let ends = ends.chain(self.marks(Kind::Lb)).chain(self.marks(Kind::Padding));
        self.marks(Kind::Ub).max().or(ends.max()).unwrap_or(0) - self.lb()
    }

    /// The offset in memory of each packed byte of `count` items.
    pub fn bytes(&self, count: usize) -> Vec<isize> {
        let items = Model::of([(count, 0, self)]);
        items.data().flat_map(|(at, basic)| at..at + basic.size() as isize).collect()
    }

    fn of<'a>(blocks: impl IntoIterator<Item = (usize, isize, &'a Model)>) -> Model {
        let mut entries = Vec::new();
        for (len, start, old) in blocks {
            let extent = old.extent();
            for item in 0..len as isize {
                entries.extend(old.0.iter().map(|&(at, kind)| (start + item * extent + at, kind)));
            }
        }
        Model(entries)
    }

    fn padded(mut self) -> Model {
        let alignment =
            |basic: Basic| if basic == Basic::CFloatComplex { 4 } else { basic.size() as isize };
        let strictest = self.data().map(|(_, basic)| alignment(basic)).max();
        if let Some(alignment) = strictest.filter(|_| self.marks(Kind::Ub).next().is_none()) {
            let extent = (self.extent()..).find(|extent| extent % alignment == 0).unwrap();
            self.0.push((self.lb() + extent, Kind::Padding));
        }
        self
    }

    fn resized(mut self, lb: isize, extent: isize) -> Model {
        self.0.retain(|(_, kind)| matches!(kind, Kind::Data(_)));
        self.0.extend([(lb, Kind::Lb), (lb + extent, Kind::Ub)]);
        self
    }

    /// The elements of an array whose index `selects` accepts on every axis.
    fn array(
        &self,
        sizes: &[usize],
        order: Order,
        selects: impl Fn(usize, usize) -> bool,
    ) -> Model {
        let (total, extent) = (sizes.iter().product::<usize>(), self.extent());
        let index = |element: usize, axis: usize| {
            let faster = if order == Order::C { &sizes[axis + 1..] } else { &sizes[..axis] };
            element / faster.iter().product::<usize>() % sizes[axis]
        };
        let chosen = (0..total)
            .filter(|&element| (0..sizes.len()).all(|axis| selects(axis, index(element, axis))));
        Model::of(chosen.map(|element| (1, element as isize * extent, self)))
            .resized(0, total as isize * extent)
    }
}

impl Recipe {
    pub fn build(&self) -> (Datatype, Model) {
        let unit = |bytes: bool, model: &Model| if bytes { 1 } else { model.extent() };
        let (datatype, model) = match self {
            &Recipe::Basic(basic) => {
                let entries = match basic {
                    Basic::Lb => vec![(0, Kind::Lb)],
                    Basic::Ub => vec![(0, Kind::Ub)],
                    Basic::ShortInt => {
                        vec![(0, Kind::Data(Basic::Short)), (4, Kind::Data(Basic::Int))]
                    }
                    Basic::DoubleInt => {
                        vec![(0, Kind::Data(Basic::Double)), (8, Kind::Data(Basic::Int))]
                    }
                    _ => vec![(0, Kind::Data(basic))],
                };
                (Ok(Datatype::basic(basic)), Model(entries).padded())
            }
            &Recipe::Contiguous(count, ref old) => {
                let (old, model) = old.build();
                (Datatype::contiguous(count, &old), Model::of([(count, 0, &model)]))
            }
            &Recipe::Vector(count, len, stride, bytes, ref old) => {
                let (old, model) = old.build();
                let make = if bytes { Datatype::hvector } else { Datatype::vector };
                let blocks =
                    (0..count as isize).map(|i| (len, i * stride * unit(bytes, &model), &model));
                (make(count, len, stride, &old), Model::of(blocks))
            }
            &Recipe::Indexed(ref blocks, bytes, ref old) => {
                let (old, model) = old.build();
                let make = if bytes { Datatype::hindexed } else { Datatype::indexed };
                let placed =
                    blocks.iter().map(|&(len, at)| (len, at * unit(bytes, &model), &model));
                (make(blocks.clone(), &old), Model::of(placed))
            }
            &Recipe::IndexedBlock(len, ref places, bytes, ref old) => {
                let (old, model) = old.build();
                let make = if bytes { Datatype::hindexed_block } else { Datatype::indexed_block };
                let placed = places.iter().map(|&at| (len, at * unit(bytes, &model), &model));
                (make(len, places.clone(), &old), Model::of(placed))
            }
            Recipe::Structure(fields) => {
                let fields: Vec<_> =
                    fields.iter().map(|(len, at, old)| (*len, *at, old.build())).collect();
                let model =
                    Model::of(fields.iter().map(|(len, at, old)| (*len, *at, &old.1))).padded();
                (
                    Datatype::structure(fields.iter().map(|(len, at, old)| (*len, *at, &old.0))),
                    model,
                )
            }
            &Recipe::Resized(lb, extent, ref old) => {
                let (old, model) = old.build();
                (Datatype::resized(&old, lb, extent), model.resized(lb, extent))
            }
            &Recipe::Subarray(ref axes, order, ref old) => {
                let (old, model) = old.build();
                let sizes: Vec<_> = axes.iter().map(|axis| axis.size).collect();
                let selects = |axis: usize, i| {
                    (axes[axis].start..axes[axis].start + axes[axis].subsize).contains(&i)
                };
                (Datatype::subarray(axes, order, &old), model.array(&sizes, order, selects))
            }
            &Recipe::Darray(ref axes, choice, order, ref old) => {
                let (old, model) = old.build();
                let sizes: Vec<_> = axes.iter().map(|axis| axis.size).collect();
                let coordinate = |axis: usize| choice / (axis + 1) % axes[axis].processes;
                let (size, rank) = (0..axes.len()).fold((1, 0), |(size, rank), i| {
                    (size * axes[i].processes, rank * axes[i].processes + coordinate(i))
                });
                let selects = |axis: usize, i: usize| {
                    let GridAxis { size, distribution, processes } = axes[axis];
                    let owner = match distribution {
                        Distribution::None => 0,
                        Distribution::Block(block) => i / block.unwrap_or(size.div_ceil(processes)),
                        Distribution::Cyclic(block) => i / block.unwrap_or(1) % processes,
                    };
                    owner == coordinate(axis)
                };
                (
                    Datatype::darray(size, rank, axes, order, &old),
                    model.array(&sizes, order, selects),
                )
            }
        };
        (datatype.unwrap(), model)
    }
}
