/* `board [INTS|short]`: collectives, again and again, so that a host's ranks come to do them in
 * shared memory. */
#include "check.h"

enum { COMMUNICATORS = 20 };

static int *given, *taken, longest;

static int shared_regions(void) {
    char line[512];
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    CHECK(maps != NULL);
    while (fgets(line, sizeof line, maps))
        count += strstr(line, "keel-region") != NULL;
    fclose(maps);
    return count;
}

static int may_share(void) { return size > 2 && strcmp(getenv("KEEL_BTL"), "sm") == 0; }

static double host_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int value(int turn, int owner, int index) {
    return turn * 1000 + owner * 7 + index % 1009;
}

/* The kinds take turns in an order that never repeats for long, as do the roots and the lengths. */
static void one_call(MPI_Comm comm, int turn) {
    int count = longest / (1 + turn % 7) + turn, root = turn % size, kind = turn * turn / 3 % 5;
    int in_place = turn % 3 == 0, sum = 7 * size * (size - 1) / 2;
    STEP("turn %d, of kind %d", turn, kind);
    for (int i = 0; i < count * (kind <= 2 ? 1 : size); i++)
        given[i] = taken[i] = value(turn, rank, i);
    const void *from = in_place ? MPI_IN_PLACE : given;
    if (kind == 0) {
        MPI_Bcast(taken, count, MPI_INT, root, comm);
        for (int i = 0; i < count; i++)
            CHECK_EQ(taken[i], value(turn, root, i));
    } else if (kind <= 2) {
        if (kind == 1)
            MPI_Allreduce(from, taken, count, MPI_INT, MPI_SUM, comm);
        else
            MPI_Reduce(rank == root ? from : given, taken, count, MPI_INT, MPI_SUM, root, comm);
        for (int i = 0; i < count && (kind == 1 || rank == root); i++)
            CHECK_EQ(taken[i], size * value(turn, 0, i) + sum);
    } else {
        if (kind == 3)
            MPI_Alltoall(from, count, MPI_INT, taken, count, MPI_INT, comm);
        else
            MPI_Allgather(given + rank * count, count, MPI_INT, taken, count, MPI_INT, comm);
        for (int i = 0; i < count * size; i++)
            CHECK_EQ(taken[i], value(turn, i / count, kind == 3 ? rank * count + i % count : i));
    }
}

static void beside_one_in_the_background(void) {
    int *background = blank(longest * sizeof(int));
    for (int turn = 0; turn < 40; turn++) {
        MPI_Request request;
        background[longest - 1] = rank;
        MPI_Ibcast(background, longest, MPI_INT, turn % size, WORLD, &request);
        one_call(WORLD, turn);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_EQ(background[longest - 1], turn % size);
    }
    free(background);
}

/* They come out as they would with messages, and leave the later calls right. */
static void lengths_that_differ(void) {
    enum { COUNT = 20000 };
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int turn = 0; turn < 4 && size == 3; turn++) {
        int code = MPI_Bcast(given, rank == 2 ? COUNT - 1 : COUNT, MPI_INT, 0, WORLD);
        CHECK_EQ(class_of(code), rank == 2 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
        one_call(WORLD, turn);
        for (int i = 0; i < size * COUNT; i++) {
            given[i] = value(turn, rank, i);
            taken[i] = -1;
        }
        code = MPI_Allgather(given, rank == 1 ? 5 : COUNT, MPI_INT, taken, COUNT, MPI_INT, WORLD);
        CHECK_EQ(code, MPI_SUCCESS);
        for (int i = 0; i < size * COUNT; i++)
            CHECK_EQ(taken[i], i / COUNT == 1 && i % COUNT >= 5 ? -1 : value(turn, i / COUNT, i % COUNT));
        one_call(WORLD, turn + 4);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

/* On a crowded host the board takes short blocks too. */
static void more_room_on_one_rank(void) {
    int count = 1000 / size, room = rank == 0 ? 2 * count : count;
    for (int turn = 0; turn < 8; turn++) {
        for (int i = 0; i < size * count; i++)
            given[i] = value(turn, rank, i);
        MPI_Alltoall(given, count, MPI_INT, taken, room, MPI_INT, WORLD);
        for (int i = 0; i < size * count; i++)
            CHECK_EQ(taken[i / count * room + i % count], value(turn, i / count, rank * count + i % count));
    }
}

/* So many that a crowded host does them on a board. Now and then a rank is late, and the others
 * must sleep and be woken. */
static void short_calls(void) {
    MPI_Comm comm;
    int before = shared_regions();
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    for (int turn = 0; turn < 600; turn++) {
        STEP("turn %d", turn);
        int count = 1 + turn % 5 * 4;
        double entered, exited;
        for (int i = 0; i < count; i++)
            given[i] = taken[i] = value(turn, rank, i);
        if (turn % 50 == 49 && rank == turn % size)
            nanosleep(&(struct timespec){.tv_nsec = 4000000}, NULL);
        entered = host_seconds();
        CHECK_EQ(MPI_Barrier(comm), MPI_SUCCESS);
        exited = host_seconds();
        CHECK_EQ(MPI_Allreduce(MPI_IN_PLACE, &entered, 1, MPI_DOUBLE, MPI_MAX, comm), MPI_SUCCESS);
        CHECK(entered <= exited);
        MPI_Allreduce(turn % 3 ? given : MPI_IN_PLACE, taken, count, MPI_INT, MPI_SUM, comm);
        for (int i = 0; i < count; i++)
            CHECK_EQ(taken[i], size * value(turn, 0, i) + 7 * size * (size - 1) / 2);
    }
    if (may_share() && size > sysconf(_SC_NPROCESSORS_ONLN) && size <= 32)
        CHECK_EQ(shared_regions(), before + 1);
    int code = MPI_Allreduce(given, taken, rank == 1 ? 2 : 1, MPI_INT, MPI_SUM, comm);
    CHECK(size == 1 || rank != 0 || class_of(code) == MPI_ERR_TRUNCATE);
    CHECK_EQ(MPI_Barrier(comm), MPI_SUCCESS);
    MPI_Comm_free(&comm);
}

static void scans(void) {
    for (int i = 0; i < longest; i++)
        given[i] = value(0, rank, i);
    MPI_Scan(given, taken, longest, MPI_INT, MPI_SUM, WORLD);
    MPI_Exscan(MPI_IN_PLACE, given, longest, MPI_INT, MPI_SUM, WORLD);
    for (int i = 0; i < longest; i++) {
        CHECK_EQ(taken[i], (rank + 1) * value(0, 0, i) + 7 * rank * (rank + 1) / 2);
        CHECK(rank == 0 || given[i] == taken[i] - value(0, rank, i));
    }
}

static void only_some_communicators_get_memory_and_it_goes_with_them(void) {
    MPI_Comm comms[COMMUNICATORS];
    int before = shared_regions();
    for (int i = 0; i < COMMUNICATORS; i++) {
        MPI_Comm_dup(WORLD, &comms[i]);
        for (int turn = 0; turn < 4; turn++)
            one_call(comms[i], 7 * (i + turn) + 6);
    }
    CHECK_EQ(shared_regions(), may_share() ? 16 : 0);
    for (int i = 0; i < COMMUNICATORS; i++)
        MPI_Comm_free(&comms[i]);
    CHECK_EQ(shared_regions(), before);
}

/* Even a crowded host takes several phases for it. */
static void a_long_broadcast_from_each_root(void) {
    enum { BYTES = (5 << 19) + 3 };
    for (int root = 0; root < size; root++) {
        unsigned char *data = rank == root ? pattern(root, BYTES) : blank(BYTES);
        MPI_Bcast(data, BYTES, MPI_BYTE, root, WORLD);
        CHECK_PATTERN(data, root, BYTES);
        free(data);
    }
}

static void a_pair_shares_memory_only_for_long_vectors(void) {
    enum { COUNT = 300001 };
    int *from = blank(COUNT * sizeof *from), *to = blank(COUNT * sizeof *to), before = shared_regions();
    MPI_Comm pair;
    MPI_Comm_dup(WORLD, &pair);
    for (int turn = 0; turn < 12; turn++) {
        int count = turn < 6 ? COUNT / 2 : COUNT - turn;
        STEP("turn %d", turn);
        for (int i = 0; i < count; i++)
            from[i] = to[i] = value(turn, rank, i);
        MPI_Allreduce(turn % 2 ? MPI_IN_PLACE : from, to, count, MPI_INT, MPI_SUM, pair);
        for (int i = 0; i < count; i++)
            CHECK_EQ(to[i], value(turn, 0, i) + value(turn, 1, i));
        CHECK_EQ(shared_regions() - before, turn >= 8 && strcmp(getenv("KEEL_BTL"), "sm") == 0);
    }
    MPI_Comm_free(&pair);
    free(from);
    free(to);
}

int main(int argc, char **argv) {
    start();
    int is_short = argc > 1 && strcmp(argv[1], "short") == 0;
    longest = is_short ? 100 : argc > 1 ? atoi(argv[1]) : 150000;
    given = blank(2 * sizeof(int) * longest * size);
    taken = blank(2 * sizeof(int) * longest * size);
    if (is_short) {
        RUN(short_calls);
        return finish();
    }
    RUN(beside_one_in_the_background);
    RUN(lengths_that_differ);
    if (argc == 1)
        RUN(more_room_on_one_rank);
    RUN(scans);
    if (argc == 1 && size == 2)
        RUN(a_pair_shares_memory_only_for_long_vectors);
    if (argc == 1)
        RUN(a_long_broadcast_from_each_root);
    if (argc == 1)
        RUN(only_some_communicators_get_memory_and_it_goes_with_them);
    return finish();
}
