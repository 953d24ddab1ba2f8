/* Checks messages and collectives, and prints the host of each rank. */
#include "../check.h"

static void hosts_are_told_apart(void) {
    char (*names)[MPI_MAX_PROCESSOR_NAME] = blank(size * sizeof *names);
    int length, sharing, alike = 0;
    MPI_Comm host;
    MPI_Get_processor_name(names[rank], &length);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, names, sizeof *names, MPI_CHAR, WORLD);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Comm_size(host, &sharing);
    for (int i = 0; i < size; i++) {
        alike += strcmp(names[i], names[rank]) == 0;
        if (rank == 0)
            printf("%s ", names[i]);
    }
    CHECK_EQ(sharing, alike);
    MPI_Comm_free(&host);
    free(names);
}

static void messages_arrive(void) {
    pass_around(WORLD, 1, 8);
    pass_around(WORLD, 2, 300000);
}

static void collectives_reach_everyone(void) {
    enum { WORDS = 100 };
    int sum, *out = blank(sizeof(int) * WORDS * size), *in = blank(sizeof(int) * WORDS * size);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    CHECK_EQ(sum, size * (size - 1) / 2);
    for (int i = 0; i < WORDS * size; i++)
        out[i] = rank * size + i / WORDS;
    MPI_Alltoall(out, WORDS, MPI_INT, in, WORDS, MPI_INT, WORLD);
    for (int i = 0; i < WORDS * size; i++)
        CHECK_EQ(in[i], i / WORDS * size + rank);
    free(out);
    free(in);
}

int main(void) {
    start();
    RUN(hosts_are_told_apart);
    RUN(messages_arrive);
    RUN(collectives_reach_everyone);
    return finish();
}
