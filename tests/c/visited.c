/* A job that keeps working while strangers call at its ports.
 *
 * The argument is an empty folder. Each rank creates a file there, named by its process id, and
 * the job prints "running". It passes messages around until the file "visited" appears, and ends
 * with an all-to-all, for which some pairs of ranks have yet to connect. */
#include "check.h"

int main(int argc, char **argv) {
    char path[4096];
    CHECK_EQ(argc, 2);
    start();
    int provided, index, count;
    MPI_T_pvar_session session;
    MPI_T_pvar_handle strays;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    MPI_T_pvar_session_create(&session);
    CHECK_EQ(MPI_T_pvar_get_index("strays_dropped", MPI_T_PVAR_CLASS_COUNTER, &index), MPI_SUCCESS);
    MPI_T_pvar_handle_alloc(session, index, NULL, &strays, &count);
    MPI_T_pvar_start(session, strays);
    snprintf(path, sizeof path, "%s/%ld", argv[1], (long)getpid());
    create_file(path);
    /* Once per rank around the ring: a barrier would make more connections. */
    for (int hop = 0; hop < size; hop++)
        pass_around(WORLD, 0, 1);
    if (rank == 0) {
        puts("running");
        fflush(stdout);
    }

    snprintf(path, sizeof path, "%s/visited", argv[1]);
    for (int round = 0, visited = 0; !visited; round++) {
        pass_around(WORLD, round % 100, round % 2 ? 100000 : 10);
        visited = access(path, F_OK) == 0;
        MPI_Bcast(&visited, 1, MPI_INT, 0, WORLD);
    }

    /* The strangers have seen five connections closed, of which the last may not yet be counted. */
    unsigned long long dropped = 0;
    MPI_T_pvar_read(session, strays, &dropped);
    CHECK(dropped >= 4);

    int *values = blank(size * sizeof *values);
    for (int peer = 0; peer < size; peer++)
        values[peer] = rank * size + peer;
    MPI_Alltoall(MPI_IN_PLACE, 1, MPI_INT, values, 1, MPI_INT, WORLD);
    for (int peer = 0; peer < size; peer++)
        CHECK_EQ(values[peer], peer * size + rank);
    free(values);
    return finish();
}
