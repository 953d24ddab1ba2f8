/* Prints which library it has. With an argument it also starts MPI, and rank 0 counts the ranks. */

#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length, rank = 0, one = 1, ranks = 0;
    MPI_Get_library_version(version, &length);
    if (argc > 1) {
        MPI_Init(&argc, &argv);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Reduce(&one, &ranks, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
        MPI_Finalize();
    }
    if (rank == 0) printf("%.8s, %d ranks\n", version, ranks);
    return 0;
}
