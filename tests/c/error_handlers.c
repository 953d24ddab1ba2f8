/* Who is told of an error, and what a handler may do. */
#include "check.h"

static int calls, last_class;
static MPI_Comm last_comm;

/* It communicates, as a handler may. MPI_Comm_errhandler_function fixes the parameters' types. */
static void note(MPI_Comm *comm, int *code, ...) {
    char text[MPI_MAX_ERROR_STRING];
    int length = 0;
    MPI_Error_string(*code, text, &length);
    CHECK(length > 0 && length == (int)strlen(text));
    pass_around(MPI_COMM_SELF, 0, 100);
    calls++;
    last_class = class_of(*code);
    last_comm = *comm;
}

/* The handler's own handle is freed at once; the communicator must keep it alive. */
static MPI_Comm noting_comm(void) {
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_create_errhandler(note, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    CHECK(handler == MPI_ERRHANDLER_NULL);
    return comm;
}

static void check_noted(MPI_Comm comm, int error_class) {
    CHECK_EQ(calls, 1);
    CHECK_EQ(last_class, error_class);
    CHECK(last_comm == comm);
    calls = 0;
}

static void errors_are_fatal_until_the_program_says_otherwise(void) {
    MPI_Errhandler handler;
    MPI_Comm_get_errhandler(WORLD, &handler);
    CHECK(handler == MPI_ERRORS_ARE_FATAL);
    MPI_Errhandler_free(&handler);
}

static void a_handler_runs_once_and_the_call_then_returns_the_error(void) {
    MPI_Comm comm = noting_comm();
    CHECK_EQ(class_of(MPI_Send(&rank, 1, MPI_INT, size, 0, comm)), MPI_ERR_RANK);
    check_noted(comm, MPI_ERR_RANK);
    CHECK_EQ(MPI_Comm_call_errhandler(comm, MPI_ERR_OTHER), MPI_SUCCESS);
    check_noted(comm, MPI_ERR_OTHER);
    pass_around(comm, 0, 10);
    CHECK_EQ(calls, 0);
    MPI_Comm_free(&comm);
}

static void a_new_communicator_inherits_the_handler(void) {
    MPI_Comm parent = noting_comm(), children[2];
    MPI_Comm_dup(parent, &children[0]);
    MPI_Comm_split(parent, rank % 2, 0, &children[1]);
    MPI_Comm_set_errhandler(parent, MPI_ERRORS_RETURN);
    CHECK_EQ(class_of(MPI_Send(&rank, 1, MPI_INT, 0, -5, parent)), MPI_ERR_TAG);
    CHECK_EQ(calls, 0);
    MPI_Comm_free(&parent);
    for (int i = 0; i < LENGTH(children); i++) {
        MPI_Send(&rank, 1, MPI_INT, 0, -5, children[i]);
        check_noted(children[i], MPI_ERR_TAG);
        MPI_Comm_free(&children[i]);
    }
}

/* Beyond the standard: programs that were built for MPICH count on it. */
static void a_communicator_that_was_given_no_handler_follows_the_world(void) {
#if defined(OPEN_MPI) || defined(MPI_ABI_VERSION)
    return;
#endif
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_EQ(class_of(MPI_Send(&rank, 1, MPI_INT, 0, -5, comm)), MPI_ERR_TAG);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_free(&comm);
}

static void a_broadcast_of_the_wrong_length_fails_on_all_but_the_root(void) {
    int data[10] = {0};
    MPI_Comm comm = noting_comm();
    for (int sent = 1; sent <= 10; sent += 9) {
        MPI_Bcast(data, rank == 0 ? sent : 5, MPI_INT, 0, comm);
        CHECK_EQ(calls, rank != 0);
        calls = 0;
    }
    MPI_Comm_free(&comm);
}

static void a_requests_error_goes_to_its_communicator(void) {
    MPI_Comm comm = noting_comm();
    MPI_Request receive;
    int out[2] = {0}, in;
    MPI_Irecv(&in, 1, MPI_INT, left, 0, comm, &receive);
    MPI_Send(out, 2, MPI_INT, right, 0, comm);
    CHECK_EQ(class_of(MPI_Wait(&receive, MPI_STATUS_IGNORE)), MPI_ERR_TRUNCATE);
    check_noted(comm, MPI_ERR_TRUNCATE);
    MPI_Comm_free(&comm);
}

static void every_class_is_its_own_class_and_has_words(void) {
    const int classes[] = {MPI_SUCCESS,   MPI_ERR_BUFFER,   MPI_ERR_COUNT,   MPI_ERR_TYPE,
                           MPI_ERR_TAG,   MPI_ERR_COMM,     MPI_ERR_RANK,    MPI_ERR_REQUEST,
                           MPI_ERR_ROOT,  MPI_ERR_GROUP,    MPI_ERR_OP,      MPI_ERR_ARG,
                           MPI_ERR_OTHER, MPI_ERR_TRUNCATE, MPI_ERR_PENDING, MPI_ERR_IN_STATUS};
    for (int i = 0; i < LENGTH(classes); i++) {
        char text[MPI_MAX_ERROR_STRING];
        int length = 0;
        CHECK_EQ(class_of(classes[i]), classes[i]);
        MPI_Error_string(classes[i], text, &length);
        CHECK(length > 0 && length == (int)strlen(text));
    }
}

static void a_call_that_only_the_root_refuses_disturbs_no_other_and_can_be_repeated(void) {
    MPI_Comm comm;
    int one = 1, seven = 7, sum = 0;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    int code = MPI_Reduce(&seven, NULL, 1, MPI_INT, MPI_SUM, 0, comm);
    CHECK_EQ(class_of(code), rank == 0 ? MPI_ERR_BUFFER : MPI_SUCCESS);
    CHECK_EQ(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, comm), MPI_SUCCESS);
    CHECK_EQ(sum, size);
    if (rank == 0) {
        CHECK_EQ(MPI_Reduce(&seven, &sum, 1, MPI_INT, MPI_SUM, 0, comm), MPI_SUCCESS);
        CHECK_EQ(sum, 7 * size);
    }
    MPI_Comm_free(&comm);
}

static void a_request_keeps_the_handler_of_its_freed_communicator(void) {
    MPI_Comm comm;
    MPI_Request receive;
    int values[2] = {0};
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Irecv(&(int){0}, 1, MPI_INT, left, 0, comm, &receive);
    MPI_Send(values, 2, MPI_INT, right, 0, comm);
    MPI_Comm_free(&comm);
    for (int i = 0; i < 1000; i++) {
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Comm_free(&comm);
    }
    CHECK_EQ(class_of(MPI_Wait(&receive, MPI_STATUS_IGNORE)), MPI_ERR_TRUNCATE);
}

int main(void) {
    start();
    RUN(errors_are_fatal_until_the_program_says_otherwise);
    RUN(a_call_that_only_the_root_refuses_disturbs_no_other_and_can_be_repeated);
    RUN(a_request_keeps_the_handler_of_its_freed_communicator);
    RUN(a_handler_runs_once_and_the_call_then_returns_the_error);
    RUN(a_new_communicator_inherits_the_handler);
    /* Only MPICH's ABI has such handles. */
    if (sizeof(MPI_Comm) == sizeof(int))
        RUN(a_communicator_that_was_given_no_handler_follows_the_world);
    RUN(a_broadcast_of_the_wrong_length_fails_on_all_but_the_root);
    RUN(a_requests_error_goes_to_its_communicator);
    RUN(every_class_is_its_own_class_and_has_words);
    return finish();
}
