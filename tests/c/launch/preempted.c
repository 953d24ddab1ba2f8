/* A receive goes on although its rank loses the core in the call that tells the service thread of it.
 *
 * The argument is an empty folder, in which the two ranks signal by creating files. */
#define _DEFAULT_SOURCE
#include "../check.h"

#include <sys/syscall.h>
#include <sys/timerfd.h>

static _Thread_local int is_unlucky, preemptions;

static void nap(void) { nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL); }

/* It stands in front of the C library's. */
int timerfd_settime(int fd, int flags, const struct itimerspec *value, struct itimerspec *old) {
    int result = (int)syscall(SYS_timerfd_settime, fd, flags, value, old);
    if (is_unlucky) {
        preemptions++;
        nap();
    }
    return result;
}

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    start();
    CHECK_EQ(size, 2);
    /* No alarm is set for a thread that is still watching. */
    for (int round = 0; preemptions < 2; round++) {
        char posted[4096], sent[4096];
        int number = -1;
        MPI_Request request;
        STEP("round %d", round);
        CHECK(round < 100);
        snprintf(posted, sizeof posted, "%s/%d.posted", argv[1], round);
        snprintf(sent, sizeof sent, "%s/%d.sent", argv[1], round);
        if (rank == 0) {
            nap();
            is_unlucky = 1;
            MPI_Irecv(&number, 1, MPI_INT, 1, 0, WORLD, &request);
            is_unlucky = 0;
            create_file(posted);
            await_file(sent);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            CHECK_EQ(number, round);
        } else {
            await_file(posted);
            MPI_Ssend(&round, 1, MPI_INT, 0, 0, WORLD);
            create_file(sent);
        }
        MPI_Bcast(&preemptions, 1, MPI_INT, 0, WORLD);
    }
    return finish();
}
