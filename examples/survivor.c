/* Heat spreads along a rod, and the job loses a rank on the way.
 *
 *     mpiexec --keep-going -n 4 ./survivor [RANK_THAT_DIES]
 *
 * Each rank computes a stretch of the rod, and all gather the whole after every step, so a death
 * loses no data. The survivors shrink their communicator, share the rod out anew, and repeat the
 * step. The rod starts as one sine wave, so every point of the result can be checked. */

#include <math.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { POINTS = 256, STEPS = 400, MOST_RANKS = 64 };

static const double ANGLE = 3.14159265358979323846 / (POINTS + 1);
static const double RATE = 0.4;

/* Both have an end point at each side, which stays at zero. */
static double rod[POINTS + 2], next[POINTS + 2];

/* Fills `next`, and leaves `rod` as it is in case the step has to be repeated. */
static int try_step(MPI_Comm comm) {
    int rank, size, firsts[MOST_RANKS] = {0}, counts[MOST_RANKS] = {0};
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    if (size > MOST_RANKS) MPI_Abort(comm, 2);
    for (int each = 0; each < size; each++) {
        firsts[each] = 1 + POINTS * each / size;
        counts[each] = 1 + POINTS * (each + 1) / size - firsts[each];
    }
    for (int i = firsts[rank]; i < firsts[rank] + counts[rank]; i++)
        next[i] = rod[i] + RATE * (rod[i - 1] - 2 * rod[i] + rod[i + 1]);
    return MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DOUBLE, next, counts, firsts, MPI_DOUBLE, comm);
}

/* A step can fail on some ranks and succeed on others. All get the same answer from this. */
static int succeeded_everywhere(MPI_Comm comm, int error) {
    int succeeded = error == MPI_SUCCESS;
    /* Others may still be waiting for this rank, and revoking frees them. */
    if (!succeeded) MPIX_Comm_revoke(comm);
    return MPIX_Comm_agree(comm, &succeeded) == MPI_SUCCESS && succeeded;
}

static void leave_out_the_dead(MPI_Comm *comm) {
    MPI_Comm survivors;
    /* It fails only on a rank that the others have given up. */
    if (MPIX_Comm_shrink(*comm, &survivors) != MPI_SUCCESS) exit(3);
    MPI_Comm_free(comm);
    *comm = survivors;
}

int main(int argc, char **argv) {
    int rank, size, first_size;
    MPI_Comm comm;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &first_size);
    const int is_doomed = rank == (argc > 1 ? atoi(argv[1]) : 1);

    for (int i = 1; i <= POINTS; i++) rod[i] = sin(i * ANGLE);
    for (int step = 0; step < STEPS; step++) {
        if (is_doomed && step == STEPS / 2) raise(SIGKILL);
        while (!succeeded_everywhere(comm, try_step(comm))) leave_out_the_dead(&comm);
        memcpy(rod, next, sizeof rod);
    }

    double scale = pow(1 - 2 * RATE * (1 - cos(ANGLE)), STEPS);
    int right = 0;
    for (int i = 1; i <= POINTS; i++) right += fabs(rod[i] - scale * sin(i * ANGLE)) < 1e-10;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    if (rank == 0)
        printf("%d of %d ranks finished: %d of %d points match the exact solution\n", size,
               first_size, right, POINTS);

    MPI_Comm_free(&comm);
    MPI_Finalize();
    return right == POINTS ? 0 : 1;
}
