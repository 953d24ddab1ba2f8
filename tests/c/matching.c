/* Which receive takes which message: order, wildcards, probes and truncation. */
#include "check.h"

static const int lengths[] = {4, 70000, 0, 100, 300000, 9000};
enum { KINDS = LENGTH(lengths), LONGEST = 300000 };

/* Sends one message of each length, tagged with its index. */
static void send_each(int to, unsigned char **out, MPI_Request *sends) {
    for (int i = 0; i < KINDS; i++) {
        out[i] = pattern(rank + i, lengths[i]);
        MPI_Isend(out[i], lengths[i], MPI_BYTE, to, i, WORLD, &sends[i]);
    }
}

static void finish_each(unsigned char **out, MPI_Request *sends) {
    for (int i = 0; i < KINDS; i++) {
        MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
        free(out[i]);
    }
}

static void check_message(unsigned char *in, MPI_Status status, int from, int index) {
    STEP("message %d from %d", index, from);
    CHECK_STATUS(status, from, index, MPI_BYTE, lengths[index]);
    CHECK_PATTERN(in, from + index, lengths[index]);
    free(in);
}

static void each_senders_messages_keep_their_order_under_wildcards(void) {
    unsigned char *out[KINDS];
    MPI_Request sends[KINDS];
    int *next = calloc(size, sizeof *next);
    CHECK(next);
    send_each(0, out, sends);
    for (int i = 0; rank == 0 && i < size * KINDS; i++) {
        unsigned char *in = blank(LONGEST);
        MPI_Status status;
        MPI_Recv(in, LONGEST, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
        CHECK(status.MPI_SOURCE >= 0 && status.MPI_SOURCE < size);
        check_message(in, status, status.MPI_SOURCE, next[status.MPI_SOURCE]++);
    }
    finish_each(out, sends);
    free(next);
}

static void a_message_takes_the_oldest_receive_whatever_its_wildcards(void) {
    enum { RECEIVES = 64 };
    int in[RECEIVES];
    MPI_Request receives[RECEIVES];
    for (int i = 0; i < RECEIVES; i++) {
        int form = i * 7 / 3;
        MPI_Irecv(&in[i], 1, MPI_INT, form & 1 ? MPI_ANY_SOURCE : left, form & 2 ? MPI_ANY_TAG : 3,
                  WORLD, &receives[i]);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; i < RECEIVES; i++)
        MPI_Send(&i, 1, MPI_INT, right, 3, WORLD);
    for (int i = 0; i < RECEIVES; i++) {
        MPI_Wait(&receives[i], MPI_STATUS_IGNORE);
        CHECK_EQ(in[i], i);
    }
}

static void a_receive_takes_the_oldest_message_that_fits_it(void) {
    static const int tags[] = {5, 6, 5, 32767, 6, 5};
    static const struct {
        int any_source, tag, takes;
    } steps[] = {{0, 6, 1},           {1, 32767, 3}, {0, MPI_ANY_TAG, 0},
                 {1, MPI_ANY_TAG, 2}, {1, 5, 5},     {0, MPI_ANY_TAG, 4}};
    int out[LENGTH(tags)];
    MPI_Request sends[LENGTH(tags)];
    for (int i = 0; i < LENGTH(tags); i++) {
        out[i] = i;
        MPI_Isend(&out[i], 1, MPI_INT, right, tags[i], WORLD, &sends[i]);
    }
    pass_around(WORLD, 99, 1);
    for (int i = 0; i < LENGTH(steps); i++) {
        int in = -1;
        MPI_Recv(&in, 1, MPI_INT, steps[i].any_source ? MPI_ANY_SOURCE : left, steps[i].tag, WORLD,
                 MPI_STATUS_IGNORE);
        CHECK_EQ(in, steps[i].takes);
    }
    for (int i = 0; i < LENGTH(tags); i++)
        MPI_Wait(&sends[i], MPI_STATUS_IGNORE);
}

static void a_probe_describes_the_next_message_and_leaves_it(void) {
    unsigned char *out[KINDS];
    MPI_Request sends[KINDS];
    MPI_Status status;
    int found = 1;
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &status);
    CHECK(!found);
    MPI_Barrier(WORLD);
    send_each(right, out, sends);
    for (int i = 0; i < KINDS; i++) {
        for (found = 0; !found;)
            MPI_Iprobe(left, MPI_ANY_TAG, WORLD, &found, &status);
        CHECK_STATUS(status, left, i, MPI_BYTE, lengths[i]);
        MPI_Probe(MPI_ANY_SOURCE, KINDS - 1, WORLD, &status);
        CHECK_STATUS(status, left, KINDS - 1, MPI_BYTE, lengths[KINDS - 1]);
        unsigned char *in = blank(lengths[i]);
        MPI_Recv(in, lengths[i], MPI_BYTE, left, MPI_ANY_TAG, WORLD, &status);
        check_message(in, status, left, i);
    }
    finish_each(out, sends);
}

static void a_matched_probe_takes_its_message_out_of_sight(void) {
    unsigned char *out[KINDS];
    MPI_Request sends[KINDS], receive;
    MPI_Message messages[KINDS], none;
    MPI_Status status;
    int found;
    send_each(right, out, sends);
    for (int i = 0; i < KINDS; i++) {
        if (i % 2)
            MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &messages[i], &status);
        for (found = i % 2; !found;)
            MPI_Improbe(left, MPI_ANY_TAG, WORLD, &found, &messages[i], &status);
        CHECK_STATUS(status, left, i, MPI_BYTE, lengths[i]);
    }
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &none, &status);
    CHECK(!found);
    for (int i = KINDS - 1; i >= 0; i--) {
        unsigned char *in = blank(lengths[i]);
        if (i < KINDS / 2) {
            MPI_Mrecv(in, lengths[i], MPI_BYTE, &messages[i], &status);
        } else {
            MPI_Imrecv(in, lengths[i], MPI_BYTE, &messages[i], &receive);
            MPI_Wait(&receive, &status);
        }
        CHECK(messages[i] == MPI_MESSAGE_NULL);
        check_message(in, status, left, i);
    }
    finish_each(out, sends);
}

static void probing_the_null_process_finds_an_empty_message(void) {
    MPI_Message message;
    MPI_Status status[4];
    int found = 0;
    memset(status, 0x11, sizeof status);
    MPI_Probe(MPI_PROC_NULL, 0, WORLD, &status[0]);
    MPI_Iprobe(MPI_PROC_NULL, 0, WORLD, &found, &status[1]);
    CHECK(found);
    MPI_Mprobe(MPI_PROC_NULL, 0, WORLD, &message, &status[2]);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(&found, 1, MPI_INT, &message, &status[3]);
    CHECK(message == MPI_MESSAGE_NULL);
    for (int i = 0; i < LENGTH(status); i++)
        CHECK_STATUS(status[i], MPI_PROC_NULL, MPI_ANY_TAG, MPI_INT, 0);
}

static void truncate_one(int bytes, int room, int posted) {
    STEP("%d bytes into %d, posted %d", bytes, room, posted);
    unsigned char *out = pattern(rank, bytes), *in = blank(bytes);
    MPI_Request send, receive;
    MPI_Status status;
    if (posted) {
        MPI_Irecv(in, room, MPI_BYTE, left, 1, WORLD, &receive);
        MPI_Barrier(WORLD);
    }
    MPI_Isend(out, bytes, MPI_BYTE, right, 1, WORLD, &send);
    pass_around(WORLD, 2, 1);
    int code = posted ? MPI_Wait(&receive, &status)
                      : MPI_Recv(in, room, MPI_BYTE, left, 1, WORLD, &status);
    CHECK_EQ(class_of(code), MPI_ERR_TRUNCATE);
    CHECK_EQ(status.MPI_SOURCE, left);
    CHECK_EQ(status.MPI_TAG, 1);
    for (int i = room; i < bytes; i++)
        CHECK_EQ(in[i], BLANK);
    CHECK_EQ(MPI_Wait(&send, MPI_STATUS_IGNORE), MPI_SUCCESS);
    pass_around(WORLD, 1, bytes);
    free(out);
    free(in);
}

static void a_long_message_is_cut_reported_and_harms_no_other(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < KINDS; i++)
        for (int posted = 0; lengths[i] > 0 && posted < 2; posted++) {
            truncate_one(lengths[i], 0, posted);
            truncate_one(lengths[i], 3, posted);
            truncate_one(lengths[i], lengths[i] - 1, posted);
        }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

int main(void) {
    start();
    RUN(each_senders_messages_keep_their_order_under_wildcards);
    RUN(a_message_takes_the_oldest_receive_whatever_its_wildcards);
    RUN(a_receive_takes_the_oldest_message_that_fits_it);
    RUN(a_probe_describes_the_next_message_and_leaves_it);
    RUN(a_matched_probe_takes_its_message_out_of_sight);
    RUN(probing_the_null_process_finds_an_empty_message);
    RUN(a_long_message_is_cut_reported_and_harms_no_other);
    return finish();
}
