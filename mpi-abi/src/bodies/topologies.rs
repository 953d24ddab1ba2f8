//! Process topologies.

use base::Rank;
use mpi_core::topology::{self, Adjacency, Graph, Grid, Shape};

use super::prelude::*;

type New = Out<Handle<Communicator>>;
type Cells<'a> = &'a [Cell<c_int>];

/// Writes as many of `values` as there is room for.
fn fill(cells: Cells, values: impl IntoIterator<Item = c_int>) {
    cells.iter().zip(values).for_each(|(cell, value)| cell.set(value));
}

pub fn topo_test(comm: &Comm, kind: Out<c_int>) -> Result<()> {
    kind.give(match comm.shape() {
        None => MPI_UNDEFINED,
        Some(Shape::Grid(_)) => MPI_CART,
        Some(Shape::Graph(_)) => MPI_GRAPH,
        Some(Shape::Distributed(_)) => MPI_DIST_GRAPH,
    })
}

pub fn dims_create(total: c_int, cells: Cells) -> Result<()> {
    let mut sizes: Vec<_> = cells.iter().map(Cell::get).collect();
    topology::balance_dimensions(total, &mut sizes).map(|()| fill(cells, sizes))
}

pub fn cart_create(
    comm: &Comm,
    sizes: &[c_int],
    periodic: &[c_int],
    _reorder: c_int,
    new: New,
) -> Result<()> {
    new.set(Handle::null());
    new.create_if(comm.create_grid(Grid::new(sizes, periodic)?)?)
}

pub fn cart_map(comm: &Comm, sizes: &[c_int], periodic: &[c_int], rank: Out<c_int>) -> Result<()> {
    rank.give_or_undefined(comm.place_among(Grid::new(sizes, periodic)?.size())?.map(Rank::index))
}

pub fn cart_sub(comm: &Comm, keep: Array<c_int>, new: New) -> Result<()> {
    new.create_if(comm.slice_grid(keep.first(comm.grid()?.axes().len())?)?)
}

pub fn cartdim_get(comm: &Comm, dimensions: Out<c_int>) -> Result<()> {
    dimensions.give_number(comm.grid()?.axes().len())
}

fn give_coordinates(grid: &Grid, of: Rank, cells: Cells) -> Result<()> {
    if cells.len() < grid.axes().len() {
        fail!(Arg, "maxdims is {}, and the grid has {} dimensions", cells.len(), grid.axes().len());
    }
    fill(cells, grid.coordinates(of).map(|at| at as c_int));
    Ok(())
}

pub fn cart_get(comm: &Comm, sizes: Cells, periodic: Cells, coordinates: Cells) -> Result<()> {
    let grid = comm.grid()?;
    fill(sizes, grid.axes().iter().map(|axis| axis.size as c_int));
    fill(periodic, grid.axes().iter().map(|axis| axis.periodic.into()));
    give_coordinates(grid, comm.rank(), coordinates)
}

pub fn cart_rank(comm: &Comm, coordinates: Array<c_int>, rank: Out<c_int>) -> Result<()> {
    let grid = comm.grid()?;
    rank.give_number(grid.rank(coordinates.first(grid.axes().len())?)?.0)
}

pub fn cart_coords(comm: &Comm, rank: Peer, coordinates: Cells) -> Result<()> {
    give_coordinates(comm.grid()?, comm.check_peer(rank, Class::Rank)?, coordinates)
}

pub fn cart_shift(
    comm: &Comm,
    dimension: c_int,
    steps: c_int,
    source: Out<c_int>,
    destination: Out<c_int>,
) -> Result<()> {
    let grid = comm.grid()?;
    if dimension as usize >= grid.axes().len() {
        fail!(Arg, "direction is {dimension}, and the grid has {} dimensions", grid.axes().len());
    }
    let shift = |steps| {
        grid.shift(comm.rank(), dimension as usize, steps)
            .map_or(MPI_PROC_NULL, |rank| rank.0 as c_int)
    };
    source.set(shift(-i64::from(steps)));
    destination.give(shift(steps.into()))
}

pub fn graph_create(
    comm: &Comm,
    ends: &[c_int],
    edges: Array<c_int>,
    _reorder: c_int,
    new: New,
) -> Result<()> {
    new.set(Handle::null());
    new.create_if(comm.create_graph(Graph::new(ends, edges.first(Graph::count_edges(ends)?)?)?)?)
}

pub fn graph_map(
    comm: &Comm,
    ends: &[c_int],
    _edges: Array<c_int>,
    rank: Out<c_int>,
) -> Result<()> {
    rank.give_or_undefined(comm.place_among(ends.len() as u64)?.map(Rank::index))
}

pub fn graphdims_get(comm: &Comm, nodes: Out<c_int>, edges: Out<c_int>) -> Result<()> {
    nodes.give_number(comm.graph()?.ends.len())?;
    edges.give_number(comm.graph()?.edges.len())
}

pub fn graph_get(comm: &Comm, ends: Cells, edges: Cells) -> Result<()> {
    let graph = comm.graph()?;
    fill(ends, graph.ends.iter().copied());
    fill(edges, graph.edges.iter().copied());
    Ok(())
}

pub fn graph_neighbors_count(comm: &Comm, rank: Peer, count: Out<c_int>) -> Result<()> {
    count.give_number(comm.graph()?.neighbours(comm.check_peer(rank, Class::Rank)?).len())
}

pub fn graph_neighbors(comm: &Comm, rank: Peer, neighbours: Cells) -> Result<()> {
    fill(neighbours, comm.graph()?.neighbours(comm.check_peer(rank, Class::Rank)?).iter().copied());
    Ok(())
}

fn is_weighted(weights: Array<c_int>) -> bool {
    weights.pointer() != Target::unweighted()
}

fn read_edges(comm: &Comm, ranks: &[c_int], weights: Array<c_int>) -> Result<Vec<(Rank, i32)>> {
    let given = if is_weighted(weights) { weights.first(ranks.len())? } else { &[] };
    let edge = |(at, &rank): (usize, &c_int)| {
        let weight = non_negative(given.get(at).copied().unwrap_or(1), "a weight", Class::Arg)?;
        Ok((comm.check_peer(Peer::Rank(rank), Class::Rank)?, weight as i32))
    };
    ranks.iter().enumerate().map(edge).collect()
}

pub fn dist_graph_create_adjacent(
    comm: &Comm,
    sources: &[c_int],
    source_weights: Array<c_int>,
    destinations: &[c_int],
    destination_weights: Array<c_int>,
    _: Hints,
    _reorder: c_int,
    new: New,
) -> Result<()> {
    new.create_if(comm.create_adjacent(Adjacency {
        sources: read_edges(comm, sources, source_weights)?,
        destinations: read_edges(comm, destinations, destination_weights)?,
        weighted: is_weighted(source_weights) && is_weighted(destination_weights),
    })?)
}

pub fn dist_graph_create(
    comm: &Comm,
    sources: &[c_int],
    degrees: &[c_int],
    destinations: Array<c_int>,
    weights: Array<c_int>,
    _: Hints,
    _reorder: c_int,
    new: New,
) -> Result<()> {
    let mut starts = Vec::new();
    for (&source, &degree) in sources.iter().zip(degrees) {
        let source = comm.check_peer(Peer::Rank(source), Class::Rank)?;
        starts.extend(std::iter::repeat_n(source, non_negative(degree, "a degree", Class::Arg)?));
    }
    let ends = read_edges(comm, destinations.first(starts.len())?, weights)?;
    let edges: Vec<_> =
        starts.into_iter().zip(ends).map(|(from, (to, weight))| (from, to, weight)).collect();
    new.create_if(comm.create_distributed(&edges, is_weighted(weights))?)
}

pub fn dist_graph_neighbors_count(
    comm: &Comm,
    sources: Out<c_int>,
    destinations: Out<c_int>,
    weighted: Out<c_int>,
) -> Result<()> {
    let adjacency = comm.adjacency()?;
    sources.give_number(adjacency.sources.len())?;
    destinations.give_number(adjacency.destinations.len())?;
    weighted.give(adjacency.weighted)
}

pub fn dist_graph_neighbors(
    comm: &Comm,
    sources: Cells,
    source_weights: Array<c_int>,
    destinations: Cells,
    destination_weights: Array<c_int>,
) -> Result<()> {
    let adjacency = comm.adjacency()?;
    for (edges, ranks, weights) in [
        (&adjacency.sources, sources, source_weights),
        (&adjacency.destinations, destinations, destination_weights),
    ] {
        fill(ranks, edges.iter().map(|edge| edge.0.0 as c_int));
        if adjacency.weighted && is_weighted(weights) {
            weights.fill(edges.iter().take(ranks.len()).map(|edge| edge.1))?;
        }
    }
    Ok(())
}
