/* Senders that run far ahead of their receiver. */
#include "check.h"

/* The standard does not promise that this ends, but programs count on it. */
static void the_awaited_message_comes_after_200000_others(void) {
    enum { MESSAGES = 200000 };
    int sender = size - 1, value = -1;
    if (rank == sender)
        for (int i = 0; i <= MESSAGES; i++)
            MPI_Send(&i, 1, MPI_INT, 0, i == MESSAGES, WORLD);
    if (rank == 0) {
        MPI_Recv(&value, 1, MPI_INT, sender, 1, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(value, MESSAGES);
        for (int i = 0; i < MESSAGES; i++) {
            MPI_Recv(&value, 1, MPI_INT, sender, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(value, i);
        }
    }
}

/* This one the standard does promise, however little the receiver buffers. */
static void outstanding_sends_can_be_received_last_first(void) {
    enum { MESSAGES = 1500, BYTES = 4000 };
    static unsigned char *out[MESSAGES];
    static MPI_Request sends[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        out[i] = pattern(rank + i, BYTES);
        MPI_Isend(out[i], BYTES, MPI_BYTE, right, i, WORLD, &sends[i]);
    }
    for (int i = MESSAGES - 1; i >= 0; i--) {
        unsigned char *in = blank(BYTES);
        MPI_Recv(in, BYTES, MPI_BYTE, left, i, WORLD, MPI_STATUS_IGNORE);
        CHECK_PATTERN(in, left + i, BYTES);
        free(in);
    }
    for (int i = 0; i < MESSAGES; i++) {
        MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
        free(out[i]);
    }
}

static void many_streams_into_one_rank_keep_their_order(void) {
    enum { MESSAGES = 3000, INTS = 500 };
    int data[INTS] = {0};
    for (int i = 0; rank > 0 && i < MESSAGES; i++) {
        data[0] = rank;
        data[INTS - 1] = i;
        MPI_Send(data, INTS, MPI_INT, 0, 0, WORLD);
    }
    for (int sender = 1; rank == 0 && sender < size; sender++)
        for (int i = 0; i < MESSAGES; i++) {
            MPI_Recv(data, INTS, MPI_INT, sender, 0, WORLD, MPI_STATUS_IGNORE);
            CHECK_EQ(data[0], sender);
            CHECK_EQ(data[INTS - 1], i);
        }
}

int main(void) {
    start();
    RUN(the_awaited_message_comes_after_200000_others);
    RUN(outstanding_sends_can_be_received_last_first);
    RUN(many_streams_into_one_rank_keep_their_order);
    return finish();
}
