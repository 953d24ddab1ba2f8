/* Generalized requests, the requests that flush buffers, and the statuses that requests give. */
#include "check.h"

#include <limits.h>

typedef struct {
    int queried, freed, cancelled, result;
} Work;

static const MPI_Count MANY_INTS = 3LL * INT_MAX;

static int query(void *state, MPI_Status *status) {
    Work *work = state;
    work->queried++;
    status->MPI_SOURCE = 3;
    status->MPI_TAG = 4;
    MPI_Status_set_elements_c(status, MPI_INT, MANY_INTS);
    MPI_Status_set_cancelled(status, work->cancelled);
    return work->result;
}

static int release(void *state) {
    ((Work *)state)->freed++;
    return MPI_SUCCESS;
}

static int cancel(void *state, int complete) {
    ((Work *)state)->cancelled = !complete;
    return MPI_SUCCESS;
}

static void a_generalized_request_ends_when_the_program_says(void) {
    Work work = {0};
    int done, cancelled;
    MPI_Count count;
    MPI_Request request;
    MPI_Status status;
    MPI_Grequest_start(query, release, cancel, &work, &request);
    MPI_Cancel(&request);
    MPI_Test(&request, &done, &status);
    CHECK(!done && work.queried == 0);
    MPI_Grequest_complete(request);
    MPI_Request_get_status(request, &done, MPI_STATUS_IGNORE);
    CHECK(done && work.queried == 1 && work.freed == 0);
    MPI_Wait(&request, &status);
    CHECK(work.queried == 2 && work.freed == 1 && request == MPI_REQUEST_NULL);
    CHECK_STATUS(status, 3, 4, MPI_INT, MPI_UNDEFINED);
    MPI_Get_count_c(&status, MPI_INT, &count);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(count == MANY_INTS && cancelled);
}

static void one_that_was_freed_is_released_when_it_completes(void) {
    Work work = {0};
    MPI_Request request, copy;
    MPI_Grequest_start(query, release, cancel, &work, &request);
    copy = request;
    MPI_Request_free(&request);
    CHECK_EQ(work.freed, 0);
    MPI_Grequest_complete(copy);
    CHECK(work.freed == 1 && work.queried == 0);
}

static void waitall_fills_in_each_error_field(void) {
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int fails = 0; fails < 2; fails++) {
        Work work = {.result = fails ? MPI_ERR_IO : MPI_SUCCESS};
        MPI_Request requests[2];
        MPI_Status statuses[2];
        memset(statuses, BLANK, sizeof statuses);
        MPI_Irecv(NULL, 0, MPI_INT, left, 0, WORLD, &requests[0]);
        MPI_Send(NULL, 0, MPI_INT, right, 0, WORLD);
        MPI_Grequest_start(query, release, cancel, &work, &requests[1]);
        MPI_Grequest_complete(requests[1]);
        CHECK_EQ(MPI_Waitall(2, requests, statuses), fails ? MPI_ERR_IN_STATUS : MPI_SUCCESS);
        CHECK_EQ(statuses[0].MPI_ERROR, MPI_SUCCESS);
        CHECK_EQ(statuses[1].MPI_ERROR, work.result);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void no_items_need_no_datatype(void) {
    MPI_Status status;
    MPI_Sendrecv(NULL, 0, MPI_DATATYPE_NULL, right, 1, NULL, 0, MPI_DATATYPE_NULL, left, 1, WORLD,
                 &status);
    CHECK_STATUS(status, left, 1, MPI_INT, 0);
}

enum { BYTES = 300000 };

static void receive_from_left(MPI_Comm comm, int tag) {
    unsigned char *in = blank(BYTES);
    MPI_Recv(in, BYTES, MPI_BYTE, left, tag, comm, MPI_STATUS_IGNORE);
    CHECK_PATTERN(in, left + tag, BYTES);
    free(in);
}

static int buffer_to_right(MPI_Comm comm, int tag) {
    unsigned char *out = pattern(rank + tag, BYTES);
    int code = MPI_Bsend(out, BYTES, MPI_BYTE, right, tag, comm);
    free(memset(out, 0, BYTES));
    return class_of(code);
}

static void a_communicators_buffer_serves_only_it(void) {
    void *space = blank(BYTES + MPI_BSEND_OVERHEAD), *given;
    MPI_Count given_bytes;
    MPI_Comm comm, copy;
    MPI_Request flush;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_attach_buffer(comm, space, BYTES + MPI_BSEND_OVERHEAD);
    MPI_Comm_dup(comm, &copy);
    CHECK_EQ(buffer_to_right(copy, 0), MPI_ERR_BUFFER);
    for (int tag = 0; tag < 3; tag++) {
        CHECK_EQ(buffer_to_right(comm, tag), MPI_SUCCESS);
        MPI_Comm_iflush_buffer(comm, &flush);
        receive_from_left(comm, tag);
        MPI_Wait(&flush, MPI_STATUS_IGNORE);
    }
    MPI_Comm_detach_buffer_c(comm, &given, &given_bytes);
    CHECK(given == space && given_bytes == BYTES + MPI_BSEND_OVERHEAD);
    CHECK_EQ(buffer_to_right(comm, 0), MPI_ERR_BUFFER);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&comm);
    free(space);
}

static void an_automatic_buffer_has_no_limit(void) {
    void *given;
    int bytes;
    MPI_Comm_attach_buffer(WORLD, MPI_BUFFER_AUTOMATIC, 0);
    for (int tag = 0; tag < 4; tag++)
        CHECK_EQ(buffer_to_right(WORLD, tag), MPI_SUCCESS);
    for (int tag = 3; tag >= 0; tag--)
        receive_from_left(WORLD, tag);
    MPI_Comm_flush_buffer(WORLD);
    MPI_Comm_detach_buffer(WORLD, &given, &bytes);
    CHECK(given == MPI_BUFFER_AUTOMATIC);
}

int main(void) {
    start();
    RUN(a_generalized_request_ends_when_the_program_says);
    RUN(one_that_was_freed_is_released_when_it_completes);
    RUN(waitall_fills_in_each_error_field);
    RUN(no_items_need_no_datatype);
    RUN(a_communicators_buffer_serves_only_it);
    RUN(an_automatic_buffer_has_no_limit);
    return finish();
}
