/* Partitioned communication, from each rank to its right neighbour. */
#include "check.h"

/* The receive is first, and the send second. */
static void set_up(MPI_Request pair[2], void *in, int in_parts, int in_bytes, const void *out,
                   int out_parts, int out_bytes) {
    MPI_Precv_init(in, in_parts, in_bytes, MPI_BYTE, left, 5, WORLD, MPI_INFO_NULL, &pair[0]);
    MPI_Psend_init(out, out_parts, out_bytes, MPI_BYTE, right, 5, WORLD, MPI_INFO_NULL, &pair[1]);
}

static void tear_down(MPI_Request pair[2]) {
    MPI_Request_free(&pair[0]);
    MPI_Request_free(&pair[1]);
}

static void the_two_sides_may_cut_differently(void) {
    for (int unit = 0; unit < 100000; unit = unit * 200 + 1) {
        unsigned char *out = blank(12 * unit), *in = blank(12 * unit);
        MPI_Request pair[2];
        MPI_Status statuses[2];
        set_up(pair, in, 3, 4 * unit, out, 4, 3 * unit);
        for (int round = 0; round < 3; round++) {
            STEP("unit %d, round %d", unit, round);
            MPI_Startall(2, pair);
            for (int i = 0; i < 12 * unit; i++)
                out[i] = pattern_byte(rank + round, i);
            MPI_Pready(3, pair[1]);
            MPI_Pready_list(1, (int[]){0}, pair[1]);
            MPI_Pready_range(1, 2, pair[1]);
            MPI_Waitall(2, pair, statuses);
            CHECK_STATUS(statuses[0], left, 5, MPI_BYTE, 12 * unit);
            CHECK_PATTERN(in, left + round, 12 * unit);
        }
        tear_down(pair);
        free(out);
        free(in);
    }
}

static void a_partition_arrives_before_the_others_are_ready(void) {
    int out[2] = {-1, rank}, in[2] = {-2, -2}, arrived = 0;
    MPI_Request pair[2];
    set_up(pair, in, 2, sizeof(int), out, 2, sizeof(int));
    MPI_Startall(2, pair);
    MPI_Pready(1, pair[1]);
    while (!arrived)
        MPI_Parrived(pair[0], 1, &arrived);
    CHECK_EQ(in[1], left);
    MPI_Parrived(pair[0], 0, &arrived);
    CHECK(!arrived);
    MPI_Barrier(WORLD);
    out[0] = 7;
    MPI_Pready(0, pair[1]);
    MPI_Waitall(2, pair, MPI_STATUSES_IGNORE);
    CHECK_EQ(in[0], 7);
    tear_down(pair);
}

static void requests_pair_in_the_order_of_their_making(void) {
    int out[2] = {10, 11}, in[2];
    MPI_Request pairs[2][2];
    for (int i = 0; i < 2; i++)
        set_up(pairs[i], &in[i], 1, sizeof(int), &out[i], 1, sizeof(int));
    for (int i = 1; i >= 0; i--) {
        MPI_Start(&pairs[i][1]);
        MPI_Pready(0, pairs[i][1]);
    }
    pass_around(WORLD, 5, 4);
    for (int i = 0; i < 2; i++) {
        MPI_Start(&pairs[i][0]);
        MPI_Waitall(2, pairs[i], MPI_STATUSES_IGNORE);
        CHECK_EQ(in[i], 10 + i);
        tear_down(pairs[i]);
    }
}

static void sizes_that_differ_end_each_round(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int room = 10; room <= 100; room += 90) {
        unsigned char *out = pattern(rank, 40), *in = blank(room);
        int taken = room < 40 ? room : 40;
        MPI_Request pair[2];
        MPI_Status status;
        set_up(pair, in, 2, room / 2, out, 4, 10);
        for (int round = 0; round < 2; round++) {
            MPI_Startall(2, pair);
            MPI_Pready_range(0, 3, pair[1]);
            int code = MPI_Wait(&pair[0], &status);
            CHECK_EQ(class_of(code), room < 40 ? MPI_ERR_TRUNCATE : MPI_SUCCESS);
            CHECK_EQ(count_of(&status, MPI_BYTE), taken);
            CHECK_PATTERN(in, left, taken);
            MPI_Wait(&pair[1], MPI_STATUS_IGNORE);
        }
        tear_down(pair);
        free(out);
        free(in);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

int main(void) {
    start();
    RUN(the_two_sides_may_cut_differently);
    RUN(a_partition_arrives_before_the_others_are_ready);
    RUN(requests_pair_in_the_order_of_their_making);
    RUN(sizes_that_differ_end_each_round);
    return finish();
}
