/* Four threads of rank 1 wait for rank 0, which wakes one of them after a second and the rest after
 * three. Each rank prints the share of a core that all its threads used. */

#include "idle.h"

#include <pthread.h>

enum { THREADS = 4 };

static void *receive(void *tag) {
    MPI_Recv(NULL, 0, MPI_INT, 0, *(int *)tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return NULL;
}

int main(int argc, char **argv) {
    int rank, provided, tags[THREADS] = {0, 1, 2, 3};
    pthread_t threads[THREADS];
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);

    double before = cpu_seconds();
    for (int i = 0; i < THREADS; i++) {
        if (rank == 1) {
            pthread_create(&threads[i], NULL, receive, &tags[i]);
            continue;
        }
        sleep_for(i == 0 ? 1 : i == 1 ? SECONDS - 1 : 0);
        MPI_Send(NULL, 0, MPI_INT, 1, i, MPI_COMM_WORLD);
    }
    for (int i = 0; rank == 1 && i < THREADS; i++) pthread_join(threads[i], NULL);
    printf("%f\n", (cpu_seconds() - before) / SECONDS);
    MPI_Finalize();
    return 0;
}
