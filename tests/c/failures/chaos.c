/* `chaos SEED ROUNDS HANDLER`: rounds of traffic that checks itself, for `xtask/chaos.sh` to
 * disturb. With the handler `return` the ranks agree on each round, and shrink after a bad one.
 * What they conclude goes to the file `events`, which no fault of the network can keep it from. */
#include "failure.h"

#include <fcntl.h>

static unsigned seed;
static int returns_errors;
static MPI_Comm comm;
static int me, members;

static void record(const char *format, ...) {
    char line[100];
    va_list values;
    va_start(values, format);
    int length = snprintf(line, sizeof line, "%d ", rank);
    length += vsnprintf(line + length, sizeof line - length, format, values);
    va_end(values);
    line[length++] = '\n';
    int events = open("events", O_WRONLY | O_APPEND);
    CHECK(events >= 0 && write(events, line, length) == length);
    close(events);
}

/* A fault that is meant for this moment waits at a pipe of that name. */
static void cue(const char *moment) {
    char path[60];
    snprintf(path, sizeof path, "cue.%d.%s", rank, moment);
    int pipe = open(path, O_WRONLY | O_NONBLOCK);
    if (pipe >= 0) {
        dprintf(pipe, "%d\n", (int)getpid());
        close(pipe);
    }
}

/* Every rank draws the same numbers, as long as it draws as many. */
static int draw(int below) {
    return rand_r(&seed) % below;
}

/* One rank keeps the others waiting in whatever comes next. */
static void dawdle(int most_microseconds) {
    int slow = draw(size), microseconds = draw(most_microseconds);
    if (rank == slow)
        nap(microseconds);
}

static int shift(int round, int bytes, int pick) {
    int from = (me + members - pick) % members;
    unsigned char *out = pattern(round + me, bytes), *in = blank(bytes);
    int code = MPI_Sendrecv(out, bytes, MPI_BYTE, (me + pick) % members, round, in, bytes, MPI_BYTE,
                            from, round, comm, IGNORE);
    if (code == MPI_SUCCESS)
        CHECK_PATTERN(in, round + from, bytes);
    free(out);
    free(in);
    return code;
}

static int gather_by_wildcard(int round, int bytes, int root) {
    unsigned char *data = pattern(round + me, bytes);
    int code = me == root ? MPI_SUCCESS : MPI_Ssend(data, bytes, MPI_BYTE, root, round, comm);
    for (int i = 1; me == root && i < members && code == MPI_SUCCESS; i++) {
        MPI_Status status;
        code = MPI_Recv(data, bytes, MPI_BYTE, MPI_ANY_SOURCE, round, comm, &status);
        if (code == MPI_SUCCESS)
            CHECK_PATTERN(data, round + status.MPI_SOURCE, bytes);
    }
    free(data);
    return code;
}

static int broadcast(int round, int bytes, int root) {
    unsigned char *data = me == root ? pattern(round, bytes) : blank(bytes);
    int code = MPI_Bcast(data, bytes, MPI_BYTE, root, comm);
    if (code == MPI_SUCCESS)
        CHECK_PATTERN(data, round, bytes);
    free(data);
    return code;
}

static int sum(int round, int bytes, int pick) {
    int count = bytes / 4 + 1, *values = blank(count * sizeof(int));
    MPI_Request request;
    for (int i = 0; i < count; i++)
        values[i] = round + i + me;
    int code = pick % 2
                   ? MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm)
                   : MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT, MPI_SUM, comm, &request);
    if (pick % 2 == 0 && code == MPI_SUCCESS)
        code = MPI_Wait(&request, IGNORE);
    for (int i = 0; code == MPI_SUCCESS && i < count; i++)
        CHECK_EQ(values[i], members * (round + i) + members * (members - 1) / 2);
    free(values);
    return code;
}

static int transpose(int round, int bytes, int pick) {
    int each = bytes / members + pick;
    unsigned char *out = pattern(round + me, each * members), *in = blank(each * members);
    int code = MPI_Alltoall(out, each, MPI_BYTE, in, each, MPI_BYTE, comm);
    for (int i = 0; code == MPI_SUCCESS && i < each * members; i++)
        CHECK_EQ(in[i], pattern_byte(round + i / each, me * each + i % each));
    free(out);
    free(in);
    return code;
}

/* Only with fatal errors: revoking a communicator would free no rank that waits on its window. */
static int put(int round, int bytes, int pick) {
    unsigned char *out = pattern(round + me, bytes), *own;
    MPI_Win win;
    MPI_Win_allocate(bytes + GUARD_BYTES, 1, MPI_INFO_NULL, comm, &own, &win);
    memset(own, BLANK, bytes + GUARD_BYTES);
    MPI_Win_fence(0, win);
    MPI_Put(out, bytes, MPI_BYTE, (me + pick) % members, 0, bytes, MPI_BYTE, win);
    MPI_Win_fence(0, win);
    CHECK_PATTERN(own, round + (me + members - pick) % members, bytes);
    free(out);
    return MPI_Win_free(&win);
}

static int traffic(int round) {
    static int (*const KINDS[])(int, int, int) = {shift, gather_by_wildcard, broadcast,
                                                  sum,   transpose,          put};
    static const int SIZES[] = {1, 8, 200, 5000, 70000, 400000};
    int kind = draw(LENGTH(KINDS) - returns_errors), bytes = SIZES[draw(LENGTH(SIZES))];
    STEP("round %d, kind %d, %d bytes", round, kind, bytes);
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &members);
    int pick = draw(members);
    dawdle(10000);
    return KINDS[kind](round, bytes, pick);
}

/* Whether this rank is still part of the job. `history` sums up all that was agreed. */
static int settle(int code, unsigned *history) {
    int is_good = code == MPI_SUCCESS;
    if (!is_good) {
        CHECK(class_of(code) == FAILED || class_of(code) == MPIX_ERR_REVOKED);
        MPIX_Comm_revoke(comm);
    }
    int verdict = class_of(MPIX_Comm_agree(comm, &is_good));
    CHECK(verdict == MPI_SUCCESS || verdict == FAILED);
    if (verdict == FAILED || !is_good) {
        MPI_Comm shrunk;
        if ((code = MPIX_Comm_shrink(comm, &shrunk)) != MPI_SUCCESS) {
            FAILS(code, FAILED);
            return 0;
        }
        WORKS(MPI_Comm_free(&comm));
        comm = shrunk;
    }
    *history = *history * 31 + (unsigned)(mask_of(comm) * 4 + is_good * 2 + (verdict == FAILED));
    return 1;
}

int main(int argc, char **argv) {
    const char *given_rank = getenv("PMI_RANK"), *given_size = getenv("PMI_SIZE");
    CHECK(argc == 4 && given_rank && given_size);
    rank = atoi(given_rank);
    size = atoi(given_size);
    seed = (unsigned)strtoul(argv[1], NULL, 10);
    returns_errors = strcmp(argv[3], "return") == 0;

    cue("init");
    dawdle(30000);
    returns_errors ? start_returning_errors() : start();
    record("began");
    WORKS(MPI_Comm_dup(WORLD, &comm));
    unsigned history = 0;
    int belongs = 1;
    for (int round = 0; belongs && round < atoi(argv[2]); round++) {
        char moment[12];
        snprintf(moment, sizeof moment, "%d", round);
        cue(moment);
        int code = traffic(round);
        belongs = !returns_errors || settle(code, &history);
    }
    if (belongs)
        record("concluded %d %u", mask_of(comm), history);

    cue("finalize");
    dawdle(30000);
    WORKS(MPI_Finalize());
    record("finalized");
    return 0;
}
