/* A cancelled operation either happens in full or leaves no trace. */
#include "check.h"

static int cancel(MPI_Request *request) {
    MPI_Status status;
    int cancelled = -1;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static void a_cancelled_receive_leaves_the_message_to_the_next(void) {
    for (int form = 0; form < 4; form++) {
        int first = -1, second = -1;
        MPI_Request doomed, kept;
        MPI_Irecv(&first, 1, MPI_INT, form & 1 ? MPI_ANY_SOURCE : left, form & 2 ? MPI_ANY_TAG : 0,
                  WORLD, &doomed);
        MPI_Irecv(&second, 1, MPI_INT, left, 0, WORLD, &kept);
        CHECK(cancel(&doomed));
        MPI_Barrier(WORLD);
        MPI_Send(&rank, 1, MPI_INT, right, 0, WORLD);
        MPI_Wait(&kept, MPI_STATUS_IGNORE);
        CHECK_EQ(first, -1);
        CHECK_EQ(second, left);
    }
}

static void a_receive_that_has_matched_is_not_cancelled(void) {
    for (int bytes = 5; bytes < 1000000; bytes *= 50) {
        unsigned char *out = pattern(rank, bytes), *in = blank(bytes);
        MPI_Request receive;
        MPI_Irecv(in, bytes, MPI_BYTE, left, 0, WORLD, &receive);
        MPI_Ssend(out, bytes, MPI_BYTE, right, 0, WORLD);
        MPI_Barrier(WORLD);
        CHECK(!cancel(&receive));
        CHECK_PATTERN(in, left, bytes);
        free(out);
        free(in);
    }
}

static void a_synchronous_send_that_nobody_receives_is_withdrawn(void) {
    for (int bytes = 5; bytes < 1000000; bytes *= 50) {
        STEP("%d bytes", bytes);
        unsigned char *out = pattern(-1, bytes);
        MPI_Request send;
        MPI_Issend(out, bytes, MPI_BYTE, right, 0, WORLD, &send);
        CHECK(cancel(&send));
        free(out);
        MPI_Barrier(WORLD);
        pass_around(WORLD, 0, bytes);
    }
}

static void a_send_to_oneself_is_withdrawn_at_once(void) {
    int done, cancelled;
    MPI_Request send;
    MPI_Status status;
    MPI_Issend(NULL, 0, MPI_BYTE, rank, 0, WORLD, &send);
    MPI_Probe(rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Cancel(&send);
    MPI_Test(&send, &done, &status);
    CHECK(done);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);
}

/* The standard lets either outcome happen, but both sides must see the same one. */
static void a_send_is_received_exactly_when_it_is_not_cancelled(void) {
    for (int round = 0; round < 40; round++) {
        int bytes = round % 2 ? 200000 : 5, withdrawn = -1;
        STEP("round %d", round);
        unsigned char *out = pattern(rank + round, bytes), *in = blank(bytes);
        MPI_Request send, receive;
        MPI_Irecv(in, bytes, MPI_BYTE, left, 0, WORLD, &receive);
        if (round & 2)
            MPI_Issend(out, bytes, MPI_BYTE, right, 0, WORLD, &send);
        else
            MPI_Isend(out, bytes, MPI_BYTE, right, 0, WORLD, &send);
        int cancelled = cancel(&send);
        MPI_Sendrecv(&cancelled, 1, MPI_INT, right, 1, &withdrawn, 1, MPI_INT, left, 1, WORLD,
                     MPI_STATUS_IGNORE);
        if (withdrawn)
            CHECK(cancel(&receive));
        else
            MPI_Wait(&receive, MPI_STATUS_IGNORE);
        CHECK_PATTERN(in, left + round, withdrawn ? 0 : bytes);
        free(out);
        free(in);
        MPI_Barrier(WORLD);
    }
}

int main(void) {
    start();
    RUN(a_cancelled_receive_leaves_the_message_to_the_next);
    RUN(a_receive_that_has_matched_is_not_cancelled);
    RUN(a_send_to_oneself_is_withdrawn_at_once);
    RUN(a_send_is_received_exactly_when_it_is_not_cancelled);
    RUN(a_synchronous_send_that_nobody_receives_is_withdrawn);
    return finish();
}
