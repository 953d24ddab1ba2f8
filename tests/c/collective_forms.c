/* Every collective in its non-blocking and persistent forms, with ordinary and with large counts.
 * Rank r's item i in round n is value(r, i), and a persistent request serves several rounds. */
#include "check.h"

enum { MOST_RANKS = 8, ROUNDS = 3 };
typedef enum { IMMEDIATE, PERSISTENT, IMMEDIATE_LARGE, PERSISTENT_LARGE, FORMS } Form;

static Form form;
static int count, root, round_number, *out, *in;
static MPI_Request request;
/* In the v and w forms the blocks lie in reverse order. */
static int counts[MOST_RANKS], places[MOST_RANKS], byte_places[MOST_RANKS];
static MPI_Count large_counts[MOST_RANKS];
static MPI_Aint large_places[MOST_RANKS], large_byte_places[MOST_RANKS];
static MPI_Datatype types[MOST_RANKS];

static int value(int owner, int item) {
    return owner * 1000003 + item * 7 + round_number;
}

static int sum(int below, int item) {
    int total = 0;
    for (int owner = 0; owner < below; owner++)
        total += value(owner, item);
    return total;
}

static int reversed(int block) {
    return size - 1 - block;
}

/* `small` and `large` are the arguments before the communicator, in brackets. */
#define BARE(...) __VA_ARGS__
#define MAKE_EITHER(Name, name, small, large)                                                      \
    (form == IMMEDIATE         ? MPI_I##name(BARE small, WORLD, &request)                          \
     : form == IMMEDIATE_LARGE ? MPI_I##name##_c(BARE large, WORLD, &request)                      \
     : form == PERSISTENT      ? MPI_##Name##_init(BARE small, WORLD, MPI_INFO_NULL, &request)     \
                               : MPI_##Name##_init_c(BARE large, WORLD, MPI_INFO_NULL, &request))
#define MAKE(Name, name, ...) MAKE_EITHER(Name, name, (__VA_ARGS__), (__VA_ARGS__))

/* Runs what `make` sets up. Item `i` of block `block` must then be `expected`, for `blocks` blocks,
 * and the item after them untouched. */
#define VERIFY(make, blocks, expected)                                                             \
    for (round_number = 0; round_number < ROUNDS; round_number++) {                                \
        STEP("form %d, count %d, line %d", form, count, __LINE__);                                 \
        for (int i = 0; i <= size * count; i++) {                                                  \
            out[i] = value(rank, i);                                                               \
            in[i] = BLANK_INT;                                                                     \
        }                                                                                          \
        if (request == MPI_REQUEST_NULL)                                                           \
            CHECK_EQ(make, MPI_SUCCESS);                                                           \
        complete();                                                                                \
        for (int block = 0; block < (blocks); block++)                                             \
            for (int i = 0; i < count; i++)                                                        \
                CHECK_EQ(in[block * count + i], expected);                                         \
        CHECK_EQ(in[(blocks)*count], BLANK_INT);                                                   \
    }

static void complete(void) {
    int is_persistent = form == PERSISTENT || form == PERSISTENT_LARGE;
    if (is_persistent)
        MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(request != MPI_REQUEST_NULL, is_persistent);
    if (is_persistent && round_number == ROUNDS - 1)
        MPI_Request_free(&request);
}

#define OUT out, count, MPI_INT
#define IN in, count, MPI_INT

static void move_data(void) {
    const int is_root = rank == root;
    VERIFY(MAKE(Bcast, bcast, is_root ? out : in, count, MPI_INT, root), !is_root, value(root, i));
    VERIFY(MAKE(Gather, gather, OUT, IN, root), is_root * size, value(block, i));
    VERIFY(MAKE(Scatter, scatter, OUT, IN, root), 1, value(root, rank * count + i));
    VERIFY(MAKE(Allgather, allgather, OUT, IN), size, value(block, i));
    VERIFY(MAKE(Alltoall, alltoall, OUT, IN), size, value(block, rank * count + i));

    VERIFY(MAKE_EITHER(Gatherv, gatherv, (OUT, in, counts, places, MPI_INT, root),
                       (OUT, in, large_counts, large_places, MPI_INT, root)),
           is_root * size, value(reversed(block), i));
    VERIFY(MAKE_EITHER(Scatterv, scatterv, (out, counts, places, MPI_INT, IN, root),
                       (out, large_counts, large_places, MPI_INT, IN, root)),
           1, value(root, reversed(rank) * count + i));
    VERIFY(MAKE_EITHER(Allgatherv, allgatherv, (OUT, in, counts, places, MPI_INT),
                       (OUT, in, large_counts, large_places, MPI_INT)),
           size, value(reversed(block), i));
    VERIFY(MAKE_EITHER(Alltoallv, alltoallv,
                       (out, counts, places, MPI_INT, in, counts, places, MPI_INT),
                       (out, large_counts, large_places, MPI_INT, in, large_counts, large_places,
                        MPI_INT)),
           size, value(reversed(block), reversed(rank) * count + i));
    VERIFY(MAKE_EITHER(Alltoallw, alltoallw,
                       (out, counts, byte_places, types, in, counts, byte_places, types),
                       (out, large_counts, large_byte_places, types, in, large_counts,
                        large_byte_places, types)),
           size, value(reversed(block), reversed(rank) * count + i));
}

#define SUM out, in, count, MPI_INT, MPI_SUM

static void reduce_data(void) {
    VERIFY(MAKE(Reduce, reduce, SUM, root), rank == root, sum(size, i));
    VERIFY(MAKE(Allreduce, allreduce, SUM), 1, sum(size, i));
    VERIFY(MAKE(Scan, scan, SUM), 1, sum(rank + 1, i));
    VERIFY(MAKE(Exscan, exscan, SUM), rank > 0, sum(rank, i));
    VERIFY(MAKE(Reduce_scatter_block, reduce_scatter_block, SUM), 1, sum(size, rank * count + i));
    VERIFY(MAKE_EITHER(Reduce_scatter, reduce_scatter, (out, in, counts, MPI_INT, MPI_SUM),
                       (out, in, large_counts, MPI_INT, MPI_SUM)),
           1, sum(size, rank * count + i));
}

static void every_collective_in_every_form(void) {
    CHECK(size <= MOST_RANKS);
    request = MPI_REQUEST_NULL;
    for (count = 3; count <= 20000; count += 19997) {
        out = blank(size * count * sizeof(int));
        in = blank(size * count * sizeof(int));
        for (int peer = 0; peer < size; peer++) {
            large_counts[peer] = counts[peer] = count;
            large_places[peer] = places[peer] = reversed(peer) * count;
            large_byte_places[peer] = byte_places[peer] = places[peer] * sizeof(int);
            types[peer] = MPI_INT;
        }
        for (form = 0; form < (count > 3 ? IMMEDIATE_LARGE : FORMS); form++) {
            root = (form + 1) % size;
            move_data();
            reduce_data();
        }
        free(out);
        free(in);
    }
}

static void outstanding_collectives_complete_in_any_order(void) {
    enum { MANY = 40 };
    int values[MANY];
    MPI_Request requests[MANY];
    for (int i = 0; i < MANY; i++) {
        values[i] = rank + i;
        if (i % 2)
            MPI_Iallreduce(MPI_IN_PLACE, &values[i], 1, MPI_INT, MPI_MAX, WORLD, &requests[i]);
        else
            MPI_Ibcast(&values[i], 1, MPI_INT, i % size, WORLD, &requests[i]);
    }
    pass_around(WORLD, 0, 100);
    for (int n = 0; n < MANY; n++) {
        int i = rank % 2 ? n : MANY - 1 - n;
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        CHECK_EQ(values[i], i + (i % 2 ? size - 1 : i % size));
    }
}

static void add_pairs(void *from, void *to, int *length, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < 2 * *length; i++)
        ((int *)to)[i] += ((const int *)from)[i];
}

static void a_request_outlives_its_communicator_datatype_and_operation(void) {
    int mine[2] = {1, rank}, total[2];
    MPI_Comm comm;
    MPI_Datatype pair;
    MPI_Op op;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Type_contiguous(2, MPI_INT, &pair);
    MPI_Type_commit(&pair);
    MPI_Op_create(add_pairs, 1, &op);
    MPI_Iallreduce(mine, total, 1, pair, op, comm, &request);
    MPI_Op_free(&op);
    MPI_Type_free(&pair);
    MPI_Comm_free(&comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(total[0] == size && total[1] == size * (size - 1) / 2);
}

static void a_barrier_is_incomplete_until_all_have_started_it(void) {
    int done;
    MPI_Barrier_init(WORLD, MPI_INFO_NULL, &request);
    for (int round = 0; round < ROUNDS && size > 1; round++) {
        if (rank == 1)
            MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Start(&request);
        if (rank == 0) {
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            CHECK(!done);
            MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
        }
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Request_free(&request);
}

int main(void) {
    start();
    RUN(every_collective_in_every_form);
    RUN(outstanding_collectives_complete_in_any_order);
    RUN(a_request_outlives_its_communicator_datatype_and_operation);
    RUN(a_barrier_is_incomplete_until_all_have_started_it);
    return finish();
}
