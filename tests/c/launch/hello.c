/* Each rank prints its place, once all have added up their ranks. */

#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("rank %d of %d%s%s\n", rank, size, argc > 1 ? " " : "", argc > 1 ? argv[1] : "");
    MPI_Finalize();
    return sum != size * (size - 1) / 2;
}
