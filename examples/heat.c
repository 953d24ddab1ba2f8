/* Heat spreads through a square plate whose edges are held at zero.
 *
 * Each rank owns a band of rows and trades its outer rows with its neighbours at every step. The
 * plate starts as one sine wave, which each step only scales by a known factor, so every point of
 * the result can be checked. */

#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 256, STEPS = 2000 };

/* A row of the plate, with an edge point at each end. */
typedef double Row[SIDE + 2];

static const double ANGLE = 3.14159265358979323846 / (SIDE + 1);
static const double RATE = 0.2;

static double wave(int row, int column) { return sin(row * ANGLE) * sin(column * ANGLE); }

static void trade_rows(Row *band, int rows, int above, int below) {
    MPI_Sendrecv(band[1], SIDE + 2, MPI_DOUBLE, above, 0, band[rows + 1], SIDE + 2, MPI_DOUBLE,
                 below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(band[rows], SIDE + 2, MPI_DOUBLE, below, 1, band[0], SIDE + 2, MPI_DOUBLE, above,
                 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void diffuse(Row *next, Row *band, int rows) {
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= SIDE; j++) {
            double around = band[i - 1][j] + band[i + 1][j] + band[i][j - 1] + band[i][j + 1];
            next[i][j] = band[i][j] + RATE * (around - 4 * band[i][j]);
        }
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int rows_before = SIDE * rank / size, rows = SIDE * (rank + 1) / size - rows_before;
    int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int below = rank < size - 1 ? rank + 1 : MPI_PROC_NULL;
    Row *memory = calloc(2 * (rows + 2), sizeof(Row));
    if (rows == 0 || memory == NULL) {
        fprintf(stderr, "heat: rank %d has no %s\n", rank, rows == 0 ? "rows" : "memory");
        MPI_Abort(MPI_COMM_WORLD, 2);
        exit(2);
    }
    Row *bands[2] = {memory, memory + rows + 2};
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= SIDE; j++) bands[0][i][j] = wave(rows_before + i, j);

    double start = MPI_Wtime();
    for (int step = 0; step < STEPS; step++) {
        trade_rows(bands[step % 2], rows, above, below);
        diffuse(bands[(step + 1) % 2], bands[step % 2], rows);
    }
    double seconds = MPI_Wtime() - start;

    double scale = pow(1 - 4 * RATE * (1 - cos(ANGLE)), STEPS);
    int right = 0;
    for (int i = 1; i <= rows; i++)
        for (int j = 1; j <= SIDE; j++)
            right += fabs(bands[STEPS % 2][i][j] - scale * wave(rows_before + i, j)) < 1e-10;
    MPI_Allreduce(MPI_IN_PLACE, &right, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d steps on %d ranks in %.2f s: %d of %d points match the exact solution\n", STEPS,
               size, seconds, right, SIDE * SIDE);

    free(memory);
    MPI_Finalize();
    return right == SIDE * SIDE ? 0 : 1;
}
