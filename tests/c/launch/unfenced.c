/* A receive goes on although `membarrier` is banned while the service thread sleeps on it.
 *
 * The argument is an empty folder, in which the two ranks signal by creating files. */
#define _GNU_SOURCE
#include "../ban.h"

int main(int argc, char **argv) {
    CHECK_EQ(argc, 2);
    start();
    CHECK_EQ(size, 2);
    CHECK(chdir(argv[1]) == 0);
    MPI_Barrier(WORLD);
    int number = rank;
    if (rank == 0) {
        MPI_Request request;
        MPI_Irecv(&number, 1, MPI_INT, 1, 0, WORLD, &request);
        /* The thread ticks for a few milliseconds. */
        nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
        ban(SYS_membarrier);
        create_file("banned");
        await_file("sent");
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else {
        await_file("banned");
        MPI_Ssend(&number, 1, MPI_INT, 0, 0, WORLD);
        create_file("sent");
    }
    CHECK_EQ(number, 1);
    pass_around(WORLD, 1, 1 << 20);
    return finish();
}
