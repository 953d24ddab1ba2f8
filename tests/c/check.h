/* What the job tests share. Include it first.
 *
 * A program is a list of cases, which every rank runs in step. The first mismatch ends the job
 * with a message; otherwise rank 0 prints "passed". Set CASE=name to run one case alone.
 * Only standard MPI is used, so that any other MPI can check the tests themselves. */
#ifndef CHECK_H
#define CHECK_H

#define _XOPEN_SOURCE 700

#include <mpi.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* This rank, the number of ranks, and its neighbours in a ring. Alone, it is its own neighbour. */
static int rank, size, left, right;

/* What the current thread is doing, for the message of a failure. */
static const char *current_case = "main";
static _Thread_local char current_step[200];

#define STEP(...) snprintf(current_step, sizeof current_step, __VA_ARGS__)

static inline _Noreturn void fail(const char *file, int line, const char *format, ...) {
    char message[MPI_MAX_ERROR_STRING + 300];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    fprintf(stderr, "%s:%d: rank %d of %d, %s(%s): %s\n", file, line, rank, size, current_case,
            current_step, message);
    _exit(1);
}

static inline void check_equal(const char *file, int line, const char *what, long long got,
                               long long expected) {
    if (got != expected)
        fail(file, line, "%s is %lld, not %lld", what, got, expected);
}

#define FAIL(...) fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define CHECK_EQ(got, expected) check_equal(__FILE__, __LINE__, #got, (got), (expected))

#define CHECK_STATUS(status, source, tag, type, count)                                             \
    do {                                                                                           \
        CHECK_EQ((status).MPI_SOURCE, source);                                                     \
        CHECK_EQ((status).MPI_TAG, tag);                                                           \
        CHECK_EQ(count_of(&(status), type), count);                                                \
    } while (0)

static inline int count_of(const MPI_Status *status, MPI_Datatype type) {
    int count = -1;
    MPI_Get_count(status, type, &count);
    return count;
}

static inline int class_of(int code) {
    int error_class = -1;
    MPI_Error_class(code, &error_class);
    return error_class;
}

/* Memory that nothing has been received into is full of this byte. */
enum { BLANK = 0xee, GUARD_BYTES = 16 };
#define BLANK_INT ((int)0xeeeeeeee)

/* Blank memory, with a blank guard after it. */
static inline void *blank(size_t bytes) {
    void *memory = malloc(bytes + GUARD_BYTES);
    if (!memory) {
        perror("malloc");
        abort();
    }
    return memset(memory, BLANK, bytes + GUARD_BYTES);
}

/* Bytes that differ with the seed and do not repeat at any power of two. */
static inline unsigned char pattern_byte(int seed, size_t index) {
    return (unsigned char)((((uint32_t)index + (uint32_t)seed * 40503u) * 2654435761u) >> 24);
}

static inline unsigned char *pattern(int seed, size_t bytes) {
    unsigned char *memory = blank(bytes);
    for (size_t i = 0; i < bytes; i++)
        memory[i] = pattern_byte(seed, i);
    return memory;
}

/* Checks that memory from `blank` holds a pattern, and nothing after it. */
#define CHECK_PATTERN(memory, seed, bytes) check_pattern(__FILE__, __LINE__, memory, seed, bytes)

static inline void check_pattern(const char *file, int line, const unsigned char *memory, int seed,
                                 size_t bytes) {
    for (size_t i = 0; i < bytes + GUARD_BYTES; i++) {
        int expected = i < bytes ? pattern_byte(seed, i) : BLANK;
        if (memory[i] != expected)
            fail(file, line, "byte %zu of %zu is %d, not %d", i, bytes, memory[i], expected);
    }
}

/* Passes a message to the right and checks the one from the left. */
static inline void pass_around(MPI_Comm comm, int tag, int bytes) {
    int me, ranks;
    MPI_Comm_rank(comm, &me);
    MPI_Comm_size(comm, &ranks);
    int from = (me + ranks - 1) % ranks;
    unsigned char *out = pattern(me + tag, bytes), *in = blank(bytes);
    MPI_Status status;
    MPI_Sendrecv(out, bytes, MPI_BYTE, (me + 1) % ranks, tag, in, bytes, MPI_BYTE, from, tag, comm,
                 &status);
    CHECK_STATUS(status, from, tag, MPI_BYTE, bytes);
    CHECK_PATTERN(in, from + tag, bytes);
    free(out);
    free(in);
}

/* Waits, with no MPI call, for another process to create a file. */
static inline void await_file(const char *path) {
    const struct timespec millisecond = {0, 1000000};
    for (int waited = 0; access(path, F_OK) != 0; waited++) {
        if (waited == 20000)
            FAIL("%s has not appeared", path);
        nanosleep(&millisecond, NULL);
    }
}

static inline void create_file(const char *path) {
    FILE *file = fopen(path, "w");
    if (!file || fclose(file) != 0)
        FAIL("cannot create %s", path);
}

static inline void find_place(void) {
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
}

static inline void start(void) {
    MPI_Init(NULL, NULL);
    find_place();
}

#define RUN(test) run(#test, test)

static inline void run(const char *name, void (*test)(void)) {
    const char *only = getenv("CASE");
    if (only && strcmp(only, name) != 0)
        return;
    current_case = name;
    current_step[0] = '\0';
    test();
    MPI_Barrier(WORLD);
}

static inline int finish(void) {
    if (getenv("CASE") && strcmp(getenv("CASE"), current_case) != 0)
        FAIL("CASE=%s names no case of this program", getenv("CASE"));
    CHECK_EQ(MPI_Finalize(), MPI_SUCCESS);
    if (rank == 0)
        puts("passed");
    return 0;
}

#endif
