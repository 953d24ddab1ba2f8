/* Sessions. The argument is a script, with a letter for each step:
 *   I, F  MPI_Init and MPI_Finalize          w  use MPI_COMM_WORLD
 *   (, )  open and close a session           u  use the newest
 *   [, ]  the same on rank 0 alone           d  check all that it offers
 *   t     threads open sessions while the first is blocked in a call
 *   b     leave a buffered and a freed send behind, for a late receiver
 *   s     pass short messages of one datatype round
 *   X     leave by _exit */
#include "meeting.h"

#include <pthread.h>

static MPI_Session sessions[8];
static int depth, errors_heard;

static MPI_Comm world_of(MPI_Session session, const char *tag) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Group_free(&group);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    return comm;
}

static void open_session(void) {
    MPI_Info info = info_of("thread_level", "MPI_THREAD_SINGLE", NULL, NULL);
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &sessions[depth++]);
    MPI_Info_free(&info);
}

static void close_session(void) {
    MPI_Session_finalize(&sessions[--depth]);
    CHECK(sessions[depth] == MPI_SESSION_NULL);
}

/* Two communicators with one group and one tag must not hear each other. */
static void use(MPI_Session session) {
    MPI_Comm comms[] = {world_of(session, "same"), world_of(session, "same")};
    for (int i = 0; i < 2; i++)
        MPI_Send(&i, 1, MPI_INT, (rank + 1) % size, 0, comms[i]);
    for (int i = 1; i >= 0; i--) {
        int value = -1;
        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, 0, comms[i], MPI_STATUS_IGNORE);
        CHECK_EQ(value, i);
        check_intra(comms[i], size);
    }
    for (int alone = 0; alone < 2; alone++) {
        MPI_Info info = info_of("mpi_pset_name", alone ? "mpi://SELF" : "mpi://WORLD", NULL, NULL);
        MPI_Comm part;
        MPI_Comm_split_type(comms[0], MPI_COMM_TYPE_RESOURCE_GUIDED, 0, info, &part);
        check_intra(part, alone ? 1 : size);
        MPI_Comm_free(&part);
        MPI_Info_free(&info);
    }
    MPI_Comm_free(&comms[0]);
    MPI_Comm_disconnect(&comms[1]);
}

static void pass_round(MPI_Session session) {
    MPI_Comm comm = world_of(session, "round");
    for (int turn = 0; turn < 4; turn++) {
        int value = -1;
        MPI_Send(&turn, 1, MPI_INT, (rank + 1) % size, 0, comm);
        MPI_Recv(&value, 1, MPI_INT, (rank + size - 1) % size, 0, comm, MPI_STATUS_IGNORE);
        CHECK_EQ(value, turn);
    }
    MPI_Comm_free(&comm);
}

static void check_value(MPI_Info info, const char *key, const char *expected) {
    char value[64] = "";
    int room = sizeof value, found;
    MPI_Info_get_string(info, key, &room, value, &found);
    CHECK(found && strcmp(value, expected) == 0);
    MPI_Info_free(&info);
}

static void describes_itself(MPI_Session session) {
    MPI_Info info;
    char name[MPI_MAX_PSET_NAME_LEN];
    int sets = 0, room = 0;
    MPI_Session_get_info(session, &info);
    check_value(info, "thread_level", "MPI_THREAD_SINGLE");
    MPI_Session_get_num_psets(session, MPI_INFO_NULL, &sets);
    CHECK_EQ(sets, 2);
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &room, NULL);
    CHECK_EQ(room, sizeof "mpi://SELF");
    MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 1, &room, name);
    MPI_Session_get_pset_info(session, name, &info);
    check_value(info, "mpi_size", "1");
    CHECK(MPI_Session_f2c(MPI_Session_c2f(session)) == session);
    CHECK(MPI_Session_fromint(MPI_Session_toint(session)) == session);
}

static void hear(MPI_Session *session, int *code, ...) {
    (void)session;
    errors_heard += class_of(*code) == MPI_ERR_ARG;
}

static void reports_mistakes(void) {
    MPI_Errhandler handler;
    MPI_Session session;
    MPI_Group group, others;
    MPI_Comm comm;
    MPI_Info info = info_of("thread_level", "plenty", NULL, NULL);
    errors_heard = 0;
    MPI_Session_create_errhandler(hear, &handler);
    CHECK_CLASS(MPI_Session_init(info, handler, &session), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Session_init(MPI_INFO_NULL, handler, NULL), MPI_ERR_ARG);
    MPI_Session_init(MPI_INFO_NULL, handler, &session);
    CHECK_CLASS(MPI_Group_from_session_pset(session, "mpi://MOON", &group), MPI_ERR_ARG);
    MPI_Session_call_errhandler(session, MPI_ERR_ARG);
    CHECK_EQ(errors_heard, 4);

    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Group_excl(group, 1, &rank, &others);
    int code = MPI_Comm_create_from_group(others, "", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    CHECK_CLASS(code, size > 1 ? MPI_ERR_GROUP : MPI_SUCCESS);
    code = MPI_Comm_create_from_group(group, NULL, MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    CHECK_CLASS(code, MPI_ERR_ARG);
    MPI_Group_free(&group);
    MPI_Group_free(&others);
    MPI_Info_free(&info);
    MPI_Errhandler_free(&handler);
    MPI_Session_finalize(&session);
}

/* The last rank against the others, whose leader is their last. */
static void joins_groups(MPI_Session session) {
    MPI_Group all, sides[2];
    MPI_Comm inter;
    int last = size - 1, side = rank == last, leaders[] = {last - 1, 0};
    MPI_Group_from_session_pset(session, "mpi://WORLD", &all);
    MPI_Group_excl(all, 1, &last, &sides[0]);
    MPI_Group_incl(all, 1, &last, &sides[1]);
    MPI_Intercomm_create_from_groups(sides[side], leaders[side], sides[!side], leaders[!side], "t",
                                     MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &inter);
    CHECK_EQ(inter == MPI_COMM_NULL, size == 1);
    if (size > 1) {
        check_inter(inter, side ? last : 1);
        MPI_Comm_free(&inter);
    }
    MPI_Group_free(&all);
    MPI_Group_free(&sides[0]);
    MPI_Group_free(&sides[1]);
}

/* A session's buffer serves what derives from that session, and nothing else. */
static void buffers_its_own(MPI_Session session) {
    char buffer[1000];
    void *detached;
    int value = -1, bytes;
    MPI_Session other;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &other);
    MPI_Comm ours = world_of(session, "ours"), theirs = world_of(other, "theirs"), child;
    MPI_Comm_split(ours, rank, 0, &child);
    MPI_Comm_set_errhandler(theirs, MPI_ERRORS_RETURN);
    MPI_Session_attach_buffer(session, buffer, sizeof buffer);
    CHECK_CLASS(MPI_Bsend(&rank, 1, MPI_INT, rank, 0, theirs), MPI_ERR_BUFFER);
    MPI_Bsend(&rank, 1, MPI_INT, 0, 0, child);
    MPI_Recv(&value, 1, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE);
    MPI_Session_flush_buffer(session);
    MPI_Session_detach_buffer(session, &detached, &bytes);
    CHECK(value == rank && detached == buffer && bytes == sizeof buffer);
    MPI_Comm_free(&child);
    MPI_Comm_free(&ours);
    MPI_Comm_free(&theirs);
    MPI_Session_finalize(&other);
}

static void leave_sends_behind(MPI_Session session) {
    enum { BYTES = 3000000 };
    static unsigned char *out;
    MPI_Comm comm = world_of(session, "late");
    if (rank == size - 1) {
        MPI_Request send;
        out = pattern(7, BYTES);
        MPI_Session_attach_buffer(session, MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(out, BYTES, MPI_BYTE, 0, 0, comm);
        MPI_Isend(out, BYTES, MPI_BYTE, 0, 0, comm, &send);
        MPI_Request_free(&send);
    }
    for (int i = 0; rank == 0 && i < 2; i++) {
        unsigned char *in = blank(BYTES);
        nanosleep(&(struct timespec){0, 50000000}, NULL);
        MPI_Recv(in, BYTES, MPI_BYTE, size - 1, 0, comm, MPI_STATUS_IGNORE);
        CHECK_PATTERN(in, 7, BYTES);
        free(in);
    }
    MPI_Comm_free(&comm);
}

enum { THREADS = 3 };
static MPI_Comm blocked;

static void *in_thread(void *tag) {
    for (int round = 0; round < 5; round++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Comm comm;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
        MPI_Comm_create_from_group(group, tag, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
        check_intra(comm, size);
        MPI_Group_free(&group);
        MPI_Comm_free(&comm);
        MPI_Session_finalize(&session);
    }
    MPI_Send(NULL, 0, MPI_INT, rank, 0, blocked);
    return NULL;
}

static void raise_the_level(MPI_Session session) {
    static char tags[THREADS][2] = {"a", "b", "c"};
    pthread_t threads[THREADS];
    blocked = world_of(session, "blocked");
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], NULL, in_thread, tags[i]), 0);
    for (int i = 0; i < THREADS; i++)
        MPI_Recv(NULL, 0, MPI_INT, rank, 0, blocked, MPI_STATUS_IGNORE);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Comm_free(&blocked);
}

int main(int argc, char **argv) {
    int initialized = 0, flag;
    for (const char *step = argc > 1 ? argv[1] : ""; *step; step++) {
        MPI_Session newest = depth ? sessions[depth - 1] : MPI_SESSION_NULL;
        STEP("%s", step);
        switch (*step) {
        case 'I': start(); initialized = 1; break;
        case 'F': MPI_Finalize(); break;
        case 'w': check_intra(WORLD, size); break;
        case '(': open_session(); break;
        case ')': close_session(); break;
        case '[': if (rank == 0) open_session(); break;
        case ']': if (rank == 0) close_session(); break;
        case 'u': use(newest); break;
        case 's': pass_round(newest); break;
        case 't': raise_the_level(newest); break;
        case 'b': leave_sends_behind(newest); break;
        case 'd':
            describes_itself(newest);
            buffers_its_own(newest);
            reports_mistakes();
            joins_groups(newest);
            break;
        default: CHECK(*step == 'X');
        }
        MPI_Initialized(&flag);
        CHECK_EQ(flag, initialized);
    }
    if (rank == 0)
        puts("passed");
    fflush(stdout);
    if (argc > 1 && strchr(argv[1], 'X'))
        _exit(0);
    return 0;
}
