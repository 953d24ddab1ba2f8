/* Rank 1 sends two million messages to rank 0, which is busy with rank 2 and another tag.
 * To keep them would take over 128 MB; the test allows Keel 8 MB of buffers. */
#include "check.h"

#include <sys/resource.h>

enum { MESSAGES = 2000000, INTS = 16, MOST_KIB = 32 << 10 };

static long peak_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

int main(void) {
    int data[INTS] = {0};
    start();
    CHECK_EQ(size, 3);
    long before = peak_kib();
    for (int i = 0; rank != 1 && i < 100; i++) {
        if (rank == 2)
            nanosleep(&(struct timespec){0, 10000000}, NULL);
        MPI_Sendrecv_replace(data, 1, MPI_INT, 2 - rank, 1, 2 - rank, 1, WORLD, MPI_STATUS_IGNORE);
    }
    for (int i = 0; rank != 2 && i < MESSAGES; i++) {
        data[INTS - 1] = rank == 1 ? i : -1;
        rank == 1 ? MPI_Send(data, INTS, MPI_INT, 0, 0, WORLD)
                  : MPI_Recv(data, INTS, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(data[INTS - 1], i);
    }
    if (peak_kib() - before > MOST_KIB)
        FAIL("it grew by %ld KiB", peak_kib() - before);
    return finish();
}
