/* `counted_waitall MESSAGES`: rank 2 waits for so many receives, which are from ranks 0 and 1 in
 * turn. An instruction counter is to count inside `counted_waitall`. The messages are sent while
 * rank 2 makes no call, and all before it waits, so they have to fit their rings. */
#define _DEFAULT_SOURCE
#include "check.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

enum { WARM_ROUNDS = 20, ROUNDS = 100, RECEIVER = 2, MOST = 512 };

static MPI_Request requests[MOST];
static long received[MOST];
static int messages;
static atomic_bool is_counting;

/* Woken by its alarm, the service thread would take the messages where nothing counts. */
int timerfd_settime(int fd, int flags, const struct itimerspec *time, struct itimerspec *old) {
    return is_counting ? 0 : (int)syscall(SYS_timerfd_settime, fd, flags, time, old);
}

__attribute__((noipa)) static void counted_waitall(void) {
    MPI_Waitall(messages, requests, MPI_STATUSES_IGNORE);
}

static void wait_for(atomic_int *turn, int value) {
    while (*turn != value)
        sched_yield();
}

int main(int argc, char **argv) {
    atomic_int *turn;
    MPI_Aint bytes;
    MPI_Win win;
    int unit;
    start();
    CHECK_EQ(argc, 2);
    messages = atoi(argv[1]);
    CHECK(messages > 0 && messages <= MOST);
    MPI_Win_allocate_shared(rank == 0 ? sizeof *turn : 0, 1, MPI_INFO_NULL, WORLD, &turn, &win);
    MPI_Win_shared_query(win, 0, &bytes, &unit, &turn);
    is_counting = rank == RECEIVER;
    for (int round = 0; round < WARM_ROUNDS + ROUNDS; round++) {
        if (rank != RECEIVER) {
            wait_for(turn, 3 * round + 1 + rank);
            for (long i = rank; i < messages; i += 2)
                MPI_Send(&(long){round + i}, 1, MPI_LONG, RECEIVER, 0, WORLD);
            ++*turn;
            continue;
        }
        for (int i = 0; i < messages; i++)
            MPI_Irecv(&received[i], 1, MPI_LONG, i % 2, 0, WORLD, &requests[i]);
        ++*turn;
        wait_for(turn, 3 * round + 3);
        if (round >= WARM_ROUNDS)
            counted_waitall();
        else
            MPI_Waitall(messages, requests, MPI_STATUSES_IGNORE);
        for (int i = 0; i < messages; i++)
            CHECK_EQ(received[i], round + i);
    }
    is_counting = 0;
    MPI_Win_free(&win);
    return finish();
}
