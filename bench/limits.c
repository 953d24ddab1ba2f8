/* `limits sm|tcp [KIND:BYTES]...`: what the machine allows for some of the benchmark's cases, with
 * no MPI. Two processes, each on a core of its own, do the least that the case needs. It prints what
 * `bench` does, and nothing for a case that it has no limit for. `limits distance` prints only the
 * nanoseconds that a cache line takes between those cores. The kind `blocks` is no case of the
 * benchmark's: it shows where the sweep's all-to-all outgrows a cache. */

#define _GNU_SOURCE
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "copy.h"
#include "machine.h"

enum { SAMPLES = 7, LINE = 64, PAGE = 4096, PIECE = 16 << 10, RING = 2 << 20 };
enum { WINDOW = 64, STRIDE = 4 };

/* How a long message's sender writes: to a ring of its own, or back where it has just read. */
typedef struct {
    Copy copy;
    long ring_bytes;
    int is_back;
} Way;

/* Each sample is of the best. */
static const Way WAYS[] = {
    {BY_STRING, RING, 0},     {BY_VECTORS, RING, 0},     {PAST_CACHES, RING, 0},
    {BY_STRING, RING, 1},     {BY_VECTORS, RING, 1},     {BY_LIBRARY, RING, 1},
    {BY_STRING, RING / 8, 0}, {BY_VECTORS, RING / 8, 0}, {BY_THIRDS, RING, 1},
    {BY_THIRDS, RING / 2, 0}, {BY_CLAIMED_THIRDS, RING, 1},
};
static const double BATCH_SECONDS = 0.015;

/* A window of words in each direction. */
typedef struct {
    _Alignas(128) atomic_long words[2][WINDOW];
} Stream;

static struct {
    Stream streams[2];
    Line distance[2], meeting[2], baton, batons[2], counter, written[2], read[2];
    double seconds;
    _Alignas(PAGE) char ring[2][RING + PAGE];
} *shared;

static int rank, is_strided, connection = -1;
static Way way;
/* How a short message is waited for. Each sample is of the best, too. */
static enum { READING, CLAIMING, CLAIMING_SLOWLY, CLAIMING_FIRST, LOOKS } look;
static char *data;

static void require(int holds, const char *what) {
    if (holds) return;
    perror(what);
    exit(1);
}

static void meet(void) {
    static long meetings;
    announce(&shared->meeting[rank], ++meetings);
    await(&shared->meeting[1 - rank], meetings);
}

/* A line that has been asked for as a writer would is ready for the reply. */
static void await_to_reply(Line *line, long least) {
#ifdef __x86_64__
    if (look == CLAIMING_FIRST) __asm__ volatile("prefetchw %0" : : "m"(*(char *)line));
    for (int looks = 0; look != READING && line->value < least && looks < 1 << 12; looks++) {
        if (look == CLAIMING_FIRST) _mm_pause();
        __asm__ volatile("prefetchw %0" : : "m"(*(char *)line));
        if (look == CLAIMING_SLOWLY) _mm_pause();
    }
#endif
    await(line, least);
}

/* One cache line goes back and forth. */
static void baton(long turns, size_t bytes) {
    static long turn;
    (void)bytes;
    for (long last = turn + turns; turn < last;) {
        if (++turn % 2 == rank) announce(&shared->baton, turn);
        else await_to_reply(&shared->baton, turn);
    }
}

/* Each tells the other something, in the line in which it has last heard, and waits to hear. */
static void exchange(long turns, size_t bytes) {
    static long turn;
    (void)bytes;
    for (long last = turn + turns; turn < last;) {
        int own = (++turn + rank) % 2;
        announce(&shared->batons[own], turn);
        await_to_reply(&shared->batons[1 - own], turn);
    }
}

static void fetch(long turns, size_t bytes) {
    (void)bytes;
    while (rank == 0 && turns-- > 0) atomic_fetch_add(&shared->counter.value, 1);
}

/* Between a piece and the part of the message that begins `at` bytes into it. */
static void move(char *piece, size_t at, size_t length, int is_sender) {
    double *packed = (double *)(void *)piece, *spread = (double *)(void *)(data + at * STRIDE);
    size_t count = length / sizeof *packed;
    if (is_strided && is_sender)
        for (size_t i = 0; i < count; i++) packed[i] = spread[i * STRIDE];
    else if (is_strided)
        for (size_t i = 0; i < count; i++) spread[i * STRIDE] = packed[i];
    else if (is_sender)
        copy(piece, data + at, length, way.copy);
    else
        copy_to_use(data + at, piece, length, way.copy);
}

/* Pieces of one message go through a ring, and both cores copy at once. */
static void through_ring(long turn, size_t bytes) {
    static long pieces[2], known_read;
    int sender = turn % 2;
    long each = bytes >= 4 * RING ? 4 * PIECE : bytes > 4 * PIECE ? PIECE : PIECE / 2;
    for (size_t at = 0; at < bytes; at += each) {
        size_t length = bytes - at < (size_t)each ? bytes - at : (size_t)each;
        long piece = pieces[sender]++;
        char *place = PAGE / 2 + (way.is_back ? shared->ring[0] + at % RING
                                              : shared->ring[sender] + piece * each % way.ring_bytes);
        if (rank == sender) {
            while (piece - known_read >= way.ring_bytes / each) known_read = shared->read[sender].value;
            move(place, at, length, 1);
            announce(&shared->written[sender], piece + 1);
        } else {
            await(&shared->written[sender], piece + 1);
            move(place, at, length, 0);
            announce(&shared->read[sender], piece + 1);
        }
    }
}

/* A message's two ends are stamped and checked, as the benchmark's are. */
static void copies(long turns, size_t bytes) {
    long *first = (long *)(void *)data;
    long *last = first + (bytes / sizeof *first - 1) * (is_strided ? STRIDE : 1);
    for (long turn = 0; turn < turns; turn++) {
        if (turn % 2 == rank) *first = *last = turn;
        through_ring(turn, bytes);
        require(*first == turn && *last == turn, "wrong stamp");
    }
}

/* What the caches alone make of an all-to-all: each copies its two blocks, and nothing is shared. */
static void blocks(long turns, size_t bytes) {
    for (long turn = 0; turn < turns; turn++) {
        for (size_t at = 0; at < 2 * bytes; at += PIECE)
            memcpy(data + 2 * bytes + at, data + at, 2 * bytes - at < PIECE ? 2 * bytes - at : PIECE);
        meet();
    }
}

typedef struct {
    Stream *stream;
    long turns, done;
} Streamer;

static void *run_stream(void *argument) {
    enum { PATIENCE = 1 << 13 };
    Streamer *streamer = argument;
    long turn = streamer->done;
    for (streamer->done += streamer->turns; turn++ < streamer->done;) {
        for (atomic_long *words = streamer->stream->words[turn % 2], *it = words; it < words + WINDOW; it++) {
            if (turn % 2 == rank) atomic_store_explicit(it, turn, memory_order_release);
            for (long spins = 0; atomic_load_explicit(it, memory_order_acquire) < turn; spins++)
                if (spins > PATIENCE) sched_yield();
        }
    }
    return NULL;
}

/* Windows of words go each way in turn, from one thread of each process or from two on its core. */
static void stream_from(int threads, long turns) {
    static Streamer streamers[2];
    pthread_t second;
    for (int i = 0; i < 2; i++) streamers[i] = (Streamer){&shared->streams[i], turns, streamers[i].done};
    require(threads == 1 || pthread_create(&second, NULL, run_stream, &streamers[1]) == 0, "a thread");
    run_stream(&streamers[0]);
    if (threads == 2) pthread_join(second, NULL);
}

static void stream(long turns, size_t bytes) {
    (void)bytes;
    stream_from(1, turns);
}

static void streams(long turns, size_t bytes) {
    (void)bytes;
    stream_from(2, turns);
}

static void polled_socket(long turns, size_t bytes) {
    for (long turn = 0; turn < turns; turn++) {
        for (size_t at = 0; at < bytes;) {
            ssize_t moved = turn % 2 == rank ? send(connection, data + at, bytes - at, 0)
                                             : recv(connection, data + at, bytes - at, MSG_DONTWAIT);
            require(moved != 0, "the connection");
            at += moved > 0 ? (size_t)moved : 0;
        }
    }
}

typedef void Run(long turns, size_t bytes);

static Run *limit_of(const char *kind, size_t bytes) {
    int is_short = bytes < LINE;
    if (strcmp(kind, "pingpong") == 0)
        return connection >= 0 ? polled_socket : is_short ? baton : copies;
    if (connection >= 0) return NULL;
    if (bytes == sizeof(long) && strcmp(kind, "stream") == 0) return stream;
    if (bytes == sizeof(long) && strcmp(kind, "streams") == 0) return streams;
    if (strcmp(kind, "strided") == 0 || strcmp(kind, "stream") == 0) return bytes >= PIECE ? copies : NULL;
    /* Between two ranks that take turns as the root, it is a ping-pong. */
    if (strcmp(kind, "bcast") == 0) return is_short ? NULL : copies;
    if (strcmp(kind, "blocks") == 0) return blocks;
    if (strcmp(kind, "fetch") == 0) return fetch;
    return is_short && (strcmp(kind, "barrier") == 0 || strstr(kind, "allreduce")) ? exchange : NULL;
}

static double best_seconds(Run *run, long turns, size_t bytes) {
    double best = 1e9;
    size_t tries = run == baton || run == exchange ? LOOKS : 1;
    for (size_t i = 0; i < (run == copies ? sizeof WAYS / sizeof *WAYS : tries); i++) {
        way = WAYS[i];
        look = i % LOOKS;
        meet();
        double began = now();
        run(turns, bytes);
        double seconds = now() - began;
        if (seconds < best) best = seconds;
    }
    return best;
}

static void run_case(const char *text) {
    char kind[16];
    size_t bytes;
    Run *run = sscanf(text, "%15[a-z]:%zu", kind, &bytes) == 2 ? limit_of(kind, bytes) : NULL;
    if (run == NULL) return;
    int messages = run == streams ? 2 * WINDOW : strcmp(kind, "stream") == 0 ? WINDOW : 1;
    bytes *= messages;
    is_strided = strcmp(kind, "strided") == 0;
    size_t room = (bytes * (is_strided ? STRIDE : run == blocks ? 4 : 1) / PAGE + 1) * PAGE;
    data = aligned_alloc(PAGE, room);
    require(data != NULL, "aligned_alloc");
    memset(data, 1, room);
    for (long turns = 2, taken = -1; taken < SAMPLES;) {
        meet();
        double before = line_nanoseconds(shared->distance, rank), best = best_seconds(run, turns, bytes);
        if (rank == 0) shared->seconds = best;
        meet();
        double seconds = shared->seconds, after = line_nanoseconds(shared->distance, rank);
        if (seconds < BATCH_SECONDS) turns *= 2;
        else if (taken++ >= 0 && rank == 0)
            printf("result %s %g %g %g\n", text, seconds / turns / messages * 1e6, before, after);
    }
    free(data);
}

static void connect_on_loopback(int ends[2]) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *name = (struct sockaddr *)&address;
    socklen_t length = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0), on = 1;
    require(bind(listener, name, length) == 0 && listen(listener, 1) == 0, "listen");
    ends[0] = socket(AF_INET, SOCK_STREAM, 0);
    require(getsockname(listener, name, &length) == 0 && connect(ends[0], name, length) == 0, "connect");
    ends[1] = accept(listener, NULL, NULL);
    for (int i = 0; i < 2; i++)
        require(setsockopt(ends[i], IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0, "TCP_NODELAY");
    close(listener);
}

int main(int argc, char **argv) {
    int ends[2] = {-1, -1}, status = 0;
    if (argc > 1 && strcmp(argv[1], "tcp") == 0) connect_on_loopback(ends);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(shared != MAP_FAILED, "mmap");
    pid_t child = fork();
    require(child >= 0, "fork");
    rank = child == 0;
    connection = ends[rank];
    require(take_core(0, rank), "it needs two cores");
    if (argc == 2 && strcmp(argv[1], "distance") == 0) {
        meet();
        double nanoseconds = line_nanoseconds(shared->distance, rank);
        if (rank == 0) printf("%g\n", nanoseconds);
    }
    for (int i = 2; i < argc; i++) run_case(argv[i]);
    if (rank == 0) waitpid(child, &status, 0);
    return status != 0;
}
