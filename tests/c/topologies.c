/* Topologies, and the collectives among their neighbours. */
#include "check.h"

enum { MOST = 8 };

static int kind_of(MPI_Comm comm) {
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

/* Runs the neighbourhood collectives. Slot i receives what `sources[i]` sent from its slot
 * `their_slots[i]`. */
static void exchange(MPI_Comm comm, int in_degree, const int *sources, const int *their_slots) {
    int out[MOST], in[MOST + 1], ones[MOST], places[MOST];
    MPI_Aint bytes[MOST];
    MPI_Datatype types[MOST];
    for (int i = 0; i < MOST; i++) {
        out[i] = rank * 100 + i;
        ones[i] = 1;
        places[i] = i;
        bytes[i] = i * sizeof(int);
        types[i] = MPI_INT;
    }
    enum { GATHER, GATHERV, ALL, ALLV, ALLW, IMMEDIATE, PERSISTENT, WAYS };
    for (int way = 0; way < WAYS; way++) {
        STEP("way %d", way);
        MPI_Request request = MPI_REQUEST_NULL;
        memset(in, BLANK, sizeof in);
        switch (way) {
        case GATHER:
            MPI_Neighbor_allgather(out, 1, MPI_INT, in, 1, MPI_INT, comm);
            break;
        case GATHERV:
            MPI_Neighbor_allgatherv(out, 1, MPI_INT, in, ones, places, MPI_INT, comm);
            break;
        case ALL:
            MPI_Neighbor_alltoall_c(out, 1, MPI_INT, in, 1, MPI_INT, comm);
            break;
        case ALLV:
            MPI_Neighbor_alltoallv(out, ones, places, MPI_INT, in, ones, places, MPI_INT, comm);
            break;
        case ALLW:
            MPI_Neighbor_alltoallw(out, ones, bytes, types, in, ones, bytes, types, comm);
            break;
        case IMMEDIATE:
            MPI_Ineighbor_alltoall(out, 1, MPI_INT, in, 1, MPI_INT, comm, &request);
            break;
        default:
            MPI_Neighbor_alltoall_init(out, 1, MPI_INT, in, 1, MPI_INT, comm, MPI_INFO_NULL,
                                       &request);
            MPI_Start(&request);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (way == PERSISTENT)
            MPI_Request_free(&request);
        for (int i = 0; i < in_degree; i++) {
            int sent = sources[i] * 100 + (way < ALL ? 0 : their_slots[i]);
            CHECK_EQ(in[i], sources[i] == MPI_PROC_NULL ? BLANK_INT : sent);
        }
        CHECK_EQ(in[in_degree], BLANK_INT);
    }
}

static void dimensions_are_as_even_as_they_can_be(void) {
    int three[3] = {0}, given[3] = {0, 5, 0};
    MPI_Dims_create(72, 3, three);
    CHECK(three[0] == 6 && three[1] == 4 && three[2] == 3);
    MPI_Dims_create(60, 3, given);
    CHECK(given[0] == 4 && given[1] == 5 && given[2] == 3);
}

/* A periodic dimension of one or two ranks has the same neighbour on both sides. */
static void a_grid_wraps_where_it_is_periodic(void) {
    int dims[2] = {0}, periods[2] = {0, 1}, at[2], sources[4], found;
    MPI_Comm grid, row;
    MPI_Dims_create(size, 2, dims);
    MPI_Cart_create(WORLD, 2, dims, periods, 0, &grid);
    CHECK(kind_of(grid) == MPI_CART && kind_of(WORLD) == MPI_UNDEFINED);
    MPI_Cart_coords(grid, rank, 2, at);
    CHECK(at[0] == rank / dims[1] && at[1] == rank % dims[1]);
    MPI_Cart_rank(grid, (int[]){at[0], at[1] - 3 * dims[1]}, &found);
    CHECK_EQ(found, rank);

    MPI_Cart_shift(grid, 0, 1, &sources[0], &sources[1]);
    MPI_Cart_shift(grid, 1, 1, &sources[2], &sources[3]);
    CHECK_EQ(sources[0], at[0] == 0 ? MPI_PROC_NULL : rank - dims[1]);
    CHECK_EQ(sources[1], at[0] == dims[0] - 1 ? MPI_PROC_NULL : rank + dims[1]);
    CHECK_EQ(sources[3], at[0] * dims[1] + (at[1] + 1) % dims[1]);
    exchange(grid, 4, sources, (int[]){1, 0, 3, 2});

    int length, periodic, place, total;
    MPI_Cart_sub(grid, (int[]){0, 1}, &row);
    MPI_Cart_get(row, 1, &length, &periodic, &place);
    CHECK(length == dims[1] && periodic && place == at[1]);
    MPI_Allreduce(&at[0], &total, 1, MPI_INT, MPI_SUM, row);
    CHECK_EQ(total, at[0] * dims[1]);
    MPI_Comm_free(&row);
    MPI_Comm_free(&grid);
}

static void ranks_beyond_a_grid_get_no_communicator(void) {
    MPI_Comm point;
    MPI_Cart_create(WORLD, 1, (int[]){1}, (int[]){0}, 0, &point);
    CHECK_EQ(point != MPI_COMM_NULL, rank == 0);
    if (rank == 0)
        MPI_Comm_free(&point);
    point = WORLD;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_EQ(class_of(MPI_Cart_create(WORLD, 1, (int[]){size + 1}, (int[]){0}, 0, &point)),
             MPI_ERR_ARG);
    CHECK(point == MPI_COMM_NULL);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void a_duplicate_keeps_a_graph(void) {
    int index[MOST], edges[2 * MOST], neighbours[MOST], degree, edge_count = 0;
    MPI_Comm star, copy;
    CHECK(size <= MOST);
    for (int node = 0; node < size; node++) {
        for (int other = 0; other < size; other++)
            if ((node == 0) != (other == 0))
                edges[edge_count++] = other;
        index[node] = edge_count;
    }
    MPI_Graph_create(WORLD, size, index, edges, 0, &star);
    MPI_Comm_dup(star, &copy);
    MPI_Comm_free(&star);
    CHECK_EQ(kind_of(copy), MPI_GRAPH);
    MPI_Graph_neighbors_count(copy, rank, &degree);
    CHECK_EQ(degree, rank == 0 ? size - 1 : 1);
    MPI_Graph_neighbors(copy, rank, degree, neighbours);
    exchange(copy, degree, neighbours, (int[MOST]){rank == 0 ? 0 : rank - 1});
    MPI_Comm_free(&copy);
}

static void repeated_edges_keep_their_order(void) {
    MPI_Comm ring;
    int in_degree, out_degree, weighted, sources[] = {left, left};
    MPI_Dist_graph_create_adjacent(WORLD, 2, sources, MPI_UNWEIGHTED, 2, (int[]){right, right},
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &ring);
    MPI_Dist_graph_neighbors_count(ring, &in_degree, &out_degree, &weighted);
    CHECK(in_degree == 2 && out_degree == 2 && !weighted);
    exchange(ring, 2, sources, (int[]){0, 1});
    MPI_Comm_free(&ring);
}

static void any_rank_may_give_an_edge(void) {
    MPI_Comm ring;
    int source, destination, in_weight, out_weight;
    /* Each gives the edge that leaves its right neighbour. */
    MPI_Dist_graph_create(WORLD, 1, &right, (int[]){1}, (int[]){(right + 1) % size},
                          (int[]){10 + right}, MPI_INFO_NULL, 0, &ring);
    CHECK_EQ(kind_of(ring), MPI_DIST_GRAPH);
    MPI_Dist_graph_neighbors(ring, 1, &source, &in_weight, 1, &destination, &out_weight);
    CHECK(source == left && in_weight == 10 + left);
    CHECK(destination == right && out_weight == 10 + rank);
    exchange(ring, 1, &source, (int[]){0});
    MPI_Comm_free(&ring);
}

int main(void) {
    start();
    RUN(dimensions_are_as_even_as_they_can_be);
    RUN(a_grid_wraps_where_it_is_periodic);
    RUN(ranks_beyond_a_grid_get_no_communicator);
    RUN(a_duplicate_keeps_a_graph);
    RUN(repeated_edges_keep_their_order);
    RUN(any_rank_may_give_an_edge);
    return finish();
}
