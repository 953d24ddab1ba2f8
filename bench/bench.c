/* `bench single|multiple [KIND:BYTES]...`: times MPI operations, the same way on any MPI.
 *
 * Rank 0 prints several samples of each case in microseconds, and at the end its peak memory. On
 * one host a sample also has the nanoseconds that a cache line took between two cores, just before
 * and just after: a hypervisor may move the cores nearer or further at any time.
 *
 * What is sent has always just been written or received, as in a real program; a buffer that is
 * never touched flatters single-copy schemes. The two ends of every message carry a stamp that is
 * checked on arrival, and whole buffers are checked after each batch, outside the timing. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "machine.h"

#define WORLD MPI_COMM_WORLD

enum { SAMPLES = 7, WINDOW = 64, TAGS = 4096, STRIDE = 4 };
/* A batch grows until it takes this long, and a slow case gets fewer samples. */
static const double BATCH_SECONDS = 0.015, CASE_SECONDS = 0.6, COMPUTE_SECONDS = 0.03;

static int rank, size;
static const char *current = "start-up";
/* Differs from batch to batch, so that stale data is wrong data. */
static double seed;

/* Two buffers, each of some messages of `count` doubles. */
typedef struct {
    int count;
    double *a, *b;
} Data;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "bench: rank %d: %s: %s\n", rank, current, what);
    MPI_Abort(WORLD, 1);
    exit(1);
}

static double start(void) {
    MPI_Barrier(WORLD);
    return now();
}

/* Two cache lines that the two ranks share, or NULL. */
static Line *lines;
/* Whether there are more ranks than two, and their launcher has two cores. */
static int is_on_two_cores;

static void share_lines(void) {
    char name[32];
    static char hosts[2][MPI_MAX_PROCESSOR_NAME];
    int length;
    MPI_Get_processor_name(hosts[rank], &length);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_CHAR, hosts, sizeof *hosts, MPI_CHAR, WORLD);
    if (strcmp(hosts[0], hosts[1]) != 0) return;
    snprintf(name, sizeof name, "/bench-%ld", (long)getpid());
    MPI_Bcast(name, sizeof name, MPI_CHAR, 0, WORLD);
    int file = shm_open(name, O_RDWR | O_CREAT, 0600);
    require(file >= 0 && ftruncate(file, 2 * sizeof *lines) == 0, "cannot make shared memory");
    lines = mmap(NULL, 2 * sizeof *lines, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(lines != MAP_FAILED, "cannot map shared memory");
    close(file);
    MPI_Barrier(WORLD);
    if (rank == 0) shm_unlink(name);
}

static Line own_lines[2];

static void *time_lines(void *core) {
    static double nanoseconds[2];
    int side = core != NULL;
    require(take_core(getppid(), side), "cannot bind a thread");
    nanoseconds[side] = line_nanoseconds(own_lines, side);
    return &nanoseconds[side];
}

/* Where ranks share two cores, two threads of rank 0 measure while all ranks sleep. */
static double distance_by_threads(void) {
    pthread_t threads[2];
    void *result = &(double){0};
    MPI_Barrier(WORLD);
    memset(own_lines, 0, sizeof own_lines);
    for (int i = 0; rank == 0 && i < 2; i++)
        require(pthread_create(&threads[i], NULL, time_lines, i ? own_lines : NULL) == 0,
                "cannot start a thread");
    /* It would otherwise wake on whichever core is idle, and leave the load uneven. */
    cpu_set_t allowed, here = {0};
    CPU_SET(sched_getcpu(), &here);
    require(sched_getaffinity(0, sizeof allowed, &allowed) == 0, "cannot read the binding");
    sched_setaffinity(0, sizeof here, &here);
    if (rank != 0) nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    for (int i = 0; rank == 0 && i < 2; i++) pthread_join(threads[i], &result);
    sched_setaffinity(0, sizeof allowed, &allowed);
    return *(double *)result;
}

static double distance(void) {
    if (is_on_two_cores) return distance_by_threads();
    if (lines == NULL) return 0;
    MPI_Barrier(WORLD);
    return line_nanoseconds(lines, rank);
}

static void fill(double *message, int count, int stride, double base) {
    for (int i = 0; i < count; i++) message[i * stride] = base + i;
}

/* Checks all but the stamps against `fill`, as scaled by a reduction. */
static void check_body(const double *message, int count, int stride, double base, double scale) {
    for (int i = 1; i < count - 1; i++)
        require(message[i * stride] == (base + i) * scale, "wrong data");
}

static void stamp(double *message, int last, double value) { message[0] = message[last] = value; }

static void check_stamp(const double *message, int last, double value) {
    require(message[0] == value && message[last] == value, "wrong stamp");
}

/* Each kind runs an even number of `turns`, and returns the seconds that they took. */

static double bounce(Data data, long turns, int stride, int elements, MPI_Datatype type) {
    int last = (data.count - 1) * stride;
    fill(data.a, data.count, stride, rank == 0 ? seed : -seed);
    double began = start();
    for (long turn = 0; turn < turns; turn++) {
        if (turn % 2 == rank) {
            stamp(data.a, last, turn);
            MPI_Send(data.a, elements, type, 1 - rank, 0, WORLD);
        } else {
            MPI_Recv(data.a, elements, type, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
            check_stamp(data.a, last, turn);
        }
    }
    double seconds = now() - began;
    check_body(data.a, data.count, stride, seed, 1);
    return seconds;
}

static double pingpong(Data data, long turns) {
    return bounce(data, turns, 1, data.count, MPI_DOUBLE);
}

static double strided(Data data, long turns) {
    MPI_Datatype type;
    MPI_Type_vector(data.count, 1, STRIDE, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    double seconds = bounce(data, turns, STRIDE, 1, type);
    MPI_Type_free(&type);
    return seconds;
}

typedef struct {
    double *messages;
    int count;
    long turns;
    MPI_Comm comm;
} Stream;

/* A window of messages goes one way, and comes back from the buffers that it arrived in. */
static void *run_stream(void *argument) {
    const Stream *stream = argument;
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];
    int count = stream->count;
    for (long turn = 0; turn < stream->turns; turn++) {
        for (int i = 0; i < WINDOW; i++) {
            double *message = stream->messages + i * count;
            if (turn % 2 == rank) {
                stamp(message, count - 1, turn * WINDOW + i);
                MPI_Isend(message, count, MPI_DOUBLE, 1 - rank, 0, stream->comm, &requests[i]);
            } else {
                MPI_Irecv(message, count, MPI_DOUBLE, 1 - rank, 0, stream->comm, &requests[i]);
            }
        }
        MPI_Waitall(WINDOW, requests, statuses);
        for (int i = 0; i < WINDOW; i++)
            check_stamp(stream->messages + i * count, count - 1, turn * WINDOW + i);
    }
    return NULL;
}

static double stream(Data data, long turns) {
    int count = data.count;
    fill(data.a, WINDOW * count, 1, rank == 0 ? seed : -seed);
    double began = start();
    run_stream(&(Stream){data.a, count, turns, WORLD});
    double seconds = now() - began;
    for (int i = 0; i < WINDOW; i++) check_body(data.a + i * count, count, 1, seed + i * count, 1);
    return seconds;
}

/* Two threads of each rank have a stream each, on a communicator of its own. */
static double streams(Data data, long turns) {
    Stream second = {data.b, data.count, turns, MPI_COMM_NULL};
    pthread_t thread;
    MPI_Comm_dup(WORLD, &second.comm);
    double began = start();
    require(pthread_create(&thread, NULL, run_stream, &second) == 0, "cannot start a thread");
    run_stream(&(Stream){data.a, data.count, turns, WORLD});
    pthread_join(thread, NULL);
    double seconds = now() - began;
    MPI_Comm_free(&second.comm);
    return seconds;
}

typedef enum { SENDING, CALLING, RECEIVING, REDUCING, BURSTING, ENDING_A_STREAM } Background;

/* Rank 0 begins something and computes with no call to MPI. Rank 1 times its own part in that, which
 * is all of the computing unless the MPI goes on in the background, or does it all in the first
 * call. To tell those apart, CALLING is a send of which rank 0 times its calls. */
static double overlap(Data data, long turns, Background what) {
    enum { STREAM_TURNS = 256 };
    double seconds = 0;
    int is_burst = what == BURSTING || what == ENDING_A_STREAM;
    for (long turn = 0; turn < turns; turn++) {
        if (what == ENDING_A_STREAM) run_stream(&(Stream){data.b, data.count, STREAM_TURNS, WORLD});
        MPI_Request request = MPI_REQUEST_NULL;
        int count = data.count, sender = what == RECEIVING, ranks = what == REDUCING ? 2 : 1;
        fill(data.a, count, 1, seed + turn);
        double began = start();
        for (int i = 0; i < (is_burst ? WINDOW : 1); i++) {
            MPI_Wait(&request, MPI_STATUS_IGNORE);
            if (what == REDUCING)
                MPI_Iallreduce(data.a, data.b, count, MPI_DOUBLE, MPI_SUM, WORLD, &request);
            else if (rank != sender)
                MPI_Irecv(data.b, count, MPI_DOUBLE, sender, 0, WORLD, &request);
            else if (is_burst)
                MPI_Send(data.a, count, MPI_DOUBLE, 1, 0, WORLD);
            else
                MPI_Isend(data.a, count, MPI_DOUBLE, 1 - rank, 0, WORLD, &request);
        }
        double returned = now();
        while (rank == 0 && now() - began < COMPUTE_SECONDS) continue;
        double computed = now() - returned;
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        if (rank == (what == CALLING ? 0 : 1)) seconds += now() - began - computed;
        if (rank != sender || ranks == 2) {
            require(data.b[0] == ranks * (seed + turn), "wrong data");
            check_body(data.b, count, 1, seed + turn, ranks);
        }
    }
    return seconds;
}

static double bgsend(Data data, long turns) { return overlap(data, turns, SENDING); }

static double bgcalls(Data data, long turns) { return overlap(data, turns, CALLING); }

static double bgreceive(Data data, long turns) { return overlap(data, turns, RECEIVING); }

static double bgreduce(Data data, long turns) { return overlap(data, turns, REDUCING); }

static double bgburst(Data data, long turns) { return overlap(data, turns, BURSTING); }

static double bglast(Data data, long turns) { return overlap(data, turns, ENDING_A_STREAM); }

/* Rank 1 posts many tags, and rank 0 sends them in the opposite order. */
static double tags(Data data, long turns) {
    static MPI_Request requests[TAGS];
    static MPI_Status statuses[TAGS];
    double began = start();
    for (long turn = 0; turn < turns; turn++) {
        if (rank == 0) {
            fill(data.a, TAGS, 1, seed + turn);
            MPI_Barrier(WORLD);
            for (int tag = TAGS - 1; tag >= 0; tag--)
                MPI_Send(&data.a[tag], 1, MPI_DOUBLE, 1, tag, WORLD);
        } else {
            for (int tag = 0; tag < TAGS; tag++)
                MPI_Irecv(&data.a[tag], 1, MPI_DOUBLE, 0, tag, WORLD, &requests[tag]);
            MPI_Barrier(WORLD);
            MPI_Waitall(TAGS, requests, statuses);
            for (int tag = 0; tag < TAGS; tag++)
                require(data.a[tag] == seed + turn + tag, "wrong data");
        }
    }
    return now() - began;
}

static double barrier(Data data, long turns) {
    (void)data;
    double began = start();
    for (long turn = 0; turn < turns; turn++) MPI_Barrier(WORLD);
    return now() - began;
}

/* Each sum is the next input. It grows by the number of ranks, which is exact for a power of two,
 * and starts afresh before it can overflow. */
static double sums(Data data, long turns, int is_blocking) {
    require((size & (size - 1)) == 0, "the number of ranks must be a power of two");
    double scale = 1, ranks_sum = size * (size - 1) / 2;
    fill(data.a, data.count, 1, seed);
    double began = start();
    for (long turn = 0; turn < turns; turn++) {
        if (scale > 1e290) {
            fill(data.a, data.count, 1, seed);
            scale = 1;
        }
        stamp(data.a, data.count - 1, turn + rank);
        if (is_blocking) {
            MPI_Allreduce(data.a, data.b, data.count, MPI_DOUBLE, MPI_SUM, WORLD);
        } else {
            MPI_Request request;
            MPI_Iallreduce(data.a, data.b, data.count, MPI_DOUBLE, MPI_SUM, WORLD, &request);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
        check_stamp(data.b, data.count - 1, (double)turn * size + ranks_sum);
        data = (Data){data.count, data.b, data.a};
        scale *= size;
    }
    double seconds = now() - began;
    check_body(data.a, data.count, 1, seed, scale);
    return seconds;
}

static double allreduce(Data data, long turns) { return sums(data, turns, 1); }

static double iallreduce(Data data, long turns) { return sums(data, turns, 0); }

static double bcast(Data data, long turns) {
    fill(data.a, data.count, 1, rank == 0 ? seed : -seed);
    double began = start();
    for (long turn = 0; turn < turns; turn++) {
        int root = (int)(turn % size);
        if (rank == root) stamp(data.a, data.count - 1, turn);
        MPI_Bcast(data.a, data.count, MPI_DOUBLE, root, WORLD);
        check_stamp(data.a, data.count - 1, turn);
    }
    double seconds = now() - began;
    check_body(data.a, data.count, 1, seed, 1);
    return seconds;
}

/* Every second turn brings the blocks home. */
static double alltoall(Data data, long turns) {
    int count = data.count;
    for (int peer = 0; peer < size; peer++)
        fill(data.a + peer * count, count, 1, seed + rank * size + peer);
    double began = start();
    for (long turn = 0; turn < turns; turn++) {
        for (int peer = 0; peer < size; peer++)
            stamp(data.a + peer * count, count - 1, turn * size + rank);
        MPI_Alltoall(data.a, count, MPI_DOUBLE, data.b, count, MPI_DOUBLE, WORLD);
        for (int peer = 0; peer < size; peer++)
            check_stamp(data.b + peer * count, count - 1, turn * size + peer);
        data = (Data){count, data.b, data.a};
    }
    double seconds = now() - began;
    for (int peer = 0; peer < size; peer++) {
        check_body(data.a + peer * count, count, 1, seed + rank * size + peer, 1);
        check_body(data.b + peer * count, count, 1, seed + peer * size + rank, 1);
    }
    return seconds;
}

static double duplicate(Data data, long turns) {
    (void)data;
    double began = start();
    for (long turn = 0; turn < turns; turn++) {
        MPI_Comm copy;
        MPI_Comm_dup(WORLD, &copy);
        MPI_Comm_free(&copy);
    }
    return now() - began;
}

/* Rank 0 counts in rank 1's window. */
static double fetch(Data data, long turns) {
    (void)data;
    long *counter, one = 1, before;
    MPI_Win window;
    MPI_Win_allocate(sizeof one, sizeof one, MPI_INFO_NULL, WORLD, &counter, &window);
    *counter = 0;
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, window);
    double began = start();
    for (long turn = 0; rank == 0 && turn < turns; turn++) {
        MPI_Fetch_and_op(&one, &before, MPI_LONG, 1, 0, MPI_SUM, window);
        MPI_Win_flush(1, window);
        require(before == turn, "wrong count");
    }
    double seconds = now() - began;
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    return seconds;
}

typedef struct {
    const char *name;
    double (*run)(Data, long turns);
    /* How many messages a buffer holds; 0 means one for each rank. */
    int messages;
    /* How many timed operations a turn has. */
    int operations;
    int needs_two_ranks;
} Kind;

static const Kind KINDS[] = {
    {"pingpong", pingpong, 1, 1, 1},
    {"strided", strided, STRIDE, 1, 1},
    {"stream", stream, WINDOW, WINDOW, 1},
    {"streams", streams, WINDOW, 2 * WINDOW, 1},
    {"bgsend", bgsend, 1, 1, 1},
    {"bgcalls", bgcalls, 1, 1, 1},
    {"bgreceive", bgreceive, 1, 1, 1},
    {"bgreduce", bgreduce, 1, 1, 1},
    {"bgburst", bgburst, 1, 1, 1},
    {"bglast", bglast, WINDOW, 1, 1},
    {"tags", tags, TAGS, TAGS, 1},
    {"barrier", barrier, 1, 1, 0},
    {"allreduce", allreduce, 1, 1, 0},
    {"iallreduce", iallreduce, 1, 1, 0},
    {"bcast", bcast, 1, 1, 0},
    {"alltoall", alltoall, 0, 1, 0},
    {"dup", duplicate, 1, 1, 0},
    {"fetch", fetch, 1, 1, 1},
};

typedef struct {
    double seconds, distance_before, distance_after;
} Sample;

/* Returns how many samples it took. All ranks decide alike, by the times of the slowest. */
static int measure(const Kind *kind, Data data, Sample samples[SAMPLES]) {
    double case_began = now();
    int taken = 0, is_warm = 0;
    for (long turns = 2; taken < SAMPLES; is_warm = 1) {
        seed += 1e7;
        double slowest[2], before = distance();
        slowest[0] = kind->run(data, turns);
        slowest[1] = now() - case_began;
        double after = distance();
        MPI_Allreduce(MPI_IN_PLACE, slowest, 2, MPI_DOUBLE, MPI_MAX, WORLD);
        if (slowest[0] < BATCH_SECONDS && strncmp(kind->name, "bg", 2) != 0) {
            /* Any batch of this size that took longer was disturbed. */
            turns *= slowest[0] < BATCH_SECONDS / 8 ? 8 : 2;
            taken = 0;
        } else if (is_warm) {
            samples[taken++] = (Sample){slowest[0] / turns / kind->operations, before, after};
            if (slowest[1] > CASE_SECONDS) break;
        }
    }
    return taken;
}

static double *allocate(size_t doubles) {
    enum { PAGE = 4096 };
    size_t bytes = (doubles * sizeof(double) + PAGE - 1) / PAGE * PAGE;
    double *memory = aligned_alloc(PAGE, bytes);
    require(memory != NULL, "out of memory");
    return memset(memory, 0, bytes);
}

static void run_case(const char *text) {
    char name[16];
    int bytes = 0;
    current = text;
    require(sscanf(text, "%15[a-z]:%d", name, &bytes) == 2 && bytes >= 0 && bytes <= 1 << 24,
            "give KIND:BYTES, with at most 16 MiB");
    const Kind *kind = KINDS, *end = KINDS + sizeof KINDS / sizeof *KINDS;
    while (kind < end && strcmp(kind->name, name) != 0) kind++;
    require(kind < end, "no such kind");
    require(size == 2 || !kind->needs_two_ranks, "it needs two ranks");

    int count = bytes < 8 ? 1 : bytes / 8;
    size_t doubles = (size_t)count * (kind->messages ? kind->messages : size);
    Data data = {count, allocate(doubles), allocate(doubles)};
    Sample samples[SAMPLES];
    int taken = measure(kind, data, samples);
    for (const Sample *each = samples; rank == 0 && each < samples + taken; each++)
        printf("result %s %g %g %g\n", text, each->seconds * 1e6, each->distance_before,
               each->distance_after);
    fflush(stdout);
    free(data.a);
    free(data.b);
}

/* `getrusage` would count what the launcher had before it ran this program. */
static void print_peak_memory(void) {
    char line[256];
    double kibibytes;
    FILE *status = fopen("/proc/self/status", "r");
    if (status == NULL) return;
    while (fgets(line, sizeof line, status))
        if (sscanf(line, "VmHWM: %lf", &kibibytes) == 1)
            printf("result memory %g\n", kibibytes / 1024);
    fclose(status);
}

int main(int argc, char **argv) {
    int is_multiple = argc > 1 && strcmp(argv[1], "multiple") == 0;
    int wanted = is_multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, provided;
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    require(provided >= wanted, "MPI_THREAD_MULTIPLE is not provided");
    MPI_Barrier(WORLD);
    if (size == 2 && argc > 2) share_lines();
    if (size > 2 && argc > 2) {
        is_on_two_cores = allowed_cores(getppid()) == 2;
        MPI_Allreduce(MPI_IN_PLACE, &is_on_two_cores, 1, MPI_INT, MPI_LAND, WORLD);
    }
    for (int i = 2; i < argc; i++) run_case(argv[i]);
    MPI_Finalize();
    if (rank == 0) print_peak_memory();
    return 0;
}
