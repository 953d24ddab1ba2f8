/* Barriers and short allreduces, many times over and in every order of arrival. With an
 * argument, each rank pretends that there are cores for all, and so waits as on a larger host. */
#include "check.h"

#include <sys/syscall.h>
#include <sys/types.h>

long syscall(long number, ...);

enum { TURNS = 1500, MOST = 257 };

/* On both sides of a cache line and of a relay, for ints and for doubles. */
static const int COUNTS[] = {1, 2, 3, 5, 6, 10, 11, 40, 128, 129, 256, MOST};

static int is_pretending;

int sched_getaffinity(pid_t process, size_t bytes, void *mask) {
    memset(mask, 0, bytes);
    if (syscall(SYS_sched_getaffinity, process, bytes, mask) < 0)
        return -1;
    if (is_pretending)
        memset(mask, 0xff, 2);
    return 0;
}

/* The same on all ranks. Each choice is kept for a while, and then changes on its own. */
static int choice(int turn, int what, int among) {
    return pattern_byte(what, (size_t)turn / (size_t)(3 + 2 * what)) % among;
}

static void be_late_sometimes(int turn) {
    double began = MPI_Wtime();
    while (turn % 16 == 0 && turn / 16 % size == rank && MPI_Wtime() - began < 50e-6)
        continue;
}

static void reduce_once(int turn, MPI_Comm comm) {
    int is_double = choice(turn, 0, 2), is_max = choice(turn, 1, 2), in_place = choice(turn, 2, 2);
    int count = COUNTS[choice(turn, 3, sizeof COUNTS / sizeof *COUNTS)], me, ranks;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &ranks);
    double doubles[2][MOST + 1];
    int ints[2][MOST + 1];
    for (int i = 0; i <= MOST; i++) {
        doubles[0][i] = ints[0][i] = turn + i * me;
        doubles[1][i] = ints[1][i] = in_place && i < count ? ints[0][i] : -1;
    }
    void *send = in_place ? MPI_IN_PLACE : is_double ? (void *)doubles[0] : (void *)ints[0];
    void *receive = is_double ? (void *)doubles[1] : (void *)ints[1];
    MPI_Datatype type = is_double ? MPI_DOUBLE : MPI_INT;
    MPI_Op op = is_max ? MPI_MAX : MPI_SUM;
    if (choice(turn, 4, 2)) {
        MPI_Allreduce(send, receive, count, type, op, comm);
    } else {
        MPI_Request requests[2];
        MPI_Status statuses[2];
        MPI_Iallreduce(send, receive, count, type, op, comm, &requests[0]);
        MPI_Ibarrier(comm, &requests[1]);
        MPI_Waitall(2, requests, statuses);
    }
    for (int i = 0; i <= MOST; i++) {
        int whole = is_max ? turn + i * (ranks - 1) : ranks * turn + i * ranks * (ranks - 1) / 2;
        CHECK_EQ(is_double ? (int)doubles[1][i] : ints[1][i], i < count ? whole : -1);
        CHECK_EQ(is_double ? (int)doubles[0][i] : ints[0][i], turn + i * me);
    }
}

static void every_kind_in_turn(void) {
    MPI_Comm other = MPI_COMM_NULL;
    for (int turn = 0; turn < TURNS; turn++) {
        STEP("turn %d", turn);
        /* Its successor has the same handle, and its ranks in another order. */
        if (turn % 100 == 0) {
            if (other != MPI_COMM_NULL)
                MPI_Comm_free(&other);
            MPI_Comm_split(WORLD, 0, turn % 200 ? rank : -rank, &other);
        }
        be_late_sometimes(turn);
        reduce_once(turn, choice(turn, 5, 2) ? WORLD : other);
    }
    MPI_Comm_free(&other);
}

/* A root's broadcasts use up the cells that it would otherwise swap. */
static void between_broadcasts_and_exchanges(void) {
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int turn = 0; turn < TURNS / 3; turn++) {
        STEP("turn %d", turn);
        int count = COUNTS[choice(turn, 6, sizeof COUNTS / sizeof *COUNTS)], ours[MOST], theirs[MOST];
        for (int i = 0; i < count; i++)
            ours[i] = rank == 0 ? turn + i : -1;
        MPI_Bcast(ours, count, MPI_INT, 0, WORLD);
        for (int i = 0; i < count; i++)
            ours[i] += rank;
        be_late_sometimes(turn);
        MPI_Status status;
        MPI_Sendrecv(ours, count, MPI_INT, next, turn, theirs, MOST, MPI_INT, previous, MPI_ANY_TAG,
                     WORLD, &status);
        CHECK_EQ(status.MPI_TAG, turn);
        for (int i = 0; i < count; i++)
            CHECK_EQ(theirs[i], turn + i + previous);
        reduce_once(turn, WORLD);
    }
}

static void nobody_passes_a_barrier_early(void) {
    for (int turn = 0; turn < TURNS / 3; turn++) {
        struct timespec before, after;
        be_late_sometimes(turn);
        clock_gettime(CLOCK_MONOTONIC, &before);
        MPI_Barrier(WORLD);
        clock_gettime(CLOCK_MONOTONIC, &after);
        long long times[2] = {before.tv_sec * 1000000000LL + before.tv_nsec,
                              -(after.tv_sec * 1000000000LL + after.tv_nsec)};
        MPI_Allreduce(MPI_IN_PLACE, times, 2, MPI_LONG_LONG, MPI_MAX, WORLD);
        CHECK(times[0] <= -times[1]);
    }
}

static void a_mistake_is_found_after_many_good_calls(void) {
    double one = 1, sum;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int turn = 0; turn < 20; turn++) {
        CHECK_EQ(MPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_SUM, WORLD), MPI_SUCCESS);
        CHECK_EQ(sum, size);
        int code = MPI_Allreduce(&one, &sum, 1, MPI_DOUBLE, MPI_BXOR, WORLD);
        CHECK_EQ(class_of(code), MPI_ERR_OP);
        CHECK_EQ(class_of(MPI_Allreduce(&one, NULL, 1, MPI_DOUBLE, MPI_SUM, WORLD)), MPI_ERR_BUFFER);
    }
}

int main(int argc, char **argv) {
    (void)argv;
    is_pretending = argc > 1;
    start();
    RUN(every_kind_in_turn);
    RUN(between_broadcasts_and_exchanges);
    RUN(nobody_passes_a_barrier_early);
    RUN(a_mistake_is_found_after_many_good_calls);
    return finish();
}
