/* `counted_calls BYTES MESSAGES`: sends and receives on shared memory that never have to wait, so
 * that an instruction counter sees the same every time. It is to count inside the two functions
 * named `counted_...`. The ranks take turns, so a round's messages have to fit their ring. */
#include "check.h"

#include <sched.h>
#include <stdatomic.h>

/* The first rounds make the channel, and leave both ranks in the state of busy ones. */
enum { WARM_ROUNDS = 200, ROUNDS = 100 };

static long message[1024];
static int longs;

__attribute__((noipa)) static void counted_send(void) {
    MPI_Send(message, longs, MPI_LONG, 1 - rank, 0, WORLD);
}

__attribute__((noipa)) static void counted_receive(void) {
    MPI_Recv(message, longs, MPI_LONG, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    atomic_int *turn;
    MPI_Aint bytes;
    MPI_Win win;
    int unit;
    start();
    CHECK_EQ(argc, 3);
    longs = atoi(argv[1]) / (int)sizeof(long);
    int messages = atoi(argv[2]);
    CHECK(longs > 0 && longs <= LENGTH(message));
    MPI_Win_allocate_shared(rank == 0 ? sizeof *turn : 0, 1, MPI_INFO_NULL, WORLD, &turn, &win);
    MPI_Win_shared_query(win, 0, &bytes, &unit, &turn);
    for (int round = 0; round < WARM_ROUNDS + ROUNDS; round++) {
        while (*turn != 2 * round + rank)
            sched_yield();
        for (long i = 0; i < messages; i++) {
            message[longs - 1] = rank == 0 ? i : -1;
            if (round >= WARM_ROUNDS)
                (rank == 0 ? counted_send : counted_receive)();
            else if (rank == 0)
                MPI_Send(message, longs, MPI_LONG, 1, 0, WORLD);
            else
                MPI_Recv(message, longs, MPI_LONG, 0, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(message[longs - 1], i);
        }
        ++*turn;
    }
    MPI_Win_free(&win);
    return finish();
}
