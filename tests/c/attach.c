/* Long messages in every form that may be pulled, and in some that may not. */
#include "check.h"

enum { BYTES = (3 << 20) + 1, MANY = 70 };

/* Each is longer than one pull, and comes before its receive or after it. */
static void either_end_may_be_first(void) {
    unsigned char *out = blank(BYTES), *in = blank(BYTES);
    for (int is_unexpected = 0; is_unexpected < 2; is_unexpected++) {
        MPI_Request requests[2];
        for (size_t i = 0; i < BYTES; i++)
            out[i] = pattern_byte(rank + is_unexpected, i);
        if (!is_unexpected)
            MPI_Irecv(in, BYTES, MPI_BYTE, MPI_ANY_SOURCE, 1, WORLD, &requests[0]);
        MPI_Barrier(WORLD);
        MPI_Issend(out, BYTES, MPI_BYTE, right, 1, WORLD, &requests[1]);
        if (is_unexpected) {
            MPI_Message message;
            MPI_Mprobe(left, 1, WORLD, &message, MPI_STATUS_IGNORE);
            MPI_Imrecv(in, BYTES, MPI_BYTE, &message, &requests[0]);
        }
        /* Whatever were read after the send's end would be wrong. */
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
        memset(out, 0, BYTES);
        MPI_Status status;
        int count;
        MPI_Wait(&requests[0], &status);
        MPI_Get_count(&status, MPI_BYTE, &count);
        CHECK_EQ(count, BYTES);
        CHECK_PATTERN(in, left + is_unexpected, BYTES);
    }
    free(out);
    free(in);
}

static void a_truncated_one_fills_its_room_and_no_more(void) {
    const int rooms[] = {0, 1500, 2000000};
    unsigned char *out = blank(BYTES), *in = blank(BYTES), untouched = in[0];
    for (size_t i = 0; i < BYTES; i++)
        out[i] = pattern_byte(rank, i);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (size_t i = 0; i < LENGTH(rooms); i++) {
        int room = rooms[i];
        int class, code = MPI_Sendrecv(out, BYTES, MPI_BYTE, right, 2, in, room, MPI_BYTE, left, 2,
                                       WORLD, MPI_STATUS_IGNORE);
        MPI_Error_class(code, &class);
        CHECK_EQ(class, MPI_ERR_TRUNCATE);
        CHECK_PATTERN(in, left, room);
        CHECK_EQ(in[room], untouched);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    free(out);
    free(in);
}

static void a_buffer_with_gaps_at_either_end_takes_frames(void) {
    unsigned char *spread = blank(2 * BYTES), *dense = blank(BYTES);
    MPI_Datatype gaps;
    MPI_Type_vector(BYTES, 1, 2, MPI_BYTE, &gaps);
    MPI_Type_commit(&gaps);
    for (size_t i = 0; i < BYTES; i++)
        dense[i] = pattern_byte(rank, i);
    MPI_Sendrecv(dense, BYTES, MPI_BYTE, right, 3, spread, 1, gaps, left, 3, WORLD,
                 MPI_STATUS_IGNORE);
    memset(dense, 0, BYTES);
    MPI_Sendrecv(spread, 1, gaps, left, 3, dense, BYTES, MPI_BYTE, right, 3, WORLD,
                 MPI_STATUS_IGNORE);
    CHECK_PATTERN(dense, rank, BYTES);
    MPI_Type_free(&gaps);
    free(spread);
    free(dense);
}

/* By default some of them are pulled, to find out what that costs. */
static void many_in_a_row(void) {
    for (int tag = 0; tag < MANY; tag++)
        pass_around(WORLD, tag, 100000);
}

int main(void) {
    start();
    RUN(either_end_may_be_first);
    RUN(a_truncated_one_fills_its_room_and_no_more);
    RUN(a_buffer_with_gaps_at_either_end_takes_frames);
    RUN(many_in_a_row);
    return finish();
}
