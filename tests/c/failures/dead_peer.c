/* `dead_peer CASE VICTIM`: an operation waits for a rank that dies, and is then tried again. The
 * survivors go on to talk and to finalize. Without arguments it lists the cases. */
#include "failure.h"

static int victim, token;
/* The lowest survivor. */
static int first;
static char out[LONG_BYTES], in[LONG_BYTES];
static MPI_Group only_victim;
static MPI_Comm other;
static MPI_Win win;
static MPI_File file;

static int receive(void) {
    return MPI_Recv(in, 1, MPI_BYTE, victim, 0, WORLD, IGNORE);
}

static int ssend(void) {
    return MPI_Ssend(out, 1, MPI_BYTE, victim, 0, WORLD);
}

static int long_send(void) {
    return MPI_Send(out, LONG_BYTES, MPI_BYTE, victim, 0, WORLD);
}

/* They succeed until the sender has no credit left, or has heard. */
static int short_sends(void) {
    int code;
    while ((code = MPI_Send(out, 1000, MPI_BYTE, victim, 0, WORLD)) == MPI_SUCCESS) {}
    return code;
}

static int sendrecv(void) {
    return MPI_Sendrecv(out, 1, MPI_BYTE, victim, 0, in, 1, MPI_BYTE, victim, 0, WORLD, IGNORE);
}

static int probe(void) {
    return MPI_Probe(victim, 0, WORLD, IGNORE);
}

static int wildcard_mprobe(void) {
    MPI_Message message;
    return MPI_Mprobe(MPI_ANY_SOURCE, 0, WORLD, &message, IGNORE);
}

static int iprobes(void) {
    int code, found;
    while ((code = MPI_Iprobe(victim, 0, WORLD, &found, IGNORE)) == MPI_SUCCESS)
        nap(1000);
    return code;
}

static int tests(void) {
    int code, done = 0;
    MPI_Request request;
    WORKS(MPI_Irecv(in, 1, MPI_BYTE, victim, 0, WORLD, &request));
    while ((code = MPI_Test(&request, &done, IGNORE)) == MPI_SUCCESS && !done)
        nap(1000);
    CHECK(request == MPI_REQUEST_NULL);
    return code;
}

static int waitall(void) {
    MPI_Request requests[2];
    MPI_Status statuses[2];
    WORKS(MPI_Isend(out, 1, MPI_BYTE, MPI_PROC_NULL, 0, WORLD, &requests[0]));
    WORKS(MPI_Issend(out, 1, MPI_BYTE, victim, 0, WORLD, &requests[1]));
    FAILS(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    WORKS(statuses[0].MPI_ERROR);
    return statuses[1].MPI_ERROR;
}

static int start_and_wait(MPI_Request request) {
    WORKS(MPI_Start(&request));
    int code = MPI_Wait(&request, IGNORE);
    if (request != MPI_REQUEST_NULL)
        WORKS(MPI_Request_free(&request));
    return code;
}

static int persistent(void) {
    MPI_Request request;
    WORKS(MPI_Recv_init(in, 1, MPI_BYTE, victim, 0, WORLD, &request));
    return start_and_wait(request);
}

static int partitioned(void) {
    MPI_Request request;
    WORKS(MPI_Precv_init(in, 2, 8, MPI_BYTE, victim, 0, WORLD, MPI_INFO_NULL, &request));
    return start_and_wait(request);
}

static int parrived(void) {
    int code, has_arrived = 0;
    MPI_Request request;
    WORKS(MPI_Precv_init(in, 2, 8, MPI_BYTE, victim, 0, WORLD, MPI_INFO_NULL, &request));
    WORKS(MPI_Start(&request));
    while ((code = MPI_Parrived(request, 1, &has_arrived)) == MPI_SUCCESS && !has_arrived)
        nap(1000);
    FAILS(MPI_Wait(&request, IGNORE), FAILED);
    WORKS(MPI_Request_free(&request));
    return code;
}

static int barrier(void) {
    return MPI_Barrier(WORLD);
}

static int bcast_from_it(void) {
    return MPI_Bcast(in, LONG_BYTES, MPI_BYTE, victim, WORLD);
}

static int bcast_past_it(void) {
    memset(in, rank == first ? 7 : 0, LONG_BYTES);
    int code = MPI_Bcast(in, LONG_BYTES, MPI_BYTE, first, WORLD);
    CHECK(code != MPI_SUCCESS || (in[0] == 7 && !memcmp(in, in + 1, LONG_BYTES - 1)));
    return code;
}

static int reduce(void) {
    return MPI_Reduce(&rank, &token, 1, MPI_INT, MPI_SUM, first, WORLD);
}

static int allreduce(void) {
    return MPI_Allreduce(out, in, LONG_BYTES, MPI_BYTE, MPI_BOR, WORLD);
}

static int short_allreduce(void) {
    return MPI_Allreduce(&rank, &token, 1, MPI_INT, MPI_SUM, WORLD);
}

/* Enough for the ranks of a crowded host to share a board. */
static void practised(void) {
    for (int turn = 0; turn < 200; turn++) {
        WORKS(barrier());
        WORKS(short_allreduce());
    }
}

static int alltoall(void) {
    return MPI_Alltoall(out, 50000, MPI_BYTE, in, 50000, MPI_BYTE, WORLD);
}

static int iallgather(void) {
    MPI_Request request;
    WORKS(MPI_Iallgather(out, 4, MPI_BYTE, in, 4, MPI_BYTE, WORLD, &request));
    return MPI_Wait(&request, IGNORE);
}

static int split(void) {
    return MPI_Comm_split(WORLD, 0, 0, &other);
}

static void join_halves(void) {
    MPI_Comm half;
    WORKS(MPI_Comm_split(WORLD, rank % 2, 0, &half));
    WORKS(MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 7, &other));
    MPI_Comm_set_errhandler(other, MPI_ERRORS_RETURN);
}

static int inter_allreduce(void) {
    int code = MPI_Allreduce(&rank, &token, 1, MPI_INT, MPI_SUM, other);
    CHECK(code != MPI_SUCCESS || rank % 2 == victim % 2);
    return code;
}

static int win_allocate(void) {
    void *base;
    return MPI_Win_allocate(8, 1, MPI_INFO_NULL, WORLD, &base, &win);
}

static void created(void) {
    WORKS(MPI_Win_create(in, 8, 1, MPI_INFO_NULL, WORLD, &win));
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
}

static void allocated(void) {
    WORKS(win_allocate());
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
}

static void victim_locks(void) {
    if (rank == victim) {
        WORKS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, first, 0, win));
        WORKS(MPI_Get(&token, 1, MPI_INT, first, 0, 1, MPI_INT, win));
        WORKS(MPI_Win_flush(first, win));
    }
    WORKS(MPI_Barrier(WORLD));
}

static void created_and_locked(void) {
    created();
    victim_locks();
}

static void allocated_and_locked(void) {
    allocated();
    victim_locks();
}

static int fence(void) {
    return MPI_Win_fence(0, win);
}

static int win_free(void) {
    return win == MPI_WIN_NULL ? FAILED : MPI_Win_free(&win);
}

static int win_wait(void) {
    int code = MPI_Win_post(only_victim, 0, win);
    return code != MPI_SUCCESS ? code : MPI_Win_wait(win);
}

/* Any call of an epoch may be the one to fail, and the epoch is closed in any case. */
static int get_and_close(int target, int (*close_epoch)(int)) {
    int got = MPI_Get(&token, 1, MPI_INT, target, 0, 1, MPI_INT, win);
    int closed = close_epoch(target);
    return got != MPI_SUCCESS ? got : closed;
}

static int complete(int target) {
    (void)target;
    return MPI_Win_complete(win);
}

static int unlock(int target) {
    return MPI_Win_unlock(target, win);
}

static int win_start(void) {
    int code = MPI_Win_start(only_victim, 0, win);
    return code != MPI_SUCCESS ? code : get_and_close(victim, complete);
}

static int locked_get(int target) {
    int code = MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, win);
    return code != MPI_SUCCESS ? code : get_and_close(target, unlock);
}

static int gets_from_it(void) {
    int code;
    while ((code = locked_get(victim)) == MPI_SUCCESS) {}
    return code;
}

static int puts_to_it_under_lock_all(void) {
    int code;
    WORKS(MPI_Win_lock_all(MPI_MODE_NOCHECK, win));
    while ((code = MPI_Put(&token, 1, MPI_INT, victim, 0, 1, MPI_INT, win)) == MPI_SUCCESS)
        MPI_Win_flush_all(win);
    MPI_Win_unlock_all(win);
    return code;
}

static int lock_that_it_held(void) {
    return locked_get(first);
}

/* One survivor gives up on the window, while the others still use its part. */
static int win_free_while_in_use(void) {
    int code = FAILED;
    while (rank != first && win != MPI_WIN_NULL && (code = locked_get(first)) == MPI_SUCCESS) {}
    CHECK_EQ(class_of(code), FAILED);
    return win_free();
}

static int file_open(void) {
    return MPI_File_open(WORLD, "data", MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &file);
}

static void opened(void) {
    WORKS(file_open());
}

static int write_all(void) {
    return MPI_File_write_at_all(file, rank * 100, out, 100, MPI_BYTE, IGNORE);
}

static int write_ordered(void) {
    return MPI_File_write_ordered(file, out, 100, MPI_BYTE, IGNORE);
}

/* It goes on into the death, and fails then if the pointer was with the victim. */
static int write_shared(void) {
    int code, is_dead;
    do {
        is_dead = access(event_of("died", victim), F_OK) == 0;
        if (is_dead)
            notice(victim);
        code = MPI_File_write_shared(file, out, 1, MPI_BYTE, IGNORE);
    } while (code == MPI_SUCCESS && !is_dead);
    return code;
}

static int file_close(void) {
    return file == MPI_FILE_NULL ? MPI_SUCCESS : MPI_File_close(&file);
}

/* Which survivors cannot do without the victim. The others may fail too. */
typedef enum { ALL, FIRST, SOME, NONE } Need;

static const struct {
    const char *name;
    Need need;
    void (*prepare)(void);
    int (*operation)(void);
} CASES[] = {
    {"recv", ALL, NULL, receive},
    {"ssend", ALL, NULL, ssend},
    {"long_send", ALL, NULL, long_send},
    {"short_sends", ALL, NULL, short_sends},
    {"sendrecv", ALL, NULL, sendrecv},
    {"probe", ALL, NULL, probe},
    {"wildcard_mprobe", ALL, NULL, wildcard_mprobe},
    {"iprobes", ALL, NULL, iprobes},
    {"tests", ALL, NULL, tests},
    {"waitall", ALL, NULL, waitall},
    {"persistent", ALL, NULL, persistent},
    {"partitioned", ALL, NULL, partitioned},
    {"parrived", ALL, NULL, parrived},
    {"barrier", ALL, NULL, barrier},
    {"bcast_from_it", ALL, NULL, bcast_from_it},
    {"bcast_past_it", NONE, NULL, bcast_past_it},
    {"reduce", FIRST, NULL, reduce},
    {"allreduce", ALL, NULL, allreduce},
    {"alltoall", ALL, NULL, alltoall},
    {"barrier_on_a_board", ALL, practised, barrier},
    {"short_allreduce_on_a_board", ALL, practised, short_allreduce},
    {"alltoall_on_a_board", ALL, practised, alltoall},
    {"iallgather", ALL, NULL, iallgather},
    {"split", ALL, NULL, split},
    {"inter_allreduce", SOME, join_halves, inter_allreduce},
    {"win_allocate", ALL, NULL, win_allocate},
    {"fence", ALL, created, fence},
    {"fence_allocated", ALL, allocated, fence},
    {"win_free", ALL, allocated, win_free},
    {"win_free_while_in_use", ALL, created, win_free_while_in_use},
    {"win_wait", ALL, created, win_wait},
    {"win_wait_allocated", ALL, allocated, win_wait},
    {"win_start", ALL, created, win_start},
    {"win_start_allocated", ALL, allocated, win_start},
    {"gets_from_it", ALL, created, gets_from_it},
    {"puts_to_it_allocated", ALL, allocated, puts_to_it_under_lock_all},
    {"lock_that_it_held", NONE, created_and_locked, lock_that_it_held},
    {"lock_that_it_held_allocated", NONE, allocated_and_locked, lock_that_it_held},
    {"file_open", ALL, NULL, file_open},
    {"write_all", NONE, opened, write_all},
    {"write_ordered", SOME, opened, write_ordered},
    {"write_shared", NONE, opened, write_shared},
    {"file_close", NONE, opened, file_close},
};

static void attempt(int (*operation)(void), Need need, MPI_Comm living) {
    double called = now();
    int error_class = class_of(operation()), has_failed = error_class != MPI_SUCCESS;
    check_prompt(called, event_of("died", victim));
    if (has_failed || need == ALL || (need == FIRST && rank == first))
        CHECK_EQ(error_class, FAILED);
    WORKS(MPI_Allreduce(MPI_IN_PLACE, &has_failed, 1, MPI_INT, MPI_LOR, living));
    CHECK(has_failed || need == NONE);
}

int main(int argc, char **argv) {
    int chosen = 0;
    if (argc == 1) {
        for (int i = 0; i < LENGTH(CASES); i++)
            puts(CASES[i].name);
        return 0;
    }
    CHECK_EQ(argc, 3);
    while (strcmp(CASES[chosen].name, argv[1]) != 0)
        CHECK(++chosen < LENGTH(CASES));
    current_case = argv[1];
    victim = atoi(argv[2]);
    first = victim == 0;
    start_returning_errors();

    /* Unless the case prepares something, no rank has yet had a word with the victim. */
    MPI_Group world, survivors;
    MPI_Comm living = MPI_COMM_NULL;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &victim, &only_victim);
    MPI_Group_excl(world, 1, &victim, &survivors);
    if (rank != victim)
        WORKS(MPI_Comm_create_group(WORLD, survivors, 0, &living));
    if (CASES[chosen].prepare)
        CASES[chosen].prepare();
    lose(victim);

    STEP("pending");
    attempt(CASES[chosen].operation, CASES[chosen].need, living);
    STEP("later");
    notice(victim);
    attempt(CASES[chosen].operation, CASES[chosen].need, living);

    STEP("afterwards");
    FAILS(MPI_Send(out, 1, MPI_BYTE, victim, 0, WORLD), FAILED);
    check_members(living, everyone() & ~(1 << victim));
    int to = right == victim ? (right + 1) % size : right;
    int from = left == victim ? (left + size - 1) % size : left;
    WORKS(MPI_Sendrecv(&rank, 1, MPI_INT, to, 1, &token, 1, MPI_INT, from, 1, WORLD, IGNORE));
    CHECK_EQ(token, from);
    return survive();
}
