/* Every send mode, blocking and not, at sizes on both sides of each change of protocol. */
#include "check.h"

enum { LONGEST = (2 << 20) + 5 };
static const int lengths[] = {0,    1,    8,    39,    40,    41,    56,     57,     1000,
                              8191, 8192, 8193, 65535, 65536, 65537, 200001, LONGEST};

typedef int Send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int Isend(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static const struct Mode {
    const char *name;
    Send *blocking;
    Isend *immediate;
} modes[] = {
    {"standard", MPI_Send, MPI_Isend},
    {"synchronous", MPI_Ssend, MPI_Issend},
    {"buffered", MPI_Bsend, MPI_Ibsend},
    {"ready", MPI_Rsend, MPI_Irsend},
};
enum { READY = 3 };

static void attach(int bytes) {
    MPI_Buffer_attach(blank(bytes), bytes);
}

static void detach(int bytes) {
    void *buffer = NULL;
    int attached = -1;
    MPI_Buffer_detach(&buffer, &attached);
    CHECK_EQ(attached, bytes);
    /* A send that still needed the buffer would now deliver the wrong bytes. */
    memset(buffer, 0, bytes);
    free(buffer);
}

static void to_posted_receive(const struct Mode *mode, int blocking, int bytes, int to, int from) {
    STEP("%s, blocking %d, %d bytes to %d", mode->name, blocking, bytes, to);
    unsigned char *out = pattern(rank + bytes, bytes), *in = blank(bytes + 3);
    MPI_Request receive, send;
    MPI_Status status;
    MPI_Irecv(in, bytes + 3, MPI_BYTE, from, 7, WORLD, &receive);
    MPI_Barrier(WORLD);
    if (blocking) {
        mode->blocking(out, bytes, MPI_BYTE, to, 7, WORLD);
    } else {
        mode->immediate(out, bytes, MPI_BYTE, to, 7, WORLD, &send);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
    }
    memset(out, 0, bytes);
    MPI_Wait(&receive, &status);
    CHECK_STATUS(status, from, 7, MPI_BYTE, bytes);
    CHECK_PATTERN(in, from + bytes, bytes);
    free(out);
    free(in);
}

static void every_mode_reaches_a_posted_receive(void) {
    attach(3 * (LONGEST + MPI_BSEND_OVERHEAD));
    for (int mode = 0; mode < LENGTH(modes); mode++)
        for (int i = 0; i < LENGTH(lengths); i++) {
            to_posted_receive(&modes[mode], 1, lengths[i], right, left);
            to_posted_receive(&modes[mode], 0, lengths[i], right, left);
        }
    detach(3 * (LONGEST + MPI_BSEND_OVERHEAD));
}

static void every_mode_reaches_the_sender_itself(void) {
    attach(1 << 20);
    for (int mode = 0; mode < LENGTH(modes); mode++)
        for (int blocking = 0; blocking < 2; blocking++) {
            to_posted_receive(&modes[mode], blocking, 8, rank, rank);
            to_posted_receive(&modes[mode], blocking, 100001, rank, rank);
        }
    detach(1 << 20);
}

static void a_message_waits_for_a_late_receive(void) {
    attach(3 * (LONGEST + MPI_BSEND_OVERHEAD));
    for (int mode = 0; mode < READY; mode++)
        for (int i = 0; i < LENGTH(lengths); i++) {
            int bytes = lengths[i];
            STEP("%s, %d bytes", modes[mode].name, bytes);
            unsigned char *out = pattern(rank + i, bytes), *in = blank(bytes);
            MPI_Request send;
            MPI_Status status;
            modes[mode].immediate(out, bytes, MPI_BYTE, right, 1, WORLD, &send);
            pass_around(WORLD, 2, 1);
            MPI_Recv(in, bytes, MPI_BYTE, left, 1, WORLD, &status);
            MPI_Wait(&send, MPI_STATUS_IGNORE);
            CHECK_STATUS(status, left, 1, MPI_BYTE, bytes);
            CHECK_PATTERN(in, left + i, bytes);
            free(out);
            free(in);
        }
    detach(3 * (LONGEST + MPI_BSEND_OVERHEAD));
}

static void blocking_calls_bounce_a_message(void) {
    int partner = rank ^ 1;
    for (int i = 0; partner < size && i < LENGTH(lengths); i++) {
        int bytes = lengths[i];
        STEP("%d bytes", bytes);
        unsigned char *ball = rank < partner ? pattern(i, bytes) : blank(bytes);
        if (rank < partner) {
            MPI_Send(ball, bytes, MPI_BYTE, partner, i, WORLD);
            memset(ball, BLANK, bytes);
        }
        MPI_Recv(ball, bytes, MPI_BYTE, partner, i, WORLD, MPI_STATUS_IGNORE);
        if (rank > partner)
            MPI_Ssend(ball, bytes, MPI_BYTE, partner, i, WORLD);
        CHECK_PATTERN(ball, i, bytes);
        free(ball);
    }
}

static void a_synchronous_send_outlasts_the_wait_for_its_receive(void) {
    for (int count = 0; count < 2; count++) {
        int in = -1, done = 1;
        MPI_Request send;
        MPI_Issend(&rank, count, MPI_INT, right, 0, WORLD, &send);
        MPI_Probe(left, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Barrier(WORLD);
        MPI_Test(&send, &done, MPI_STATUS_IGNORE);
        CHECK(!done);
        MPI_Barrier(WORLD);
        MPI_Recv(&in, count, MPI_INT, left, 0, WORLD, MPI_STATUS_IGNORE);
        MPI_Wait(&send, MPI_STATUS_IGNORE);
        CHECK_EQ(in, count ? left : -1);
    }
}

static void buffered_sends_fit_the_advertised_room_and_need_no_receive(void) {
    enum { MESSAGES = 4, BYTES = 100003, ROOM = MESSAGES * (BYTES + MPI_BSEND_OVERHEAD) };
    attach(ROOM);
    for (int i = 0; i < MESSAGES; i++) {
        unsigned char *out = pattern(rank + i, BYTES);
        MPI_Bsend(out, BYTES, MPI_BYTE, right, i, WORLD);
        memset(out, 0, BYTES);
        free(out);
    }
    MPI_Barrier(WORLD);
    for (int i = MESSAGES - 1; i >= 0; i--) {
        unsigned char *in = blank(BYTES);
        MPI_Recv(in, BYTES, MPI_BYTE, left, i, WORLD, MPI_STATUS_IGNORE);
        CHECK_PATTERN(in, left + i, BYTES);
        free(in);
    }
    detach(ROOM);
}

static void both_forms_of_sendrecv_shift_a_ring(void) {
    for (int i = 0; i < LENGTH(lengths); i++) {
        STEP("%d bytes", lengths[i]);
        unsigned char *data = pattern(rank, lengths[i]);
        MPI_Status status;
        MPI_Sendrecv_replace(data, lengths[i], MPI_BYTE, right, i, left, i, WORLD, &status);
        CHECK_STATUS(status, left, i, MPI_BYTE, lengths[i]);
        CHECK_PATTERN(data, left, lengths[i]);
        free(data);
        pass_around(WORLD, i, lengths[i]);
        pass_around(MPI_COMM_SELF, i, lengths[i]);
    }
}

static void the_null_process_takes_and_gives_nothing(void) {
    int value = 5;
    MPI_Request request;
    MPI_Status status[4];
    memset(status, 0x11, sizeof status);
    for (int mode = 0; mode < LENGTH(modes); mode++) {
        modes[mode].blocking(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD);
        modes[mode].immediate(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    MPI_Recv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &status[0]);
    MPI_Irecv(&value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request);
    MPI_Wait(&request, &status[1]);
    MPI_Sendrecv(&rank, 1, MPI_INT, MPI_PROC_NULL, 0, &value, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD,
                 &status[2]);
    MPI_Sendrecv_replace(&value, 1, MPI_INT, MPI_PROC_NULL, 0, MPI_PROC_NULL, 0, WORLD, &status[3]);
    for (int i = 0; i < LENGTH(status); i++) {
        STEP("status %d", i);
        CHECK_STATUS(status[i], MPI_PROC_NULL, MPI_ANY_TAG, MPI_INT, 0);
    }
    CHECK_EQ(value, 5);
}

int main(void) {
    start();
    RUN(every_mode_reaches_a_posted_receive);
    RUN(every_mode_reaches_the_sender_itself);
    RUN(a_message_waits_for_a_late_receive);
    RUN(blocking_calls_bounce_a_message);
    RUN(a_synchronous_send_outlasts_the_wait_for_its_receive);
    RUN(buffered_sends_fit_the_advertised_room_and_need_no_receive);
    RUN(both_forms_of_sendrecv_shift_a_ring);
    RUN(the_null_process_takes_and_gives_nothing);
    return finish();
}
