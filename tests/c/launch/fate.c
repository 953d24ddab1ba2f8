/* `fate HOW NUMBER`: the last rank comes to a bad end, while the others wait to hear from it. */

#define _POSIX_C_SOURCE 200809L
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static void meet_fate(const char *how, int number) {
    printf("last words of %d\n", (int)getpid());
    if (strcmp(how, "signal") == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        signal(number, SIG_DFL);
        raise(number);
    }
    if (strcmp(how, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, number);
    if (strcmp(how, "exit") == 0) exit(number);
    if (strcmp(how, "exec") == 0) execlp("sleep", "sleep", "600", (char *)NULL);
    for (;;) pause();
}

int main(int argc, char **argv) {
    int rank, size, token = 0;
    if (argc != 3) return 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int last = size - 1, number = atoi(argv[2]);

    if (strcmp(argv[1], "finalize") == 0) {
        MPI_Finalize();
        if (rank == last) return number;
        sleep(1);
        printf("rank %d saved its results\n", rank);
        return 0;
    }

    /* Every rank gets a connection to the last, and so will notice its end. */
    if (rank == last) {
        for (int other = 0; other < last; other++)
            MPI_Recv(&token, 1, MPI_INT, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        meet_fate(argv[1], number);
    }
    MPI_Send(&token, 1, MPI_INT, last, 0, MPI_COMM_WORLD);
    MPI_Recv(&token, 1, MPI_INT, last, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return 2;
}
