/* Every way to wait for, test or let go of a request. */
#include "check.h"

/* Slot i receives tag i. One slot stays null, as any slot of an array may be. */
enum { SLOTS = 6, NULL_SLOT = 2 };

/* Completes some requests, gives their indices and statuses, and returns how many there were, or
 * MPI_UNDEFINED if the call can tell that none was active. */
typedef int Complete(MPI_Request *requests, int *indices, MPI_Status *statuses);

static int wait_any(MPI_Request *requests, int *indices, MPI_Status *statuses) {
    MPI_Waitany(SLOTS, requests, indices, statuses);
    return *indices == MPI_UNDEFINED ? MPI_UNDEFINED : 1;
}

static int test_any(MPI_Request *requests, int *indices, MPI_Status *statuses) {
    int done = -1;
    MPI_Testany(SLOTS, requests, indices, &done, statuses);
    CHECK(done || *indices == MPI_UNDEFINED);
    return !done ? 0 : *indices == MPI_UNDEFINED ? MPI_UNDEFINED : 1;
}

static int wait_some(MPI_Request *requests, int *indices, MPI_Status *statuses) {
    int count = 0;
    MPI_Waitsome(SLOTS, requests, &count, indices, statuses);
    CHECK(count != 0);
    return count;
}

static int test_some(MPI_Request *requests, int *indices, MPI_Status *statuses) {
    int count = -1;
    MPI_Testsome(SLOTS, requests, &count, indices, statuses);
    return count;
}

static void post_receives(int *in, MPI_Request *requests) {
    for (int i = 0; i < SLOTS; i++) {
        in[i] = -1;
        requests[i] = MPI_REQUEST_NULL;
        if (i != NULL_SLOT)
            MPI_Irecv(&in[i], 1, MPI_INT, left, i, WORLD, &requests[i]);
    }
    MPI_Barrier(WORLD);
}

static void send_slots(int first, int end) {
    for (int i = first; i < end; i++) {
        int value = 100 * rank + i;
        if (i != NULL_SLOT)
            MPI_Send(&value, 1, MPI_INT, right, i, WORLD);
    }
}

static void any_and_some_report_each_request_once(void) {
    Complete *const forms[] = {wait_any, test_any, wait_some, test_some};
    for (int form = 0; form < LENGTH(forms); form++) {
        STEP("form %d", form);
        int in[SLOTS], indices[SLOTS], seen[SLOTS] = {0}, total = 0;
        MPI_Request requests[SLOTS];
        MPI_Status statuses[SLOTS];
        post_receives(in, requests);
        /* The last slot's message comes alone, and the others only after it has been reported. */
        send_slots(SLOTS - 1, SLOTS);
        for (int count; (count = forms[form](requests, indices, statuses)) != MPI_UNDEFINED;)
            for (int i = 0; i < count; i++) {
                int slot = (unsigned)indices[i] % SLOTS;
                CHECK_EQ(indices[i], slot);
                CHECK_EQ(seen[slot]++, 0);
                CHECK(requests[slot] == MPI_REQUEST_NULL);
                CHECK_STATUS(statuses[i], left, slot, MPI_INT, 1);
                CHECK_EQ(in[slot], 100 * left + slot);
                if (total++ == 0) {
                    CHECK_EQ(slot, SLOTS - 1);
                    MPI_Barrier(WORLD);
                    send_slots(0, SLOTS - 1);
                }
            }
        CHECK_EQ(total, SLOTS - 1);
    }
}

static void all_completes_everything_or_nothing(void) {
    for (int waits = 0; waits < 2; waits++) {
        int in[SLOTS], done = 1;
        MPI_Request requests[SLOTS];
        MPI_Status statuses[SLOTS];
        post_receives(in, requests);
        send_slots(1, SLOTS);
        pass_around(WORLD, SLOTS, 1);
        MPI_Testall(SLOTS, requests, &done, statuses);
        CHECK(!done && requests[1] != MPI_REQUEST_NULL);
        MPI_Barrier(WORLD);
        send_slots(0, 1);
        if (waits)
            MPI_Waitall(SLOTS, requests, statuses);
        for (done = waits; !done;)
            MPI_Testall(SLOTS, requests, &done, statuses);
        for (int i = 0; i < SLOTS; i++) {
            int null = i == NULL_SLOT;
            CHECK(requests[i] == MPI_REQUEST_NULL);
            CHECK_STATUS(statuses[i], null ? MPI_ANY_SOURCE : left, null ? MPI_ANY_TAG : i, MPI_INT,
                         !null);
            CHECK_EQ(in[i], null ? -1 : 100 * left + i);
        }
    }
}

static void get_status_looks_without_freeing(void) {
    int in = -1, done = 1;
    MPI_Request request;
    MPI_Status status;
    MPI_Irecv(&in, 1, MPI_INT, left, 4, WORLD, &request);
    MPI_Request_get_status(request, &done, &status);
    CHECK(!done);
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, right, 4, WORLD);
    while (!done)
        MPI_Request_get_status(request, &done, &status);
    CHECK_STATUS(status, left, 4, MPI_INT, 1);
    CHECK_EQ(in, left);
    memset(&status, 0x11, sizeof status);
    MPI_Test(&request, &done, &status);
    CHECK(done && request == MPI_REQUEST_NULL);
    CHECK_STATUS(status, left, 4, MPI_INT, 1);
}

static void a_null_request_is_complete_and_empty(void) {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Status status[2];
    int done = 0, cancelled = 1;
    memset(status, 0x11, sizeof status);
    MPI_Wait(&request, &status[0]);
    MPI_Test(&request, &done, &status[1]);
    CHECK(done);
    for (int i = 0; i < 2; i++) {
        CHECK_STATUS(status[i], MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_INT, 0);
        MPI_Test_cancelled(&status[i], &cancelled);
        CHECK(!cancelled);
    }
}

static void a_freed_send_still_arrives(void) {
    for (int bytes = 5; bytes < 1000000; bytes *= 50) {
        unsigned char *out = pattern(rank, bytes), *in = blank(bytes);
        MPI_Request request;
        MPI_Isend(out, bytes, MPI_BYTE, right, 0, WORLD, &request);
        MPI_Request_free(&request);
        CHECK(request == MPI_REQUEST_NULL);
        pass_around(WORLD, 1, 100);
        MPI_Recv(in, bytes, MPI_BYTE, left, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_PATTERN(in, left, bytes);
        MPI_Barrier(WORLD);
        free(out);
        free(in);
    }
}

static void one_failure_among_many_is_in_its_status(void) {
    int out[2] = {rank, rank}, in[2] = {-1, -1};
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int i = 0; i < 2; i++)
        MPI_Irecv(&in[i], 1, MPI_INT, left, i, WORLD, &requests[i]);
    for (int i = 0; i < 2; i++)
        MPI_Ssend(out, i + 1, MPI_INT, right, i, WORLD);
    MPI_Barrier(WORLD);
    CHECK_EQ(class_of(MPI_Waitall(2, requests, statuses)), MPI_ERR_IN_STATUS);
    CHECK_EQ(statuses[0].MPI_ERROR, MPI_SUCCESS);
    CHECK_EQ(class_of(statuses[1].MPI_ERROR), MPI_ERR_TRUNCATE);
    CHECK_EQ(in[0], left);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

int main(void) {
    start();
    RUN(any_and_some_report_each_request_once);
    RUN(all_completes_everything_or_nothing);
    RUN(get_status_looks_without_freeing);
    RUN(a_null_request_is_complete_and_empty);
    RUN(a_freed_send_still_arrives);
    RUN(one_failure_among_many_is_in_its_status);
    return finish();
}
