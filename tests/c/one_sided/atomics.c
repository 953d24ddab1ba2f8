/* Accumulates and locks, from every rank at once. The argument is how many threads each runs. */
#include "window.h"

#include <complex.h>
#include <pthread.h>
#include <stddef.h>

enum { ROUNDS = 200, MOST_THREADS = 4 };
static int threads;

/* Runs `work` in every thread of every rank, in one passive epoch that it leaves open. */
static void contend(void *(*work)(void *)) {
    pthread_t others[MOST_THREADS];
    int ids[MOST_THREADS];
    MPI_Win_lock_all(0, win);
    for (int i = 0; i < threads; i++)
        ids[i] = rank * threads + i;
    for (int i = 1; i < threads; i++)
        CHECK_EQ(pthread_create(&others[i], NULL, work, &ids[i]), 0);
    work(&ids[0]);
    for (int i = 1; i < threads; i++)
        CHECK_EQ(pthread_join(others[i], NULL), 0);
    meet();
}

static void end_contention(void) {
    MPI_Win_unlock_all(win);
    close_window();
}

/* The first word is the counter, and each later one counts the draws of one ticket. */
static void *draw_tickets(void *id) {
    long one = 1, ticket = -1;
    for (int round = 0; round < ROUNDS; round++) {
        if ((*(int *)id + round) % 2) {
            MPI_Fetch_and_op(&one, &ticket, MPI_LONG, AT(0, 0), MPI_SUM, win);
            MPI_Win_flush_local(0, win);
        } else {
            MPI_Get_accumulate(&one, 1, MPI_LONG, &ticket, 1, MPI_LONG, AT(0, 0), 1, MPI_LONG,
                               MPI_SUM, win);
            MPI_Win_flush(0, win);
        }
        MPI_Accumulate(&one, 1, MPI_LONG, AT(0, (ticket + 1) * sizeof one), 1, MPI_LONG, MPI_SUM,
                       win);
    }
    MPI_Win_flush_local_all(win);
    return NULL;
}

static void every_ticket_is_drawn_once(void) {
    int tickets = ROUNDS * threads * size;
    open_window((tickets + 1) * sizeof(long));
    contend(draw_tickets);
    for (int i = 0; rank == 0 && i <= tickets; i++)
        CHECK_EQ(((long *)own)[i], i == 0 ? tickets : 1);
    end_contention();
}

static void *count_by_swapping(void *unused) {
    short seen = 0;
    for (int counted = 0; counted < ROUNDS / 4;) {
        short expected = seen, next = seen + 1;
        MPI_Compare_and_swap(&next, &expected, &seen, MPI_SHORT, AT(0, 2), win);
        MPI_Win_flush(0, win);
        counted += seen == expected;
    }
    return unused;
}

static void only_one_swap_finds_each_value(void) {
    open_window(3 * sizeof(short));
    contend(count_by_swapping);
    short expected[] = {0, ROUNDS / 4 * threads * size, 0};
    CHECK(rank != 0 || memcmp(own, expected, sizeof expected) == 0);
    end_contention();
}

enum { DOUBLES = 500, BURST = 20 };

/* Half way through, long accumulates join the short ones on the same first element. */
static void *add_short_and_long(void *id) {
    double ones[DOUBLES];
    for (int i = 0; i < DOUBLES; i++)
        ones[i] = 1;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < BURST; i++)
            MPI_Accumulate(ones, 1, MPI_DOUBLE, AT(0, 0), 1, MPI_DOUBLE, MPI_SUM, win);
        int count = *(int *)id % 2 == 0 && round >= ROUNDS / 2 ? DOUBLES : 1;
        MPI_Accumulate(ones, count, MPI_DOUBLE, AT(0, 0), count, MPI_DOUBLE, MPI_SUM, win);
    }
    MPI_Win_flush_local(0, win);
    return NULL;
}

static void short_and_long_accumulates_lose_nothing_to_each_other(void) {
    open_window(DOUBLES * sizeof(double));
    contend(add_short_and_long);
    if (rank == 0) {
        CHECK_EQ(((double *)own)[0], (BURST + 1) * ROUNDS * threads * size);
        CHECK_EQ(((double *)own)[DOUBLES - 1], ROUNDS / 2 * ((threads * size + 1) / 2));
    }
    end_contention();
}

struct located {
    short value;
    int index;
};

struct wide {
    long double real;
    double complex plane;
    struct located best;
};

static void *update_wide(void *id) {
    for (int round = 1; round <= ROUNDS; round++) {
        struct wide step = {1, CMPLX(1, -1), {round, 3 * round + *(int *)id % 2}}, old;
        MPI_Fetch_and_op(&step.real, &old.real, MPI_LONG_DOUBLE, AT(0, 0), MPI_SUM, win);
        MPI_Fetch_and_op(&step.plane, &old.plane, MPI_C_DOUBLE_COMPLEX,
                         AT(0, offsetof(struct wide, plane)), MPI_SUM, win);
        MPI_Get_accumulate(&step.best, 1, MPI_SHORT_INT, &old.best, 1, MPI_SHORT_INT,
                           AT(0, offsetof(struct wide, best)), 1, MPI_SHORT_INT, MPI_MAXLOC, win);
        MPI_Win_flush(0, win);
        CHECK(creal(old.plane) == -cimag(old.plane));
        CHECK_EQ(old.best.index / 3, old.best.value);
    }
    return NULL;
}

static void elements_wider_than_a_word_are_never_torn(void) {
    open_window(sizeof(struct wide));
    contend(update_wide);
    if (rank == 0) {
        struct wide *total = own;
        CHECK_EQ(total->real, ROUNDS * threads * size);
        CHECK_EQ(creal(total->plane), ROUNDS * threads * size);
        CHECK(total->best.value == ROUNDS && total->best.index == 3 * ROUNDS);
    }
    end_contention();
}

static void one_origins_accumulates_keep_their_order(void) {
    enum { INTS = 30000 };
    static int sevens[INTS], read[INTS];
    int three = 3, old = 0;
    for (int i = 0; i < INTS; i++)
        sevens[i] = 7;
    open_window(sizeof sevens);
    MPI_Aint last = sizeof sevens - sizeof(int);
    MPI_Win_lock(MPI_LOCK_SHARED, right, 0, win);
    MPI_Accumulate(sevens, INTS, MPI_INT, AT(right, 0), INTS, MPI_INT, MPI_REPLACE, win);
    MPI_Fetch_and_op(&three, &old, MPI_INT, AT(right, last), MPI_REPLACE, win);
    MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, read, INTS, MPI_INT, AT(right, 0), INTS, MPI_INT,
                       MPI_NO_OP, win);
    MPI_Accumulate(sevens, 1, MPI_INT, AT(right, last), 1, MPI_INT, MPI_REPLACE, win);
    MPI_Win_unlock(right, win);
    CHECK(old == 7 && read[0] == 7 && read[INTS - 2] == 7 && read[INTS - 1] == 3);
    close_window();
}

/* Writers keep two words equal, one flush at a time. */
static void an_exclusive_lock_keeps_out_all_others(void) {
    open_window(2 * sizeof(int));
    for (int round = 0; round < ROUNDS; round++) {
        int pair[2], role = (round + rank) % 4;
        if (role == 0)
            MPI_Win_lock_all(0, win);
        else
            MPI_Win_lock(role == 1 ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, size - 1, 0, win);
        MPI_Get(pair, 2, MPI_INT, AT(size - 1, 0), 2, MPI_INT, win);
        MPI_Win_flush(size - 1, win);
        CHECK_EQ(pair[0], pair[1]);
        for (int half = 0; role > 1 && half < 2; half++) {
            pair[half]++;
            MPI_Put(&pair[half], 1, MPI_INT, AT(size - 1, half * sizeof(int)), 1, MPI_INT, win);
            MPI_Win_flush(size - 1, win);
        }
        if (role == 0)
            MPI_Win_unlock_all(win);
        else
            MPI_Win_unlock(size - 1, win);
    }
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    CHECK_EQ(((int *)own)[1], rank == size - 1 ? ROUNDS / 2 * size : 0);
    MPI_Win_unlock(rank, win);
    close_window();
}

static void readers_that_poll_do_not_starve_the_writer(void) {
    open_window(sizeof(int));
    for (int flag = rank == 0; rank == 0 || !flag;) {
        MPI_Win_lock(rank == 0 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, size - 1, 0, win);
        if (rank == 0)
            MPI_Put(&flag, 1, MPI_INT, AT(size - 1, 0), 1, MPI_INT, win);
        else
            MPI_Get(&flag, 1, MPI_INT, AT(size - 1, 0), 1, MPI_INT, win);
        MPI_Win_unlock(size - 1, win);
        if (rank == 0)
            break;
    }
    close_window();
}

/* The writer has probably asked by the time that the second reader does. */
static void a_waiting_writer_keeps_no_reader_from_a_shared_lock(void) {
    int value = -1;
    open_window(sizeof value);
    if (rank == 0)
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, win);
    MPI_Barrier(WORLD);
    if (rank == 1 || rank == 2) {
        nanosleep(&(struct timespec){0, (rank - 1) * 50000000}, NULL);
        MPI_Win_lock(rank == 1 ? MPI_LOCK_EXCLUSIVE : MPI_LOCK_SHARED, 0, 0, win);
        MPI_Get(&value, 1, MPI_INT, AT(0, 0), 1, MPI_INT, win);
        MPI_Win_unlock(0, win);
        CHECK_EQ(value, 0);
    }
    if (rank == 2)
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
    if (rank == 0 && size > 2)
        MPI_Recv(NULL, 0, MPI_INT, 2, 0, WORLD, MPI_STATUS_IGNORE);
    if (rank == 0)
        MPI_Win_unlock(0, win);
    close_window();
}

int main(int argc, char **argv) {
    int provided;
    threads = argc > 1 ? atoi(argv[1]) : 1;
    MPI_Init_thread(NULL, NULL, threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    find_place();
    CHECK(threads >= 1 && threads <= MOST_THREADS);
    RUN_ON_EACH(every_ticket_is_drawn_once);
    RUN_ON_EACH(only_one_swap_finds_each_value);
    RUN_ON_EACH(short_and_long_accumulates_lose_nothing_to_each_other);
    RUN_ON_EACH(elements_wider_than_a_word_are_never_torn);
    RUN_ON_EACH(one_origins_accumulates_keep_their_order);
    RUN_ON_EACH(an_exclusive_lock_keeps_out_all_others);
    RUN_ON_EACH(readers_that_poll_do_not_starve_the_writer);
    RUN_ON_EACH(a_waiting_writer_keeps_no_reader_from_a_shared_lock);
    return finish();
}
