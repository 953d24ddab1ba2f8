//! Process topologies. Ranks are never reordered, which the standard allows.

mod cartesian;
mod dimensions;
mod graph;

use std::sync::Arc;

use base::{Process, Rank, Result, error, fail};
pub use cartesian::{Axis, Grid};
use coll::Neighbours;
pub use dimensions::balance_dimensions;
pub use graph::{Adjacency, Graph};

use crate::{Communicator, Group};

pub enum Shape {
    Grid(Grid),
    Graph(Graph),
    Distributed(Adjacency),
}

pub struct Topology {
    pub shape: Shape,
    sources: Vec<Option<Rank>>,
    destinations: Vec<Option<Rank>>,
}

impl Topology {
    fn new(shape: Shape, me: Rank) -> Arc<Self> {
        let ranks = |edges: &[(Rank, i32)]| edges.iter().map(|edge| Some(edge.0)).collect();
        let both = |list: Vec<_>| (list.clone(), list);
        let (sources, destinations) = match &shape {
            Shape::Grid(grid) => both(grid.neighbours(me)),
            Shape::Graph(graph) => {
                both(graph.neighbours(me).iter().map(|&rank| Some(Rank(rank as u32))).collect())
            }
            Shape::Distributed(lists) => (ranks(&lists.sources), ranks(&lists.destinations)),
        };
        Arc::new(Self { shape, sources, destinations })
    }
}

impl Communicator {
    pub fn neighbours(&self) -> Result<Neighbours<'_>> {
        let topology = self
            .topology
            .as_ref()
            .ok_or_else(|| error!(Topology, "the communicator has no topology"))?;
        let cartesian = matches!(topology.shape, Shape::Grid(_));
        Ok(Neighbours {
            sources: &topology.sources,
            destinations: &topology.destinations,
            cartesian,
        })
    }

    pub fn shape(&self) -> Option<&Shape> {
        self.topology.as_ref().map(|topology| &topology.shape)
    }

    /// This process's rank in a topology of `size` processes, if it has one.
    pub fn place_among(&self, size: u64) -> Result<Option<Rank>> {
        self.check_intra()?;
        if size > self.size().into() {
            fail!(
                Arg,
                "the topology has {size} processes, and the communicator only {}",
                self.size()
            );
        }
        Ok(Some(self.rank()).filter(|rank| u64::from(rank.0) < size))
    }

    /// A child of the first `size` ranks.
    fn with_shape(&self, size: u64, shape: Shape) -> Result<Option<Self>> {
        self.place_among(size)?;
        let group = match size == self.size().into() {
            true => self.group().clone(),
            false => self.group().iter().take(size as usize).collect(),
        };
        Ok(self.shaped_child(group, 0, shape))
    }

    /// `salt` tells it from the children that other ranks get from the same call.
    fn shaped_child(&self, group: Group, salt: u64, shape: Shape) -> Option<Self> {
        let mut child = self.child(self.next_child_id().derive(salt), group)?;
        child.topology = Some(Topology::new(shape, child.rank()));
        Some(child)
    }

    fn process(&self, rank: u32) -> Process {
        self.group().process(Rank(rank))
    }
}
