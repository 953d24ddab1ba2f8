/* Rank 0 sleeps for three seconds, while rank 1 waits for it in a receive and rank 2 in a barrier.
 * Each prints the share of a core that all its threads used in that time. */

#include "idle.h"

int main(int argc, char **argv) {
    int rank, token = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);

    double before = cpu_seconds();
    if (rank == 0) {
        sleep_for(SECONDS);
        MPI_Send(&token, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else if (rank == 1) {
        MPI_Recv(&token, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    printf("%f\n", (cpu_seconds() - before) / SECONDS);
    MPI_Finalize();
    return 0;
}
