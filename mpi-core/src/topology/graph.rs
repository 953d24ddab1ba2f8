//! Graph topologies: whole on every rank, or distributed.

use base::{Rank, Result, fail};

use super::Shape;
use crate::{Communicator, collective};

pub struct Graph {
    /// Where each node's edges end.
    pub ends: Vec<i32>,
    pub edges: Vec<i32>,
}

/// One rank's edges, each with its weight.
pub struct Adjacency {
    pub sources: Vec<(Rank, i32)>,
    pub destinations: Vec<(Rank, i32)>,
    pub weighted: bool,
}

impl Graph {
    /// How many edges a graph with these `ends` has.
    pub fn count_edges(ends: &[i32]) -> Result<usize> {
        if !ends.is_sorted() || ends.first().is_some_and(|&first| first < 0) {
            fail!(Arg, "the index {ends:?} does not count upwards from zero");
        }
        Ok(ends.last().map_or(0, |&last| last as usize))
    }

    /// `edges` has as many as [`count_edges`](Self::count_edges) says.
    pub fn new(ends: &[i32], edges: &[i32]) -> Result<Self> {
        if let Some(node) = edges.iter().find(|&&node| node as usize >= ends.len()) {
            fail!(Arg, "an edge leads to node {node} in a graph of {}", ends.len());
        }
        Ok(Self { ends: ends.to_vec(), edges: edges.to_vec() })
    }

    pub fn neighbours(&self, of: Rank) -> &[i32] {
        let start = of.index().checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.edges[start as usize..self.ends[of.index()] as usize]
    }
}

impl Communicator {
    pub fn graph(&self) -> Result<&Graph> {
        match self.shape() {
            Some(Shape::Graph(graph)) => Ok(graph),
            _ => fail!(Topology, "the communicator has no graph topology"),
        }
    }

    pub fn adjacency(&self) -> Result<&Adjacency> {
        match self.shape() {
            Some(Shape::Distributed(adjacency)) => Ok(adjacency),
            _ => fail!(Topology, "the communicator has no distributed graph topology"),
        }
    }

    pub fn create_graph(&self, graph: Graph) -> Result<Option<Self>> {
        self.with_shape(graph.ends.len() as u64, Shape::Graph(graph))
    }

    pub fn create_adjacent(&self, adjacency: Adjacency) -> Result<Option<Self>> {
        self.with_shape(self.size().into(), Shape::Distributed(adjacency))
    }

    /// `MPI_Dist_graph_create`: tells both ends of each edge, a source, destination and weight.
    pub fn create_distributed(
        &self,
        edges: &[(Rank, Rank, i32)],
        weighted: bool,
    ) -> Result<Option<Self>> {
        self.check_intra()?;
        let mut outgoing = vec![Vec::new(); self.size() as usize];
        for &(from, to, weight) in edges {
            outgoing[from.index()].extend([1, to.0.into(), i64::from(weight)]);
            outgoing[to.index()].extend([0, from.0.into(), i64::from(weight)]);
        }
        let mut adjacency = Adjacency { sources: Vec::new(), destinations: Vec::new(), weighted };
        for &[leads_out, other, weight] in
            collective::alltoall(self, &outgoing)?.concat().as_chunks().0
        {
            let list =
                if leads_out == 1 { &mut adjacency.destinations } else { &mut adjacency.sources };
            list.push((Rank(other as u32), weight as i32));
        }
        self.create_adjacent(adjacency)
    }
}
