/* `parting CASE`: processes that part ways. For the cases of two jobs, the first to be started with
 * `serve` opens a port, and the other calls it. */
#include "failure.h"

static MPI_Comm meet(int is_server) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm other = MPI_COMM_NULL;
    if (is_server && rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        FILE *file = fopen("port", "w");
        CHECK(file && fputs(port, file) >= 0 && fclose(file) == 0);
        create_file("open");
    } else if (rank == 0) {
        await_event("open");
        FILE *file = fopen("port", "r");
        CHECK(file && fgets(port, sizeof port, file) && fclose(file) == 0);
    }
    WORKS((is_server ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, WORLD, &other));
    if (is_server && rank == 0)
        MPI_Close_port(port);
    create_file(event_of(is_server ? "met" : "called", rank));
    return other;
}

/* The jobs are of one size. Each server waits for a client that it has had no word with. */
static int the_client_aborts(int is_server) {
    int flag = 1;
    MPI_Comm other = meet(is_server);
    if (!is_server) {
        for (int each = 0; each < size; each++) {
            await_event(event_of("met", each));
            await_event(event_of("called", each));
        }
        create_file("aborts");
        MPI_Abort(WORLD, 5);
    }
    double called = now();
    FAILS(MPI_Recv(NULL, 0, MPI_INT, size - 1 - rank, 0, other, IGNORE), FAILED);
    check_prompt(called, "aborts");
    FAILS(MPIX_Comm_agree(other, &flag), FAILED);
    return survive();
}

static int the_server_deadlocks_afterwards(int is_server) {
    MPI_Comm other = meet(is_server);
    WORKS(MPI_Comm_disconnect(&other));
    if (is_server)
        MPI_Recv(NULL, 0, MPI_INT, right, 0, WORLD, IGNORE);
    return survive();
}

/* Rank 0 watches rank 1, and is stopped when that dies. */
static int the_watcher_is_stopped(void) {
    if (rank == 0) {
        announce();
        raise(SIGSTOP);
    } else if (rank == 1) {
        await_event("go");
        die();
    }
    double called = now();
    notice(1);
    if (rank != 0)
        check_prompt(called, event_of("died", 1));
    create_file(event_of("knows", rank));
    return survive();
}

static MPI_Comm begin_session(MPI_Session *session) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, session);
    MPI_Group_from_session_pset(*session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "all", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    return comm;
}

/* Rank 0 leaves after enough barriers for a crowded host to share a board. Its old answers stay
 * there, and no later barrier may take them for new ones. Departures are announced only once
 * something has failed, so a rank that has no part in the barriers dies. */
static int barriers_go_on_without_a_rank(void) {
    MPI_Session session;
    MPI_Comm comm, all = begin_session(&session);
    MPI_Comm_size(all, &size);
    MPI_Comm_set_errhandler(all, MPI_ERRORS_RETURN);
    WORKS(MPI_Comm_split(all, rank == size - 1, 0, &comm));
    for (int turn = 0; turn < 200; turn++)
        WORKS(MPI_Barrier(comm));
    lose(size - 1);
    FAILS(MPI_Recv(NULL, 0, MPI_INT, size - 1, 0, all, IGNORE), FAILED);
    for (int turn = 0; rank != 0 && turn < 8; turn++)
        CHECK(MPI_Barrier(comm) != MPI_SUCCESS);
    MPI_Comm_free(&all);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    say("survives");
    return 0;
}

/* All but rank 0 skip their exit handlers, and it works on for longer than a failure would let it. */
static int ranks_exit_abruptly_after_their_sessions(void) {
    MPI_Session session;
    MPI_Comm comm = begin_session(&session);
    MPI_Barrier(comm);
    if (rank == 0)
        nap(2500000);
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    if (rank != 0)
        _exit(0);
    say("survives");
    return 0;
}

/* Rank 1 misses rank 0, on another host, and turns to its neighbour, whose end no connection shows.
 * An agreement does the same when a reset has lost its decision. */
static int a_rank_misses_one_and_turns_to_another(void) {
    MPI_Session session;
    MPI_Comm comm = begin_session(&session);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    if (rank == 1) {
        await_event(event_of("left", 0));
        await_event(event_of("left", 2));
        CHECK(MPI_Ssend(NULL, 0, MPI_INT, 0, 0, comm) != MPI_SUCCESS);
        CHECK(MPI_Recv(NULL, 0, MPI_INT, 2, 0, comm, IGNORE) != MPI_SUCCESS);
        say("survives");
    }
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    create_file(event_of("left", rank));
    _exit(0);
}

/* Every rank has a connection to each of another host by the time that the test harms one. */
static int all_finalize_at_a_signal(void) {
    for (int shift = 1; shift < size; shift++)
        WORKS(MPI_Sendrecv(NULL, 0, MPI_INT, (rank + shift) % size, 0, NULL, 0, MPI_INT,
                           (rank + size - shift) % size, 0, WORLD, IGNORE));
    announce();
    await_event("go");
    return survive();
}

int main(int argc, char **argv) {
    CHECK(argc >= 2);
    if (strcmp(argv[1], "turns") == 0)
        return a_rank_misses_one_and_turns_to_another();
    if (strcmp(argv[1], "sessions") == 0)
        return ranks_exit_abruptly_after_their_sessions();
    if (strcmp(argv[1], "barriers") == 0)
        return barriers_go_on_without_a_rank();
    start_returning_errors();
    if (strcmp(argv[1], "stopped") == 0)
        return the_watcher_is_stopped();
    if (strcmp(argv[1], "finalize") == 0)
        return all_finalize_at_a_signal();
    int is_server = argc == 3 && strcmp(argv[2], "serve") == 0;
    if (strcmp(argv[1], "abort") == 0)
        return the_client_aborts(is_server);
    return the_server_deadlocks_afterwards(is_server);
}
