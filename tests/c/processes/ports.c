/* Ports, names and MPI_Comm_join within one job of at least two ranks. */
#include "meeting.h"

#include <netinet/in.h>
#include <sys/socket.h>

/* Rank 0 serves, and the others are its clients. */
static MPI_Comm side;
static char port[MPI_MAX_PORT_NAME];

static void open_port(void) {
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
}

static void is_refused(const char *name, MPI_Info info, const char *saying) {
    char text[MPI_MAX_ERROR_STRING];
    MPI_Comm inter;
    int length, code = MPI_Comm_connect(name, info, size - 2, side, &inter);
    MPI_Error_string(code, text, &length);
    if (class_of(code) != MPI_ERR_PORT || inter != MPI_COMM_NULL || !strstr(text, saying))
        FAIL("expected MPI_ERR_PORT saying \"%s\", not: %s", saying, text);
    CHECK(!strstr(text, strrchr(port, '-')));
}

static void meet(void) {
    MPI_Comm inter;
    if (rank == 0)
        CHECK_EQ(MPI_Comm_accept(port, MPI_INFO_NULL, 0, side, &inter), MPI_SUCCESS);
    else
        CHECK_EQ(MPI_Comm_connect(rank == 1 ? port : NULL, MPI_INFO_NULL, 0, side, &inter),
                 MPI_SUCCESS);
    check_inter(inter, rank == 0 ? size - 1 : 1);
    CHECK_EQ(MPI_Comm_disconnect(&inter), MPI_SUCCESS);
}

static void a_port_outlasts_callers_that_fail(void) {
    MPI_Info brief = info_of("timeout", "0.2", NULL, NULL);
    MPI_Comm inter;
    char forged[MPI_MAX_PORT_NAME];
    open_port();
    strcpy(forged, port);
    char *digit = strchr(forged, '\0') - 1;
    *digit = *digit == '0' ? '1' : '0';
    if (rank == 0) {
        CHECK_CLASS(MPI_Comm_accept(forged, MPI_INFO_NULL, 0, side, &inter), MPI_ERR_PORT);
    } else {
        is_refused("nonsense", MPI_INFO_NULL, "\"nonsense\" is no name");
        is_refused(forged, MPI_INFO_NULL, "does not know this name");
        is_refused(port, brief, "port 1");
        CHECK_CLASS(MPI_Close_port(port), MPI_ERR_PORT);
    }
    MPI_Barrier(WORLD);
    if (rank == 0)
        CHECK_CLASS(MPI_Comm_accept(port, brief, 0, side, &inter), MPI_ERR_PORT);
    MPI_Barrier(WORLD);
    meet();
    meet();
    MPI_Info_free(&brief);
}

static void closing_turns_away_those_that_wait_and_those_that_come(void) {
    open_port();
    if (rank == 0) {
        nanosleep(&(struct timespec){0, 50000000}, NULL);
        CHECK_EQ(MPI_Close_port(port), MPI_SUCCESS);
        CHECK_CLASS(MPI_Close_port(port), MPI_ERR_PORT);
    } else {
        is_refused(port, MPI_INFO_NULL, "closed");
        is_refused(port, MPI_INFO_NULL, "is closed");
    }
}

static void names_last_from_publishing_to_unpublishing(void) {
    const char *service = "a name = 100% odd\n";
    char found[MPI_MAX_PORT_NAME];
    open_port();
    CHECK_CLASS(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_ERR_NAME);
    MPI_Barrier(WORLD);
    if (rank == 0)
        CHECK_EQ(MPI_Publish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
    MPI_Barrier(WORLD);
    CHECK_CLASS(MPI_Publish_name(service, MPI_INFO_NULL, "other"), MPI_ERR_SERVICE);
    CHECK_CLASS(MPI_Unpublish_name(service, MPI_INFO_NULL, "other"), MPI_ERR_SERVICE);
    CHECK_EQ(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_SUCCESS);
    CHECK(strcmp(found, port) == 0);
    MPI_Barrier(WORLD);
    if (rank == 0) {
        CHECK_EQ(MPI_Unpublish_name(service, MPI_INFO_NULL, port), MPI_SUCCESS);
        CHECK_CLASS(MPI_Lookup_name(service, MPI_INFO_NULL, found), MPI_ERR_NAME);
    }
}

static int socket_between_first_two(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr *place = (struct sockaddr *)&address;
    socklen_t length = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (rank == 1) {
        MPI_Recv(&address, sizeof address, MPI_BYTE, 0, 0, WORLD, MPI_STATUS_IGNORE);
        CHECK_EQ(connect(fd, place, length), 0);
        return fd;
    }
    CHECK(bind(fd, place, length) == 0 && listen(fd, 1) == 0);
    CHECK_EQ(getsockname(fd, place, &length), 0);
    MPI_Send(&address, sizeof address, MPI_BYTE, 1, 0, WORLD);
    int accepted = accept(fd, NULL, NULL);
    close(fd);
    return accepted;
}

static void joining_leaves_the_socket_as_it_was(void) {
    MPI_Comm inter;
    char byte = 0;
    CHECK_CLASS(MPI_Comm_join(-1, &inter), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Comm_join(STDOUT_FILENO, &inter), MPI_ERR_OTHER);
    if (rank > 1)
        return;
    int fd = socket_between_first_two();
    CHECK_EQ(MPI_Comm_join(fd, &inter), MPI_SUCCESS);
    CHECK(write(fd, "x", 1) == 1 && read(fd, &byte, 1) == 1 && byte == 'x');
    check_inter(inter, 1);
    MPI_Comm_disconnect(&inter);
    if (rank == 0)
        CHECK_CLASS(MPI_Comm_join(fd, &inter), MPI_ERR_OTHER);
    close(fd);
}

static void disconnecting_completes_what_was_let_go(void) {
    enum { BYTES = 3000000 };
    unsigned char *out = pattern(rank, BYTES), *in = blank(BYTES);
    MPI_Comm comm = WORLD;
    MPI_Request request;
    CHECK_CLASS(MPI_Comm_disconnect(&comm), MPI_ERR_COMM);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Irecv(in, BYTES, MPI_BYTE, left, 0, comm, &request);
    MPI_Request_free(&request);
    MPI_Isend(out, BYTES, MPI_BYTE, right, 0, comm, &request);
    MPI_Request_free(&request);
    MPI_Comm_disconnect(&comm);
    CHECK_PATTERN(in, left, BYTES);
    free(in);
    free(out);
}

static void add(void *input, void *inout, int *count, MPI_Datatype *type) {
    CHECK(*count == 1 && *type == MPI_INT);
    *(int *)inout += *(int *)input;
}

/* The clients connect only once the server has run the operation for them. */
static void accepting_runs_the_callbacks_of_what_is_pending(void) {
    MPI_Op op;
    MPI_Request request;
    int sum = 1;
    open_port();
    MPI_Op_create(add, 1, &op);
    if (rank > 0)
        nanosleep(&(struct timespec){0, 50000000}, NULL);
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, op, WORLD, &request);
    if (rank > 0)
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    meet();
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(sum, size);
    MPI_Op_free(&op);
    if (rank == 0)
        MPI_Close_port(port);
}

int main(void) {
    start();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_split(WORLD, rank > 0, 0, &side);
    RUN(a_port_outlasts_callers_that_fail);
    RUN(closing_turns_away_those_that_wait_and_those_that_come);
    RUN(names_last_from_publishing_to_unpublishing);
    RUN(joining_leaves_the_socket_as_it_was);
    RUN(disconnecting_completes_what_was_let_go);
    RUN(accepting_runs_the_callbacks_of_what_is_pending);
    return finish();
}
