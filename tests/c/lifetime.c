/* What may be called before MPI_Init and after MPI_Finalize.
 *
 * An argument names a mistake that must end the job: "early", "late", "twice" or "rank". */
#include "check.h"

static void check_phase(int initialized, int finalized) {
    char text[MPI_MAX_LIBRARY_VERSION_STRING];
    int flag = -1, version = 0, subversion = -1, length = 0;
    MPI_Initialized(&flag);
    CHECK_EQ(flag, initialized);
    MPI_Finalized(&flag);
    CHECK_EQ(flag, finalized);
    MPI_Get_version(&version, &subversion);
    CHECK_EQ(version, MPI_VERSION);
    CHECK_EQ(subversion, MPI_SUBVERSION);
    MPI_Get_library_version(text, &length);
    CHECK(length > 0 && strlen(text) > 0);
#if MPI_VERSION >= 4
    CHECK_EQ(class_of(MPI_ERR_TAG), MPI_ERR_TAG);
    MPI_Error_string(MPI_ERR_TAG, text, &length);
    CHECK(length > 0 && length == (int)strlen(text));
#endif
}

static void check_surroundings(void) {
    char name[MPI_MAX_PROCESSOR_NAME];
    int length = 0;
    MPI_Get_processor_name(name, &length);
    CHECK(length > 0 && length == (int)strlen(name));
    double before = MPI_Wtime();
    nanosleep(&(struct timespec){0, 2000000}, NULL);
    CHECK(MPI_Wtime() - before > 0.001 && MPI_Wtick() > 0);
}

int main(int argc, char **argv) {
    const char *mistake = argc > 1 ? argv[1] : "";
    check_phase(0, 0);
    if (strcmp(mistake, "early") == 0)
        MPI_Comm_rank(WORLD, &rank);
    MPI_Init(&argc, &argv);
    find_place();
    check_phase(1, 0);
    check_surroundings();
    if (strcmp(mistake, "twice") == 0)
        MPI_Init(&argc, &argv);
    if (strcmp(mistake, "rank") == 0)
        MPI_Send(&rank, 1, MPI_INT, 4321, 0, WORLD);

    /* The last rank finalizes straight after sends that the first has yet to receive. */
    for (int i = 0; size > 1 && i < 1000; i++) {
        int value = i;
        if (rank == size - 1)
            MPI_Send(&value, 1, MPI_INT, 0, 0, WORLD);
        if (rank == 0)
            MPI_Recv(&value, 1, MPI_INT, size - 1, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(value, i);
    }
    /* Nobody waits for these, and nothing receives the second send. */
    enum { BYTES = 4 << 20 };
    unsigned char *out = pattern(rank, BYTES), *in = blank(BYTES);
    MPI_Request requests[3];
    MPI_Isend(out, BYTES, MPI_BYTE, right, 1, WORLD, &requests[0]);
    MPI_Isend(out, BYTES, MPI_BYTE, right, 2, WORLD, &requests[1]);
    MPI_Irecv(in, BYTES, MPI_BYTE, left, 1, WORLD, &requests[2]);
    for (int i = 0; i < LENGTH(requests); i++)
        MPI_Request_free(&requests[i]);
    MPI_Finalize();
    CHECK_PATTERN(in, left, BYTES);
    free(out);
    free(in);
    check_phase(1, 1);
    if (strcmp(mistake, "late") == 0)
        MPI_Barrier(WORLD);
    if (rank == 0)
        puts("passed");
    return 0;
}
