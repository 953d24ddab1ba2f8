/* Many messages in a row: posted ahead and awaited together, with an odd one among them, or one way. */
#include "check.h"

enum { BURST = 70, ROUNDS = 300, MOST_INTS = 30 };

typedef enum { NOTHING, ANY_TAG, ANY_SOURCE, LONGER, TRUNCATED, SWAPPED, NULL_SLOT, ODDITIES } Oddity;

static int value_of(int sender, int round, int message, int element) {
    return ((sender * ROUNDS + round) * BURST + message) * MOST_INTS + element;
}

static int count_in(int message, int odd, Oddity oddity) {
    return message != odd ? message % 11 : oddity == LONGER ? MOST_INTS : 3;
}

/* The array names two neighbours in the other order, if that is the oddity. */
static int slot_of(int message, int odd, Oddity oddity) {
    return oddity == SWAPPED && message / 2 == odd / 2 ? message ^ 1 : message;
}

static void send_burst(int round, int odd, Oddity oddity) {
    static int out[BURST][MOST_INTS];
    MPI_Request requests[BURST];
    MPI_Status statuses[BURST];
    memset(statuses, BLANK, sizeof statuses);
    for (int i = 0; i < BURST; i++) {
        for (int at = 0; at < MOST_INTS; at++)
            out[i][at] = value_of(rank, round, i, at);
        MPI_Isend(out[i], count_in(i, odd, oddity), MPI_INT, right, i, WORLD, &requests[i]);
    }
    CHECK_EQ(MPI_Waitall(BURST, requests, statuses), MPI_SUCCESS);
    for (int i = 0; i < BURST; i++) {
        int is_cancelled = -1;
        MPI_Test_cancelled(&statuses[i], &is_cancelled);
        CHECK(requests[i] == MPI_REQUEST_NULL && !is_cancelled);
    }
}

static void one_round(int round) {
    int in[BURST][MOST_INTS + 1], odd = round * 13 % BURST;
    Oddity oddity = round % ODDITIES;
    MPI_Request requests[BURST], apart = MPI_REQUEST_NULL;
    MPI_Status statuses[BURST];
    memset(in, BLANK, sizeof in);
    for (int i = 0; i < BURST; i++) {
        Oddity own = i == odd ? oddity : NOTHING;
        requests[slot_of(i, odd, oddity)] = MPI_REQUEST_NULL;
        MPI_Irecv(in[i], own == TRUNCATED ? 2 : MOST_INTS, MPI_INT,
                  own == ANY_SOURCE ? MPI_ANY_SOURCE : left, own == ANY_TAG ? MPI_ANY_TAG : i, WORLD,
                  own == NULL_SLOT ? &apart : &requests[slot_of(i, odd, oddity)]);
    }
    MPI_Barrier(WORLD);
    send_burst(round, odd, oddity);
    int code = MPI_Waitall(BURST, requests, statuses);
    CHECK_EQ(class_of(code), oddity == TRUNCATED ? MPI_ERR_IN_STATUS : MPI_SUCCESS);
    if (oddity == NULL_SLOT)
        MPI_Wait(&apart, &statuses[odd]);
    for (int i = 0; i < BURST; i++) {
        MPI_Status *status = &statuses[slot_of(i, odd, oddity)];
        int count = count_in(i, odd, oddity);
        if (oddity == TRUNCATED && i == odd) {
            CHECK_EQ(class_of(status->MPI_ERROR), MPI_ERR_TRUNCATE);
            CHECK_EQ(in[i][2], BLANK_INT);
            continue;
        }
        if (code != MPI_SUCCESS && status->MPI_ERROR == MPI_ERR_PENDING)
            MPI_Wait(&requests[i], status);
        CHECK(requests[slot_of(i, odd, oddity)] == MPI_REQUEST_NULL);
        CHECK_STATUS(*status, left, i, MPI_INT, count);
        for (int at = 0; at <= count; at++)
            CHECK_EQ(in[i][at], at < count ? value_of(left, round, i, at) : BLANK_INT);
    }
}

static void a_wait_for_all_gives_each_receive_its_own(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int round = 0; round < ROUNDS; round++) {
        STEP("round %d", round);
        one_round(round);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

/* The tests are the only calls that could move the messages. */
static void a_loop_of_tests_sees_every_arrival(void) {
    static int out[20000], in[LENGTH(out)];
    for (int round = 0; round < ROUNDS; round++) {
        STEP("round %d", round);
        int count = round % 3 == 0 ? LENGTH(out) : 1, done = 0, index;
        MPI_Request requests[2];
        out[count - 1] = round;
        MPI_Irecv(in, count, MPI_INT, left, 0, WORLD, &requests[0]);
        MPI_Issend(out, count, MPI_INT, right, 0, WORLD, &requests[1]);
        for (int left_to_do = 2; round % 2 == 0 && left_to_do > 0; left_to_do -= done)
            MPI_Testany(2, requests, &index, &done, MPI_STATUS_IGNORE);
        for (int i = 0; i < 2; i += done)
            MPI_Test(&requests[i], &done, MPI_STATUS_IGNORE);
        CHECK_EQ(in[count - 1], round);
    }
}

typedef enum { BLOCKING, AT_ONCE, STRIDED, WAYS } Way;

static void send_one_way(int bytes, Way way) {
    unsigned char *out[BURST];
    MPI_Request requests[BURST];
    MPI_Datatype spread;
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &spread);
    MPI_Type_commit(&spread);
    for (int i = 0; i < BURST; i++) {
        out[i] = way == STRIDED ? blank(2 * (size_t)bytes) : pattern(bytes + i, bytes);
        for (int at = 0; way == STRIDED && at < bytes; at++)
            out[i][2 * at] = pattern_byte(bytes + i, at);
        requests[i] = MPI_REQUEST_NULL;
    }
    MPI_Barrier(WORLD);
    for (int i = 0; i < BURST; i++)
        if (way == BLOCKING)
            MPI_Send(out[i], bytes, MPI_BYTE, right, i, WORLD);
        else
            MPI_Isend(out[i], bytes, way == STRIDED ? spread : MPI_BYTE, right, i, WORLD,
                      &requests[i]);
    MPI_Waitall(BURST, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < BURST; i++)
        free(out[i]);
    MPI_Type_free(&spread);
}

static void receive_one_way(int bytes, Way way) {
    unsigned char *in[BURST];
    MPI_Request requests[BURST];
    MPI_Status statuses[BURST];
    for (int i = 0; i < BURST; i++) {
        in[i] = blank(bytes);
        if (way != BLOCKING)
            MPI_Irecv(in[i], bytes, MPI_BYTE, left, i, WORLD, &requests[i]);
    }
    MPI_Barrier(WORLD);
    for (int i = 0; way == BLOCKING && i < BURST; i++)
        MPI_Recv(in[i], bytes, MPI_BYTE, left, i, WORLD, &statuses[i]);
    if (way != BLOCKING)
        MPI_Waitall(BURST, requests, statuses);
    for (int i = 0; i < BURST; i++) {
        CHECK_STATUS(statuses[i], left, i, MPI_BYTE, bytes);
        CHECK_PATTERN(in[i], bytes + i, bytes);
        free(in[i]);
    }
}

/* With no reply, shared memory carries these otherwise than it does a ping-pong. */
static void a_stream_arrives_whole_on_both_sides_of_each_change_of_protocol(void) {
    static const int lasts[] = {40, 3120, 4095, 4143, 8239};
    for (int i = 0; i < 2 * LENGTH(lasts); i++)
        for (Way way = 0; way < WAYS; way++) {
            int bytes = lasts[i / 2] + i % 2;
            STEP("%d bytes, way %d", bytes, way);
            if (rank % 2 == 1)
                receive_one_way(bytes, way);
            else if (rank + 1 < size)
                send_one_way(bytes, way);
            else
                MPI_Barrier(WORLD);
        }
}

int main(void) {
    start();
    RUN(a_wait_for_all_gives_each_receive_its_own);
    RUN(a_loop_of_tests_sees_every_arrival);
    RUN(a_stream_arrives_whole_on_both_sides_of_each_change_of_protocol);
    return finish();
}
