/* The collectives that reduce: every root, small and large, in place, and in rank order. */
#include "check.h"

/* An element is the function x -> ax + b. Composition is associative but does not commute. */
typedef struct {
    unsigned a, b;
} Line;

/* How elements are stored and combined. `b` lies `gap` words after the word that follows `a`. */
static struct Algebra {
    const char *name;
    MPI_Datatype type;
    MPI_Op op;
    int composes, gap, per_line;
} algebra;

static int count, root, in_place;

static Line combine(Line f, Line g) {
    return algebra.composes ? (Line){f.a * g.a, f.a * g.b + f.b} : (Line){f.a + g.a, f.b + g.b};
}

static Line load(const unsigned *words, int index) {
    words += index * (2 + algebra.gap);
    return (Line){words[0], words[1 + algebra.gap]};
}

static void store(unsigned *words, int index, Line line) {
    words += index * (2 + algebra.gap);
    words[0] = line.a;
    words[1 + algebra.gap] = line.b;
}

/* It calls MPI, as a user's function may. MPI_User_function fixes the parameters' types. */
static void user_function(void *in, void *inout, int *length, MPI_Datatype *type) {
    int bytes = -1, me = -1;
    MPI_Datatype copy;
    CHECK(*type == algebra.type);
    MPI_Type_dup(*type, &copy);
    MPI_Type_size(copy, &bytes);
    MPI_Type_free(&copy);
    MPI_Comm_rank(WORLD, &me);
    CHECK(bytes == sizeof(Line) && me == rank);
    for (int i = 0; i < *length; i++)
        store(inout, i, combine(load(in, i), load(inout, i)));
}

static size_t bytes_of(int lines) {
    return lines * (2 + algebra.gap) * sizeof(unsigned);
}

/* Elements `first` onwards of the reduction over the ranks `low` to `high`. */
static unsigned *reduction(int low, int high, int first, int lines) {
    unsigned *words = blank(bytes_of(lines));
    for (int i = 0; i < lines; i++) {
        int index = first + i;
        Line total = {algebra.composes, 0};
        for (int from = low; from <= high; from++)
            total = combine(total, (Line){2 * (index + from) + 3, 31 * from * from + index});
        store(words, i, total);
    }
    return words;
}

/* The buffers of one call. */
static unsigned *mine, *result;
static int lines_in;

static const void *prepare(int lines, int here) {
    lines_in = lines;
    mine = reduction(rank, rank, 0, lines);
    result = here ? reduction(rank, rank, 0, lines) : blank(bytes_of(lines));
    return here ? MPI_IN_PLACE : mine;
}

static void compare(unsigned *got, unsigned *expected, size_t bytes) {
    for (size_t i = 0; i < bytes / sizeof *got; i++)
        CHECK_EQ(got[i], expected[i]);
    free(got);
    free(expected);
}

/* Checks that the result begins with part of the reduction up to rank `high`. */
static void conclude(int high, int first, int lines) {
    size_t guard = lines == lines_in ? GUARD_BYTES : 0;
    compare(result, reduction(0, high, first, lines), bytes_of(lines) + guard);
    compare(mine, reduction(rank, rank, 0, lines_in), bytes_of(lines_in) + GUARD_BYTES);
}

#define ELEMENTS(lines) ((lines) * algebra.per_line), algebra.type, algebra.op

static void one_reduce(void) {
    const void *source = prepare(count, in_place && rank == root);
    MPI_Reduce(source, rank == root ? result : NULL, ELEMENTS(count), root, WORLD);
    conclude(size - 1, 0, rank == root ? count : 0);
}

static void one_allreduce(void) {
    const void *source = prepare(count, in_place);
    MPI_Allreduce(source, result, ELEMENTS(count), WORLD);
    conclude(size - 1, 0, count);
}

static void one_scan(void) {
    const void *source = prepare(count, in_place);
    MPI_Scan(source, result, ELEMENTS(count), WORLD);
    conclude(rank, 0, count);
}

static void one_exscan(void) {
    const void *source = prepare(count, in_place);
    MPI_Exscan(source, result, ELEMENTS(count), WORLD);
    conclude(rank - 1, 0, rank > 0 ? count : 0);
}

static void one_reduce_scatter_block(void) {
    int share = (count + size - 1) / size;
    const void *source = prepare(share * size, in_place);
    MPI_Reduce_scatter_block(source, result, ELEMENTS(share), WORLD);
    conclude(size - 1, share * rank, share);
}

static void one_reduce_scatter(void) {
    int *counts = blank(size * sizeof *counts), total = 0, first = 0;
    for (int to = 0; to < size; to++) {
        int share = (count + size - 1) / size * ((to + 1) % 3);
        counts[to] = share * algebra.per_line;
        first += to < rank ? share : 0;
        total += share;
    }
    const void *source = prepare(total, in_place);
    MPI_Reduce_scatter(source, result, counts, algebra.type, algebra.op, WORLD);
    conclude(size - 1, first, counts[rank] / algebra.per_line);
    free(counts);
}

static struct Algebra algebras[] = {
    {"MPI_SUM", MPI_UNSIGNED, MPI_SUM, 0, 0, 2},
    {.name = "a user's sum with gaps", .gap = 1, .per_line = 1},
    {.name = "composition", .composes = 1, .per_line = 1},
    {.name = "composition with gaps", .composes = 1, .gap = 1, .per_line = 1},
};

/* Large calls are slow, so there each root takes one algebra. */
static void sweep(void (*call)(void), int roots) {
    enum { LARGE = 40001 };
    const int counts[] = {0, 1, 3, 1000, LARGE};
    for (int i = 0; i < LENGTH(counts); i++)
        for (root = 0; root < roots; root++)
            for (in_place = 0; in_place < 2; in_place++)
                for (int j = 0; j < LENGTH(algebras); j++) {
                    if (counts[i] == LARGE && roots > 3 && j != (root + in_place) % 4)
                        continue;
                    algebra = algebras[j];
                    count = counts[i];
                    STEP("%s, count %d, root %d, in place %d", algebra.name, count, root, in_place);
                    call();
                }
}

static void reduce(void) {
    sweep(one_reduce, size);
}

static void allreduce(void) {
    sweep(one_allreduce, 1);
}

static void scans(void) {
    sweep(one_scan, 1);
    sweep(one_exscan, 1);
}

static void reduce_scatters(void) {
    sweep(one_reduce_scatter_block, 1);
    sweep(one_reduce_scatter, 1);
}

/* Rounding depends on the order of the sum, and programs branch on the result. */
static void every_rank_gets_the_same_bits_of_a_floating_sum(void) {
    for (int length = 1; length <= 100000; length *= 10) {
        double *sums = blank(length * sizeof *sums), *first = blank(length * sizeof *first);
        for (int i = 0; i < length; i++)
            sums[i] = (rank % 2 ? 1e9 : -0.3) / (rank + i + 3);
        MPI_Allreduce(MPI_IN_PLACE, sums, length, MPI_DOUBLE, MPI_SUM, WORLD);
        memcpy(first, sums, length * sizeof *sums);
        MPI_Bcast(first, length, MPI_DOUBLE, 0, WORLD);
        CHECK(memcmp(first, sums, length * sizeof *sums) == 0);
        free(sums);
        free(first);
    }
}

/* Open MPI's ABI lets it pass. The others' ranks, which may be in the same job, say what they mean. */
static void one_buffer_for_both_is_a_reduction_in_place(void) {
    int number = 0;
#ifdef OPEN_MPI
    const void *same = &number;
#else
    const void *same = MPI_IN_PLACE;
#endif
    for (int turn = 0; turn < 3; turn++) {
        number = 1 + rank;
        MPI_Allreduce(same, &number, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK_EQ(number, size * (size + 1) / 2);
        number = 1 + rank;
        MPI_Scan(same, &number, 1, MPI_INT, MPI_SUM, WORLD);
        CHECK_EQ(number, (rank + 1) * (rank + 2) / 2);
    }
}

int main(void) {
    start();
    for (int i = 1; i < LENGTH(algebras); i++) {
        MPI_Type_vector(2, 1, 1 + algebras[i].gap, MPI_UNSIGNED, &algebras[i].type);
        MPI_Type_commit(&algebras[i].type);
        MPI_Op_create(user_function, !algebras[i].composes, &algebras[i].op);
    }
    RUN(reduce);
    RUN(allreduce);
    RUN(scans);
    RUN(reduce_scatters);
    RUN(one_buffer_for_both_is_a_reduction_in_place);
    RUN(every_rank_gets_the_same_bits_of_a_floating_sum);
    for (int i = 1; i < LENGTH(algebras); i++) {
        MPI_Type_free(&algebras[i].type);
        MPI_Op_free(&algebras[i].op);
        CHECK(algebras[i].op == MPI_OP_NULL);
    }
    return finish();
}
