/* `crowd RANKS [KIND:BYTES]...`: as `limits`, for collectives among processes that share two cores.
 *
 * Half of them are bound to each core. Data is copied into shared memory and out again, and its
 * two ends are stamped and checked. Each sample is of the best way to copy. */

#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "copy.h"
#include "machine.h"

enum { SAMPLES = 7, PAGE = 4096, MOST_RANKS = 32, HALF = 4 << 20, PIECE = 1 << 20 };
static const double BATCH_SECONDS = 0.015;

static struct {
    Line distance[2];
    atomic_long meetings[MOST_RANKS];
    double seconds, values[2][MOST_RANKS];
    /* A phase writes one half, while what the last one wrote is read. */
    _Alignas(PAGE) char board[2][HALF + PAGE];
} *shared;

static int rank, size;
static long meetings;
static Copy way;
static char *data[2];

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "crowd: %s\n", what);
    exit(1);
}

static int core_of(int process) { return 2 * process / size; }

/* It gives up its core only to a process that has yet to come. */
static void meet(void) {
    enum { PATIENCE = 1 << 12 };
    shared->meetings[rank] = ++meetings;
    for (int spins = 0, absent = 1; absent; spins++) {
        int absent_here = 0;
        absent = 0;
        for (int peer = 0; peer < size; peer++) {
            int is_absent = shared->meetings[peer] < meetings;
            absent |= is_absent;
            absent_here |= is_absent && core_of(peer) == core_of(rank);
        }
        if (absent_here || (absent && spins > PATIENCE)) sched_yield();
    }
}

static char *half(long phase) { return shared->board[phase % 2] + PAGE / 2; }

static void read_board(char *to, const char *from, size_t length) {
    copy_to_use(to, from, length, way);
}

static void barrier(long turn, size_t bytes) {
    (void)turn, (void)bytes;
    meet();
}

static void allreduce(long turn, size_t bytes) {
    double *values = shared->values[meetings % 2], sum = 0;
    (void)bytes;
    values[rank] = (double)turn;
    meet();
    for (int peer = 0; peer < size; peer++) sum += values[peer];
    require(sum == (double)turn * size, "wrong sum");
}

static void stamp(char *message, size_t bytes, long value) {
    memcpy(message, &value, sizeof value);
    memcpy(message + bytes - sizeof value, &value, sizeof value);
}

static void check_stamp(const char *message, size_t bytes, long value) {
    require(memcmp(message, &value, sizeof value) == 0 &&
                memcmp(message + bytes - sizeof value, &value, sizeof value) == 0,
            "wrong stamp");
}

static void bcast(long turn, size_t bytes) {
    if (rank == turn % size) stamp(data[0], bytes, turn);
    for (size_t at = 0; at < bytes; at += PIECE) {
        size_t length = bytes - at < PIECE ? bytes - at : PIECE;
        char *place = half(meetings);
        if (rank == turn % size) copy(place, data[0] + at, length, way);
        meet();
        if (rank != turn % size) read_board(data[0] + at, place, length);
    }
    check_stamp(data[0], bytes, turn);
}

/* Two processes swap their places each time that a half comes round, to write where they have read. */
static void alltoall(long turn, size_t bytes) {
    char *from = data[turn % 2], *to = data[1 - turn % 2], *board = half(meetings);
    size_t row = bytes * size, own = meetings & 2 ? bytes : row, other = meetings & 2 ? row : bytes;
    for (int peer = 0; peer < size; peer++) {
        stamp(from + peer * bytes, bytes, turn * size + rank);
        if (peer == rank) read_board(to + peer * bytes, from + peer * bytes, bytes);
        else copy(board + rank * own + peer * other, from + peer * bytes, bytes, way);
    }
    meet();
    for (int peer = 0; peer < size; peer++)
        if (peer != rank) read_board(to + peer * bytes, board + peer * own + rank * other, bytes);
    for (int peer = 0; peer < size; peer++) check_stamp(to + peer * bytes, bytes, turn * size + peer);
}

typedef void Turn(long turn, size_t bytes);

static Turn *limit_of(const char *kind, size_t bytes) {
    /* With a core each, the others have closer limits in `limits`. */
    if (size == 2 && strcmp(kind, "alltoall") != 0) return NULL;
    if (strcmp(kind, "barrier") == 0) return barrier;
    if (strcmp(kind, "allreduce") == 0) return bytes == sizeof(double) ? allreduce : NULL;
    if (strcmp(kind, "bcast") == 0) return bcast;
    return strcmp(kind, "alltoall") == 0 && bytes * size * size <= HALF ? alltoall : NULL;
}

static double distance(void) {
    meet();
    return rank % (size / 2) == 0 ? line_nanoseconds(shared->distance, core_of(rank)) : 0;
}

static double best_seconds(Turn *run, long turns, size_t bytes) {
    double best = 1e9;
    for (way = BY_LIBRARY; way <= (bytes < PAGE ? BY_LIBRARY : PAST_CACHES); way++) {
        meet();
        double began = now();
        for (long turn = 0; turn < turns; turn++) run(turn, bytes);
        meet();
        double seconds = now() - began;
        if (seconds < best) best = seconds;
    }
    return best;
}

static void run_case(const char *text) {
    char kind[16];
    size_t bytes;
    Turn *run = sscanf(text, "%15[a-z]:%zu", kind, &bytes) == 2 ? limit_of(kind, bytes) : NULL;
    if (run == NULL) return;
    size_t room = (bytes * (run == alltoall ? size : 1) / PAGE + 1) * PAGE;
    for (int i = 0; i < 2; i++) {
        data[i] = aligned_alloc(PAGE, room);
        require(data[i] != NULL, "out of memory");
        memset(data[i], 1, room);
    }
    for (long turns = 2, taken = -1; taken < SAMPLES;) {
        double before = distance(), best = best_seconds(run, turns, bytes);
        if (rank == 0) shared->seconds = best;
        double after = distance(), seconds = shared->seconds;
        if (seconds < BATCH_SECONDS) turns *= 2;
        else if (taken++ >= 0 && rank == 0)
            printf("result %s %g %g %g\n", text, seconds / turns * 1e6, before, after);
    }
    free(data[0]);
    free(data[1]);
}

int main(int argc, char **argv) {
    int failures = 0, status;
    size = argc > 1 ? atoi(argv[1]) : 0;
    require(size >= 2 && size <= MOST_RANKS && size % 2 == 0, "give an even number of ranks, to 32");
    require(allowed_cores(0) >= 2, "it needs two cores");
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED, "cannot map shared memory");
    for (int next = 1; next < size && rank == 0; next++) {
        pid_t child = fork();
        require(child >= 0, "cannot fork");
        if (child == 0) rank = next;
    }
    require(take_core(0, core_of(rank)), "cannot bind a process");
    for (int i = 2; i < argc; i++) run_case(argv[i]);
    while (wait(&status) > 0) failures += status != 0;
    return failures != 0;
}
