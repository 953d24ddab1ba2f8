/* The clock, and the distance between two processes' cores. */
#ifndef MACHINE_H
#define MACHINE_H

#include <sched.h>
#include <stdatomic.h>
#include <time.h>

/* In shared memory. Processors fetch lines in pairs. */
typedef struct {
    _Alignas(128) atomic_long value;
} Line;

static inline double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static inline void announce(Line *line, long value) {
    atomic_store_explicit(&line->value, value, memory_order_release);
}

static inline void await(Line *line, long least) {
    enum { PATIENCE = 1 << 16 };
    for (long spins = 0; atomic_load_explicit(&line->value, memory_order_acquire) < least; spins++)
        if (spins > PATIENCE) sched_yield();
}

static inline int allowed_cores(pid_t process) {
    cpu_set_t allowed;
    return sched_getaffinity(process, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 0;
}

/* Binds this thread to the first, second... core that a process is allowed, and says whether it could. */
static inline int take_core(pid_t process, int nth) {
    cpu_set_t allowed, own;
    CPU_ZERO(&own);
    if (sched_getaffinity(process, sizeof allowed, &allowed) != 0) return 0;
    for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed) && seen++ == nth) CPU_SET(cpu, &own);
    return sched_setaffinity(0, sizeof own, &own) == 0;
}

/* The nanoseconds that a store takes to be seen by the other of two ranks, which both call it. */
static inline double line_nanoseconds(Line lines[2], int rank) {
    enum { TRIES = 3, TURNS = 200 };
    static _Thread_local long turn;
    double least = 1;
    for (int i = 0; i < TRIES; i++) {
        double began = now();
        for (long last = turn + TURNS; turn < last;) {
            if (++turn % 2 == rank) announce(&lines[rank], turn);
            else await(&lines[1 - rank], turn);
        }
        double seconds = (now() - began) / TURNS;
        if (seconds < least) least = seconds;
    }
    return least * 1e9;
}

#endif
