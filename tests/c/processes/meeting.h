/* What the tests of sessions and dynamic processes share. */
#ifndef MEETING_H
#define MEETING_H

#include "../check.h"

#define SELF MPI_COMM_SELF
#define CHECK_CLASS(call, expected) CHECK_EQ(class_of(call), expected)

/* An info object with one key, or two if the second is not NULL. */
static inline MPI_Info info_of(const char *key, const char *value, const char *key2,
                               const char *value2) {
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    if (key2)
        MPI_Info_set(info, key2, value2);
    return info;
}

/* Every rank trades a short and a long message with every rank of the other group. */
static inline void check_inter(MPI_Comm inter, int expected_remotes) {
    int me, remotes;
    MPI_Comm_rank(inter, &me);
    MPI_Comm_remote_size(inter, &remotes);
    CHECK_EQ(remotes, expected_remotes);
    for (int bytes = 8; bytes < 400000; bytes += 300000) {
        unsigned char *out = pattern(me, bytes);
        MPI_Request *sends = blank(remotes * sizeof *sends);
        for (int peer = 0; peer < remotes; peer++)
            MPI_Isend(out, bytes, MPI_BYTE, peer, 5, inter, &sends[peer]);
        for (int peer = 0; peer < remotes; peer++) {
            unsigned char *in = blank(bytes);
            MPI_Recv(in, bytes, MPI_BYTE, peer, 5, inter, MPI_STATUS_IGNORE);
            CHECK_PATTERN(in, peer, bytes);
            free(in);
        }
        for (int peer = 0; peer < remotes; peer++)
            MPI_Wait(&sends[peer], MPI_STATUS_IGNORE);
        free(sends);
        free(out);
    }
}

/* Passes messages around, and sums the ranks. */
static inline void check_intra(MPI_Comm comm, int expected_ranks) {
    int me, ranks, sum = -1;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &ranks);
    CHECK_EQ(ranks, expected_ranks);
    pass_around(comm, 1, 8);
    pass_around(comm, 2, 300000);
    MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, comm);
    CHECK_EQ(sum, ranks * (ranks - 1) / 2);
}

#endif
