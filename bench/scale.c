/* What a job costs. The argument is the time at which mpiexec was started, in seconds.
 *
 * It prints the milliseconds until the last rank had left MPI_Init, and those from the last
 * rank's entering it; then the most private memory in KiB of any rank, after an allreduce and after an
 * all-to-all; then the most open descriptors, likewise. All hosts must have one clock. */

#define _POSIX_C_SOURCE 200809L
#include <dirent.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec * 1e-6;
}

static double private_kib(void) {
    char line[256];
    double kib = 0;
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status) && sscanf(line, "RssAnon: %lf", &kib) != 1) {
    }
    if (status) fclose(status);
    return kib;
}

static double descriptors(void) {
    /* The two dots and the listing's own. */
    int count = -3;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder)) count++;
    if (folder) closedir(folder);
    return count;
}

int main(int argc, char **argv) {
    enum { ENTERED, LEFT, MEMORY, MEMORY_AFTER, FILES, FILES_AFTER, FIGURES, WORDS = 128 };
    double started = argc > 1 ? atof(argv[1]) * 1e3 : 0, figures[FIGURES];
    int rank, size, wrong = 0, sum = 1;
    figures[ENTERED] = now_ms();
    MPI_Init(&argc, &argv);
    figures[LEFT] = now_ms();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    figures[MEMORY] = private_kib();
    figures[FILES] = descriptors();

    /* Blocks of this length go straight from each rank to every other. */
    int *out = malloc(2 * sizeof(int) * WORDS * size);
    if (!out) abort();
    int *in = out + WORDS * size;
    for (int i = 0; i < WORDS * size; i++) out[i] = rank * size + i / WORDS;
    MPI_Alltoall(out, WORDS, MPI_INT, in, WORDS, MPI_INT, MPI_COMM_WORLD);
    for (int i = 0; i < WORDS * size; i++) wrong += in[i] != i / WORDS * size + rank;
    free(out);
    figures[MEMORY_AFTER] = private_kib();
    figures[FILES_AFTER] = descriptors();
    if (wrong || sum != size) MPI_Abort(MPI_COMM_WORLD, 1);

    MPI_Allreduce(MPI_IN_PLACE, figures, FIGURES, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%.0f %.0f %.0f %.0f %.0f %.0f\n", figures[LEFT] - started,
               figures[LEFT] - figures[ENTERED], figures[MEMORY], figures[MEMORY_AFTER],
               figures[FILES], figures[FILES_AFTER]);
    return MPI_Finalize();
}
