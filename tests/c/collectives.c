/* The collectives that move data: every root, small and large, in place, with gaps. */
#include "check.h"

enum { MOST_RANKS = 64, EVERYONE = MOST_RANKS };

/* An element is an int, alone or followed by a gap. */
typedef struct {
    MPI_Datatype type;
    int stride;
} Layout;

/* The shape of the call under test. */
static Layout out_layout, in_layout;
static int count, root, in_place, varied;

/* One block for each rank, or a single one. */
typedef struct {
    Layout layout;
    int blocks, counts[MOST_RANKS], places[MOST_RANKS], ints;
    int *data, *expected;
} Buffer;

/* It is symmetric, as an all-to-all in place needs, and sometimes zero. */
static int count_between(int from, int to) {
    return varied ? count * ((from + to + 1) % 3) : count;
}

static void write_block(const Buffer *buffer, int *memory, int block, int from, int to) {
    for (int i = 0; i < buffer->counts[block]; i++)
        memory[(buffer->places[block] + i) * buffer->layout.stride] = (i * 67 + from) * 67 + to;
}

/* Blank room for the blocks between `owner` and each rank, or for that with `only` if it is a
 * rank. Varied blocks lie in reverse order, with a hole after each. */
static Buffer room(Layout layout, int owner, int only) {
    Buffer buffer = {.layout = layout, .blocks = only == EVERYONE ? size : 1};
    int end = 0;
    for (int i = 0; i < buffer.blocks; i++) {
        int block = varied ? buffer.blocks - 1 - i : i;
        buffer.counts[block] = count_between(owner, only == EVERYONE ? block : only);
        buffer.places[block] = end;
        end += buffer.counts[block] + varied;
    }
    buffer.ints = end * layout.stride;
    buffer.data = blank(buffer.ints * sizeof(int));
    buffer.expected = blank(buffer.ints * sizeof(int));
    return buffer;
}

static void expect(Buffer *buffer, int block, int from, int to) {
    write_block(buffer, buffer->expected, block, from, to);
}

static void give(Buffer *buffer, int block, int from, int to) {
    write_block(buffer, buffer->data, block, from, to);
    expect(buffer, block, from, to);
}

/* Send buffers are checked too: they must not change. */
static void check_and_free(Buffer *buffer) {
    for (int i = 0; i < buffer->ints + GUARD_BYTES / (int)sizeof(int); i++)
        CHECK_EQ(buffer->data[i], buffer->expected[i]);
    free(buffer->data);
    free(buffer->expected);
}

static void one_bcast(void) {
    Buffer buffer = room(rank == root ? out_layout : in_layout, root, root);
    (rank == root ? give : expect)(&buffer, 0, root, root);
    MPI_Bcast(buffer.data, count, buffer.layout.type, root, WORLD);
    check_and_free(&buffer);
}

static void one_gather(void) {
    Buffer out = room(out_layout, root, rank), in = room(in_layout, root, EVERYONE);
    int here = in_place && rank == root;
    give(here ? &in : &out, here ? rank : 0, rank, root);
    for (int from = 0; rank == root && from < size; from++)
        expect(&in, from, from, root);
    const void *source = here ? MPI_IN_PLACE : out.data;
    void *target = rank == root ? in.data : NULL;
    if (varied)
        MPI_Gatherv(source, out.counts[0], out_layout.type, target, target ? in.counts : NULL,
                    target ? in.places : NULL, in_layout.type, root, WORLD);
    else
        MPI_Gather(source, count, out_layout.type, target, count, in_layout.type, root, WORLD);
    check_and_free(&out);
    check_and_free(&in);
}

static void one_scatter(void) {
    Buffer out = room(out_layout, root, EVERYONE), in = room(in_layout, root, rank);
    int here = in_place && rank == root;
    for (int to = 0; rank == root && to < size; to++)
        give(&out, to, root, to);
    if (!here)
        expect(&in, 0, root, rank);
    const void *source = rank == root ? out.data : NULL;
    void *target = here ? MPI_IN_PLACE : in.data;
    if (varied)
        MPI_Scatterv(source, source ? out.counts : NULL, source ? out.places : NULL,
                     out_layout.type, target, in.counts[0], in_layout.type, root, WORLD);
    else
        MPI_Scatter(source, count, out_layout.type, target, count, in_layout.type, root, WORLD);
    check_and_free(&out);
    check_and_free(&in);
}

static void one_allgather(void) {
    Buffer out = room(out_layout, 0, rank), in = room(in_layout, 0, EVERYONE);
    give(in_place ? &in : &out, in_place ? rank : 0, rank, EVERYONE);
    for (int from = 0; from < size; from++)
        expect(&in, from, from, EVERYONE);
    const void *source = in_place ? MPI_IN_PLACE : out.data;
    MPI_Datatype type = in_place ? MPI_DATATYPE_NULL : out_layout.type;
    if (varied)
        MPI_Allgatherv(source, out.counts[0], type, in.data, in.counts, in.places, in_layout.type,
                       WORLD);
    else
        MPI_Allgather(source, count, type, in.data, count, in_layout.type, WORLD);
    check_and_free(&out);
    check_and_free(&in);
}

static void prepare_exchange(Buffer *out, Buffer *in) {
    *out = room(out_layout, rank, EVERYONE);
    *in = room(in_layout, rank, EVERYONE);
    for (int peer = 0; peer < size; peer++) {
        give(in_place ? in : out, peer, rank, peer);
        expect(in, peer, peer, rank);
    }
}

static void one_alltoall(void) {
    Buffer out, in;
    prepare_exchange(&out, &in);
    const void *source = in_place ? MPI_IN_PLACE : out.data;
    if (varied)
        MPI_Alltoallv(source, out.counts, out.places, out_layout.type, in.data, in.counts,
                      in.places, in_layout.type, WORLD);
    else
        MPI_Alltoall(source, count, out_layout.type, in.data, count, in_layout.type, WORLD);
    check_and_free(&out);
    check_and_free(&in);
}

/* Describes each block as one element of a type of its own, at an offset in bytes. */
static void describe_blocks(const Buffer *buffer, int *ones, int *offsets, MPI_Datatype *types) {
    for (int peer = 0; peer < size; peer++) {
        ones[peer] = 1;
        offsets[peer] = buffer->places[peer] * buffer->layout.stride * (int)sizeof(int);
        MPI_Type_contiguous(buffer->counts[peer], buffer->layout.type, &types[peer]);
        MPI_Type_commit(&types[peer]);
    }
}

static void one_alltoallw(void) {
    Buffer out, in;
    int ones[MOST_RANKS], offsets[2][MOST_RANKS];
    MPI_Datatype types[2][MOST_RANKS];
    prepare_exchange(&out, &in);
    describe_blocks(&out, ones, offsets[0], types[0]);
    describe_blocks(&in, ones, offsets[1], types[1]);
    MPI_Alltoallw(in_place ? MPI_IN_PLACE : out.data, ones, offsets[0], types[0], in.data, ones,
                  offsets[1], types[1], WORLD);
    for (int i = 0; i < 2 * size; i++)
        MPI_Type_free(&types[i % 2][i / 2]);
    check_and_free(&out);
    check_and_free(&in);
}

/* Small calls are made in every shape. Large ones are slow, so each gets one pair of layouts. */
static void sweep(void (*call)(void), int roots, int forms, int large) {
    const int counts[] = {0, 1, 5, 700, large};
    Layout layouts[] = {{MPI_INT, 1}, {MPI_DATATYPE_NULL, 2}};
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &layouts[1].type);
    MPI_Type_commit(&layouts[1].type);
    for (int i = 0; i < LENGTH(counts); i++)
        for (root = 0; root < roots; root++)
            for (int form = 0; form < forms; form++)
                for (int gaps = 0; gaps < 4; gaps++) {
                    if (counts[i] == large && roots > 1 && gaps != (root + form) % 4)
                        continue;
                    count = counts[i];
                    in_place = form & 1;
                    varied = form >> 1;
                    out_layout = layouts[gaps & 1];
                    in_layout = layouts[gaps >> 1];
                    STEP("count %d, root %d, in place %d, varied %d, strides %d and %d", count,
                         root, in_place, varied, out_layout.stride, in_layout.stride);
                    call();
                }
    MPI_Type_free(&layouts[1].type);
}

static void bcast(void) {
    sweep(one_bcast, size, 1, 300001);
}

static void gather(void) {
    sweep(one_gather, size, 4, 17001);
}

static void scatter(void) {
    sweep(one_scatter, size, 4, 17001);
}

static void allgather(void) {
    sweep(one_allgather, 1, 4, 17001);
}

static void alltoall(void) {
    sweep(one_alltoall, 1, 4, 17001);
}

static void alltoallw(void) {
    sweep(one_alltoallw, 1, 4, 9001);
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* The ranks are on one host, so they share the clock. */
static void nobody_leaves_a_barrier_before_the_last_has_come(void) {
    for (int late = 0; late < size; late++) {
        if (rank == late)
            nanosleep(&(struct timespec){0, 2000000}, NULL);
        double came = seconds();
        MPI_Barrier(WORLD);
        double went = seconds();
        MPI_Bcast(&came, 1, MPI_DOUBLE, late, WORLD);
        CHECK(went >= came);
    }
}

static void a_wildcard_receive_never_takes_a_collectives_message(void) {
    int in = -1, value = rank;
    MPI_Request receive;
    MPI_Irecv(&in, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &receive);
    MPI_Bcast(&value, 1, MPI_INT, size - 1, WORLD);
    MPI_Barrier(WORLD);
    value += 100;
    MPI_Send(&value, 1, MPI_INT, right, 0, WORLD);
    MPI_Wait(&receive, MPI_STATUS_IGNORE);
    CHECK_EQ(in, size + 99);
}

int main(void) {
    start();
    CHECK(size <= MOST_RANKS);
    RUN(bcast);
    RUN(gather);
    RUN(scatter);
    RUN(allgather);
    RUN(alltoall);
    RUN(alltoallw);
    RUN(nobody_leaves_a_barrier_before_the_last_has_come);
    RUN(a_wildcard_receive_never_takes_a_collectives_message);
    return finish();
}
