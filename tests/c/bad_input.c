/* A bad argument gives the standard's class and a message that quotes it. Legal ones work. */
#include "check.h"

#include <ctype.h>

/* `words` are in lower case; the message may be in any. */
#define REFUSED(call, error_class, words) refused(__LINE__, #call, call, error_class, words)

static void refused(int line, const char *call, int code, int error_class, const char *words) {
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(code, text, &length);
    if (class_of(code) != error_class)
        fail(__FILE__, line, "%s gave class %d, not %d: %s", call, class_of(code), error_class,
             text);
    for (int i = 0; i < length; i++)
        text[i] = (char)tolower((unsigned char)text[i]);
    if (!strstr(text, words))
        fail(__FILE__, line, "%s did not mention %s: %s", call, words, text);
}

#define ALLOWED(call) CHECK_EQ(call, MPI_SUCCESS)

static int out[2], in[2], flag;
static MPI_Request request;
static MPI_Status status;

static void bad_ranks(void) {
    char past_the_end[16];
    MPI_Group world, group;
    snprintf(past_the_end, sizeof past_the_end, "%d", size);
    REFUSED(MPI_Send(out, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK, past_the_end);
    REFUSED(MPI_Send(out, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD), MPI_ERR_RANK, "rank");
    REFUSED(MPI_Isend(out, 1, MPI_INT, -77, 0, WORLD, &request), MPI_ERR_RANK, "-77");
    REFUSED(MPI_Recv(in, 1, MPI_INT, 4321, 0, WORLD, &status), MPI_ERR_RANK, "4321");
    REFUSED(MPI_Irecv(in, 1, MPI_INT, -77, 0, WORLD, &request), MPI_ERR_RANK, "-77");
    REFUSED(MPI_Iprobe(4321, 0, WORLD, &flag, &status), MPI_ERR_RANK, "4321");
    REFUSED(MPI_Sendrecv(out, 1, MPI_INT, rank, 0, in, 1, MPI_INT, 4321, 0, WORLD, &status),
            MPI_ERR_RANK, "4321");
    REFUSED(MPI_Bcast(in, 1, MPI_INT, 4321, WORLD), MPI_ERR_ROOT, "4321");
    REFUSED(MPI_Reduce(out, in, 1, MPI_INT, MPI_SUM, -77, WORLD), MPI_ERR_ROOT, "-77");
    MPI_Comm_group(WORLD, &world);
    REFUSED(MPI_Group_incl(world, 1, (int[]){4321}, &group), MPI_ERR_RANK, "4321");
    MPI_Group_free(&world);
}

static void bad_tags(void) {
    REFUSED(MPI_Send(out, 1, MPI_INT, 0, -77, WORLD), MPI_ERR_TAG, "-77");
    REFUSED(MPI_Issend(out, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD, &request), MPI_ERR_TAG, "tag");
    REFUSED(MPI_Recv(in, 1, MPI_INT, 0, -77, WORLD, &status), MPI_ERR_TAG, "-77");
    REFUSED(MPI_Probe(0, -77, WORLD, &status), MPI_ERR_TAG, "-77");
}

static void bad_counts(void) {
    MPI_Datatype type;
    REFUSED(MPI_Send(out, -77, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT, "-77");
    REFUSED(MPI_Irecv(in, -77, MPI_INT, 0, 0, WORLD, &request), MPI_ERR_COUNT, "-77");
    REFUSED(MPI_Bcast(in, -77, MPI_INT, 0, WORLD), MPI_ERR_COUNT, "-77");
    REFUSED(MPI_Allreduce(out, in, -77, MPI_INT, MPI_SUM, WORLD), MPI_ERR_COUNT, "-77");
    REFUSED(MPI_Allgatherv(out, 0, MPI_INT, in, (int[]){-77}, (int[]){0}, MPI_INT, MPI_COMM_SELF),
            MPI_ERR_COUNT, "-77");
    REFUSED(MPI_Type_contiguous(-77, MPI_INT, &type), MPI_ERR_COUNT, "-77");
    REFUSED(MPI_Type_vector(-77, 1, 1, MPI_INT, &type), MPI_ERR_COUNT, "-77");
}

static void null_handles(void) {
    REFUSED(MPI_Send(out, 1, MPI_INT, 0, 0, MPI_COMM_NULL), MPI_ERR_COMM, "null");
    REFUSED(MPI_Barrier(MPI_COMM_NULL), MPI_ERR_COMM, "null");
    REFUSED(MPI_Send(out, 1, MPI_DATATYPE_NULL, 0, 0, WORLD), MPI_ERR_TYPE, "null");
    REFUSED(MPI_Allreduce(out, in, 1, MPI_INT, MPI_OP_NULL, WORLD), MPI_ERR_OP, "null");
    REFUSED(MPI_Group_size(MPI_GROUP_NULL, &flag), MPI_ERR_GROUP, "null");
    request = MPI_REQUEST_NULL;
    REFUSED(MPI_Request_free(&request), MPI_ERR_REQUEST, "null");
}

static void handles_that_were_never_made(void) {
    union {
        MPI_Comm comm;
        MPI_Datatype type;
        MPI_Op op;
        MPI_Group group;
        MPI_Request request;
    } junk;
    memset(&junk, 0x3b, sizeof junk);
    REFUSED(MPI_Comm_rank(junk.comm, &flag), MPI_ERR_COMM, "3b3b3b3b");
    REFUSED(MPI_Send(out, 1, junk.type, 0, 0, WORLD), MPI_ERR_TYPE, "3b3b3b3b");
    REFUSED(MPI_Allreduce(out, in, 1, MPI_INT, junk.op, WORLD), MPI_ERR_OP, "3b3b3b3b");
    REFUSED(MPI_Group_size(junk.group, &flag), MPI_ERR_GROUP, "3b3b3b3b");
    REFUSED(MPI_Wait(&junk.request, &status), MPI_ERR_REQUEST, "3b3b3b3b");
}

/* A test that would find nothing still looks at its arguments, and so does a wait for many. */
static void arguments_beside_a_pending_receive(void) {
    MPI_Request pending[2], junk[2];
    int index;
    memset(junk, 0x3b, sizeof junk);
    MPI_Irecv(in, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &pending[0]);
    MPI_Irecv(in + 1, 1, MPI_INT, 0, 1, MPI_COMM_SELF, &pending[1]);
    junk[0] = pending[0];
    for (int i = 0; i < 100; i++) {
        ALLOWED(MPI_Testany(2, pending, &index, &flag, &status));
        CHECK(!flag && index == MPI_UNDEFINED);
        REFUSED(MPI_Test(pending, NULL, &status), MPI_ERR_ARG, "null");
        REFUSED(MPI_Testany(2, pending, NULL, &flag, &status), MPI_ERR_ARG, "null");
        REFUSED(MPI_Testany(2, pending, &index, NULL, &status), MPI_ERR_ARG, "null");
        REFUSED(MPI_Testany(2, junk, &index, &flag, &status), MPI_ERR_REQUEST, "3b3b3b3b");
        REFUSED(MPI_Waitall(2, junk, MPI_STATUSES_IGNORE), MPI_ERR_REQUEST, "3b3b3b3b");
        CHECK(MPI_Testany(-77, pending, &index, &flag, &status) != MPI_SUCCESS);
    }
    junk[1] = pending[1];
    MPI_Request_free(&pending[1]);
    CHECK_EQ(class_of(MPI_Waitall(2, junk, MPI_STATUSES_IGNORE)), MPI_ERR_REQUEST);
    for (int tag = 1; tag >= 0; tag--)
        MPI_Send(out, 1, MPI_INT, 0, tag, MPI_COMM_SELF);
    ALLOWED(MPI_Waitall(2, pending, MPI_STATUSES_IGNORE));
}

static void handles_in_the_wrong_state(void) {
    MPI_Comm comm = WORLD;
    MPI_Datatype type = MPI_INT;
    REFUSED(MPI_Comm_free(&comm), MPI_ERR_COMM, "mpi_comm_world");
    REFUSED(MPI_Type_free(&type), MPI_ERR_TYPE, "type");
    REFUSED(MPI_Allreduce(out, in, 1, MPI_FLOAT, MPI_BXOR, WORLD), MPI_ERR_OP, "mpi_bxor");
    MPI_Type_contiguous(2, MPI_INT, &type);
    REFUSED(MPI_Send(out, 1, type, 0, 0, WORLD), MPI_ERR_TYPE, "commit");
    MPI_Datatype stale_type = type;
    MPI_Type_free(&type);
    REFUSED(MPI_Type_size(stale_type, &flag), MPI_ERR_TYPE, "type");
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm stale_comm = comm;
    MPI_Comm_free(&comm);
    REFUSED(MPI_Comm_size(stale_comm, &flag), MPI_ERR_COMM, "comm");
}

static void null_pointers(void) {
    REFUSED(MPI_Send(NULL, 1, MPI_INT, 0, 0, WORLD), MPI_ERR_BUFFER, "null");
    REFUSED(MPI_Recv(NULL, 1, MPI_INT, 0, 0, WORLD, &status), MPI_ERR_BUFFER, "null");
    REFUSED(MPI_Allreduce(out, NULL, 1, MPI_INT, MPI_SUM, WORLD), MPI_ERR_BUFFER, "null");
    REFUSED(MPI_Isend(out, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG, "null");
    REFUSED(MPI_Iprobe(0, 0, WORLD, NULL, &status), MPI_ERR_ARG, "null");
    REFUSED(MPI_Comm_rank(WORLD, NULL), MPI_ERR_ARG, "null");
    REFUSED(MPI_Comm_dup(WORLD, NULL), MPI_ERR_ARG, "null");
    REFUSED(MPI_Type_contiguous(1, MPI_INT, NULL), MPI_ERR_ARG, "null");
}

static void a_buffered_send_with_no_room(void) {
    static char big[54321];
    REFUSED(MPI_Bsend(big, sizeof big, MPI_CHAR, right, 0, WORLD), MPI_ERR_BUFFER, "54321");
}

static void what_looks_bad_but_is_legal(void) {
    ALLOWED(MPI_Sendrecv(NULL, 0, MPI_INT, right, 32767, NULL, 0, MPI_INT, left, 32767, WORLD,
                         MPI_STATUS_IGNORE));
    ALLOWED(MPI_Bcast(NULL, 0, MPI_INT, 0, WORLD));
    ALLOWED(MPI_Allreduce(NULL, NULL, 0, MPI_INT, MPI_SUM, WORLD));
    ALLOWED(MPI_Alltoall(NULL, 0, MPI_INT, NULL, 0, MPI_INT, WORLD));
    ALLOWED(MPI_Waitany(0, NULL, &flag, MPI_STATUS_IGNORE));
    CHECK_EQ(flag, MPI_UNDEFINED);
    /* The receive arguments of a gather mean nothing away from the root. */
    int *all = blank(size * sizeof *all);
    ALLOWED(MPI_Gather(&rank, 1, MPI_INT, rank ? NULL : all, rank ? -1 : 1,
                       rank ? MPI_DATATYPE_NULL : MPI_INT, 0, WORLD));
    CHECK_EQ(all[size - 1], rank ? BLANK_INT : size - 1);
    free(all);
}

static void no_refused_call_has_left_a_message(void) {
    pass_around(WORLD, 0, 100);
    MPI_Barrier(WORLD);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &flag, &status);
    CHECK(!flag);
}

int main(void) {
    start();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    RUN(bad_ranks);
    RUN(bad_tags);
    RUN(bad_counts);
    RUN(null_handles);
    RUN(handles_that_were_never_made);
    RUN(arguments_beside_a_pending_receive);
    RUN(handles_in_the_wrong_state);
    RUN(null_pointers);
    RUN(a_buffered_send_with_no_room);
    RUN(what_looks_bad_but_is_legal);
    RUN(no_refused_call_has_left_a_message);
    return finish();
}
